"""Decides whether a column that somebody else made can hold every value of a source's column, unchanged."""

from tailrace.errors import Refused
from tailrace.model.table import BINARY, TEXTUAL, Column, Kind, TableName, Type
from tailrace.model.type_names import type_name

UNBOUNDED = 1 << 32


def holds(have: Type, need: Type) -> bool:
    """Whether `have` holds every value of `need`.

    Sizes are as in the table model, except that all text is sized in characters.
    """
    if need.kind in (Kind.INTEGER, Kind.YEAR):
        low, high = (0, 2155) if need.kind is Kind.YEAR else _range(need)
        if have.kind in (Kind.INTEGER, Kind.DECIMAL):
            return _range(have)[0] <= low and high <= _range(have)[1]
        return have.kind in (need.kind, Kind.NUMBER)
    if need.kind is Kind.DECIMAL and have.kind is Kind.DECIMAL:
        return have.scale >= need.scale and have.size - have.scale >= need.size - need.scale
    if need.kind is Kind.DECIMAL:
        return have.kind is Kind.NUMBER
    if need.kind in (Kind.FLOAT, Kind.DOUBLE):
        return have.kind in (need.kind, Kind.DOUBLE) and (have.size, have.scale) in ((0, 0), (need.size, need.scale))
    if need.kind in TEXTUAL and have.kind in (Kind.VARCHAR, Kind.TEXT):
        return have.size >= longest(need)
    if need.kind in BINARY and have.kind in (Kind.VARBINARY, Kind.BLOB):
        return have.size >= longest(need)
    if need.kind in (Kind.BINARY, Kind.BIT):  # a wider one would pad
        return (have.kind, have.size) == (need.kind, need.size)
    return have.kind is need.kind and have.size >= need.size and have.scale >= need.scale


def longest(type: Type) -> int:
    """Return the most characters, or bytes, in a value of a textual or binary kind."""
    match type.kind:
        case Kind.ENUM:
            return max(map(len, type.labels), default=0)
        case Kind.SET:
            return len(",".join(type.labels))
        case Kind.VECTOR:
            return 4 * type.size
        case Kind.GEOMETRY | Kind.JSON:
            return UNBOUNDED - 1
    return type.size


def unconvertible(column: Column, stored: str) -> str:
    types = f"{type_name(column.type)} in the source and {stored} in the target"
    cause = f"column {column.name} cannot hold the source's values, as it is {types}"
    if column.type.kind is Kind.INTEGER and stored.startswith(("interval", "time ", "time(")):
        return f"{cause} (if it counts microseconds, add the rule `types: {{{column.name}: interval}}`)"
    return cause


def without_default(column: str) -> str:
    return f"its own column {column} has no default (the rule `add_columns: {{{column}: VALUE}}` gives it a value)"


def cannot_adopt(name: TableName, reasons: list[str]) -> Refused:
    return Refused(
        "target",
        f"{name} cannot be adopted: {'; '.join(reasons)}",
        "alter the table in the target, or change its rules; or set `on_existing: replace`",
    )


def _range(type: Type) -> tuple[int, int]:
    if type.kind is Kind.DECIMAL:
        most = 10 ** (type.size - type.scale) - 1
        return 0 if type.unsigned else -most, most
    count = 1 << 8 * type.size
    return (0, count - 1) if type.unsigned else (-count // 2, count // 2 - 1)
