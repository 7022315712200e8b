"""Checks a TABLE_MAP event against a table's definition: the safety net under the DDL parser.

This runs once for each distinct event, and works out how each of its columns is laid out in a row.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from tailrace.model.table import Kind, Table, Type
from tailrace_capture.sources.mysql.kernel.fields import Fields


class Code(IntEnum):
    """The binlog's column types."""

    TINY = 1
    SHORT = 2
    LONG = 3
    FLOAT = 4
    DOUBLE = 5
    OLD_TIMESTAMP = 7
    LONGLONG = 8
    INT24 = 9
    DATE = 10
    OLD_TIME = 11
    OLD_DATETIME = 12
    YEAR = 13
    VARCHAR = 15
    BIT = 16
    TIMESTAMP = 17
    DATETIME = 18
    TIME = 19
    TYPED_ARRAY = 20
    COMPRESSED_BLOB = 140
    COMPRESSED_VARCHAR = 141
    VECTOR = 242
    JSON = 245
    DECIMAL = 246
    ENUM = 247
    SET = 248
    BLOB = 252
    STRING = 254
    GEOMETRY = 255


class Logged(NamedTuple):
    """A column as the event describes it. `size` is digits, bits or bytes; for a blob, the bytes of its length."""

    code: Code
    size: int = 0
    scale: int = 0


class Stored(NamedTuple):
    """A value in a row is `size` bytes, or else as many as its first `prefix` bytes say."""

    prefix: int
    size: int
    old: bool = False  # a time in the format from before MySQL 5.6
    compressed: bool = False
    binary_json: bool = False


class Misfit(Exception):
    """The event and the definition disagree."""


_INTEGERS = {1: Code.TINY, 2: Code.SHORT, 3: Code.INT24, 4: Code.LONG, 8: Code.LONGLONG}
_OLD = {Code.OLD_TIMESTAMP: Code.TIMESTAMP, Code.OLD_DATETIME: Code.DATETIME, Code.OLD_TIME: Code.TIME}
_COMPRESSED = {Code.COMPRESSED_BLOB: Code.BLOB, Code.COMPRESSED_VARCHAR: Code.VARCHAR}
_BLOBS = {Code.BLOB, Code.COMPRESSED_BLOB, Code.JSON, Code.GEOMETRY, Code.VECTOR}
_NUMERIC = {*_INTEGERS.values(), Code.FLOAT, Code.DOUBLE, Code.DECIMAL}
_SIZES = {
    **{code: size for size, code in _INTEGERS.items()},
    **{Code.FLOAT: 4, Code.DOUBLE: 8, Code.YEAR: 1, Code.DATE: 3, Code.TIMESTAMP: 4, Code.DATETIME: 5, Code.TIME: 3},
    **{Code.OLD_TIMESTAMP: 4, Code.OLD_DATETIME: 8, Code.OLD_TIME: 3},
}
_SIGNEDNESS = 1  # among the optional metadata


