"""What rules make of a table's key, columns and indexes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tailrace.errors import Refused
from tailrace.model.table import Column, Index, IndexPart, Kind, Table, Type
from tailrace.shaping.treatments import HASHES, Treatment, keeps_apart, treated

ORIGIN_ID = 1_000_000

_OURS = "_tailrace"
_ORIGIN_TYPE = Type(Kind.VARCHAR, 192, charset="utf8mb4", collation="utf8mb4_bin")
_ORIGIN = Column(ORIGIN_ID, f"{_OURS}_origin", _ORIGIN_TYPE, nullable=False)


def with_key(table: Table, names: Sequence[str]) -> Table:
    """Return the table with that key.

    The key takes its index's order, so that `key_index` finds it, and its columns become NOT NULL, as targets need.
    """
    ids = [column.id for name in names if (column := table.find(name))]
    for index in table.indexes:
        if index.unique and ids and len(ids) == len(names) and sorted(index.columns) == sorted(ids):
            columns = (replace(column, nullable=False) if column.id in ids else column for column in table.columns)
            return replace(table, columns=tuple(columns), key=index.columns)
    cause = f"{table.name} has no unique index on exactly ({', '.join(names)})"
    raise Refused("pipeline file", cause, "name the columns of one unique index in `key`, or add such an index")


def with_treatments(table: Table, treatments: Mapping[int, Treatment], secret: bytes) -> Table:
    kept = [column for column in table.columns if treatments[column.id] != "exclude"]
    if not kept:
        raise Refused("pipeline file", f"`columns` leaves {table.name} no column", "name one that it has")
    columns = {column.id: treated(column, treatments[column.id], secret) for column in kept}
    indexes = tuple(filter(None, (_index(index, table, treatments) for index in table.indexes)))
    for id in _leaders(table.indexes) - _leaders(indexes):
        if id in columns:  # MySQL takes AUTO_INCREMENT only on an indexed column
            columns[id] = replace(columns[id], auto_increment=False)
    foreign_keys = tuple(key for key in table.foreign_keys if columns.keys() >= set(key.columns))
    return replace(table, columns=tuple(columns.values()), indexes=indexes, foreign_keys=foreign_keys)


def _leaders(indexes: Sequence[Index]) -> set[int]:
    return {index.columns[0] for index in indexes if index.columns}


def _index(index: Index, table: Table, treatments: Mapping[int, Treatment]) -> Index | None:
    altered = {id: treatments[id] for part in index.parts if (id := part.column) and treatments[id] != "keep"}
    if not altered:
        return index
    if "exclude" in altered.values() or index.kind in ("fulltext", "spatial"):
        return None
    hashed = {id for id, treatment in altered.items() if treatment in HASHES}
    index = replace(index, parts=tuple(replace(p, prefix=0) if p.column in hashed else p for p in index.parts))
    if all(keeps_apart(table.column(id), treatment) for id, treatment in altered.items()):
        return index
    return replace(index, kind="plain", name=f"{_OURS}_primary" if index.kind == "primary" else index.name)


def with_names(table: Table, names: Mapping[str, str]) -> Table:
    wanted = {found.id: new for old, new in names.items() if (found := table.find(old))}
    columns = tuple(replace(column, name=wanted.get(column.id, column.name)) for column in table.columns)
    uses = Counter(column.name.lower() for column in columns)
    for was, column in zip(table.columns, columns, strict=True):
        name = column.name.lower()
        if column.name != was.name and (uses[name] > 1 or name.startswith(_OURS)):
            cause = f"`rename_columns` gives {table.name} a column {column.name}, a name that is taken or reserved"
            raise Refused("pipeline file", cause, "choose another name")
    return replace(table, columns=columns)


def with_origin(table: Table, origin: str) -> Table:
    """Add the origin column to the table, its key and its unique indexes. A table without a key stays without one."""
    if len(origin) > _ORIGIN_TYPE.size:
        cause = f"the origin of {table.name} is longer than {_ORIGIN_TYPE.size} characters"
        raise Refused("pipeline file", cause, "do not merge this table")
    if table.find(_ORIGIN.name):
        cause = f"{table.name} has a column {_ORIGIN.name} already"
        raise Refused("pipeline file", cause, "give it another name in `rename_columns`, or leave it out")
    first = IndexPart(ORIGIN_ID)
    return replace(
        table,
        columns=(*(replace(column, auto_increment=False) for column in table.columns), _ORIGIN),
        key=table.key and (ORIGIN_ID, *table.key),
        indexes=tuple(replace(i, parts=(first, *i.parts)) if i.unique else i for i in table.indexes),
    )
