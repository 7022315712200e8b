"""Converts rows to Arrow and back. Only `Rows.arrow`, and writers that need pyarrow anyway, import this."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from tailrace.errors import Corrupt
from tailrace.model.table import BINARY, Column, Kind, Table, Type
from tailrace.wire.values import SCALES, RawText, decode, encode, number_text
from tailrace_writers.api.spelling import Irregular
from tailrace_writers.kernel.codecs import ambiguous_key, not_a_number
from tailrace_writers.kernel.columns import ColumnBuilder, fill
from tailrace_writers.kernel.fold import Batch

_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.FLOAT: pa.float32(),
    Kind.DOUBLE: pa.float64(),
    Kind.BIT: pa.uint64(),
    Kind.YEAR: pa.int16(),
    Kind.DATE: pa.date32(),
    Kind.DATETIME: pa.timestamp("us"),
    Kind.TIMESTAMP: pa.timestamp("us", "UTC"),
    Kind.TIME: pa.duration("us"),
    **dict.fromkeys(BINARY, pa.binary()),
}
_WITHOUT_WIDTH = (pa.bool_(), pa.string(), pa.binary())


def arrow_type(type: Type) -> Any:
    """Return the Arrow type for a column's type. A NUMBER has no fixed scale, so it becomes text."""
    if type.kind is Kind.INTEGER:
        return pa.type_for_alias(f"{'u' * type.unsigned}int{32 if type.size == 3 else 8 * type.size}")
    if type.kind is Kind.DECIMAL:
        return (pa.decimal128 if type.size <= 38 else pa.decimal256)(type.size, type.scale)
    return _TYPES.get(type.kind, pa.string())


def arrow_table(batch: Batch, columns: Sequence[Column], irregular: Irregular, *, removed: bool, present: bool) -> Any:
    """Return those columns of the batch's removed rows, its present rows, or both."""
    table = batch.layout.table
    regular = partial(_regular, table, irregular)
    schema = pa.schema([(column.name, arrow_type(column.type)) for column in columns])
    builders = {
        column.id: ColumnBuilder(column, 0 if type in _WITHOUT_WIDTH else type.byte_width, regular)
        for column, type in zip(columns, schema.types, strict=True)
    }
    reach = max((table.positions[id] + 1 for id in builders), default=0)
    fill(batch, [builders.get(column.id) for column in table.columns[:reach]], removed=removed, present=present)
    try:
        rows = pa.table(list(map(_array, schema.types, builders.values())), schema=schema)
        rows.validate(full=True)
    except pa.ArrowInvalid:  # its text may quote a value
        raise Corrupt() from None
    return rows


def arrow_seqs(seqs: bytes) -> Any:
    return pa.Array.from_buffers(pa.int64(), len(seqs) // 8, [None, pa.py_buffer(seqs)])


def arrow_array(column: Column, values: Sequence[Any]) -> Any:
    """Return what `Rows.arrow` gives for values that are as `Rows.tuples` gives them."""
    if column.type.kind is Kind.NUMBER:
        values = [number_text(column, value) if isinstance(value, Decimal) else value for value in values]
    return pa.array(values, arrow_type(column.type))


def python_rows(table: Table, rows: Any) -> list[tuple[Any, ...]]:
    """Convert Arrow rows to what `Rows.tuples` gives. They have the table's columns in order, typed by `arrow_type`."""
    columns = [_python_values(column, values) for column, values in zip(table.columns, rows.columns, strict=True)]
    return list(zip(*columns, strict=True))


def _python_values(column: Column, values: Any) -> list[Any]:
    """Times go by way of numbers, since pyarrow gives a time zone as an object of its own choice."""
    if column.type.kind in (Kind.DATETIME, Kind.TIMESTAMP, Kind.TIME):
        origin, unit = SCALES[column.type.kind]
        counts = values.cast(arrow_type(column.type)).cast(pa.int64()).to_pylist()
        return [None if count is None else origin + unit * count for count in counts]
    found: list[Any] = values.to_pylist()
    return [None if text is None else Decimal(text) for text in found] if column.type.kind is Kind.NUMBER else found


def _array(type: Any, builder: ColumnBuilder) -> Any:
    return pa.Array.from_buffers(type, builder.size, list(map(pa.py_buffer, builder.buffers())), builder.nulls)


def _regular(table: Table, irregular: Irregular, column: Column, cell: bytes) -> bytes:
    raw = decode(column, cell)
    if isinstance(raw, Decimal):
        raise not_a_number(column)
    value = irregular(column, raw)
    as_its_text = isinstance(raw, RawText) and value == raw.text
    if as_its_text and column.id in table.key and (raw.data or "" in column.type.labels):
        raise ambiguous_key(column)
    return encode([column], [value])
