"""Translates a view's query, which the source prints with every column qualified and every `*` spelled out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from tailrace.model.table import TableName
from tailrace_writers.standby.syntax import only, untranslated
from tailrace_writers.standby.tables import Unmakeable
from tailrace_writers.targets.postgresql.names import column_name, quoted, table_name
from tailrace_writers.targets.postgresql.standby.from_mysql.collations import Collations
from tailrace_writers.targets.postgresql.standby.from_mysql.expressions import Node, Translator
from tailrace_writers.targets.postgresql.standby.from_mysql.terms import Sort, Term, alike, number, one_of

_TEXTS = (Sort.TEXT, Sort.LABEL)
_AVERAGE_DIGITS = 4

Columns = Callable[[str, str], Term | None]  # gives a relation's column by its name, under a quoted alias
Relations = Callable[[TableName], tuple[str, Columns]]  # gives a source's table or view: its name here, and its columns


@dataclass(frozen=True)
class Query:
    sql: str
    outputs: list[tuple[str, Term]]

    def column(self, name: str, alias: str) -> Term | None:
        for own, term in self.outputs:
            if own.lower() == name.lower():
                bare = f"{alias}.{quoted(column_name(own))}"
                if not term.column:
                    return Term(bare, term.sort, term.collation, term.scale, type=term.type)
                return replace(term, sql=term.sql.replace(term.column, bare), column=bare)
        return None


def translate_query(node: Node, relations: Relations, collations: Collations, outer: "_Select | None" = None) -> Query:
    if isinstance(node, exp.Subquery):
        only(node, "this", "alias")
        return translate_query(node.this, relations, collations, outer)
    if isinstance(node, exp.Select):
        return _Select(relations, collations, outer).translate(node)
    if not isinstance(node, exp.Union):
        raise untranslated(node)
    only(node, "this", "expression", "distinct")
    left, right = (translate_query(side, relations, collations, outer) for side in (node.this, node.expression))
    outputs = []
    for (name, one), (_, other) in zip(left.outputs, right.outputs, strict=True):
        term = one_of("", alike([one, other]))
        if any(each.column not in ("", each.sql) for each in (one, other)):  # a rule has changed its type
            if one.type != other.type:
                raise Unmakeable(f"its UNION has two types in the column {name}")
            term = one
        if node.args.get("distinct") and term.sort in _TEXTS and collations.key("", term.collation):
            raise Unmakeable("its UNION removes duplicates by a collation that ignores case or trailing spaces")
        outputs.append((name, term))
    return Query(f"({left.sql}) UNION{'' if node.args.get('distinct') else ' ALL'} ({right.sql})", outputs)


class _Select(Translator):
    def __init__(self, relations: Relations, collations: Collations, outer: "_Select | None") -> None:
        super().__init__(self._find, collations)
        self._relations, self._outer = relations, outer
        self._sources: dict[str, Columns] = {}  # by alias
        self._aliases: dict[str, Node] = {}  # of the selected values
        self._folded: set[str] = set()  # the texts that are grouped by a key, so that any one stands for its group

    def translate(self, node: exp.Select) -> Query:
        only(node, "expressions", "from", "joins", "where", "group", "having", "order", "limit", "offset", "distinct")
        parts = {name.rstrip("_"): value for name, value in node.args.items() if value}
        source = f" FROM {self._joined(parts['from'].this, parts.get('joins', []))}" if "from" in parts else ""
        source += f" WHERE {self.condition(parts['where'].this)}" if "where" in parts else ""
        self._aliases = {each.alias.lower(): each.this for each in node.expressions if isinstance(each, exp.Alias)}
        groups, distinct = [], "distinct" in parts
        if "group" in parts:
            only(parts["group"], "expressions")
            groups = parts["group"].expressions
        elif distinct and not any(each.find(exp.AggFunc) for each in node.expressions):
            groups, distinct = [each.unalias() for each in node.expressions], False
        source += self._group_by(groups) if groups else ""
        source += f" HAVING {self.condition(parts['having'].this)}" if "having" in parts else ""
        outputs = [(each.alias_or_name or "value", _output(self.term(each.unalias()))) for each in node.expressions]
        if distinct and any(self.keys([term]) != [term.sql] for _, term in outputs if term.collation):
            raise Unmakeable("its DISTINCT follows a grouping, and ignores case or trailing spaces")
        if "order" in parts:
            source += (
                f" ORDER BY {', '.join(self._ordered(each, 'limit' in parts) for each in parts['order'].expressions)}"
            )
        for clause in ("limit", "offset"):
            if clause in parts:
                only(parts[clause], "expression")
                source += f" {clause.upper()} {number(self.term(parts[clause].expression)).sql}"
        selected = ", ".join(f"{term.column or term.sql} AS {quoted(column_name(name))}" for name, term in outputs)
        return Query(f"SELECT {'DISTINCT ' * distinct}{selected}{source}", outputs)

    def _group_by(self, nodes: list[Node]) -> str:
        keys, folded = [], set()
        for term in (term for term in map(self.term, nodes) if term.constant is None):
            key = self.keys([term])[0] if term.collation and term.sort in _TEXTS else term.sql
            keys.append(term.column or key if key == term.sql else key)
            folded |= {term.sql} if key != term.sql else set()
        self._folded = folded
        return f" GROUP BY {', '.join(keys) or '()'}"

    def _ordered(self, node: Node, limited: bool) -> str:
        """Return one part of ORDER BY. Without a LIMIT, the order of a view is no promise, so a near one will do."""
        term = self.term(node.this)
        try:
            key = self.keys([term], ordered=True)[0]
        except Unmakeable:
            if limited or term.sort is not Sort.TEXT:
                raise
            key = f"lower({term.sql})"
        return f"{key} DESC NULLS LAST" if node.args.get("desc") else f"{key} NULLS FIRST"

    def _joined(self, first: Node, joins: list[Node]) -> str:
        sql = self._source(first)
        for join in joins:
            only(join, "this", "on", "side", "kind")
            side, other = join.text("side").upper(), self._source(join.this)
            sql += f" {side} JOIN {other} ON {self.condition(join.args['on']) if join.args.get('on') else 'TRUE'}"
        return sql

    def _source(self, node: Node) -> str:
        if joins := node.args.get("joins"):
            alone = node.copy()
            alone.set("joins", None)
            return self._joined(alone, joins)
        if isinstance(node, exp.Subquery) and not node.alias:
            only(node, "this")
            return f"({self._source(node.this)})"
        if alias := node.args.get("alias"):
            only(alias, "this")
        if isinstance(node, exp.Table):
            only(node, "this", "db", "alias")
            sql, columns = self._relations(TableName(node.db, node.name))
        else:
            query = translate_query(node, self._relations, self.collations)
            sql, columns = f"({query.sql})", query.column
        if node.alias_or_name in self._sources:
            raise Unmakeable(f"it reads two tables named {node.alias_or_name}")
        self._sources[node.alias_or_name] = columns
        return f"{sql} AS {quoted(table_name(node.alias_or_name))}"

    def _find(self, node: exp.Column) -> Term:
        if not node.table and (selected := self._aliases.pop(node.name.lower(), None)):
            try:
                return self.term(selected)
            finally:
                self._aliases[node.name.lower()] = selected
        for alias, columns in self._sources.items():
            if node.table in ("", alias) and (term := columns(node.name, quoted(table_name(alias)))):
                return term
        if self._outer:
            return self._outer._find(node)
        raise Unmakeable(f"it reads the column {node.name}, which is not known")

    def divisor(self, sql: str) -> str:
        return f"nullif({sql}, 0)"

    def term(self, node: Node) -> Term:
        folded, self._folded = self._folded, set()
        try:
            if isinstance(node, exp.AggFunc) and not isinstance(node, exp.Greatest | exp.Least):
                return self._aggregate(node)
            if folded and not node.find(exp.AggFunc) and (whole := self._nested(node)).sql in folded:
                return Term(f"min({whole.sql})", whole.sort, whole.collation)
        finally:
            self._folded = folded
        return self._nested(node)

    def _nested(self, node: Node) -> Term:
        if isinstance(node, exp.Exists):
            return Term(f"(EXISTS ({self._subquery(node.this).sql}))", Sort.BOOLEAN)
        if isinstance(node, exp.Subquery):
            query = self._subquery(node)
            term = query.outputs[0][1]
            if term.column:
                return replace(term, sql=term.sql.replace(term.column, f"({query.sql})"), column=f"({query.sql})")
            return replace(term, sql=f"({query.sql})", constant=None)
        if isinstance(node, exp.In) and node.args.get("query"):
            only(node, "this", "query")
            query = self._subquery(node.args["query"])
            member = query.column(query.outputs[0][0], "members")
            assert member
            value, key = self.keys([self.term(node.this), member])
            return Term(f"({value} IN (SELECT {key} FROM ({query.sql}) AS members))", Sort.BOOLEAN)
        return super().term(node)

    def _subquery(self, node: Node) -> Query:
        return translate_query(node, self._relations, self.collations, self)

    def _aggregate(self, node: Node) -> Term:
        only(node, "this", "big_int")
        argument, distinct = node.this, isinstance(node.this, exp.Distinct)
        if distinct and len(argument.expressions) != 1:
            raise untranslated(node)
        if isinstance(node, exp.Count) and isinstance(argument, exp.Star):
            return Term("count(*)", Sort.INTEGER)
        term = self.term(argument.expressions[0] if distinct else argument)
        match node:
            case exp.Count():
                return Term(f"count({f'DISTINCT {self.keys([term])[0]}' if distinct else term.sql})", Sort.INTEGER)
            case exp.Sum() | exp.Avg():
                term = number(term)
                sort = Sort.FLOAT if term.sort is Sort.FLOAT else Sort.DECIMAL
                scale = term.scale + _AVERAGE_DIGITS * isinstance(node, exp.Avg)
                return Term(f"{node.key}({'DISTINCT ' * distinct}{term.sql})", sort, scale=scale)
            case exp.Min() | exp.Max() if term.sort not in _TEXTS:
                term = number(term) if term.sort is Sort.BOOLEAN else term
                return one_of(f"{node.key}({self.keys([term], ordered=True)[0]})", [term])
        raise untranslated(node)


def _output(term: Term) -> Term:
    """Return the value as MySQL shows it. A bare column keeps the type that it has in the target."""
    if term.sort is Sort.BOOLEAN:
        return number(term)
    if term.sort is Sort.DECIMAL and not term.column:
        return Term(f"round({term.sql}, {term.scale})", Sort.DECIMAL, scale=term.scale)
    return term
