"""The workloads from MySQL into PostgreSQL, beside what PostgreSQL takes alone."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

from benchmarks.peers.postgresql_tools import query
from benchmarks.peers.throughput import DATABASES
from benchmarks.peers.workloads import WORKLOADS, Data
from benchmarks.rig import Replication, Rig
from tailrace_control.local.postgresql import PostgreSQLServer

NAMES = ("copy", "bulk", "oltp", "random")
RUNS = 3
PIECE_ROWS = 10_000

Piece = tuple[str, bytes]  # a table, and rows for it as COPY takes them


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    target = rig.cleanup.enter_context(PostgreSQLServer(rig.folder / "pg-target", settings={"shared_buffers": "2GB"}))
    for name in NAMES:
        yield {"workload": name} | _workload(rig, target, WORKLOADS[name](rig, name, scale))


def _workload(rig: Rig, target: PostgreSQLServer, data: Data) -> dict[str, str]:
    """Each run has a schema of its own. The limit's tables are copies of Tailrace's first, before the backlog."""
    tables, ours = f"{data.schema}.*", [f"{data.schema}{run}" for run in range(RUNS)]
    pipelines = [Replication(rig, each, [tables], target.url, rules={tables: {"rename": f"{each}.*"}}) for each in ours]
    if data.backlog:
        for replication in pipelines:
            replication.prepare()
        _clone(target, data, ours[0], "before", rows=True)
        data.backlog()
    readings, limits, pieces = [], [], list[Piece]()
    for replication in pipelines:
        query(target, "CHECKPOINT")
        with closing(replication):
            meter = replication.start()
            replication.catch_up()
            readings.append(meter.read(data.rows))
            if not pieces:
                replication.verify()
        if not (pieces or data.backlog):
            _clone(target, data, ours[0], "before", rows=False)
        pieces = pieces or _net_change(target, data, ours[0])
        limits.append(data.rows / _alone(target, data, pieces))
    query(target, f"DROP SCHEMA before, {', '.join(ours)} CASCADE")
    rate, limit = median(reading.rows_per_second for reading in readings), median(limits)
    cpu = median(sum(micros for name, micros in r.microseconds.items() if name not in DATABASES) for r in readings)
    return {
        "rows": f"{data.rows:,}",
        "Tailrace, rows/s": f"{rate:,.0f}",
        "the limit": f"{limit:,.0f}",
        "share": f"{rate / limit:.2f}",
        "CPU µs/row": f"{cpu:.1f}",
    }


def _clone(target: PostgreSQLServer, data: Data, source: str, schema: str, *, rows: bool) -> None:
    statements = [f"CREATE TABLE {schema}.{table} (LIKE {source}.{table} INCLUDING ALL)" for table in data.tables]
    statements += [f"INSERT INTO {schema}.{table} TABLE {source}.{table}" for table in data.tables if rows]
    query(target, f"CREATE SCHEMA {schema}", *statements, "CHECKPOINT")


def _net_change(target: PostgreSQLServer, data: Data, schema: str) -> list[Piece]:
    pieces = []
    with closing(target.connect()) as connection:
        for table in data.tables:
            changed = f"COPY (TABLE {schema}.{table} EXCEPT TABLE before.{table} ORDER BY 1) TO STDOUT"
            with connection.cursor().copy(changed.encode()) as copy:
                lines = list(map(bytes, copy))
            pieces += [(table, b"".join(lines[at : at + PIECE_ROWS])) for at in range(0, len(lines), PIECE_ROWS)]
    return pieces


def _alone(target: PostgreSQLServer, data: Data, pieces: list[Piece]) -> float:
    """Return the seconds in which two connections COPY the pieces in, each in place of any rows with its keys."""
    _clone(target, data, "before", "alone", rows=True)
    replaces = bool(query(target, f"SELECT 1 FROM before.{data.tables[0]} LIMIT 1"))

    def load(share: list[Piece]) -> None:
        with closing(target.connect()) as connection:
            for table, rows in share:
                with connection.transaction():
                    if replaces:
                        connection.execute(deletes[table, rows])
                    with connection.cursor().copy(f"COPY alone.{table} FROM STDIN".encode()) as copy:
                        copy.write(rows)

    deletes = {piece: _delete(*piece) for piece in pieces if replaces}
    began, half = time.monotonic(), len(pieces) // 2
    with ThreadPoolExecutor(2) as connections:
        list(connections.map(load, [pieces[:half], pieces[half:]]))
    seconds = time.monotonic() - began
    query(target, "DROP SCHEMA alone CASCADE")
    return seconds


def _delete(table: str, rows: bytes) -> bytes:
    keys = b",".join(line.partition(b"\t")[0] for line in rows.splitlines())
    return f"DELETE FROM alone.{table} WHERE id = ANY('{{".encode() + keys + b"}')"
