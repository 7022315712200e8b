"""Translated values with their types in MySQL, and the conversions that MySQL makes without being asked."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum

from tailrace.model.table import BINARY, Column, Kind
from tailrace_writers.standby.catalog import StoredColumn
from tailrace_writers.standby.tables import Unmakeable


class Sort(Enum):
    NULL = "NULL"
    BOOLEAN = "a condition"
    INTEGER = "an integer"
    DECIMAL = "a decimal"
    FLOAT = "a floating-point number"
    TEXT = "text"
    LABEL = "an enum or a set"  # text to `=`, but a number to `<` and `+`
    DATE = "a date"
    DATETIME = "a DATETIME"
    INSTANT = "a TIMESTAMP"
    TIME = "a TIME"
    JSON = "JSON"
    BYTES = "bytes"
    OTHER = "a value whose type differs in the target"


NUMBERS = (Sort.BOOLEAN, Sort.INTEGER, Sort.DECIMAL, Sort.FLOAT)  # each can stand for those before it
MOMENTS = (Sort.DATE, Sort.DATETIME, Sort.INSTANT)

_NUMBER = re.compile(r"-?\d+(\.(\d+))?([eE][-+]?\d+)?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?")
_INTEGERS, _FLOATS, _TEXTS = ("int2", "int4", "int8"), ("float4", "float8"), ("text", "varchar")
_SAME = {  # each kind's sort, and the types in which its values need no conversion
    Kind.INTEGER: (Sort.INTEGER, _INTEGERS),
    Kind.YEAR: (Sort.INTEGER, _INTEGERS),
    Kind.DECIMAL: (Sort.DECIMAL, ("numeric",)),
    Kind.DOUBLE: (Sort.FLOAT, _FLOATS),
    Kind.FLOAT: (Sort.FLOAT, ("float8",)),
    Kind.DATE: (Sort.DATE, ("date",)),
    Kind.DATETIME: (Sort.DATETIME, ("timestamp",)),
    Kind.TIMESTAMP: (Sort.INSTANT, ("timestamptz",)),
    Kind.TIME: (Sort.TIME, ("interval",)),
    Kind.JSON: (Sort.JSON, ("jsonb",)),
    **dict.fromkeys((Kind.CHAR, Kind.VARCHAR, Kind.TEXT), (Sort.TEXT, _TEXTS)),
    **dict.fromkeys((Kind.ENUM, Kind.SET), (Sort.LABEL, _TEXTS)),
    **dict.fromkeys(BINARY, (Sort.BYTES, ("bytea",))),
}
_CONVERTED = {
    (Kind.INTEGER, "bool"): "{}::integer",
    (Kind.INTEGER, "numeric"): "{}",
    (Kind.FLOAT, "float4"): "{}::float8",  # MySQL computes in doubles
    (Kind.DATETIME, "timestamptz"): "({} AT TIME ZONE 'UTC')",
    (Kind.TIMESTAMP, "timestamp"): "({} AT TIME ZONE 'UTC')",
    (Kind.TIME, "time"): "{}::interval",
    (Kind.JSON, "json"): "{}::jsonb",
}


@dataclass(frozen=True)
class Term:
    sql: str  # it can be the operand of anything, without further parentheses
    sort: Sort
    collation: str = ""  # MySQL's; a constant has none
    scale: int = 0  # the digits that MySQL shows after the point
    constant: str | None = None
    column: str = ""  # if it is just a column: that column, with its type in the target
    type: str = ""  # and that type


def column_term(column: Column, stored: StoredColumn, sql: str) -> Term:
    """Return the value that the source's column would have, from the target's column of whatever type."""
    kind = column.type.kind
    term = Term(sql, Sort.OTHER, column.type.collation, column.type.scale, column=sql, type=stored.type)
    sort, same = _SAME.get(kind, (Sort.OTHER, ()))
    if stored.type in same and not column.type.subtype:
        return replace(term, sort=sort)
    if conversion := _CONVERTED.get((kind, stored.type)):
        return replace(term, sql=conversion.replace("{}", sql), sort=sort)
    if stored.labelled and sort in (Sort.TEXT, Sort.LABEL):
        return replace(term, sql=f"{sql}::text", sort=sort)
    if kind is Kind.BIT and stored.type == "bool":
        return replace(term, sql=f"{sql}::integer", sort=Sort.INTEGER)
    if kind is Kind.BIT and stored.type == "bit" and column.type.size < 64:
        return replace(term, sql=f"{sql}::bigint", sort=Sort.INTEGER)
    return term


def numeral(text: str) -> Term:
    if not (found := _NUMBER.fullmatch(text)):
        raise Unmakeable("it uses text as a number")
    sql = f"({text})" if text.startswith("-") else text
    if found[3]:
        return Term(f"{sql}::float8", Sort.FLOAT, constant=text)
    return Term(sql, Sort.DECIMAL if found[1] else Sort.INTEGER, scale=len(found[2] or ""), constant=text)


def mismatch(term: Term, wanted: str) -> Unmakeable:
    return Unmakeable(f"it uses {term.sort.value} as {wanted}, which PostgreSQL would not do as MySQL does")


def condition(term: Term) -> str:
    if term.sort in (Sort.BOOLEAN, Sort.NULL):
        return term.sql
    if term.type == "bool":
        return term.column
    if term.sort is Sort.INTEGER and term.constant:
        return "TRUE" if int(term.constant) else "FALSE"
    return f"({number(term).sql} <> 0)"


def number(term: Term) -> Term:
    if term.sort is Sort.BOOLEAN:
        return Term(f"{term.sql}::integer", Sort.INTEGER)
    if term.sort is Sort.TEXT and term.constant is not None:
        return numeral(term.constant)
    if term.sort not in (*NUMBERS, Sort.NULL):
        raise mismatch(term, "a number")
    return term


def text(term: Term) -> Term:
    if term.sort in (Sort.BOOLEAN, Sort.INTEGER):
        return Term(f"{number(term).sql}::text", Sort.TEXT)
    if term.sort is Sort.DECIMAL and (term.column or term.constant):  # the scale of other results differs
        return Term(f"{term.sql}::text", Sort.TEXT)
    if term.sort not in (Sort.TEXT, Sort.LABEL, Sort.NULL):
        raise mismatch(term, "text")
    return replace(term, sort=Sort.TEXT)


def moment(term: Term) -> Term:
    if term.sort is Sort.TEXT and term.constant and (found := _MOMENT.fullmatch(term.constant)):
        try:
            datetime.fromisoformat(term.constant)
        except ValueError:
            raise Unmakeable("it has a date that PostgreSQL cannot hold") from None
        return Term(f"{term.sql}::timestamp", Sort.DATETIME) if found[1] else Term(f"{term.sql}::date", Sort.DATE)
    if term.sort not in (*MOMENTS, Sort.NULL):
        raise mismatch(term, "a date")
    return term


def collation_of(*terms: Term) -> str:
    if len(found := {term.collation for term in terms if term.collation}) > 1:
        raise Unmakeable(f"it mixes the collations {' and '.join(sorted(found))}")
    return next(iter(found), "")


def alike(terms: list[Term]) -> list[Term]:
    """Return the terms as values that PostgreSQL compares with each other as MySQL does, but for collations."""
    sorts = {term.sort for term in terms} - {Sort.NULL}
    if sorts & set(NUMBERS) and sorts != {Sort.BOOLEAN}:
        return [number(term) for term in terms]
    if sorts & set(MOMENTS):
        return [moment(term) for term in terms]
    if sorts <= {Sort.TEXT, Sort.LABEL}:
        return terms
    # The server reads a constant as a value of the other side's type.
    typed = [term for term in terms if term.sort is not Sort.NULL and term.constant is None]
    if len({(term.sort, term.type if term.sort is Sort.OTHER else "") for term in typed}) <= 1 and (
        len(sorts) == 1 or typed[0].sort is Sort.TIME or typed[0].type == "uuid"
    ):
        return terms
    raise Unmakeable(f"it mixes {' and '.join(sorted(sort.value for sort in sorts))}")


def one_of(sql: str, terms: list[Term]) -> Term:
    """Return the term for SQL whose value is that of any one of these, which are `alike`."""
    sorts = {term.sort for term in terms}
    order = (
        *reversed(NUMBERS),
        *reversed(MOMENTS),
        Sort.TIME,
        Sort.JSON,
        Sort.BYTES,
        Sort.OTHER,
        Sort.TEXT,
        Sort.LABEL,
    )
    sort = next((sort for sort in order if sort in sorts), Sort.NULL)
    type = next((term.type for term in terms if term.sort is Sort.OTHER), "")
    scale = max(term.scale for term in terms)
    return Term(sql, Sort.TEXT if sort is Sort.LABEL else sort, collation_of(*terms), scale, type=type)


def assigned(term: Term, column: Column, stored: StoredColumn) -> str:
    """Return the value for the target's column, if the source's column is given the term."""
    kind, type = column.type.kind, stored.type
    if term.sort is Sort.NULL:
        return term.sql
    if term.column and term.type == type and term.sort is Sort.OTHER:
        return term.column
    if type == "bool":
        return condition(term)
    if type in (*_INTEGERS, *_FLOATS, "numeric"):
        return number(term).sql
    if type in _TEXTS:
        return f"{term.sql}::text" if term.sort is Sort.JSON else text(term).sql
    if stored.labelled or (type == "uuid" and term.sort is Sort.TEXT):
        return f"{text(term).sql}::{stored.declared}"
    if type == "uuid" and term.sort is Sort.BYTES:
        return f"encode({term.sql}, 'hex')::uuid"
    if type == "date":
        return f"{moment(term).sql}::date"
    if type in ("timestamp", "timestamptz"):
        return _timestamp(moment(term), column, type)
    if type in ("json", "jsonb") and (term.sort is Sort.JSON or term.constant is not None):
        return f"{term.sql}::{type}"
    if (kind, term.sort) == (Kind.TIME, Sort.TIME) or (type, term.sort) == ("bytea", Sort.BYTES):
        return term.sql
    raise mismatch(term, f"a value of the type {stored.declared}")


def _timestamp(term: Term, column: Column, type: str) -> str:
    """A DATETIME in a `timestamptz` is in UTC, and so is a TIMESTAMP in a `timestamp`."""
    sql, is_datetime = term.sql, column.type.kind is Kind.DATETIME
    if type == "timestamptz" and is_datetime and term.sort is not Sort.INSTANT:
        sql = f"({sql}::timestamp AT TIME ZONE 'UTC')"
    elif type == "timestamp" and not is_datetime:
        sql = f"({sql}::timestamptz AT TIME ZONE 'UTC')"
    return f"{sql}::{type}({column.type.scale})" if term.scale > column.type.scale else sql


def now(scale: int) -> Term:
    """Return the time at which the statement began, to as many digits as MySQL keeps."""
    if unit := {0: "second", 3: "milliseconds"}.get(scale):
        return Term(f"date_trunc('{unit}', statement_timestamp())", Sort.INSTANT, scale=scale)
    return Term("statement_timestamp()" + f"::timestamptz({scale})" * (scale < 6), Sort.INSTANT, scale=scale)
