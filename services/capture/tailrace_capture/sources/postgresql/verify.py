"""A PostgreSQL source, read by capture's own queries, codecs and rules."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from tailrace.compare.readers import WHOLE, Checksum, Key, Row, Span, Wanted
from tailrace.compare.values import is_portable
from tailrace.config.pipeline import Pipeline
from tailrace.config.rules import TargetRule
from tailrace.errors import Refused, TailraceError
from tailrace.model.table import Definition, Table, TableName
from tailrace.shaping import Shape
from tailrace.wire.values import encode
from tailrace_capture.copying import reader as copying
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.comparable import ComparableRows
from tailrace_capture.kernel.events import Events
from tailrace_capture.rules.rulebook import Rulebook, Ruling
from tailrace_capture.rules.shaped_rows import ID, NOWHERE, ShapedRows, checksums_of
from tailrace_capture.sources.postgresql.catalog.definition import table_of
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.catalog.reading import CHARSETS, describe, dialect_of, list_tables
from tailrace_capture.sources.postgresql.client.connection import literal
from tailrace_capture.sources.postgresql.client.errors import BadConstant
from tailrace_capture.sources.postgresql.client.key_sql import key_literal
from tailrace_capture.sources.postgresql.client.reader import PostgreSQLReader
from tailrace_capture.sources.postgresql.client.servers import primary
from tailrace_capture.sources.postgresql.client.visibility import Visibility
from tailrace_capture.sources.postgresql.setup.names import Names

CHUNK_ROWS = 8192


class PostgreSQLTables:
    def __init__(self, pipeline: Pipeline) -> None:
        self.connection = primary(pipeline, any_run=True)
        self._names, self._secret = Names.of(pipeline.name), pipeline.mask_secret.encode()
        self._rulebook = Rulebook(pipeline, dialect_of(self.connection))

    def server(self) -> str:
        return self.connection.server.identity

    def tables(self) -> list[TableName]:
        return sorted(list_tables(self.connection).values())

    def open(self, name: TableName, rule: TargetRule) -> "PostgreSQLTable | None":
        if (description := self.describe(name)) is None:
            return None
        ruling = self._rulebook.rule_on(table_of(description, self.connection.server.database), set())
        if ruling.trouble:
            raise Refused("pipeline file", ruling.trouble.cause, ruling.trouble.remedy)
        shape = Shape(ruling.published, rule, self._rulebook.collation, secret=self._secret)
        return PostgreSQLTable(self, description, ruling, shape)

    def describe(self, name: TableName) -> Description | None:
        found = self.connection.query(
            "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
            f" WHERE nspname = {literal(name.schema)} AND relname = {literal(name.table)} AND NOT relispartition"
        )
        return next(iter(describe(self.connection, self._names, [int(oid) for (oid,) in found]).values()), None)

    def close(self) -> None:
        self.connection.close()


def _codec(table: Table) -> TableCodec:
    return TableCodec(Definition(ID, 1, table), CHARSETS)


class PostgreSQLTable:
    def __init__(self, source: PostgreSQLTables, description: Description, ruling: Ruling, shape: Shape) -> None:
        self.shape, self.masked = shape, ruling.hidden | shape.hidden
        self._source, self._description, self._ruling, self._table = source, description, ruling, ruling.keyed
        self._reader = PostgreSQLReader(source.connection, lambda _: description, Visibility())
        self._order = self._reader.key_order(self._table)
        self._ruled = ShapedRows(ruling, shape, _codec)
        self._all, self._keys = _codec(self._table), _codec(copying.key_only(self._table))

    @cached_property
    def estimate(self) -> int:
        with suppress(TailraceError):  # the next query reports a failure that lasts
            return self._reader.estimate_rows([self._table])[0]
        return 0

    def is_current(self) -> bool:
        now = self._source.describe(self._table.name)
        return now is not None and (now.oid, now.columns) == (self._description.oid, self._description.columns)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        for part in (span == WHOLE and self.spans(span, CHUNK_ROWS)) or [span]:
            yield from self._ruled.spooled(self._events(self._all, self._within(part)))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        """A target that keeps a key as text may have one that the source's type cannot read."""
        try:
            yield from self._ruled.spooled(self._events(self._all, self._among(keys)))
        except BadConstant:
            for key in keys if len(keys) > 1 else ():
                yield from self.find([key])

    def published_keys(self, keys: Collection[Key]) -> list[bytes] | None:
        """Refuse a key that the source takes for another row's, as 1.0 for 1.00: a target would delete that row."""
        encoded = {encode(self._table.key_columns, key): key for key in keys}
        try:
            present = set(self._select_keys(self._among(keys)).keys(ID))
            absent = [key for data, key in encoded.items() if data not in present]
            return None if absent and len(self._select_keys(self._among(absent))) else list(encoded)
        except BadConstant:
            return None

    def spans(self, within: Span, rows: int) -> Iterator[Span] | None:
        return self._walk(within, rows) if self._order.is_walkable else None

    def _walk(self, rest: Span, rows: int) -> Iterator[Span]:
        """Yield the spans. None ends at a key that some target cannot take."""
        ahead = rest
        while True:
            nth = self._select_keys(f"{self._within(ahead)} ORDER BY {self._order.order()} LIMIT 1 OFFSET {rows - 1}")
            high = next(iter(ComparableRows(self._keys.definition.table).values(nth)), None)
            if high is None or None in high or repr(high) == repr(rest.high):
                yield rest
                return
            ahead = Span(high, rest.high)
            if is_portable(self._table.key_columns, high):
                yield Span(rest.low, high)
                rest = ahead

    def checksums(self, span: Span, wanted: Collection[Wanted]) -> dict[Wanted, Checksum]:
        """The rows are read once, and shaped and summed here for each rule."""
        tables = {each: each.table for each in wanted if isinstance(each.table, PostgreSQLTable) and not each.verbatim}
        rules = {each: table._ruled for each, table in tables.items() if table._table == self._table}
        return checksums_of(self._events(self._all, self._within(span)), rules)

    def _literals(self, key: Key) -> copying.Key:
        return list(map(key_literal, self._table.key_columns, key))

    def _within(self, span: Span) -> str:
        low, high = (key and self._literals(key) for key in span)
        return f"WHERE {self._order.within(low or None, high or None)}" if low or high else ""

    def _among(self, keys: Collection[Key]) -> str:
        spelled = [self._literals(key) for key in keys if not any("\0" in part for part in key if type(part) is str)]
        return f"WHERE {self._order.among(spelled)}"

    def _select_keys(self, rest: str) -> Events:
        return copying.Selected.of(
            self._reader.select(copying.Query(self._keys, NOWHERE), rest), self._reader.close
        ).events

    def _events(self, codec: TableCodec, rest: str) -> Iterator[Events]:
        return (events for events, _ in self._reader.select(copying.Query(codec, NOWHERE), rest, deadline=False))
