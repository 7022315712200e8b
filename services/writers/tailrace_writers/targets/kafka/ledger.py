"""A compacted topic with every key that has a row, since a table's own topic forgets keys as its messages expire.

An entry's key is the table's topic, a zero byte and the message's key. Its value is the format's version. It is written
in the transaction of each message, so its offset tells whether the key has had a message since a copy began.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing
from zlib import crc32

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka import Message as Received

from tailrace.runtime import clock
from tailrace.topics.client import TIMEOUT, Kafka
from tailrace.topics.messaging import receive, send
from tailrace.wire.versioned_json import check_format
from tailrace_writers.api import Unavailable
from tailrace_writers.targets.kafka.messages import Message

FORMAT = 1
_PARTITIONS = 8  # part of the format: a topic's keys are all in one
_SETTINGS, _TUNING = {"cleanup.policy": "compact"}, {"segment.bytes": str(64 << 20)}
_LIVE = bytes([FORMAT])


class Ledger:
    def __init__(self, kafka: Kafka, target: str) -> None:
        self.topic = f"{kafka.positions(target)}--keys"
        self._kafka = kafka

    def create(self) -> None:
        self._kafka.create_topic(self.topic, _PARTITIONS, _SETTINGS, _TUNING)

    def identity(self) -> str:
        """Return what tells this ledger from one that was deleted."""
        return self._kafka.topic_ids([self.topic])[self.topic] or ""

    def end(self, topic: str) -> int:
        return self._kafka.true_ends([TopicPartition(self.topic, _partition(topic))])[0]

    def record(self, producer: Producer, topic: str, messages: Iterable[Message]) -> None:
        head, partition = topic.encode() + b"\0", _partition(topic)
        for key, live in {message.key: message.live for message in messages}.items():
            if key:
                send(producer, self.topic, _LIVE if live else None, head + key, partition)

    def entries(self, topic: str) -> Iterator[tuple[bytes, bool, int]]:
        """Yield, oldest first, the topic's keys, each with whether it has a row and with the entry's offset."""
        head = topic.encode() + b"\0"
        for entry in read_to_end(self._kafka, self.topic, [_partition(topic)]):
            if (key := entry.key() or b"").startswith(head):
                if (value := entry.value()) and value != _LIVE:
                    check_format(value[0], FORMAT, "ledger of keys")
                yield key[len(head) :], bool(value), entry.offset() or 0


def _partition(topic: str) -> int:
    return crc32(topic.encode()) % _PARTITIONS


def partitions_of(kafka: Kafka, topic: str) -> list[int]:
    with kafka.faults():
        found = kafka.admin.list_topics(topic, TIMEOUT).topics[topic]
        if found.error:
            raise KafkaException(found.error)
    return list(found.partitions)


def read_to_end(kafka: Kafka, topic: str, partitions: list[int]) -> Iterator[Received]:
    """Yield the committed messages. It waits for the transactions that are open now, which may hide earlier commits."""
    starts = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions]
    ends = kafka.true_ends([TopicPartition(topic, number) for number in partitions])
    unread = {number: end for number, end in zip(partitions, ends, strict=True) if end}
    if not unread:
        return
    with closing(kafka.consumer(ends=True, patience=0.01)) as consumer, kafka.faults():
        consumer.assign(starts)
        deadline = clock.monotonic() + TIMEOUT
        while unread:
            if clock.monotonic() > deadline:
                raise Unavailable("kafka", f"{topic} could not be read to its end", "check the brokers")
            for message in (batch := receive(consumer, 1000, 0.5)):
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if (message.offset() or 0) >= unread.get(number := message.partition() or 0, 0):
                    unread.pop(number, None)
                elif not error:
                    yield message
            if batch:
                deadline = clock.monotonic() + TIMEOUT
