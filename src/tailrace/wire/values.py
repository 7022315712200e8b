"""Single values as Python objects, for the rare events that are not folded.

Integers, years and bits are `int`; decimals are `Decimal`; a TIME is a `timedelta`; a TIMESTAMP is in UTC and says so.
A zero or impossible date is MySQL's text, and text that Unicode cannot spell is a `RawText`.
"""

from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from io import BytesIO
from typing import Any, NamedTuple

from fastavro.io.binary_encoder import BinaryEncoder

from tailrace.errors import Corrupt
from tailrace.model.table import BINARY, TEXTUAL, Column, Kind, Table
from tailrace.wire.envelope import UNREADABLE, Envelope, decoder
from tailrace.wire.events import is_decimal

Image = dict[int, Any]

_NULL, _VALUE, _RAW = range(3)
_EXACT = Context(prec=MAX_PREC)
_MICROSECOND = timedelta(microseconds=1)
# Each temporal kind's origin and unit.
SCALES: dict[Kind, tuple[Any, timedelta]] = {
    Kind.DATE: (date(1970, 1, 1), timedelta(days=1)),
    Kind.DATETIME: (datetime(1970, 1, 1), _MICROSECOND),
    Kind.TIMESTAMP: (datetime(1970, 1, 1, tzinfo=UTC), _MICROSECOND),
    Kind.TIME: (timedelta(0), _MICROSECOND),
}


class RawText(NamedTuple):
    data: bytes
    text: str | None


_NAN = RawText(b"NaN", None)


def decode(column: Column, data: bytes) -> Any:
    """Decode one column's Avro bytes: its union branch and its value."""
    try:
        return _read(decoder(data), column)
    except UNREADABLE:
        raise Corrupt() from None


def decode_event(table: Table, value: bytes) -> tuple[Image | None, Image | None]:
    """Return a Kafka value's before and after images, by column id and without the absent columns."""
    envelope = Envelope.of(value)
    avro = decoder(value[envelope.images :])
    try:
        return _read_image(avro, table, envelope.absent_before), _read_image(avro, table, envelope.absent_after)
    except UNREADABLE:
        raise Corrupt() from None


def encode(columns: Iterable[Column], values: Iterable[Any]) -> bytes:
    """Return the Avro row that holds these values."""
    out = BytesIO()
    avro: Any = BinaryEncoder(out)  # type: ignore[no-untyped-call]
    for column, value in zip(columns, values, strict=True):
        _write(avro, column, value)
    return out.getvalue()


def number_text(column: Column, number: Decimal) -> str:
    """Return a NUMBER as rows spell it. `str` would give a small one an exponent."""
    return f"{number:f}" if column.type.native or abs(number.adjusted()) < 100 else str(number)


def time_text(span: timedelta) -> str:
    """Return a TIME as MySQL prints it."""
    seconds, micros = divmod(abs(span) // timedelta(microseconds=1), 10**6)
    clock = f"{'-' * (span < timedelta())}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{micros:06}" if micros else clock


def parse_time(text: str) -> timedelta:
    hours, minutes, seconds = text.removeprefix("-").split(":")
    span = timedelta(hours=int(hours), minutes=int(minutes), microseconds=int(Decimal(seconds) * 10**6))
    return -span if text.startswith("-") else span


def _read_image(avro: Any, table: Table, absent: int) -> Image | None:
    if not avro.read_long():
        return None
    values = [_read(avro, column) for column in table.columns]
    return {column.id: values[place] for place, column in enumerate(table.columns) if not absent >> place & 1}


def _read(avro: Any, column: Column) -> Any:
    branch, kind = avro.read_long(), column.type.kind
    if branch == _NULL:
        return None
    if branch == _RAW and kind in TEXTUAL:
        return RawText(avro.read_bytes(), avro.read_utf8() if avro.read_long() else None)
    if branch == _RAW and kind is Kind.DECIMAL and (avro.read_bytes(), avro.read_long()) == (_NAN.data, 0):
        return Decimal("NaN")
    if branch == _RAW and kind in SCALES:
        return avro.read_utf8()
    if branch != _VALUE:
        raise Corrupt()
    if is_decimal(column.type):
        unscaled = int.from_bytes(avro.read_bytes(), signed=True)
        return Decimal(unscaled).scaleb(-column.type.scale, _EXACT) if kind is Kind.DECIMAL else unscaled
    if kind in SCALES:
        origin, unit = SCALES[kind]
        return origin + unit * avro.read_long()
    match kind:
        case Kind.INTEGER | Kind.YEAR:
            return avro.read_long()
        case Kind.BOOLEAN:
            return avro.read_boolean()
        case Kind.FLOAT:
            return avro.read_float()
        case Kind.DOUBLE:
            return avro.read_double()
        case Kind.BIT:
            return int.from_bytes(avro.read_bytes())
        case Kind.NUMBER:
            return Decimal(avro.read_utf8())
    return avro.read_bytes() if kind in BINARY else avro.read_utf8()


def _write(avro: Any, column: Column, value: Any) -> None:
    kind = column.type.kind
    if kind is Kind.DECIMAL and isinstance(value, Decimal) and value.is_nan():
        value = _NAN
    raw = isinstance(value, RawText) or (kind in SCALES and isinstance(value, str))
    avro.write_long(_NULL if value is None else _RAW if raw else _VALUE)
    if value is None:
        return
    if isinstance(value, RawText):
        avro.write_bytes(value.data)
        avro.write_long(int(value.text is not None))
        if value.text is not None:
            avro.write_utf8(value.text)
    elif is_decimal(column.type):
        unscaled = int(Decimal(value).scaleb(column.type.scale, _EXACT))
        avro.write_bytes(unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True))  # as keys are
    elif kind in SCALES and not raw:
        origin, unit = SCALES[kind]
        avro.write_long((value - origin) // unit)
    elif kind in (Kind.INTEGER, Kind.YEAR):
        avro.write_long(value)
    elif kind is Kind.BOOLEAN:
        avro.write_boolean(value)
    elif kind is Kind.FLOAT:
        avro.write_float(value)
    elif kind is Kind.DOUBLE:
        avro.write_double(value)
    elif kind is Kind.BIT:
        avro.write_bytes(value.to_bytes((column.type.size + 7) // 8))
    elif kind in BINARY:
        avro.write_bytes(value)
    else:
        avro.write_utf8(number_text(column, value) if isinstance(value, Decimal) else str(value))
