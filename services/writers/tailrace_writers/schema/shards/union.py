"""The one definition that holds the rows of shards whose definitions differ. Columns match by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from tailrace.model.table import Column, Index, IndexPart, Kind, Table, TableName, Type
from tailrace.model.table_diff import Changes
from tailrace.shaping import ORIGIN_ID
from tailrace_writers.sql.tables import ORIGIN, OURS, carried_indexes, digest, parts_of
from tailrace_writers.sql.type_fit import holds

_TEXTS = (Kind.CHAR, Kind.VARCHAR, Kind.TEXT)
_BYTES = (Kind.VARBINARY, Kind.BLOB)
_SIZED = (Kind.INTEGER, Kind.DECIMAL, Kind.DATETIME, Kind.TIMESTAMP, Kind.TIME)
_PLAIN = {"", "smallint", "integer", "bigint", "numeric", "text", "character varying", "timestamp", "time"}
_BY_ORIGIN = Index(ORIGIN, (IndexPart(ORIGIN_ID),))


class Conflict(Exception):
    """No single table can hold all the shards. The message says why."""


def alike(table: Table) -> Table:
    """Return a shard's definition without its name and history, so that shards that look the same compare equal."""
    ids = {column.id: column.id if column.id == ORIGIN_ID else n for n, column in enumerate(table.columns, 1)}
    columns = tuple(replace(column, fill=None, on_update_now=False) for column in table.columns)
    indexes = [replace(index, implicit=False) for index in carried_indexes(table)]
    if not table.key:
        indexes.append(_BY_ORIGIN)
    return _renumbered(Table(TableName("", ""), columns, table.key, tuple(indexes), collation=table.collation), ids)


def numbered_like(table: Table, model: Table) -> Table:
    """Return the table with the ids and fills of the model's columns of the same names."""
    fresh = count(max(model.positions) + 1)  # above the origin's, so no shard has such an id
    matches = {column.id: model.find(column.name) for column in table.columns}
    columns = tuple(replace(c, fill=match.fill) if (match := matches[c.id]) else c for c in table.columns)
    return _renumbered(replace(table, columns=columns), {i: c.id if c else next(fresh) for i, c in matches.items()})


def _renumbered(table: Table, ids: Mapping[int, int]) -> Table:
    return replace(
        table,
        columns=tuple(replace(column, id=ids[column.id]) for column in table.columns),
        key=tuple(ids[column] for column in table.key),
        indexes=tuple(_with_ids(index, ids) for index in table.indexes),
    )


def _with_ids(index: Index, ids: Mapping[int, int]) -> Index:
    return replace(index, parts=tuple(replace(part, column=ids[id]) for id, part in parts_of(index)))


def conflict(*tables: Table) -> str:
    """Return why these cannot share a table, or "" if they can."""
    try:
        union(tables, tables[0])
    except Conflict as error:
        return str(error)
    return ""


def union(tables: Sequence[Table], current: Table) -> Table:
    """Return a definition that holds all the tables.

    It has the ids of `current`, and where there is a choice, its order and columns.
    """
    if len(keys := {_key_of(table) for table in tables}) > 1:
        raise Conflict(f"the keys differ: {' and '.join(sorted(keys))}")
    indexed = {t.column(id).name.lower() for t in tables for index in t.indexes for id in index.columns}
    columns = []
    for number, name in enumerate(_names(tables, current), 1):
        found = [column for table in tables if (column := table.find(name))]
        column = _widest(found, current.find(name), indexed=name in indexed)
        if len(found) < len(tables):
            column = replace(column, nullable=True, default=None, default_now=False)
        columns.append(replace(column, id=number))
    table = replace(current, columns=tuple(columns))
    numbers = {column.name: column.id for column in columns}
    key = tuple(numbers[column.name] for column in tables[0].key_columns)
    return numbered_like(replace(table, key=key, indexes=tuple(_indexes(tables, numbers))), current)


def _key_of(table: Table) -> str:
    parts = parts_of(table.indexes[0])[1:] if table.key else []
    names = [table.column(id).name + (f"({part.prefix})" if part.prefix else "") for id, part in parts]
    return f"({', '.join(names)})" if names else "none"


def _names(tables: Sequence[Table], current: Table) -> list[str]:
    """Return the column names in order. A new column follows the one before it in its shard."""
    names = [column.name.lower() for column in current.columns if any(table.find(column.name) for table in tables)]
    for table in tables:
        place = 0
        for name in (column.name.lower() for column in table.columns):
            if name not in names:
                names.insert(place, name)
            place = names.index(name) + 1
    return names


