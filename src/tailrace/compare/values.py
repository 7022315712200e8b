"""One form for each value, so that equal values print alike whichever server and type they come from."""

import json
import re
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from functools import partial
from hashlib import blake2b
from math import isfinite
from typing import Any

from tailrace.compare.readers import Key, Row
from tailrace.model.table import BINARY, DATES, TEXTUAL, Column, Kind, Type
from tailrace.wire.values import decode, encode, parse_time

_EXACT = Context(prec=MAX_PREC)
_INTEGER_DIGITS = 1000  # Python refuses to print an int of some thousands
_LAST_CHARACTERS = {"ascii": "\x7f", "utf8mb3": "\uffff", "ucs2": "\uffff"}
_LONGEST_TIME = timedelta(hours=839, microseconds=-1)
_DATE = re.compile(r"\d{4}-(0\d|1[0-2])-([0-2]\d|3[01])( \d\d:\d\d:\d\d(\.\d+)?)?")  # perhaps an impossible one


def digest(row: Row) -> int:
    """Return a row's digest.

    Digests are added up, so that neither order nor a pair of equal rows can hide a difference.
    """
    return int.from_bytes(blake2b(repr(row).encode(), digest_size=16).digest())


def plain(column: Column, value: Any) -> Any:
    """Return the comparable form of a value that `tailrace.wire.values.decode` gave."""
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, float):
        return value + 0.0  # without the sign of a zero
    if isinstance(value, str) and not column.type.native:
        if column.type.kind is Kind.JSON:
            return document(value)
        if column.type.kind in DATES and "." in value:
            return value.rstrip("0").rstrip(".")
    return value


def parsed(column: Column, data: bytes) -> Any:
    """Return the comparable form of a target's text.

    Text that is invalid for the column's type stays as it is, and so equals no source value.
    """
    kind = column.type.kind
    if kind in BINARY:
        return data
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return data
    try:
        return text if kind in TEXTUAL else plain(column, _value(kind, text))
    except (ValueError, ArithmeticError):
        return plain(column, text)


def parser(column: Column) -> Callable[[bytes], Any]:
    """Return `parsed` for one column, with the commonest cases decided beforehand."""
    general = partial(parsed, column)
    if column.type.kind is Kind.INTEGER:
        return lambda data: int(data) if len(data) <= 20 and data.isdigit() else general(data)
    if column.type.kind in TEXTUAL:
        return lambda data: data.decode() if data.isascii() else general(data)
    return general


def _value(kind: Kind, text: str) -> Any:
    match kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT:
            return int(text) if text.isdigit() else Decimal(text)
        case Kind.DECIMAL | Kind.NUMBER:
            return Decimal(text)
        case Kind.FLOAT:
            return struct.unpack("f", struct.pack("f", float(text)))[0]
        case Kind.DOUBLE:
            return float(text)
        case Kind.BOOLEAN:
            return {"0": False, "false": False, "1": True, "true": True}.get(text, text)
        case Kind.DATE:
            return date.fromisoformat(text)
        case Kind.DATETIME:
            return datetime.fromisoformat(text)
        case Kind.TIMESTAMP:
            return datetime.fromisoformat(text).replace(tzinfo=UTC)  # as the session is
        case Kind.TIME:
            return parse_time(text)
    return text


def _number(value: Decimal) -> int | Decimal:
    whole = value.is_finite() and (not value or value.adjusted() < _INTEGER_DIGITS) and value == int(value)
    return int(value) if whole else value.normalize(_EXACT)


def document(text: str) -> str:
    """Return the JSON with its keys in order, and one spelling for each number and string."""
    try:
        return _canonical_json(json.loads(text, parse_float=Decimal, parse_int=Decimal, strict=False))
    except (ValueError, ArithmeticError, RecursionError):  # MariaDB's JSON is any text
        return text


def _canonical_json(node: Any) -> str:
    if isinstance(node, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{_canonical_json(node[key])}" for key in sorted(node)) + "}"
    if isinstance(node, list):
        return "[" + ",".join(map(_canonical_json, node)) + "]"
    return str(node.normalize(_EXACT) if node else 0) if isinstance(node, Decimal) else json.dumps(node)


def is_regular(columns: Sequence[Column], key: Key) -> bool:
    """Whether a target's key is sure to be one that the source could have, so that either side can look it up.

    A target's column may hold more than the source's, and a server refuses a constant that its own column cannot hold.
    """
    try:
        return all(_is_regular(column, value) for column, value in zip(columns, key, strict=True))
    except (TypeError, ValueError, ArithmeticError, AttributeError):
        return False


def is_portable(columns: Sequence[Column], key: Key) -> bool:
    """Whether every target can take this regular key. Some cannot take a NUL or an impossible date."""
    parts = zip(columns, key, strict=True)
    return not any(isinstance(value, str) and ("\0" in value or column.type.kind in DATES) for column, value in parts)


def _is_regular(column: Column, value: Any) -> bool:
    if column.type.kind in TEXTUAL:
        return isinstance(value, str) and "\ufffd" not in value and _holds_text(column.type, value)  # it may be a NUL
    survives = value is not None and plain(column, decode(column, encode([column], [value]))) == value
    return survives and _holds(column.type, value)


def _holds_text(type: Type, text: str) -> bool:
    if type.kind in (Kind.ENUM, Kind.SET):
        labels = [text] if type.kind is Kind.ENUM else text.split(",") if text else []
        return set(labels) <= set(type.labels)
    return len(text) <= type.size and max(text, default="") <= _LAST_CHARACTERS.get(type.charset, "\U0010ffff")


def _holds(type: Type, value: Any) -> bool:
    """Whether a value of the right kind is within the type's range and precision."""
    match type.kind:
        case Kind.INTEGER:
            count = 1 << 8 * type.size
            return bool(0 <= value + (0 if type.unsigned else count // 2) < count)
        case Kind.DECIMAL:
            bound = 10 ** (type.size - type.scale)
            return bool(-bound < value < bound and (value >= 0 or not type.unsigned))
        case Kind.YEAR:
            return bool(value == 0 or 1901 <= value <= 2155)
        case Kind.BIT:
            return not value >> type.size
        case Kind.FLOAT | Kind.DOUBLE:
            return isfinite(value)
        case Kind.BINARY:
            return len(value) == type.size
        case Kind.VARBINARY | Kind.BLOB:
            return len(value) <= type.size
        case Kind.TIME:
            return bool(abs(value) <= _LONGEST_TIME and not value.microseconds % 10 ** (6 - type.scale))
        case kind if kind in DATES and isinstance(value, str):
            return bool(_DATE.fullmatch(value)) and not type.native
        case Kind.DATETIME | Kind.TIMESTAMP:
            bounded = type.kind is Kind.TIMESTAMP and not type.subtype  # a feed's has one, and may have any year
            return not value.microsecond % 10 ** (6 - type.scale) and (not bounded or 1 <= value.timestamp() < 2**31)
    return True
