"""Converts a key as a user types it to the Kafka key and partition of its events."""

import ipaddress
import re
import struct
import uuid
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from tailrace.errors import TailraceError
from tailrace.model.table import BINARY, Column, Definition, Kind, Table, Type
from tailrace.wire import values
from tailrace.wire.events import MAX_KEY_BYTES

_PART = re.compile(r"((?:\\.|\\$|[^\\,])*)(,|\Z)", re.DOTALL)
_HEX = re.compile(r"0x((?:[0-9a-fA-F]{2})*)")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?")
_SPAN = re.compile(r"(-?)(\d+):([0-5]\d):([0-5]\d(?:\.\d{1,6})?)")
_NAME = Column(0, "table", Type(Kind.VARCHAR))


def read_key(text: str, versions: Sequence[Table]) -> tuple[Table, dict[int, str]]:
    """Return the latest version that the key fits, and each column's text by its id."""
    parts = _split(text)
    named = [part.partition("=") for part in parts]
    for table in reversed(versions):
        found = {column.id: value for name, sign, value in named if sign and (column := table.find(name.strip()))}
        if len(found) == len(parts) and found.keys() >= set(table.key):
            return table, found
    for table in reversed(versions):
        if len(table.key) == len(parts):
            return table, dict(zip(table.key, parts, strict=True))
    table = versions[-1]
    if len(table.key) == 1 and not any(sign and table.find(name.strip()) for name, sign, _ in named):
        return table, {table.key[0]: text}
    wanted = ",".join(f"{column.name}=..." for column in table.key_columns or table.columns[:2])
    cause = f"that is not a key of {table.name}" if table.key else f"{table.name} has no key, so name some columns"
    raise TailraceError("tailrace", cause, f"write {wanted}, with \\, for a comma in a value")


def _split(text: str) -> list[str]:
    parts = []
    for found in _PART.finditer(text):
        parts.append(re.sub(r"\\([\\,])", r"\1", found[1]))
        if not found[2]:
            break
    return parts


def parse(column: Column, text: str) -> Any:
    """Return the text's value, in the form that `tailrace.wire.values` uses."""
    try:
        value = _parse(column, text)
        return values.decode(column, values.encode([column], [value]))  # a FLOAT is rounded
    except (ValueError, ArithmeticError, struct.error):
        cause = f"the value for {column.name} is not of its type, {column.type.subtype or column.type.kind}"
        raise TailraceError("tailrace", cause, "write it as MySQL prints it, and bytes as 0x and hex") from None


def _parse(column: Column, text: str) -> Any:
    type = column.type
    if type.kind in BINARY:
        return _bytes(text, type.subtype).ljust(type.size * (type.kind is Kind.BINARY), b"\0")
    match type.kind:
        case Kind.INTEGER | Kind.YEAR | Kind.BIT:
            number = int(text, 0 if text.startswith(("0x", "0b")) else 10)
            if not -(2**63) <= number < 2 ** (63 + (type.unsigned or type.kind is Kind.BIT)):
                raise ValueError
            return number
        case Kind.BOOLEAN:
            return bool(["0", "1", "false", "true"].index(text.lower()) % 2)
        case Kind.DECIMAL | Kind.NUMBER:
            if not Decimal(text).is_finite() or Decimal(text).adjusted() > 1000:
                raise ValueError
            if type.kind is Kind.DECIMAL and values.decode(column, values.encode([column], [text])) != Decimal(text):
                raise ValueError
            return Decimal(text)
        case Kind.FLOAT | Kind.DOUBLE:
            return float(text)
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP:
            return _moment(column, text)
        case Kind.TIME:
            if not (found := _SPAN.fullmatch(text)):
                raise ValueError
            seconds = int(found[2]) * 3600 + int(found[3]) * 60 + Decimal(found[4])
            return timedelta(microseconds=int(seconds * 10**6)) * (-1 if found[1] else 1)
    return text.rstrip(" ") if type.kind is Kind.CHAR else text


def _bytes(text: str, subtype: str) -> bytes:
    if found := _HEX.fullmatch(text):
        return bytes.fromhex(found[1])
    if subtype in ("inet4", "inet6"):
        return ipaddress.ip_address(text).packed
    return uuid.UUID(text).bytes if subtype == "uuid" else text.encode(errors="surrogateescape")


def _moment(column: Column, text: str) -> date | str:
    kind, digits = column.type.kind, column.type.scale
    try:
        value = date.fromisoformat(text) if kind is Kind.DATE else datetime.fromisoformat(text)
    except ValueError:
        if not _MOMENT.fullmatch(text):
            raise
        whole = text + "0000-00-00 00:00:00.000000"[len(text) :]  # a zero or impossible date
        return whole[: 10 if kind is Kind.DATE else 19 + digits + bool(digits)]
    if not isinstance(value, datetime):
        return value
    if kind is Kind.DATETIME and value.tzinfo:
        raise ValueError
    return value.replace(tzinfo=value.tzinfo or UTC) if kind is Kind.TIMESTAMP else value


def spell(value: Any) -> str | int | float | None:
    """Return the value as a JSON scalar, in a form that `parse` accepts."""
    match value:
        case None | str() | int() | float():
            return value
        case values.RawText():
            return f"0x{value.data.hex()}" if value.text is None else value.text
        case bytes():
            return f"0x{value.hex()}"
        case Decimal():
            return f"{value:f}"
        case timedelta():
            return values.time_text(value)
    return str(value)


def kafka_key(definition: Definition, row: values.Image | None) -> bytes:
    """Return a row's Kafka key.

    With no row, return the key that the table's cascades share with rows that have no key, or too long a one.
    """
    table = definition.table
    key = values.encode(table.key_columns, [row[id] for id in table.key]) if row else b""
    name = values.encode([_NAME], [str(table.name)])[1:]  # without its union's branch
    keyed = b"\2" + key if 0 < len(key) <= MAX_KEY_BYTES else b"\0"
    return b"\0" + definition.key_schema_id.to_bytes(4) + name + keyed
