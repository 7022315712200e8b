"""The constants of a column, `default` and `fill`, as the values of `tailrace.wire.values`."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from tailrace.model.table import BINARY, Kind, Type
from tailrace.wire.values import parse_time, time_text

_PARSERS: dict[Kind, Callable[[str], Any]] = {
    **dict.fromkeys((Kind.INTEGER, Kind.YEAR), int),
    **dict.fromkeys((Kind.DECIMAL, Kind.NUMBER), Decimal),
    **dict.fromkeys((Kind.FLOAT, Kind.DOUBLE), float),
    **dict.fromkeys(BINARY, bytes.fromhex),
    Kind.BOOLEAN: lambda text: text not in ("0", "false"),
    Kind.BIT: lambda text: int(text or "0", 16),
    Kind.DATE: date.fromisoformat,
    Kind.DATETIME: datetime.fromisoformat,
    Kind.TIMESTAMP: lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
    Kind.TIME: parse_time,
}


def constant_value(text: str, type: Type) -> Any:
    """Return the value that a constant stands for. A zero date stays text."""
    try:
        return _PARSERS.get(type.kind, str)(text)
    except ValueError:
        return text


def constant_text(value: Any, type: Type) -> str:
    match value:
        case int() if type.kind is Kind.BIT:
            return value.to_bytes((type.size + 7) // 8).hex()
        case int() | Decimal():
            return f"{Decimal(value):f}"
        case bytes():
            return value.hex()
        case datetime():
            text = value.replace(tzinfo=None).isoformat(" ", "microseconds")
            return text[: 20 + type.scale].removesuffix(".")
        case timedelta():
            return time_text(value)
    return str(value)
