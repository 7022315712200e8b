"""Foreign-key cascades, which InnoDB keeps out of the binlog.

A change to a parent becomes a cascade event of each child, which writers carry out there and further down.
Unless InnoDB is known to do the same, the descendants are copied again instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tailrace.model.table import Kind, Table, Type
from tailrace.wire.events import Op
from tailrace_capture.kernel.events import Change, Row
from tailrace_capture.sources.mysql.binlog.cascade_checks import CascadeChecks
from tailrace_capture.sources.mysql.binlog.stream import Stream
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.foreign_keys import Reference
from tailrace_capture.tables.tracker import TableTracker

_NULL = b"\0"


class Cascades:
    def __init__(self, tables: TableTracker, stream: Stream, checks: CascadeChecks) -> None:
        self._tables = tables
        self._stream = stream
        self._checks = checks
        self._doubts: tuple[int, dict[Reference, str]] = -1, {}  # as of an epoch of the tables

    def of(self, change: Change) -> Iterator[Change]:
        # The insert that ends a key change stands for both halves.
        if not change.foreign_key_checks or change.before is None or change.link == 1:
            return
        parent = self._tables.by_id[change.table_id]
        for reference in self._tables.cascading(parent.name):
            action = reference.key.on_delete if change.after is None else reference.key.on_update
            if action != "restrict":
                yield from self._along(reference, self._tables.table(parent), change, nulls=action == "set null")

    def _along(self, reference: Reference, parent: Table, change: Change, *, nulls: bool) -> Iterator[Change]:
        old, new = (_pick(parent, reference.key.parent_columns, row) for row in (change.before, change.after))
        assert old is not None
        if old == new or _NULL in old:
            return
        child, below = reference.child, self._tables.descendants(reference.child.name)
        for table in (child, *below):
            self._tables.windows.disturb(table.id, self._stream.passed())
        if None in old or (new and None in new):
            self._recopy([child, *below], f"a partial row image of {parent.name} hides what it cascaded to")
            return
        if doubt := self._doubt_from(reference):
            self._recopy([child, *below], doubt)
            return
        self._checks.add(reference, parent, [value for value in old if value is not None])
        self._check_path(child, below, moves=new is not None and not nulls)
        for table in (table for table in (child, *below) if table.flowing):
            if obstacle := self._obstacle(table, updated=new is not None):
                self._recopy([table, *self._tables.descendants(table.name)], f"a cascade met {obstacle}")
        if self._tables.ruling(self._tables.by_id[change.table_id]).hides_any(reference.key.parent_columns):
            self._recopy([child, *below], f"a cascade came from a hidden column of {parent.name}")
        elif child.flowing and self._tables.ruling(child).hidden.isdisjoint(reference.key.columns):
            spread = partial(_spread, self._tables.table(child), reference.key.columns)
            yield Change(child.id, Op.CASCADE, spread(old), spread([_NULL] * len(old) if nulls else new), change.source)

    def _doubt_from(self, first: Reference) -> str:
        """Return why InnoDB may not do as the writers would, along this key or any that follows it, or ""."""
        tables = self._tables
        if self._doubts[0] != tables.epoch:
            self._doubts = tables.epoch, {}
        if first not in self._doubts[1]:
            reached = (first.child, *tables.descendants(first.child.name))
            ties = [first, *(reference for table in reached for reference in tables.cascading(table.name))]
            self._doubts[1][first] = next(filter(None, map(self._doubt, ties)), "")
        return self._doubts[1][first]

    def _doubt(self, reference: Reference) -> str:
        pair = self._tables.by_name[reference.key.parent], reference.child
        if erratic := next((table for table in pair if table.erratic), None):
            return f"InnoDB may skip cascades since an ALTER renamed {erratic.name} or its key and did more besides"
        parent, child = map(self._tables.table, pair)
        referenced = [column for column in map(parent.find, reference.key.parent_columns) if column]
        if len(referenced) != len(reference.key.columns) or not _is_indexed(
            parent, [column.id for column in referenced]
        ):
            return f"a foreign key of {child.name} refers to columns that InnoDB has no index on"
        if not all(
            map(_is_stored_alike, (c.type for c in referenced), (child.column(c).type for c in reference.key.columns))
        ):
            return f"a foreign key of {child.name} joins columns of different types, which InnoDB compares as bytes"
        sharing = [key for key in child.foreign_keys if key.cascades and set(key.columns) & set(reference.key.columns)]
        if len(sharing) > 1 and any("set null" in (key.on_delete, key.on_update) for key in sharing):
            return f"foreign keys of {child.name} share a column, so the order of their cascades matters"
        deleting = any(key.on_delete == "cascade" for key in child.foreign_keys)
        if (
            deleting
            and reference.key.on_delete == "set null"
            and self._tables.referenced(reference.child) & set(reference.key.columns)
        ):
            return f"a row of {child.name} can be both deleted and set to NULL, and its children see which came first"
        return ""

    def _check_path(self, child: Tracked, below: list[Tracked], *, moves: bool) -> None:
        for table in (child, *below):
            if not table.whole:  # a writer finds the next level's rows through this one's
                self._recopy(self._tables.descendants(table.name), f"a cascade passed through {table.name}")
            if moves and (table.copy or table.pending) and _key_can_move(self._tables.table(table)):
                self._recopy([table], "a cascade moved its keys while it was being read")
            if table.copy and table.copy.snapshot and table in below:
                self._recopy([table], "a cascade reached it while it was being read")

    def _obstacle(self, tracked: Tracked, *, updated: bool) -> str:
        """Return what keeps a writer from computing this table's rows, or its descendants', after a cascade, or ""."""
        ruling = self._tables.ruling(tracked)
        table, keys = ruling.keyed, [key for key in ruling.keyed.foreign_keys if key.cascades]
        setting = [key for key in keys if key.on_delete == "set null" or (updated and key.on_update != "restrict")]
        changed = {column for key in setting for column in key.columns}
        if any("set null" in (key.on_delete, key.on_update) and set(key.columns) & set(table.key) for key in setting):
            return f"the key that a rule gives {table.name}"
        expressions = " ".join(column.generated for column in table.columns).lower()
        if any(table.column(column).name.lower() in expressions for column in changed):
            return f"a generated column of {table.name}"
        if not ruling.shape:
            return ""
        ties, linking = self._tables.cascading(table.name), self._tables.linking(tracked)
        if linking & ruling.shape.altered or changed & ruling.shape.filtered_by or (ruling.condition and ties):
            return f"the rules of {table.name}"
        return ""

    def _recopy(self, tables: list[Tracked], reason: str) -> None:
        for table in tables:
            if table.flowing:
                self._tables.want_copy(table, reason)


def _is_indexed(table: Table, columns: list[int]) -> bool:
    leading = [[part.column for part in index.parts[: len(columns)] if not part.prefix] for index in table.indexes]
    return table.engine == "innodb" and columns in leading


def _is_stored_alike(parent: Type, child: Type) -> bool:
    """Whether equal values have equal bytes. InnoDB passes padding on, and copies an ENUM label by its number."""
    if parent.kind in (Kind.VARCHAR, Kind.VARBINARY):
        child = replace(child, size=parent.size)
    return replace(parent, width=0, zerofill=False) == replace(child, width=0, zerofill=False)


def _pick(table: Table, names: tuple[str, ...], row: Row | None) -> Row | None:
    return row and [row[table.positions[column.id]] if (column := table.find(name)) else None for name in names]


def _spread(table: Table, columns: tuple[int, ...], values: Row | None) -> Row | None:
    present = dict(zip(columns, values or (), strict=False))
    return values and [present.get(column.id) for column in table.columns]


def _key_can_move(table: Table) -> bool:
    return any(key.on_update == "cascade" and set(key.columns) & set(table.key) for key in table.foreign_keys)
