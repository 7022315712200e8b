"""The lane of one table that has stepped aside. It reads its channel again from there, until it can rejoin."""

from dataclasses import replace

from tailrace.errors import Missing
from tailrace.routed import Step
from tailrace_writers.context import Context, TableTrouble
from tailrace_writers.lane import Lane, Rewind
from tailrace_writers.ledger import Changes, TableRecord, table_key


class Rejoined(Exception):
    """The table is back in its channel, or is gone."""


class SideLane(Lane):
    def __init__(self, context: Context, record: TableRecord) -> None:
        assert record.aside is not None
        self._id = record.id
        self._key = table_key(record.id)
        self._returning = False
        self._stepped_aside_at = record.aside.seq
        super().__init__(context, record.aside)

    @property
    def _record(self) -> TableRecord:
        return self.context.ledger.tables[self._id]

    def has(self, record: TableRecord, seq: int) -> bool:
        return record.id == self._id and seq > record.seq

    def with_position(self, changes: Changes) -> Changes:
        record, position = changes.get(self._key, self._record), self.position
        if not isinstance(record, TableRecord):
            return changes
        if not self._returning:
            return changes | {self._key: replace(record, aside=position, channel=position.channel)}
        awaiting = self.context.ledger.unmet(record.awaiting | position.awaiting)
        seq = max(record.seq, position.seq)
        return changes | {self._key: replace(record, aside=None, channel=position.channel, seq=seq, awaiting=awaiting)}

    def reached(self, *, stored: bool) -> None:
        if self._returning:
            return
        # Not before it has applied something: it may be about to meet what made it step aside.
        moved = self._id in self.context.ledger.tables and self.safe.seq > self._stepped_aside_at
        gate = self.context.gates[self.safe.channel]
        if self._id not in self.context.ledger.tables or (
            moved and gate.rejoin(self.safe.seq, self.safe.time, self._return)
        ):
            raise Rejoined

    def _return(self) -> None:
        self._returning = True
        self.commit(store=True)

    def take_step(self, step: Step) -> None:
        if self._id in step.moving and step.to != self.position.channel:
            self.position = replace(self.position, channel=step.to, offset=None)
            self.commit(store=True)
            raise Rewind
        notice, run = step.notice, None
        if (
            notice
            and any(subject.table_id == self._id for subject in notice.subjects)
            and self.has(self._record, step.seq)
        ):
            run = self.carry_out(self.target, notice, {self._id: self._record}, self.context.ledger.proof(self._key))
        self.finish_step(step, run)

    def get_past(self, trouble: TableTrouble) -> None:
        if not (isinstance(trouble.error, Missing) and self.forget_missing([self._record])):
            raise trouble
