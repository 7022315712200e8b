"""Finds a table's checks, default expressions and indexes on expressions, in the CREATE TABLE that the server prints.

information_schema has them too, but it escapes their strings in ways that cannot be undone.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from tailrace.model.objects import CHECK, DEFAULT, INDEX, UNIQUE, SourceObject
from tailrace.model.table import TableName
from tailrace_capture.sources.mysql.ddl.expressions import render
from tailrace_capture.sources.mysql.ddl.grammar.lexer import Token, tokenize
from tailrace_capture.sources.mysql.ddl.statements import Session

Group = list[Token]  # one token, or a pair of parentheses with all that they hold


def table_parts(name: TableName, statement: str) -> Iterator[SourceObject]:
    body = next(group for group in _groups(list(tokenize(statement, Session()))) if len(group) > 1)
    part: list[Group] = []
    for group in [*_groups(body[1:-1]), [Token("symbol", ",", ",")]]:
        if group[0].key == ",":
            yield from _objects(name, part)
            part = []
        else:
            part.append(group)


def _groups(tokens: Sequence[Token]) -> Iterator[Group]:
    group, depth = [], 0
    for token in tokens:
        group.append(token)
        depth += (token.key == "(") - (token.key == ")")
        if not depth:
            yield group
            group = []


def _objects(table: TableName, part: list[Group]) -> Iterator[SourceObject]:
    words = [group[0].key for group in part]
    name = next((group[0].text for group in part if group[0].kind == "quoted"), "")
    if "CHECK" in words and "ENFORCED" not in words:  # it is printed only after NOT; MariaDB has checks in columns too
        yield SourceObject(CHECK, *table, name, render(part[words.index("CHECK") + 1][1:-1]))
    if part[0][0].kind == "quoted":
        if "DEFAULT" in words and (expression := _default(part[words.index("DEFAULT") + 1 :])):
            yield SourceObject(DEFAULT, *table, name, render(expression))
    elif words[0] in ("KEY", "UNIQUE"):
        columns = part[words.index("(")]
        pieces = list(_groups(columns[1:-1]))
        firsts = [piece for before, piece in zip([None, *pieces], pieces, strict=False) if _ends_a_part(before)]
        if any(len(piece) > 1 for piece in firsts):
            yield SourceObject(UNIQUE if words[0] == "UNIQUE" else INDEX, *table, name, render(columns))


def _ends_a_part(group: Group | None) -> bool:
    return group is None or group[0].key == ","


def _default(groups: list[Group]) -> list[Token]:
    """Return the expression that the groups begin with, or nothing for a constant, which the table's definition has.

    MariaDB prints a call or a column without parentheses around it.
    """
    first = groups[0]
    if len(first) > 1:
        return first[1:-1]
    if first[0].kind == "quoted":
        return first
    if first[0].kind == "word" and first[0].key != "CURRENT_TIMESTAMP":
        arguments = list(takewhile(lambda group: len(group) > 1, groups[1:2]))
        return [*first, *arguments[0]] if arguments else []
    return []
