"""Finds the rows that a target has under some keys."""

from collections.abc import Sequence
from typing import Any

from tailrace.model.table import Table, TableName
from tailrace_writers.api.writer import Writer

Row = tuple[Any, ...]


def rows_at(writer: Writer, name: TableName, table: Table, keys: Sequence[Row]) -> list[Row | None]:
    """Return each key's row, live or not, or None. The target may have a key in another case or without its padding."""
    places = [table.positions[id] for id in table.key]
    found = {tuple(row[place] for place in places): row for row in (writer.read(name, table, keys) if keys else ())}
    loosely = {loose(key): found[key] for key in found.keys() - set(keys)}
    return [found.get(key) or (loosely.get(loose(key)) if loosely else None) for key in keys]


def loose(key: Row) -> Row:
    return tuple(part.rstrip(" ").casefold() if isinstance(part, str) else part for part in key)
