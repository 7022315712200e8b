"""Chooses the kernels' encoding routine for each kind of column, and defines the values that all must refuse."""

from enum import Enum, IntEnum

from tailrace.errors import RefusedRow
from tailrace.model.table import BINARY, Column, Kind, Table, Type
from tailrace.wire.events import is_decimal


class Codec(IntEnum):
    """The numbers match `_spelling.pxd`."""

    INTEGER = 0
    BOOLEAN = 1
    DECIMAL = 2
    FLOAT = 3
    DOUBLE = 4
    BIT = 5
    DATE = 6
    DATETIME = 7
    TIMESTAMP = 8
    TIME = 9
    TEXT = 10
    ENUM = 11
    JSON = 12
    BYTES = 13


class Absent(Enum):
    UNCHANGED = "unchanged"


UNCHANGED = Absent.UNCHANGED  # stands in a new row for a value that the update kept, and the source did not send


def codec_of(type: Type) -> Codec:
    if is_decimal(type):
        return Codec.DECIMAL
    if type.kind in BINARY:
        return Codec.BYTES
    if type.kind is Kind.YEAR:
        return Codec.INTEGER
    return Codec.__members__.get(type.kind.name, Codec.TEXT)


def unique_columns(table: Table) -> set[int]:
    """Return the ids of the columns in which two values that became equal would merge two rows."""
    return {*table.key, *(id for index in table.indexes if index.unique for id in index.columns)}


def ambiguous_key(column: Column) -> RefusedRow:
    """Return the error for a key value whose Unicode text also stands for another value of the column."""
    if column.type.kind is Kind.ENUM:
        cause = f"the key column {column.name} holds an ENUM's error value, which this target takes for the label ''"
        return RefusedRow(
            "target", cause, "correct the value in the source, then run: tailrace recopy FILE TABLE --target TARGET"
        )
    return RefusedRow(
        "target",
        f"the key column {column.name} holds a character that has two codes in {column.type.charset} and one in"
        " Unicode, so two rows could become one in this target",
        "convert the column to utf8mb4 or VARBINARY in the source, or correct the value, "
        "then run: tailrace recopy FILE TABLE --target TARGET",
    )


def not_a_number(column: Column) -> RefusedRow:
    return unstorable(column, "NaN, which this target's decimals cannot store")


def unstorable(column: Column, what: str) -> RefusedRow:
    remedy = (
        "correct the value in the source, then run: tailrace recopy FILE TABLE --target TARGET; "
        "or leave the column out by a `columns` rule, then run: tailrace apply FILE"
    )
    return RefusedRow("target", f"column {column.name} holds {what}", remedy)
