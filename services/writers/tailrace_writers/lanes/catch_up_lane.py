"""The lane of one table that has stepped aside from its channel. It rereads the channel until it can rejoin."""

from dataclasses import replace

from tailrace.runtime import liveness
from tailrace.wire.routed import ChannelMark, Frame, Step
from tailrace_writers.lanes.lane import Lane, Rewind
from tailrace_writers.schema.notices import carry_out
from tailrace_writers.state.channel_sync import BETWEEN_PAUSES
from tailrace_writers.state.context import Context, TableTrouble
from tailrace_writers.state.records import Changes, TableRecord, table_key


class CaughtUp(Exception):
    """The table is back in its channel, is gone, or has moved to a channel of another process."""


class CatchUpLane(Lane):
    def __init__(self, context: Context, record: TableRecord) -> None:
        assert record.aside is not None
        super().__init__(context, record.aside)
        self.timer.period = min(self.timer.period, BETWEEN_PAUSES)  # it can rejoin only at a flush
        self._id = record.id
        self._key = table_key(record.id)
        self._returning = False
        if context.shared:
            context.state_store.refresh_letters(self.target, record.id)

    @property
    def _record(self) -> TableRecord:
        return self.context.state_store.tables[self._id]

    def has(self, record: TableRecord, seq: int) -> bool:
        return record.id == self._id and seq > record.seq

    def with_position(self, changes: Changes) -> Changes:
        record, position = changes.get(self._key, self._record), self.position
        if not isinstance(record, TableRecord):
            return changes
        if not self._returning:
            return changes | {self._key: replace(record, aside=position, channel=position.channel)}
        awaiting = self.context.state_store.unmet(record.awaiting | position.awaiting)
        seq = max(record.seq, position.seq)
        return changes | {self._key: replace(record, aside=None, channel=position.channel, seq=seq, awaiting=awaiting)}

    def reached(self, *, stored: bool) -> None:
        if self._returning:
            return
        sync, gone = self.context.own_channels.get(self.safe.channel), self._id not in self.context.state_store.tables
        if gone or sync is None or sync.rejoin(self.safe.seq, self.safe.time, self._return, self.timer.took):
            raise CaughtUp

    def _return(self) -> None:
        self._returning = True
        self.renew([self._record], "its rules have changed")
        self.commit(store=True)

    def skip_frame(self, frame: Frame, record: TableRecord | None) -> None:
        """Copy the table again if another table's cascade may reach it.

        The channel follows cascades by the foreign keys that this table had when it stepped aside, which may be fewer.
        """
        if frame.cascades and frame.table_id != self._id and self._record.known:
            above = self.context.table(frame.table_id, frame.version).name
            parents = {
                key.parent for key in self.context.table(self._id, self._record.known).foreign_keys if key.cascades
            }
            if above in parents or (record and self._id in self.transaction.cascades.descendants(record)):
                self.recopy(self._id, f"a cascade from {above} came while it was catching up")

    def pass_barrier(self, item: ChannelMark) -> None:
        for step in item.barrier:
            self._follow(step)

    def _follow(self, step: Step) -> None:
        if self._id in step.moving and step.to != self.position.channel:
            self.position = replace(self.position, channel=step.to, offset=None)
            self.commit(store=True)
            raise Rewind

    def take_steps(self, steps: list[Step]) -> None:
        self._follow(step := steps[0])
        concerns_it = step.notice and any(subject.table_id == self._id for subject in step.notice.subjects)
        if step.notice and concerns_it and self.has(self._record, step.seq):
            proof = self.context.state_store.proof(self._key)
            records = {self._id: self._record}
            with liveness.excused():
                self.stage(carry_out(self.context, self.target, step.notice, self.position.number, records, proof))
        self.finish_steps([step])

    def handle_trouble(self, trouble: TableTrouble) -> None:
        raise trouble
