"""Reads a SQLAlchemy target."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from tailrace.compare.readers import WHOLE, Expected, Key, Page, Row, Span
from tailrace_writers.api.column_case import as_stored
from tailrace_writers.api.row_forms import RowForms, every_page
from tailrace_writers.targets.anysql import lookup
from tailrace_writers.targets.anysql.definition import difference
from tailrace_writers.targets.anysql.link import Link
from tailrace_writers.targets.anysql.model import AnySQLOptions, Model

# The types in a page's place that JSON lacks, each with its way back from text.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "bytes": bytes.fromhex,
    "Decimal": Decimal,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


class AnySQLReader:
    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url = url
        self.options = AnySQLOptions.model_validate(options)

    @cached_property
    def link(self) -> Link:
        return Link(self._url)

    def open(self, expected: Expected) -> "AnySQLRows":
        expected = as_stored(expected)
        model = Model(expected.name, expected.table, self.link.dialect, self.options)
        with self.link.reading() as connection:
            if missing := difference(connection, expected.name, model):
                raise missing
        return AnySQLRows(self, model)

    def close(self) -> None:
        if link := self.__dict__.pop("link", None):
            link.close()


class AnySQLRows:
    def __init__(self, reader: AnySQLReader, model: Model) -> None:
        self._reader, self._model, dialect = reader, model, reader.link.dialect.name
        self._forms = RowForms(model.table, reader.options.zero_dates)
        self._empty_is_null = dialect == "oracle" and reader.options.empty_text == "null"
        # A column in SQLite can hold anything, on which its type's conversion would fail.
        self._selected = tuple(
            sa.type_coerce(column, sa.types.NULLTYPE) if dialect == "sqlite" else column
            for column in model.columns.values()
        )
        self.pageable = self._forms.spells_keys

    def held_as(self, row: Row) -> Row:
        held = self._forms.held_as(row)
        return tuple(None if value in ("", b"") else value for value in held) if self._empty_is_null else held

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        if self._model.table.key:
            return every_page(self.page, self._forms.most_rows)
        return self._stream(sa.select(*self._selected))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        if not self._forms.spells_keys:
            yield from self.rows()
            return
        if self._reader.link.dialect.name == "postgresql":  # it has no NUL in text, and its driver sends none
            keys = [key for key in keys if not any("\0" in value for value in key if isinstance(value, str))]
        for among in lookup.among(self._model.key, list(map(self._in_target, keys))):
            yield from self._stream(sa.select(*self._selected).where(among))

    def _in_target(self, key: Key) -> Key:
        converts = (self._model.types[id].to for id in self._model.table.key)
        return tuple(
            to(value) if to else value for to, value in zip(converts, self._forms.as_written(key), strict=True)
        )

    def page(self, place: str, rows: int) -> Page:
        limit = min(rows, self._forms.most_rows)
        select = sa.select(*self._selected).order_by(*self._model.key).limit(limit)
        if place:
            select = select.where(lookup.after(self._forms.key_of(self._selected), _key_at(place)))
        with self._reader.link.reading(rows=True) as connection:
            found = [tuple(row) for row in connection.execute(select)]
        following = _place_of(self._forms.key_of(found[-1])) if len(found) == limit else None
        return Page(map(self._forms.read_as, found), following)

    def _stream(self, select: Any) -> Iterator[Row]:
        with self._reader.link.reading(rows=True) as connection:
            result = connection.execute(select.execution_options(yield_per=self._forms.most_rows))
            yield from map(self._forms.read_as, result)


def _place_of(key: Key) -> str:
    def tagged(value: Any) -> list[str]:
        return ["bytes", value.hex()] if isinstance(value, bytes | memoryview) else [type(value).__name__, str(value)]

    return json.dumps(key, default=tagged)


def _key_at(place: str) -> Key:
    return tuple(_PARSERS[part[0]](part[1]) if isinstance(part, list) else part for part in json.loads(place))
