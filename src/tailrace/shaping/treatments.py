"""Resolves `columns`, `mask` and `round` for each column."""

import hashlib
import hmac
import struct
from collections.abc import Iterable
from dataclasses import replace
from decimal import ROUND_HALF_UP, Context, Decimal
from fnmatch import fnmatchcase
from typing import Literal

from tailrace.config.rules import Mask, TargetRule
from tailrace.errors import Refused
from tailrace.model.table import BINARY, TEXTUAL, Column, Kind, Table, Type
from tailrace.shaping.floats import float_text

Treatment = Literal["keep", "exclude"] | Mask | int  # a number is the digits to round to

HASHES = ("hash", "sha256")
REDACTED = "***"
_HASHED = Type(Kind.CHAR, 64, charset="ascii", collation="ascii_bin")
_HALF_AWAY = Context(prec=200, rounding=ROUND_HALF_UP)


def matches(glob: str, name: str) -> bool:
    return glob.lower() == name.lower() or fnmatchcase(name.lower(), glob.lower())


def is_hidden(name: str, rule: TargetRule) -> bool:
    """Whether the rule masks or excludes a column of that name."""
    return not _is_selected(name, rule.columns or []) or any(matches(glob, name) for glob in rule.mask or ())


def treatment_of(column: Column, table: Table, rule: TargetRule) -> Treatment:
    treatment = _chosen(column, table, rule)
    if treatment == "redact" and column.type.kind not in TEXTUAL:
        cause = f"`redact` is for text, and {table.name}.{column.name} is {column.type.kind.upper()}"
        raise Refused("pipeline file", cause, "mask it with `hash` or `null`")
    if column.id in table.key and not keeps_apart(column, treatment):
        done = {"exclude": "left out"}.get(str(treatment), f"masked with `{treatment}`")
        cause = f"{table.name}.{column.name} is part of the key, so it cannot be "
        cause += "rounded" if isinstance(treatment, int) else done
        raise Refused("pipeline file", cause, "leave it as it is, mask it with `hash`, or name another `key`")
    return treatment


def keeps_apart(column: Column, treatment: Treatment) -> bool:
    """Whether different values are still different after the treatment. A FLOAT's text has only six digits."""
    return treatment == "keep" or (treatment in HASHES and column.type.kind is not Kind.FLOAT)


def _chosen(column: Column, table: Table, rule: TargetRule) -> Treatment:
    if not _is_selected(column.name, rule.columns or []):
        return "exclude"
    if rule.mask and (glob := _last_match(rule.mask, column)):
        return rule.mask[glob]
    if rule.round and (glob := _last_match(rule.round, column)):
        if column.type.kind is Kind.DECIMAL:
            return rule.round[glob] if rule.round[glob] < column.type.scale else "keep"
        if column.name.lower() in map(str.lower, rule.round):
            cause = f"`round` is for decimals, and {table.name}.{column.name} is {column.type.kind.upper()}"
            raise Refused("pipeline file", cause, "take it out of `round`")
    return "keep"


def round_digits(column: Column, rule: TargetRule) -> int | None:
    return rule.round[glob] if rule.round and (glob := _last_match(rule.round, column)) else None


def _last_match(globs: Iterable[str], column: Column) -> str | None:
    return next((glob for glob in reversed(list(globs)) if matches(glob, column.name)), None)


def _is_selected(name: str, globs: list[str]) -> bool:
    for glob in reversed(globs):
        if matches(glob.removeprefix("!"), name):
            return not glob.startswith("!")
    return all(glob.startswith("!") for glob in globs)


def treated(column: Column, treatment: Treatment, secret: bytes) -> Column:
    """Return the definition of a column that is not excluded."""
    if treatment == "keep":
        return column
    default, fill = (_constant(text, column.type, treatment, secret) for text in (column.default, column.fill))
    return replace(
        column,
        type=_type(column.type, treatment),
        nullable=column.nullable or treatment == "null",
        default=default,
        fill=fill,
        default_now=False,
        on_update_now=False,
        auto_increment=False,
    )


def _type(type: Type, treatment: Treatment) -> Type:
    if isinstance(treatment, int):
        size = type.size - type.scale + 1 + treatment
        return replace(type, size=size, scale=treatment, native=type.native and f"numeric({size},{treatment})")
    if treatment == "redact":
        kind = Kind.VARCHAR if type.kind in (Kind.ENUM, Kind.SET) else type.kind
        return replace(type, kind=kind, size=max(type.size, len(REDACTED)), labels=(), native=type.native and "text")
    if treatment == "null" and type.labels:  # they are the values that it had
        return replace(type, labels=(REDACTED,))
    return _HASHED if treatment in HASHES else type


def _constant(text: str | None, type: Type, treatment: Treatment, secret: bytes) -> str | None:
    if text is None or treatment == "null":
        return None
    if isinstance(treatment, int):
        rounded = Decimal(text).quantize(Decimal(1).scaleb(-treatment), context=_HALF_AWAY)
        return f"{rounded or rounded.copy_abs():f}"
    if treatment == "redact":
        return REDACTED
    data = _hashed_bytes(text, type)
    return (hmac.new(secret, data, "sha256") if secret and treatment == "hash" else hashlib.sha256(data)).hexdigest()


def _hashed_bytes(text: str, type: Type) -> bytes:
    if type.kind in BINARY or type.kind is Kind.BIT:
        return bytes.fromhex(text)
    if type.kind in (Kind.FLOAT, Kind.DOUBLE):
        form = "f" if type.kind is Kind.FLOAT else "d"
        text = float_text(struct.unpack(form, struct.pack(form, float(text)))[0], type)
    return text.rjust(text_width(type), "0").encode()


def text_width(type: Type) -> int:
    """Return the length up to which MySQL puts zeros before a value's text."""
    if type.kind is Kind.YEAR:
        return 4
    if not type.zerofill:
        return 0
    if type.kind is Kind.INTEGER:
        return type.width or len(str(256**type.size - 1))
    if type.kind is Kind.DECIMAL:
        return type.size + bool(type.scale)
    return type.size or (12 if type.kind is Kind.FLOAT else 22)
