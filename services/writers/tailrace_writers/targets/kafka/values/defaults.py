"""Gives a column's default in the form that its field has."""

from datetime import date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from tailrace.model.table import DATES
from tailrace.wire.constants import constant_value
from tailrace.wire.events import is_decimal
from tailrace_writers.api import Column, Kind, RefusedRow
from tailrace_writers.targets.kafka.values.fields import Field, signed_bytes

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def default_of(column: Column, field: Field) -> Any:
    """Return the default, or None if the schema can have none. As in Debezium, CURRENT_TIMESTAMP is the epoch."""
    if column.type.native or column.type.kind in (Kind.GEOMETRY, Kind.VECTOR, Kind.NUMBER):
        return None
    value = 0 if column.default_now else _as_in_events(column)
    try:
        return field.convert(value) if field.convert and value is not None else value
    except RefusedRow:  # the field's type cannot hold it
        return None


def _as_in_events(column: Column) -> Any:
    type = column.type
    match value := None if column.default is None else constant_value(column.default, type):
        case str() if type.kind in DATES:  # a zero date
            return None
        case int() if type.kind is Kind.BIT:
            return value.to_bytes((type.size + 7) // 8)
        case int() | Decimal() if is_decimal(type):
            return signed_bytes(int(Decimal(value).scaleb(type.scale, Context(prec=MAX_PREC))))
        case datetime():
            return (value.replace(tzinfo=None) - _EPOCH) // _MICROSECOND
        case date():
            return (value - _EPOCH.date()).days
        case timedelta():
            return value // _MICROSECOND
    return value
