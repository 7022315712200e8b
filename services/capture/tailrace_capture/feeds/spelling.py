"""One version of a table, as it turns a message's fields into rows."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tailrace.decimals import Misfit
from tailrace.rules import TargetRule
from tailrace.shaping.treatments import round_digits
from tailrace.table import Column, Kind
from tailrace_capture.feeds.conversion import Conversion, text_of
from tailrace_capture.feeds.said import UNCHANGED, Image, Number
from tailrace_capture.kernel.cells import RowEncoder
from tailrace_capture.kernel.charset import Charset
from tailrace_capture.kernel.events import Row
from tailrace_capture.rulebook import Ruling

NULL = b"\0"
UNICODE = defaultdict[str, Charset](lambda: Charset("utf8mb4", 4))  # a feed's text is that, whatever its column's


class Spelling:
    """`rules` are those of all the targets. A value is rounded here only where they agree."""

    def __init__(self, ruling: Ruling, conversion: Conversion, rules: Iterable[TargetRule]) -> None:
        self.table = table = ruling.keyed
        self.key = [table.positions[column] for column in table.key]
        self.misfits: dict[Column, tuple[str, Any]] = {}  # of the last row: the cause, and the value
        self.unchanged = False  # it had a value that the feed did not have at hand
        self.absent: Row = [None] * len(table.columns)
        self.nulls: Row = [NULL] * len(table.columns)
        self._ruling, self._conversion, self._rules = ruling, conversion, list(rules)
        self.defaults: Row = list(map(self._default, table.columns))
        self._encoder = RowEncoder(table, Number, self._convert)

    def row(self, image: Image, blank: Row) -> Row | None:
        """None if a field has no column."""
        if (row := self._encoder.encode(image, blank)) is None:
            found = {name: self.table.positions[column.id] for name in image if (column := self.table.find(name))}
            self._encoder.places.update(found)
            return self._encoder.encode(image, blank)
        return row

    def problem(self, op: int) -> tuple[str, bytes]:
        """The cause, and what a writer needs to round a number after all."""
        (column, (cause, _)), hidden = next(iter(self.misfits.items())), self._ruling.hidden
        numbers = {
            c.id: text_of(value) if c.type.kind is Kind.DECIMAL and c.id not in hidden else None
            for c, (_, value) in self.misfits.items()
        }
        sizes = f"({column.type.size},{column.type.scale})" if column.type.kind is Kind.DECIMAL else ""
        said = f"a value of {column.name}, which is {column.type.kind.upper()}{sizes}, {cause}"
        return said, json.dumps({"op": op, "misfits": numbers}).encode()

    def _convert(self, place: int, value: Any) -> bytes | None:
        column = self.table.columns[place]
        if value is UNCHANGED:
            self.unchanged = True
            return None
        try:
            return self._conversion.avro(column, value, in_key=place in self.key, round_to=self._rounding(column))
        except Misfit as misfit:
            if column.id not in self._ruling.published.positions and not self._is_read(column):
                return NULL
            self.misfits[column] = str(misfit), value
            return None

    def _is_read(self, column: Column) -> bool:
        return self._ruling.shape is not None and column.id in self._ruling.shape.filtered_by

    def _rounding(self, column: Column) -> int | None:
        if column.type.kind is not Kind.DECIMAL or column.id in self.table.key:
            return None
        digits = {round_digits(column, rule) for rule in self._rules}
        return digits.pop() if len(digits) == 1 else None

    def _default(self, column: Column) -> bytes:
        try:
            return self._conversion.avro(column, column.default) if not column.nullable else NULL
        except Misfit:
            return NULL
