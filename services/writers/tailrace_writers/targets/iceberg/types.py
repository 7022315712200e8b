"""The source's types in Iceberg, and the conversion of Arrow rows to them and back."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyiceberg import types
from pyiceberg.schema import Schema

from tailrace.model.table import BINARY
from tailrace_writers.api import Column, Kind, Table, Type
from tailrace_writers.api.arrow import arrow_array, arrow_type, python_rows

MOST_DIGITS = 38
FIELD_ID = b"PARQUET:field_id"

_KINDS: dict[Kind, types.PrimitiveType] = {
    Kind.BOOLEAN: types.BooleanType(),
    Kind.FLOAT: types.FloatType(),
    Kind.DOUBLE: types.DoubleType(),
    Kind.YEAR: types.IntegerType(),
    Kind.DATE: types.DateType(),
    Kind.DATETIME: types.TimestampType(),
    Kind.TIMESTAMP: types.TimestamptzType(),
    Kind.TIME: types.LongType(),  # Iceberg's own is a time of day, which Spark cannot read
    **dict.fromkeys(BINARY, types.BinaryType()),
}
_ARROW = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "string": pa.string(),
    "binary": pa.binary(),
}


def iceberg_type(type: Type) -> types.PrimitiveType:
    if type.kind in (Kind.INTEGER, Kind.BIT):
        bits = type.size + 1 if type.kind is Kind.BIT else 8 * type.size + type.unsigned
        return types.IntegerType() if bits <= 32 else types.LongType() if bits <= 64 else types.DecimalType(20, 0)
    if type.kind is Kind.DECIMAL and 0 <= type.scale <= type.size <= MOST_DIGITS:
        return types.DecimalType(type.size, type.scale)
    return _KINDS.get(type.kind, types.StringType())


def stored_type(type: types.IcebergType) -> Any:
    """Return the Arrow type of a field's values, or None if the writer makes no such fields."""
    return pa.decimal128(type.precision, type.scale) if isinstance(type, types.DecimalType) else _ARROW.get(str(type))


def promotes(old: types.IcebergType, new: types.IcebergType) -> bool:
    """Whether files of the old type can be read as the new one."""
    if isinstance(old, types.DecimalType) and isinstance(new, types.DecimalType):
        return old.scale == new.scale and old.precision <= new.precision
    return old == new or (str(old), str(new)) in (("int", "long"), ("float", "double"))


def arrow_schema(fields: Sequence[types.NestedField]) -> Any:
    return pa.schema(
        pa.field(each.name, stored_type(each.field_type), each.optional, {FIELD_ID: str(each.field_id)})
        for each in fields
    )


def columns_of(schema: Schema, columns: Sequence[Column]) -> Any:
    """Return the Arrow schema of the fields that hold these columns."""
    fields = {field.name: field for field in schema.fields}
    return arrow_schema([fields[column.name] for column in columns])


def to_stored(rows: Any, schema: Any) -> Any:
    """Convert rows with the types of `Rows.arrow`."""
    return pa.table(list(map(_stored, rows.columns, schema.types)), schema=schema)


def _stored(values: Any, type: Any) -> Any:
    return (
        _digits(values.combine_chunks())
        if pa.types.is_decimal(values.type) and type == pa.string()
        else values.cast(type)
    )


def _digits(numbers: Any) -> Any:
    """Spell decimals with all their places. Arrow's own cast gives small ones an exponent."""
    scale = numbers.type.scale
    if scale <= 0:
        return numbers.cast(pa.string())
    whole = pa.decimal256(76, 0) if numbers.type.byte_width == 32 else pa.decimal128(38, 0)
    text = pa.Array.from_buffers(whole, len(numbers), numbers.buffers(), offset=numbers.offset).cast(pa.string())
    sign = pc.if_else(pc.starts_with(text, "-"), "-", "")
    digits = pc.utf8_lpad(pc.utf8_ltrim(text, "-"), scale + 1, "0")
    return pc.binary_join_element_wise(sign, pc.binary_replace_slice(digits, -scale, -scale, "."), "")


def from_python(columns: Sequence[Column], rows: Sequence[tuple[Any, ...]], schema: Any) -> Any:
    """Convert rows as `Rows.tuples` gives them. A value that its column cannot hold becomes NULL."""
    arrays = [_array(column, [row[place] for row in rows]) for place, column in enumerate(columns)]
    return to_stored(pa.table(arrays, names=schema.names), schema)


def _array(column: Column, values: list[Any]) -> Any:
    type = arrow_type(column.type)
    try:
        return arrow_array(column, values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return pa.concat_arrays([_array(column, [value]) for value in values]) if values[1:] else pa.nulls(1, type)


def to_python(table: Table, rows: Any) -> list[tuple[Any, ...]]:
    arrays = []
    for column, values in zip(table.columns, rows.columns, strict=True):
        if column.type.kind in (Kind.INTEGER, Kind.BIT) and pa.types.is_decimal(values.type):
            values = values.cast(pa.uint64() if column.type.kind is Kind.BIT else arrow_type(column.type))
        elif column.type.kind is Kind.DECIMAL and values.type == pa.string():
            values = values.cast(arrow_type(column.type))
        arrays.append(values)
    return python_rows(table, pa.table(arrays, names=rows.column_names))
