"""A channel's own lane. A table that would hold it up steps aside, unless the order must be kept."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile

from tailrace.config.plan import Replanned
from tailrace.errors import Blocked
from tailrace.runtime import clock, threads
from tailrace.runtime.reports import Trouble
from tailrace.runtime.threads import in_background
from tailrace.wire.marks import Notice, NoticeKind
from tailrace.wire.routed import ChannelMark, Frame, Step
from tailrace_writers.api.abilities import Restorable
from tailrace_writers.connection.target import Target
from tailrace_writers.lanes.lagging_tables import LaggingTables, held_for
from tailrace_writers.lanes.lane import Lane
from tailrace_writers.lanes.step_batches import carry_out_batch, is_quick, leading_batch
from tailrace_writers.rows.backlog_batching import BacklogBatching
from tailrace_writers.rows.parallel_copy import ParallelCopy
from tailrace_writers.schema.names import NameInUse
from tailrace_writers.schema.notices import begin_first_copy, carry_out, settle
from tailrace_writers.state.context import Context, Interrupted, TableTrouble
from tailrace_writers.state.misfits import Narrowed
from tailrace_writers.state.records import Changes, Held, Position, TableRecord, channel_key, table_key

PATIENCE_SECONDS = 2.0

log = logging.getLogger(__name__)


class ChannelLane(Lane):
    def __init__(self, context: Context, position: Position, lagging: LaggingTables) -> None:
        super().__init__(context, position)
        self.waiting: Trouble | None = None
        self.resuming = True  # what held a table may have changed while no writer ran
        self._lagging = lagging
        self._sync = context.own_channels[position.channel]
        self._key = channel_key(position.channel)
        self._second: Target | None = None  # for schema changes, which may be left running
        self._new_records: dict[int, TableRecord] = {}
        self._spread: list[int] = []
        self._inspect_at = 0.0
        self.target.label(self._key)
        if self.takes_open_transactions:
            self.transaction.batching = None if context.pace else BacklogBatching(context.gathered, position.channel)
            self.transaction.parallel_copy = (
                ParallelCopy(context, position.channel) if context.settings.on_error == "hold" else None
            )
        self.renew(self.own(context.state_store.tables), "its rules have changed")
        self.checks.inspect_keyless()
        self.commit()

    def has(self, record: TableRecord, seq: int) -> bool:
        return record.aside is None and seq > record.seq and not self._is_held(record)

    def _is_held(self, record: TableRecord) -> bool:
        """Whether a spread table is held.

        It has no single position to step aside at, so a new copy replaces what it misses.
        """
        return record.id in self.position.held and record.copy_mark <= self.position.held[record.id].mark

    def with_position(self, changes: Changes) -> Changes:
        return changes | {self._key: self.position}

    def reached(self, *, stored: bool) -> None:
        if self.safe.seq > self._sync.position.seq:
            self.waiting = None
        self._sync.position = self.safe
        if stored and self._sync.stored != self.safe.number:
            self._sync.stored = self.safe.number
            self.context.report_now()

    def between_marks(self) -> None:
        self._sync.pause()
        if self.resuming:
            for table_id, held in self.position.held.items():
                self.recopy(table_id, "it was held", after=held.mark)
            self.position = replace(
                self.position, held={i: replace(h, trouble=None) for i, h in self.position.held.items()}
            )
            self.commit()
            self.resuming = False
        super().between_marks()

    def begin_mark(self, item: ChannelMark) -> None:
        self._sync.take(item.mark.seq, item.mark.time)
        if not item.barrier or item.mark.id == self.position.mark_id:
            # At a barrier, this must wait until the earlier marks are committed.
            self._spread = item.spread

    def end_awaited_mark(self) -> None:
        """Inspect every table, because somebody is waiting to learn that the target is complete."""
        if restorable := isinstance(self.target.writer, Restorable):
            self.commit()
            self.checks.inspect(self.context.state_store.tables, certain=True)
            self.checks.inspect_definitions(self.context.state_store.tables)
        if (began := clock.monotonic()) > self._inspect_at:
            records = self.own(self.context.state_store.tables)  # an inspection does not tell a missing shard
            self.checks.forget_missing([r for r in records if not restorable or (r.table and r.table.merged)])
            self._inspect_at = clock.monotonic() + 20 * (clock.monotonic() - began)

    def skip_frame(self, frame: Frame, record: TableRecord | None) -> None:
        if record is None:
            if (
                not frame.copy
                and frame.table_id not in self.position.awaiting
                and frame.last_seq > self.position.rewound
            ):
                self.recopy(frame.table_id, "the target has missed its copy")
        elif record.id in self._spread and self._misses_spread_rows(record, frame):
            self.recopy(record.id, "it is spread over channels, and missed rows while it lagged")
        elif frame.cascades and record.aside:  # the table may never catch up
            for table_id in self.transaction.cascades.descendants(record):
                self.recopy(table_id, f"a cascade passed through {record.name}, which had stepped aside")
        elif frame.cascades:
            for below in filter(None, map(self.record, self.transaction.cascades.descendants(record))):
                if self.has(below, frame.last_seq):
                    self.recopy(
                        below.id, f"a cascade passed through {record.name}, which was at another point in the stream"
                    )

    def _misses_spread_rows(self, record: TableRecord, frame: Frame) -> bool:
        again = frame.last_seq <= min(record.seq, self.position.rewound)
        return record.channel != self.position.channel and not self._is_held(record) and not again

    # Barriers

    def pass_barrier(self, item: ChannelMark) -> None:
        number = item.mark.number
        if self.position.entered != number:
            self.commit()
            for step in item.barrier:
                self._hand_over(step)
            self.position = replace(self.position, entered=number)
            self.commit(store=True)
        for step in item.barrier:
            self._await(step, lambda other: max(other.entered, other.number) >= number)
        self._spread = item.spread
        for table_id in item.spread:
            self._reload(table_id)

    def _reload(self, table_id: int) -> None:
        """Reload the table's record and dead letters, since another process may have had it until now."""
        self.context.record(self.target, table_id)
        if self.context.shared:
            self.context.state_store.refresh_letters(self.target, table_id)

    def _hand_over(self, step: Step) -> None:
        """Assign the tables that leave to their new channel. One that has stepped aside follows by itself."""
        if step.to != self.position.channel:
            for record in filter(None, map(self.record, step.moving)):
                if record.aside is None and step.seq > record.seq:
                    self.stage({table_key(record.id): replace(record, channel=step.to)})

    def _await(self, step: Step, has_come: Callable[[Position], bool]) -> None:
        context = self.context
        if any(other >= context.channels for other in step.after):
            raise Replanned
        for other in step.after:
            with self.transaction.stall.waiting_for(f"channel {other} to reach a barrier"):
                while not has_come(context.position(self.target, other)):
                    if context.interrupted.wait(0.002 if other in context.own_channels else 0.01):
                        raise Interrupted
        for table_id in step.moving if step.after else ():
            self._reload(table_id)
        if context.shared and step.after and not step.notice:
            # The tables may have left before their process had a new plan.
            self.renew(self.own(step.moving), "its rules have changed")

    # Notices

    def take_steps(self, steps: list[Step]) -> None:
        offered = leading_batch(self.context, self.target, steps) if self.takes_open_transactions else []
        if len(offered) > 1 and (batch := list(takewhile(self._await_quick, offered))):
            self._take_together(batch)
            return
        self._await_step(step := steps[0])
        if step.notice and (records := self._subjects(step.notice)):
            self.stage(self._change_schema(carry_out, step.notice, records))
        self._hand_over(step)
        self.finish_steps([step])

    def _await_step(self, step: Step) -> None:
        self._await(step, lambda other: other.seq >= step.seq)

    def _await_quick(self, step: Step) -> bool:
        self._await_step(step)
        return not step.notice or is_quick(self.context, self.target, step.notice)

    def _take_together(self, batch: list[Step]) -> None:
        """Take as many of the steps as are quickly done. Those before one that fails are committed all the same."""
        done = carry_out_batch(batch, self._subjects, partial(self._change_schema, begin_first_copy))
        if done.steps:
            self.stage(settle(self.context, self.target, self.position.number, done.begun, done.endings))
            for step in done.steps:
                self._hand_over(step)
            self.finish_steps(done.steps)
        if done.trouble:
            self.commit_before(batch[len(done.steps)])
            raise done.trouble

    def _subjects(self, notice: Notice) -> dict[int, TableRecord]:
        records, channel = {}, self.position.channel
        for subject in notice.subjects:
            record = self.context.record(self.target, subject.table_id)
            if record is None and notice.seq <= self.position.rewound:
                continue
            if record is None and notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.DESCRIBED):
                record = self._new_records[subject.table_id] = TableRecord(subject.table_id, subject.name, channel)
            elif record and not self.has(record, notice.seq) and self._replaces_all(record, notice):
                record = self._take_back(record)
            if record and self.has(record, notice.seq):
                records[record.id] = replace(record, channel=channel)
            elif record:
                self.skip_notice(notice, record)
        return records

    def skip_notice(self, notice: Notice, record: TableRecord) -> None:
        if record.aside:
            self._lagging.note_missed(record, notice, self.position.number)

    def _replaces_all(self, record: TableRecord, notice: Notice) -> bool:
        """Whether the notice replaces all that a held table has missed.

        It does not if it is itself what holds the table.
        """
        held = self.position.held.get(record.id)
        if notice.seq <= record.seq:
            return False
        if (record.aside and record.aside.seq >= notice.seq - 1) or (held and held.mark >= self.position.number):
            return False
        if notice.kind is NoticeKind.COPY_BEGUN:
            return not notice.targets or self.context.name in notice.targets
        if notice.kind is NoticeKind.DROPPED:  # a history still needs what came before
            return not (record.aside and self.target.keeps_history)
        return notice.kind is NoticeKind.RELEASED

    def _take_back(self, record: TableRecord) -> TableRecord:
        with self._lagging.releasing(record) as given:
            if not self._is_held(record) and not (record.aside and given):
                return record
            record = replace(record, aside=None, channel=self.position.channel, copy=0, seq=0)
            held = {table_id: held for table_id, held in self.position.held.items() if table_id != record.id}
            self.position = replace(self.position, held=held)
            self.stage({table_key(record.id): record})
            self.recopy(record.id, "it was held")
            self.commit()
        return record

    def _change_schema(self, act: Callable[..., Changes], notice: Notice, records: dict[int, TableRecord]) -> Changes:
        target, self._second = self._second or self.context.connect(), None
        target.writer.progress = self.progress(notice.seq)
        proof, number = self.context.state_store.proof(self._key), self.position.number
        outcome = in_background(lambda: act(self.context, target, notice, number, records, proof))
        self._sync.schema_change = f"{notice.kind} {', '.join(str(record.name) for record in records.values())}"
        try:
            with self.transaction.stall.waiting_for(f"the target to finish a change ({self._sync.schema_change})"):
                while threads.wait([outcome], PATIENCE_SECONDS).not_done:
                    if self.context.interrupted.is_set() or not self._must_wait(list(records)):
                        raise TableTrouble(list(records), Blocked("target", "a schema change is running in the target"))
            changes = outcome.result()
        except BaseException:
            outcome.add_done_callback(lambda _: target.close())
            raise
        finally:
            self._sync.schema_change = ""
        self._second = target
        return changes

    # Errors

    def _must_wait(self, table_ids: list[int]) -> bool:
        return self.context.ordered or any(table_id in self._spread for table_id in table_ids)

    def handle_trouble(self, trouble: TableTrouble) -> None:
        known, error = self._new_records | self.context.state_store.tables, trouble.error
        records = [known[table_id] for table_id in trouble.table_ids]
        self._new_records.clear()
        if isinstance(error, Blocked) and not isinstance(error, NameInUse) and self._must_wait(trouble.table_ids):
            self.waiting = Trouble(
                f"{records[0].name} holds up channel {self.position.channel}: {error.cause}", error.remedy
            )
            return
        if isinstance(error, Narrowed):
            self._skip_until_copied(records, error.cause)
            return
        aside = replace(self.safe, awaiting={}, held={})
        stepping = [record for record in records if record.id not in self._spread or isinstance(error, NameInUse)]
        held = {
            r.id: Held(max(self.safe.number, r.copy_mark), held_for(r, error, self.context.name))
            for r in records
            if r not in stepping
        }
        self.position = replace(self.position, held=self.position.held | held)
        self.stage({table_key(record.id): replace(record, aside=aside, channel=aside.channel) for record in stepping})
        self.commit(store=True)
        for record in stepping:
            self._lagging.add(record, error)

    def _skip_until_copied(self, records: list[TableRecord], reason: str) -> None:
        """Skip the rows of these spread tables, and ask for the copies that replace them."""
        held = {record.id: Held(max(self.safe.number, record.copy_mark), None) for record in records}
        self.position = replace(self.position, held=self.position.held | held)
        for table_id, each in held.items():
            self.recopy(table_id, reason, after=each.mark)
        self.commit(store=True)

    def close(self) -> None:
        super().close()
        if self.transaction.parallel_copy:
            self.transaction.parallel_copy.close()
        if self._second:
            self._second.close()
