"""A MySQL source, read by capture's own queries, codecs and rules."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from tailrace.compare.readers import WHOLE, Checksum, Key, Row, Span, Wanted
from tailrace.compare.sql import UTF8, KeySql, mysql_checksum
from tailrace.compare.values import is_portable
from tailrace.config.pipeline import Pipeline
from tailrace.config.rules import TargetRule
from tailrace.errors import Refused, TailraceError
from tailrace.model.table import TEXTUAL, Column, Definition, Table, TableName, backticked
from tailrace.shaping import Shape
from tailrace.wire.values import encode
from tailrace_capture.copying.reader import Query, Selected, key_only
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.comparable import ComparableRows
from tailrace_capture.kernel.events import Events
from tailrace_capture.rules.rulebook import Rulebook, Ruling
from tailrace_capture.rules.shaped_rows import ID, NOWHERE, ShapedRows, checksums_of
from tailrace_capture.sources.mysql.binlog.server import Server
from tailrace_capture.sources.mysql.client import catalog
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.client.definitions import read_table
from tailrace_capture.sources.mysql.client.dialect import dialect_of
from tailrace_capture.sources.mysql.client.key_sql import can_walk
from tailrace_capture.sources.mysql.client.reader import MySQLReader
from tailrace_capture.sources.mysql.client.select_sql import key_literal, qualified, select_list
from tailrace_capture.sources.mysql.startup.choose_server import source_address

CHUNK_ROWS = 8192


def literal(column: Column, value: Any) -> str:
    return key_literal(column, encode([column], [value]))


class MySQLTables:
    def __init__(self, pipeline: Pipeline) -> None:
        address = source_address(pipeline)
        self.catalog, self.reader = Connection(address), MySQLReader(address)
        self._dialect = dialect_of(self.catalog)
        self._secret = pipeline.mask_secret.encode()
        self._rulebook = Rulebook(pipeline, self._dialect)

    def server(self) -> str:
        return Server.of(self.reader.connection).identity

    def tables(self) -> list[TableName]:
        with self.catalog.faults():
            return catalog.list_tables(self.catalog.link)

    def open(self, name: TableName, rule: TargetRule) -> "MySQLTable | None":
        if (table := read_table(self.catalog, name)) is None:
            return None
        ruling = self._rulebook.rule_on(table, set())
        if ruling.trouble:
            raise Refused("pipeline file", ruling.trouble.cause, ruling.trouble.remedy)
        return MySQLTable(self, ruling, Shape(ruling.published, rule, self._rulebook.collation, secret=self._secret))

    def codec(self, table: Table) -> TableCodec:
        return TableCodec(Definition(ID, 1, table), self._dialect.charsets)

    def close(self) -> None:
        self.catalog.close()
        self.reader.close()


class MySQLTable:
    def __init__(self, source: MySQLTables, ruling: Ruling, shape: Shape) -> None:
        self.shape = shape
        self.masked = ruling.hidden | shape.hidden
        self._source, self._ruling, self._table = source, ruling, ruling.keyed
        self._ruled = ShapedRows(ruling, shape, source.codec)
        self._keys = source.codec(key_only(self._table))
        self._sql = KeySql(self._table, lambda column: backticked(column.name), literal)
        self._from = qualified(self._table.name)
        if (index := self._table.key_index) and can_walk(self._table):
            self._from += f" FORCE INDEX ({backticked(index.name)})"
        self._estimate: int | None = None

    @property
    def estimate(self) -> int:
        """It costs the server as much as a small table's checksum, and the scrub seldom asks for it."""
        if self._estimate is None:
            with suppress(TailraceError):  # the next query reports a failure that lasts
                (self._estimate,) = self._source.reader.estimate_rows([self._table])
        return self._estimate or 0

    @cached_property
    def _codec(self) -> TableCodec:
        return self._source.codec(self._table)

    def is_current(self) -> bool:
        now = read_table(self._source.catalog, self._table.name)
        return now is not None and replace(now, foreign_keys=()) == replace(self._ruling.raw, foreign_keys=())

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        for part in (span == WHOLE and self.spans(span, CHUNK_ROWS)) or [span]:
            yield from self._select(self._sql.within(part))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        return self._select(self._sql.among(keys))

    def published_keys(self, keys: Collection[Key]) -> list[bytes] | None:
        """Refuse a key that the source's charset cannot spell, or that its collation takes for another row's.

        A MySQL target would refuse the deletion of the first, and would delete that other row for the second.
        """
        encoded = {encode(self._table.key_columns, key): key for key in keys}
        present = set(self._select_keys(f"WHERE {self._sql.among(keys)}").keys(ID))
        absent = [key for data, key in encoded.items() if data not in present]
        if absent and (len(self._select_keys(f"WHERE {self._sql.among(absent)}")) or not self._can_spell(absent)):
            return None
        return list(encoded)

    def _can_spell(self, keys: Collection[Key]) -> bool:
        for place, column in enumerate(self._table.key_columns):
            if column.type.kind in TEXTUAL:
                data = "".join(key[place] for key in keys).encode().hex().upper()
                back = f"CONVERT(CONVERT(_utf8mb4 X'{data}' USING {column.type.charset}) USING utf8mb4)"
                if not int(self._source.reader.connection.query(f"SELECT CAST({back} AS BINARY) = X'{data}'")[0][0]):
                    return False
        return True

    def spans(self, within: Span, rows: int) -> Iterator[Span] | None:
        return self._walk(within, rows) if can_walk(self._table) else None

    def _walk(self, rest: Span, rows: int) -> Iterator[Span]:
        """Yield the spans. A filter may leave out rows whose keys a target refuses, so no such key ends a span."""
        ahead = rest
        while True:
            nth = self._select_keys(f"WHERE {self._sql.within(ahead)} ORDER BY {self._sql.order} LIMIT {rows - 1}, 1")
            high = next(iter(ComparableRows(self._keys.definition.table).values(nth)), None)
            if high is None or high == rest.high or None in high:
                yield rest
                return
            ahead = Span(high, rest.high)
            if not self._ruling.filtered or is_portable(self._table.key_columns, high):
                yield Span(rest.low, high)
                rest = ahead

    def checksums(self, span: Span, wanted: Collection[Wanted]) -> dict[Wanted, Checksum]:
        """The server makes a checksum that is the only one, unless a rule changes values: it must not see the secret.

        Otherwise the rows are read once, and shaped and summed here for each rule.
        """
        tables = {each: each.table for each in wanted if isinstance(each.table, MySQLTable)}
        here = {each: table for each, table in tables.items() if table._table == self._table and not each.verbatim}
        if len(here) == 1 and not any(table._is_altered for table in here.values()):
            here = {}
        there = {each: table for each, table in tables.items() if each not in here and not table._is_altered}
        checksums = checksums_of(self._events(self._sql.within(span)), {each: it._ruled for each, it in here.items()})
        return checksums | {each: table._sum_in_server(span, each.verbatim) for each, table in there.items()}

    @cached_property
    def _is_altered(self) -> bool:
        used = {column.id for column in self.shape.table.columns} | self.shape.filtered_by
        return any(each.changes_values(used) for each in self._ruled.shapes) or not used <= self._table.positions.keys()

    def _sum_in_server(self, span: Span, verbatim: frozenset[int]) -> Checksum:
        verbatim |= {c.id for c in self._table.columns if c.type.kind in TEXTUAL and c.type.charset in UTF8}
        columns = [(column, backticked(self._table.column(column.id).name)) for column in self.shape.table.columns]
        where = " AND ".join(
            [self._sql.within(span), *(each.condition for each in self._ruled.shapes if each.condition)]
        )
        sql = f"SELECT {mysql_checksum(columns, verbatim)} FROM {self._from} WHERE {where}"
        count, total = self._source.reader.connection.query(sql)[0]
        return Checksum(int(count), int(total or 0))

    def _select_keys(self, rest: str) -> Events:
        sql = f"SELECT {select_list(self._keys.definition.table)} FROM {self._from} {rest}"
        reader = self._source.reader
        return Selected.of(reader.select(sql, Query(self._keys, NOWHERE)), reader.close).events

    def _events(self, condition: str) -> Iterator[Events]:
        sql = f"SELECT {select_list(self._table)} FROM {self._from} WHERE {condition}"
        return (events for events, _ in self._source.reader.select(sql, Query(self._codec, NOWHERE), deadline=False))

    def _select(self, condition: str) -> Iterator[Row]:
        return self._ruled.spooled(self._events(condition))
