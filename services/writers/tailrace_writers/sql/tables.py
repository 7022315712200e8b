"""Functions on table definitions that all SQL targets share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from tailrace.model.table import DATES, POSTGRESQL_ENGINE, Column, Index, IndexPart, Kind, Table, TableName
from tailrace.wire import values
from tailrace_writers.kernel.fold import Layout, Rows

OURS = "_tailrace"  # begins the name of everything that is Tailrace's own
SHADOW, TRASH = f"{OURS}_shadow", f"{OURS}_trash"  # how the names of such tables begin
ORIGIN = f"{OURS}_origin"  # the column of a merged table that names each row's shard


def digest(*parts: object) -> str:
    """Return eight characters that stand for these parts in a name."""
    return sha256("\0".join(map(str, parts)).encode()).hexdigest()[:8]


def cut(name: str, size: int) -> str:
    """Cut a name to `size` bytes, never inside a character."""
    return name.encode()[:size].decode(errors="ignore")


def key_index(table: Table) -> Index | None:
    """Return the source's index on the key, or a new one for a key that a rule named."""
    if not table.key or table.key_index:
        return table.key_index
    return Index(f"{OURS}_key", tuple(IndexPart(column) for column in table.key), "unique")


def carried_indexes(table: Table) -> list[Index]:
    """Return the indexes that a target gets, the key's first.

    PostgreSQL's log does not say when a unique index is dropped, so from there only the key's is unique.
    """
    key = key_index(table)
    others = [index for index in table.indexes if index.columns and index is not key]
    if table.engine == POSTGRESQL_ENGINE:
        others = [replace(index, kind="plain") for index in others]
    return [*filter(None, [key]), *others]


def movable_columns(table: Table) -> list[Column]:
    """Return the columns outside the key that are in unique indexes. Their values can move between rows."""
    unique = (index.columns or table.positions for index in table.indexes if index.unique)  # an expression reads any
    ids = {id for columns in unique for id in columns} - set(table.key)
    return [column for column in table.columns if column.id in ids]


def parts_of(index: Index) -> list[tuple[int, IndexPart]]:
    """Return a carried index's parts, each with its column's id."""
    return list(zip(index.columns, index.parts, strict=True))


def filter_column(table: Table) -> Column | None:
    """Return a short column that rules out most rows cheaply, if possible by an index, for a table with no key."""
    short = [
        column
        for column in table.columns
        if column.type.kind in (Kind.INTEGER, Kind.CHAR, Kind.VARCHAR, *DATES) and column.type.size <= 255
    ]
    leading = {index.columns[0] for index in carried_indexes(table) if index.kind != "fulltext"}
    return min(short, key=lambda column: (column.id not in leading, column.type.kind is not Kind.INTEGER), default=None)


def changed_by(columns: Sequence[int], among: Sequence[tuple[Any, ...]], to: tuple[Any, ...]) -> dict[int, Any]:
    """Return the new values that a cascade assigns.

    InnoDB skips unchanged text, which a child may hold in another case.
    """
    return {
        column: new
        for place, (column, new) in enumerate(zip(columns, to, strict=True))
        if not isinstance(new, str) or any(old[place] != new for old in among)
    }


def rows_of(table: Table, columns: Sequence[int], tuples: Iterable[tuple[Any, ...]]) -> Rows:
    """Turn Python values into rows of just these columns, so that the kernels encode them like any other."""
    part = Table(table.name, tuple(map(table.column, columns)), key=tuple(set(columns) & set(table.key)))
    return Rows(Layout(part), (values.encode(part.columns, row) for row in dict.fromkeys(tuples)))


def align(old: Table, new: Table, *, related: bool = True) -> Table:
    """Return `old` under the column ids of `new`. A definition that was read afresh has new ids, so names match first.

    Unless they are `related`, as two versions of one table are, only names count.
    """
    names = {column.name for column in old.columns}
    matches = ((column, new.find(column.name)) for column in old.columns)
    ids = {was.id: now.id for was, now in matches if now and (now.name == was.name or now.name not in names)}
    unused = max(new.positions) + 1
    for column in old.columns:
        if column.id not in ids:
            renamed = related and column.id in new.positions and column.id not in ids.values()
            ids[column.id] = column.id if renamed else unused + column.id
    return replace(
        old,
        columns=tuple(replace(column, id=ids[column.id]) for column in old.columns),
        key=tuple(ids[column] for column in old.key),
        indexes=tuple(
            replace(index, parts=tuple(replace(part, column=ids[id]) for id, part in parts_of(index)))
            for index in old.indexes
            if index.columns
        ),
    )


def loosened(old: Table, new: Table) -> Table:
    """Return `new` without the constraints that the rows of `old` may break. Both have the same column ids."""
    return replace(
        new,
        columns=tuple(
            replace(c, nullable=True, auto_increment=False, fill=None)
            if c.id not in old.positions or old.column(c.id).nullable
            else c
            for c in new.columns
        ),
        key=new.key if new.key == old.key else (),
        indexes=tuple(index for index in new.indexes if index in old.indexes),
    )


def shared_key(old: Table, new: Table) -> tuple[int, ...]:
    """Return the columns that match a row of `new` to one of `old`, or none if neither table's key is in both."""
    both = old.positions.keys() & new.positions.keys()
    return next((key for key in (old.key, new.key) if key and both >= set(key)), ())


def described(name: TableName, columns: Sequence[Column], unique: Sequence[tuple[str, bool, Sequence[str]]]) -> Table:
    """Build a table from a catalog. `unique` has each index's name, whether it is the primary key, and its columns."""
    table = Table(name, tuple(replace(column, id=id) for id, column in enumerate(columns, 1)))
    ids = {column.name: column.id for column in table.columns}
    indexes = [
        Index(index, tuple(IndexPart(ids[part]) for part in parts), "primary" if primary else "unique")
        for index, primary, parts in unique
        if ids.keys() >= set(parts)
    ]
    keys = [index for index in indexes if not any(table.column(id).nullable for id in index.columns)]
    key = min(keys, key=lambda index: (index.kind != "primary", len(index.parts)), default=None)
    return replace(table, key=key.columns if key else (), indexes=tuple(indexes))


def with_digest(name: str, most: int) -> str:
    return f"{cut(name, most - 9)}_{digest(name)}"


def shortened_to_characters(name: str, most: int) -> str:
    """Cut a name to `most` characters, and keep it distinct from any other name."""
    return name if len(name) <= most else f"{name[: most - 9]}_{digest(name)}"


def shortened(name: str, most: int) -> str:
    """Cut a name to `most` bytes, and keep it distinct from any other name."""
    return name if len(name.encode()) <= most else with_digest(name, most)


def page_clauses(key: Sequence[str], after: Sequence[str]) -> str:
    """Return what follows a table's name, to select a page of the rows whose key columns lie after these literals."""
    later = ""
    for name, value in reversed([*zip(key, after, strict=False)]):
        later = f"{name} >= {value} AND ({name} > {value} OR {later})" if later else f"{name} > {value}"
    return f"WHERE {later or 'TRUE'} ORDER BY {', '.join(key)} LIMIT 500"
