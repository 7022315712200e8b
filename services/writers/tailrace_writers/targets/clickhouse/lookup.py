"""Reads a table's rows: by their keys, in pages, or all at once."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from tailrace.compare.sql import beyond
from tailrace_writers.api import Column, Missing, RawText, Table
from tailrace_writers.api.arrow import arrow_array, arrow_type, python_rows
from tailrace_writers.targets.clickhouse.catalog import Found
from tailrace_writers.targets.clickhouse.client import KEYS, Client, Keys, from_stream, to_stream
from tailrace_writers.targets.clickhouse.layout import DELETED, VERSION
from tailrace_writers.targets.clickhouse.names import qualified, quoted
from tailrace_writers.targets.clickhouse.types import Years, as_sent, constant, storable_keys, unwrapped

Row = tuple[Any, ...]


class Lookup:
    def __init__(self, client: Client, found: Found, table: Table) -> None:
        self._client, self._found, self._table, self._layout = client, found, table, found.layout
        self._subject = f"a read of {found.name}"
        self._key = ", ".join(map(quoted, found.layout.key))

    def _among(self, keys: Any) -> Keys:
        structure = ", ".join(f"{quoted(name)} {unwrapped(self._found.types[name])}" for name in self._layout.key)
        return Keys(pa.table(list(map(as_sent, keys.columns)), self._layout.key), structure)

    def places(self, keys: Any) -> Any:
        """Return the sort key of each live row that has one of these keys, whatever the source has said of it."""
        order = ", ".join(map(quoted, self._layout.order))
        sql = (
            f"SELECT {order} FROM {qualified(self._layout.data)} WHERE ({self._key}) IN {KEYS} "
            f"GROUP BY {order} HAVING argMax({DELETED}, {VERSION}) = 0"
        )
        return self._client.arrow(self._layout.data, sql, self._subject, self._among(keys))

    def copies(self, rows: Any) -> Any:
        """Return the sort key of one live copy for each of these whole rows. This reads the whole table."""
        names, order = list(map(quoted, rows.column_names)), ", ".join(map(quoted, self._layout.order))
        types = (re.sub(r"^LowCardinality\((.*)\)$", r"\1", self._found.types[name]) for name in rows.column_names)
        text = f"toString(tuple({', '.join(names)}))"  # unlike the values, it is equal for NULL and NaN, and not for -0
        stored = (
            f"SELECT {order}, {text} AS _text, row_number() OVER (PARTITION BY _text) AS _copy "
            f"{self._layout.live_rows} AND _text IN (SELECT {text} FROM {KEYS})"
        )
        wanted = f"SELECT {text} AS _wanted, row_number() OVER (PARTITION BY _wanted) FROM {KEYS}"
        sql = f"SELECT {order} FROM ({stored}) WHERE (_text, _copy) IN ({wanted})"
        sent = Keys(rows, ", ".join(map("{} {}".format, names, types)))
        return self._client.arrow(self._layout.data, sql, self._subject, sent)

    def find(self, keys: Sequence[Row], years: Years) -> list[Row]:
        columns = enumerate(self._table.key_columns)
        arrays = [arrow_array(column, [_regular(column, key[place]) for key in keys]) for place, column in columns]
        if not len(wanted := storable_keys(pa.table(arrays, self._layout.key), years)):
            return []
        sql = f"SELECT {self._selected} {self._layout.live_rows} AND ({self._key}) IN {KEYS}"
        return self._rows(self._client.arrow(self._layout.data, sql, self._subject, self._among(wanted)))

    def every_row(self, at_once: int) -> Iterator[Row]:
        sql = f"SELECT {self._selected} {self._layout.live_rows}"
        for rows in self._client.batches(self._layout.data, sql, self._subject, at_once):
            yield from self._rows(rows)

    def page(self, place: str, limit: int) -> tuple[list[Row], str | None]:
        """Return the rows that follow a place, in the order of their keys, and the place of any further page."""
        after = ""
        if place:
            values = map(constant, self._table.key_columns, from_stream(b64decode(place)).columns)
            parts = [(quoted(name), False, value) for name, value in zip(self._layout.key, values, strict=True)]
            after = f" AND {beyond(parts, after=True)}"
        sql = f"SELECT {self._selected}, {self._key} {self._layout.live_rows}{after} ORDER BY {self._key} LIMIT {limit}"
        rows = self._client.arrow(self._layout.data, sql, self._subject)
        last = rows.select(range(len(self._table.columns), rows.num_columns)).slice(limit - 1)
        return self._rows(rows), b64encode(to_stream(last)).decode() if len(last) else None

    @property
    def _selected(self) -> str:
        terms = []
        for place, column in enumerate(self._table.columns):
            name, is_text = quoted(self._layout.columns[column.name]), pa.types.is_string(arrow_type(column.type))
            terms.append(f"{'toValidUTF8' * is_text}({name}) AS _tailrace_column_{place}")
        return ", ".join(terms)

    def _rows(self, rows: Any) -> list[Row]:
        columns = self._table.columns
        try:
            arrays = [values.cast(arrow_type(c.type)) for c, values in zip(columns, rows.columns, strict=False)]
            return list(python_rows(self._table, pa.table(arrays, [column.name for column in columns])))
        except (ValueError, OverflowError):
            raise Missing("target", f"{self._found.name} holds a value that the source's column cannot") from None


def _regular(column: Column, value: Any) -> Any:
    """Return a key's value as it was written, or None if no row here can have it."""
    if isinstance(value, RawText):
        return value.text
    return None if isinstance(value, str) and pa.types.is_temporal(arrow_type(column.type)) else value
