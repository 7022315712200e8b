"""The names of types, as a `types` rule writes them and as messages show them."""

import re
from dataclasses import replace

from tailrace.model.table import ANY_YEAR, Kind, Type

LONGEST = 2**32 - 1
TEXT = Type(Kind.TEXT, LONGEST, charset="utf8mb4", collation="utf8mb4_0900_bin")
UUID = replace(TEXT, kind=Kind.CHAR, size=36, native="uuid")
INET = replace(TEXT, kind=Kind.VARCHAR, size=49, native="inet")
TIME_OF_DAY = "time without time zone"
KNOWN = (
    "boolean, tinyint, smallint, mediumint, integer, bigint (each perhaps unsigned), numeric, numeric(p,s), real, "
    "double precision, text, varchar(n), char(n), enum('a','b'), uuid, inet, json, bytea, binary(n), varbinary(n), "
    "date, timestamp, timestamptz, time (each of those three perhaps with its digits) and interval"
)

_INTEGERS = {"tinyint": 1, "smallint": 2, "mediumint": 3, "integer": 4, "bigint": 8}
_ALIASES = {
    "bool": "boolean",
    "int": "integer",
    "decimal": "numeric",
    "float": "real",
    "double": "double precision",
    "jsonb": "json",
    "longtext": "text",
    "blob": "bytea",
    "longblob": "bytea",
    "datetime": "timestamp",
    "character varying": "varchar",
    "timestamp with time zone": "timestamptz",
}
_PLAIN = {
    "boolean": Type(Kind.BOOLEAN),
    "numeric": Type(Kind.NUMBER, native="numeric"),
    "real": Type(Kind.FLOAT),
    "double precision": Type(Kind.DOUBLE),
    "text": TEXT,
    "uuid": UUID,
    "inet": INET,
    "json": Type(Kind.JSON),
    "bytea": Type(Kind.BLOB, LONGEST),
    "date": Type(Kind.DATE),
    "interval": Type(Kind.TIME, scale=6),
    **{name: Type(Kind.INTEGER, size) for name, size in _INTEGERS.items()},
}
_MOMENTS = {
    "timestamp": Type(Kind.DATETIME),
    "timestamptz": Type(Kind.TIMESTAMP, subtype=ANY_YEAR),
    "time": Type(Kind.TIME, native=TIME_OF_DAY),
}
_SIZED = {
    "varchar": replace(TEXT, kind=Kind.VARCHAR),
    "char": replace(TEXT, kind=Kind.CHAR),
    "binary": Type(Kind.BINARY),
    "varbinary": Type(Kind.VARBINARY),
}
_LARGEST = {"varchar": 10_485_760, "char": 255, "binary": 255, "varbinary": 65_535}
_NAME = re.compile(r"([a-z ]+?) ?(?:\( ?([0-9]{1,9}) ?(?:, ?([0-9]{1,9}) ?)?\))?( unsigned)?")
_LABEL = r"'((?:[^']|'')*)'"
_ENUM = re.compile(rf"\s*enum\s*\(\s*{_LABEL}(?:\s*,\s*{_LABEL})*\s*\)\s*", re.IGNORECASE)


def parse_type(text: str) -> Type:
    """Return the type of that name. Raise ValueError if there is none."""
    if _ENUM.fullmatch(text):
        labels = dict.fromkeys(label.replace("''", "'") for label in re.findall(_LABEL, text))
        return replace(TEXT, kind=Kind.ENUM, size=0, labels=tuple(labels))
    if found := _NAME.fullmatch(" ".join(text.lower().split())):
        name, size, scale = _ALIASES.get(found[1], found[1]), int(found[2] or 0), int(found[3] or 0)
        match name, found[2], found[3], found[4]:
            case _, None, None, unsigned if name in (_INTEGERS if unsigned else _PLAIN):
                return replace(_PLAIN[name], unsigned=bool(unsigned))
            case _, digits, None, None if name in _MOMENTS and size <= 6:
                return replace(_MOMENTS[name], scale=size if digits else 6)
            case _, _, None, None if 0 < size <= _LARGEST.get(name, 0):
                return replace(_SIZED[name], size=size)
            case "numeric", _, _, None if 0 < size <= 65 and scale <= min(size, 30):
                return Type(Kind.DECIMAL, size, scale)
    raise ValueError(f"{text[:80]} is not a type that a column can be given; the types are {KNOWN}")


def type_name(type: Type) -> str:
    """Return a type's name. It leaves out an ENUM's labels, which are the values of rows."""
    if type.native:
        return type.native.removesuffix(" without time zone")
    sign = " unsigned" * type.unsigned
    match type.kind:
        case Kind.INTEGER:
            return next(name for name, size in _INTEGERS.items() if size == type.size) + sign
        case Kind.DECIMAL:
            return f"numeric({type.size},{type.scale}){sign}"
        case Kind.CHAR | Kind.VARCHAR | Kind.BINARY | Kind.VARBINARY | Kind.BIT:
            return type.subtype if type.subtype and type.kind is Kind.BINARY else f"{type.kind}({type.size})"
        case Kind.DATETIME | Kind.TIMESTAMP | Kind.TIME:
            return f"{'timestamptz' if type.subtype else type.kind}({type.scale})"
        case Kind.TEXT | Kind.BLOB if type.size < LONGEST:
            return f"{type.kind} of up to {type.size:,} bytes"
    return str(type.kind)
