"""Changes all of a table's rows, or all of one shard's, inside the server."""

from collections.abc import Sequence

from tailrace.model.table import Column, Table, TableName
from tailrace_writers.sql.tables import ORIGIN, movable_columns
from tailrace_writers.targets.mysql.catalog import StoredColumn, stored_columns
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.dialect import charset_of
from tailrace_writers.targets.mysql.extra_columns import ExtraColumns
from tailrace_writers.targets.mysql.names import fitted, literal, qualified, quoted
from tailrace_writers.targets.mysql.schema import json_columns
from tailrace_writers.targets.mysql.schema.definitions import constant_sql
from tailrace_writers.targets.mysql.schema.floats import unscale
from tailrace_writers.targets.mysql.schema.types import promoted


def refill(connection: Connection, name: TableName, source: TableName, table: Table, origin: str | None) -> None:
    unscale(connection, name, table)
    json_columns.check_copy(connection, name, source, table)
    ours, theirs = f"{qualified(name)} t", f"{qualified(source)} s"
    names = [quoted(column.name) for column in table.columns]
    insert = f"INSERT INTO {qualified(name)} ({', '.join(names)}) SELECT {', '.join(f's.{n}' for n in names)}"
    if not table.key:
        connection.run(f"DELETE FROM {qualified(name)} WHERE {_of(origin)}")
        connection.run(f"{insert} FROM {theirs} WHERE {_of(origin)}")
        return
    here, there = stored_columns(connection, name), stored_columns(connection, source)

    def equal(columns: Sequence[Column]) -> str:
        keys = {column: fitted(column.name).lower() for column in columns}
        return " AND ".join(
            equal_under_both(quoted(column.name), here.get(key), there.get(key)) for column, key in keys.items()
        )

    same, first = equal(table.key_columns), quoted(table.key_columns[0].name)
    connection.run(f"USE {quoted(name.schema)}")  # a DELETE's alias is looked for in the default database
    delete = f"DELETE t FROM {ours}"
    connection.run(f"{delete} LEFT JOIN {theirs} ON {same} WHERE {_of(origin, 't.')} AND s.{first} IS NULL")
    extras = ExtraColumns(connection, name, table)
    if movable := movable_columns(table):
        moved = f"JOIN {theirs} ON {same} WHERE {_of(origin, 't.')} AND NOT ({equal(movable)})"
        if extras:
            extras.save(f"SELECT {extras.selected} FROM {ours} {moved}")
        connection.run(f"{delete} {moved}")
    values = ", ".join(f"t.{name} = s.{name}" for name in names)
    connection.run(f"UPDATE {theirs} JOIN {ours} ON {same} SET {values} WHERE {_of(origin, 's.')}")
    connection.run(f"{insert} FROM {theirs} LEFT JOIN {ours} ON {same} WHERE {_of(origin, 's.')} AND t.{first} IS NULL")
    extras.restore()


def equal_under_both(name: str, here: StoredColumn | None, there: StoredColumn | None) -> str:
    """Return a test of equality under both collations, so that either table's index can serve."""
    if not (here and there and here.collation and there.collation) or here.collation == there.collation:
        return f"t.{name} <=> s.{name}"
    return " AND ".join(
        f"{one}.{name} <=> CONVERT({other}.{name} USING {charset_of(collation)}) COLLATE {collation}"
        for one, other, collation in (("t", "s", here.collation), ("s", "t", there.collation))
    )


def _of(origin: str | None, alias: str = "") -> str:
    return "TRUE" if origin is None else f"{alias}{ORIGIN} = {literal(origin)}"


def has_shard(connection: Connection, name: TableName, origin: str) -> bool:
    return bool(connection.rows(f"SELECT 1 FROM {qualified(name)} WHERE {_of(origin)} LIMIT 1"))


def rewrite_shard(
    connection: Connection, name: TableName, table: Table, origin: str, values: Sequence[tuple[Column, Column | None]]
) -> None:
    stored = promoted(table, connection.dialect)

    def value(column: Column, source: Column | None) -> str:
        if source or column.fill is None:
            return quoted(source.name) if source else "NULL"
        return constant_sql(stored.column(column.id).fill or "", stored.column(column.id).type)

    assignments = ", ".join(f"{quoted(column.name)} = {value(column, source)}" for column, source in values)
    connection.run(f"UPDATE {qualified(name)} SET {assignments} WHERE {_of(origin)}")
