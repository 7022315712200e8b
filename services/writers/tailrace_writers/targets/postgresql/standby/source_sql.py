"""Spells the source's constants, expressions and queries for PostgreSQL, from either kind of source."""

import re
from dataclasses import replace
from functools import partial

from sqlglot import exp

from tailrace.model.table import BINARY, TEXTUAL, Column, Kind, TableName, backticked
from tailrace_writers.standby.catalog import StoredColumn
from tailrace_writers.standby.planner import Planner
from tailrace_writers.standby.sql_text import SQLText
from tailrace_writers.standby.syntax import parse
from tailrace_writers.standby.tables import PairedTable, Unmakeable, known
from tailrace_writers.targets.postgresql.names import literal, qualified, quoted
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.standby.from_mysql.collations import Collations
from tailrace_writers.targets.postgresql.standby.from_mysql.expressions import Translator
from tailrace_writers.targets.postgresql.standby.from_mysql.queries import Columns, Query, translate_query
from tailrace_writers.targets.postgresql.standby.from_mysql.terms import Sort, Term, assigned, column_term, condition
from tailrace_writers.targets.postgresql.types import fill_sql

_OWN_TYPE_CONSTANT = re.compile(r"('(?:[^']|'')*')::[^']+\.[^'()]+")  # such as an enum's, which is text in the target
_DIRECTION = re.compile(r"(.*?)(\s*DESC)?", re.DOTALL)
_PREFIX = re.compile(r"(`(?:[^`]|``)*`)\((\d+)\)")


class SourceSQL:
    """Translates for one change. `collations` collects what that change must create first."""

    def __init__(self, planner: Planner, collations: Collations) -> None:
        self._planner, self.collations = planner, collations
        self._reading: list[TableName] = []  # the views that are being translated, the outermost first

    def _kept(self, table: PairedTable, sql: str, row: str) -> str | None:
        """Return the expression if it needs no translation, or if a draft will do."""
        if table.dialect == "postgres":
            return table.renamed(known(sql), quoted, row=row)
        renamed = table.renamed(known(sql), backticked, row=row)
        return self._planner.drafted(renamed) if self._planner.drafting else None

    def _translator(self, table: PairedTable, row: str) -> Translator:
        def column(node: exp.Column) -> Term:
            if not (term := _column(table, node.name, row)):
                raise Unmakeable(f"it reads the column {node.name}, which {table.source.name} no longer has")
            return term

        return Translator(column, self.collations)

    def condition(self, table: PairedTable, sql: str) -> str:
        return self._kept(table, sql, "") or condition(self._translator(table, "").term(parse(sql, "mysql")))

    def value(self, table: PairedTable, sql: str, column: Column, *, row: str = "") -> str:
        """Return the value that the expression gives to the column. `row` is the prefix of the columns it reads."""
        stored = table.need(column)
        if table.dialect == "postgres" and (constant := _OWN_TYPE_CONSTANT.fullmatch(sql)):
            return constant[1]
        if kept := self._kept(table, sql, row):
            return kept
        return assigned(self._translator(table, row).term(parse(sql, "mysql")), column, stored)

    def index(self, table: PairedTable, sql: str, *, unique: bool) -> str:
        """Return what follows the table's name in CREATE INDEX."""
        if table.dialect == "postgres":
            return table.renamed(known(sql), quoted)
        parts = []
        for part in SQLText(known(sql), "mysql").parts():
            found = _DIRECTION.fullmatch(part)
            assert found
            expression = _PREFIX.sub(r"LEFT(\1, \2)", found[1]) if _PREFIX.fullmatch(found[1]) else found[1]
            if not (value := self._kept(table, expression, "")):
                term = (translator := self._translator(table, "")).term(parse(expression, "mysql"))
                is_text = term.sort in (Sort.TEXT, Sort.LABEL)
                value = translator.keys([term])[0] if unique and is_text else term.column or term.sql
            parts.append(f"({value})" + " DESC" * bool(found[2]))
        return f"({', '.join(parts)})"

    def query(self, view: TableName) -> str:
        planner, sql = self._planner, self._planner.views[view].value
        if planner.source_dialect == "postgres":
            return planner.renamed_query(sql)
        return planner.drafted(planner.renamed_query(sql)) if planner.drafting else self._view(view).sql

    def _view(self, name: TableName) -> Query:
        if name in self._reading:
            raise Unmakeable(f"the view {name} reads itself")
        view = self._planner.views[name]
        self._reading.append(name)
        query = translate_query(parse(view.value, "mysql"), self._relation, self.collations)
        self._reading.pop()
        if not (names := view_columns(view.option("columns"))):
            return query
        return replace(query, outputs=[(own, term) for own, (_, term) in zip(names, query.outputs, strict=True)])

    def _relation(self, name: TableName) -> tuple[str, Columns]:
        if name in self._planner.views:
            return qualified(self._planner.wanted.name_of(name)), self._view(name).column
        if not (table := self._planner.tables.get(name)):
            raise Unmakeable(f"it reads {name}, which is not in the target")
        if table.wanted.merged:
            raise Unmakeable(f"{table.name} is merged from several tables")
        return qualified(table.name), partial(_aliased_column, table)


def view_columns(listed: str) -> list[str]:
    return [token.name for token in SQLText(listed, "mysql").columns()]


def _column(table: PairedTable, name: str, prefix: str) -> Term | None:
    if not (column := table.find(name)):
        return None
    stored = table.need(column)
    return column_term(column, stored, prefix + quoted(stored.name))


def _aliased_column(table: PairedTable, name: str, alias: str) -> Term | None:
    return _column(table, name, f"{alias}.")


def constant_default(text: str, column: Column, stored: StoredColumn) -> str:
    """Return a default in the spelling of `Column.default` as a value of the target's column, of whatever type."""
    kind, type = column.type.kind, stored.type
    if kind in (Kind.INTEGER, Kind.BIT) and type in ("bool", "interval", "int2", "int4", "int8", "numeric"):
        whole = int(text or "0", 16 if kind is Kind.BIT else 10)
        return {"bool": str(bool(whole)).upper(), "interval": f"'{whole} microseconds'"}.get(type, str(whole))
    if kind in BINARY and type == "uuid":
        return literal(text)
    if not (sql := fill_sql(replace(column, fill=text), Options())):
        raise Unmakeable("it is a zero date or has a NUL, which PostgreSQL cannot store")
    if kind in BINARY and type != "bytea":
        raise Unmakeable(f"its bytes are no value of the type {stored.declared}")
    return literal(f"{text}+00") if type == "timestamptz" and kind not in TEXTUAL and " " in text else sql
