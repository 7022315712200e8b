"""What Debezium writes in place of a value that the log lacks."""

import struct
from hashlib import md5
from typing import Any
from uuid import UUID

from msgspec.json import encode

from tailrace_writers.api import Column
from tailrace_writers.targets.kafka.values.fields import Schema

_UNAVAILABLE = "__debezium_unavailable_value"
_UNAVAILABLE_UUID = str(UUID(bytes=md5(_UNAVAILABLE.encode(), usedforsecurity=False).digest(), version=3))
_EMPTY_BY_NAME = {
    "io.debezium.time.ZonedTimestamp": "1970-01-01T00:00:00Z",
    "io.debezium.time.ZonedTime": "00:00:00Z",
    "io.debezium.data.VariableScaleDecimal": {"scale": 0, "value": b"\0"},
    "io.debezium.data.geometry.Point": {"x": 0.0, "y": 0.0, "wkb": struct.pack("<BI16x", 1, 1), "srid": None},
    "io.debezium.data.geometry.Geometry": {"wkb": b"", "srid": None},
    "org.apache.kafka.connect.data.Decimal": b"\0",
}
_EMPTY_BY_TYPE = {"string": "", "bytes": b"", "boolean": False, "float": 0.0, "double": 0.0, "array": []}


def unknown_value(column: Column, schema: Schema) -> Any:
    """Return what an old row has in a NOT NULL column outside the replica identity, since its schema allows no null."""
    if _is_hstore(column, schema):
        return "{}"
    return _EMPTY_BY_NAME.get(schema.get("name", ""), _EMPTY_BY_TYPE.get(schema["type"], 0))


def unchanged_value(column: Column, schema: Schema) -> Any:
    """Return the placeholder for a large value that an update left out, or None if its type has none."""
    items = schema.get("items")
    if items and column.type.native in ("integer[]", "bigint[]", "date[]"):
        return list(_UNAVAILABLE.encode())
    if items:
        element = _UNAVAILABLE_UUID if column.type.native == "uuid[]" else _placeholder(items)
        return element and [element]
    if _is_hstore(column, schema):
        return encode({_UNAVAILABLE: _UNAVAILABLE}).decode()
    return _placeholder(schema)


def _is_hstore(column: Column, schema: Schema) -> bool:
    """Whether the column is an hstore that is written as JSON."""
    return column.type.native.endswith(".hstore") and "name" in schema


def _placeholder(schema: Schema) -> str | bytes | None:
    if schema["type"] == "string":
        return _UNAVAILABLE
    return _UNAVAILABLE.encode() if schema["type"] == "bytes" and "name" not in schema else None
