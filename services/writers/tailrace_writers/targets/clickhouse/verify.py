"""Reads a ClickHouse target for `verify` and the scrub."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

from tailrace.compare.readers import WHOLE, Expected, Key, Page, Row, Span
from tailrace_writers.api.row_forms import RowForms
from tailrace_writers.targets.clickhouse.catalog import Catalog
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.lookup import Lookup
from tailrace_writers.targets.clickhouse.options import ClickHouseOptions
from tailrace_writers.targets.clickhouse.types import Years, years_of


class ClickHouseReader:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.client = Client(url, ClickHouseOptions.model_validate(options))

    @cached_property
    def years(self) -> Years:
        return years_of(self.client)

    def open(self, expected: Expected) -> "ClickHouseRows":
        return ClickHouseRows(self, expected)

    def close(self) -> None:
        self.client.close()


class ClickHouseRows:
    def __init__(self, reader: ClickHouseReader, expected: Expected) -> None:
        self._reader, self._expected = reader, expected
        self._forms = RowForms(expected.table, reader.client.options.zero_dates)
        found = Catalog(reader.client).find(expected.name, expected.table)
        self.pageable = self._forms.spells_keys and found.layout.sorted_by_key  # else each page would read all rows

    def _lookup(self) -> Lookup:
        """Find the table again, since a re-copy or a TRUNCATE may have changed what its view shows."""
        client, table = self._reader.client, self._expected.table
        return Lookup(client, Catalog(client).find(self._expected.name, table), table)

    def held_as(self, row: Row) -> Row:
        return self._forms.held_as(row)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return map(self._forms.read_as, self._lookup().every_row(self._forms.most_rows))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        if not self._forms.spells_keys:
            return self.rows()
        found = self._lookup().find(list(map(self._forms.as_written, keys)), self._reader.years)
        return map(self._forms.read_as, found)

    def page(self, place: str, rows: int) -> Page:
        found, following = self._lookup().page(place, min(rows, self._forms.most_rows))
        return Page(map(self._forms.read_as, found), following)
