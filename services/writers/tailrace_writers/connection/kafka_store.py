"""A `Store` in a compacted Kafka topic.

One process writes it, through one transactional producer, which fences its predecessor. So that process checks
revisions in memory, and its connections take turns to commit.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import ClassVar

from confluent_kafka import Producer, TopicPartition

from tailrace.errors import Fenced
from tailrace.runtime import threads
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import read_latest, send, transaction
from tailrace_writers.api.store import Entry, Stored
from tailrace_writers.sql.state import fenced


class KafkaStore:
    _open: ClassVar[dict[tuple[int, str, str], "KafkaStore"]] = {}
    _opening = threads.Lock()

    def __init__(self, kafka: Kafka, topic: str) -> None:
        self.kafka = kafka
        self.replaced = False  # whether another process has fenced this one
        self._topic = topic
        self._users = 0
        self._turn = threads.RLock()
        self._producer: Producer | None = None
        self._entries: dict[str, Stored] | None = None  # loaded once we have fenced our predecessor
        self._reading = threads.Lock()

    @classmethod
    def open(cls, kafka: Kafka, topic: str) -> "KafkaStore":
        with cls._opening:
            journal = cls._open.setdefault((threads.getpid(), kafka.address, topic), cls(kafka, topic))
            journal._users += 1
        return journal

    def close(self) -> None:
        with self._opening:
            self._users -= 1
            if not self._users:
                del self._open[threads.getpid(), self.kafka.address, self._topic]
                self._producer = None

    def prepare(self) -> None:
        with self._turn:
            self._producer = None
            self.kafka.create_compacted(self._topic)
            producer = self.kafka.producer(self._topic)
            self._entries = self._read(self.kafka.true_ends([TopicPartition(self._topic, 0)])[0])
            self._producer, self.replaced = producer, False

    def load(self, prefix: str) -> dict[str, Stored]:
        if (entries := self._entries) is None:
            entries = self._read(0) if self.kafka.topic_ids([self._topic])[self._topic] else {}
        with self._reading:
            return {key: entry for key, entry in entries.items() if key.startswith(prefix)}

    def read_afresh(self) -> dict[str, Stored]:
        """Return what the topic has now, including a successor's entries."""
        return self._read(0)

    def commit(self, entries: Mapping[str, Entry], produce: Callable[[Producer], None] = lambda _: None) -> None:
        """Commit the entries, in one transaction with whatever `produce` sends."""
        with self._turn:
            if self._entries is None:
                self.prepare()
            assert self._entries is not None
            for key, entry in entries.items():
                if self._entries.get(key, (0,))[0] != entry.expected:
                    raise fenced(key)
            # After a failure, only `prepare` can tell what was committed.
            producer, self._producer = self._producer, None
            if producer is None:
                raise Fenced("kafka", f"an earlier commit to {self._topic} has failed")
            try:
                with self.kafka.faults(), transaction(producer):
                    produce(producer)
                    for key, (body, revision, _) in entries.items():
                        send(producer, self._topic, None if body is None else f"{revision} {body}", key, 0)
            except Fenced:
                self.replaced = True
                raise
            self._producer = producer
            with self._reading:
                for key, (body, revision, _) in entries.items():
                    if body is None:
                        self._entries.pop(key, None)
                    else:
                        self._entries[key] = Stored(revision, body)

    def _read(self, least: int) -> dict[str, Stored]:
        """Read the entries, up to the first open transaction at or after the offset `least`."""
        with closing(self.kafka.consumer(ends=True, patience=0.01)) as consumer, self.kafka.faults():
            consumer.assign([TopicPartition(self._topic, 0, 0)])
            values, _ = read_latest(consumer, self._topic, least)
        parted = {key: value.decode().partition(" ") for key, value in values.items()}
        return {key: Stored(int(revision), body) for key, (revision, _, body) in parted.items()}
