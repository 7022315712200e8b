"""The types and keys of a feed's tables. It does no I/O."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tailrace.errors import Refused
from tailrace.table import FEED_ENGINE, Column, Index, IndexPart, Kind, Table, TableName, Type
from tailrace_capture import ddl
from tailrace_capture.ddl.statements import CreateTable, NotUnderstood, Session
from tailrace_capture.feeds.said import Number

COLLATION = "utf8mb4_0900_bin"  # no two texts that the source tells apart are equal under it
TEXT = Type(Kind.TEXT, 2**32 - 1, charset="utf8mb4", collation=COLLATION)

_OWN = {"number": Type(Kind.NUMBER), "boolean": Type(Kind.BOOLEAN)}
_KEY_CHARACTERS = 700  # of all of a key's columns, so that InnoDB can index them whole


@lru_cache(maxsize=4096)
def type_of(spelled: str) -> Type | None:
    """A MySQL type, `number` or `boolean`."""
    if own := _OWN.get(spelled.strip().lower()):
        return own
    meaning = ddl.parse(f"CREATE TABLE s.t (c {spelled})", Session(explicit_defaults_for_timestamp=True))
    try:
        columns = meaning.define(COLLATION, None).columns if isinstance(meaning, CreateTable) else ()
    except NotUnderstood:
        return None
    return carried(columns[0].type) if len(columns) == 1 else None


def ruled_type(name: TableName, column: str, spelled: str) -> Type:
    if (type := type_of(spelled)) is None:
        remedy = 'write a MySQL type such as "decimal(38,6)", or number, or boolean'
        raise Refused("pipeline file", f"`types` gives {name}.{column} the unknown type {spelled}", remedy)
    return type


def carried(type: Type) -> Type:
    """Feeds spell shapes in many ways, and round a FLOAT(M,D) as they please."""
    if type.kind in (Kind.GEOMETRY, Kind.VECTOR):
        return Type(Kind.BLOB, TEXT.size)
    return replace(type, size=0, scale=0) if type.kind in (Kind.FLOAT, Kind.DOUBLE) else type


def inferred(value: Any) -> Type:
    """One that loses nothing of this value. Text takes any other too."""
    if isinstance(value, bool):
        return _OWN["boolean"]
    if isinstance(value, int | Number):
        return _OWN["number"]
    return Type(Kind.BLOB, TEXT.size) if isinstance(value, bytes) else TEXT


def empty_table(name: TableName) -> Table:
    return Table(name, (), charset="utf8mb4", collation=COLLATION, engine=FEED_ENGINE)


def as_fed(table: Table) -> Table:
    """Of one that DDL defined. No feed tells what a cascade did."""
    columns = tuple(replace(column, type=carried(column.type)) for column in table.columns)
    return replace(table, columns=columns, foreign_keys=(), engine=FEED_ENGINE)


def with_column(table: Table, column: Column) -> Table:
    """Under a new id."""
    id = max(table.last_column_id, *table.positions, 0) + 1
    return replace(table, columns=(*table.columns, replace(column, id=id)), last_column_id=id)


def with_type(table: Table, column: Column, type: Type) -> Table:
    if column.id in table.key:
        type = _indexable(type, len(table.key))
    retyped = replace(column, type=type, default=None if type != column.type else column.default)
    return replace(table, columns=tuple(retyped if each.id == column.id else each for each in table.columns))


def keyed(table: Table, names: Sequence[str]) -> Table:
    """It must have those columns."""
    key = tuple(column.id for name in names if (column := table.find(name)))
    if sorted(key) == sorted(table.key):
        return table
    columns = tuple(
        replace(column, nullable=False, type=_indexable(column.type, len(key))) if column.id in key else column
        for column in table.columns
    )
    others = [
        replace(index, name="former_primary", kind="unique") if index.kind == "primary" else index
        for index in table.indexes
        if sorted(index.columns) != sorted(key)
    ]
    primary = Index("PRIMARY", tuple(map(IndexPart, key)), "primary")
    return replace(table, columns=columns, key=key, indexes=(primary, *others))


def _indexable(type: Type, among: int) -> Type:
    kinds = {Kind.TEXT: Kind.VARCHAR, Kind.BLOB: Kind.VARBINARY}
    return replace(type, kind=kinds[type.kind], size=_KEY_CHARACTERS // among) if type.kind in kinds else type
