"""Keeps each table as a view over a ReplacingMergeTree. A write is one insert."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from tailrace.model.table import DATES
from tailrace_writers.api import (
    Addition,
    Changes,
    Column,
    Drift,
    Refused,
    RefusedRow,
    Table,
    TableName,
    TailraceError,
    Verifiable,
    Writer,
    fill_of,
    irregular_for,
)
from tailrace_writers.api.arrow import arrow_array
from tailrace_writers.api.row_forms import RowForms
from tailrace_writers.targets.clickhouse.blocks import Block, block_rows
from tailrace_writers.targets.clickhouse.catalog import Catalog
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.inserts import Inserts
from tailrace_writers.targets.clickhouse.keyless import write_keyless
from tailrace_writers.targets.clickhouse.layout import Layout
from tailrace_writers.targets.clickhouse.lookup import Lookup
from tailrace_writers.targets.clickhouse.options import ClickHouseOptions, LayoutOptions
from tailrace_writers.targets.clickhouse.overlap import Overlap
from tailrace_writers.targets.clickhouse.repeats import Repeats
from tailrace_writers.targets.clickhouse.tables import Tables
from tailrace_writers.targets.clickhouse.types import Years, check_values, constant, years_of
from tailrace_writers.targets.clickhouse.verify import ClickHouseReader
from tailrace_writers.targets.clickhouse.versions import Versions, versions_of

log = logging.getLogger(__name__)


class ClickHouseWriter(Writer, Verifiable):
    Options = ClickHouseOptions
    TableOptions = LayoutOptions
    keyless = True
    harmless_seconds = float("inf")  # a zombie's versions are below its successor's, and tombstones stay
    flush_seconds = 5  # each insert is a part that the server has to merge

    def __init__(self, url: str, options: ClickHouseOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        self._client = Client(url, options)
        self._catalog = Catalog(self._client)
        self._tables = Tables(self._client, self._catalog)
        self._repeats, self._overlap = Repeats(), Overlap()

    def start(self) -> None:
        self._versions = versions_of(self.url, self.owner, anew=True)
        self._tables.discard_loose(self.intents)

    @cached_property
    def _versions(self) -> Versions:
        return versions_of(self.url, self.owner)

    @cached_property
    def _years(self) -> Years:
        return years_of(self._client)

    @property
    def _inserts(self) -> Inserts:
        return Inserts(self._client, self._catalog, self._versions, self.intents)

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> ClickHouseReader:
        return ClickHouseReader(url, options)

    def close(self) -> None:
        self._overlap.discard()
        self._client.close()

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        self._client.rows("SELECT 1")
        checks: list[Callable[[], object]] = [self._catalog.check_cluster]
        checks += [partial(self._catalog.has_database, schema) for schema in sorted({t.name.schema for t in tables})]
        return _refusals(checks)

    def option_problems(self, table: Table, options: LayoutOptions) -> list[TailraceError]:
        return _refusals([partial(Layout.of, table.name, table, options, 0)])

    # Rows

    def write(self, changes: Changes) -> Drift | None:
        found = self._catalog.find(changes.name, changes.table)
        if not changes.table.key:
            return write_keyless(self._client, self._inserts, found, changes, self._years)
        block = Block(found, changes.table, block_rows(found, changes, self.options.zero_dates, self._years))
        self._overlap.finish()
        if changes.name not in self._repeats.tables and self._overlap.begin(block, self._inserts):
            return None
        try:
            self._repeats.write(block, self._inserts)
        finally:
            self.ahead = self._repeats.ahead
        return None

    def last_seq(self, name: TableName) -> int:
        return self._inserts.last_seq(self._catalog.find(name))

    def flush(self) -> None:
        self._overlap.finish()
        for name in self._repeats.tables:
            self._repeats.release(name, self._inserts)
        self.ahead = 0

    def discard(self) -> None:
        self._overlap.discard()
        self._repeats, self.ahead = Repeats(), 0

    def _lookup(self, name: TableName, table: Table) -> Lookup:
        self._overlap.finish()
        if name in self._repeats.tables:
            self._repeats.release(name, self._inserts)
        return Lookup(self._client, self._catalog.find(name, table), table)

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        return self._lookup(name, table).find(keys, self._years)

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterator[tuple[Any, ...]]:
        yield from self._lookup(name, table).every_row(RowForms(table, "hold").most_rows)

    # Schema

    def exists(self, name: TableName) -> bool:
        return self._catalog.comment(name) is not None

    def create(self, name: TableName, table: Table, options: LayoutOptions) -> None:
        self._tables.create(name, table, options, self._versions.take(self.intents), self.intents)

    def alter(self, name: TableName, old: Table, new: Table, options: LayoutOptions) -> bool:
        if (old.columns, old.key) == (new.columns, new.key):
            return True
        try:
            return self._tables.alter(self._catalog.find(name, old), old, new, self._fill)
        except RefusedRow as refusal:  # the copy then finds the rows that still have that value
            log.info("%s cannot be altered in place: %s", name, refusal.cause)
            return False

    def _fill(self, column: Column) -> str | None:
        """Return the SQL for what existing rows have in an added column."""
        if isinstance(value := fill_of(column), str) and column.type.kind in DATES:
            value = irregular_for(self.options.zero_dates)(column, value)
        if value is None:
            return None
        check_values(column, values := arrow_array(column, [value]), "", self._years)
        return constant(column, values)

    def rename(self, old: TableName, new: TableName) -> None:
        self._tables.rename(old, new)

    def swap(self, shadow: TableName, name: TableName) -> None:
        self._tables.swap(shadow, name, self.intents)

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        return self._catalog.additions(layout) if (layout := self._catalog.layout(name)) else []

    def truncate(self, name: TableName) -> None:
        found = self._catalog.find(name)
        self._tables.truncate(found, self._inserts.version_above(found))

    def drop(self, name: TableName) -> None:
        self._tables.drop(name, self.intents)


def _refusals(checks: Sequence[Callable[[], object]]) -> list[TailraceError]:
    found: list[TailraceError] = []
    for check in checks:
        try:
            check()
        except Refused as refusal:
            found.append(refusal)
    return found
