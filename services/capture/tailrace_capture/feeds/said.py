"""What a feed's message says, whatever its format."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tailrace.table import TableName

MOST_BYTES = 16 << 20
MOST_DEPTH = 64
_YEAR_9999 = 253_370_764_800 * 10**6

Image = dict[str, Any]
Position = tuple[int, ...]

TRUNCATE, DDL = -1, -2  # beside the values of `Op`
UNCHANGED = object()  # in place of a value that the feed did not have at hand


class Number(str):
    """A JSON number with a fraction or an exponent, as it was written. It never passes through a float."""

    __slots__ = ()


class Said(msgspec.Struct, gc=False):
    name: TableName
    op: int
    before: Image | None = None
    after: Image | None = None
    position: Position = ()  # in the source's log; empty if the feed does not tell
    unique: bool = False  # no other message has that position and those values
    time: int = 0  # of the commit, in microseconds
    key: list[str] | None = None
    types: Mapping[str, str] | None = None  # as MySQL spells them
    sql: str = ""
    batch: int | None = None  # within one, positions may go back without a redelivery


class Malformed(Exception):
    """Its text names the cause, and holds no value."""

    def __init__(self, cause: str, name: TableName | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.name = name


def decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind, float_hook=Number)


def decode(using: "msgspec.json.Decoder[Any]", data: bytes | msgspec.Raw) -> Any:
    if len(data) > MOST_BYTES:
        raise Malformed(f"it is larger than {MOST_BYTES >> 20} MiB")
    try:
        return using.decode(data)
    except RecursionError:
        raise Malformed(f"it is nested deeper than {MOST_DEPTH} levels") from None
    except msgspec.ValidationError as error:  # it names fields and types only
        raise Malformed(f"it is not in this format: {error!s:.200}") from None
    except (msgspec.DecodeError, ValueError):
        raise Malformed("it is not valid JSON in UTF-8") from None


def microseconds(count: int | None, unit: int) -> int:
    """A time only labels a change, so one that is not of the calendar is left out."""
    return count * unit if count and 0 < count * unit < _YEAR_9999 else 0


def log_position(file: str, *rest: int) -> Position:
    number = file.rpartition(".")[2]
    return (int(number), *rest) if number.isdecimal() and len(number) < 20 else ()
