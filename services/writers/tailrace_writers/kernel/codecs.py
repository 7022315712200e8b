"""Which of the kernels' routines spells each kind of column."""

from enum import IntEnum

from tailrace.events import is_decimal
from tailrace.table import BINARY, Kind, Type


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


def codec_of(type: Type) -> Codec:
    if is_decimal(type):
        return Codec.DECIMAL
    if type.kind in BINARY:
        return Codec.BYTES
    if type.kind is Kind.YEAR:
        return Codec.INTEGER
    return Codec.__members__.get(type.kind.name, Codec.TEXT)
