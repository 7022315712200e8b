"""Reads an Iceberg target for `verify` and the scrub. Keys are looked up in the same way as the writer does it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tailrace.compare.readers import WHOLE, Expected, Key, Row, Span
from tailrace_writers.api.column_case import as_stored
from tailrace_writers.api.row_forms import RowForms
from tailrace_writers.targets.iceberg.lake import Lake
from tailrace_writers.targets.iceberg.options import IcebergOptions


class IcebergReader:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._options = IcebergOptions.model_validate(options)
        self._lake = Lake(url, self._options)

    def open(self, expected: Expected) -> "IcebergRows":
        expected = as_stored(expected)
        self._lake.load(expected.name, expected.table)
        return IcebergRows(self._lake, expected, RowForms(expected.table, self._options.zero_dates))

    def close(self) -> None:
        self._lake.close()


class IcebergRows:
    def __init__(self, lake: Lake, expected: Expected, forms: RowForms) -> None:
        self._lake, self._expected, self._forms = lake, expected, forms

    def held_as(self, row: Row) -> Row:
        return self._forms.held_as(row)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return map(self._forms.read_as, self._lake.scan(self._expected.name, self._expected.table))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        if not self._forms.spells_keys:
            return self.rows()
        wanted = [self._forms.as_written(key) for key in keys if None not in key]
        return map(self._forms.read_as, self._lake.scan(self._expected.name, self._expected.table, wanted))
