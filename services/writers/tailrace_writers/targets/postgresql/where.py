"""Reads and changes rows by the values in some of their columns, as a cascading foreign key does."""

from collections.abc import Mapping, Sequence
from typing import Any

from tailrace.compare.values import parsed
from tailrace.model.table import DATES, TEXTUAL, Column, Kind, Table, TableName, Type
from tailrace_writers.sql.tables import page_clauses, rows_of
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.encoding import Encoding
from tailrace_writers.targets.postgresql.names import literal, named, qualified
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.rows import RowWriter
from tailrace_writers.targets.postgresql.schema.indexes import Part, btrees
from tailrace_writers.targets.postgresql.types import array_type, as_text, from_array, is_printed

_BYTEWISE = frozenset({"utf8mb4_0900_bin", "utf8mb4_nopad_bin", "utf8mb3_nopad_bin"})


def compares_like_source(type: Type, options: Options) -> bool:
    if type.kind in TEXTUAL and type.native != "uuid":  # other binary collations ignore trailing spaces
        return type.kind in (Kind.VARCHAR, Kind.TEXT) and type.collation in _BYTEWISE and options.nul == "hold"
    return type.kind not in DATES or options.zero_dates == "hold"


class Among:
    """The rows of one table whose `columns` hold one of some tuples."""

    def __init__(
        self,
        connection: Connection,
        options: Options,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
    ) -> None:
        self.connection, self.options, self.table, self.columns = connection, options, table, columns
        self.rows = rows_of(table, columns, among)
        self.writer = RowWriter(connection, name, self.rows.layout, options)
        indexed = {part.column.id: part for btree in reversed(btrees(table)) for part in btree.parts}
        self.match = self.writer.encoding.match([indexed.get(id) or Part(table.column(id), False) for id in columns])

    def select(self, wanted: Sequence[int]) -> list[tuple[Any, ...]]:
        columns = [self.table.column(id) for id in wanted]
        sql = (
            f"SELECT {', '.join(map(_readable, columns))} FROM {self.writer.name} t"
            f" JOIN {self.match.source} ON {self.match.condition}"
        )
        parameters = self.writer.arrays(self.match, self.rows)
        return [row for arrays in parameters for row in _selected(columns, self.connection.rows(sql, *arrays))]

    def delete(self) -> None:
        self.writer.delete(self.match, self.rows)

    def update(self, to: tuple[Any, ...]) -> None:
        self.assign(dict(zip(self.columns, to, strict=True)), "TRUE")

    def assign(self, to: Mapping[int, Any], condition: str) -> None:
        """Give new values to those of the rows that meet a further condition, in which the table is `t`."""
        changes, values = assignments(self.options, self.table, to, len(self.columns) + 1)
        rows = f"FROM {self.match.source} WHERE {self.match.condition} AND {condition}"
        for arrays in self.writer.arrays(self.match, self.rows):
            self.connection.run(f"UPDATE {self.writer.name} t SET {changes} {rows}", *arrays, *values)


def page_after(connection: Connection, name: TableName, table: Table, key: Sequence[str]) -> list[tuple[Any, ...]]:
    page = page_clauses([f"t.{named(column)}" for column in table.key_columns], [*map(literal, key)])
    sql = f"SELECT {', '.join(map(_readable, table.columns))} FROM {qualified(name)} t {page}"
    return _selected(table.columns, connection.rows(sql))


def _selected(columns: Sequence[Column], rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return [
        tuple(None if value is None else _plain(column, value) for column, value in zip(columns, row, strict=True))
        for row in rows
    ]


def assignments(options: Options, table: Table, to: Mapping[int, Any], first: int) -> tuple[str, list[bytes]]:
    """Return what follows an UPDATE's SET, and the values of its parameters, which are numbered from `first`."""
    new = rows_of(table, list(to), [tuple(to.values())])
    ((_, values),) = Encoding(new.layout, options).values.arrays(new, 1)
    elements = {c: f"(${number}::{array_type(c.type)})[1]" for number, c in enumerate(new.layout.table.columns, first)}
    return ", ".join(f"{named(c)} = {from_array(element, c.type)}" for c, element in elements.items()), values


def _readable(column: Column) -> str:
    casts = {Kind.JSON: "::text", Kind.BIT: "::text", Kind.FLOAT: "::double precision"}
    if column.type.kind in DATES or is_printed(column.type):  # the driver cannot read an infinite date
        return as_text(f"t.{named(column)}", column.type)
    return f"t.{named(column)}{casts.get(column.type.kind, '')}"


def _plain(column: Column, value: Any) -> Any:
    if column.type.kind in DATES or is_printed(column.type):
        return parsed(column, value.encode())
    if column.type.kind is Kind.BIT:
        return int(value, 2)
    return int(value) if column.type.kind is Kind.INTEGER else value
