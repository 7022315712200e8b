"""Reads the definitions of tables from a server's catalog."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tailrace.model.table import TEXTUAL, Column, Kind, Table, TableName, Type
from tailrace_writers.sql.tables import described
from tailrace_writers.sql.type_fit import UNBOUNDED, holds
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.names import column_name, qualified
from tailrace_writers.targets.postgresql.types import is_extension, is_printed, type_sql, unqualified

_FIXED = {
    "int2": Type(Kind.INTEGER, 2),
    "int4": Type(Kind.INTEGER, 4),
    "int8": Type(Kind.INTEGER, 8),
    "bool": Type(Kind.BOOLEAN),
    "float4": Type(Kind.FLOAT),
    "float8": Type(Kind.DOUBLE),
    "date": Type(Kind.DATE),
    "jsonb": Type(Kind.JSON),
    "text": Type(Kind.TEXT, UNBOUNDED),
    "varchar": Type(Kind.TEXT, UNBOUNDED),
    "bytea": Type(Kind.BLOB, UNBOUNDED),
    "numeric": Type(Kind.NUMBER),
    "timestamp": Type(Kind.DATETIME, scale=6),
    "timestamptz": Type(Kind.TIMESTAMP, scale=6),
    "interval": Type(Kind.TIME, scale=6),
}
_ALL_FIELDS = 0x7FFF  # in the modifier of an interval that only limits its precision


class Attribute(NamedTuple):
    number: int
    type: str
    modifier: int
    not_null: bool
    has_default: bool
    generated: bool
    bytewise: bool  # its collation tells any two texts apart
    formatted: str

    @property
    def sql(self) -> str:
        """Return the type in the words of `type_sql`."""
        short = self.formatted.replace("character varying", "varchar").removesuffix(" without time zone")
        return short.removesuffix(" with time zone").replace("timestamp", self.type) if "zone" in short else short


class StoredIndex(NamedTuple):
    name: str
    constraint: str | None
    primary: bool
    arbiter: bool  # unique, not deferred, and covering every row
    numbers: list[int]


def attributes(connection: Connection, name: TableName) -> dict[str, Attribute]:
    rows = connection.rows(
        "SELECT attname, attnum, t.typname, modifier, attnotnull OR d.typnotnull,"
        " atthasdef OR attidentity <> '' OR d.typdefault IS NOT NULL, attgenerated <> '',"
        " coalesce(collisdeterministic, true), format_type(t.oid, modifier)"
        " FROM pg_attribute JOIN pg_type d ON d.oid = atttypid"
        " JOIN pg_type t ON t.oid = coalesce(nullif(d.typbasetype, 0), d.oid)"  # a domain counts as its base type
        " CROSS JOIN LATERAL (SELECT greatest(atttypmod, d.typtypmod) AS modifier) m"
        " LEFT JOIN pg_collation c ON c.oid = attcollation"
        " WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped",
        qualified(name),
    )
    return {column: Attribute(*rest) for column, *rest in rows}


def numbers(connection: Connection, name: TableName, table: Table) -> dict[int, int]:
    """Return each column's number in the target, by its id."""
    found = attributes(connection, name)
    return {c.id: found[column_name(c.name)].number for c in table.columns if column_name(c.name) in found}


def fitting(connection: Connection, name: TableName, retyped: Sequence[tuple[Column, Column]]) -> set[int]:
    """Return the columns that can hold the values of their new types unchanged."""
    found = attributes(connection, name)
    return {now.id for was, now in retyped if (have := found.get(column_name(was.name))) and fits(have, now.type)}


def indexes(connection: Connection, name: TableName) -> list[StoredIndex]:
    rows = connection.rows(
        "SELECT relname, conname, indisprimary, indisunique AND indimmediate AND indisvalid AND indpred IS NULL,"
        " (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index JOIN pg_class c ON c.oid = indexrelid"
        " LEFT JOIN pg_constraint ON conindid = indexrelid AND conrelid = indrelid AND contype IN ('p', 'u')"
        " WHERE indrelid = $1::regclass",
        qualified(name),
    )
    return [StoredIndex(*row) for row in rows]


def foreign_keys(connection: Connection, name: TableName) -> list[str]:
    """Return the foreign keys that point at a table."""
    sql = "SELECT conname FROM pg_constraint WHERE contype = 'f' AND confrelid = $1::regclass"
    return [constraint for (constraint,) in connection.rows(sql, qualified(name))]


def describe(connection: Connection, name: TableName) -> Table:
    """Return the table's definition. A column of a type that no source has is left out."""
    found = sorted(attributes(connection, name).items(), key=lambda each: each[1].number)
    columns = [
        Column(0, column, _as_unicode(type), not have.not_null, generated="by the target" * have.has_default)
        for column, have in found
        if (type := modelled_type(have))
    ]
    names = {have.number: column for column, have in found}
    unique = [index for index in indexes(connection, name) if index.arbiter]
    return described(name, columns, [(i.name, i.primary, [names.get(n, "") for n in i.numbers]) for i in unique])


def _as_unicode(type: Type) -> Type:
    type = replace(type, size=min(type.size, UNBOUNDED - 1))
    return replace(type, charset="utf8mb4", collation="utf8mb4_0900_bin") if type.kind in TEXTUAL else type


def fits(have: Attribute, need: Type) -> bool:
    """Whether the column has the type that we would give it, or another that holds every value."""
    if type_sql(need) in (have.sql, have.formatted):
        return True
    if is_extension(need):
        return unqualified(have.formatted) == unqualified(need.native)
    return not is_printed(need) and (type := modelled_type(have)) is not None and holds(type, need)


def modelled_type(have: Attribute) -> Type | None:
    if have.modifier < 0:
        return _FIXED.get(have.type)
    size = have.modifier - 4
    limited = {
        "varchar": Type(Kind.VARCHAR, size),
        "numeric": Type(Kind.DECIMAL, size >> 16, size & 0xFFFF),
        "interval": Type(Kind.TIME, scale=have.modifier & 0xFFFF) if have.modifier >> 16 == _ALL_FIELDS else None,
        "bit": Type(Kind.BIT, have.modifier),
        "timestamp": Type(Kind.DATETIME, scale=have.modifier),
        "timestamptz": Type(Kind.TIMESTAMP, scale=have.modifier),
    }
    return limited.get(have.type)
