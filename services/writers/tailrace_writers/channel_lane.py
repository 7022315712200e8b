"""A channel's own lane. Whatever would hold it up steps aside instead."""

import logging
import time
from dataclasses import replace

from confluent_kafka import Message

from tailrace.background import in_background
from tailrace.errors import Blocked, Missing
from tailrace.marks import Notice, NoticeKind
from tailrace.reports import ChannelReport
from tailrace.routed import ChannelMark, Step
from tailrace_writers.asides import Asides
from tailrace_writers.context import Context, Interrupted, TableTrouble
from tailrace_writers.lane import Lane
from tailrace_writers.ledger import Changes, Position, TableRecord, channel_key, table_key
from tailrace_writers.notices import NoticeRun
from tailrace_writers.target import Target

PATIENCE_SECONDS = 2.0

log = logging.getLogger(__name__)


def channel_report(position: Position, stored: int) -> ChannelReport:
    return ChannelReport(position.number, position.time, stored, position.offset or 0, position.seq)


class ChannelLane(Lane):
    def __init__(self, context: Context, position: Position, asides: Asides) -> None:
        super().__init__(context, position)
        self._asides = asides
        self._gate = context.gates[position.channel]
        self._key = channel_key(position.channel)
        self._second: Target | None = None  # for schema changes, which may be left running
        self._newcomers: dict[int, TableRecord] = {}
        self._inspect_at = 0.0

    def has(self, record: TableRecord, seq: int) -> bool:
        return record.aside is None and seq > record.seq

    def with_position(self, changes: Changes) -> Changes:
        return changes | {self._key: self.position}

    def begin_mark(self, item: ChannelMark) -> None:
        self._gate.take(item.mark.seq, item.mark.time)

    def reached(self, *, stored: bool) -> None:
        self._gate.report = channel_report(self.safe, self.safe.number if stored else self._gate.report.stored)
        if stored:
            self.context.report_now()

    def handle(self, batch: list[Message]) -> None:
        self._gate.pause()
        super().handle(batch)

    def end_awaited_mark(self) -> None:
        """A table that gets no rows is looked at only now, when somebody wants to know that the target is whole."""
        if self._finished and time.monotonic() > self._inspect_at:
            began, records = time.monotonic(), list(self.context.ledger.tables.values())
            self.forget_missing(
                [r for r in records if r.channel == self.position.channel and self.has(r, self.position.seq)]
            )
            self._inspect_at = time.monotonic() + 20 * (time.monotonic() - began)

    def take_step(self, step: Step) -> None:
        ledger, channel = self.context.ledger, self.position.channel
        while not all(self.context.gates[source].report.seq >= step.seq for source in step.after):
            if self.context.interrupted.wait(0.005):
                raise Interrupted
        arrived = [r for r in map(ledger.tables.get, step.moving if step.to == channel else ()) if r and not r.aside]
        if arrived := [record for record in arrived if record.channel != channel and self.has(record, step.seq)]:
            self.stage({table_key(record.id): replace(record, channel=channel) for record in arrived})
            self.commit()
        records = self._subjects(step.notice) if step.notice else {}
        self.finish_step(step, self._within_patience(step.notice, records) if step.notice and records else None)

    def _subjects(self, notice: Notice) -> dict[int, TableRecord]:
        records = {}
        for subject in notice.subjects:
            record = self.context.ledger.tables.get(subject.table_id)
            if record is None and notice.kind is NoticeKind.COPY_BEGUN:
                record = self._newcomers[subject.table_id] = TableRecord(
                    subject.table_id, subject.name, self.position.channel
                )
            elif record and record.aside and self._replaces_all(notice) and self._asides.give_up(record.id):
                record = replace(record, aside=None, channel=self.position.channel, copy=0, seq=0)
                self.stage({table_key(record.id): record})
                self.recopy(record.id, "it was held")
                self.commit()
            if record and self.has(record, notice.seq):
                records[record.id] = record
        return records

    def _replaces_all(self, notice: Notice) -> bool:
        """Whether a held table no longer needs what it has missed."""
        if notice.kind is NoticeKind.COPY_BEGUN:
            return not notice.targets or self.context.name in notice.targets
        return notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED)

    def _within_patience(self, notice: Notice, records: dict[int, TableRecord]) -> NoticeRun:
        target, self._second = self._second or self.context.connect(), None
        proof = self.context.ledger.proof(self._key)
        outcome = in_background(lambda: self.carry_out(target, notice, records, proof))
        names = ", ".join(str(record.name) for record in records.values())
        self._gate.report = replace(self._gate.report, schema_change=f"{notice.kind} {names}")
        try:
            run = outcome.result(PATIENCE_SECONDS)
        except TimeoutError:
            outcome.add_done_callback(lambda _: target.close())
            raise TableTrouble(list(records), Blocked("target", "a schema change is running in the target")) from None
        except BaseException:
            target.close()
            raise
        self._second = target
        return run

    def get_past(self, trouble: TableTrouble) -> None:
        known = self._newcomers | self.context.ledger.tables
        records = [known[table_id] for table_id in trouble.table_ids]
        self._newcomers.clear()
        if isinstance(trouble.error, Missing) and self.forget_missing(records):
            return
        aside = replace(self.safe, awaiting={})
        self.stage({table_key(record.id): replace(record, aside=aside) for record in records})
        self.commit()
        for record in records:
            self._asides.add(record, trouble.error)

    def close(self) -> None:
        super().close()
        if self._second:
            self._second.close()
