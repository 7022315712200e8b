"""How a column is compared with constants. Both sides become keys: bytes that sort as MySQL sorts the values."""

import re
import struct
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from tailrace.model.table import Kind, Type
from tailrace.shaping import filters
from tailrace.shaping.collation import Collation
from tailrace.shaping.syntax import Constant, Temporal

COLLATED = frozenset({Kind.CHAR, Kind.VARCHAR, Kind.TEXT, Kind.ENUM})
EXACT = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.BOOLEAN})
APPROXIMATE = frozenset({Kind.FLOAT, Kind.DOUBLE})
DATES = frozenset({Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP})
_BYTES = frozenset({Kind.BINARY, Kind.VARBINARY, Kind.BLOB})

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(?:\.(\d{1,6}))?)?", re.ASCII)
_SPAN = re.compile(r"(-?)(\d{1,3}):([0-5]\d):([0-5]\d)(?:\.(\d{1,6}))?", re.ASCII)
_LONGEST_SPAN = (839 * 3600 - 1) * 10**6

_weights_of = lru_cache(maxsize=32)(filters.Weights)


class Inexact(Exception):
    """MySQL's answer is not certain to be ours. The text says what the column can be compared with."""


class Point(NamedTuple):
    """A constant on a scale."""

    key: bytes
    sql: str


class Scale(NamedTuple):
    operand: filters.Operand
    points: list[Point]
    unindexed: bool = False  # a lookup in an index would not find the rows that a scan does


def scale_of(
    place: int, type: Type, divisor: int, constants: Sequence[Constant], collations: Callable[[str], Collation]
) -> Scale:
    """Return the scale for the column at `place`, and for constants that are not NULL."""
    if type.kind in EXACT:
        numbers = [_exact(constant, type) for constant in constants]
        digits = max([type.scale, *(len(f"{number:f}".partition(".")[2]) for number in numbers)])
        points = [_whole(int(Fraction(number) * 10**digits), f"{number:f}") for number in numbers]
        rounded = digits > type.scale  # by MariaDB, to look it up
        return Scale(filters.Exact(place, type, digits, divisor), points, unindexed=rounded)
    if type.kind in APPROXIMATE and not type.size:  # FLOAT(M,D) is compared with a tolerance
        return Scale(filters.Approximate(place, type), [_approximate(constant) for constant in constants])
    if counted := {Kind.YEAR: _year, Kind.BIT: _bits, Kind.TIME: _span}.get(type.kind):
        return Scale(filters.Exact(place, type, 0, 0), [counted(constant, type) for constant in constants])
    if type.kind in DATES:
        return Scale(filters.Moment(place, type), [_moment(constant, type) for constant in constants])
    if type.kind in _BYTES and not type.subtype:
        return Scale(filters.Bytes(place, type), [_bytes(constant) for constant in constants])
    if type.kind in COLLATED:
        collation = collations(type.collation)
        weights = _weights_of(collation)
        points = [_text(constant, type, weights) for constant in constants]
        # An index pads a CHAR whatever its collation, and tells an ENUM's error value from an empty label.
        padded = type.kind is Kind.CHAR and not collation.pads
        return Scale(filters.Text(place, type, weights), points, unindexed=padded or type.kind is Kind.ENUM)
    raise Inexact("can only be tested with IS NULL")


def check_together(type: Type, constants: Sequence[Constant]) -> None:
    """Refuse the lists of constants that MySQL gets wrong, since it picks one type for all the constants of an IN."""
    if type.kind is Kind.TIME and not all(isinstance(constant, str) for constant in constants):
        raise Inexact("can only be IN a list of plain strings")
    low = 0 if type.unsigned else -(2**63)
    if type.kind is Kind.INTEGER and any(isinstance(n, Decimal) and not low <= n < low + 2**64 for n in constants):
        raise Inexact(f"can only be IN a list of numbers from {low} to {low + 2**64 - 1}")


def pair_of(places: Sequence[int], types: Sequence[Type], divisors: Sequence[int]) -> list[filters.Operand]:
    """Put two columns on one scale."""
    kinds, sides = {type.kind for type in types}, list(zip(places, types, divisors, strict=True))
    if kinds <= EXACT:
        digits = max(type.scale for type in types)
        return [filters.Exact(place, type, digits, divisor) for place, type, divisor in sides]
    if kinds <= EXACT | APPROXIMATE and not any(type.size for type in types if type.kind in APPROXIMATE):
        return [filters.Approximate(place, type, divisor) for place, type, divisor in sides]
    if kinds <= DATES:
        return [filters.Moment(place, type) for place, type, _ in sides]
    raise Inexact("cannot be compared with that column: both must be numbers, or both dates")


