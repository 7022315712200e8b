"""Rewinds a target's stored state, so that rereading the channels rebuilds some tables and leaves the rest alone."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from shlex import quote

from tailrace.errors import Refused
from tailrace.model.table import TableName
from tailrace.runtime import clock
from tailrace.wire.marks import Mark, Notice, Subject
from tailrace_writers.api.table_comment import MERGED
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.handover import leave_for_replay
from tailrace_writers.schema.names import Names
from tailrace_writers.schema.shards.record import MergeRecord
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import (
    Changes,
    Physical,
    Position,
    TableRecord,
    Trash,
    channel_key,
    letter_key,
    table_key,
)
from tailrace_writers.state.replay_limits import Cut


@dataclass(frozen=True)
class Baseline:
    """The start of a whole copy."""

    mark: Mark
    notice: Notice


class Rewinder:
    """Prepares a replay. Once it has committed, any writer can finish the work."""

    def __init__(
        self, context: Context, target: Target, cut: Cut, subjects: Mapping[int, Subject], unborn: Collection[int]
    ) -> None:
        self._context, self._target, self._cut = context, target, cut
        self._subjects = subjects  # the tables that exist at the cut
        self._created_later = unborn  # the tables that are created after the cut
        self._names = Names(context, target)
        self._changes: Changes = {}

    def in_the_way(self, baselines: Mapping[int, Baseline], *, intact: bool) -> list[TableName]:
        """Return the tables that must go to the trash: those merged, renamed or not yet created at the cut."""
        routing, names = self._context.mappings.routing, set[TableName]()
        for shard in (each.notice.subjects[0].name for each in baselines.values()):
            if routing.merges(shard) and (stamp := self._names.stamp_at(name := routing.name(shard), MERGED)):
                if stamp.adopted:
                    raise Refused(
                        "target",
                        f"{name} is merged and adopted, and cannot be rebuilt",
                        f"run: tailrace recopy FILE {quote(str(shard))} --target {self._context.name}",
                    )
                names.add(name)
        for record in self._context.state_store.tables.values():
            if not (table := record.table) or table.merged:
                continue
            if record.id in baselines:
                both = (baselines[record.id].notice.subjects[0], self._subjects[record.id])
                leaves = {routing.name(each.name) for each in both} != {table.name}
            else:
                leaves = not intact and record.id in self._created_later
            if leaves and (stamp := self._names.stamp_at(table.name, record.id)) and not stamp.adopted:
                names.add(table.name)
        return sorted(names)

    def commit(self, baselines: Mapping[int, Baseline], *, intact: bool) -> None:
        """Store the rewound state.

        If `intact`, all channels are at one seq, and so are the other tables. If not, those need a copy.
        """
        state_store, cut = self._context.state_store, self._cut
        reached = max(position.seq for position in state_store.channels.values()) if intact else cut.seq
        for name in self.in_the_way(baselines, intact=intact):
            self._trash(name)
        for table_id in state_store.tables.keys() | self._subjects.keys():
            record = state_store.tables.get(table_id)
            if table_id in baselines:
                self._changes[table_key(table_id)] = self._reset(record, baselines[table_id])
            elif not intact:
                self._changes[table_key(table_id)] = self._abandoned(record, self._subjects.get(table_id))
            elif record and not record.aside:
                self._changes[table_key(table_id)] = replace(record, seq=max(record.seq, reached))
            if table_id in baselines or not intact:
                self._changes |= {letter_key(table_id, id): None for id in state_store.letters.get(table_id, ())}
        first = min((baseline.mark for baseline in baselines.values()), key=lambda mark: mark.seq)
        for channel in range(self._context.channels):
            self._changes[channel_key(channel)] = self._before(
                first, state_store.channels[channel], baselines, reached, intact
            )
        self._target.begin()
        state_store.commit(self._target, self._changes)

    def _before(
        self, mark: Mark, was: Position, rebuilt: Mapping[int, Baseline], reached: int, intact: bool
    ) -> Position:
        seq = mark.seq - len(mark.notices) - mark.events
        start = Position(
            was.pipeline, was.channel, None, mark.previous, mark.number - 1, mark.time, seq, rewound=reached
        )
        awaiting = was.awaiting if intact else dict.fromkeys(self._wanted(), self._cut.number)
        held = {i: held for i, held in was.held.items() if intact and i not in rebuilt}
        return replace(
            start, awaiting={i: n for i, n in awaiting.items() if i not in rebuilt}, held=held, began=was.began
        )

    def _wanted(self) -> list[int]:
        return [table_id for table_id, subject in self._subjects.items() if subject.name in self._context.wanted]

    def _reset(self, record: TableRecord | None, baseline: Baseline) -> TableRecord:
        """Return the record for rebuilding a table.

        One that keeps its name stays visible until its shadow is complete.
        """
        notice, subject = baseline.notice, baseline.notice.subjects[0]
        table = self._unfilled(record.id, record.table) if record and record.table and not record.table.merged else None
        self._drop_shadow(record)
        if (routing := self._context.mappings.routing).merges(subject.name):
            self._target.begin()
            MergeRecord(self._target, routing.name(subject.name)).store()
            self._target.commit()
        fresh = TableRecord(subject.table_id, subject.name, 0, subject.version, table, seq=notice.seq - 1)
        return replace(fresh, baseline=notice.copy, hiding=record.hiding if record else {})

    def _abandoned(self, record: TableRecord | None, subject: Subject | None) -> TableRecord | None:
        if subject is None:
            self._drop_shadow(record)
            return None
        if record is None:
            return TableRecord(subject.table_id, subject.name, 0, subject.version, seq=self._cut.seq)
        return replace(record, copy=0, aside=None, seq=self._cut.seq, copied_since=0, awaiting={})

    def _unfilled(self, table_id: int, table: Physical) -> Physical | None:
        """Clear the copy in the table's stamp.

        It may name the copy that is to come, which would then count as swapped in.
        """
        if not (stamp := self._names.stamp_at(table.name, table_id)):
            return None
        definition, comment = self._context.mappings.of(table_id, table).table, self._target.stamp(table.name)
        unfilled = replace(stamp, copy=0, seq=0).onto(comment)
        self._target.tables.alter(table.name, definition, definition, unfilled, adopted=stamp.adopted)
        return table

    def _drop_shadow(self, record: TableRecord | None) -> None:
        if record and record.shadow:
            self._target.tables.drop(record.shadow.name)

    def _trash(self, name: TableName) -> None:
        now = clock.time_ns()
        trash = self._names.own(name.schema, "trash", now // 10**6, name.table)
        leave_for_replay(self._context, self._target, name, trash)
        self._target.tables.rename([(name, trash)])
        self._changes[f"trash/{self._context.pipeline_id}/replay/{trash}"] = Trash(trash, now // 10**9)
