"""The tools that read a PostgreSQL source. Each fills a database of its own in the one target."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.meter import Meter
from benchmarks.peers.tools import DEBEZIUM_SINK, DEBEZIUM_SOURCE, WARM_UP
from benchmarks.rig import Replication, Rig
from tailrace_control.local.postgresql import PostgreSQLServer
from tailrace_control.local.server import HOST

TEMPLATE = "prepared"  # the target's database that has the tables as they are before any backlog


@dataclass(frozen=True)
class Pair:
    rig: Rig
    source: PostgreSQLServer
    target: PostgreSQLServer
    tables: list[str]
    is_copy: bool


def url_of(server: PostgreSQLServer, database: str) -> str:
    return f"{server.url.rpartition('/')[0]}/{database}"


def query(server: PostgreSQLServer, *statements: str, database: str = "postgres") -> list[tuple[Any, ...]]:
    with closing(server.connect(dbname=database)) as connection:
        cursor = [connection.execute(statement.encode()) for statement in statements][-1]
        return cursor.fetchall() if cursor.description else []


class Tool(ABC):
    """`prepare` comes before any backlog, and leaves the tool stopped."""

    name: ClassVar[str]
    has_jvm: ClassVar[bool] = False

    def __init__(self, pair: Pair, run: int) -> None:
        self.pair, self.database, self.counts = pair, f"{self.name}{run}", run != WARM_UP

    def prepare(self) -> None:
        query(self.pair.target, f"CREATE DATABASE {self.database} TEMPLATE {TEMPLATE}")
        query(self.pair.source, f"CREATE PUBLICATION {self.database} FOR TABLE {', '.join(self.pair.tables)}")
        if not self.pair.is_copy:
            query(self.pair.source, f"SELECT pg_create_logical_replication_slot('{self.database}', 'pgoutput')")

    @abstractmethod
    def start(self) -> Meter:
        """Start the tool. The clock starts once it has loaded its code."""

    def settle(self) -> None:  # noqa: B027
        """Finish whatever the tool has yet to do once every row is there."""

    @abstractmethod
    def stop(self) -> None: ...


class Tailrace(Tool):
    name = "tailrace"
    has_jvm = True

    def prepare(self) -> None:
        pair = self.pair
        query(pair.target, f"CREATE DATABASE {self.database}")
        source = {"url": pair.source.url, "tables": [f"public.{table}" for table in pair.tables]}
        self._replication = Replication(pair.rig, self.database, [], url_of(pair.target, self.database), source=source)
        if not pair.is_copy:
            self._replication.prepare()

    def start(self) -> Meter:
        self._replication.start()
        return Meter(self._replication.pids() | {"broker": self.pair.rig.kafka.pid})

    def settle(self) -> None:
        self._replication.catch_up()

    def stop(self) -> None:
        self._replication.close()


class Debezium(Tool):
    """Debezium with its JDBC sink, in one Kafka Connect, using Avro. Target tables and topics are made beforehand."""

    name = "debezium"
    has_jvm = True

    def start(self) -> Meter:
        pair, rig, name = self.pair, self.pair.rig, self.database
        topics = [f"{name}.public.{table}" for table in pair.tables]
        admin = AdminClient({"bootstrap.servers": rig.kafka.address})
        for created in admin.create_topics([NewTopic(topic, 2, 1) for topic in topics]).values():
            created.result()
        source = DEBEZIUM_SOURCE | {
            "name": f"{name}-source",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": HOST,
            "database.port": pair.source.port,
            "database.user": "postgres",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": name,
            "publication.name": name,
            "table.include.list": ",".join(f"public.{table}" for table in pair.tables),
            "message.prefix.exclude.list": "tailrace.*",
            "topic.prefix": name,
            "snapshot.mode": "initial" if pair.is_copy else "no_data",
        }
        sink = DEBEZIUM_SINK | {
            "name": f"{name}-sink",
            "topics": ",".join(topics),
            "connection.url": f"jdbc:postgresql://{HOST}:{pair.target.port}/{name}?reWriteBatchedInserts=true",
            "connection.username": "postgres",
        }
        rig.connect.add(sink, tasks=2)
        meter = Meter({"connect": rig.connect.pid, "broker": rig.kafka.pid})
        rig.connect.add(source, tasks=3)
        return meter

    def stop(self) -> None:
        self.pair.rig.connect.remove_all()


class Subscription(Tool):
    """PostgreSQL's own logical replication, with its defaults. Its commits do not wait for the disk."""

    name = "subscription"

    def start(self) -> Meter:
        pair, name, meter = self.pair, self.database, Meter({})
        options = "" if pair.is_copy else "WITH (create_slot = false, copy_data = false)"
        subscribe = f"CREATE SUBSCRIPTION {name} CONNECTION '{pair.source.url}' PUBLICATION {name} {options}"
        query(pair.target, subscribe, database=name)
        return meter

    def stop(self) -> None:
        query(self.pair.target, f"DROP SUBSCRIPTION {self.database}", database=self.database)


TOOLS: tuple[type[Tool], ...] = (Tailrace, Debezium, Subscription)


def until(condition: Callable[[], object], seconds: float = 0.1) -> None:
    while not condition():
        time.sleep(seconds)
