"""Maps each column as Debezium's MySQL connector does: to a Connect schema, and a conversion of its Avro value."""

import struct
from array import array
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from tailrace.model.table import BINARY
from tailrace_writers.api import Column, Convert, Kind, RefusedRow, Type
from tailrace_writers.targets.kafka.options import DebeziumOptions

Schema = dict[str, Any]

_EPOCH = datetime(1970, 1, 1)


class Field(NamedTuple):
    schema: Schema
    convert: Convert | None = None
    far: Convert | None = None  # for a PostgreSQL date that is infinite, or outside the years 1 to 9999


def member(name: str, schema: Schema | str, *, optional: bool = False) -> Schema:
    return {**({"type": schema} if isinstance(schema, str) else schema), "optional": optional, "field": name}


def struct_of(name: str, *members: Schema) -> Schema:
    return {"type": "struct", "fields": list(members), "optional": False, "name": name, "version": 1}


def field_of(column: Column, options: DebeziumOptions) -> Field:
    type = column.type
    match type.kind:
        case Kind.INTEGER if type.size == 8 and type.unsigned:
            return decimal(20, 0) if options.unsigned_bigints == "precise" else _long(column)
        case Kind.INTEGER:
            bits = 8 * type.size + type.unsigned
            return Field({"type": "int16" if bits <= 16 else "int32" if bits <= 32 else "int64"})
        case Kind.DECIMAL if options.decimals == "string":
            return Field({"type": "string"}, lambda data: f"{Decimal(f'{_signed(data)}e-{type.scale}'):f}")
        case Kind.DECIMAL:
            return decimal(type.size, type.scale)
        case Kind.NUMBER if options.decimals == "precise":
            return Field(VARIABLE_DECIMAL, _variable_decimal)
        case Kind.FLOAT:
            return Field({"type": "float"}, shortest)
        case Kind.BIT if type.size == 1:
            return Field({"type": "boolean"}, any)
        case Kind.BIT:
            return Field(named("bytes", "data.Bits", length=type.size), lambda data: data[::-1])
        case Kind.DATETIME if type.scale <= 3:
            return Field(named("int64", "time.Timestamp"), lambda micros: micros // 1000)
        case Kind.TIMESTAMP:
            return Field(named("string", "time.ZonedTimestamp"), partial(_zoned, type.scale))
        case Kind.ENUM | Kind.SET:
            allowed = ",".join(label.replace(",", "\\,") for label in type.labels)
            return Field(named("string", "data.Enum" + "Set" * (type.kind is Kind.SET), allowed=allowed))
        case Kind.GEOMETRY:
            return _geometry(type)
        case Kind.VECTOR:
            return Field(named("array", "data.FloatVector") | {"items": {"type": "float", "optional": False}}, _floats)
    return Field(_PLAIN.get(type.kind) or {"type": "bytes" if type.kind in BINARY else "string"})


def named(type: str, name: str, **parameters: object) -> Schema:
    schema: Schema = {"type": type, "name": f"io.debezium.{name}", "version": 1}
    return schema | ({"parameters": {key: str(value) for key, value in parameters.items()}} if parameters else {})


def _signed(data: bytes) -> int:
    return int.from_bytes(data, signed=True)


def signed_bytes(number: int) -> bytes:
    """Return the fewest bytes that hold the number, as Java's BigInteger does."""
    return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True)


def decimal(digits: int | None, scale: int) -> Field:
    """Return a decimal field. Avro and Connect use the same bytes, so it needs no conversion."""
    parameters = {"scale": str(scale)} | ({"connect.decimal.precision": str(digits)} if digits else {})
    name = "org.apache.kafka.connect.data.Decimal"
    return Field({"type": "bytes", "name": name, "version": 1, "parameters": parameters})


def _long(column: Column) -> Field:
    def convert(data: bytes) -> int:
        if (number := _signed(data)) >> 63:
            remedy = "set this target's option unsigned_bigints: precise"
            raise RefusedRow("target", f"{column.name} holds a number beyond a signed 64-bit one", remedy)
        return number

    return Field({"type": "int64"}, convert)


def _variable_decimal(text: str) -> dict[str, Any]:
    sign, digits, exponent = Decimal(text).as_tuple()
    unscaled = int(Decimal((sign, digits, 0)))
    return {"scale": -int(exponent), "value": unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)}


def _zoned(digits: int, micros: int) -> str:
    text = (_EPOCH + timedelta(microseconds=micros)).isoformat(timespec="microseconds")
    return f"{text[: 20 + digits].removesuffix('.')}Z"


def shortest(single: float) -> float:
    """Return the float with the fewest digits that identify it: 1.1, and not 1.100000023841858."""
    shorter = (float(f"{single:.{digits}g}") for digits in range(6, 9))
    return next((each for each in shorter if array("f", [each])[0] == single), single)


def _floats(data: bytes) -> tuple[float, ...]:
    return struct.unpack(f"<{len(data) // 4}f", data)


def _geometry(type: Type) -> Field:
    def shape(data: bytes) -> dict[str, Any]:
        return {"wkb": data[4:], "srid": int.from_bytes(data[:4], "little") or None}

    def point(data: bytes) -> dict[str, Any]:
        return dict(zip("xy", struct.unpack_from("<dd", data, 9), strict=True)) | shape(data)

    if type.subtype == "point":
        return Field(POINT, point)
    return Field(named("struct", "data.geometry.Geometry") | {"fields": [member("wkb", "bytes"), _SRID]}, shape)


_SRID = member("srid", "int32", optional=True)
POINT = named("struct", "data.geometry.Point") | {
    "fields": [member("x", "double"), member("y", "double"), member("wkb", "bytes", optional=True), _SRID]
}
VARIABLE_DECIMAL = named("struct", "data.VariableScaleDecimal") | {
    "fields": [member("scale", "int32"), member("value", "bytes")]
}
_PLAIN = {
    Kind.BOOLEAN: {"type": "boolean"},
    Kind.DOUBLE: {"type": "double"},
    Kind.YEAR: named("int32", "time.Year"),
    Kind.DATE: named("int32", "time.Date"),
    Kind.DATETIME: named("int64", "time.MicroTimestamp"),
    Kind.TIME: named("int64", "time.MicroTime"),
    Kind.JSON: named("string", "data.Json"),
}
