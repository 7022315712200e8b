"""Replaces each cascade event by the deletes and updates that InnoDB made, at every depth."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tailrace.model.table import Table
from tailrace.wire.events import Op
from tailrace_capture.cascading.kept_rows import NULL, Incomparable, KeptRows
from tailrace_capture.cascading.row_index import RowIndex
from tailrace_capture.kernel.events import Change, Row
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.foreign_keys import Reference
from tailrace_capture.tables.tracker import TableTracker

Values = dict[int, bytes]  # by column id


@dataclass(frozen=True)
class _Cascade:
    child: Tracked
    old: Values  # what its rows have in the foreign key
    assigned: Values | None  # None deletes the rows
    source: bytes


class Expansion:
    """`copy` is the copy that the changes belong to, or 0."""

    def __init__(self, index: RowIndex, tables: TableTracker, copy: int) -> None:
        self._index, self._tables, self._copy = index, tables, copy

    def of(self, changes: list[Change]) -> Iterator[list[Change]]:
        """Yield the changes to publish, in groups that may each end a mark. The index gets them on the way."""
        plain: list[Change] = []
        for change in changes:
            if change.op != Op.CASCADE:
                plain.append(change)
                continue
            yield self.indexed(plain)
            plain = []
            yield from self._follow(self._cascade_of(change))
        yield self.indexed(plain)

    def indexed(self, changes: list[Change]) -> list[Change]:
        by_table: defaultdict[int, list[Change]] = defaultdict(list)
        for change in changes:
            by_table[change.table_id].append(change)
        for table_id, own in by_table.items():
            self._index.apply(self._tables.by_id[table_id], own, copied=bool(self._copy))
        return changes

    def _table(self, tracked: Tracked) -> Table:
        return self._tables.ruling(tracked).published

    def _cascade_of(self, event: Change) -> _Cascade:
        table = self._table(child := self._tables.by_id[event.table_id])
        old, new = (_values(table, row or []) for row in (event.before, event.after))
        assigned = {id: value for id, value in new.items() if value != old[id]}  # InnoDB assigns only what has changed
        return _Cascade(child, old, assigned if new else None, event.source)

    def _follow(self, cascade: _Cascade) -> Iterator[list[Change]]:
        child, index = cascade.child, self._index
        filling, for_all = index.filling.get(child.id), child.copy is not None and not child.copy.targets
        rows = filling if self._copy or for_all else index.whole.get(child.id)
        if rows is None or rows.stored.version != child.version:
            yield self._pass_on(cascade)
        elif not (rows is filling and rows.stored.snapshot and not self._copy):  # that copy repeats it after its rows
            try:
                yield from self._expand(cascade, rows)
            except Incomparable:
                index.give_up(child)
                yield self._pass_on(cascade)

    def _expand(self, cascade: _Cascade, rows: KeptRows) -> Iterator[list[Change]]:
        references = [] if self._copy else [*filter(self._can_follow, self._tables.cascading(cascade.child.name))]
        for page in rows.children(cascade.old):
            pairs = _changed(rows.table, page, cascade.assigned)
            changes = self.indexed(_changes(cascade, rows.table, pairs))
            if pending := cascade.child.pending:  # these rows may have another parent by now, and will be read again
                known = [pair for pair in pairs if pair[1] or rows.key_of(pair[0]).hex() not in pending]
                changes = _changes(cascade, rows.table, known)
            yield changes
            for before, after in pairs if references else ():
                for reference in references:
                    if further := _further(cascade, reference, rows.table, before, after):
                        yield from self._follow(further)

    def _can_follow(self, reference: Reference) -> bool:
        """Where it cannot, the source's own account of the cascade has had the child copied again."""
        parent = self._tables.ruling(self._tables.by_name[reference.key.parent])
        child, names = self._tables.ruling(reference.child), reference.key.parent_columns
        is_published = all(map(parent.published.find, names)) and not parent.hides_any(names)
        return reference.child.flowing and is_published and child.hidden.isdisjoint(reference.key.columns)

    def _pass_on(self, cascade: _Cascade) -> list[Change]:
        """Return the event that leaves the cascade to the writers. No row below the child can then be followed."""
        child, table = cascade.child, self._table(cascade.child)
        self._index.forget(child.id, (self._index.filling,) if self._copy else (self._index.whole,))
        for descendant in () if self._copy else self._tables.descendants(child.name):
            self._index.forget(descendant.id)
        if (filling := self._index.filling.get(child.id)) and not filling.stored.snapshot:
            try:
                for page in filling.children(cascade.old):
                    self.indexed(_changes(cascade, table, _changed(table, page, cascade.assigned)))
            except Incomparable:
                self._index.give_up(child)
        new = None if cascade.assigned is None else cascade.old | cascade.assigned
        before, after = (
            values and [values.get(column.id) for column in table.columns] for values in (cascade.old, new)
        )
        return [Change(child.id, Op.CASCADE, before or None, after or None, cascade.source)]


def _values(table: Table, row: Row) -> Values:
    return {column.id: value for column, value in zip(table.columns, row, strict=False) if value is not None}


def _changed(table: Table, rows: list[Row], assigned: Values | None) -> list[tuple[Row, Row | None]]:
    """Return each row that changes, as it was and as it becomes."""
    if assigned is None:
        return [(row, None) for row in rows]
    pairs: list[tuple[Row, Row | None]] = []
    for before in rows:
        after = before.copy()
        for id, value in assigned.items():
            after[table.positions[id]] = value
        if after != before:
            pairs.append((before, after))
    return pairs


def _changes(cascade: _Cascade, table: Table, pairs: list[tuple[Row, Row | None]]) -> list[Change]:
    table_id, source, changes = cascade.child.id, cascade.source, []
    key = [table.positions[id] for id in table.key if id in (cascade.assigned or ())]
    for before, after in pairs:
        if after is None:
            changes.append(Change(table_id, Op.DELETE, before, None, source))
        elif key and any(before[place] != after[place] for place in key):
            changes.append(Change(table_id, Op.DELETE, before, None, source, link=1))
            changes.append(Change(table_id, Op.INSERT, before, after, source, link=-1))
        else:
            changes.append(Change(table_id, Op.UPDATE, before, after, source))
    return changes


def _further(cascade: _Cascade, reference: Reference, table: Table, before: Row, after: Row | None) -> _Cascade | None:
    """Return what the change of one row does to its own children."""
    key = reference.key
    parents = {
        own: column.id
        for own, name in zip(key.columns, key.parent_columns, strict=True)
        if (column := table.find(name))
    }
    old = {own: before[table.positions[id]] or NULL for own, id in parents.items()}
    action = key.on_delete if after is None else key.on_update
    if action == "restrict" or NULL in old.values():
        return None
    if after and all(after[table.positions[id]] == old[own] for own, id in parents.items()):
        return None
    assigned = cascade.assigned and {own: cascade.assigned[id] for own, id in parents.items() if id in cascade.assigned}
    return _Cascade(
        reference.child, old, dict.fromkeys(old, NULL) if action == "set null" else assigned, cascade.source
    )
