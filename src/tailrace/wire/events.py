"""How a table's rows are encoded in Avro: the public format of the change topics.

A message is byte 0, a big-endian 4-byte schema id, then Avro. Every column is a union of null, its
value, and for some kinds a raw branch that keeps what the value's type cannot hold.
"""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from tailrace.model.table import BINARY, TEXTUAL, Column, Kind, Table, Type
from tailrace.wire.avro import Schema, load_schema

MAX_MESSAGE_BYTES = 900_000  # below Kafka's default limit of 1 MiB, with room for a key
MAX_KEY_BYTES = 65_536


class Op(IntEnum):
    INSERT = 0
    UPDATE = 1
    DELETE = 2
    COPY = 3
    CASCADE = 4
    UNREADABLE = 5
    FRAGMENT = 6
    BUNDLE = 7


class Wire(IntEnum):
    """How a value's length is found, which is all that it takes to skip one."""

    VARINT = 0
    FOUR = 1
    EIGHT = 2
    BLOB = 3


# Text whose bytes would not come back from Unicode, an ENUM's error value (no bytes, empty text), and a decimal's NaN.
_RAW_TEXT = {
    "type": "record",
    "name": "RawText",
    "fields": [{"name": "bytes", "type": "bytes"}, {"name": "text", "type": ["null", "string"]}],
}

# The string branch holds MySQL's spelling of a zero or impossible date, or of one in the year 0. From
# PostgreSQL it holds that server's spelling of an infinity, or of a year before 1 or after 9999.
_BRANCHES: dict[Kind, list[Any]] = {
    Kind.INTEGER: ["long"],
    Kind.BOOLEAN: ["boolean"],
    Kind.NUMBER: ["string"],
    Kind.FLOAT: ["float"],
    Kind.DOUBLE: ["double"],
    Kind.BIT: ["bytes"],  # big-endian, in as few whole bytes as hold the column
    Kind.YEAR: ["int"],
    Kind.DATE: [{"type": "int", "logicalType": "date"}, "string"],
    Kind.DATETIME: [{"type": "long", "logicalType": "local-timestamp-micros"}, "string"],
    Kind.TIMESTAMP: [{"type": "long", "logicalType": "timestamp-micros"}, "string"],
    Kind.TIME: ["long"],  # microseconds; Avro's own time cannot be negative or pass a day
    Kind.JSON: ["string"],  # as MySQL prints it
    **{kind: ["string"] for kind in TEXTUAL},
    **{kind: ["bytes"] for kind in BINARY},
}


def is_decimal(type: Type) -> bool:
    """Whether values are Avro decimals. An unsigned BIGINT is one, since it overflows a long."""
    return type.kind is Kind.DECIMAL or (type.kind is Kind.INTEGER and type.size == 8 and type.unsigned)


def wire_of(type: Type) -> Wire:
    if is_decimal(type):
        return Wire.BLOB
    if type.kind in (Kind.FLOAT, Kind.DOUBLE):
        return Wire.FOUR if type.kind is Kind.FLOAT else Wire.EIGHT
    return Wire.BLOB if _BRANCHES[type.kind][0] in ("string", "bytes") else Wire.VARINT


def column_schema(type: Type, *, define_raw_text: bool = True) -> list[Any]:
    """Return one column's union. Avro lets a schema define RawText only once."""
    raw = [_RAW_TEXT if define_raw_text else "RawText"] * _has_raw_text(type)
    if is_decimal(type):
        precision = type.size if type.kind is Kind.DECIMAL else 20
        return ["null", {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": type.scale}, *raw]
    return ["null", *_BRANCHES[type.kind], *raw]


def _has_raw_text(type: Type) -> bool:
    return type.kind in TEXTUAL or (type.kind is Kind.DECIMAL and bool(type.native))


def avro_name(name: str) -> str:
    """Escape what Avro's names cannot hold as `_x<hex>_`, reversibly."""
    return re.sub(r"[^A-Za-z0-9_]|^[0-9]|_(?=x[0-9a-f])", lambda found: f"_x{ord(found[0]):x}_", name)


def value_schema(table: Table) -> Schema:
    return _filled("event", "before", table, table.columns)


def key_schema(table: Table) -> Schema:
    return _filled("key", "key", table, table.key_columns)


def _filled(template: str, holder: str, table: Table, columns: Iterable[Column]) -> Schema:
    schema = load_schema(template)
    schema["namespace"] = ".".join(["tailrace", *map(avro_name, table.name)])
    fields = next(field for field in schema["fields"] if field["name"] == holder)["type"][1]["fields"]
    text_seen = False
    for column in columns:
        union = column_schema(column.type, define_raw_text=not text_seen)
        fields.append({"name": avro_name(column.name), "type": union, "default": None, "tailrace.name": column.name})
        text_seen |= _has_raw_text(column.type)
    return schema
