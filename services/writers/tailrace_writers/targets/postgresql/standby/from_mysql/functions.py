"""The functions of MySQL that have an exact counterpart. Each entry takes its arguments' terms."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tailrace_writers.standby.tables import Unmakeable
from tailrace_writers.targets.postgresql.names import literal
from tailrace_writers.targets.postgresql.standby.from_mysql.terms import (
    Sort,
    Term,
    alike,
    collation_of,
    mismatch,
    moment,
    now,
    number,
    one_of,
    text,
)

_STEP = r'\.(\w+)|\."([^"\\]*)"|\[(\d+)\]'
_JSON_COLLATION = "utf8mb4_bin"
_ZERO = Term("0", Sort.INTEGER, constant="0")


def _whole(term: Term, least: int = 0) -> int:
    """Return a constant argument. The servers count differently from the end of a string, and from 0."""
    if term.sort is not Sort.INTEGER or term.constant is None or int(term.constant) < least:
        raise Unmakeable(f"it gives a function a position or a length that is not a constant of at least {least}")
    return int(term.constant)


def _on_text(template: str, count: int) -> Callable[..., Term]:
    def call(*terms: Term) -> Term:
        if len(terms) != count:
            raise Unmakeable("it calls a function with arguments that Tailrace does not translate")
        return Term(template.format(*(text(term).sql for term in terms)), Sort.TEXT, collation_of(*terms))

    return call


def _concat(*terms: Term) -> Term:
    return Term(f"({' || '.join(text(term).sql for term in terms)})", Sort.TEXT, collation_of(*terms))


def _concat_ws(*terms: Term) -> Term:
    return Term(f"concat_ws({', '.join(text(term).sql for term in terms)})", Sort.TEXT, collation_of(*terms))


def _end(side: str, term: Term, length: Term) -> Term:
    return Term(f'"{side}"({text(term).sql}, {_whole(length)})', Sort.TEXT, term.collation)


def _substring(term: Term, start: Term, length: Term | None = None) -> Term:
    rest = f", {_whole(length)}" if length else ""
    return Term(f"substr({text(term).sql}, {_whole(start, 1)}{rest})", Sort.TEXT, term.collation)


def _octet_length(term: Term) -> Term:
    if term.sort is not Sort.BYTES and term.collation and not term.collation.startswith(("utf8", "ascii")):
        raise Unmakeable("it counts the bytes of text that is not UTF-8 in the source")
    return Term(f"octet_length({(term if term.sort is Sort.BYTES else text(term)).sql})", Sort.INTEGER)


def _md5(term: Term) -> Term:
    _octet_length(term)
    return Term(f"md5({(term if term.sort is Sort.BYTES else text(term)).sql})", Sort.TEXT)


def _exact(term: Term) -> Term:
    """Return a number that is not a float, since the servers round and divide those differently."""
    if term.sort is Sort.FLOAT:
        raise mismatch(term, "an exact number")
    return number(term)


def _round(term: Term, digits: Term = _ZERO, *, name: str = "round") -> Term:
    return Term(f"{name}({_exact(term).sql}::numeric, {_whole(digits)})", Sort.DECIMAL, scale=_whole(digits))


def _to_whole(name: str, term: Term) -> Term:
    if term.sort is Sort.FLOAT:
        return Term(f"{name}({term.sql})", Sort.FLOAT)
    return Term(f"{name}({number(term).sql}::numeric)", Sort.INTEGER)


def _mod(left: Term, right: Term) -> Term:
    terms = [_exact(left), _exact(right)]
    return one_of(f"mod({terms[0].sql}, {terms[1].sql})", terms)


def _coalesce(*arguments: Term) -> Term:
    terms = alike(list(arguments))
    return one_of(f"coalesce({', '.join(term.sql for term in terms)})", terms)


def _extreme(name: str, *arguments: Term) -> Term:
    """PostgreSQL skips a NULL, where MySQL returns it."""
    terms = alike(list(arguments))
    if any(term.sort in (Sort.TEXT, Sort.LABEL, Sort.JSON, Sort.OTHER) for term in terms):
        raise Unmakeable(f"it takes the {name} of values that the servers order differently")
    listed = ", ".join(term.sql for term in terms)
    return one_of(f"(CASE WHEN num_nulls({listed}) = 0 THEN {name}({listed}) END)", terms)


def _part(field: str, term: Term) -> Term:
    return Term(f"floor(extract({field} FROM {moment(term).sql}))::integer", Sort.INTEGER)


def _utc(digits: Term = _ZERO) -> Term:
    return Term(f"({now(_whole(digits)).sql} AT TIME ZONE 'UTC')", Sort.DATETIME, scale=_whole(digits))


def _json(term: Term) -> str:
    if term.sort is not Sort.JSON and not (term.sort is Sort.TEXT and term.column):  # MariaDB's JSON is text
        raise mismatch(term, "JSON")
    return term.sql if term.sort is Sort.JSON else f"{term.sql}::jsonb"


def _json_extract(document: Term, path: Term) -> Term:
    if not re.fullmatch(rf"\$(?:{_STEP})*", path.constant or ""):
        raise Unmakeable("it has a JSON path that is not a plain list of keys and positions")
    steps = [index or literal(bare or quoted) for bare, quoted, index in re.findall(_STEP, path.constant or "")]
    return Term(f"({' -> '.join([_json(document), *steps])})", Sort.JSON)


def _json_unquote(term: Term) -> Term:
    """MySQL spells a JSON null, where PostgreSQL returns NULL."""
    if term.sort is not Sort.JSON:
        raise mismatch(term, "JSON")
    return Term(f"coalesce({term.sql} #>> '{{}}', {term.sql}::text)", Sort.TEXT, _JSON_COLLATION)


def _uuid_to_bin(term: Term) -> Term:
    return Term(f"uuid_send({text(term).sql}::uuid)", Sort.BYTES)


FUNCTIONS: dict[str, Callable[..., Term]] = {
    "abs": lambda term: replace(number(term), sql=f"abs({number(term).sql})", constant=None, column="", type=""),
    "ceil": partial(_to_whole, "ceil"),
    "char_length": lambda term: Term(f"char_length({text(term).sql})", Sort.INTEGER),
    "coalesce": _coalesce,
    "concat": _concat,
    "concat_ws": _concat_ws,
    "current_date": lambda: Term("statement_timestamp()::date", Sort.DATE),
    "date": lambda term: Term(f"{moment(term).sql}::date", Sort.DATE),
    "datediff": lambda end, start: Term(f"({moment(end).sql}::date - {moment(start).sql}::date)", Sort.INTEGER),
    "floor": partial(_to_whole, "floor"),
    "greatest": partial(_extreme, "greatest"),
    "json_array": lambda: Term("'[]'::jsonb", Sort.JSON),
    "json_extract": _json_extract,
    "json_object": lambda: Term("'{}'::jsonb", Sort.JSON),
    "json_unquote": _json_unquote,
    "json_valid": lambda term: Term(f"(jsonb_typeof({_json(term)}) <> '')", Sort.BOOLEAN),  # other text fails the cast
    "least": partial(_extreme, "least"),
    "left": partial(_end, "left"),
    "ltrim": _on_text("ltrim({})", 1),
    "md5": _md5,
    "mod": _mod,
    "now": lambda digits=_ZERO: now(_whole(digits)),
    "octet_length": _octet_length,
    "rand": lambda: Term("random()", Sort.FLOAT),
    "replace": _on_text("replace({}, {}, {})", 3),
    "reverse": _on_text("reverse({})", 1),
    "right": partial(_end, "right"),
    "round": _round,
    "rtrim": _on_text("rtrim({})", 1),
    "substring": _substring,
    "trim": _on_text("btrim({})", 1),
    "truncate": partial(_round, name="trunc"),
    "utc_timestamp": _utc,
    "uuid": lambda: Term("gen_random_uuid()::text", Sort.TEXT),
    "uuid_to_bin": _uuid_to_bin,
    **{field: partial(_part, field) for field in ("year", "quarter", "month", "day", "hour", "minute", "second")},
}
