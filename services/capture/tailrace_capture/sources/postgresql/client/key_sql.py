"""Conditions on a table's key. Only the server compares keys, by the operators of their own types."""

from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal
from typing import Any

from tailrace.model.table import Column, Kind, Table, double_quoted
from tailrace.wire.values import time_text
from tailrace_capture.copying.reader import Key
from tailrace_capture.sources.postgresql.catalog.description import BUILT_IN, Description
from tailrace_capture.sources.postgresql.client.connection import literal


def key_literal(column: Column, value: Any) -> str:
    """Return a constant that takes its type from the column that it is compared with."""
    if column.type.kind is Kind.INTEGER:
        return str(int(value))
    if isinstance(value, bytes):
        return f"'\\x{value.hex()}'"
    if isinstance(value, timedelta):
        return literal(time_text(value))
    return literal(f"{value:f}" if isinstance(value, Decimal) else str(value))


class KeyOrder:
    def __init__(self, table: Table, description: Description) -> None:
        self._names = [double_quoted(column.name) for column in table.key_columns]
        self._homes = [description.by_number[id].operators if id in description.by_number else "" for id in table.key]
        index = table.key_index
        self.is_walkable = index is not None and all(self._homes) and not any(p.descending for p in index.parts)

    def order(self, direction: str = "ASC") -> str:
        return ", ".join(f"{name} {direction}" for name in self._names)

    def within(self, low: Key | None, high: Key | None) -> str:
        bounds = [self._beyond(key, sign) for key, sign in ((low, ">"), (high, "<=")) if key]
        return " AND ".join(bounds) or "TRUE"

    def among(self, keys: Iterable[Key]) -> str:
        if self._homes == [BUILT_IN]:
            return f"{self._names[0]} IN ({', '.join(key[0] for key in keys) or 'NULL'})"
        matches = (" AND ".join(self._test(place, "=", value) for place, value in enumerate(key)) for key in keys)
        return f"({' OR '.join(matches) or 'FALSE'})"

    def _beyond(self, key: Key, sign: str) -> str:
        """A comparison of rows uses the whole index, but takes all of its operators from one schema."""
        if set(self._homes) == {BUILT_IN}:
            return f"({', '.join(self._names)}) {sign} ({', '.join(key)})"
        condition = self._test(len(key) - 1, sign, key[-1])
        for place in reversed(range(len(key) - 1)):
            reaching, past = (self._test(place, each, key[place]) for each in (f"{sign[0]}=", sign[0]))
            condition = f"{reaching} AND ({past} OR {condition})"
        return condition

    def _test(self, place: int, sign: str, value: str) -> str:
        name, home = self._names[place], self._homes[place]
        return f"{name} OPERATOR({double_quoted(home)}.{sign}) {value}" if home else f"concat({name}) {sign} {value}"
