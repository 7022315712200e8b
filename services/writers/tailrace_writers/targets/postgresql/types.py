"""The PostgreSQL type of each column, and how values get from one type to the next."""

import re
from datetime import datetime

from tailrace.errors import Refused
from tailrace.model.table import BINARY, DATES, TEXTUAL, Column, Kind, Table, Type
from tailrace_writers.targets.postgresql.names import literal, named
from tailrace_writers.targets.postgresql.options import Options

_BASES = {
    Kind.BOOLEAN: "boolean",
    Kind.DECIMAL: "numeric",
    Kind.NUMBER: "numeric",
    Kind.FLOAT: "real",
    Kind.DOUBLE: "double precision",
    Kind.BIT: '"bit"',  # unquoted, it means bit(1)
    Kind.YEAR: "smallint",
    Kind.DATE: "date",
    Kind.DATETIME: "timestamp",
    Kind.TIMESTAMP: "timestamptz",
    Kind.TIME: "interval",
    Kind.JSON: "jsonb",
    **dict.fromkeys(TEXTUAL, "text"),
    **dict.fromkeys(BINARY, "bytea"),
}
_EXACT_NUMBERS = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.NUMBER, Kind.YEAR})
_NUMBERS = _EXACT_NUMBERS | {Kind.FLOAT, Kind.DOUBLE}
_ENCODINGS = {"utf8mb4": "UTF8", "utf8mb3": "UTF8", "ascii": "UTF8", "latin1": "WIN1252"}
_MODIFIER = re.compile(r"\(.*\)| without time zone")
_MODELLED = frozenset(
    {"smallint", "integer", "bigint", "boolean", "real", "double precision", "numeric", "text", "character varying"}
    | {"bytea", "date", "timestamp", "timestamp with time zone"}
)
_JSON_ESCAPE = re.compile(r"\\(?:(u0000)|.)")


def base_type(type: Type) -> str:
    """Return the type without a length, since a cast to a length cuts silently where an assignment would fail."""
    if type.kind is not Kind.INTEGER:
        return _BASES[type.kind]
    size = type.size + type.unsigned
    return "smallint" if size <= 2 else "integer" if size <= 4 else "bigint" if size <= 8 else "numeric"


def is_printed(type: Type) -> bool:
    """Whether it is one of PostgreSQL's own types that the model has no kind for, so that values go in as text."""
    return bool(type.native) and _MODIFIER.sub("", type.native) not in _MODELLED


def is_extension(type: Type) -> bool:
    """Whether an extension of the source provides it. It is text here, except as `extensions` decides."""
    return "." in type.native


def unqualified(printed: str) -> str:
    return printed.rpartition(".")[2]


def array_type(type: Type) -> str:
    """Return the type of an array of its values. Arrays do not nest, and some types have another separator."""
    return "text[]" if is_printed(type) else f"{base_type(type)}[]"


def from_array(element: str, type: Type) -> str:
    """Return the expression that makes a value of the type from an element of its `array_type`."""
    return f"{element}::{type_sql(type)}" if is_printed(type) else element


def as_text(value: str, type: Type) -> str:
    """Return the expression for a value's text. A cast would trim a `character`, and add a mask to an `inet`."""
    if type.native == "money":
        return f"{value}::numeric::text"
    return f"CASE WHEN {value} IS NOT NULL THEN concat({value}) END" if is_printed(type) else f"{value}::text"


def type_sql(type: Type) -> str:
    if type.native:
        return "text" if is_extension(type) else type.native
    match type.kind:
        case Kind.CHAR | Kind.VARCHAR:
            return f"varchar({max(type.size, 1)})"
        case Kind.DECIMAL:
            return f"numeric({type.size},{type.scale})"
        case Kind.BIT:
            return f"bit({type.size})"
        case Kind.INTEGER if base_type(type) == "numeric":
            return "numeric(20,0)"
    return base_type(type)


def is_nullable(column: Column, table: Table, options: Options) -> bool:
    if column.id in table.key:
        return False
    return column.nullable or (column.type.kind in DATES and options.zero_dates == "null")


def fill_sql(column: Column, options: Options) -> str | None:
    """Return an added column's value in the existing rows, or None if PostgreSQL cannot hold it."""
    text, type = column.fill, column.type
    if text is None:
        return "NULL"
    if type.kind in DATES:
        try:
            datetime.fromisoformat(text)
        except ValueError:
            return "NULL" if options.zero_dates == "null" else None
    elif type.kind is Kind.BIT:
        text = f"{int(text or '0', 16):0{type.size}b}"
    elif type.kind in BINARY:
        text = "\\x" + text.ljust(2 * type.size * (type.kind is Kind.BINARY), "0")
    else:
        if type.kind is Kind.JSON:
            text = _JSON_ESCAPE.sub(lambda found: "\0" if found[1] else found[0], text)
        if "\0" in text and options.nul == "hold":
            return None
        text = text.replace("\0", "\ufffd" if options.nul == "replace" else "")
    return literal(text)


def unstorable_fill(column: Column) -> Refused:
    return Refused(
        "target",
        f"the new column {column.name} starts as a zero date or a NUL, which PostgreSQL cannot store",
        "set `zero_dates: null` or `nul: replace` in the target's options",
    )


def conversion(was: Column, now: Column) -> str:
    """Return the expression that gives a retyped column the values which it has in the source."""
    old, new, value = was.type, now.type, named(now)
    if is_printed(old) or is_printed(new):
        return f"({as_text(value, old)})::{type_sql(new) if is_printed(new) else base_type(new)}"
    if old.kind is Kind.BIT:
        number = f"lpad({value}::text, 64, '0')::bit(64)::bigint"
        if new.kind is Kind.BIT:
            return f"right(lpad({value}::text, 64, '0'), {new.size})::bit({new.size})"
        if new.kind in _NUMBERS:
            return f"({number} + 2::numeric ^ 64) % (2::numeric ^ 64)"
    elif old.kind in _EXACT_NUMBERS and new.kind is Kind.BIT:
        return f"({value} - ({value} >= 2::numeric ^ 63)::int * 2::numeric ^ 64)::bigint::bit({new.size})"
    elif base_type(old) == base_type(new) or {old.kind, new.kind} <= _NUMBERS or {old.kind, new.kind} <= DATES:
        return value
    elif new.kind in TEXTUAL and (text := _as_text(old, new, value)):
        return text
    elif old.kind in TEXTUAL and new.kind in BINARY and old.charset in _ENCODINGS:
        return f"convert_to({value}, '{_ENCODINGS[old.charset]}')"
    raise Refused(
        "target",
        f"PostgreSQL cannot turn column {now.name} from {old.kind} into {new.kind}",
        "run: tailrace recopy FILE TABLE --target TARGET",
    )


def _as_text(old: Type, new: Type, value: str) -> str | None:
    fraction = old.scale + 1 if old.scale else 0
    if old.kind in BINARY and new.charset in _ENCODINGS:
        return f"convert_from({value}, '{_ENCODINGS[new.charset]}')"
    if old.kind is Kind.YEAR:
        return f"lpad({value}::text, 4, '0')"
    if old.kind in _EXACT_NUMBERS or old.kind is Kind.DATE:
        return None if old.zerofill else f"{value}::text"
    if old.kind in DATES:
        return f"left(to_char({value}, 'YYYY-MM-DD HH24:MI:SS.US'), {19 + fraction})"
    return None
