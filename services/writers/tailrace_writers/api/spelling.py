"""Converts values to JSON without loss, and handles the values that few targets can hold."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from math import isfinite, isnan
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from tailrace.errors import RefusedRow
from tailrace.model.table import BINARY, Column, Kind
from tailrace.wire.constants import constant_value
from tailrace.wire.values import RawText, parse_time, time_text
from tailrace_writers.kernel.codecs import unstorable

Convert = Callable[[Any], Any]
Irregular = Callable[[Column, RawText | str], Any]
# YAML reads a bare null as None.
ZeroDates = Annotated[Literal["hold", "null"], BeforeValidator(lambda choice: choice or "null")]

_FLOATS = (Kind.FLOAT, Kind.DOUBLE)


def as_json(column: Column) -> Convert | None:
    """Return a `convert` that gives numbers, booleans and text. Decimals are text, times ISO 8601, and bytes base64.

    JSON has no number for a float's NaN and infinities, so they are the text "NaN", "Infinity" and "-Infinity".
    """
    if column.type.kind in _FLOATS and column.type.native:  # no other source has such floats
        return float_as_json
    return _AS_JSON.get(column.type.kind)


def float_as_json(number: float) -> float | str:
    return number if isfinite(number) else "NaN" if isnan(number) else "Infinity" if number > 0 else "-Infinity"


def refusing_floats(column: Column, *, infinities: bool = True) -> Convert:
    """Return a `convert` for a target that has no NaN, and perhaps no infinities, and might store NULL instead."""

    def convert(number: float) -> float:
        if isnan(number) or (infinities and not isfinite(number)):
            raise unstorable(column, f"{'an infinity or ' * infinities}NaN, which this target cannot store")
        return number

    return convert


def from_json(column: Column, value: Any) -> Any:
    """Convert a value back, as the inverse of `as_json`."""
    parse = _FROM_JSON.get(column.type.kind)
    return parse(value) if parse and value is not None else value


def refuse_irregular(column: Column, value: RawText | str) -> str:
    """Refuse what is not Unicode or a real date. Pass it as `irregular` for a target that can hold nothing else."""
    if isinstance(value, str):
        remedy = "correct it in the source, or leave the column out"
        raise RefusedRow("target", f"{column.name} holds {_irregular_date(column)}", remedy)
    if value.text is None:
        raise RefusedRow("target", f"{column.name} holds bytes that are not text", "correct it in the source")
    return value.text


def text_or_none(column: Column, value: RawText | str) -> str | None:
    """The `irregular` for keys that are to be deleted. It gives None for one that no row in the target can have."""
    return value.text if isinstance(value, RawText) else None


def _irregular_date(column: Column) -> str:
    return "a date outside the years 1 to 9999" if column.type.native else "a zero or impossible date"


def irregular_for(zero_dates: ZeroDates) -> Irregular:
    """Return the `irregular` for a writer that has the option `zero_dates`."""
    return _hold_zero_dates if zero_dates == "hold" else _null_zero_dates


def _hold_zero_dates(column: Column, value: RawText | str) -> str:
    if isinstance(value, str):
        remedy = "correct it in the source, or set this target's option zero_dates: null"
        raise RefusedRow("target", f"{column.name} holds {_irregular_date(column)}", remedy)
    return refuse_irregular(column, value)


def _null_zero_dates(column: Column, value: RawText | str) -> str | None:
    return None if isinstance(value, str) else refuse_irregular(column, value)


def fill_of(column: Column) -> Any:
    """Return the value that existing rows got when the column was added. A zero date stays text."""
    return None if column.fill is None else constant_value(column.fill, column.type)


_AS_JSON: dict[Kind, Convert] = {
    Kind.DECIMAL: "{:f}".format,
    Kind.NUMBER: str,
    Kind.DATE: date.isoformat,
    Kind.DATETIME: datetime.isoformat,
    Kind.TIMESTAMP: lambda moment: moment.isoformat().replace("+00:00", "Z"),
    Kind.TIME: time_text,
    **dict.fromkeys(BINARY, lambda data: b64encode(data).decode()),
}
_FROM_JSON: dict[Kind, Convert] = {
    **dict.fromkeys((Kind.DECIMAL, Kind.NUMBER), Decimal),
    **dict.fromkeys((Kind.DATETIME, Kind.TIMESTAMP), datetime.fromisoformat),
    **dict.fromkeys(BINARY, b64decode),
    **dict.fromkeys(_FLOATS, float),
    Kind.DATE: date.fromisoformat,
    Kind.TIME: parse_time,
}
