"""A table's fields and their mappings, and a row's id."""

from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

import msgspec

from tailrace.model.table import BINARY, TEXTUAL
from tailrace.shaping.soft_deletes import TIME_NAMES
from tailrace_writers.api import Column, Kind, RawText, Refused, Table, as_json, from_json
from tailrace_writers.targets.search.options import IndexOptions

_ID_BYTES = 512
_HASHED = "#"
_KEYWORD = {"type": "keyword", "ignore_above": 8191}  # a longer term would be refused
_TEXT = {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 256}}}
_MAPPINGS: dict[Kind, dict[str, Any]] = {
    **{kind: {"type": "long"} for kind in (Kind.INTEGER, Kind.BIT, Kind.YEAR)},
    **{kind: {"type": "date"} for kind in (Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP)},
    **{kind: {"type": "binary"} for kind in BINARY},
    **dict.fromkeys((Kind.ENUM, Kind.SET, Kind.TIME), _KEYWORD),
    **dict.fromkeys((Kind.CHAR, Kind.VARCHAR, Kind.TEXT), _TEXT),
    Kind.JSON: {"type": "text"},
    Kind.BOOLEAN: {"type": "boolean"},
    Kind.FLOAT: {"type": "float"},
    Kind.DOUBLE: {"type": "double"},
    Kind.DECIMAL: {"type": "double"},  # for searches; the document has every digit
    Kind.NUMBER: {"type": "double", "ignore_malformed": True},
}


def field(name: str) -> str:
    """Return a column's field name.

    A dot would make an object, and names that begin with an underscore are the cluster's, but for our time columns.
    """
    name = name.replace(".", "_")
    return f"x{name}" if (name.startswith("_") and name not in TIME_NAMES) or not name.strip() else name


def obstacle(table: Table) -> Refused | None:
    name, count = Counter(field(column.name) for column in table.columns).most_common(1)[0]
    cause = f"{count} columns of {table.name} would be the field {name}"
    return Refused("target", cause, "rename one, by a `rename_columns` rule") if count > 1 else None


def properties(table: Table, options: IndexOptions) -> dict[str, Any]:
    return {field(column.name): options.mappings.get(column.name) or _mapping(column) for column in table.columns}


def _mapping(column: Column) -> dict[str, Any]:
    type = column.type
    if (type.kind, type.size, type.unsigned) == (Kind.INTEGER, 8, True) or (type.kind, type.size) == (Kind.BIT, 64):
        return {"type": "unsigned_long"}
    if type.native and type.kind in (Kind.FLOAT, Kind.DOUBLE, Kind.DECIMAL):  # NaN is in the document, but unindexed
        return _MAPPINGS[type.kind] | {"ignore_malformed": True}
    return _MAPPINGS[type.kind]


def spelled_alike(was: Column, now: Column, *, in_key: bool) -> bool:
    """Whether documents, and their ids, can stay as they are."""
    kinds = {was.type.kind, now.type.kind}
    if kinds <= TEXTUAL:
        return True
    return len(kinds) == 1 and not (in_key and was.type.scale != now.type.scale)


def in_key(column: Column, value: RawText | str) -> str:
    """Encode an irregular value so that keys stay distinct. Pass it as `irregular`."""
    return value if isinstance(value, str) else f"\0{value.data.hex()}"


def document_id(key: Sequence[Any]) -> str:
    """Return the document id for key values that `as_json` has converted."""
    text = str(key[0]) if len(key) == 1 else msgspec.json.encode(key).decode()
    if text and not text.startswith(_HASHED) and len(text.encode()) <= _ID_BYTES:
        return text
    return _HASHED + sha256(text.encode()).hexdigest()


def id_of(table: Table, key: Sequence[Any]) -> str:
    """Return the document id for a key of Python values."""

    def spelled(column: Column, value: Any) -> Any:
        convert = as_json(column)
        if isinstance(value, RawText):
            return in_key(column, value)
        return convert(value) if convert and not isinstance(value, str) else value

    return document_id(list(map(spelled, table.key_columns, key)))


def row_of(table: Table, document: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(from_json(column, document.get(field(column.name))) for column in table.columns)