def stored_columns(
    columns: bytes, table: Table, widths: Sequence[int], mariadb: bool, row_ids: bool = False
) -> list[Stored]:
    """Return how each column is stored, with hidden columns last. `columns` is the event from its column count on.

    With `row_ids`, a table without a primary key may have Alibaba's hidden BIGINT after its own columns.
    """
    fields = Fields(columns)
    codes = fields.take(fields.packed())
    metadata = Fields(fields.take(fields.packed()))
    fields.take((len(codes) + 7) // 8)  # which columns are nullable
    logged = [_read_column(code, metadata) for code in codes]
    hidden = logged[len(table.columns) :]
    if row_ids and Logged(Code.LONGLONG) in hidden and not any(index.kind == "primary" for index in table.indexes):
        hidden.remove(Logged(Code.LONGLONG))
    if len(logged) < len(table.columns) or not _can_hide(table, hidden, mariadb):
        raise Misfit(f"its rows have {len(logged)} columns in the binlog, and its definition has {len(table.columns)}")
    for column, width, found in zip(table.columns, widths, logged, strict=False):
        if _plain(found) != _expected(column.type, width):
            shown = f"{found.code.name}({found.size},{found.scale})"
            raise Misfit(f"column {column.name} is {shown} in the binlog, which does not fit its definition")
    while fields:
        kind, value = fields.little(1), fields.take(fields.packed())
        if kind == _SIGNEDNESS:
            _check_signs(table, logged, value)
    return [_stored(column) for column in logged]


def column_types(columns: bytes) -> bytes:
    fields = Fields(columns)
    return fields.take(fields.packed())


def _read_column(number: int, metadata: Fields) -> Logged:
    code = _code(number)
    if code is Code.TYPED_ARRAY:  # a multi-valued index's hidden column, whose value is a JSON array
        element = _code(metadata.little(1))
        metadata.take({Code.VARCHAR: 3, Code.DECIMAL: 2, Code.TIME: 1, Code.DATETIME: 1}.get(element, 0))
        return Logged(code)
    if code is Code.STRING:  # the real type, with the length's two high bits folded into it
        real, low = metadata.take(2)
        return Logged(_code(real | 0x30), (~real & 0x30) << 4 | low)
    if code is Code.DECIMAL:
        return Logged(code, metadata.little(1), metadata.little(1))
    if code is Code.BIT:
        return Logged(code, metadata.little(1) + 8 * metadata.little(1))
    if code in (Code.VARCHAR, Code.COMPRESSED_VARCHAR):
        return Logged(code, metadata.little(2))
    if code in _BLOBS or code in (Code.FLOAT, Code.DOUBLE):
        return Logged(code, metadata.little(1))
    return Logged(code, scale=metadata.little(1) if code in _OLD.values() else 0)


def _code(number: int) -> Code:
    try:
        return Code(number)
    except ValueError:
        raise Misfit(f"a column has type {number} in the binlog, which is not supported") from None


def _can_hide(table: Table, hidden: list[Logged], mariadb: bool) -> bool:
    """MySQL logs a column for each expression in an index, or none; MariaDB, one for each unique key it hashes."""
    if mariadb:
        unique = sum(index.kind == "unique" for index in table.indexes)
        return len(hidden) <= unique and all(column.code is Code.LONGLONG for column in hidden)
    return len(hidden) in (0, sum(part.column is None for index in table.indexes for part in index.parts))


def _plain(column: Logged) -> Logged:
    """Return the column without the differences in storage that a definition does not record."""
    if column.code in _COMPRESSED:
        header = column.code is Code.COMPRESSED_VARCHAR
        return Logged(_COMPRESSED[column.code], column.size - header)
    return column._replace(code=_OLD.get(column.code, column.code))


def _expected(type: Type, width: int) -> Logged | None:
    match type.kind:
        case Kind.INTEGER:
            return Logged(_INTEGERS[type.size])
        case Kind.DECIMAL:
            return Logged(Code.DECIMAL, type.size, type.scale)
        case Kind.FLOAT | Kind.DOUBLE:
            return Logged(Code[type.kind.name], _SIZES[Code[type.kind.name]])
        case Kind.BIT:
            return Logged(Code.BIT, type.size)
        case Kind.YEAR | Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP | Kind.TIME:
            return Logged(Code[type.kind.name], scale=type.scale)
        case Kind.CHAR | Kind.BINARY:
            return Logged(Code.STRING, type.size * width)
        case Kind.VARCHAR | Kind.VARBINARY:
            return Logged(Code.VARCHAR, type.size * width)
        case Kind.TEXT | Kind.BLOB:
            return Logged(Code.BLOB, (type.size.bit_length() + 7) // 8)
        case Kind.ENUM:
            return Logged(Code.ENUM, 1 if len(type.labels) < 256 else 2)
        case Kind.SET:
            return Logged(Code.SET, 8 if len(type.labels) > 32 else (len(type.labels) + 7) // 8)
        case Kind.JSON | Kind.GEOMETRY | Kind.VECTOR:
            return Logged(Code[type.kind.name], 4)
        case _:
            return None


def _check_signs(table: Table, logged: list[Logged], bitmap: bytes) -> None:
    """There is a bit for each numeric column. Servers differ on whether YEAR is one, so either reading will do."""
    bits = "".join(f"{byte:08b}" for byte in bitmap)
    for numeric in (_NUMERIC, _NUMERIC | {Code.YEAR}):
        columns = [column for column, found in zip(table.columns, logged, strict=False) if found.code in numeric]
        wrong = [
            column
            for column, bit in zip(columns, bits, strict=False)
            if column.type.kind is Kind.INTEGER and column.type.unsigned != (bit == "1")
        ]
        if not wrong:
            return
    sign = "signed" if wrong[0].type.unsigned else "unsigned"
    raise Misfit(f"column {wrong[0].name} is {sign} in the binlog, and not in its definition")


def _stored(column: Logged) -> Stored:
    code, size, scale = column
    if code is Code.TYPED_ARRAY:
        return Stored(4, 0)
    if code in _BLOBS:
        return Stored(size, 0, compressed=code in _COMPRESSED, binary_json=code is Code.JSON)
    if code in (Code.STRING, Code.VARCHAR, Code.COMPRESSED_VARCHAR):
        return Stored(1 if size < 256 else 2, 0, compressed=code in _COMPRESSED)
    if code is Code.DECIMAL:
        return Stored(0, _digit_bytes(max(size - scale, 0)) + _digit_bytes(scale))
    if code is Code.BIT:
        return Stored(0, (size + 7) // 8)
    if code in (Code.ENUM, Code.SET):
        return Stored(0, size)
    if code not in _SIZES:
        raise Misfit(f"a column has type {code.name} in the binlog, which is not supported")
    return Stored(0, _SIZES[code] + (scale + 1) // 2, old=code in _OLD)


def _digit_bytes(digits: int) -> int:
    return digits // 9 * 4 + (digits % 9 + 1) // 2
