"""Backlogs of small transactions over 32 tables, into a target that is 5 ms away."""

import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from benchmarks.rig import Replication, Rig
from benchmarks.rows import DEFINITION, checksum, create, fill_many, query
from tailrace_control.local.process import Child
from tailrace_control.local.server import HOST, free_port

ROWS = 400_000
DELAY_SECONDS = 0.005
TOUCHED = 4  # tables, by each transaction

_CRITICAL: dict[str, Any] = {"rules": {"mixed.rare": {"channel": "critical"}}}
RUNS: dict[str, dict[str, Any]] = {
    "default": {},
    "default, 1% critical": _CRITICAL,
    "by channel": {"transactions": "by-channel"},
    "by channel, 1% critical": {"transactions": "by-channel", **_CRITICAL},
}


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    port, rows = free_port(), round(ROWS * scale)
    with Child([sys.executable, "-m", "benchmarks.delay", str(port), str(rig.target.port), str(DELAY_SECONDS)]):
        url = f"mysql://root@{HOST}:{port}"
        rates = _backlog(rig, url, "mixed", rows, RUNS)
    for name, rate in rates.items():
        yield {"": name, "rows/s": f"{rate:,.0f}", "of the default": f"{rate / rates['default']:.2f}"}


def _backlog(rig: Rig, url: str, schema: str, rows: int, runs: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Each run has a pipeline of its own on the same backlog, and a schema of its own in the target."""
    tables, pipelines, rates = create(rig.source, schema, 32), {}, {}
    query(rig.source, f"CREATE TABLE {schema}.rare {DEFINITION}")
    for number, (name, settings) in enumerate(runs.items()):
        rules = {"*.*": {"rename": f"*{number}.*"}} | settings.get("rules", {})
        pipelines[name] = Replication(
            rig, f"{schema}{number}", [f"{schema}.*"], url, **settings | {"rules": rules}
        ).prepare()
    fill_many(rig.source, tables, rows, TOUCHED, f"{schema}.rare")
    for number, (name, replication) in enumerate(pipelines.items()):
        with closing(replication):
            meter = replication.start()
            replication.catch_up()
            rates[name] = meter.read(rows).rows_per_second
        for table in tables:
            if checksum(rig.source, table) != checksum(rig.target, table.replace(".", f"{number}.")):
                raise RuntimeError(f"{table} differs in the target")
        query(rig.target, f"DROP DATABASE {schema}{number}")
    query(rig.source, f"DROP DATABASE {schema}")
    return rates
