"""Decides how the values of one type become those of another. `_conversion.pxd` carries that out.

No conversion rounds, cuts or guesses. A value that the new type cannot hold exactly is unfit, and is refused.
"""

from enum import IntEnum, IntFlag
from typing import NamedTuple

from tailrace.model.table import BINARY, DATES, TEXTUAL, Kind, Type

_DAY = 86_400_000_000
_NUMBERS = frozenset({Kind.INTEGER, Kind.YEAR, Kind.DECIMAL, Kind.BOOLEAN, Kind.BIT})
_REALS = frozenset({Kind.FLOAT, Kind.DOUBLE})
_WIDEST = {"ascii": 0x7F, "utf8mb3": 0xEF}  # the highest byte in the UTF-8 of a character set's text


class Method(IntEnum):
    """The numbers match `_conversion.pxd`."""

    COPY = 1
    NUMBER = 2
    REAL = 3
    MOMENT = 4
    TEXT = 5
    BYTES = 6
    UUID = 7
    INET = 8
    JSON = 9


class Flag(IntFlag):
    """The numbers match `_conversion.pxd`."""

    REQUIRED = 1  # NULL is unfit
    ONE_SPELLING = 2  # the column is in the key, so two texts must not become one value
    FROM_BYTES = 4
    FROM_BITS = 8  # text of zeros and ones
    FROM_INTERVAL = 16  # PostgreSQL's text
    TRIM = 32  # the source pads its text with spaces
    PAD = 64  # the target does
    NO_PADDING = 128  # the target drops spaces from the end
    IN_BYTES = 256  # the limit counts bytes, and not characters
    KEEP_RAW = 512  # a zero date, or text that Unicode cannot spell, passes as it is
    SET = 1024
    YEAR = 2048
    DASHES = 4096  # in the UUIDs that are written
    HEX_SOURCE = 8192  # the source's one spelling of a UUID has no dashes
    ANY_CASE = 16384  # the source takes two UUIDs that differ in case for one


class Plan(NamedTuple):
    method: Method
    flags: Flag = Flag(0)
    least: int = 0  # for a number or a moment, its unscaled value; for text and bytes, the length
    most: int = 0
    step: int = 1  # a number or a moment must be a multiple of it
    widest: int = 0xFF


def plan_of(old: Type, new: Type, *, in_key: bool = False) -> Plan | None:
    """Return how to convert, or None if values of the one type do not stand for values of the other."""
    if old == new:
        return Plan(Method.COPY)
    plan = _plan(old, new)
    if plan and in_key:
        if plan.method is Method.JSON:  # many texts are one document
            return None
        return plan._replace(flags=plan.flags | Flag.ONE_SPELLING)
    return plan


def keeps_values(old: Type, new: Type) -> bool:
    """Whether the conversion only checks values, as from a longer text to a shorter one."""
    if {old.kind, new.kind} <= TEXTUAL:
        return _is_plain_text(old) and _is_plain_text(new) and not _is_uuid(old)
    return old == new or {old.kind, new.kind} <= BINARY or (old.kind is new.kind and old.kind is not Kind.BIT)


def has_unit(old: Type, new: Type) -> bool:
    """Whether it counts a span of time in microseconds. Only a rule can say that, since another unit may be meant."""
    return (_is_span(old) and new.kind in _NUMBERS) or (old.kind in _NUMBERS and _is_span(new))


def _plan(old: Type, new: Type) -> Plan | None:
    if _is_uuid(new) or (_is_uuid(old) and (new.size, new.kind in BINARY) in ((16, True), (32, False))):
        return _uuid(old, new)
    if new.native == "inet":
        stored = old.subtype in ("inet4", "inet6")
        return Plan(Method.INET, Flag.FROM_BYTES if stored else Flag(0)) if stored or old.kind in TEXTUAL else None
    if new.kind is Kind.JSON or new.native == "json":
        if old.kind is Kind.JSON or old.native in ("json", "jsonb"):
            return Plan(Method.TEXT, most=2**62)
        return Plan(Method.JSON) if old.kind in TEXTUAL else None
    if new.kind in _NUMBERS or new.kind is Kind.TIME:
        return _number(old, new)
    if new.kind in _REALS:
        return Plan(Method.REAL) if old.kind in _REALS or (old.kind is Kind.INTEGER and old.size < 8) else None
    if new.kind in DATES:
        return _moment(old, new) if old.kind in DATES else None
    if new.kind is Kind.NUMBER:
        return Plan(Method.TEXT, most=2**62) if old.kind in (*_NUMBERS, Kind.NUMBER) else None
    if new.kind in TEXTUAL:
        return _text(old, new) if old.kind not in (*BINARY, *_REALS) else None
    if old.kind not in BINARY:
        return None
    most = {Kind.GEOMETRY: 2**32, Kind.VECTOR: 4 * new.size}.get(new.kind, new.size)
    return Plan(Method.BYTES, least=most if new.kind is Kind.BINARY else 0, most=most)


