"""Translates PostgreSQL's expressions. Whatever this file does not name is refused, never passed on as it is.

PostgreSQL prints every conversion as a cast, and the target's text has a binary collation, so these keep their meaning.
"""

import re
from typing import NamedTuple

from sqlglot import exp

from tailrace.model.table import Kind
from tailrace_writers.standby.syntax import arguments, only, parse, untranslated
from tailrace_writers.standby.tables import PairedTable, Unmakeable
from tailrace_writers.targets.mysql.names import literal, quoted

_EQUALITIES: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.NullSafeEQ: "<=>"}
_ORDERINGS: dict[type, str] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_OPERATORS: dict[type, str] = {exp.And: "AND", exp.Or: "OR", exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
_FUNCTIONS = {  # by sqlglot's names, each with the sort of its result, or "" for that of its arguments
    "abs": ("ABS", ""),
    "coalesce": ("COALESCE", ""),
    "length": ("CHAR_LENGTH", "number"),
    "lower": ("LOWER", "text"),
    "upper": ("UPPER", "text"),
}
_NOW = ("now", "statement_timestamp", "transaction_timestamp", "clock_timestamp", "currenttimestamp")
_NUMBER_TYPES = frozenset({"SMALLINT", "INT", "BIGINT", "DECIMAL", "DOUBLE", "FLOAT"})
_TIME_TYPES = frozenset({"DATE", "TIMESTAMP", "TIMESTAMPTZ"})
_SORTS = {  # by the source's kind, for the types of the target in which a value keeps its meaning
    "number": (
        {Kind.INTEGER, Kind.BOOLEAN, Kind.DECIMAL, Kind.DOUBLE},
        {"tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "double"},
    ),
    "time": ({Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP}, {"date", "datetime"}),
    "text": ({Kind.VARCHAR, Kind.TEXT}, {"varchar", "tinytext", "text", "mediumtext", "longtext"}),
}
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d+)?)?)(?:\+00)?")


class Term(NamedTuple):
    sql: str
    sort: str  # "number", "text", "time", "other", or "" for NULL


def translate(table: PairedTable, sql: str, *, row: str = "") -> Term:
    """`row` is the prefix of the columns that the expression reads."""
    table.renamed(sql, quoted)  # a hidden column is the first reason to refuse
    return _Translator(table, row).term(parse(sql, "postgres"))


class _Translator:
    def __init__(self, table: PairedTable, row: str) -> None:
        self._table, self._row = table, row

    def term(self, node: exp.Expression) -> Term:
        if type(node) in _EQUALITIES or type(node) in _ORDERINGS:
            return self._compare(node)
        if operator := _OPERATORS.get(type(node)):
            left, right = self._all([node.this, node.expression], "number")
            return Term(f"({left} {operator} {right})", "number")
        match node:
            case exp.Paren():
                return self.term(node.this)
            case exp.Column():
                return self._column(node.name)
            case exp.Null():
                return Term("NULL", "")
            case exp.Boolean():
                return Term("1" if node.this else "0", "number")
            case exp.Literal():
                return Term(literal(node.name), "text") if node.is_string else Term(node.name, "number")
            case exp.Not() | exp.Neg():
                return Term(
                    f"({'NOT' if isinstance(node, exp.Not) else '-'} {self._all([node.this], 'number')[0]})", "number"
                )
            case exp.Is(expression=exp.Null()):
                return Term(f"({self.term(node.this).sql} IS{' NOT' * bool(node.args.get('negate'))} NULL)", "number")
            case exp.Like():
                value, pattern = self._all([node.this, node.expression], "text")
                return Term(f"({value}{' NOT' * bool(node.args.get('negate'))} LIKE {pattern})", "number")
            case exp.DPipe():
                return Term(f"CONCAT({', '.join(self._all([node.this, node.expression], 'text'))})", "text")
            case exp.Cast():
                return self._cast(node)
        return self._call(node)

    def _column(self, name: str) -> Term:
        if not (column := self._table.find(name)):
            raise Unmakeable(f"it reads the column {name}, which {self._table.source.name} no longer has")
        stored, native = self._table.need(column), column.type.native
        sort = next(
            (s for s, (kinds, types) in _SORTS.items() if column.type.kind in kinds and stored.type in types), "other"
        )
        is_text = native.startswith(("text", "character varying")) and not native.endswith("]")
        if sort == "text" and (stored.ignores_case or not is_text):
            sort = "other"
        return Term(self._row + quoted(stored.name), sort)

    def _all(self, nodes: list[exp.Expression], *sorts: str) -> list[str]:
        """Return the SQL of values that must all be of one of these sorts."""
        terms = [self.term(node) for node in nodes]
        found = {term.sort for term in terms} - {""}
        if len(found) > 1 or not found <= set(sorts):
            raise Unmakeable("it works on values that MySQL would compare or compute differently")
        return [term.sql for term in terms]

    def _compare(self, node: exp.Expression) -> Term:
        right, sorts = node.expression, ("number", "time", *("text",) * (type(node) in _EQUALITIES))
        is_all = isinstance(right, exp.All) or (isinstance(right, exp.Anonymous) and right.name.upper() == "ALL")
        if (isinstance(node, exp.EQ) and isinstance(right, exp.Any)) or (isinstance(node, exp.NEQ) and is_all):
            array = right.expressions[0] if isinstance(right, exp.Anonymous) else right.this
            while isinstance(array, exp.Paren | exp.Cast):
                array = array.this
            if not isinstance(array, exp.Array):
                raise untranslated(right)
            value, *members = self._all([node.this, *array.expressions], *sorts)
            return Term(f"({value}{' NOT' * is_all} IN ({', '.join(members)}))", "number")
        operator = _EQUALITIES.get(type(node)) or _ORDERINGS[type(node)]
        return Term(f"({f' {operator} '.join(self._all([node.this, right], *sorts))})", "number")

    def _cast(self, node: exp.Cast) -> Term:
        type, inner = node.to.this.name, node.this.unnest()
        value = self.term(inner)
        if isinstance(inner, exp.Literal) and not node.to.expressions:
            if type in _NUMBER_TYPES and _NUMBER.fullmatch(inner.name) and (inner.is_string or "INT" not in type):
                return Term(inner.name, "number")
            if type in _TIME_TYPES and (found := _TIME.fullmatch(inner.name)):
                return Term(literal(found[1]), "time")
            if type in ("JSON", "JSONB", "UUID", "USERDEFINED"):
                return Term(value.sql, "other")
        keeps = {"text": ("TEXT", "VARCHAR"), "number": ("DECIMAL",), "": (type,)}
        is_whole = type == "BIGINT" and isinstance(inner, exp.Literal) and inner.is_int
        if (type in keeps.get(value.sort, ()) or is_whole) and not node.to.expressions:
            return value
        raise untranslated(node)

    def _call(self, node: exp.Expression) -> Term:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        if name in _NOW and not arguments(node):
            return Term("UTC_TIMESTAMP(6)", "time")  # the target holds instants in UTC
        if name == "currentdate":
            return Term("CURRENT_DATE", "time")
        if name not in _FUNCTIONS:
            raise untranslated(node)
        only(node, "this", "expressions")
        function, sort = _FUNCTIONS[name]
        values = self._all(arguments(node), *(("text",) if sort else ("number", "text", "time")))
        return Term(f"{function}({', '.join(values)})", sort or self.term(node.this).sort)
