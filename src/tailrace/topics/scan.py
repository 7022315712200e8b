"""Reads what the topics hold now, for commands. It makes no topic, and waits for no transaction that is still open."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from tailrace.errors import TailraceError, Unavailable
from tailrace.runtime import clock
from tailrace.topics.client import TIMEOUT, Kafka
from tailrace.topics.messaging import receive
from tailrace.topics.state_topic import Part
from tailrace.wire.envelope import decoder
from tailrace.wire.events import Op


class Scanner:
    def __init__(self, kafka: Kafka) -> None:
        self.kafka = kafka
        with kafka.faults():
            topics = kafka.admin.list_topics(timeout=10).topics
        self.partitions = {name: len(topic.partitions) for name, topic in topics.items()}
        if not {kafka.state, kafka.marks} <= self.partitions.keys():
            raise TailraceError(
                "kafka", f"{kafka.address} has no topic {kafka.state}", "start the pipeline: tailrace run FILE"
            )
        self._consumer = kafka.consumer(ends=True, patience=0.01)

    def close(self) -> None:
        self._consumer.close()

    def messages(
        self, topic: str, partition: int, first: int = OFFSET_BEGINNING, end: int | None = None
    ) -> Iterator[Message]:
        """Yield the messages from `first` to before `end`, or to where the partition ends at the call.

        Only one read may be under way at a time.
        """
        kafka, consumer = self.kafka, self._consumer
        end = kafka.true_ends([TopicPartition(topic, partition)])[0] if end is None else end
        with kafka.faults():
            consumer.assign([TopicPartition(topic, partition, first)])
            deadline = clock.monotonic() + TIMEOUT
            while clock.monotonic() < deadline:
                batch = receive(consumer, 10_000, 0.5)
                for message in batch:
                    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if error or (message.offset() or 0) >= end:
                        return
                    yield message
                if batch:
                    deadline = clock.monotonic() + TIMEOUT
        raise Unavailable("kafka", f"{topic} could not be read to its end", "check the brokers")

    def since(self, topic: str, partition: int, milliseconds: int) -> Iterator[Message]:
        with self.kafka.faults():
            (first,) = self._consumer.offsets_for_times([TopicPartition(topic, partition, milliseconds)], TIMEOUT)
        return self.messages(topic, partition, first.offset) if first.offset >= 0 else iter(())

    def state(self, part: Part) -> dict[str, bytes]:
        latest = {message.key() or b"": message.value() for message in self.messages(self.kafka.state, part)}
        return {key.decode(): value for key, value in latest.items() if value is not None}


class Head(NamedTuple):
    """The fields with which an event, a fragment and a bundle all begin."""

    seq: int
    table_id: int
    version: int
    op: int
    copy: int

    @classmethod
    def read(cls, avro: Any) -> "Head":
        return cls(*(avro.read_long() for _ in cls._fields))


def unbundled(message: Message) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and value of a message in a change topic, or those of each message that a bundle stands for."""
    key, value = message.key(), message.value() or b""
    if key is not None:
        yield key, value
        return
    avro = decoder(value[5:])
    if Head.read(avro).op == Op.BUNDLE:
        for _ in range(avro.read_long()):
            yield avro.read_bytes(), avro.read_bytes()


def whole_events(values: Iterable[bytes], wanted: Callable[[Head], bool]) -> Iterator[bytes]:
    """Yield the wanted events among one partition's messages, with their fragments joined."""
    pieces: dict[int, list[bytes]] = {}
    for value in values:
        avro = decoder(value[5:])
        if not wanted(head := Head.read(avro)):
            continue
        if head.op != Op.FRAGMENT:
            yield value
            continue
        index, count = avro.read_long(), avro.read_long()
        pieces.setdefault(head.seq, []).append(avro.read_bytes())
        if index == count - 1 and len(found := pieces.pop(head.seq)) == count:  # else its first ones were not read
            yield b"".join(found)
