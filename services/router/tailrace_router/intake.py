"""Collects each mark with exactly the messages that it names."""

import logging
from bisect import bisect_left
from collections import deque
from contextlib import closing

from confluent_kafka import KafkaException, Message, TopicPartition

from tailrace.errors import Corrupt
from tailrace.runtime import clock
from tailrace.topics.client import ASK_SECONDS, Kafka
from tailrace.topics.messaging import receive
from tailrace.wire.marks import Mark, Span
from tailrace_router.kernel import distribute, in_order

MOST_BYTES = 48 << 20
MOST_MARKS = 500
BATCH_MESSAGES = 500  # small batches stay in the CPU cache, and are freed before they trigger the garbage collector
DRAIN_BYTES = 8 << 20
STALL_SECONDS = 3.0

Partition = tuple[str, int]

log = logging.getLogger(__name__)


class Intake:
    """Reads the marks and their events.

    One partition can run far ahead of the others, so when memory is short only the partitions that are needed now are
    read.
    """

    def __init__(self, kafka: Kafka, offset: int) -> None:
        self._kafka = kafka
        self._consumer = kafka.consumer(patience=0.25)  # a partition that is new to it waits for the fetch under way
        self._own = (kafka.marks, 0)
        self._queues: dict[Partition, tuple[list[int], list[bytes]]] = {}
        self._paused: dict[Partition, int] = {}  # the paused partitions, and the offset to resume each at
        self._marks: deque[tuple[Mark, int]] = deque()
        self._passed: dict[Partition, int] = {}  # nothing before this is queued, or will be
        # Each partition's first and end offsets, while marks are being lost.
        self._bounds: dict[Partition, tuple[int, int]] = {}
        self._bounds_hold_to = -1  # the offset of the last mark that those bounds are valid for
        self._bytes = 0
        self._moved = clock.monotonic()
        self._read({self._own: offset})

    def poll(self) -> list[Message]:
        return receive(self._consumer, BATCH_MESSAGES, 0.5)

    def add(self, messages: list[Message]) -> None:
        """Queue these messages, and any more that the consumer already has."""
        most = self._bytes + DRAIN_BYTES
        while messages:
            size, errors = distribute(messages, self._queues)
            self._bytes += size
            if fatal := next((error for error in errors if error.fatal()), None):
                raise KafkaException(fatal)
            more = len(messages) >= BATCH_MESSAGES and self._bytes < most
            messages.clear()
            messages = self._consumer.consume(BATCH_MESSAGES, 0) if more else []

    def take(self) -> tuple[Mark, list[bytes] | None, int] | None:
        """Return the next mark, its events in order (None if some are lost) and the offset after it.

        Return None until all of its events have arrived.
        """
        self._decode_marks()
        for span in self._marks[0][0].spans if self._marks else ():
            # The partition's offsets have been reused.
            if span.first < self._passed.get(partition := (span.topic, span.partition), 0):
                self._start_over(partition, span.first)
        lacking = [span for span in self._marks[0][0].spans if not self._has(span)] if self._marks else None
        if lacking is None or (lacking and not self._is_lost(lacking)):
            self._pause_or_resume({(span.topic, span.partition) for span in lacking} if lacking else {self._own})
            return None
        mark, offset = self._marks.popleft()
        self._moved = clock.monotonic()
        if lacking:
            return mark, None, offset + 1
        self._bounds = self._bounds if offset < self._bounds_hold_to else {}
        values = [value for span in mark.spans for value in self._cut(span)]
        try:
            return mark, in_order(values, mark.seq - len(mark.notices) - mark.events + 1, mark.events), offset + 1
        except Corrupt as error:
            log.debug("mark %d: %s", mark.number, error.cause)
            return mark, None, offset + 1

    def close(self) -> None:
        self._consumer.close()

    def _decode_marks(self) -> None:
        offsets, values = self._queues[self._own]
        starts: dict[Partition, int] = {}
        count = min(len(offsets), MOST_MARKS - len(self._marks))
        for offset, value in zip(offsets[:count], values, strict=False):
            if not self._marks:
                self._moved = clock.monotonic()
            self._marks.append((mark := Mark.decode(value), offset))
            self._bytes -= len(value)
            for span in mark.spans:
                if (span.topic, span.partition) not in self._queues:
                    starts.setdefault((span.topic, span.partition), span.first)
        del offsets[:count], values[:count]
        self._read(starts)

    def _has(self, span: Span) -> bool:
        offsets, _ = self._queues[span.topic, span.partition]
        return bool(offsets) and offsets[-1] >= span.first + span.count - 1

    def _is_lost(self, lacking: list[Span]) -> bool:
        """Whether the missing events are lost. A mark can arrive before its events, so only the offsets can tell."""
        if self._marks[0][1] <= self._bounds_hold_to and any(map(self._is_outside, lacking)):
            return True
        if clock.monotonic() - self._moved < (0.2 if self._bounds else STALL_SECONDS):
            return False
        self._moved = clock.monotonic()
        self._measure({(span.topic, span.partition) for mark, _ in self._marks for span in mark.spans})
        if any(map(self._is_outside, lacking)) or any(map(self._is_read_past, lacking)):
            return True
        self._bounds = {}
        self._ask_again(lacking)
        return False

    def _measure(self, partitions: set[Partition]) -> None:
        """Read the partitions' first and end offsets, which are valid for all the marks that have arrived by now."""
        self._bounds, self._bounds_hold_to = dict.fromkeys(partitions, (0, 0)), self._marks[-1][1]
        topics = self._kafka.topic_ids(sorted({topic for topic, _ in partitions}))
        with closing(self._kafka.consumer(committed=False)) as consumer:  # an open transaction would hide the true end
            for partition in (partition for partition in partitions if topics[partition[0]]):
                self._bounds[partition] = consumer.get_watermark_offsets(TopicPartition(*partition), ASK_SECONDS)

    def _is_outside(self, span: Span) -> bool:
        low, high = self._bounds.get((span.topic, span.partition), (0, -1))
        return high >= 0 and (low > span.first or high < span.first + span.count)

    def _is_read_past(self, span: Span) -> bool:
        """Whether the consumer has passed the span. The end of a transaction may have taken a lost event's offset."""
        (position,) = self._consumer.position([TopicPartition(span.topic, span.partition)])
        return position.offset >= span.first + span.count

    def _start_over(self, partition: Partition, offset: int) -> None:
        if self._paused.pop(partition, None) is None:
            self._consumer.incremental_unassign([TopicPartition(*partition)])
        self._bytes -= sum(map(len, self._queues.pop(partition)[1]))
        self._passed[partition] = offset
        self._read({partition: offset})

    def _ask_again(self, lacking: list[Span]) -> None:
        """Assign the partitions again, since the client can stall on one that was new when it first looked."""
        for span in (span for span in lacking if (span.topic, span.partition) not in self._paused):
            offsets, _ = self._queues[partition := (span.topic, span.partition)]
            self._consumer.incremental_unassign([TopicPartition(*partition)])
            self._read({partition: offsets[-1] + 1 if offsets else span.first})

    def _cut(self, span: Span) -> list[bytes]:
        offsets, values = self._queues[span.topic, span.partition]
        start, end = bisect_left(offsets, span.first), bisect_left(offsets, span.first + span.count)
        taken = values[start:end]
        self._bytes -= sum(map(len, values[:start])) + sum(map(len, taken))
        del offsets[:end], values[:end]
        self._passed[span.topic, span.partition] = span.first + span.count
        return taken

    def _pause_or_resume(self, needed: set[Partition]) -> None:
        resuming = self._paused.keys() & needed if self._bytes > MOST_BYTES // 2 else set(self._paused)
        self._read({partition: self._paused.pop(partition) for partition in resuming})
        if self._bytes > MOST_BYTES:
            ahead = {p: offsets[-1] + 1 for p, (offsets, _) in self._queues.items() if offsets and p not in needed}
            if ahead := {partition: offset for partition, offset in ahead.items() if partition not in self._paused}:
                self._consumer.incremental_unassign([TopicPartition(*partition) for partition in ahead])
                self._paused |= ahead

    def _read(self, starts: dict[Partition, int]) -> None:
        for partition, offset in starts.items():
            self._queues.setdefault(partition, ([], []))
            self._passed.setdefault(partition, offset)
        if starts:
            self._consumer.incremental_assign(
                [TopicPartition(*partition, offset) for partition, offset in starts.items()]
            )
