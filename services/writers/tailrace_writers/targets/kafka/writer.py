"""Buffers messages, and sends them in the Kafka transaction that stores their position."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from confluent_kafka import Producer

from tailrace.config.pipeline import Pipeline, Topics
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import send
from tailrace.wire.marks import NoticeKind
from tailrace_writers.api import Entry, Events, HistoryWriter, Notice, Refused, Stored, Table, TableName, TailraceError
from tailrace_writers.connection.kafka_store import KafkaStore
from tailrace_writers.spool import Spool
from tailrace_writers.targets.kafka.messages import Message, Messages, topic_of
from tailrace_writers.targets.kafka.options import DebeziumOptions

_CLIENT = {"partitioner": "murmur2_random", "transaction.timeout.ms": 900_000, "message.max.bytes": 1_000_000}
_HEADROOM = 1000  # bytes left for a batch's own overhead


class DebeziumWriter(HistoryWriter):
    """The writer for `kafka://host:port,host:port/prefix`. It is its own `Store`."""

    Options = DebeziumOptions
    options: DebeziumOptions
    sparse = True

    def __init__(self, url: str, options: DebeziumOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        pipeline, _, target = owner.partition("/")
        brokers, _, prefix = url.partition("://")[2].partition("/")
        if not brokers or "@" in url or "?" in url:
            remedy = "write kafka://host:port/prefix, and put credentials in the option `client`"
            raise TailraceError("pipeline file", f"the url of {target} is not a list of brokers", remedy)
        client = _CLIENT | options.client | {"bootstrap.servers": brokers}
        topics = Topics(replication=options.replication)
        self._kafka = Kafka(Pipeline.model_construct(name=pipeline, kafka=client, topics=topics))
        self._prefix = prefix.strip("/") or pipeline
        self._most_bytes = int(str(client["message.max.bytes"]))
        self._store = KafkaStore.open(self._kafka, self._kafka.positions(target))
        self._messages: dict[TableName, Messages] = {}
        self._waiting: Spool[tuple[str, list[Message]]] = Spool()
        self.store = self

    def close(self) -> None:
        self._waiting.close()
        self._store.close()

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        self._kafka.ping()
        return list(filter(None, (self._obstacle(table.name) for table in tables)))

    def _obstacle(self, name: TableName) -> Refused | None:
        topic = topic_of(self._prefix, name)
        if len(topic) <= 249 and not self._kafka.owns(topic):
            return None
        cause = f"{name} would go to the topic {topic}, which is too long a name or one of Tailrace's own"
        return Refused("pipeline file", cause, "end the target's url in another prefix, or rename the table")

    def place(self, name: TableName) -> str:
        """Kafka refuses a topic whose name differs from another's only in dots and underscores."""
        return topic_of(self._prefix, name).replace(".", "_")

    def exists(self, name: TableName) -> bool:
        topic = topic_of(self._prefix, name)
        return self._kafka.topic_ids([topic])[topic] is not None

    def create(self, name: TableName, table: Table, options: Any) -> None:
        if obstacle := self._obstacle(name):
            raise obstacle
        settings = {"max.message.bytes": self._most_bytes, **self.options.topic_settings}
        spelled = {key: str(value) for key, value in settings.items()}
        self._kafka.create_topic(topic_of(self._prefix, name), self.options.partitions, spelled)

    def append(self, events: Events) -> None:
        self._accept(events.name, self._messages_of(events.name, events.table).of_events(events))

    def notice(self, notice: Notice) -> None:
        if notice.kind is NoticeKind.TRUNCATED and self.options.truncates:
            self._accept(
                notice.name, [self._messages_of(notice.name, notice.table).of_truncate(notice.seq, notice.origin)]
            )

    def _messages_of(self, name: TableName, table: Table) -> Messages:
        if name not in self._messages or self._messages[name].table is not table:
            self._messages[name] = Messages(self._prefix, name, table, self.options)
        return self._messages[name]

    def _accept(self, name: TableName, messages: Iterable[Message]) -> None:
        accepted = list(messages)
        largest = max((len(key or b"") + len(value or b"") for key, value, _ in accepted), default=0) + _HEADROOM
        if largest > self._most_bytes:
            remedy = "raise the topic's max.message.bytes, and message.max.bytes in this target's option `client`"
            raise Refused("target", f"a row of {name} makes a message of about {largest:,} bytes", remedy)
        self._waiting.add((topic_of(self._prefix, name), accepted))

    def discard(self) -> None:
        self._waiting.clear()

    def prepare(self) -> None:
        self._store.prepare()

    def load(self, prefix: str) -> dict[str, Stored]:
        return self._store.load(prefix)

    def commit(self, entries: Mapping[str, Entry]) -> None:
        if entries or self._waiting:
            self._store.commit(entries, self._produce)

    def _produce(self, producer: Producer) -> None:
        for topic, messages in self._waiting.drain():
            for key, value, headers in messages:
                send(producer, topic, value, key, headers=headers)
