"""Each tool fills a schema of its own in the one target."""

import random
import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, ClassVar, TypeVar

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks import connect
from benchmarks.meter import Meter
from benchmarks.peers.workloads import SEED, Data
from benchmarks.rig import Replication, Rig
from benchmarks.rows import ROWS_A_STATEMENT, columns_of, query
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.process import run
from tailrace_control.local.server import HOST

Kind = TypeVar("Kind", bound=type[Any])

WARM_UP = 0  # the number of the run that does not count
WARM_UP_SECONDS = 20

DEBEZIUM_SOURCE: dict[str, object] = {
    "schema.name.adjustment.mode": "avro",
    "snapshot.max.threads": 2,
    "max.batch.size": 8192,
    "max.queue.size": 32768,
    "poll.interval.ms": 10,
    "producer.override.batch.size": 1 << 20,
    "producer.override.compression.type": "lz4",
}
DEBEZIUM_SINK: dict[str, object] = {
    "connector.class": connect.JDBC_SINK,
    "tasks.max": 2,
    "connection.password": "",
    "collection.name.format": "${source.table}",
    "insert.mode": "upsert",
    "primary.key.mode": "record_key",
    "delete.enabled": True,
    "batch.size": 5000,
    "use.reduction.buffer": True,
    "consumer.override.max.poll.records": 5000,
    "consumer.override.max.partition.fetch.bytes": 16 << 20,
}


class Tool(ABC):
    """`prepare` comes before any backlog. It leaves the target with the tables as they are then, and the tool stopped.

    Without a backlog there is a copy to make, and no rows are put in beforehand.
    """

    name: ClassVar[str]
    has_jvm: ClassVar[bool] = False  # if so, it gets a run that does not count, which warms that up

    def __init__(self, rig: Rig, data: Data, run: int = 1) -> None:
        self.rig, self.data, self.counts = rig, data, run != WARM_UP
        self.schema = f"{data.schema}_{self.name}{run}"

    def prepare(self) -> None:
        self._dump(*([] if self.data.backlog else ["--no-data"]))

    @abstractmethod
    def start(self) -> Meter:
        """Start the tool. The clock starts once it has loaded its code."""

    def settle(self) -> bool:
        """Wait until the tool says that the target is equal. Return False at once if it cannot say."""
        return False

    def stop(self) -> None:  # noqa: B027
        pass

    def _meter(self, **pids: int) -> Meter:
        return Meter(pids | {"source": self.rig.source.pid, "target": self.rig.target.pid})

    def _dump(self, *options: str) -> None:
        def client(server: MySQLServer, program: str, *arguments: str) -> str:
            login = ["--no-defaults", f"--host={HOST}", f"--port={server.port}", "--user=root", "--ssl-mode=DISABLED"]
            return shlex.join([str(server.bin / program), *login, "--get-server-public-key", *arguments])

        query(self.rig.target, f"CREATE DATABASE {self.schema}")
        dump = client(self.rig.source, "mysqldump", "--single-transaction", *options, self.data.schema)
        run(["sh", "-c", f"{dump} | {client(self.rig.target, 'mysql', self.schema)}"], log=self.rig.folder / "dump.log")


class Limit(Tool):
    """The target alone, taking the net change of each row in ready-made statements, on two connections."""

    name = "limit"

    def _statements(self, table: str) -> list[bytes]:
        columns = columns_of(self.rig.source, f"{self.data.schema}.{table}")
        quoted = ", ".join(name if type in ("int", "bigint") else f"QUOTE({name})" for name, type in columns.items())
        select = f"SELECT CAST(CONCAT('(', CONCAT_WS(',', {quoted}), ')') AS BINARY) FROM {{}}.{table} ORDER BY id"
        had = set(query(self.rig.target, select.format(self.schema)))
        changed = list(
            enumerate(row for row in query(self.rig.source, select.format(self.data.schema)) if row not in had)
        )
        if had:  # a backlog's rows do not come in the order of their keys
            random.Random(SEED).shuffle(changed)
        head = f"{'REPLACE' if had else 'INSERT'} INTO {table} VALUES ".encode()
        batches = (sorted(changed[at : at + ROWS_A_STATEMENT]) for at in range(0, len(changed), ROWS_A_STATEMENT))
        return [head + b",".join(row for _, (row,) in batch) for batch in batches]

    def start(self) -> Meter:
        if not self.data.net_change:
            self.data.net_change = [each for table in self.data.tables for each in self._statements(table)]
        statements = self.data.net_change

        def load(share: list[bytes]) -> None:
            with closing(self.rig.target.connect(database=self.schema)) as connection:
                connection.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
                for statement in share:
                    connection.query(statement)

        meter, half = self._meter(), len(statements) // 2
        with ThreadPoolExecutor(2) as connections:
            list(connections.map(load, [statements[:half], statements[half:]]))
        return meter


