"""Maps PostgreSQL's types to the table model. One that the model has no kind for is text, as the server prints it."""

import re
from dataclasses import replace
from functools import lru_cache

from tailrace.model.table import ANY_YEAR, Kind, Type

CHARSET, COLLATION = "utf8mb4", "utf8mb4_0900_bin"  # no two texts are equal under it
_LONGEST = 2**32 - 1
_TEXT = Type(Kind.TEXT, _LONGEST, charset=CHARSET, collation=COLLATION, native="text")
_FIXED = {
    "smallint": Type(Kind.INTEGER, 2),
    "integer": Type(Kind.INTEGER, 4),
    "bigint": Type(Kind.INTEGER, 8),
    "oid": Type(Kind.INTEGER, 4, unsigned=True),
    "boolean": Type(Kind.BOOLEAN),
    "real": Type(Kind.FLOAT),
    "double precision": Type(Kind.DOUBLE),
    "money": Type(Kind.DECIMAL, 19, 2),
    "bytea": Type(Kind.BLOB, _LONGEST),
    "date": Type(Kind.DATE),
    "uuid": replace(_TEXT, kind=Kind.CHAR, size=36),
}
_TIMES = {
    "timestamp without time zone": Type(Kind.DATETIME),
    "timestamp with time zone": Type(Kind.TIMESTAMP, subtype=ANY_YEAR),
    "time without time zone": Type(Kind.TIME),
}
# The values of these name things in the source's own catalog, or cannot be read back.
_LOCAL = re.compile(r"reg[a-z]+|aclitem|pg_(?!lsn|snapshot)[a-z_]+|gtsvector|refcursor|(?:int2|oid)vector|xid|cid|tid")
_EXTENSION = re.compile(r"\w+\.\w+(\([\w,]+\))?(\[\])?", re.ASCII)  # with no name that needs quotes
_MODIFIER = re.compile(r"\((\d+)(?:,(-?\d+))?\)")


@lru_cache(maxsize=4096)
def type_of(printed: str) -> Type:
    """Return the type for an `Attribute.printed`. An extension's type is text, and keeps its qualified name."""
    if "." in printed:
        return replace(_TEXT, native=printed) if _EXTENSION.fullmatch(printed) else _TEXT
    if not printed or _LOCAL.fullmatch(printed.removesuffix("[]")):
        return _TEXT
    found = _MODIFIER.search(printed)
    size, scale = (int(found[1]), int(found[2] or 0)) if found else (None, 0)
    return replace(_model(_MODIFIER.sub("", printed), size, scale), native=printed)


def _model(name: str, size: int | None, scale: int) -> Type:
    if name in _TIMES:
        return replace(_TIMES[name], scale=6 if size is None else size)
    if name == "numeric":
        fits = size is not None and size <= 65 and 0 <= scale <= min(size, 30)
        return Type(Kind.DECIMAL, size or 0, scale) if fits else Type(Kind.NUMBER)
    if name in ("character", "character varying") and size:  # the padding of a character(n) is part of its value
        return replace(_TEXT, kind=Kind.VARCHAR, size=size)
    return _FIXED.get(name, _TEXT)


def keeps_values(old: Type, new: Type) -> bool:
    """Whether a retype that rewrote no rows leaves every value printed as it was."""
    was, now = (_MODIFIER.sub("", each.native).replace("character varying", "text") for each in (old, new))
    return was == now and (was == "text" or (old.kind is new.kind and (was != "numeric" or old.scale == new.scale)))


def fill_of(printed: str, type: Type) -> str | None:
    """Return a value in the spelling of `Column.fill`, or None if it has none, as NaN and the infinities do not."""
    match type.kind:
        case Kind.BOOLEAN:
            return "1" if printed == "t" else "0"
        case Kind.BLOB:
            return printed.removeprefix("\\x")
        case Kind.DECIMAL | Kind.NUMBER | Kind.FLOAT | Kind.DOUBLE:
            return re.sub("[$,]", "", printed) if printed[-1].isdigit() else None
        case Kind.DATE | Kind.DATETIME | Kind.TIMESTAMP | Kind.TIME:
            if not (found := re.fullmatch(r"((?:\d{4}-\d\d-\d\d ?)?(?:\d\d:\d\d:\d\d)?)\.?(\d*)(?:\+00)?", printed)):
                return None
            return f"{found[1]}.{found[2]:0<{type.scale}}" if type.scale else found[1]
    return printed
