"""Reads and changes rows by the values in some of their columns, as a cascading foreign key does."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from tailrace.model.table import BINARY, DATES, TEXTUAL, Column, Kind, Table, TableName
from tailrace.wire.values import parse_time
from tailrace_writers.sql.tables import changed_by, page_clauses, rows_of
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.dialect import Dialect
from tailrace_writers.targets.mysql.encoding import SLOT, Encoding
from tailrace_writers.targets.mysql.names import literal, qualified, quoted
from tailrace_writers.targets.mysql.rows import RowWriter
from tailrace_writers.targets.mysql.schema.floats import unscale_once
from tailrace_writers.targets.mysql.schema.types import promoted

# Values are read back as Unicode, from which these character sets get the same bytes again.
_ROUND_TRIP = frozenset({"utf8mb4", "utf8mb3", "utf16", "utf16le", "utf32", "latin1", "ascii"})


def compares_like_source(table: Table, columns: Sequence[int], dialect: Dialect) -> bool:
    stored = promoted(table, dialect)
    for id in columns:
        type, here = table.column(id).type, stored.column(id).type
        if type.kind in (Kind.CHAR, Kind.VARCHAR, Kind.TEXT):
            if here.collation != dialect.spelling(type.collation) or type.charset not in _ROUND_TRIP:
                return False
        elif type.kind in (Kind.ENUM, Kind.SET) or here.kind is not type.kind:  # InnoDB compares labels by number
            return False
    return True


class Among:
    """The rows of one table whose `columns` hold one of some tuples."""

    def __init__(
        self,
        connection: Connection,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
    ) -> None:
        unscale_once(connection, name, table)
        self.connection, self.name, self.table, self.columns = connection, name, table, columns
        self.among, self.rows = among, rows_of(table, columns, among)
        self.writer = RowWriter(connection, name, self.rows.layout)
        self.match = self.writer.encoding.match(columns)

    def select(self, wanted: Sequence[int]) -> list[tuple[Any, ...]]:
        columns = [self.table.column(id) for id in wanted]
        head = f"SELECT {', '.join(map(_readable, columns))} FROM {self.writer.name}"
        statements = self.writer.sender.where(head, self.match, self.rows)
        return [row for sql in statements for row in _selected(self.connection, columns, sql)]

    def delete(self) -> None:
        self.writer.delete(self.match, self.rows)

    def update(self, to: tuple[Any, ...]) -> None:
        if changed := changed_by(self.columns, self.among, to):
            self.assign(changed, "TRUE")

    def assign(self, to: Mapping[int, Any], condition: str) -> None:
        """Give new values to those of the rows that meet a further condition."""
        head, match = update_head(self.connection, self.name, self.table, to), self.match
        where = f" WHERE {condition} AND ({match.head}", f"{match.tail})"
        for statement in self.writer.sender.statements(match.template, self.rows, *where, match.max_rows):
            self.connection.run(head + statement.sql)


def page_after(connection: Connection, name: TableName, table: Table, key: Sequence[str]) -> list[tuple[Any, ...]]:
    page = page_clauses([quoted(column.name) for column in table.key_columns], [*map(literal, key)])
    sql = f"SELECT {', '.join(map(_readable, table.columns))} FROM {qualified(name)} {page}"
    return _selected(connection, table.columns, sql)


def _selected(connection: Connection, columns: Sequence[Column], sql: str | bytes) -> list[tuple[Any, ...]]:
    return [
        tuple(None if text is None else _parsed(column, text) for column, text in zip(columns, row, strict=True))
        for row in connection.raw_rows(sql)
    ]


def update_head(connection: Connection, name: TableName, table: Table, to: Mapping[int, Any]) -> bytes:
    """Return an UPDATE up to its WHERE. It names each column with an ON UPDATE, which keeps that from firing."""
    still = [quoted(column.name) for column in table.columns if column.on_update_now and column.id not in to]
    new = rows_of(table, list(to), [tuple(to.values())])
    shape = ", ".join(f"{quoted(table.column(id).name)}={SLOT}" for id in to)
    template = Encoding(new.layout, connection.dialect).template(list(to), shape)
    tail = "".join(f", {column}={column}" for column in still)
    (statement,) = template.statements(new, f"UPDATE {qualified(name)} SET ", tail, max_bytes=1)
    return statement.sql


def _readable(column: Column) -> str:
    name = quoted(column.name)
    if column.type.kind in (Kind.FLOAT, Kind.DOUBLE):
        return f"{name}*1e0"
    if column.type.kind is Kind.BINARY:
        return f"CAST({name} AS BINARY)"
    return f"{name}+0" if column.type.kind is Kind.BIT else name


def _parsed(column: Column, data: bytes) -> Any:
    kind = column.type.kind
    if kind in BINARY:
        return data
    text = data.decode()
    if kind in TEXTUAL or kind is Kind.JSON:
        return text
    if kind in DATES:
        try:
            moment = date.fromisoformat(text) if kind is Kind.DATE else datetime.fromisoformat(text)
        except ValueError:
            return text
        return moment.replace(tzinfo=UTC) if isinstance(moment, datetime) and kind is Kind.TIMESTAMP else moment
    match kind:
        case Kind.TIME:
            return parse_time(text)
        case Kind.DECIMAL | Kind.NUMBER:
            return Decimal(text)
        case Kind.FLOAT | Kind.DOUBLE:
            return float(text)
    return int(text)
