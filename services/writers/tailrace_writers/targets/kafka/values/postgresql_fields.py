"""Maps each column as Debezium's PostgreSQL connector does, and refuses the values that its mapping would lose."""

import re
import struct
from collections.abc import Callable
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from typing import Any, NamedTuple

from msgspec.json import encode

from tailrace.model.table import DATES, TEXTUAL
from tailrace_writers.api import Column, Convert, Kind, RefusedRow
from tailrace_writers.api.spelling import float_as_json
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.values import fields, printed
from tailrace_writers.targets.kafka.values.fields import Field, Schema, named
from tailrace_writers.targets.kafka.values.printed import DAY

_EXACT = Context(prec=MAX_PREC)
_MODIFIER = re.compile(r"\((\d+)(?:,(-?\d+))?\)")
_MONTH = DAY * 487 // 16  # Debezium's month has 30.4375 days
_INFINITIES = {"infinity": 9_223_372_036_825_200_000, "-infinity": -9_223_372_036_832_400_000}  # the JDBC driver's
_NOT_FINITE = {"NaN": "NAN", "Infinity": "POSITIVE_INFINITY", "-Infinity": "NEGATIVE_INFINITY"}
_INTEGERS = {"smallint": "int16", "integer": "int32", "bigint": "int64", "oid": "int64"}
_NAMED_TEXT = {"uuid": "Uuid", "json": "Json", "jsonb": "Json", "xml": "Xml", "tsvector": "Tsvector", "ltree": "Ltree"}
# Debezium has no arrays of other types, so those stay text.
_LISTED = re.compile(
    r"smallint|integer|bigint|oid|boolean|real|double precision|numeric|text|character( varying)?|bpchar|bytea|date"
    r"|time(stamp)? with(out)? time zone|uuid|jsonb?|inet|cidr|macaddr8?|(int[48]|num|date|ts|tstz)range"
)


class _Mapping(NamedTuple):
    schema: Schema
    from_text: Convert | None = None  # for a value as the server prints it
    from_avro: Convert | None = None  # for a type that has a kind of its own in the model


def field_of(column: Column, options: DebeziumOptions) -> Field:
    type = column.type
    if not type.native:  # a rule has made it
        return fields.field_of(column, options)
    mapping = _Mapper(column, options).mapping()
    if type.kind in TEXTUAL:
        return Field(mapping.schema, mapping.from_text)
    return Field(mapping.schema, mapping.from_avro, mapping.from_text if type.kind in DATES else None)


