"""Marks rows as deleted inside the server."""

from collections.abc import Mapping, Sequence
from typing import Any

from tailrace.errors import Refused
from tailrace.model.table import Column, Table, TableName
from tailrace.shaping.soft_deletes import DELETED_AT, keeps_deleted, times_in
from tailrace_writers.api.soft_deletes import Marking, Predecessor, has_key, keys_lost
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.sql.tables import ORIGIN
from tailrace_writers.targets.postgresql import where
from tailrace_writers.targets.postgresql.catalog import Attribute, attributes
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.encoding import equal_in
from tailrace_writers.targets.postgresql.names import column_name, literal, named, qualified, quoted
from tailrace_writers.targets.postgresql.rows import RowWriter
from tailrace_writers.targets.postgresql.schema.indexes import Part, btrees
from tailrace_writers.targets.postgresql.types import conversion, fill_sql


class PostgreSQLMarking(Marking):
    _connection: Connection
    options: Any

    def update_live(
        self,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
        to: Mapping[int, Any],
    ) -> None:
        live = f"t.{DELETED_AT.name} IS NULL" if keeps_deleted(table) else "TRUE"
        if columns:
            where.Among(self._connection, self.options, name, table, columns, among).assign(to, live)
        else:
            assignments, values = where.assignments(self.options, table, to, 1)
            self._connection.run(f"UPDATE {qualified(name)} t SET {assignments} WHERE {live}", *values)

    def mark_keys(self, name: TableName, marked: Batch) -> int:
        writer, times = RowWriter(self._connection, name, marked.layout, self.options), times_in(marked.layout.table)
        encoding = writer.encoding
        match = encoding.match([*encoding.unique[0].parts, *(Part(column, False) for column in times)])
        sql = (
            f"UPDATE {writer.name} t SET {', '.join(f'{column.name} = s.{column.name}' for column in times)}"
            f" FROM {match.source} WHERE {encoding.by_key.condition} AND t.{DELETED_AT.name} IS NULL"
        )
        return sum(self._connection.run(sql, *arrays) for arrays in writer.arrays(match, marked.present()))

    def keep_absent(self, name: TableName, table: Table, predecessor: Predecessor) -> None:
        connection, origin = self._connection, predecessor.origin
        here, there = attributes(connection, name), attributes(connection, predecessor.name)
        sources = {id: was for id, was in predecessor.sources.items() if column_name(was.name) in there}
        rows = f"{qualified(predecessor.name)} WHERE " + ("TRUE" if origin is None else f"{ORIGIN} = {literal(origin)}")
        if not has_key(table, sources):
            if DELETED_AT.id in sources and connection.rows(
                f"SELECT FROM {rows} AND {DELETED_AT.name} NOTNULL LIMIT 1"
            ):
                raise keys_lost()
            return

        def value(column: Column) -> str:
            type = here[column_name(column.name)]
            fill = f"{fill_sql(column, self.options) or 'NULL'}::{type.formatted}"
            if (was := sources.get(column.id)) is None:
                return fill
            old = _converted(was, there[column_name(was.name)], column, type)
            return f"coalesce({old}, {fill})" if column.id == DELETED_AT.id else old

        renamed = ", ".join(f"{named(was)} AS {named(table.column(id))}" for id, was in sources.items())
        values = ", ".join(f"{value(column)} AS {named(column)}" for column in table.columns)
        connection.run(
            f"INSERT INTO {qualified(name)} ({', '.join(map(named, table.columns))}) OVERRIDING SYSTEM VALUE"
            f" SELECT * FROM (SELECT {values} FROM (SELECT {renamed} FROM {rows}) renamed) s"
            f" WHERE NOT EXISTS (SELECT FROM {qualified(name)} t WHERE {equal_in(btrees(table)[0].parts)})"
        )


def _converted(was: Column, old: Attribute, now: Column, new: Attribute) -> str:
    """Return the value in its new type. A cast names no length, since it would cut a value that an INSERT refuses."""
    if old.type == new.type:
        return named(now)
    type = new.formatted if new.modifier < 0 else quoted(new.type)
    try:
        return f"({conversion(was, now) if was.type != now.type else f'{named(now)}::text'})::{type}"
    except Refused:
        return f"{named(now)}::text::{type}"
