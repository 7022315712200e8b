"""From PostgreSQL to PostgreSQL: a copy, and a backlog of pgbench. Each tool in turn, and medians of the runs."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psycopg

from benchmarks.meter import Reading
from benchmarks.peers.postgresql_tools import TEMPLATE, TOOLS, Pair, Tool, query, until, url_of
from benchmarks.peers.throughput import summary
from benchmarks.peers.tools import turns
from benchmarks.rig import PATIENCE_SECONDS, Rig
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer
from tailrace_control.local.process import run

WORKLOADS = ("pg-copy", "pgbench")
CLIENTS = 4

_ACCOUNTS = 100_000  # for each unit of pgbench's scale
_KEYS = {"pgbench_accounts": "aid", "pgbench_branches": "bid", "pgbench_tellers": "tid", "pgbench_history": "hid"}
# So that backlogs are quick to make. The target has stock settings.
_QUICK_SOURCE = AS_SOURCE | {"synchronous_commit": "off", "shared_buffers": "1GB", "max_wal_size": "8GB"}


def measure(rig: Rig, scale: float, name: str, runs: Mapping[str, int]) -> Iterator[dict[str, str]]:
    is_copy = name == "pg-copy"
    source = rig.cleanup.enter_context(PostgreSQLServer(rig.folder / "pg-source", settings=_QUICK_SOURCE))
    target = rig.cleanup.enter_context(PostgreSQLServer(rig.folder / "pg-target"))
    pair = Pair(rig, source, target, ["pgbench_accounts"] if is_copy else list(_KEYS), is_copy)
    size = max(1, round(scale * (50 if is_copy else 10)))
    query(target, f"CREATE DATABASE {TEMPLATE}")
    _initialise(pair, source, "postgres", size, "dtGvp")
    _initialise(pair, target, TEMPLATE, size, "dtp" if is_copy else "dtGvp")
    tools = [kind(pair, number) for kind, number in turns(TOOLS, runs)]
    for tool in tools:
        tool.prepare()
    rows = size * _ACCOUNTS if is_copy else _backlog(pair, round(250_000 * scale / CLIENTS))
    readings: dict[str, list[Reading]] = {}
    for tool in tools:
        query(target, "CHECKPOINT")
        reading = _timed(tool, rows)
        if tool.counts:
            readings.setdefault(tool.name, []).append(reading)
            print(f"{name}, {tool.name}: {reading.rows_per_second:,.0f} rows/s", file=sys.stderr, flush=True)
        query(target, f"DROP DATABASE {tool.database} WITH (FORCE)")
    return summary(name, readings)


def _pgbench(pair: Pair, url: str, *arguments: str) -> None:
    run([pair.source.bin / "pgbench", *arguments, url], log=pair.rig.folder / "pgbench.log")


def _initialise(pair: Pair, server: PostgreSQLServer, database: str, size: int, steps: str) -> None:
    """The history gets a key, without which Debezium's sink cannot upsert."""
    _pgbench(pair, url_of(server, database), "--initialize", f"--scale={size}", f"--init-steps={steps}")
    query(server, "ALTER TABLE pgbench_history ADD hid bigserial PRIMARY KEY", database=database)


def _backlog(pair: Pair, each: int) -> int:
    """Each transaction updates three rows and inserts one. Return the number of row changes."""
    options = ["--no-vacuum", "--protocol=prepared", "--random-seed=1", f"--client={CLIENTS}", f"--transactions={each}"]
    _pgbench(pair, pair.source.url, *options)
    return 4 * CLIENTS * each


def _timed(tool: Tool, rows: int) -> Reading:
    """Time a run until the target is equal. Comparing costs CPU, so it waits until each table's last row is there."""
    pair, deadline = tool.pair, time.monotonic() + PATIENCE_SECONDS
    ends = [f"SELECT max({_KEYS[table]})::numeric FROM {table}" for table in pair.tables]
    ends += [] if pair.is_copy else ["SELECT sum(bbalance) FROM pgbench_branches"]
    sums = [f"SELECT sum(hashtextextended(t::text, 0)) FROM {table} t" for table in pair.tables]
    wanted = {(sql := " UNION ALL ".join(parts)): query(pair.source, sql) for parts in (ends, sums)}
    last_rows, checksums = wanted

    def agrees(sql: str) -> bool:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{tool.name} did not make the target equal")
        with suppress(psycopg.errors.UndefinedTable):
            return query(pair.target, sql, database=tool.database) == wanted[sql]
        return False

    meter = tool.start()
    try:
        tool.settle()
        while True:
            until(lambda: agrees(last_rows), 0.2)
            reading = meter.read(rows)
            if agrees(checksums):
                return reading
    finally:
        tool.stop()
