"""Reads a StarRocks target, in short queries by its primary key."""

from base64 import b64decode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from tailrace.compare.readers import WHOLE, Expected, Key, Page, Row, Span
from tailrace.model.table import BINARY
from tailrace.net.urls import Address
from tailrace_writers.api import Column
from tailrace_writers.api.column_case import as_stored
from tailrace_writers.api.row_forms import RowForms, every_page
from tailrace_writers.targets.starrocks import lookup
from tailrace_writers.targets.starrocks.definition import difference
from tailrace_writers.targets.starrocks.frontend import Frontend
from tailrace_writers.targets.starrocks.model import Model, surrogate_of
from tailrace_writers.targets.starrocks.options import StarRocksOptions


class StarRocksReader:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._address = Address.parse(url)
        self.options = StarRocksOptions.model_validate(options)

    @cached_property
    def frontend(self) -> Frontend:
        return Frontend(self._address, self.options)

    def open(self, expected: Expected) -> "StarRocksRows":
        expected = as_stored(expected)
        model = Model(expected.table, self.frontend.version)
        if missing := difference(self.frontend, expected.name, model):
            raise missing
        return StarRocksRows(self, expected, model)

    def close(self) -> None:
        if frontend := self.__dict__.pop("frontend", None):
            frontend.close()


class StarRocksRows:
    def __init__(self, reader: StarRocksReader, expected: Expected, model: Model) -> None:
        self._reader, self._name, self._model = reader, expected.name, model
        self._forms = RowForms(model.table, reader.options.zero_dates)
        self.pageable = self._forms.spells_keys

    def held_as(self, row: Row) -> Row:
        return self._forms.held_as(row)

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return every_page(self.page, self._forms.most_rows)

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        if not self._forms.spells_keys:
            yield from self.rows()
            return
        for condition in lookup.among(self._model, list(map(self._forms.as_written, keys))):
            sql = f"{lookup.selecting(self._name, self._model)} WHERE {condition}"
            yield from map(self._row, self._reader.frontend.rows(sql, quotable=False))

    def page(self, place: str, rows: int) -> Page:
        start, limit = msgspec.json.decode(place) if place else None, min(rows, self._forms.most_rows)
        found, last = lookup.page(self._reader.frontend, self._name, self._model, start, limit)
        return Page(map(self._row, found), msgspec.json.encode(last).decode() if last else None)

    def _row(self, texts: Sequence[Any]) -> Row:
        model = self._model
        row = self._forms.read_as(map(_decoded, model.table.columns, texts))
        if model.surrogate and self._forms.spells_keys and texts[-1] != self._surrogate(row):
            return self._forms.misplaced(row)
        return row

    def _surrogate(self, row: Row) -> str | None:
        """Return the hash of the row's key, or None for a key that the writer cannot have written."""
        with suppress(TypeError, ValueError, ArithmeticError, AttributeError):
            key = self._forms.as_written(self._forms.key_of(row))
            return surrogate_of(tuple(map(self._model.spelled, self._model.table.key_columns, key)))
        return None


def _decoded(column: Column, text: Any) -> Any:
    if text is not None and column.type.kind in BINARY:
        with suppress(ValueError):
            return b64decode(text, validate=True)
    return text
