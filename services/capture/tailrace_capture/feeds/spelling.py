"""One version of a table, as it turns a message's fields into rows."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tailrace.decimals import Misfit
from tailrace.events import Op
from tailrace.rules import TargetRule
from tailrace.shaping.treatments import round_digits
from tailrace.table import Column, Kind
from tailrace_capture.feeds.conversion import Conversion, text_of
from tailrace_capture.feeds.said import UNCHANGED, Image, Number, Said
from tailrace_capture.kernel.cells import RowEncoder
from tailrace_capture.kernel.charset import Charset
from tailrace_capture.kernel.events import Row
from tailrace_capture.rulebook import Ruling

_INSERT, _UPDATE, _DELETE = int(Op.INSERT), int(Op.UPDATE), int(Op.DELETE)
NULL = b"\0"
UNICODE = defaultdict[str, Charset](lambda: Charset("utf8mb4", 4))  # a feed's text is that, whatever its column's


class Spelling:
    """`rules` are those of all the targets. A value is rounded here only where they agree."""

    def __init__(
        self, ruling: Ruling, conversion: Conversion, rules: Iterable[TargetRule], format: str | None = None
    ) -> None:
        self.table = table = ruling.keyed
        self.key = [table.positions[column] for column in table.key]
        self.misfits: dict[Column, tuple[str, Any]] = {}  # of the last row: the cause, and the value
        self.unchanged = False  # it had a value that the feed did not have at hand
        self._nulls = format == "maxwell" or (format != "ogg" and not self.key)  # what is absent is NULL
        self._absent: Row = [None] * len(table.columns)
        self._blank: Row = [NULL] * len(table.columns) if self._nulls else self._absent
        self._ruling, self._conversion, self._rules = ruling, conversion, list(rules)
        self.defaults: Row = list(map(self._default, table.columns))
        self._encoder = RowEncoder(table, Number, self._convert)

    def images(self, said: Said, *, fed: bool = True) -> tuple[Row | None, Row | None] | None:
        """Before and after. None if a field has no column. A repair's delete is not `fed`, and has only a key."""
        op, before, after, blank = said.op, None, None, self._blank if fed else self._absent
        if said.before and op != _INSERT and (before := self.row(said.before, blank)) is None:
            return None
        if self.misfits or self.unchanged:
            self.misfits, self.unchanged = {}, False
        if op != _DELETE and said.after is not None:
            blank = self.defaults if op != _UPDATE else blank if self._nulls else before or blank
            if (after := self.row(said.after, blank)) is None:
                return None
            for place in self.key if before else ():  # a before-image may have only the part of the key that changed
                if before and before[place] in (None, NULL):
                    before[place] = after[place]
        return before, after

    def row(self, image: Image, blank: Row) -> Row | None:
        """None if a field has no column of its own."""
        if (row := self._encoder.encode(image, blank)) is None:
            found = {name: self.table.positions[column.id] for name in image if (column := self.table.find(name))}
            if len(set(found.values())) < len(found):
                return None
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
