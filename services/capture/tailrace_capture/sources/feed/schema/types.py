"""The types and keys of a feed's tables. It does no I/O."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from tailrace.errors import Refused
from tailrace.model.table import ANY_YEAR, FEED_ENGINE, Column, Index, IndexPart, Kind, Table, TableName, Type
from tailrace_capture.sources.feed.message import Number
from tailrace_capture.sources.mysql import ddl
from tailrace_capture.sources.mysql.ddl.statements import CreateTable, NotUnderstood, Session

COLLATION = "utf8mb4_0900_bin"  # no two texts that the source tells apart are equal under it
TEXT = Type(Kind.TEXT, 2**32 - 1, charset="utf8mb4", collation=COLLATION)

_OWN = {"number": Type(Kind.NUMBER), "boolean": Type(Kind.BOOLEAN)}
_UNSIZED = {"decimal": "number", "numeric": "number", "bit": "bit(64)"}
_UNSIZED |= dict.fromkeys(("char", "varchar", "enum", "set"), "longtext") | dict.fromkeys(
    ("binary", "varbinary"), "longblob"
)
_NANOSECONDS = re.compile(r"(?i)(?<=^time\()[789]|(?<=^datetime\()[789]|(?<=^timestamp\()[789]")
_PRINTED = re.compile(r"(\d{4}-\d\d-\d\d)? ?(-?\d{2,3}:\d\d:\d\d(?:\.(\d{1,6}))?)?", re.ASCII)
_KEY_CHARACTERS = 700  # of all of a key's columns, so that InnoDB can index them whole


@lru_cache(maxsize=4096)
def type_of(type_text: str) -> Type | None:
    """Parse a MySQL type, `number` or `boolean`."""
    if own := _OWN.get(type_text.strip().lower()):
        return own
    statement = f"CREATE TABLE s.t (c {_NANOSECONDS.sub('6', type_text)})"
    meaning = ddl.parse(statement, Session(explicit_defaults_for_timestamp=True))
    try:
        columns = meaning.define(COLLATION, None).columns if isinstance(meaning, CreateTable) else ()
    except NotUnderstood:
        return None
    return carried(columns[0].type) if len(columns) == 1 else None


def declared_type(type_text: str) -> Type | None:
    """Parse a type that a message gives. TiCDC leaves out lengths and labels, so such a type must take any value."""
    return type_of(_UNSIZED.get(type_text.lower().removesuffix(" unsigned"), type_text))


def is_unsized(type: Type) -> bool:
    """Whether it stands for a string or a number whose exact type in the source is not known."""
    return type.kind is Kind.NUMBER or type.size == TEXT.size


def of_any_year(type: Type) -> Type:
    return replace(type, subtype=ANY_YEAR) if type.kind is Kind.TIMESTAMP else type


def ruled_type(name: TableName, column: str, type_text: str) -> Type:
    if (type := type_of(type_text)) is None:
        remedy = 'write a MySQL type such as "decimal(38,6)", or number, or boolean'
        raise Refused("pipeline file", f"`types` gives {name}.{column} the unknown type {type_text}", remedy)
    return type


def carried(type: Type) -> Type:
    """Return the type that a feed can carry. Feeds write shapes in many ways, and round a FLOAT(M,D) as they please."""
    if type.kind in (Kind.GEOMETRY, Kind.VECTOR):
        return Type(Kind.BLOB, TEXT.size, srid=type.srid)
    return replace(type, size=0, scale=0) if type.kind in (Kind.FLOAT, Kind.DOUBLE) else type


def inferred(value: Any) -> Type:
    """Return a type that loses nothing of this value. Text takes any other value too."""
    if isinstance(value, bool):
        return _OWN["boolean"]
    if isinstance(value, int | Number):
        return _OWN["number"]
    return Type(Kind.BLOB, TEXT.size) if isinstance(value, bytes) else TEXT


def look_of(value: Any) -> str:
    """Return the date or time type that MySQL would print exactly as this value, or ""."""
    if not (found := type(value) is str and len(value) < 27 and _PRINTED.fullmatch(value)) or not value:
        return ""
    return f"{'datetime' if found[1] else 'time'}({len(found[3] or '')})" if found[2] else "date"


def empty_table(name: TableName) -> Table:
    return Table(name, (), charset="utf8mb4", collation=COLLATION, engine=FEED_ENGINE)


def as_fed(table: Table) -> Table:
    """Adapt a table that DDL defined to a feed. It loses its foreign keys, since no feed tells what a cascade did."""
    columns = tuple(replace(column, type=carried(column.type)) for column in table.columns)
    return replace(table, columns=columns, foreign_keys=(), engine=FEED_ENGINE)


def with_column(table: Table, *columns: Column) -> Table:
    """Append the columns, each with a new id."""
    last = max(table.last_column_id, *table.positions, 0)
    added = (replace(column, id=id) for id, column in enumerate(columns, last + 1))
    return replace(table, columns=(*table.columns, *added), last_column_id=last + len(columns)) if columns else table


def with_replaced(table: Table, *columns: Column) -> Table:
    """Put each of the columns in place of the one with its id."""
    by_id = {column.id: column for column in columns}
    return replace(table, columns=tuple(by_id.get(each.id, each) for each in table.columns))


def without_columns(table: Table, ids: Collection[int]) -> Table:
    """Remove the columns, and the indexes that have any of them."""
    indexes = tuple(index for index in table.indexes if not any(part.column in ids for part in index.parts))
    return replace(table, columns=tuple(each for each in table.columns if each.id not in ids), indexes=indexes)


def by_name(table: Table) -> dict[str, Column]:
    """Return the table's columns, by their names in lower case."""
    return {column.name.lower(): column for column in table.columns}


def with_type(table: Table, column: Column, type: Type) -> Table:
    if column.id in table.key:
        type = _indexable(type, len(table.key))
    if type == column.type:
        return table
    return with_replaced(table, replace(column, type=type, default=None))


def keyed(table: Table, names: Sequence[str]) -> Table:
    """Make the named columns the table's key. The table must have them."""
    known = by_name(table)
    key = tuple(dict.fromkeys(known[name.lower()].id for name in names if name.lower() in known))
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


def rekeyed(table: Table, names: Sequence[str]) -> Table:
    """Replace a key that the source has dropped, whose columns need no longer be unique. No names means no key."""
    indexes = tuple(index for index in table.indexes if not (index.unique and set(index.columns) == set(table.key)))
    freed = (replace(column, nullable=True, auto_increment=False) for column in table.key_columns)
    return keyed(replace(with_replaced(table, *freed), key=(), indexes=indexes), names)


def _indexable(type: Type, among: int) -> Type:
    kinds = {Kind.TEXT: Kind.VARCHAR, Kind.BLOB: Kind.VARBINARY}
    return replace(type, kind=kinds[type.kind], size=max(1, _KEY_CHARACTERS // among)) if type.kind in kinds else type