class _Mapper:
    def __init__(self, column: Column, options: DebeziumOptions) -> None:
        self._column, self._options = column, options
        declared = column.type.native.rpartition(".")[2]  # without an extension's schema
        found = _MODIFIER.search(declared)
        self._size = int(found[1]) if found else None
        self._scale = int(found[2] or 0) if found else 0
        self._digits = 6 if self._size is None else self._size  # of a second
        self._name = re.sub("^interval[a-z ]*", "interval", _MODIFIER.sub("", declared))

    def mapping(self) -> _Mapping:
        element = self._name.removesuffix("[]")
        if self._column.type.kind in TEXTUAL and self._name in self._options.text_types:
            return _Mapping({"type": "string"})
        if element == self._name:
            return self._scalar(element)
        return self._array(element) if _LISTED.fullmatch(element) else _Mapping({"type": "string"})

    def _scalar(self, name: str) -> _Mapping:
        if labels := self._column.type.labels:
            return _Mapping(named("string", "data.Enum", allowed=",".join(labels)))
        if name in _INTEGERS:
            return _Mapping({"type": _INTEGERS[name]}, int)
        if name in _NAMED_TEXT:
            return _Mapping(named("string", f"data.{_NAMED_TEXT[name]}"))
        match name:
            case "boolean":
                return _Mapping({"type": "boolean"}, "t".__eq__)
            case "real":
                return _Mapping({"type": "float"}, _float, lambda single: float_as_json(fields.shortest(single)))
            case "double precision":
                return _Mapping({"type": "double"}, _float, float_as_json)
            case "numeric" | "money":
                return self._numeric()
            case "bytea":
                return _Mapping({"type": "bytes"}, lambda text: bytes.fromhex(text[2:]))
            case "bit" | "bit varying" if self._size == 1:
                return _Mapping({"type": "boolean"}, self._bit)
            case "bit" | "bit varying":
                return _Mapping(named("bytes", "data.Bits", length=self._size or 2**31 - 1), self._bits)
            case "point":
                return _Mapping(fields.POINT, _point)
            case "hstore":
                return _Mapping(named("string", "data.Json"), lambda text: encode(printed.hstore(text)).decode())
        return self._temporal(name) or _Mapping({"type": "string"})

    def _temporal(self, name: str) -> _Mapping | None:
        coarse = self._digits <= 3
        in_unit: Convert = (lambda micros: micros // 1000) if coarse else int
        match name:
            case "date":
                return _Mapping(named("int32", "time.Date"), self._date)
            case "time without time zone":
                schema = named("int32", "time.Time") if coarse else named("int64", "time.MicroTime")
                return _Mapping(schema, lambda text: in_unit(printed.clock(text)), in_unit)
            case "timestamp without time zone":
                schema = named("int64", "time.Timestamp" if coarse else "time.MicroTimestamp")
                return _Mapping(schema, lambda text: in_unit(self._timestamp(text)), in_unit)
            case "timestamp with time zone":
                return _Mapping(named("string", "time.ZonedTimestamp"), self._printed_instant, self._instant)
            case "time with time zone":
                return _Mapping(named("string", "time.ZonedTime"), self._zoned_time)
            case "interval":
                return _Mapping(named("int64", "time.MicroDuration"), self._interval)
        return None

    def _array(self, name: str) -> _Mapping:
        schema, from_text, _ = self._scalar(name)
        optional = not self._column.type.labels

        def convert(text: str) -> list[Any]:
            elements, nested, rebased = printed.array(text)
            if nested or (not optional and None in elements):
                raise self._refusal("an array of several dimensions" if nested else "a NULL in an array of labels")
            if rebased:
                self._lose("an array's bounds")
            return [from_text(each) if from_text and each is not None else each for each in elements]

        return _Mapping({"type": "array", "items": schema | {"optional": optional}}, convert)

    def _numeric(self) -> _Mapping:
        type, scale = self._column.type, self._column.type.scale or self._scale
        schema: Schema
        from_number: Callable[[Decimal], Any]
        if self._options.decimals == "string":
            schema, from_number = {"type": "string"}, "{:f}".format
        elif self._name == "money" or (self._size and scale >= 0):
            schema, from_number = fields.decimal(self._size, scale).schema, partial(_unscaled, scale)
        else:
            schema, from_number = fields.VARIABLE_DECIMAL, _without_zeros

        def from_text(text: str) -> Any:
            if text not in _NOT_FINITE:
                return from_number(Decimal(text))
            if self._options.decimals == "string":
                return _NOT_FINITE[text]
            raise self._refusal("NaN or an infinity", "set this target's option decimals: string")

        def from_avro(data: bytes | Decimal) -> Any:
            if isinstance(data, Decimal):
                return from_text("NaN")
            if self._options.decimals == "precise":
                return data
            return from_number(Decimal(int.from_bytes(data, signed=True)).scaleb(-scale, _EXACT))

        return _Mapping(schema, from_text, from_avro if type.kind is Kind.DECIMAL else from_text)

    def _bit(self, text: str) -> bool:
        if not text:
            raise self._refusal("an empty bit string")
        return text == "1"

    def _bits(self, text: str) -> bytes:
        if self._name == "bit varying" and text.startswith("0"):
            self._lose("the zeros that a bit string begins with")
        number = int(text or "0", 2)
        return number.to_bytes((number.bit_length() + 7) // 8, "little")

    def _date(self, text: str) -> int:
        if text in _INFINITIES:
            raise self._refusal("an infinite date")
        return printed.moment(text) // DAY

    def _timestamp(self, text: str) -> int:
        if text in _INFINITIES:
            return _INFINITIES[text]
        if (micros := printed.moment(text)) >= _INFINITIES["infinity"]:
            raise self._refusal("a timestamp after the year 294246")
        return micros

    def _printed_instant(self, text: str) -> str:
        return text if text in _INFINITIES else self._instant(printed.moment(text))

    def _instant(self, micros: int) -> str:
        days, rest = divmod(micros, DAY)
        year, month, day = printed.civil(days)
        spelled = f"{year:04}" if 0 <= year <= 9999 else f"{year:+05}"
        return f"{spelled}-{month:02}-{day:02}T{_clock(rest)[: 9 + self._digits].removesuffix('.')}Z"

    def _zoned_time(self, text: str) -> str:
        time, offset = printed.zoned_clock(text)
        if offset or time == DAY:
            self._lose("a time's zone" if offset else "the difference between 24:00 and 00:00")
        return _clock((time - offset) % DAY).rstrip("0").removesuffix(".") + "Z"

    def _interval(self, text: str) -> int:
        if text not in _INFINITIES:
            months, days, micros = printed.interval(text)
            if abs(total := months * _MONTH + days * DAY + micros) < 2**63:
                return total
        raise self._refusal("an interval of more than 292,000 years")

    def _lose(self, what: str) -> None:
        if self._options.lossy_values == "hold":
            cause = f"Debezium's format would lose {what} in {self._column.name}"
            raise RefusedRow("target", cause, f"{self._as_text}, or set lossy_values: accept")

    def _refusal(self, what: str, remedy: str = "") -> RefusedRow:
        dated = self._column.type.kind in DATES
        remedy = remedy or ("set this target's option zero_dates: null" if dated else self._as_text)
        return RefusedRow("target", f"{self._column.name} holds {what}, which Debezium's format cannot carry", remedy)

    @property
    def _as_text(self) -> str:
        return f'add "{self._name}" to this target\'s option text_types'


def _float(text: str) -> float | str:
    return float_as_json(float(text))


def _unscaled(scale: int, number: Decimal) -> bytes:
    return fields.signed_bytes(int(number.scaleb(scale, _EXACT)))


def _without_zeros(number: Decimal) -> dict[str, Any]:
    """Return a VariableScaleDecimal. Debezium drops the zeros at the end of a fraction."""
    scale = max(0, -int(number.normalize(_EXACT).as_tuple().exponent))
    return {"scale": scale, "value": _unscaled(scale, number)}


def _point(text: str) -> dict[str, Any]:
    x, y = map(float, text.strip("()").split(","))
    return {"x": float_as_json(x), "y": float_as_json(y), "wkb": struct.pack("<BIdd", 1, 1, x, y), "srid": None}


def _clock(micros: int) -> str:
    seconds, fraction = divmod(micros, 10**6)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"