def _whole(number: int, sql: str) -> Point:
    return Point((number + (1 << 8 * filters.EXACT_KEY_BYTES - 1)).to_bytes(filters.EXACT_KEY_BYTES), sql)


def _exact(constant: Constant, type: Type) -> Decimal:
    if not isinstance(constant, Decimal):
        raise Inexact("can only be compared with a number, without quotes or an exponent")
    if type.kind is Kind.DECIMAL and -Fraction(1, 10**type.scale) < Fraction(constant) < 0:  # MySQL makes it 0
        raise Inexact(f"can only be compared with a number that has at most {type.scale} digits after the point")
    return constant


def _approximate(constant: Constant) -> Point:
    if not isinstance(constant, Decimal | float):
        raise Inexact("can only be compared with a number, without quotes")
    number = float(constant) + 0.0  # which makes -0 into 0
    bits = int.from_bytes(struct.pack(">d", number))
    return Point((bits ^ (2**64 - 1 if number < 0 else 2**63)).to_bytes(8), f"{number:.17e}")


def _year(constant: Constant, _: Type) -> Point:
    if not (isinstance(constant, Decimal) and str(constant).isdigit() and (constant == 0 or 1901 <= constant <= 2155)):
        raise Inexact("can only be compared with 0 or a year from 1901 to 2155, without quotes")
    return _whole(int(constant), str(constant))


def _bits(constant: Constant, type: Type) -> Point:
    if isinstance(constant, bytes) and 0 < len(constant) <= 8:
        constant = Decimal(int.from_bytes(constant))
    if not (isinstance(constant, Decimal) and str(constant).isdigit() and constant < 2**type.size):
        raise Inexact("can only be compared with a whole number that it can hold")
    return _whole(int(constant), str(constant))


def _spelling(constant: Constant, *keywords: str) -> str:
    if isinstance(constant, Temporal) and constant.keyword in keywords:
        return constant.text
    return constant if isinstance(constant, str) else ""


def _fraction(digits: str | None, type: Type) -> str:
    """Pad a fraction of a second to six digits.

    Digits beyond the column's are refused, since MySQL rounds them in only some comparisons.
    """
    if len(digits or "") > type.scale:
        raise Inexact(f"can only be compared with a time that has at most {type.scale} digits of a second")
    return (digits or "").ljust(6, "0")


def _span(constant: Constant, type: Type) -> Point:
    if found := _SPAN.fullmatch(_spelling(constant, "TIME")):
        sign, hours, minutes, seconds, digits = found.groups()
        fraction = _fraction(digits, type)
        span = ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * 10**6 + int(fraction)
        if span <= _LONGEST_SPAN and (span or not sign):
            clock = f"{sign}{hours}:{minutes}:{seconds}.{fraction[: type.scale]}".rstrip(".")
            return _whole(-span if sign else span, f"TIME '{clock}'")
    raise Inexact("can only be compared with a time such as '09:30:00'")


def _moment(constant: Constant, type: Type) -> Point:
    found = _MOMENT.fullmatch(_spelling(constant, "DATE", "TIMESTAMP"))
    if not found or (found[2] and type.kind is Kind.DATE):
        clock = "" if type.kind is Kind.DATE else " or '2024-12-31 09:30:00'"
        raise Inexact(f"can only be compared with a date such as '2024-12-31'{clock}")
    key = f"{found[1]} {found[2] or '00:00:00'}.{_fraction(found[3], type)}"
    try:
        if key.strip("0-:. "):
            datetime.fromisoformat(key)
    except ValueError:
        raise Inexact("can only be compared with a real date, or with '0000-00-00'") from None
    # MySQL puts the zero date after these.
    if type.kind is Kind.TIMESTAMP and not type.native and "0001" < key < "1970-01-01 00:00:01":
        raise Inexact("can only be compared with a time from '1970-01-01 00:00:01' on, or with '0000-00-00'")
    return Point(key.encode(), f"'{found[0]}'")


def _bytes(constant: Constant) -> Point:
    if not isinstance(constant, str | bytes):
        raise Inexact("can only be compared with a string or a hexadecimal constant")
    data = constant.encode() if isinstance(constant, str) else constant
    return Point(data, f"X'{data.hex()}'")


def _text(constant: Constant, type: Type, weights: filters.Weights) -> Point:
    if not isinstance(constant, str):
        raise Inexact("can only be compared with a string in quotes")
    key = weights.key(constant)
    if key is None:
        raise Inexact(f"can only be compared with characters that {type.charset} has")
    return Point(key, f"_utf8mb4 X'{constant.encode().hex()}'")