def _widest(columns: list[Column], current: Column | None, *, indexed: bool) -> Column:
    if len(spellings := {column.name for column in columns}) > 1:
        raise Conflict(f"one column is spelled {' and '.join(sorted(spellings))}")
    settled = [current] if current and any(replace(column, id=current.id) == current for column in columns) else []
    for column in [*settled, *columns, *_between(columns)]:
        if all(covers(column.type, other.type, indexed=indexed) for other in columns):
            return replace(column, nullable=any(other.nullable for other in columns))
    raise Conflict(f"no type of column {columns[0].name} holds the values of them all")


def _between(columns: list[Column]) -> Iterator[Column]:
    """Yield a wider numeric type, for columns of which each has values that the other lacks."""
    first = columns[0]
    if first.type.kind is Kind.INTEGER:
        yield replace(first, type=Type(Kind.INTEGER, 8, native=first.type.native and "bigint"))
    if first.type.kind is Kind.DECIMAL:
        scale = max(column.type.scale for column in columns)
        size = scale + max(column.type.size - column.type.scale for column in columns)
        if size <= 65:
            yield replace(
                first, type=Type(Kind.DECIMAL, size, scale, native=first.type.native and f"numeric({size},{scale})")
            )


def covers(have: Type, need: Type, *, indexed: bool = False) -> bool:
    """Whether a column of one type stores the other's values unchanged, and under an index finds them alike."""
    if have.native != need.native and not {have.native.partition("(")[0], need.native.partition("(")[0]} <= _PLAIN:
        return False  # PostgreSQL's other types parse their text, or pad it
    if have.kind in _TEXTS and need.kind in _TEXTS:
        if have.collation != need.collation and (indexed or have.charset not in (need.charset, "utf8mb4")):
            return False
        in_bytes = have.kind is Kind.TEXT and (need.kind, need.charset) != (Kind.TEXT, have.charset)
        return holds(replace(have, size=have.size // 4) if in_bytes else have, need)
    if (have.kind in _BYTES and need.kind in _BYTES) or (have.kind is need.kind and have.kind in _SIZED):
        return holds(have, need) and (need.unsigned or not have.unsigned)
    return need == replace(have, labels=have.labels[: len(need.labels)])


def _indexes(tables: Sequence[Table], numbers: Mapping[str, int]) -> Iterator[Index]:
    """Yield the indexes of all shards, the key's first. An index is unique only if it is so in every shard."""
    found: dict[tuple[object, ...], list[tuple[int, Index]]] = {}
    for place, table in enumerate(tables):
        ids = {column.id: numbers[column.name] for column in table.columns}
        for index in (_with_ids(index, ids) for index in table.indexes):
            found.setdefault((index.parts, "unique" if index.unique else index.kind), []).append((place, index))
    taken = set()
    for what, copies in found.items():
        index = copies[0][1]
        if index.unique and len({place for place, _ in copies}) < len(tables):
            index = replace(index, kind="plain")
        if index.name.lower() in taken or (index.name == "PRIMARY" and index.kind != "primary"):
            index = replace(index, name=f"{OURS}_{digest(what)}", kind="unique" if index.unique else index.kind)
        taken.add(index.name.lower())
        yield index


def assignments(old: Table, new: Table) -> list[tuple[Column, Column | None]]:
    """Return what an ALTER of one shard does to its rows: each column takes another's value, or else its own fill.

    No column is read after it has been set.
    """
    changes, ordered = Changes.between(old, new), []
    for was, now in changes.retyped:
        if not (covers(now.type, was.type) or covers(was.type, now.type)):
            raise Conflict(f"column {now.name} changes its type")
    waiting = changes.renamed
    while waiting:
        unread = {was.name.lower() for was, _ in waiting}
        if not (ready := [pair for pair in waiting if pair[1].name.lower() not in unread]):
            raise Conflict(f"column {waiting[0][0].name} takes a name that is in use")
        ordered += [(now, was) for was, now in ready]
        waiting = [pair for pair in waiting if pair not in ready]
    emptied = [replace(column, fill=None) for column in old.columns if not new.find(column.name)]
    return [*ordered, *((column, None) for column in (*changes.added, *emptied))]
