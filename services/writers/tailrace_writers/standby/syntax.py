"""Parses the source's SQL with sqlglot, for a translator that must account for every part of it."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from tailrace_writers.standby.sql_text import Dialect
from tailrace_writers.standby.tables import Unmakeable, known


def parse(sql: str, dialect: Dialect) -> exp.Expression:
    """Parse an expression or a query. The parentheses keep a call of REPLACE from being read as a statement."""
    try:
        node = sqlglot.parse_one(f"({known(sql)})", read=dialect)
    except SqlglotError:
        raise Unmakeable("sqlglot cannot parse it") from None
    inner: exp.Expression = node.this
    if not isinstance(node, exp.Paren | exp.Subquery):
        raise Unmakeable("sqlglot cannot parse it")
    return inner


def untranslated(node: exp.Expression) -> Unmakeable:
    """Return the refusal of a node. It names the construct, and none of its constants."""
    if isinstance(node, exp.Func):
        what = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).upper()
        return Unmakeable(f"Tailrace has no exact translation for its call of {what}")
    return Unmakeable(f"Tailrace has no exact translation for its {type(node).__name__} syntax")


def only(node: exp.Expression, *parts: str) -> None:
    """Raise Unmakeable if the node has any other part than these."""
    if any(value for part, value in node.args.items() if part.rstrip("_") not in parts):
        raise untranslated(node)


def arguments(node: exp.Expression) -> list[exp.Expression]:
    """Return a call's arguments in their order."""
    values = (node.args.get(part) for part in node.arg_types)
    members = (each for value in values for each in (value if isinstance(value, list) else [value]))
    found = [each for each in members if isinstance(each, exp.Expression)]
    return found[1:] if isinstance(node, exp.Anonymous) and isinstance(node.this, exp.Expression) else found
