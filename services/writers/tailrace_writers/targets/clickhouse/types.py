"""A source's types and values in ClickHouse, and the checks for what it would change without a word."""

import re
import struct
from datetime import date
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from tailrace.model.table import DATES
from tailrace_writers.api import Column, Kind, RefusedRow, Table, Type
from tailrace_writers.api.arrow import arrow_type
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.names import literal

MOST_DIGITS = 76
Years = tuple[int, int]

_MOMENT = "DateTime64(6, 'UTC')"
_FIXED = {
    Kind.BOOLEAN: "Bool",
    Kind.FLOAT: "Float32",
    Kind.DOUBLE: "Float64",
    Kind.BIT: "UInt64",
    Kind.YEAR: "Int16",
    Kind.DATE: "Date32",
    Kind.DATETIME: _MOMENT,
    Kind.TIMESTAMP: _MOMENT,
    Kind.TIME: "Int64",  # microseconds
}
_EVERY_YEAR, _OLDER_YEARS = (1, 9999), (1900, 2299)


def bare_type(type: Type) -> str:
    """Return the type as the server prints it."""
    if type.kind is Kind.INTEGER:
        return f"{'U' * type.unsigned}Int{32 if type.size == 3 else 8 * type.size}"
    if type.kind is Kind.DECIMAL:
        return f"Decimal({type.size}, {type.scale})"
    return _FIXED.get(type.kind, "String")


def column_type(table: Table, column: Column, zero_dates: str, *, nullable: bool = False) -> str:
    nulled = zero_dates == "null" and column.type.kind in DATES
    type = bare_type(column.type)
    if column.id not in table.key and (column.nullable or nulled or nullable):
        type = f"Nullable({type})"
    return f"LowCardinality({type})" if column.type.kind is Kind.ENUM else type


def unwrapped(type: str) -> str:
    while found := re.fullmatch(r"(?:Nullable|LowCardinality)\((.*)\)", type):
        type = found[1]
    return type


def is_nullable(type: str) -> bool:
    return "Nullable(" in type


def widens(was: Type, now: Type) -> bool:
    """Whether the server's conversion of every stored value gives what the source now has."""
    if was.kind is now.kind is Kind.INTEGER:
        return bare_type(was) == bare_type(now) or (now.size > was.size and was.unsigned >= now.unsigned)
    if was.kind is now.kind is Kind.DECIMAL:
        return now.scale >= was.scale and now.size - now.scale >= was.size - was.scale
    alike = (bare_type(was), arrow_type(was)) == (bare_type(now), arrow_type(now))
    return alike and (was.kind is now.kind or not {Kind.JSON, Kind.NUMBER} & {was.kind, now.kind})


def years_of(client: Client) -> Years:
    """Return the years that the server keeps. Older versions clamp a date outside 1900 to 2299."""
    first, last = "0001-01-01 00:00:00.000000", "9999-12-31 23:59:59.999999"
    tests = [f"toString(toDate32OrNull('{text[:10]}')) = '{text[:10]}'" for text in (first, last)]
    tests += [f"toString(toDateTime64OrNull('{text}', 6, 'UTC')) = '{text}'" for text in (first, last)]
    return _EVERY_YEAR if all(client.rows(f"SELECT {', '.join(tests)}")[0]) else _OLDER_YEARS


def outside(values: Any, years: Years) -> Any:
    """Return which of these dates or moments are outside the years. A NULL gives NULL."""
    first, last = ((day - date(1970, 1, 1)).days for day in (date(years[0], 1, 1), date(years[1], 12, 31)))
    in_days = pa.types.is_date32(values.type)
    counts, unit = values.cast(pa.int32() if in_days else pa.int64()), 1 if in_days else 86_400_000_000
    return pc.or_(pc.less(counts, first * unit), pc.greater_equal(counts, (last + 1) * unit))


def as_sent(values: Any) -> Any:
    """Return an array of `arrow_type` as the server takes it."""
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us", "UTC"))
    return values.cast(pa.int64()) if pa.types.is_duration(values.type) else values


def constant(column: Column, values: Any) -> str:
    """Return the SQL for the first value of an array. It depends on no setting, and on no parser's rounding."""
    type, values = bare_type(column.type), as_sent(values)
    if pa.types.is_timestamp(values.type):
        return f"fromUnixTimestamp64Micro(toInt64({values[0].value}), 'UTC')"
    value = values[0].as_py()
    if isinstance(value, float):
        return f"reinterpretAs{type}(unhex('{struct.pack('<f' if type == 'Float32' else '<d', value).hex()}'))"
    if isinstance(value, str | bytes):
        return f"unhex('{(value.encode() if isinstance(value, str) else value).hex()}')"
    text = f"{value:f}" if column.type.kind is Kind.DECIMAL else str(value).lower()
    return f"CAST({literal(text)}, {literal(type)})"


def storable_keys(keys: Any, years: Years) -> Any:
    """Leave out the keys that no row can have. The server would clamp them to another row's."""
    keys = keys.drop_null()
    for place, type in enumerate(keys.schema.types):
        if pa.types.is_date32(type) or pa.types.is_timestamp(type):
            keys = keys.filter(pc.invert(outside(keys.column(place), years)))
    return keys


def check_values(column: Column, values: Any, stored_type: str, years: Years) -> None:
    """Raise RefusedRow if the server would store another value in place of one of these."""
    if values.null_count and not is_nullable(stored_type):
        what = "NULL, or a zero or impossible date" if column.type.kind in DATES else "NULL"
        raise RefusedRow("target", f"{column.name} holds {what}, which its column cannot", "correct it in the source")
    if column.type.kind in DATES and pc.any(outside(values, years)).as_py():
        cause = f"{column.name} holds a date outside this ClickHouse's years, {years[0]} to {years[1]}"
        remedy = "correct it in the source, make the column text by a `types` rule, or upgrade ClickHouse"
        raise RefusedRow("target", cause, remedy)
