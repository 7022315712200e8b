"""Parses values as a PostgreSQL source prints them, for the types that Debezium gives a structure of their own."""

import re
from datetime import date
from typing import NamedTuple

from tailrace.errors import Corrupt

DAY = 86_400_000_000  # microseconds

_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097  # after which the calendar repeats
_EPOCH = date(1970, 1, 1).toordinal()
_QUOTED = r'"((?:[^"\\]|\\.)*)"'
_ELEMENT = re.compile(rf'{_QUOTED}|([^",{{}}]+)', re.DOTALL)
_PAIR = re.compile(rf"{_QUOTED}=>(?:NULL|{_QUOTED})", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CLOCK = re.compile(r"([+-]?)(\d+)(?::(\d\d))?(?::(\d\d))?(?:\.(\d+))?")
_MOMENT = re.compile(r"(\d+)-(\d\d)-(\d\d)(?: ([\d:.]+))?(?:\+00)?( BC)?")
_SPAN = re.compile(r"([+-]?\d+) (year|mon|day)s? ?")


class Array(NamedTuple):
    elements: list[str | None]
    nested: bool
    rebased: bool  # its first index is not 1


class Interval(NamedTuple):
    months: int
    days: int
    micros: int


def array(text: str) -> Array:
    bounds, _, body = text.partition("{")
    elements = [
        _unescaped(found[1]) if found[2] is None else None if found[2] == "NULL" else found[2]
        for found in _ELEMENT.finditer(body)
    ]
    return Array(elements, body.startswith("{"), bool(bounds))


def hstore(text: str) -> dict[str, str | None]:
    return {_unescaped(found[1]): found[2] and _unescaped(found[2]) for found in _PAIR.finditer(text)}


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def clock(text: str) -> int:
    """Return the microseconds in a time of day, a zone's offset or the last part of an interval."""
    sign, hours, minutes, seconds, fraction = _parts(_CLOCK, text)
    whole = int(hours) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
    return (whole * 10**6 + int(fraction.ljust(6, "0"))) * (-1 if sign == "-" else 1)


def zoned_clock(text: str) -> tuple[int, int]:
    """Return the time of day and the offset of a `time with time zone`, in microseconds."""
    split = max(text.find("+"), text.find("-"))
    return clock(text[:split]), clock(text[split:])


def moment(text: str) -> int:
    """Return the microseconds since 1970 of a finite date or timestamp of any year."""
    year, month, day, time, era = _parts(_MOMENT, text)
    cycles, rest = divmod((1 - int(year) if era else int(year)) - 1, _CYCLE_YEARS)
    days = date(rest + 1, int(month), int(day)).toordinal() + cycles * _CYCLE_DAYS - _EPOCH
    return days * DAY + clock(time or "0")


def civil(days: int) -> tuple[int, int, int]:
    """Return the year, month and day that many days after 1970. The year before 1 is 0, as in ISO 8601."""
    cycles, rest = divmod(days + _EPOCH - 1, _CYCLE_DAYS)
    day = date.fromordinal(rest + 1)
    return day.year + cycles * _CYCLE_YEARS, day.month, day.day


def interval(text: str) -> Interval:
    """Parse a finite interval."""
    counts = {unit: int(count) for count, unit in _SPAN.findall(text)}
    months = 12 * counts.get("year", 0) + counts.get("mon", 0)
    return Interval(months, counts.get("day", 0), clock(_SPAN.sub("", text) or "0"))


def _parts(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    if not (found := pattern.fullmatch(text)):
        raise Corrupt()
    return found.groups("")
