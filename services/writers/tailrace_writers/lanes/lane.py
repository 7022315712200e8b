"""A lane applies one channel's frames and notices, in order, to the tables that it has.

Each channel has a lane. A table that steps aside gets one of its own, which reads the same messages.
"""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from confluent_kafka import Message

from tailrace.errors import Unavailable
from tailrace.topics.requests import Reached, Request
from tailrace.topics.schema_history import SchemaHistory
from tailrace.wire.envelope import Origin
from tailrace.wire.marks import Mark, Notice, NoticeKind
from tailrace.wire.routed import ChannelMark, Frame, Step
from tailrace_writers.api.abilities import Transactional
from tailrace_writers.lanes.channel_reader import ChannelReader, Delivery
from tailrace_writers.lanes.progress import LaneProgress
from tailrace_writers.lanes.table_checks import TableChecks
from tailrace_writers.rows.clearing import can_clear
from tailrace_writers.rows.dead_letter_retry import retry
from tailrace_writers.state.context import Context, TableTrouble
from tailrace_writers.state.records import Position, Relation, TableRecord, table_key

LOST = "messages expired or were lost on their way"

log = logging.getLogger(__name__)


class Rewind(Exception):
    """The rest of the batch must be skipped, and the channel read again."""


class Lane(LaneProgress):
    def __init__(self, context: Context, position: Position) -> None:
        super().__init__(context, position)
        self.ended = False  # whether the lane has reached a replay's cut
        self.checks = TableChecks(self)
        self.transaction.check = self.checks.check_written
        # Without this, rows wait until their source transaction has ended, since the target could not undo them.
        self.takes_open_transactions = isinstance(self.target.writer, Transactional) and not self.timer.bounded
        self._reader = ChannelReader(context.kafka, whole=not self.takes_open_transactions)
        self._earlier_pipelines: set[str] = set()
        self._retrying = True
        self.rewind()

    @abstractmethod
    def pass_barrier(self, item: ChannelMark) -> None: ...

    @abstractmethod
    def skip_frame(self, frame: Frame, record: TableRecord | None) -> None:
        """Handle a frame that this lane does not apply."""

    @abstractmethod
    def take_steps(self, steps: list[Step]) -> None:
        """Take the first of the steps, and perhaps some that follow it."""

    @abstractmethod
    def handle_trouble(self, trouble: TableTrouble) -> None:
        """Handle an error that no change to the tables in the target explains. It is called at the safe position."""

    def begin_mark(self, item: ChannelMark) -> None:
        pass

    def end_awaited_mark(self) -> None:
        pass

    def skip_notice(self, notice: Notice, record: TableRecord) -> None:
        pass

    def poll(self) -> list[Message]:
        if self.ended:
            self.context.interrupted.wait(0.1)
        return [] if self.ended else self._reader.poll()

    def handle(self, batch: list[Message]) -> None:
        try:
            if self.position == self.safe:
                self.between_marks()
            for delivery in self.deliveries(batch):
                ends = self.finished and (not delivery.item.mark.finished or self.timer.is_full())
                if ends or self.timer.would_overflow(delivery):
                    self.commit()
                self._apply(delivery)
            if self.finished and self._is_due():
                self.commit()
        except TableTrouble as trouble:
            self.roll_back()
            self.recover(trouble)
            self.rewind()
        except Rewind:
            self.rewind()

    def _is_due(self) -> bool:
        awaited = not self._store_at or self._requests
        due = awaited or self.timer.is_due(self.position.channel, self._reader)
        return self.ended or (bool(due) and not self.timer.is_overtaken(self.position.seq))

    def between_marks(self) -> None:
        """Retry dead letters and inspect tables. Call it with no transaction open."""
        self.checks.inspect_keyless()
        if self._retrying:
            self.checks.inspect(self.context.state_store.tables, certain=False)
            for record in self.own(self.context.state_store.letters):
                self._requests |= {r: r for r in retry(self.context, self.target, self.transaction, record)}
            self.commit()
            self._retrying = False
        if not self._inside_mark:
            self.checks.inspect_those_due()

    def deliveries(self, batch: list[Message]) -> Iterator[Delivery]:
        return (delivery for delivery in self._reader.marks(batch) if self._is_current(delivery.item))

    def close(self) -> None:
        self._reader.close()
        self.target.close()

    def recover(self, trouble: TableTrouble) -> None:
        """Recover from a table's error. Call it at the safe position."""
        if left := self.checks.unexplained(trouble):
            self.handle_trouble(left)

    def rewind(self) -> None:
        self.finished, self.ended, self.checks.may_repeat = True, False, True
        self._reader.seek(self.position)

    def _is_current(self, item: ChannelMark) -> bool:
        if item.mark.pipeline == self.position.pipeline:
            return self.position.relation(item.mark) is not Relation.EARLIER
        if item.mark.pipeline not in self._earlier_pipelines:
            # The history is read afresh: after a broker has lost its tail, an open reader may skip the new identity.
            with closing(SchemaHistory(self.context.kafka)) as history:
                if history.identity().pipeline != self.position.pipeline:
                    raise Unavailable("kafka", "the pipeline has begun again with new topics")
            self._earlier_pipelines.add(item.mark.pipeline)
        return False

    def _apply(self, delivery: Delivery) -> None:
        cut, number, before = self.context.cut, delivery.item.mark.number, self.position
        if cut and number > cut.number:
            self.position = replace(before, seq=max(before.seq, cut.seq)) if delivery.item.opens else before
            self.ended = True
            return
        if cut and number == cut.number:
            delivery = Delivery(*cut.clip(delivery.item, delivery.frames), delivery.offset)
        self.enter(delivery)
        if cut and number == cut.number and cut.among_events:  # the rest of this mark is yet to come
            place = {"offset": before.offset, "mark_id": before.mark_id, "number": before.number, "time": before.time}
            self.position = replace(self.position, **place)  # type: ignore[arg-type]
        self.leave(delivery.item)
        self.ended = bool(cut and number == cut.number)

    def enter(self, delivery: Delivery) -> None:
        """Pass the mark's barrier, and apply its rows, and any truncates that must commit with later rows."""
        (item, frames, offset), was = delivery, self.position
        mark, relation = item.mark, was.relation(item.mark)
        reached = Reached(was.pipeline, was.number, was.time) if was.mark_id else None
        if relation is Relation.GAP and reached and mark.number <= was.number:
            # The mark's seqs and ids now mean other things.
            self.context.send(Request("recopy", self.context.name, None, mark.number, LOST, reached=reached))
            raise Unavailable("kafka", "Kafka has lost marks that the target has applied, so capture must begin again")
        if mark.abandons and not self.finished:
            self.transaction.roll_back()
        self.begin_mark(item)
        if item.barrier and relation is not Relation.SAME:
            self.pass_barrier(item)
        self.finished, self._inside_mark, self.transaction.letters.mark = mark.finished, True, mark.number
        self.mark = mark
        self.position = replace(self.position, offset=offset, mark_id=mark.id, number=mark.number, time=mark.time)
        if relation is not Relation.SAME:
            opening = item.opens and (not was.mark_id or was.offset is None)
            if (relation is Relation.GAP and not opening) or len(frames) != item.frames:
                self._note_gap(mark, reached)
            self._take_frames(item, frames, was.seq if relation is Relation.NEXT else 0)
            steps = list(item.steps)
            while steps and self.takes_open_transactions and not mark.finished and self._take_truncate(steps[0]):
                del steps[0]
            self.position = replace(self.position, seq=steps[0].seq - 1 if steps else mark.seq)

    def leave(self, item: ChannelMark) -> None:
        """Apply the mark's schema changes and copy notices, after its rows."""
        self._take_steps(item.steps)
        self.position = replace(self.position, seq=max(self.position.seq, item.mark.seq))
        if item.mark.awaited:
            if self.finished:
                self.end_awaited_mark()
            self._store_at = 0
            self.target.awaited = True
        self._inside_mark = False

    def _take_frames(self, item: ChannelMark, frames: list[Frame], applied: int) -> None:
        """Apply the mark's frames after the seq `applied`, at which a replay may have stopped inside this mark."""
        for skipped in self.own(item.skipped):
            if skipped.name in self.context.wanted and skipped.seq < item.mark.seq:
                self.stage({table_key(skipped.id): replace(skipped, copy=0)})
                self.recopy(skipped.id, "no target wanted some of its rows when they were routed")
        self.transaction.note_stale([*item.mark.stale, *self.position.awaiting])
        for frame in frames:
            record = self.record(frame.table_id)
            if record and self.has(record, frame.last_seq):
                self.position = replace(self.position, seq=frame.last_seq) if frame.cascades else self.position
                if rest := frame.between(max(applied, record.seq), frame.last_seq):
                    self.transaction.add(record, rest)
            else:
                self.skip_frame(frame, record)

    def _take_truncate(self, step: Step) -> bool:
        """Take the step without a commit, if it is a TRUNCATE that allows this. Return whether it is taken."""
        notice = step.notice
        if notice is None or notice.kind is not NoticeKind.TRUNCATED or step.after or step.moving:
            return False
        record, origin = self.record(notice.subjects[0].table_id), Origin.among(notice.details)
        if record and self.has(record, step.seq):
            if not (origin and can_clear(self.context, self.target, record)):
                return False
            self.transaction.truncate(record, origin.commit_time)
            self._close_letters(notice)
        elif record:
            self.skip_notice(notice, record)
        return True

    def steps_left(self, steps: list[Step]) -> list[Step]:
        return [step for step in steps if step.seq > self.position.seq]

    def _take_steps(self, steps: list[Step]) -> None:
        while left := self.steps_left(steps):
            self.commit_before(left[0])
            self.take_steps(left)
        subjects = {subject.table_id for step in steps if step.notice for subject in step.notice.subjects}
        self.renew(self.own(subjects), "the target's table has an older definition")

    def _note_gap(self, mark: Mark, reached: Reached | None) -> None:
        """Ask for a new copy of every table, which replaces whatever was lost."""
        reason = LOST if reached else "the target has none of its changes so far"
        log.log(logging.WARNING if reached else logging.INFO, "channel %d: %s", self.position.channel, reason)
        request = Request("recopy", self.context.name, None, self.position.number - 1, reason)
        # A replay meets an old gap, which the tables that it does not rebuild have passed.
        again = mark.seq <= self.position.rewound
        tables = [r for r in list(self.context.state_store.tables.values()) if not (again and r.seq >= mark.seq)]
        for record in tables:  # first, so that a dropped table leaves its name before another's copy takes it
            self._requests[record.name, record.id] = replace(
                request, table_id=record.id, name=record.name, version=record.known
            )
        self._requests[request] = replace(request, reached=reached)
        awaiting = {record.id: self.position.number - 1 for record in tables if record.name in self.context.wanted}
        self.position = replace(self.position, awaiting=self.position.awaiting | awaiting)
        for record in self.own(record.id for record in tables):
            self.stage({table_key(record.id): replace(record, copy=0, seq=0, named_at=0)})

    def commit_before(self, step: Step) -> None:
        self.position = replace(self.position, seq=step.seq - 1)
        self.commit()

    def finish_steps(self, steps: list[Step]) -> None:
        """Commit what these steps have staged."""
        for notice in filter(None, (step.notice for step in steps)):
            self._close_letters(notice)
            if notice.kind is NoticeKind.COPY_DONE:  # `tailrace wait` waits for copies too
                self.target.awaited = True
        self.position = replace(self.position, seq=steps[-1].seq)
        self.commit(store=any(step.moving or not step.notice for step in steps))

    def _close_letters(self, notice: Notice) -> None:
        """Close the dead letters of rows that are gone, or that a copy has read again."""
        gone, letters = (
            notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED, NoticeKind.TRUNCATED),
            self.transaction.letters,
        )
        for record in filter(None, (self.record(subject.table_id) for subject in notice.subjects)):
            if self.has(record, notice.seq) and (gone or notice.kind is NoticeKind.COPY_DONE):
                letters.close(
                    each for each in letters.of(record.id).values() if gone or each.mark <= record.copied_since
                )
