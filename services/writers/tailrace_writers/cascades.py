"""Carries out foreign-key cascades in a target that enforces no foreign keys."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tailrace.routed import Frame
from tailrace.table import ForeignKey, Table, TableName
from tailrace_writers.context import Context, blaming
from tailrace_writers.ledger import Physical, TableRecord
from tailrace_writers.target import Target
from tailrace_writers.values import decode_event

Values = tuple[Any, ...]


@dataclass(frozen=True)
class _Action:
    table_id: int
    columns: tuple[int, ...]
    to: Values | None  # None deletes
    physicals: tuple[Physical, ...]


class Cascades:
    """`is_here` says whether a table is at the same point of the stream as this lane. If not, `recopy` is asked for."""

    def __init__(
        self,
        context: Context,
        target: Target,
        is_here: Callable[[TableRecord], bool],
        recopy: Callable[[int, str], None],
    ) -> None:
        self._context = context
        self._target = target
        self._is_here = is_here
        self._recopy = recopy
        self._queued: list[tuple[_Action, list[Values]]] = []
        self._open: dict[_Action, list[Values]] = {}  # those at the queue's end that may run in any order
        self._graph: tuple[int, dict[TableName, list[tuple[int, ForeignKey]]]] = (-1, {})

    def __bool__(self) -> bool:
        return bool(self._queued)

    def add(self, record: TableRecord, physicals: list[Physical], frame: Frame) -> None:
        table = self._context.table(record.id, frame.version)
        for event in frame.split():
            before, after = decode_event(table, event)
            assert before is not None
            to = tuple(after[column] for column in before) if after else None
            action = _Action(record.id, tuple(before), to, tuple(physicals))
            commutes = to is None or (not any(v is not None for v in to) and not any(self._next(record, table, action)))
            among = self._open.get(action, []) if commutes else []
            if not among:
                self._queued.append((action, among))
                self._open = self._open | {action: among} if commutes else {}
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

    def _carry_out(self, action: _Action, among: list[Values]) -> None:
        record = self._context.ledger.tables[action.table_id]
        table = self._context.table(record.id, action.physicals[0].version if action.physicals else record.known)
        if not action.physicals or not self._target.compares_like_source(table, action.columns):
            for table_id in {record.id, *self.descendants(record)} - (set() if action.physicals else {record.id}):
                self._recopy(table_id, f"this target cannot follow a cascade through {record.name}")
            return
        with blaming(record.id):
            further = [
                step
                for child, key in self._next(record, table, action)
                for step in self._down(record, table, action, among, child, key)
            ]
            for physical in action.physicals:
                if action.to is None:
                    self._target.delete_where(physical.name, table, action.columns, among)
                else:
                    self._target.update_where(physical.name, table, action.columns, among, action.to)
        for step in further:
            self._carry_out(*step)

    def _next(self, record: TableRecord, table: Table, action: _Action) -> Iterator[tuple[TableRecord, ForeignKey]]:
        """The keys along which this action goes on."""
        changed = {table.column(column).name.lower() for column in action.columns}
        for child, key in self._children(record):
            touched = action.to is None or changed & {name.lower() for name in key.parent_columns}
            if touched and (key.on_delete if action.to is None else key.on_update) != "restrict":
                yield child, key

    def _down(
        self,
        record: TableRecord,
        table: Table,
        action: _Action,
        among: list[Values],
        child: TableRecord,
        key: ForeignKey,
    ) -> Iterator[tuple[_Action, list[Values]]]:
        wanted = [column.id for name in key.parent_columns if (column := table.find(name))]
        whole = (
            record.table in action.physicals and record.copied_since and record.id not in self._context.ledger.awaited()
        )
        found = (
            set(self._target.select_where(action.physicals[0].name, table, action.columns, among, wanted))
            if whole
            else None
        )
        if found is not None:
            found = {values for values in found if None not in values}
        if found is None or (found and not self._is_here(child)):
            for table_id in {child.id, *self.descendants(child)}:
                self._recopy(table_id, f"a cascade from {record.name} could not be followed into it")
            return
        physicals = tuple(physical for physical in child.physicals if physical.version == child.known)
        rule = key.on_delete if action.to is None else key.on_update
        grouped: defaultdict[Values | None, list[Values]] = defaultdict(list)
        for values in found:
            if rule == "set null":
                grouped[(None,) * len(values)].append(values)
            elif action.to is None:
                grouped[None].append(values)
            else:
                changed = dict(zip(action.columns, action.to, strict=True))
                grouped[tuple(changed.get(column, old) for column, old in zip(wanted, values, strict=True))].append(
                    values
                )
        for to, matches in grouped.items():
            yield _Action(child.id, key.columns, to, physicals), matches

    def _children(self, record: TableRecord) -> list[tuple[TableRecord, ForeignKey]]:
        ledger = self._context.ledger
        if self._graph[0] != ledger.revision:
            self._graph = ledger.revision, defaultdict(list)
            for child in list(ledger.tables.values()):
                for key in self._context.table(child.id, child.known).foreign_keys if child.known else ():
                    if key.cascades:
                        self._graph[1][key.parent].append((child.id, key))
        ties = self._graph[1].get(record.name, [])
        return [(ledger.tables[child], key) for child, key in ties if child in ledger.tables]
