"""A lane applies one channel's frames and notices, in order, to the tables that it has.

Each channel has a lane. A table that steps aside gets one of its own, which reads the same messages.
"""

import logging
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import replace

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaException, Message, TopicPartition

from tailrace import routed
from tailrace.crash_points import Point, reach
from tailrace.errors import Unavailable
from tailrace.kafka import TIMEOUT, receive
from tailrace.marks import Notice, NoticeKind
from tailrace.requests import Request
from tailrace.routed import ChannelMark, Frame, Step
from tailrace_writers.context import Context, TableTrouble, blaming
from tailrace_writers.ledger import Changes, Position, Proof, Relation, TableRecord, table_key
from tailrace_writers.names import Names
from tailrace_writers.notices import NoticeRun
from tailrace_writers.pending import Pending
from tailrace_writers.target import Target

COMMIT_BYTES = 16 << 20
STORE_SECONDS = 30.0  # a position is stored this often even with no rows, so that it never expires
LOCK_SECONDS = 1.5

log = logging.getLogger(__name__)


class Rewind(Exception):
    """The rest of the batch does not apply."""


class Lane(ABC):
    def __init__(self, context: Context, position: Position) -> None:
        self.context = context
        self.position = position  # with what is not yet committed
        self.safe = position  # without
        self.rows = 0
        self._stored = position
        self.target = context.connect()
        self._consumer = context.kafka.consumer()
        self._pending = Pending(context, self.target, lambda record: self.has(record, self.position.seq), self.recopy)
        self.stall = self._pending.stall
        self._changes: Changes = {}
        self._requests: dict[int | None, Request] = {}
        self._store_at = 0.0
        self.rewind()

    @abstractmethod
    def has(self, record: TableRecord, seq: int) -> bool:
        """Whether it is for this lane to apply that seq to the table."""

    @abstractmethod
    def with_position(self, changes: Changes) -> Changes:
        """Those, and the entry that stores `position`."""

    @abstractmethod
    def take_step(self, step: Step) -> None: ...

    @abstractmethod
    def get_past(self, trouble: TableTrouble) -> None:
        """Called at the safe position."""

    def begin_mark(self, item: ChannelMark) -> None:  # noqa: B027
        pass

    def end_awaited_mark(self) -> None:  # noqa: B027
        pass

    def reached(self, *, stored: bool) -> None:  # noqa: B027
        """The safe position has moved."""

    def poll(self) -> list[Message]:
        with self.context.kafka.faults():
            return receive(self._consumer, 1000, 0.5)

    def handle(self, batch: list[Message]) -> None:
        try:
            for message in batch:
                self._take(message)
            if self._finished:
                self.commit()
        except TableTrouble as trouble:
            self._pending.roll_back()
            self.position, self._changes, self._requests = self.safe, {}, {}
            self.get_past(trouble)
            self.rewind()
        except Rewind:
            self.rewind()

    def rewind(self) -> None:
        self._decoder = routed.Decoder()
        self._frames: list[Frame] = []
        self._finished = True
        topic, channel, offset = self.context.kafka.routed, self.position.channel, self.position.offset
        with self.context.kafka.faults():
            if offset is None:
                offset = self._consumer.offsets_for_times(
                    [TopicPartition(topic, channel, self.position.time)], TIMEOUT
                )[0].offset
            self._consumer.assign(
                [TopicPartition(topic, channel, OFFSET_BEGINNING if offset in (0, OFFSET_END) else offset)]
            )

    def close(self) -> None:
        self._consumer.close()
        self.target.close()

    def _take(self, message: Message) -> None:
        if error := message.error():
            if error.fatal():
                raise Unavailable("kafka", str(KafkaException(error)))
            return
        if self._decoder.between_items:
            self._item_offset = message.offset() or 0
        match item := self._decoder.decode(message.value() or b""):
            case Frame():
                self._frames.append(item)
            case ChannelMark():
                frames, self._frames = self._frames, []
                if self._is_current(item):
                    self._apply(item, frames)

    def _is_current(self, item: ChannelMark) -> bool:
        if item.mark.pipeline == self.position.pipeline:
            return self.position.relation(item.mark) is not Relation.EARLIER
        if self.context.history.identity().pipeline != self.position.pipeline:
            raise Unavailable("kafka", "the pipeline has begun again with new topics")
        return False

    def _apply(self, item: ChannelMark, frames: list[Frame]) -> None:
        mark, relation = item.mark, self.position.relation(item.mark)
        if mark.abandons and not self._finished:
            self._pending.roll_back()
        elif self._finished and (not mark.finished or self._pending.size > COMMIT_BYTES):
            self.commit()
        self.begin_mark(item)
        self._finished = mark.finished
        self.position = replace(
            self.position, offset=self._item_offset, mark_id=mark.id, number=mark.number, time=mark.time
        )
        if relation is not Relation.SAME:
            if relation is Relation.GAP or len(frames) != item.frames:
                self._note_gap()
            self._pending.note_stale([*mark.stale, *self.position.awaiting])
            for frame in frames:
                self._add(frame)
            self.position = replace(self.position, seq=item.steps[0].seq - 1 if item.steps else mark.seq)
        for step in item.steps:
            if step.seq > self.position.seq:
                self.position = replace(self.position, seq=step.seq - 1)
                self.commit()
                self.take_step(step)
        self.position = replace(self.position, seq=mark.seq)
        if mark.awaited:
            self._store_at = 0
            self.end_awaited_mark()

    def _add(self, frame: Frame) -> None:
        record = self._changes.get(table_key(frame.table_id)) or self.context.ledger.tables.get(frame.table_id)
        if isinstance(record, TableRecord) and self.has(record, frame.last_seq):
            self.position = replace(self.position, seq=frame.last_seq) if frame.cascades else self.position
            self._pending.add(record, frame)
        elif record is None and not frame.copy and frame.table_id not in self.position.awaiting:
            self.ask_for_copy(frame.table_id, "the target has missed its copy")

    def _note_gap(self) -> None:
        """Whatever was lost, a new copy of each table replaces it."""
        reason = "messages expired or were lost before the target had them"
        log.warning("channel %d: %s, so its tables will be copied again", self.position.channel, reason)
        self.ask_for_copy(None, reason)
        for record in list(self.context.ledger.tables.values()):
            self._await_copy(record.id)
            if record.channel == self.position.channel and self.has(replace(record, seq=0), 1):
                self.stage({table_key(record.id): replace(record, copy=0, seq=0, named_at=0)})

    def recopy(self, table_id: int, reason: str) -> None:
        record = self.context.ledger.tables.get(table_id)
        if record and record.name in self.context.wanted:
            self._await_copy(table_id)
            self.ask_for_copy(table_id, reason)

    def ask_for_copy(self, table_id: int | None, reason: str) -> None:
        self._requests[table_id] = Request("recopy", self.context.name, table_id, self.position.number - 1, reason)

    def _await_copy(self, table_id: int) -> None:
        """A copy begun by this very mark will do, since a mark's notices follow its rows."""
        self.position = replace(self.position, awaiting=self.position.awaiting | {table_id: self.position.number - 1})

    def stage(self, changes: Changes) -> None:
        self._changes |= changes

    def commit(self, *, store: bool = False) -> None:
        self._pending.write()
        due = time.monotonic() > self._store_at and self.position != self._stored
        if store := bool(store or due or self._pending.size or self._changes or self._requests):
            for request in self._requests.values():  # durable before the position that depends on it
                self.context.requester.send(request)
            self.position = replace(self.position, awaiting=self.context.ledger.unmet(self.position.awaiting))
            rows = self._pending.rows
            self._pending.commit(self.with_position(self._changes))
            self.rows += rows
            self._changes, self._requests = {}, {}
            self._stored, self._store_at = self.position, time.monotonic() + STORE_SECONDS
        self.safe = self.position
        self.reached(stored=store)

    def carry_out(self, target: Target, notice: Notice, records: dict[int, TableRecord], proof: Proof) -> NoticeRun:
        """The locks outlive us for as long as our statement runs, so a successor waits and then sees its stamp."""
        run = NoticeRun(self.context, target, notice, self.position.number, records)
        claims = notice.kind in (NoticeKind.RENAMED, NoticeKind.COPY_BEGUN) or any(
            not r.table for r in records.values()
        )
        with blaming(*records), ExitStack() as locks:
            for name in [*(table_key(table_id) for table_id in sorted(records)), *(["names"] if claims else [])]:
                locks.enter_context(target.exclusive(name, LOCK_SECONDS))
            proof.check(target)
            reach(Point.WRITER_BEFORE_SCHEMA_CHANGE)
            run.run()
            reach(Point.WRITER_AFTER_SCHEMA_CHANGE)
        return run

    def finish_step(self, step: Step, run: NoticeRun | None) -> None:
        if run:
            self.stage(run.changes)
            for table_id in run.uncopied:
                self._await_copy(table_id)
                self.ask_for_copy(table_id, "it was renamed into this target's tables")
        self.position = replace(self.position, seq=step.seq)
        self.commit(store=bool(run or step.moving))

    def forget_missing(self, records: list[TableRecord]) -> bool:
        """A position counts only while its table exists. Returns whether any does not."""
        names = Names(self.context, self.target)
        for record in records:
            table, shadow = (
                each if each and names.stamp_at(each.name, record.id) else None
                for each in (record.table, record.shadow)
            )
            if (table, shadow) != (record.table, record.shadow):
                log.warning("%s is no longer in the target, and will be copied again", record.name)
                self.stage({table_key(record.id): replace(record, table=table, shadow=shadow, copy=0)})
                self.position = replace(
                    self.position, awaiting=self.position.awaiting | {record.id: self.position.number}
                )
                self._requests[record.id] = Request(
                    "recopy", self.context.name, record.id, self.position.number, "it was missing in the target"
                )
        if missing := bool(self._changes):
            self.commit()
        return missing
