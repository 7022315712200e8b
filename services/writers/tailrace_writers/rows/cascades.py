"""Carries out foreign-key cascades in a target that enforces no foreign keys."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tailrace.model.table import ForeignKey, Table, TableName
from tailrace.runtime import clock
from tailrace.shaping import ORIGIN_ID
from tailrace.shaping.soft_deletes import DELETED_AT, keeps_deleted, times_in
from tailrace.wire.envelope import Envelope
from tailrace.wire.routed import Frame
from tailrace.wire.values import decode_event
from tailrace_writers.api.abilities import Cascading
from tailrace_writers.api.soft_deletes import Marking
from tailrace_writers.connection.soft_writes import times_now
from tailrace_writers.connection.target import Target
from tailrace_writers.sql.tables import changed_by
from tailrace_writers.state.context import Context, blaming
from tailrace_writers.state.records import Physical, TableRecord

Values = tuple[Any, ...]


@dataclass(frozen=True)
class _Action:
    """What happens to the rows that have one of some values in `columns`."""

    table_id: int
    version: int
    columns: tuple[int, ...]
    to: Values | None  # None deletes
    physicals: tuple[Physical, ...]
    time: int = 0  # when the source committed it, if it may reach a table that keeps deleted rows


_Work = tuple[_Action, list[Values]]


def _sets_times(action: _Action, table: Table) -> bool:
    """Whether the action writes the time of a row's deletion, or of its syncing."""
    return keeps_deleted(table) if action.to is None else bool(times_in(table))


