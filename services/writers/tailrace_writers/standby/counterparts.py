"""Whether a table has its own form of a guard. An application's migrations name and spell theirs for each server."""

import re
from collections.abc import Iterable
from decimal import Decimal

from tailrace.model.table import Column
from tailrace_writers.api.guards import Guard
from tailrace_writers.standby.keys import Link, WantedIndex
from tailrace_writers.standby.sql_text import Dialect, SQLText
from tailrace_writers.standby.tables import PairedTable

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ORDERINGS = frozenset({"<", "<=", ">", ">="})
_KEY_COLUMNS = re.compile(r"FOREIGN KEY\s*(?=\()", re.IGNORECASE)

Outline = tuple[frozenset[str], frozenset[str]]


def _outline(condition: str, dialect: Dialect) -> Outline:
    """Return a condition's constants and its tests of order, which both servers print much alike."""
    constants, orderings = set(), set()
    for token in SQLText(condition, dialect).tokens:
        if token.kind in ("string", "number"):
            text = token.text.strip("'")
            constants.add(f"{abs(Decimal(text)).normalize():f}" if _NUMBER.fullmatch(text) else text)
        elif token.text.upper() in ("TRUE", "FALSE"):
            constants.add("1" if token.text.upper() == "TRUE" else "0")
        elif token.text in _ORDERINGS:
            orderings.add(token.text)
        elif token.text.upper() == "BETWEEN":
            orderings |= {"<=", ">="}
    return frozenset(constants), frozenset(orderings)


_NOT_NEGATIVE: Outline = (frozenset({"0"}), frozenset({">="}))
_FLAG: Outline = (frozenset({"0", "1"}), frozenset())


def _checks_on(table: PairedTable, columns: set[str], dialect: Dialect) -> list[Outline]:
    """Return the outlines of the table's checks that read just these columns. `dialect` is the target's."""
    found = []
    for check in table.stored.checks.values():
        names = {table.column_name(token.name) for token in SQLText(check.condition, dialect).columns()}
        if names & table.stored.columns.keys() == columns:
            found.append(_outline(check.condition, dialect))
    return found


def has_check(table: PairedTable, condition: str, dialect: Dialect) -> bool:
    """Whether a check on the same columns has the same outline, or the column's type does the check's work."""
    columns = [found for column in table.read_by(condition) if (found := table.place(column))]
    outline = _outline(condition, table.dialect)
    if outline in _checks_on(table, {column.name for column in columns}, dialect):
        return True
    if len(columns) != 1:
        return False
    column = columns[0]
    if re.fullmatch(r"json_valid\(`(?:[^`]|``)*`\)", condition, re.IGNORECASE):
        return column.type in ("json", "jsonb")
    if column.labelled:
        labels = _outline(column.declared, dialect)[0]
        return bool(labels) and ("<@" in condition or not outline[1]) and labels <= outline[0]
    return (outline == _NOT_NEGATIVE and column.unsigned) or (outline == _FLAG and column.type == "bool")


def says_not_negative(table: PairedTable, column: Column, conditions: Iterable[str]) -> bool:
    """Whether one of these conditions of the source says just that the column is not negative."""
    return any(
        table.read_by(each) == [column] and _outline(each, table.dialect) == _NOT_NEGATIVE for each in conditions
    )


def refuses_negatives(table: PairedTable, column: str, dialect: Dialect) -> bool:
    outlines = _checks_on(table, {column}, dialect)
    return any("0" in constants and orderings & {">", ">="} for constants, orderings in outlines)


def is_checked(table: PairedTable, column: str, dialect: Dialect) -> bool:
    return bool(_checks_on(table, {column}, dialect))


def has_unique(table: PairedTable, index: WantedIndex) -> bool:
    """Whether a unique index has the same name or the same columns, or has only some of the columns."""
    columns = map(table.source.column, index.columns.columns) if index.columns else table.read_by(index.sql)
    names = {found.name for column in columns if (found := table.place(column))}
    for stored in table.stored.indexes.values():
        if stored.unique and stored.valid:
            whole = all(stored.columns) and not stored.partial
            if index.columns and whole and set(stored.columns) <= names:
                return True
            if not index.columns and (
                stored.name.lower() == index.name.lower() or (not whole and stored.reads == names)
            ):
                return True
    return False


def is_set_aside(link: Link, guards: Iterable[Guard], dialect: Dialect) -> bool:
    """Whether the table's guards, which the writer will put back, have a foreign key on the same columns."""
    for guard in guards:
        if found := _KEY_COLUMNS.search(guard.sql):
            names = (
                SQLText(part, dialect).tokens[0].name for part in SQLText(guard.sql[found.end() :], dialect).parts()
            )
            if set(map(link.child.column_name, names)) == set(link.columns):
                return True
    return False
