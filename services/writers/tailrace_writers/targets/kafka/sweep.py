"""Remembers where each table's copy began, and finds the keys that its end, or a TRUNCATE, leaves without a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import sha256

from confluent_kafka import TopicPartition
from msgspec.json import encode

from tailrace.runtime import threads
from tailrace.topics.client import Kafka
from tailrace.wire import versioned_json
from tailrace_writers.api import Entry, TableName
from tailrace_writers.connection.kafka_store import KafkaStore
from tailrace_writers.sql.state import new_revision
from tailrace_writers.targets.kafka.converter import Converter
from tailrace_writers.targets.kafka.gone_keys import gone_keys
from tailrace_writers.targets.kafka.ledger import Ledger, partitions_of, read_to_end
from tailrace_writers.targets.kafka.messages import is_delete
from tailrace_writers.targets.kafka.partitions import Partitions

DELETES_PER_COMMIT = 5000

_noting = threads.Lock()


@dataclass(frozen=True)
class TopicRecord:
    topic: str  # empty for an outbox, whose rows name their topics
    ledger: str = ""  # the identity of the ledger that the other fields are about
    start: int | None = None  # its end as the last copy began
    complete: bool = False  # it has all of the topic's keys, so the topic need not be read
    empty: bool = False  # no key had a row as the last copy began
    heads: tuple[str, ...] = ()  # the heads that its keys have had, in hex and oldest first


class Sweep:
    def __init__(self, kafka: Kafka, store: KafkaStore, ledger: Ledger, converter: Converter) -> None:
        self._kafka, self._store, self._ledger, self._converter = kafka, store, ledger, converter

    def record(self, name: TableName) -> TopicRecord | None:
        found = self._store.load(key := _key(name)).get(key)
        return versioned_json.load(TopicRecord, found.body) if found else None

    def save(self, name: TableName, record: TopicRecord) -> None:
        found, body = self._store.load(key := _key(name)).get(key), versioned_json.dump(record)
        if not found or found.body != body:
            self._store.commit({key: Entry(body, new_revision(), found.revision if found else 0)})

    def begin(self, name: TableName, topic: str) -> None:
        """Note that a copy begins. All of the table's earlier messages are committed."""
        earlier, record = self.record(name), self._current(name, topic)
        partitions = [TopicPartition(topic, number) for number in partitions_of(self._kafka, topic)]
        empty = not (earlier or any(self._kafka.true_ends(partitions)))
        self.save(name, replace(record, start=self._ledger.end(topic), complete=record.complete or empty, empty=empty))

    def partitions(self, name: TableName, topic: str, head: bytes) -> Partitions | None:
        """Note the head that keys now have. Return what places them, unless the client's own choice will do."""
        if not head:
            return None
        with _noting:  # a table that is spread has several connections
            record = self.record(name) or TopicRecord(topic)
            self.save(name, record := replace(record, heads=tuple(dict.fromkeys((*record.heads, head.hex())))))
        heads = [each for each in map(bytes.fromhex, record.heads) if each[0] == head[0]]  # those of this format
        count = len(partitions_of(self._kafka, topic)) if len(heads) > 1 else 1
        return Partitions(heads, count) if count > 1 else None

    def earlier_heads(self, name: TableName, head: bytes) -> list[bytes]:
        """Return the other heads that the table's keys have had in this format."""
        heads = map(bytes.fromhex, (self.record(name) or TopicRecord("")).heads)
        return [each for each in heads if head and each != head and each[0] == head[0]]

    def knows_start(self, name: TableName, topic: str) -> bool:
        return self._current(name, topic).start is not None

    def gone(self, name: TableName, topic: str, *, truncated: bool) -> Iterator[list[bytes]]:
        """Yield the keys in batches. The caller commits the deletes of each, so a repeat finds only the rest."""
        record = self._current(name, topic)
        if not truncated and (record.empty or record.start is None):
            return

        def identity(key: bytes) -> bytes | None:
            payload = self._converter.record_in(key, topic)
            return encode(payload, order="sorted") if payload else None

        ours, foreign = tuple(map(bytes.fromhex, record.heads)) or (b"",), False

        def history() -> Iterator[tuple[bytes, bool, bool]]:
            nonlocal foreign
            for entry in self._history(record, None if truncated else record.start):
                foreign |= not entry[0].startswith(ours)
                yield entry

        yield from gone_keys(history(), identity, DELETES_PER_COMMIT)
        # A copy puts no key of another spelling into the ledger, so the topic must be read again while it has one.
        self.save(name, replace(record, complete=record.complete or not foreign))

    def _history(self, record: TopicRecord, start: int | None) -> Iterator[tuple[bytes, bool, bool]]:
        """Yield what the topic says, which Debezium or an earlier release may have written, and then the ledger."""
        topic = record.topic
        for message in () if record.complete else read_to_end(self._kafka, topic, partitions_of(self._kafka, topic)):
            if key := message.key():
                value = message.value()
                yield key, value is not None and not is_delete(self._converter.record_in(value, topic) or {}), False
        for key, live, offset in self._ledger.entries(topic):
            yield key, live, start is not None and offset >= start

    def _current(self, name: TableName, topic: str) -> TopicRecord:
        """Return the table's record, or a blank one if that is about another topic or a ledger that is lost."""
        record, ledger = self.record(name), self._ledger.identity()
        if record is None or record.topic != topic:
            return TopicRecord(topic, ledger)
        return record if record.ledger == ledger else TopicRecord(topic, ledger, heads=record.heads)


def _key(name: TableName) -> str:
    return "topic/" + sha256("\0".join(name).encode()).hexdigest()[:32]
