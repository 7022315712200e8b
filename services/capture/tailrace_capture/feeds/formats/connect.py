"""Kafka Connect's schemas, which hold the scales and units that Debezium's values lack."""

from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec

from tailrace.table import TableName
from tailrace_capture.feeds.said import UNCHANGED, Image, Malformed, Number, decode, decoder

_PRIMITIVES = {"int8": "tinyint", "int16": "smallint", "int32": "int", "int64": "bigint", "boolean": "boolean"}
_PRIMITIVES |= {"float": "float", "float32": "float", "double": "double", "float64": "double", "string": "longtext"}
_NAMED = {"Json": "json", "Year": "year", "ZonedTimestamp": "timestamp(6)", "Uuid": "char(36)"}
_NAMED |= {"IsoDate": "date", "IsoTimestamp": "datetime(6)"}
_NANOSECONDS = {"Time": 10**6, "MicroTime": 1000, "NanoTime": 1, "Timestamp": 10**6, "MicroTimestamp": 1000}
_NANOSECONDS |= {"NanoTimestamp": 1}
_EPOCH = datetime(1970, 1, 1)

Reader = Callable[[Any], Any]


class _Field(msgspec.Struct):
    type: str
    name: str = ""
    field: str = ""
    parameters: dict[str, str] = {}
    fields: "list[_Field]" = []


_DECODER = decoder(_Field | None)


@dataclass(frozen=True)
class RowSchema:
    types: dict[str, str]
    readers: dict[str, Reader]

    def plain(self, image: Image, name: TableName) -> Image:
        for column, read in self.readers.items():
            if (value := image.get(column)) is not None and value is not UNCHANGED:
                try:
                    image[column] = read(value)
                except (ValueError, TypeError, ArithmeticError, KeyError):
                    raise Malformed(f"the value of {column} is not what its schema says", name) from None
        return image


@lru_cache(maxsize=1024)
def row_schema(text: bytes) -> RowSchema | None:
    envelope = decode(_DECODER, text)
    row = next((each for each in envelope.fields if each.field in ("before", "after")), None) if envelope else None
    if row is None:
        return None
    columns = {each.field: _column(each) for each in row.fields}
    types = {column: type for column, (type, _) in columns.items()}
    return RowSchema(types, {column: read for column, (_, read) in columns.items() if read})


def _column(field: _Field) -> tuple[str, Reader | None]:
    name, parameters = field.name.rpartition(".")[2], field.parameters
    if name == "Decimal":
        scale, digits = (_count(parameters.get(each, "0")) for each in ("scale", "connect.decimal.precision"))
        fits = 0 <= scale <= min(digits, 30) and 0 < digits <= 65
        return f"decimal({digits},{scale})" if fits else "number", partial(read_decimal, scale=scale)
    if name == "VariableScaleDecimal":
        return "number", lambda value: read_decimal(value["value"], value["scale"])
    if name == "Date":
        return "date", lambda days: date(1970, 1, 1) + timedelta(days=days)
    if name in _NANOSECONDS:
        moment, digits = name.endswith("Timestamp"), 3 if _NANOSECONDS[name] == 10**6 else 6
        return f"{'datetime' if moment else 'time'}({digits})", partial(_moment, unit=_NANOSECONDS[name], dated=moment)
    if name == "Bits":
        return f"bit({min(64, _count(parameters.get('length', '64')))})", lambda text: int.from_bytes(
            _bytes(text), "little"
        )
    if name in ("Geometry", "Point", "Geography"):
        return "longblob", lambda value: (value.get("srid") or 0).to_bytes(4, "little") + _bytes(value["wkb"])
    if field.type == "bytes":
        return "longblob", _bytes
    return _NAMED.get(name) or _PRIMITIVES.get(field.type, "json"), None


def _count(text: str) -> int:
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 6 else 0


def _bytes(text: str) -> bytes:
    return b64decode(text, validate=True)


def read_decimal(value: str | int, scale: int) -> Number | int:
    """The converter's NUMERIC format writes plain numbers, even under a schema of bytes."""
    if isinstance(value, Number | int):
        return value
    return Number(f"{Decimal(f'{int.from_bytes(_bytes(value), signed=True)}E{-scale}'):f}" if abs(scale) < 1000 else "")


def _moment(count: int, unit: int, dated: bool) -> datetime | timedelta | str:
    """Nanoseconds stay in the text, for the column to refuse."""
    microseconds, rest = divmod(count * unit, 1000)
    span = timedelta(microseconds=microseconds)
    if rest:
        return f"{_EPOCH + span:{'%Y-%m-%d ' * dated}%H:%M:%S.%f}{rest:03}"
    return _EPOCH + span if dated else span
