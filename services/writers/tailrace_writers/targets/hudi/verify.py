"""Reads a Hudi target. Its files have no order of keys, so every read goes through the whole table."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from tailrace.compare.readers import WHOLE, Expected, Key, Row, Span
from tailrace_writers.api.column_case import as_stored
from tailrace_writers.api.row_forms import RowForms, no_column, unfit_column
from tailrace_writers.targets.hudi.location import root_of
from tailrace_writers.targets.hudi.model import KEY, hudi_type, record_key
from tailrace_writers.targets.hudi.names import column_name
from tailrace_writers.targets.hudi.options import HudiOptions
from tailrace_writers.targets.hudi.snapshots import Snapshots


class HudiReader:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._options = HudiOptions.model_validate(options)
        self._snapshots = Snapshots(root_of(url, self._options), self._options.spark)

    def open(self, expected: Expected) -> "HudiRows":
        expected = as_stored(expected)
        name, schema = expected.name, self._snapshots.schema(expected.name)
        wanted = {column_name(column.name): hudi_type(column.type) for column in expected.table.columns}
        for column, type in (wanted | {KEY: pa.string()}).items():
            if column not in schema.names:
                raise no_column(name, column)
            if not _holds(found := schema.field(column).type, type):
                raise unfit_column(name, column, found, type)
        return HudiRows(self._snapshots, expected, self._options)

    def close(self) -> None:
        """Nothing stays open between two reads."""


class HudiRows:
    def __init__(self, snapshots: Snapshots, expected: Expected, options: HudiOptions) -> None:
        self._snapshots, self._name = snapshots, expected.name
        self._forms = RowForms(expected.table, options.zero_dates)
        self._columns = [column_name(column.name) for column in expected.table.columns]

    def held_as(self, row: Row) -> Row:
        return self._forms.held_by_id(row)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        for batch in self._snapshots.batches(self._name, self._forms.most_rows):
            yield from self._rows(batch)

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        if not self._forms.spells_keys:
            yield from self.rows()
            return
        wanted = pa.array(map(self._record_key, keys), pa.string())
        for batch in self._snapshots.batches(self._name, self._forms.most_rows):
            yield from self._rows(batch.filter(pc.is_in(batch[KEY], wanted)))

    def _rows(self, batch: Any) -> Iterator[Row]:
        present = set(batch.schema.names)
        columns = [batch[name].to_pylist() if name in present else [None] * len(batch) for name in self._columns]
        rows = map(self._forms.read_as, zip(*columns, strict=True))
        for row, stored in zip(rows, batch[KEY].to_pylist(), strict=True):
            yield row if self._is_in_place(self._forms.key_of(row), stored) else self._forms.misplaced(row)

    def _is_in_place(self, key: Key, stored: str) -> bool:
        if None in key:
            return False
        if not self._forms.spells_keys:
            return not any(part.startswith("%%") for part in stored.split("/"))  # as raw bytes are spelled
        try:
            return self._record_key(key) == stored
        except (TypeError, ArithmeticError):
            return False

    def _record_key(self, key: Key) -> str:
        return record_key(self._forms.as_written(key))


def _holds(found: Any, wanted: Any) -> bool:
    if pa.types.is_timestamp(found) and pa.types.is_timestamp(wanted):
        return bool(found.unit == wanted.unit)
    return found == wanted or (found, wanted) == (pa.int64(), pa.int32())
