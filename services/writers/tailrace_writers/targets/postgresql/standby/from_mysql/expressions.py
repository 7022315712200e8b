"""Translates one expression. Whatever this file does not name is refused, never passed on as it is."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace

from sqlglot import exp

from tailrace_writers.standby.syntax import arguments, only, untranslated
from tailrace_writers.standby.tables import Unmakeable
from tailrace_writers.targets.postgresql.names import literal
from tailrace_writers.targets.postgresql.standby.from_mysql.collations import Collations, ignores_case
from tailrace_writers.targets.postgresql.standby.from_mysql.functions import FUNCTIONS
from tailrace_writers.targets.postgresql.standby.from_mysql.terms import (
    Sort,
    Term,
    alike,
    collation_of,
    condition,
    mismatch,
    moment,
    number,
    numeral,
    one_of,
    text,
)

Node = exp.Expression

_EQUALITIES: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.NullSafeEQ: "IS NOT DISTINCT FROM"}
_ORDERINGS: dict[type, str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_CONNECTIVES: dict[type, str] = {exp.And: "AND", exp.Or: "OR", exp.Xor: "<>"}
_ARITHMETIC: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
_UNITS = frozenset({"SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR"})
_DAY_ONE = exp.Literal.string("0000-01-01")  # sqlglot reads TO_DAYS as the days since this one, plus 1
_DIVISION_DIGITS = 4  # MySQL's div_precision_increment, unless it is changed
_NAMES = {  # sqlglot's names for functions, where they are not those of FUNCTIONS
    "concatws": "concat_ws",
    "currentdate": "current_date",
    "currenttimestamp": "now",
    "dayofmonth": "day",
    "jsonextract": "json_extract",
    "jsonobject": "json_object",
    "trunc": "truncate",
    "tsordstodate": "date",
    "utctimestamp": "utc_timestamp",
}
# The part of the syntax of regular expressions that both servers share, one piece at a time.
_PATTERN_PIECE = re.compile(
    r"\[\^?[\w .@%+:/#,-]+\]|\\[.+*?()|^$\[\]{}-]|\{\d+(?:,\d*)?\}|\((?!\?)|[\w @%:/#,=+*?)|^$.-]", re.A
)
_PATTERN_CHANGES = {".": r"[^\n]", "$": r"(?=\n?$)"}


class Translator:
    """`column` gives the term for a column. Each method raises Unmakeable for what could mean something else."""

    def __init__(self, column: Callable[[exp.Column], Term], collations: Collations) -> None:
        self._column, self.collations = column, collations

    def term(self, node: Node) -> Term:
        if operator := _EQUALITIES.get(type(node)) or _ORDERINGS.get(type(node)):
            return self._compare(self.term(node.this), operator, self.term(node.expression))
        if operator := _CONNECTIVES.get(type(node)):
            return _truth(f"{self.condition(node.this)} {operator} {self.condition(node.expression)}")
        match node:
            case exp.Paren():
                return self.term(node.this)
            case exp.Column():
                return self._column(node)
            case exp.Null():
                return Term("NULL", Sort.NULL)
            case exp.Boolean():
                return Term("TRUE" if node.this else "FALSE", Sort.BOOLEAN)
            case exp.Literal() | exp.Introducer():
                return _constant(node)
            case exp.JSONPath():
                return _constant(exp.Literal.string(node.sql("mysql")[1:-1]))
            case exp.Not():
                return _truth(f"NOT {self.condition(node.this)}")
            case exp.Is() | exp.In() | exp.Between() | exp.Like() | exp.RegexpLike():
                test = self._test(node)
                return _truth(f"NOT {test.sql}") if node.args.get("negate") else test
            case exp.Neg():
                value = number(self.term(node.this))
                return (
                    numeral(f"-{value.sql}")
                    if value.sql.replace(".", "").isdigit()
                    else one_of(f"(- {value.sql})", [value])
                )
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.IntDiv():
                return self._compute(node)
            case exp.DateAdd() | exp.DateSub():
                return self._shift(
                    node.this, "+" if isinstance(node, exp.DateAdd) else "-", node.expression, node.text("unit")
                )
            case exp.Case() | exp.If() | exp.Nullif():
                return self._choose(node)
            case exp.Cast():
                return self._cast(node)
            case exp.Collate():
                return replace(text(self.term(node.this)), collation=node.expression.name.lower(), column="")
        return self._call(node)

    def condition(self, node: Node) -> str:
        return condition(self.term(node))

    def keys(self, terms: list[Term], *, ordered: bool = False) -> list[str]:
        """Return values that are equal, or with `ordered` also sort, as MySQL finds these terms to."""
        terms = alike(terms)
        sorts = {term.sort for term in terms} - {Sort.NULL}
        if ordered and (
            odd := next((term for term in terms if term.sort in (Sort.LABEL, Sort.JSON, Sort.OTHER)), None)
        ):
            raise mismatch(odd, "a value with an order")
        if not (sorts and sorts <= {Sort.TEXT, Sort.LABEL}):
            return [term.sql for term in terms]
        collation = self._collation(terms)
        return [(self.collations.sort_key if ordered else self.collations.key)(term.sql, collation) for term in terms]

    def _collation(self, terms: list[Term]) -> str:
        if not (collation := collation_of(*terms)):
            raise Unmakeable("it compares text by the collation of a session, which is not known")
        return collation

    def divisor(self, sql: str) -> str:
        """Return what to divide by. In a statement that writes, a strict MySQL refuses to divide by zero too."""
        return sql

    def _compare(self, left: Term, operator: str, right: Term) -> Term:
        if operator in ("=", "<>") and "" in (left.constant, right.constant) and left.sort is right.sort is Sort.TEXT:
            blank = self._collation([left, right]).removesuffix("_ci")  # no letter is blank, whatever its case
            return _truth(f" {operator} ".join(self.collations.key(term.sql, blank) for term in (left, right)))
        return _truth(f" {operator} ".join(self.keys([left, right], ordered=operator in _ORDERINGS.values())))

    def _test(self, node: Node) -> Term:
        value = self.term(node.this)
        match node:
            case exp.Is(expression=exp.Null()):
                return _truth(f"{value.column or value.sql} IS NULL")
            case exp.Is(expression=exp.Boolean()):
                return _truth(f"{condition(value)} IS {self.term(node.expression).sql}")
            case exp.In():
                only(node, "this", "expressions", "negate")
                first, *rest = self.keys([value, *map(self.term, node.expressions)])
                return _truth(f"{first} IN ({', '.join(rest)})")
            case exp.Between():
                only(node, "this", "low", "high", "negate")
                bounds = [self.term(node.args["low"]), self.term(node.args["high"])]
                return _truth("{} BETWEEN {} AND {}".format(*self.keys([value, *bounds], ordered=True)))
            case exp.Like():
                pattern = text(self.term(node.expression))
                if (
                    pattern.constant is not None
                    and pattern.constant.isascii()
                    and not any(map(str.isalpha, pattern.constant))
                ):
                    return _truth(f"{text(value).sql} LIKE {pattern.sql}")
                return _truth(self.collations.like(text(value).sql, pattern.sql, self._collation([value, pattern])))
            case exp.RegexpLike():
                only(node, "this", "expression", "negate")
                operator = "~*" if ignores_case(self._collation([value])) else "~"
                return _truth(f"{text(value).sql} {operator} {_pattern(self.term(node.expression))}")
        raise untranslated(node)

    def _compute(self, node: Node) -> Term:
        if isinstance(interval := node.expression, exp.Interval) and isinstance(node, exp.Add | exp.Sub):
            return self._shift(node.this, _ARITHMETIC[type(node)], interval.this, interval.text("unit"))
        left, right = number(self.term(node.this)), number(self.term(node.expression))
        result = one_of("", [left, right])
        if isinstance(node, exp.IntDiv):
            return Term(f"div({left.sql}::numeric, {self.divisor(right.sql)}::numeric)", Sort.INTEGER)
        if isinstance(node, exp.Div):
            if result.sort is Sort.FLOAT:
                return Term(f"({left.sql} / {self.divisor(right.sql)})", Sort.FLOAT)
            sql = f"({left.sql}::numeric / {self.divisor(right.sql)})"
            return Term(sql, Sort.DECIMAL, scale=left.scale + _DIVISION_DIGITS)
        # MySQL computes with integers of 64 bits, however narrow the columns are.
        first = left.sql + "::bigint" * (result.sort is Sort.INTEGER and left.type != "numeric")
        scale = left.scale + right.scale if isinstance(node, exp.Mul) else result.scale
        return Term(f"({first} {_ARITHMETIC[type(node)]} {right.sql})", result.sort, scale=scale)

    def _shift(self, start: Node, sign: str, amount: Node, unit: str) -> Term:
        value, count = moment(self.term(start)), number(self.term(amount))
        if unit.upper() not in _UNITS or count.sort is not Sort.INTEGER:
            raise Unmakeable("it has an INTERVAL that is not a whole number of one unit")
        sql = f"({value.sql} {sign} {count.sql} * interval '1 {unit.lower()}')"
        if value.sort is not Sort.DATE:
            return Term(sql, value.sort, scale=value.scale)
        return (
            Term(sql, Sort.DATETIME)
            if unit.upper() in ("SECOND", "MINUTE", "HOUR")
            else Term(f"{sql}::date", Sort.DATE)
        )

    def _choose(self, node: Node) -> Term:
        null = exp.Null()
        if isinstance(node, exp.Nullif):
            value = self.term(node.this)
            same = self._compare(value, "=", self.term(node.expression))
            return one_of(f"(CASE WHEN {same.sql} THEN NULL ELSE {value.sql} END)", [value])
        branches = [node] if isinstance(node, exp.If) else node.args["ifs"]
        otherwise = node.args.get("false" if isinstance(node, exp.If) else "default") or null
        subject = self.term(node.this) if isinstance(node, exp.Case) and node.this else None
        tests = [
            self._compare(subject, "=", self.term(each.this)).sql if subject else self.condition(each.this)
            for each in branches
        ]
        values = alike([*(self.term(each.args["true"]) for each in branches), self.term(otherwise)])
        whens = " ".join(f"WHEN {test} THEN {value.sql}" for test, value in zip(tests, values, strict=False))
        return one_of(f"(CASE {whens} ELSE {values[-1].sql} END)", values)

    def _cast(self, node: exp.Cast) -> Term:
        value, sizes = self.term(node.this), [int(each.name) for each in node.to.expressions if each.name.isdigit()]
        match node.to.this.name:
            case "DATE":
                return FUNCTIONS["date"](value)
            case "BIGINT" | "INT" if value.sort in (Sort.BOOLEAN, Sort.INTEGER, Sort.DECIMAL):
                return Term(f"{number(value).sql}::bigint", Sort.INTEGER)
            case "DECIMAL":
                scale = sizes[1] if len(sizes) > 1 else 0
                return Term(f"{number(value).sql}::numeric({(sizes or [10])[0]}, {scale})", Sort.DECIMAL, scale=scale)
            case "DOUBLE":
                return Term(f"{number(value).sql}::float8", Sort.FLOAT)
            case "CHAR" | "CHARACTER_SET" if node.to.text("kind").lower() in ("", "utf8mb4"):
                sql = text(value).sql  # it gets the default collation, which depends on the server
                return Term(f'"left"({sql}, {sizes[0]})' if sizes else sql, Sort.TEXT)
        raise untranslated(node)

    def _call(self, node: Node) -> Term:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else _NAMES.get(node.key, node.key)
        match node:
            case exp.Lower() | exp.Upper():
                value = text(self.term(node.this))
                return Term(f"{name}({self.collations.any_script(value.sql)})", Sort.TEXT, value.collation)
            case exp.JSONExtractScalar():
                return FUNCTIONS["json_unquote"](FUNCTIONS["json_extract"](*map(self.term, arguments(node))))
            case exp.Length():
                name = "octet_length" if node.args.get("binary") else "char_length"
            case exp.Trim():
                name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")).upper(), "trim")
            case exp.DateDiff() if node.expression.this == _DAY_ONE:  # MySQL prints DATEDIFF with TO_DAYS
                return Term(f"({FUNCTIONS['date'](self.term(node.this)).sql} - '0001-01-01' + 365)", Sort.INTEGER)
            case exp.DateDiff() if node.text("unit").upper() in ("", "DAY"):
                return FUNCTIONS["datediff"](self.term(node.this), self.term(node.expression))
        if not (function := FUNCTIONS.get(name)):
            raise untranslated(node)
        terms = [self.term(each) for each in arguments(node)]
        try:
            inspect.signature(function).bind(*terms)
        except TypeError:
            raise untranslated(node) from None
        return function(*terms)


def _truth(sql: str) -> Term:
    return Term(f"({sql})", Sort.BOOLEAN)


def _constant(node: Node) -> Term:
    charset = "_utf8mb4"
    if isinstance(node, exp.Introducer):
        charset, node = node.name.lower(), node.expression
    if not isinstance(node, exp.Literal) or charset == "_binary":
        raise untranslated(node)
    if not node.is_string:
        return numeral(node.name)
    if "\0" in node.name or not (node.name.isascii() or charset.startswith("_utf8")):
        raise Unmakeable("it has a string with a NUL, or one that is not in UTF-8")
    return Term(literal(node.name), Sort.TEXT, constant=node.name)


def _pattern(term: Term) -> str:
    pieces = _PATTERN_PIECE.findall(term.constant or "")
    if "".join(pieces) != term.constant:
        raise Unmakeable("it has a regular expression with syntax that the two servers may read differently")
    return literal("".join(_PATTERN_CHANGES.get(piece, piece) for piece in pieces))
