"""Reads a PostgreSQL target."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from tailrace.compare.pages import Pages
from tailrace.compare.readers import WHOLE, Checksum, Expected, Key, Page, Row, Span
from tailrace.compare.sql import LONG, ORDERED_ALIKE, KeySql
from tailrace.compare.values import document, parsed, parser
from tailrace.model.table import BINARY, DATES, TEXTUAL, Column, Kind
from tailrace.net.urls import Address
from tailrace.shaping.soft_deletes import DELETED_AT
from tailrace.wire.values import RawText, time_text
from tailrace_writers.sql.tables import ORIGIN
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.names import column_name, literal, named, qualified
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.types import as_text
from tailrace_writers.targets.postgresql.verify_definition import checked_columns
from tailrace_writers.targets.postgresql.verify_pages import page_parts

_ESCAPE = re.compile(r"\\(?:(u0000)|.)")


class PostgreSQLReader:
    selects_live_rows = True

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._address = Address.parse(url)
        self.options = Options.model_validate(options)

    @cached_property
    def connection(self) -> Connection:
        return Connection(self._address)

    def open(self, expected: Expected) -> "PostgreSQLRows":
        return PostgreSQLRows(self, expected)

    def close(self) -> None:
        if connection := self.__dict__.pop("connection", None):
            connection.close()


class PostgreSQLRows:
    verbatim: frozenset[int] = frozenset()

    def __init__(self, reader: PostgreSQLReader, expected: Expected) -> None:
        self._reader, self._expected = reader, expected
        self._columns = [*expected.table.columns, *expected.empty]
        self._stored = checked_columns(reader.connection, expected, reader.options)
        self.ordered = all(map(self._sorts_alike, expected.table.key_columns))
        self._sql = KeySql(expected.table, named, _literal)
        shard = f"{ORIGIN} = {literal(expected.origin)}" if expected.origin else "TRUE"
        self._from = (
            f"FROM {qualified(expected.name)} WHERE {shard}" + f" AND {DELETED_AT.name} IS NULL" * expected.live
        )

    def _sorts_alike(self, column: Column) -> bool:
        not_null = self._stored[column_name(column.name)].not_null  # a NULL is in no span
        return not_null and column.type.kind in ORDERED_ALIKE and not column.type.subtype

    def held_as(self, row: Row) -> Row:
        return tuple(map(self._held, self._columns, row))

    def _held(self, column: Column, value: Any) -> Any:
        if isinstance(value, RawText):
            value = value.data or "" if value.text is None else value.text
        if not isinstance(value, str):
            return value
        options = self._reader.options
        if column.type.kind in DATES:
            return None if options.zero_dates == "null" and not column.type.native else value
        if options.nul == "hold":
            return value
        stand_in = "\ufffd" if options.nul == "replace" else ""
        if column.type.kind is Kind.JSON and "\\u0000" in value:
            return document(_ESCAPE.sub(lambda found: stand_in if found[1] else found[0], value))
        return value.replace("\0", stand_in)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return self._select(self._sql.within(span))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        return self._select(self._sql.among(key for key in keys if not any("\0" in v for v in key if type(v) is str)))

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
        """Return the span's checksum, computed as `sql.mysql_checksum` does."""
        text = " || ',' || ".join(f"coalesce({_text(column)}, 'N')" for column in self._expected.table.columns)
        bits = f"('x' || left({_hash(_utf8(text))}, 15))::bit(60)::bigint"
        filled = " OR ".join(f"{named(column)} IS NOT NULL" for column in self._expected.empty) or "FALSE"
        sql = f"SELECT count(*), sum({bits} + ({filled})::int) {self._from} AND {self._sql.within(span)}"
        count, total = self._reader.connection.rows(sql)[0]
        return Checksum(count, int(total or 0))

    def _select(self, condition: str) -> Iterator[Row]:
        connection, columns = self._reader.connection, self._columns
        selected = ", ".join(named(c) if c.type.kind in BINARY else as_text(named(c), c.type) for c in columns)
        at_a_time = 128 if any(column.type.kind in LONG for column in columns) else 2000
        parsers = list(map(_parser, columns))
        connection.run(f"BEGIN; DECLARE found NO SCROLL CURSOR FOR SELECT {selected} {self._from} AND {condition}")
        while rows := connection.rows(f"FETCH {at_a_time} FROM found"):
            for row in rows:
                yield tuple([parse(v.encode()) if type(v) is str else v for parse, v in zip(parsers, row, strict=True)])
        connection.rollback()


def _parser(column: Column) -> Callable[[bytes], Any]:
    if column.type.kind is Kind.BIT:
        return lambda data: int(data, 2) if data and not data.strip(b"01") else parsed(column, data)
    return parser(column)


def _literal(column: Column, value: Any) -> str:
    if isinstance(value, bytes):
        return f"'\\x{value.hex()}'"
    if isinstance(value, timedelta) and column.type.native:
        return literal(time_text(value))
    if isinstance(value, timedelta):
        return f"'{Decimal(value // timedelta(microseconds=1)).scaleb(-6):f} seconds'"
    return literal(f"{value:0{column.type.size}b}" if column.type.kind is Kind.BIT else str(value))


def _text(column: Column) -> str:
    name, kind, text = named(column), column.type.kind, as_text(named(column), column.type)
    if kind in LONG:
        return _hash(name if kind in BINARY else _utf8(text))
    if kind in TEXTUAL:
        return f"octet_length({text}) || ':' || {text}"
    return {Kind.FLOAT: f"{name}::double precision::text", Kind.BOOLEAN: f"{name}::integer::text"}.get(kind, text)


def _utf8(text: str) -> str:
    return f"convert_to({text}, 'UTF8')"


def _hash(data: str) -> str:
    return f"encode(sha256({data}), 'hex')"