class Tailrace(Tool):
    name = "tailrace"
    has_jvm = True  # the broker
    settings: ClassVar[dict[str, Any]] = {}

    def prepare(self) -> None:
        tables = f"{self.data.schema}.*"
        rules = {tables: {"rename": f"{self.schema}.*"}}
        self._replication = Replication(self.rig, self.schema, [tables], rules=rules, **self.settings)
        if self.data.backlog:
            self._replication.prepare()

    def start(self) -> Meter:
        return self._replication.start()

    def settle(self) -> bool:
        self._replication.catch_up()
        return True

    def stop(self) -> None:
        self._replication.close()


class Unscrubbed(Tailrace):
    """Tailrace with `scrub: off`, which shows what the scrub costs."""

    name = "unscrubbed"
    settings: ClassVar = {"scrub": "off"}


class Bundled(Tailrace):
    """Tailrace with a copy's rows in bundles."""

    name = "bundled"
    settings: ClassVar = {"topics": {"bundle_copies": True}}


class Debezium(Tool):
    """Debezium with its JDBC sink, in one Kafka Connect, using Avro. Target tables and topics are made beforehand."""

    name = "debezium"
    has_jvm = True

    def prepare(self) -> None:
        super().prepare()
        admin = AdminClient({"bootstrap.servers": self.rig.kafka.address})
        topics = [NewTopic(f"{self.schema}.{self.data.schema}.{table}", 2, 1) for table in self.data.tables]
        for created in admin.create_topics(topics).values():
            created.result()
        if self.data.backlog:
            self.rig.connect.add(self._source("no_data"), tasks=1)
            self._until(lambda: query(self.rig.source, "SELECT 1 FROM sys.processlist WHERE command = 'Binlog Dump'"))
            self._until(lambda: self.rig.connect.has_offsets(f"{self.schema}-source"))
            self.stop()

    def _source(self, snapshot: str) -> dict[str, object]:
        own = {"database.include.list": self.data.schema, "snapshot.mode": snapshot}
        return connect.mysql_source(self.rig.source, self.rig.kafka.address, self.schema) | DEBEZIUM_SOURCE | own

    def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self.rig.connect.running_tasks()
            time.sleep(0.2)

    def start(self) -> Meter:
        """As for Tailrace, the clock starts when all but the reader of the source is running."""
        rig = self.rig
        sink = DEBEZIUM_SINK | {
            "name": f"{self.schema}-sink",
            "topics": ",".join(f"{self.schema}.{self.data.schema}.{table}" for table in self.data.tables),
            "connection.url": f"jdbc:mysql://{HOST}:{rig.target.port}/{self.schema}?rewriteBatchedStatements=true",
            "connection.username": "root",
        }
        rig.connect.add(sink, tasks=2)
        meter = self._meter(connect=rig.connect.pid, broker=rig.kafka.pid)
        rig.connect.add(self._source("no_data" if self.data.backlog else "initial"), tasks=3)
        return meter

    def stop(self) -> None:
        self.rig.connect.remove_all()


class Replica(Tool):
    """MySQL's own replication, with its best settings for two cores. It keeps less than the others in a power cut."""

    name = "replica"

    def prepare(self) -> None:
        super().prepare()
        self._position = query(self.rig.source, "SHOW BINARY LOG STATUS")[0][:2]

    def start(self) -> Meter:
        query(
            self.rig.target,
            "SET GLOBAL replica_parallel_workers = 1, GLOBAL innodb_flush_log_at_trx_commit = 2",
            f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '{HOST}', SOURCE_PORT = {self.rig.source.port},"
            " SOURCE_USER = 'root', SOURCE_LOG_FILE = '{}', SOURCE_LOG_POS = {}".format(*self._position),
            f"CHANGE REPLICATION FILTER REPLICATE_REWRITE_DB = (({self.data.schema}, {self.schema}))",
        )
        meter = self._meter()
        query(self.rig.target, "START REPLICA")
        return meter

    def stop(self) -> None:
        query(self.rig.target, "STOP REPLICA", "RESET REPLICA ALL", "SET GLOBAL innodb_flush_log_at_trx_commit = 1")


class Mysqldump(Tool):
    name = "mysqldump"

    def prepare(self) -> None:
        pass

    def start(self) -> Meter:
        meter = self._meter()
        self._dump()
        return meter


FOR_A_COPY: tuple[type[Tool], ...] = (Limit, Tailrace, Unscrubbed, Bundled, Debezium, Mysqldump)
FOLLOWERS: tuple[type[Tool], ...] = (Tailrace, Unscrubbed, Debezium, Replica)
FOR_A_BACKLOG: tuple[type[Tool], ...] = (Limit, *FOLLOWERS)


def take_turns(kinds: Sequence[type[Tool]], rig: Rig, data: Data, runs: Mapping[str, int]) -> list[Tool]:
    """Interleave the runs, which are given by name, so that a slow minute does not fall on one tool alone."""
    return [kind(rig, data, run) for kind, run in turns(kinds, runs)]


def turns(kinds: Sequence[Kind], runs: Mapping[str, int]) -> list[tuple[Kind, int]]:
    chosen = [kind for kind in kinds if runs.get(kind.name)]
    timed = [(kind, run) for run in range(1, max(runs.values()) + 1) for kind in chosen if run <= runs[kind.name]]
    return [*((kind, WARM_UP) for kind in chosen if kind.has_jvm), *timed]