def _is_uuid(type: Type) -> bool:
    return "uuid" in (type.native, type.subtype)


def _is_span(type: Type) -> bool:
    return type.kind is Kind.TIME or type.native.startswith("interval")


def _is_plain_text(type: Type) -> bool:
    return not type.native or type.native.startswith(("text", "character varying")) or "." in type.native


def _uuid(old: Type, new: Type) -> Plan | None:
    if old.kind not in TEXTUAL | BINARY or new.kind not in TEXTUAL | BINARY:
        return None
    flags = Flag.FROM_BYTES if old.kind in BINARY else Flag.HEX_SOURCE if old.size == 32 else Flag(0)
    flags |= Flag.ANY_CASE if old.collation.endswith("_ci") else Flag(0)
    return Plan(Method.UUID, flags | (Flag.DASHES if new.size == 36 else Flag(0)), most=new.size)


def _number(old: Type, new: Type) -> Plan | None:
    flags = Flag.YEAR if new.kind is Kind.YEAR else Flag(0)
    if _is_span(old) or _is_span(new):
        if not all(_is_span(type) or type.kind in (Kind.INTEGER, Kind.DECIMAL) for type in (old, new)):
            return None
        flags |= Flag.FROM_INTERVAL if old.kind in TEXTUAL else Flag(0)
    elif old.native.startswith("bit"):
        flags |= Flag.FROM_BITS
    elif old.kind not in (*_NUMBERS, Kind.NUMBER, *TEXTUAL):
        return None
    return Plan(Method.NUMBER, flags, *_range(new), step=10 ** (6 - new.scale) if new.kind is Kind.TIME else 1)


def _range(type: Type) -> tuple[int, int]:
    match type.kind:
        case Kind.INTEGER:
            count = 1 << 8 * type.size
            return (0, count - 1) if type.unsigned else (-count // 2, count // 2 - 1)
        case Kind.DECIMAL:
            return 0 if type.unsigned else 1 - 10**type.size, 10**type.size - 1
        case Kind.BIT:
            return 0, (1 << type.size) - 1
        case Kind.TIME:
            return (0, _DAY) if type.native else (1 - 2**63, 2**63 - 1)
    return 0, 2155 if type.kind is Kind.YEAR else 1


def _moment(old: Type, new: Type) -> Plan:
    alike = (old.kind is Kind.DATE) == (new.kind is Kind.DATE) and not old.native
    bounded = new.kind is Kind.TIMESTAMP and not new.subtype  # as MySQL's is
    least, most = (10**6, 2**31 * 10**6 - 1) if bounded else (-(2**62), 2**62)
    step = _DAY if new.kind is Kind.DATE else 10 ** (6 - new.scale)
    return Plan(Method.MOMENT, Flag.KEEP_RAW if alike else Flag(0), least, most, step)


def _text(old: Type, new: Type) -> Plan:
    flags = Flag.KEEP_RAW if old.charset == new.charset and not new.labels else Flag(0)
    flags |= Flag.TRIM if old.native.startswith("character(") and new.kind is not Kind.TEXT else Flag(0)
    flags |= Flag.PAD | Flag.NO_PADDING if new.native.startswith("character(") else Flag(0)
    flags |= {Kind.CHAR: Flag.NO_PADDING, Kind.SET: Flag.SET}.get(new.kind, Flag(0))
    flags |= Flag.IN_BYTES if new.kind is Kind.TEXT and new.charset.startswith("utf8") else Flag(0)
    return Plan(Method.TEXT, flags, most=2**62 if new.labels else new.size, widest=_WIDEST.get(new.charset, 0xFF))
