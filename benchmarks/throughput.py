"""A copy and a backlog, beside what the target can do alone. Each ends by checking that the target is equal."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.meter import Meter, Reading
from benchmarks.rig import OURS, SERVICES, Replication, Rig
from benchmarks.rows import DEFINITION, as_inserts, checksum, fill, query

CONNECTIONS = 2
ROWS = 2_000_000
PROCESSES = (*OURS, "source", "target")


def measure(rig: Rig, scale: float) -> Iterator[dict[str, str]]:
    rows = round(ROWS * scale)
    alone = limit(rig, rows)
    for name, reading in [("limit", alone), ("copy", copy(rig, rows)), ("backlog", backlog(rig, rows))]:
        cpu, ours = reading.microseconds, reading is not alone
        yield {
            "": name,
            "rows/s": f"{reading.rows_per_second:,.0f}",
            "of the limit": f"{reading.rows_per_second / alone.rows_per_second:.2f}",
            "CPU µs/row: ours": f"{sum(cpu[process] for process in OURS):.1f}" if ours else "",
            **{process: f"{cpu[process]:.1f}" if process in cpu else "" for process in PROCESSES},
            "largest service": f"{max(reading.megabytes[process] for process in SERVICES)} MB" if ours else "",
        }


def limit(rig: Rig, rows: int) -> Reading:
    """The target alone, loading ready-made multi-row INSERTs on two connections."""
    _create(rig, "alone")
    fill(rig.source, rows, "alone.t")
    query(rig.target, "CREATE DATABASE alone", f"CREATE TABLE alone.t {DEFINITION}")
    statements = list(as_inserts(rig.source, "alone.t", "alone.t", rows))

    def load(part: int) -> None:
        share = -(-len(statements) // CONNECTIONS)
        with closing(rig.target.connect()) as connection:
            for statement in statements[part * share : (part + 1) * share]:
                connection.query(statement)

    meter = Meter({"target": rig.target.pid})
    with ThreadPoolExecutor(CONNECTIONS) as connections:
        list(connections.map(load, range(CONNECTIONS)))
    return _checked(rig, "alone", meter.read(rows))


def copy(rig: Rig, rows: int) -> Reading:
    _create(rig, "copied")
    fill(rig.source, rows, "copied.t")
    with closing(Replication(rig, "copied", ["copied.*"])) as replication:
        meter = replication.start()
        replication.catch_up()
        reading = meter.read(rows)
    return _checked(rig, "copied", reading)


def backlog(rig: Rig, rows: int) -> Reading:
    """Bulk inserts that piled up in the binlog while capture was stopped."""
    _create(rig, "backlog")
    with closing(Replication(rig, "backlog", ["backlog.*"]).prepare()) as replication:
        fill(rig.source, rows, "backlog.t")
        meter = replication.start()
        replication.catch_up()
        reading = meter.read(rows)
    return _checked(rig, "backlog", reading)


def _create(rig: Rig, schema: str) -> None:
    query(rig.source, f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t {DEFINITION}")


def _checked(rig: Rig, schema: str, reading: Reading) -> Reading:
    if checksum(rig.source, f"{schema}.t") != checksum(rig.target, f"{schema}.t"):
        raise RuntimeError(f"{schema}.t differs in the target")
    for server in (rig.source, rig.target):
        query(server, f"DROP DATABASE {schema}")
    return reading
