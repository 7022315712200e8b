"""Buffers messages, and sends them in the Kafka transaction that stores their position."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from confluent_kafka import Producer

from tailrace.config.pipeline import Pipeline, Topics
from tailrace.runtime import clock
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import send
from tailrace.wire.marks import NoticeKind
from tailrace_writers.api import (
    Entry,
    Events,
    HistoryWriter,
    Missing,
    Notice,
    Refused,
    Stored,
    Table,
    TableName,
    TailraceError,
)
from tailrace_writers.connection.kafka_store import KafkaStore
from tailrace_writers.spool import Spool
from tailrace_writers.targets.kafka.converter import Converter
from tailrace_writers.targets.kafka.ledger import Ledger
from tailrace_writers.targets.kafka.messages import Message, Messages
from tailrace_writers.targets.kafka.options import DebeziumOptions, OutboxOptions, RuleOptions
from tailrace_writers.targets.kafka.outbox import Outbox
from tailrace_writers.targets.kafka.partitions import BY_KEY, Partitions
from tailrace_writers.targets.kafka.probe import Probe
from tailrace_writers.targets.kafka.side_topics import SideTopics
from tailrace_writers.targets.kafka.sweep import Sweep, TopicRecord
from tailrace_writers.targets.kafka.topics import TopicNames, is_legal
from tailrace_writers.targets.kafka.transactions import Transactions
from tailrace_writers.targets.kafka.values.rows import RowFormat

_CLIENT = {"partitioner": "murmur2_random", "transaction.timeout.ms": 900_000, "message.max.bytes": 1_000_000}
_HEADROOM = 1000  # bytes left for a batch's own overhead
_BEATING = "channel/0"  # the entry that heartbeats are committed with, so that only one connection sends them


class DebeziumWriter(HistoryWriter):
    """The writer for `kafka://host:port,host:port/prefix`. It is its own `Store`."""

    Options = DebeziumOptions
    TableOptions = RuleOptions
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
        self._names = TopicNames(prefix.strip("/") or pipeline, options.topics)
        self._most_bytes = int(str(client["message.max.bytes"]))
        self._store = KafkaStore.open(self._kafka, self._kafka.positions(target))
        self._converter = Converter(options)
        self._ledger, self._probe = Ledger(self._kafka, target), Probe(self._kafka, target)
        self._sweep = Sweep(self._kafka, self._store, self._ledger, self._converter)
        self._side = SideTopics(self._names, options, self._converter, self._create_topic)
        self._transactions = Transactions()
        self._messages: dict[TableName, Messages] = {}
        self._partitions: dict[str, Partitions | None] = {}
        self._earlier_heads: dict[TableName, list[bytes]] = {}
        self._outboxes: dict[TableName, Outbox] = {}
        self._waiting: Spool[tuple[str, list[Message], bool]] = Spool()
        self._waiting_topics: set[str] = set()
        self._beat_at = 0.0
        self.store = self

    def close(self) -> None:
        self._waiting.close()
        self._store.close()

    # Topics

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        self._kafka.ping()
        if self._converter.registry:
            self._converter.registry.ping()
        return list(filter(None, (self._obstacle(table.name) for table in tables)))

    def _obstacle(self, name: TableName) -> Refused | None:
        if self._is_free(topic := self._names.of(name)):
            return None
        cause = f"{name} would go to the topic {topic}, which is too long a name or one of Tailrace's own"
        return Refused("pipeline file", cause, "end the target's url in another prefix, or rename the table")

    def _is_free(self, topic: str) -> bool:
        return is_legal(topic) and not self._kafka.owns(topic) and topic not in self._side.in_use

    def place(self, name: TableName) -> str:
        """Kafka refuses a topic whose name differs from another's only in dots and underscores."""
        return self._names.of(name).replace(".", "_")

    def exists(self, name: TableName) -> bool:
        """An outbox has no topic of its own, and a table that the options have sent to another topic begins anew."""
        topic, record = self._names.of(name), self._sweep.record(name)
        if record and record.topic != topic:
            return not record.topic
        return self._kafka.topic_ids([topic])[topic] is not None

    def create(self, name: TableName, table: Table, options: RuleOptions) -> None:
        if options.outbox:
            self._outbox_of(name, table, options.outbox)
            self._sweep.save(name, TopicRecord(""))
            return
        if obstacle := self._obstacle(name):
            raise obstacle
        self._create_topic(topic := self._names.of(name))
        if (record := self._sweep.record(name)) and record.topic != topic:
            self._sweep.save(name, TopicRecord(topic))

    def _create_topic(self, topic: str) -> None:
        settings = {"max.message.bytes": self._most_bytes, **self.options.topic_settings}
        self._kafka.create_topic(topic, self.options.partitions, {key: str(value) for key, value in settings.items()})

    def _create_routed(self, topic: str) -> None:
        if not self._is_free(topic):
            cause = "a row of the outbox names a topic that Kafka does not allow, or one of Tailrace's own"
            raise Refused("target", cause, "correct or delete the row, then run: tailrace recopy FILE TABLE")
        self._create_topic(topic)

    # Events and notices

    def append(self, events: Events) -> None:
        name, table, counted = events.name, events.table, self._transactions if self.options.transactions else None
        if events.options.outbox:
            outbox = self._outbox_of(name, table, events.options.outbox)
            for topic, routed in outbox.of_events(events, counted).items():
                self._accept(name, topic, routed)
            return
        messages = self._messages_of(name, table)
        if messages.topic in self._probe.suspects and not self.exists(name):
            raise Missing("target", f"the topic {messages.topic} is gone")
        encoded = messages.of_events(events, counted)
        if self._earlier_heads[name] and self.options.tombstones:
            encoded = self._with_earlier_keys(name, messages, encoded)
        self._accept(name, messages.topic, encoded, keyed=True)

    def _with_earlier_keys(self, name: TableName, messages: Messages, encoded: Iterable[Message]) -> Iterator[Message]:
        """Repeat each tombstone under the key's earlier schemas, since compaction compares bytes."""
        payload = partial(self._converter.record_in, topic=messages.topic)
        for message in encoded:
            yield message
            if (key := message.key) and not message.live and message.value is None:
                spellings = (head + key[len(messages.key_head) :] for head in self._earlier_heads[name])
                yield from (message._replace(key=each) for each in spellings if payload(each) == payload(key))

    def notice(self, notice: Notice) -> None:
        name, topic = notice.name, self._names.of(notice.name)
        if notice.kind is NoticeKind.COPY_BEGUN:
            self.create(name, notice.table, notice.options)  # it may have become an outbox, or ceased to be one
        if not notice.options.outbox:
            if notice.kind is NoticeKind.COPY_BEGUN:
                self._sweep.begin(name, topic)
            elif notice.kind is NoticeKind.TRUNCATED or (notice.kind is NoticeKind.COPY_DONE and not notice.kept):
                self._delete_gone_rows(notice)
            if notice.kind is NoticeKind.TRUNCATED and self.options.truncates and not self.options.flat:
                self._accept(
                    name, topic, [self._messages_of(name, notice.table).of_truncate(notice.seq, notice.origin)]
                )
        if self.options.schema_changes:
            self._accept(name, self._side.schema_changes, self._side.schema_change(notice))

    def needs_copy(self, notice: Notice) -> bool:
        """A copy fills the topic of a new name, and replaces keys whose payload has changed.

        One whose start is unknown, since an earlier release began it, could send no deletes.
        """
        if notice.options.outbox:
            return False
        if notice.kind is NoticeKind.COPY_DONE:
            return not (notice.kept or self._sweep.knows_start(notice.name, self._names.of(notice.name)))
        if notice.kind is NoticeKind.ALTERED:
            return RowFormat(notice.was, self.options).key_form != RowFormat(notice.table, self.options).key_form
        return notice.kind is NoticeKind.RENAMED and self._names.of(notice.name) != self._names.of(notice.was_named)

    def _delete_gone_rows(self, notice: Notice) -> None:
        name, topic = notice.name, self._names.of(notice.name)
        for keys in self._sweep.gone(name, topic, truncated=notice.kind is NoticeKind.TRUNCATED):
            messages = self._messages_of(name, notice.table)
            gone = ((key, self._converter.record_in(key, topic) or {}) for key in keys)
            deletes = (
                each for key, values in gone for each in messages.of_gone(key, values, notice.seq, notice.origin)
            )
            self._accept(name, topic, deletes, keyed=True)
            self.commit({})

    def _messages_of(self, name: TableName, table: Table) -> Messages:
        if name not in self._messages or self._messages[name].rows.table is not table:
            if (record := self._sweep.record(name)) and record.topic != self._names.of(name):
                raise Missing("target", f"the rows of {name} are in another topic than the options name")
            rows = RowFormat(table, self.options)
            messages = Messages(self._names, name, rows, self.options, self._converter)
            self._partitions[messages.topic] = self._sweep.partitions(name, messages.topic, messages.key_head)
            self._earlier_heads[name] = self._sweep.earlier_heads(name, messages.key_head)
            self._messages[name] = messages
        return self._messages[name]

    def _outbox_of(self, name: TableName, table: Table, options: OutboxOptions) -> Outbox:
        if name not in self._outboxes or self._outboxes[name].rows.table is not table:
            rows = RowFormat(table, self.options)
            self._outboxes[name] = Outbox(name, rows, options, self._converter, self._create_routed)
        return self._outboxes[name]

    def _accept(self, name: TableName, topic: str, messages: Iterable[Message], *, keyed: bool = False) -> None:
        """Buffer the messages. Those that are `keyed` by their rows also go into the ledger."""
        if not (accepted := list(messages)):
            return
        largest = max(len(each.key or b"") + len(each.value or b"") for each in accepted) + _HEADROOM
        if largest > self._most_bytes:
            remedy = "raise the topic's max.message.bytes, and message.max.bytes in this target's option `client`"
            raise Refused("target", f"a row of {name} makes a message of about {largest:,} bytes", remedy)
        self._probe.check(topic, accepted)
        self._waiting.add((topic, accepted, keyed))
        self._waiting_topics.add(topic)

    def discard(self) -> None:
        self._waiting.clear()
        self._waiting_topics.clear()
        self._transactions.clear()

    # The store

    def prepare(self) -> None:
        self._store.prepare()
        self._ledger.create()

    def load(self, prefix: str) -> dict[str, Stored]:
        return self._store.load(prefix)

    def commit(self, entries: Mapping[str, Entry]) -> None:
        if self.options.heartbeats and _BEATING in entries and clock.monotonic() >= self._beat_at:
            self._waiting.add((self._side.heartbeats, [self._side.heartbeat()], False))
            self._beat_at = clock.monotonic() + self.options.heartbeats
        if self._transactions:
            boundaries = list(map(self._side.boundary, self._transactions.boundaries()))
            self._waiting.add((self._side.transactions, boundaries, False))
        if entries or self._waiting:
            try:
                self._store.commit(entries, self._produce)
            except TailraceError:
                self._probe.suspects.update(self._waiting_topics)
                raise
            self._probe.suspects.difference_update(self._waiting_topics)
            self.discard()

    def _produce(self, producer: Producer) -> None:
        for topic, messages, keyed in self._waiting.drain():
            partitions = self._partitions.get(topic) if keyed else None
            for key, value, headers, _, step in messages:
                final = self._transactions.value_of(step) if step else value
                send(producer, topic, final, key, partitions.of(key) if partitions else BY_KEY, headers=headers)
            if keyed:
                self._ledger.record(producer, topic, messages)
