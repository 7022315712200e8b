"""What the change topics say that the source held between two reads of it."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from io import BytesIO
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from fastavro.io.binary_encoder import BinaryEncoder

from tailrace.compare.readers import Key
from tailrace.compare.values import plain
from tailrace.errors import Corrupt, Refused, Unavailable
from tailrace.topics.client import TIMEOUT, Kafka
from tailrace.topics.messaging import receive
from tailrace.topics.scan import Head, unbundled
from tailrace.wire.envelope import Envelope, Origin, decoder
from tailrace.wire.events import Op
from tailrace.wire.values import Image, decode_event
from tailrace_control.verify.comparison import Comparison

Ends = dict[tuple[str, int], int]


class Evidence:
    """The changes that the topics hold for one comparison's suspect keys."""

    def __init__(self, comparison: Comparison) -> None:
        self.complete = True  # else rows may have changed in ways that no event spells out
        self._comparison = comparison
        self._states: dict[Key, set[int]] = defaultdict(set)
        # Without a key: for each transaction, a seq of it and what it adds to the table's sum.
        self._steps: dict[Origin, tuple[int, int]] = {}

    def add(self, event: bytes, version: int, op: int) -> None:
        if version == self._comparison.record.known and op <= Op.COPY:
            with suppress(Corrupt, Refused, KeyError):  # the definition that verify has read may be a later one
                self._add(event)
                return
        self.complete = False

    def _add(self, event: bytes) -> None:
        comparison, shape = self._comparison, self._comparison.ours.shape
        if not shape.plain:
            frame = BytesIO()
            avro: Any = BinaryEncoder(frame)  # type: ignore[no-untyped-call]
            avro.write_bytes(event)
            if not (shaped := shape.payload(frame.getvalue())):
                return
            event = decoder(shaped).read_bytes()
        before, after = decode_event(shape.table, event)
        if not comparison.keyed:
            step = sum(sign * self._entry(image)[1] for sign, image in ((-1, before), (1, after)) if image)
            envelope = Envelope.of(event)
            self._steps[envelope.origin] = envelope.seq, step + self._steps.get(envelope.origin, (0, 0))[1]
            return
        key, state = self._entry(after or dict.fromkeys(shape.table.positions) | (before or {}))
        if key in comparison.suspects:
            self._states[key].add(state if after else 0)

    def _entry(self, image: Image) -> tuple[Key, int]:
        columns = self._comparison.expected.table.columns
        return self._comparison.entry(tuple(plain(column, image[column.id]) for column in columns))

    def touches(self, key: Key) -> bool:
        return bool(self._steps) or key in self._states

    def explains(self, key: Key, first: int, found: int) -> bool:
        """Whether the source went from the state `first` through the state `found`."""
        if self._comparison.keyed:
            return found in self._states.get(key, ())
        return some_run_adds_up((step for _, step in sorted(self._steps.values())), found - first)


def some_run_adds_up(steps: Iterable[int], wanted: int) -> bool:
    """Whether some consecutive steps add up to `wanted`.

    Neither snapshot's place among the steps is known, but those between them must make up the difference.
    """
    total, earlier = 0, {0}
    for step in steps:
        total += step
        if total - wanted in earlier:
            return True
        earlier.add(total)
    return False


def ends(kafka: Kafka, schemas: Iterable[str]) -> Ends:
    with kafka.faults():
        known = kafka.admin.list_topics(timeout=TIMEOUT).topics
    places = [(topic, n) for topic in set(map(kafka.changes, schemas)) & known.keys() for n in known[topic].partitions]
    offsets = kafka.true_ends([TopicPartition(*place) for place in places]) if places else []
    return dict(zip(places, offsets, strict=True))


def gather(kafka: Kafka, comparisons: Collection[Comparison], since: Ends) -> dict[Comparison, Evidence]:
    gathered = {comparison: Evidence(comparison) for comparison in comparisons}
    by_table = defaultdict(list)
    for comparison, evidence in gathered.items():
        by_table[comparison.record.id].append(evidence)
    for event in _between(kafka, since, ends(kafka, (each.record.name.schema for each in comparisons))):
        head = Head.read(decoder(event[5:]))
        for evidence in by_table.get(head.table_id, ()):
            evidence.add(event, head.version, head.op)
    return gathered


def _between(kafka: Kafka, starts: Ends, stops: Ends) -> Iterator[bytes]:
    if not (left := {place: stop for place, stop in stops.items() if stop > starts.get(place, 0)}):
        return
    with closing(kafka.consumer(ends=True, patience=0.05)) as consumer, kafka.faults():
        consumer.assign([TopicPartition(*place, starts.get(place, 0)) for place in left])
        deadline = time.monotonic() + TIMEOUT
        while left:
            if time.monotonic() > deadline:
                raise Unavailable("kafka", "the change topics could not be read to their ends", "check the brokers")
            for message in receive(consumer, 1000, 0.2):
                place, error = (message.topic() or "", message.partition() or 0), message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if (message.offset() or 0) >= left.get(place, 0):
                    left.pop(place, None)
                elif not error and message.value():
                    deadline = time.monotonic() + TIMEOUT
                    yield from (value for _, value in unbundled(message))
