"""Compares a table that somebody else made with the rows that it is to hold."""

import re
from dataclasses import replace

from tailrace.model.table import POSTGRESQL_ENGINE, TEXTUAL, UUID_TEXT, Column, Kind, Table, TableName, Type
from tailrace.shaping.retyping import StoredAs
from tailrace_writers.sql.tables import parts_of
from tailrace_writers.sql.type_fit import unconvertible, without_default
from tailrace_writers.targets.mysql.catalog import StoredColumn, holds_values, parsed_type, stored_columns
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.dialect import charset_of
from tailrace_writers.targets.mysql.names import in_catalog, qualified
from tailrace_writers.targets.mysql.schema.floats import with_scales
from tailrace_writers.targets.mysql.schema.types import promoted

_ROUND_TRIP = frozenset({"utf8mb4", "utf8mb3", "latin1", "ascii"})  # text comes back from these as it went in
_BYTES = {"uuid": 16, "inet4": 4, "inet6": 16}


def stored_as(connection: Connection, name: TableName, table: Table) -> dict[int, StoredAs]:
    found, stored = {}, stored_columns(connection, name)
    for column, needed in zip(table.columns, _needed(connection, table).columns, strict=True):
        if (have := stored.get(column.name.lower())) is None:
            continue
        required = column.nullable and not have.nullable
        if have.generated:
            found[column.id] = StoredAs(None)
        elif not _holds(have, needed, table):
            if type := _type(have, column, table):
                found[column.id] = StoredAs(type, required)
        elif required:
            found[column.id] = StoredAs(column.type, required)
    return found


def _type(have: StoredColumn, column: Column, table: Table) -> Type | None:
    """Return the column's type, or None if no values are converted to it."""
    type = parsed_type(have.type, have.collation, Type(Kind.TEXT, charset=charset_of(have.collation)))
    if type.kind in (Kind.FLOAT, Kind.DOUBLE) and type.size:  # it would round
        return None
    if type.kind not in TEXTUAL:
        return replace(type, size=_BYTES.get(type.subtype, type.size), charset="", collation="")
    if column.type.native == "uuid":
        type = replace(type, subtype=UUID_TEXT)
    other_order = column.type.kind in TEXTUAL and column.id in table.key and type.collation != column.type.collation
    if other_order and table.engine != POSTGRESQL_ENGINE:  # only PostgreSQL's keys are known to be matched exactly
        return None
    return type if type.charset in (*_ROUND_TRIP, column.type.charset) else None


def shortcomings(connection: Connection, name: TableName, table: Table) -> list[str]:
    """Return why the table cannot hold the rows of `table`."""
    found, needed = [], _needed(connection, table)
    engines = connection.rows(f"SELECT ENGINE FROM information_schema.TABLES WHERE {in_catalog(name)}")
    columns = stored_columns(connection, name)
    if engines != [("InnoDB",)]:
        found.append("it is not an InnoDB table")
    for column in needed.columns:
        if (have := columns.pop(column.name.lower(), None)) is None:
            found.append(f"it has no column {column.name}")
        elif not _holds(have, column, table):
            shown = re.sub(r"^(enum|set)\(.*", r"\1", have.type, flags=re.DOTALL)  # labels are the values of rows
            cause = unconvertible(table.column(column.id), shown + f" COLLATE {have.collation}" * bool(have.collation))
            rounding = re.match(r"(float|double)\(", shown)
            found.append(cause + (f" (that type rounds, so make it a plain {rounding[1]})" if rounding else ""))
        elif column.nullable and not have.nullable:
            found.append(f"column {column.name} does not allow NULL")
        elif have.generated:
            found.append(f"column {column.name} is generated")
    required = connection.rows(
        f"SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE {in_catalog(name)}"
        " AND IS_NULLABLE = 'NO' AND COLUMN_DEFAULT IS NULL AND EXTRA = ''"
    )
    found += [without_default(own) for (own,) in required if own.lower() in columns]
    if table.key and not _has_key(connection, name, needed):
        found.append(f"it has no unique index on ({', '.join(column.name for column in table.key_columns)})")
    return found


def _needed(connection: Connection, table: Table) -> Table:
    return with_scales(promoted(table, connection.dialect), table)


def _holds(have: StoredColumn, column: Column, table: Table) -> bool:
    if have.type == "json" and table.column(column.id).type.kind is Kind.JSON:  # in TiDB, each document is checked
        return True
    type = parsed_type(have.type, have.collation, column.type)
    return holds_values(replace(type, size=_BYTES.get(type.subtype, type.size)), column, column.id in table.key)


def _has_key(connection: Connection, name: TableName, table: Table) -> bool:
    indexes: dict[str, set[tuple[str, int]]] = {}
    for _, repeats, index, _, column, _, _, prefix, *_ in connection.rows(f"SHOW INDEX FROM {qualified(name)}"):
        if repeats == "0" or not table.indexes[0].unique:
            indexes.setdefault(index, set()).add((column.lower(), int(prefix or 0)))
    return {(table.column(id).name.lower(), part.prefix) for id, part in parts_of(table.indexes[0])} in indexes.values()