class Cascades:
    """Follows cascades.

    `is_here` says whether a table is at this lane's point in the stream; if not, `recopy` is called.
    """

    def __init__(
        self,
        context: Context,
        target: Target,
        is_here: Callable[[TableRecord], bool],
        recopy: Callable[[int, str], None],
        lacks_rows: Callable[[int], bool],
    ) -> None:
        self._context = context
        self._target = target
        self._is_here = is_here
        self._recopy = recopy
        self._lacks_rows = lacks_rows
        self._queued: list[_Work] = []
        self._open: dict[_Action, list[Values]] = {}  # the actions at the queue's end that may run in any order
        self._graph: tuple[int, dict[TableName, list[tuple[int, ForeignKey]]]] = (-1, {})

    def __bool__(self) -> bool:
        return bool(self._queued)

    def add(self, record: TableRecord, physicals: list[Physical], frame: Frame) -> None:
        table = self._context.table(record.id, frame.version)
        timed = any(map(self._keeps_deleted, {record.id, *self.descendants(record)}))
        for event in frame.split():
            before, after = decode_event(table, event)
            assert before is not None
            to = tuple(after[column] for column in before) if after else None
            time = Envelope.of(event).origin.commit_time if timed else 0
            action = _Action(record.id, frame.version, tuple(before), to, tuple(physicals), time)
            among = self._open.get(action, [])
            if not among:
                self._queued.append((action, among))
                if self._commutes(action):
                    self._open[action] = among
                else:
                    self._open = {}
            among.append(tuple(before.values()))

    def run(self) -> None:
        for action, among in self._queued:
            self._carry_out(action, among)
        self.clear()

    def clear(self) -> None:
        self._queued, self._open = [], {}

    def descendants(self, record: TableRecord) -> set[int]:
        found: set[int] = set()
        waiting = [record]
        while waiting:
            fresh = {child.id: child for child, _ in self._children(waiting.pop()) if child.id not in found}
            found.update(fresh)
            waiting += fresh.values()
        return found

    def _keeps_deleted(self, table_id: int) -> bool:
        record = self._context.state_store.tables.get(table_id)
        with blaming(table_id):
            mappings = [self._context.mappings.of(table_id, each) for each in (record.physicals if record else ())]
        return any(keeps_deleted(mapping.table) for mapping in mappings)

    def _commutes(self, action: _Action) -> bool:
        """Whether the action may be reordered.

        A delete may. So may setting NULL, if it goes no further and no other cascade finds rows by those columns.
        """
        if action.to is None:
            return True
        keys = [key for key in self._table(action).foreign_keys if set(key.columns) & set(action.columns)]
        alone = len(keys) == 1 and keys[0].on_delete != "cascade"
        return alone and all(value is None for value in action.to) and not any(self._next(action))

    def _carry_out(self, action: _Action, among: list[Values]) -> None:
        record = self._context.state_store.tables[action.table_id]
        with blaming(record.id):
            if not action.physicals or not all(self._can_match(action, physical) for physical in action.physicals):
                lost = self.descendants(record) | ({record.id} if action.physicals else set())
                self._give_up(lost, f"this target cannot follow a cascade through {record.name}")
                return
            further = [
                operation for child, key in self._next(action) for operation in self._down(action, among, child, key)
            ]
            for physical in action.physicals:
                self._change(action, physical, among)
        for operation in further:
            self._carry_out(*operation)

    def _change(self, action: _Action, physical: Physical, among: list[Values]) -> None:
        table, columns, values = self._matching(action, physical, among)
        writer, shape = self._target.need(Cascading), self._context.mappings.of(action.table_id, physical).shape
        if not values:
            return
        if action.to is None and keeps_deleted(table):
            times = times_now(table, action.time or clock.time_ns() // 1000)
            self._target.need(Marking).update_live(physical.name, table, columns, values, times)
        elif action.to is None:
            writer.delete_where(physical.name, table, columns, values)
        elif (to := shape.converted(action.columns, action.to)) is None:
            if writer.select_where(physical.name, table, columns, values, columns):
                self._recopy(action.table_id, "a cascade has set a value that its column in the target cannot hold")
        elif not times_in(table):
            writer.update_where(physical.name, table, columns, values, to + values[0][len(to) :])
        elif changed := changed_by(action.columns, values, to):
            self._target.need(Marking).update_live(physical.name, table, columns, values, changed | times_now(table))

    def _can_match(self, action: _Action, physical: Physical) -> bool:
        if not isinstance(self._target.writer, Cascading):
            return False
        mapping = self._context.mappings.of(action.table_id, physical)
        shape, table = mapping.shape, mapping.table
        if _sets_times(action, table) and not isinstance(self._target.writer, Marking):
            return False
        if keeps_deleted(table) and action.to and not set(action.columns).isdisjoint(table.key):
            return False  # each row would have to leave a deleted one under its old key, which a copy does
        unreliable = shape.altered if action.to is None else shape.altered | shape.filtered_by
        if not all(shape.retyped[id].compares_alike for id in action.columns if id in shape.retyped):
            return False
        return unreliable.isdisjoint(action.columns) and self._target.need(Cascading).compares_like_source(
            shape.table, action.columns
        )

    def _matching(
        self, action: _Action, physical: Physical, among: list[Values]
    ) -> tuple[Table, tuple[int, ...], list[Values]]:
        """Return the table, columns and values that select the rows.

        In a merged table they select only this shard's.
        """
        mapping = self._context.mappings.of(action.table_id, physical)
        table = mapping.table
        if mapping.shape.changes_values(action.columns):  # no row has a value that does not fit
            among = list(filter(None, (mapping.shape.converted(action.columns, values) for values in among)))
        if physical.origin is None:
            return table, action.columns, among
        return table, (*action.columns, ORIGIN_ID), [(*values, physical.origin) for values in among]

    def _next(self, action: _Action) -> Iterator[tuple[TableRecord, ForeignKey]]:
        """Yield the child tables and foreign keys to which this action cascades."""
        changed = {self._table(action).column(column).name.lower() for column in action.columns}
        for child, key in self._children(self._context.state_store.tables[action.table_id]):
            touched = action.to is None or changed & {name.lower() for name in key.parent_columns}
            if touched and (key.on_delete if action.to is None else key.on_update) != "restrict":
                yield child, key

    def _down(self, action: _Action, among: list[Values], child: TableRecord, key: ForeignKey) -> Iterator[_Work]:
        wanted = [column.id for name in key.parent_columns if (column := self._table(action).find(name))]
        found = self._referenced(action, among, wanted)
        changed = changed_by(action.columns, among, action.to) if action.to else {}
        moves = {old: tuple(changed.get(c, value) for c, value in zip(wanted, old, strict=True)) for old in found or ()}
        if action.to is not None:  # a row that already has its parent's exact new value passes nothing on
            moves = {old: new for old, new in moves.items() if old != new}
        # InnoDB passes on every column that it has assigned, while the next step would assign only those that differ.
        partly = any(not changed.keys() & wanted <= changed_by(wanted, [old], new).keys() for old, new in moves.items())
        if found is None or partly or (moves and not self._is_here(child)):
            self._give_up({child.id, *self.descendants(child)}, f"a cascade into {child.name} could not be followed")
            return
        grouped: defaultdict[Values | None, list[Values]] = defaultdict(list)
        for values, moved in moves.items():
            if (key.on_delete if action.to is None else key.on_update) == "set null":
                grouped[(None,) * len(values)].append(values)
            elif action.to is None:
                grouped[None].append(values)
            else:
                grouped[moved].append(values)
        physicals = tuple(physical for physical in child.writable if physical.version == child.known)
        for to, matches in grouped.items():
            yield _Action(child.id, child.known, key.columns, to, physicals, action.time), matches

    def _referenced(self, action: _Action, among: list[Values], wanted: list[int]) -> set[Values] | None:
        """Return the values that children may refer to in the affected rows, or None if the target may lack some."""
        record, state_store = self._context.state_store.tables[action.table_id], self._context.state_store
        if not (record.table and record.table in action.physicals and record.copied_since) or self._lacks_rows(
            record.id
        ):
            return None
        shape = self._context.mappings.of(record.id, record.table).shape
        if (
            shape.condition
            or not (shape.altered.isdisjoint(wanted) and shape.is_reversible(wanted))
            or record.id in state_store.awaited(self._context.own_channels)
        ):
            return None
        table, columns, values = self._matching(action, record.table, among)
        writer, mark = self._target.need(Cascading), [DELETED_AT.id] * keeps_deleted(table)
        rows = writer.select_where(record.table.name, table, columns, values, wanted + mark) if values else []
        rows = [row[:-1] for row in rows if row[-1] is None] if mark else rows
        found = [shape.unconverted(wanted, row) for row in rows if None not in row]
        return None if None in found else set(filter(None, found))

    def _give_up(self, table_ids: Iterable[int], reason: str) -> None:
        for table_id in table_ids:
            self._recopy(table_id, reason)

    def _table(self, action: _Action) -> Table:
        return self._context.table(action.table_id, action.version)

    def _children(self, record: TableRecord) -> list[tuple[TableRecord, ForeignKey]]:
        state_store = self._context.state_store
        if self._graph[0] != state_store.revision:
            self._graph = state_store.revision, defaultdict(list)
            for child in list(state_store.tables.values()):
                for key in self._context.table(child.id, child.known).foreign_keys if child.known else ():
                    if key.cascades:
                        self._graph[1][key.parent].append((child.id, key))
        ties = self._graph[1].get(record.name, [])
        return [(state_store.tables[child], key) for child, key in ties if child in state_store.tables]
