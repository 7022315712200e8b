"""Reads a MySQL or MariaDB target."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from tailrace.compare.pages import Pages
from tailrace.compare.readers import WHOLE, Checksum, Expected, Key, Page, Row, Span
from tailrace.compare.sql import LONG, LOSSLESS, ORDERED_ALIKE, UTF8, KeySql, mysql_checksum
from tailrace.compare.values import parser
from tailrace.model.table import BINARY, TEXTUAL, Column, Kind
from tailrace.net.urls import Address
from tailrace.shaping.soft_deletes import DELETED_AT
from tailrace.wire.values import RawText, time_text
from tailrace_writers.api.column_case import as_stored
from tailrace_writers.sql.tables import ORIGIN
from tailrace_writers.targets.mysql import names
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.dialect import charset_of
from tailrace_writers.targets.mysql.schema.types import same_charset
from tailrace_writers.targets.mysql.verify_definition import checked_columns
from tailrace_writers.targets.mysql.verify_pages import page_parts


class _Streaming(Connection):
    def _set_up(self) -> None:
        super()._set_up()
        self.run("SET SESSION net_write_timeout = 3600")  # a throttled reader keeps the server waiting


class MySQLReader:
    selects_live_rows = True

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._address = Address.parse(url)

    @cached_property
    def connection(self) -> _Streaming:
        return _Streaming(self._address)

    def open(self, expected: Expected) -> "MySQLRows":
        return MySQLRows(self, as_stored(expected))

    def close(self) -> None:
        if connection := self.__dict__.pop("connection", None):
            connection.close()


class MySQLRows:
    def __init__(self, reader: MySQLReader, expected: Expected) -> None:
        self._reader, self._expected = reader, expected
        self._columns = [*expected.table.columns, *expected.empty]
        stored = self._stored = checked_columns(reader.connection, expected)
        self._collations = {c.name: stored[names.fitted(c.name).lower()].collation for c in self._columns}
        texts = {column: self._charset(column) for column in expected.table.columns if column.type.kind in TEXTUAL}
        self._unconverted = {c.id for c, charset in texts.items() if same_charset(charset, c.type.charset)}
        self.verbatim = frozenset(c.id for c in texts if c.id in self._unconverted and c.type.charset not in LOSSLESS)
        self._summed_as_is = self.verbatim | {column.id for column, charset in texts.items() if charset in UTF8}
        self.ordered = all(map(self._sorts_alike, expected.table.key_columns))
        self._sql = KeySql(expected.table, _name, self._literal)
        shard = f"{ORIGIN} = {names.literal(expected.origin)}" if expected.origin else "TRUE"
        self._from = (
            f"FROM {names.qualified(expected.name)} WHERE {shard}" + f" AND {DELETED_AT.name} IS NULL" * expected.live
        )

    def _charset(self, column: Column) -> str:
        return self._collations[column.name] and charset_of(self._collations[column.name])

    def _sorts_alike(self, column: Column) -> bool:
        if self._stored[names.fitted(column.name).lower()].nullable:  # a NULL is in no span
            return False
        if column.type.kind in (Kind.CHAR, Kind.VARCHAR) and not column.type.native:
            return self._collations[column.name] == self._reader.connection.dialect.spelling(column.type.collation)
        return column.type.kind in ORDERED_ALIKE and not column.type.subtype and not self._collations[column.name]

    def _literal(self, column: Column, value: Any) -> str:
        if column.type.kind not in TEXTUAL:
            return _constant(column, value)
        data = f"X'{value.data.hex()}'" if isinstance(value, RawText) else f"_utf8mb4 X'{value.encode().hex()}'"
        if collation := self._collations[column.name]:
            return f"CONVERT({data} USING {self._charset(column)}) COLLATE {names.quoted(collation)}"
        return f"CAST({data} AS BINARY)"

    def held_as(self, row: Row) -> Row:
        if RawText not in map(type, row):
            return row
        return tuple(
            ((value.data if column.id in self._unconverted else value.text) or "") if type(value) is RawText else value
            for column, value in zip(self._columns, row, strict=False)
        )

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return self._select(self._sql.within(span))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        return self._select(self._sql.among(keys))

    @property
    def pageable(self) -> bool:
        return self._pages is not None

    def page(self, place: str, rows: int) -> Page:
        assert self._pages
        return self._pages.page(place, rows)

    @cached_property
    def _pages(self) -> Pages | None:
        parts = page_parts(self._reader.connection, self._expected, self._stored)
        return Pages(parts, self._from, lambda sql: self._reader.connection.rows(sql), self._select) if parts else None

    def checksum(self, span: Span) -> Checksum:
        sums = mysql_checksum([(column, _name(column)) for column in self._expected.table.columns], self._summed_as_is)
        filled = " OR ".join(f"{_name(column)} IS NOT NULL" for column in self._expected.empty)
        sql = f"SELECT {sums}{filled and f' + SUM({filled})'} {self._from} AND {self._sql.within(span)}"
        count, total = self._reader.connection.rows(sql)[0]
        return Checksum(int(count), int(total or 0))

    def _select(self, condition: str) -> Iterator[Row]:
        """Yield the rows. After the values, the query selects the bytes of each text that would not survive Unicode."""
        columns = self._columns
        odd = [n for n, column in enumerate(self._expected.table.columns) if self._may_be_raw(column)]
        selected = ", ".join([*map(_readable, columns), *(self._raw(columns[place]) for place in odd)])
        parsers = list(map(parser, columns))
        at_a_time = 32 if any(column.type.kind in LONG for column in columns) else 1000
        for cells in self._reader.connection.stream(f"SELECT {selected} {self._from} AND {condition}", at_a_time):
            row = [None if data is None else parse(bytes(data)) for parse, data in zip(parsers, cells, strict=False)]
            for place, data in zip(odd, cells[len(columns) :], strict=True):
                if data is not None:
                    row[place] = bytes(data)
            yield tuple(row)

    def _may_be_raw(self, column: Column) -> bool:
        return column.id in self._unconverted and not column.type.charset.startswith("utf8")

    def _raw(self, column: Column) -> str:
        name, data = _name(column), f"CAST({_name(column)} AS BINARY)"
        back = f"CONVERT(CONVERT({name} USING utf8mb4) USING {self._charset(column)})"
        return f"IF(CAST({back} AS BINARY) = {data}, NULL, {data})"


def _constant(column: Column, value: Any) -> str:
    """Write a key's value, which is not text, so that the server compares it exactly and by index."""
    match value:
        case None:
            return "NULL"
        case bytes():
            return f"X'{value.hex()}'"
        case float():
            return repr(value) if "e" in repr(value) else f"{value!r}e0"
        case int() | Decimal():
            return format(Decimal(value), "f")
        case timedelta():  # given more digits than the column has, MySQL's IN finds nothing
            whole, _, fraction = time_text(value).partition(".")
            return f"TIME '{whole}{f'.{fraction:0<6}'[: column.type.scale + 1] if column.type.scale else ''}'"
        case datetime():
            value = value.replace(tzinfo=None)  # the session is in UTC
    return names.literal(str(value))


def _name(column: Column) -> str:
    return names.quoted(column.name)


def _readable(column: Column) -> str:
    name, kind = _name(column), column.type.kind
    if kind in BINARY:
        return f"CAST({name} AS BINARY)" if kind is Kind.BINARY else name
    return {Kind.FLOAT: f"{name} * 1e0", Kind.DOUBLE: f"{name} * 1e0", Kind.BIT: f"{name} + 0"}.get(kind, name)
