"""From a commit in the source to its row in the target, while sysbench keeps the source busy."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import count
from statistics import median, quantiles

from benchmarks.peers.tools import FOLLOWERS, WARM_UP_SECONDS, Tool, take_turns
from benchmarks.peers.workloads import Data, sysbench, sysbench_tables
from benchmarks.rig import PATIENCE_SECONDS, Rig
from benchmarks.rows import checksum, query
from tailrace.runtime.threads import in_background
from tailrace_control.local.process import Child

LOADS = {
    "steady": ["oltp_update_non_index", "--threads=8", "--rate=2000"],
    "crowd": ["oltp_write_only", "--threads=200"],
}
SECONDS = 60
WARM_SECONDS = 5
PROBE_SECONDS = 0.043  # in step with nobody's batches
FIRST_PROBE = 1_000_000_000


def measure(rig: Rig, scale: float, name: str, runs: Mapping[str, int]) -> Iterator[dict[str, str]]:
    query(rig.source, "SET GLOBAL max_connections = 500, GLOBAL max_prepared_stmt_count = 1000000")
    data = replace(sysbench_tables(rig, name, scale), backlog=lambda: None)
    if name == "crowd":  # clients that never wait for the disk would leave the others no turn on the cores
        query(rig.source, "SET GLOBAL sync_binlog = DEFAULT, GLOBAL innodb_flush_log_at_trx_commit = DEFAULT")
    readings: dict[str, list[dict[str, float]]] = {}
    for turn in take_turns(FOLLOWERS, rig, data, runs):
        reading = _run(turn, name, max(15, SECONDS * scale) if turn.counts else WARM_UP_SECONDS - WARM_SECONDS)
        if turn.counts:
            readings.setdefault(turn.name, []).append(reading)
            print(f"{name}, {turn.name}: p99 of {reading['p99 ms']:,.0f} ms", file=sys.stderr, flush=True)
        query(rig.source, *(f"DELETE FROM {name}.{table} WHERE id >= {FIRST_PROBE}" for table in data.tables))
    for tool, found in readings.items():
        yield {"load": name, "tool": tool} | {key: f"{median(run[key] for run in found):,.0f}" for key in found[0]}


def _run(tool: Tool, load: str, seconds: float) -> dict[str, float]:
    rig, data = tool.rig, tool.data
    tool.prepare()
    tool.start()
    try:
        _await_start(tool)
        argv = sysbench(rig, data, *LOADS[load], "run", f"--time={WARM_SECONDS + seconds:.0f}", "--db-ps-mode=disable")
        with Child(argv, log=rig.folder / "sysbench.log") as clients:
            time.sleep(WARM_SECONDS)
            sent: list[float] = []
            before, began = _commits(rig), time.monotonic()
            sending = in_background(lambda: _send_probes(rig, data, sent, began + seconds))
            seen = in_background(lambda: _see_probes(tool, sent, sending.done))
            sending.result()
            rate = (_commits(rig) - before) / (time.monotonic() - began)
            clients.wait()
        lags = [1000 * lag for lag in seen.result(PATIENCE_SECONDS)]
        _await_equality(tool)
    finally:
        tool.stop()
    query(rig.target, f"DROP DATABASE {tool.schema}")
    fifth = len(lags) // 5
    figures = {"transactions/s": rate, "p50 ms": median(lags), "p99 ms": quantiles(lags, n=100, method="inclusive")[98]}
    return figures | {"first fifth": median(lags[:fifth]), "last fifth": median(lags[-fifth:])}


def _await_start(tool: Tool) -> None:
    """Wait until the tool has carried a row of each table, or the lag would be that of its start."""
    data = tool.data
    query(tool.rig.source, *(f"INSERT INTO {data.schema}.{t} (id) VALUES ({2 * FIRST_PROBE})" for t in data.tables))
    _await_equality(tool)


def _send_probes(rig: Rig, data: Data, sent: list[float], until: float) -> None:
    """Insert probes into the busy tables in turn, so that no probe has a lane to itself."""
    with closing(rig.source.connect()) as connection:
        while time.monotonic() < until:
            table = data.tables[len(sent) % len(data.tables)]
            connection.query(f"INSERT INTO {data.schema}.{table} (id) VALUES ({FIRST_PROBE + len(sent)})")
            sent.append(time.monotonic())
            time.sleep(PROBE_SECONDS)


def _see_probes(tool: Tool, sent: list[float], all_sent: Callable[[], bool]) -> list[float]:
    """Watch for the probes in order, so that each counts as seen once all before it are."""
    lags: list[float] = []
    tables = tool.data.tables
    with closing(tool.rig.target.connect()) as connection:
        for number in count():
            while number >= len(sent):
                if all_sent() and number >= len(sent):
                    return lags
                time.sleep(0.002)
            probe = f"SELECT 1 FROM {tool.schema}.{tables[number % len(tables)]} WHERE id = {FIRST_PROBE + number}"
            while not connection.query(probe):
                time.sleep(max(0.004, (time.monotonic() - sent[number]) / 50))
            lags.append(time.monotonic() - sent[number])
    return lags


def _commits(rig: Rig) -> int:
    return int(query(rig.source, "SHOW GLOBAL STATUS LIKE 'Binlog_cache_use'")[0][1])


def _await_equality(tool: Tool) -> None:
    rig, deadline = tool.rig, time.monotonic() + PATIENCE_SECONDS
    for table in tool.data.tables:
        while checksum(rig.target, f"{tool.schema}.{table}") != checksum(rig.source, f"{tool.data.schema}.{table}"):
            if time.monotonic() > deadline:
                raise RuntimeError(f"{tool.name} did not make the target equal")
            time.sleep(1)
