"""Marks rows as deleted inside the server."""

from collections.abc import Mapping, Sequence
from typing import Any

from tailrace.model.table import Column, Table, TableName
from tailrace.shaping.soft_deletes import DELETED_AT, keeps_deleted
from tailrace_writers.api.soft_deletes import Marking, Predecessor, has_key, keys_lost
from tailrace_writers.sql.tables import ORIGIN
from tailrace_writers.targets.mysql import where
from tailrace_writers.targets.mysql.catalog import stored_columns
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.names import fitted, literal, qualified, quoted
from tailrace_writers.targets.mysql.refill import equal_under_both
from tailrace_writers.targets.mysql.schema.definitions import constant_sql
from tailrace_writers.targets.mysql.schema.types import promoted


class MySQLMarking(Marking):
    _connection: Connection

    def update_live(
        self,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
        to: Mapping[int, Any],
    ) -> None:
        live = f"{DELETED_AT.name} IS NULL" if keeps_deleted(table) else "TRUE"
        if columns:
            where.Among(self._connection, name, table, columns, among).assign(to, live)
        else:
            self._connection.run(where.update_head(self._connection, name, table, to) + f" WHERE {live}".encode())

    def keep_absent(self, name: TableName, table: Table, predecessor: Predecessor) -> None:
        connection, origin = self._connection, predecessor.origin
        here, there = stored_columns(connection, name), stored_columns(connection, predecessor.name)
        sources = {id: was for id, was in predecessor.sources.items() if _known_as(was) in there}
        rows = f"{qualified(predecessor.name)} WHERE " + ("TRUE" if origin is None else f"{ORIGIN} = {literal(origin)}")
        if not has_key(table, sources):
            if DELETED_AT.id in sources and connection.rows(
                f"SELECT 1 FROM {rows} AND {DELETED_AT.name} IS NOT NULL LIMIT 1"
            ):
                raise keys_lost()
            return

        def value(column: Column) -> str:
            fill = "NULL" if column.fill is None else constant_sql(column.fill, column.type)
            if (was := sources.get(column.id)) is None:
                return fill
            return f"COALESCE({quoted(was.name)}, {fill})" if column.id == DELETED_AT.id else quoted(was.name)

        def same(column: Column) -> str:
            if (was := sources.get(column.id)) is None:
                return f"t.{quoted(column.name)} = {value(column)}"
            return equal_under_both(quoted(column.name), here.get(_known_as(column)), there[_known_as(was)])

        stored = promoted(table, connection.dialect)
        values = ", ".join(f"{value(column)} AS {quoted(column.name)}" for column in stored.columns)
        connection.run(
            f"INSERT INTO {qualified(name)} ({', '.join(quoted(column.name) for column in stored.columns)})"
            f" SELECT s.* FROM (SELECT {values} FROM {rows}) s"
            f" LEFT JOIN {qualified(name)} t ON {' AND '.join(map(same, stored.key_columns))}"
            f" WHERE t.{quoted(stored.key_columns[0].name)} IS NULL"
        )


def _known_as(column: Column) -> str:
    return fitted(column.name).lower()
