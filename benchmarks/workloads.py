"""Each workload has a schema of its own, and ends by checking that the target is equal."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from benchmarks.meter import Meter, Reading
from benchmarks.rig import Replication, Rig
from benchmarks.rows import DEFINITION, as_inserts, checksum, fill, query

CONNECTIONS = 2


def limit(rig: Rig, rows: int) -> Reading:
    """The target alone, loading ready-made multi-row INSERTs on two connections."""
    _create(rig, "alone")
    fill(rig.source, "alone.t", rows)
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
    fill(rig.source, "copied.t", rows)
    with closing(Replication(rig, "copied")) as replication:
        meter = replication.start_capture()
        replication.catch_up()
        reading = meter.read(rows)
    return _checked(rig, "copied", reading)


def backlog(rig: Rig, rows: int) -> Reading:
    """Bulk inserts that piled up in the binlog while capture was stopped."""
    _create(rig, "backlog")
    with closing(Replication(rig, "backlog")) as replication:
        replication.start_capture()
        replication.catch_up()
        replication.stop_capture()
        fill(rig.source, "backlog.t", rows)
        meter = replication.start_capture()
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
