"""The tables that a statement logged as text may have written. Naming too many costs a re-copy; too few, rows."""

from collections.abc import Iterable, Iterator

from tailrace.table import TableName
from tailrace_capture.ddl.cursor import Cursor
from tailrace_capture.ddl.lexer import END, Token
from tailrace_capture.ddl.statements import NotUnderstood, Session, WriteRows

VERBS = ("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "WITH", "SELECT", "DO", "CALL", "SET", "(")

_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE")
_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE")
_BEFORE_A_TABLE = (",", "JOIN", "STRAIGHT_JOIN", "FROM")
_AFTER_THE_TABLES = ("SET", "WHERE", "LIMIT", "RETURNING")
# Reserved words that a parenthesis may follow without being a call.
_NOT_FUNCTIONS = frozenset({"VALUES", "IN", "AND", "OR", "NOT", "ON", "USING", "FROM", "WHERE", "SELECT", "AS", "JOIN"})


def read_write(tokens: Iterable[Token], session: Session) -> WriteRows:
    calls: dict[TableName, None] = {}
    cursor = Cursor(_noting_calls(tokens, session, calls), session)
    if cursor.accept("WITH"):
        while not cursor.done and cursor.peek().key not in ("UPDATE", "DELETE", "SELECT"):
            cursor.skip()
    verb = cursor.take().key
    while cursor.choose(*_MODIFIERS) or (verb == "DELETE" and cursor.accept("QUICK")):
        pass
    tables: tuple[TableName, ...] = ()
    if verb in ("INSERT", "REPLACE"):
        cursor.accept("INTO")
        tables = (cursor.table_name(),)
    elif verb == "LOAD":
        while not cursor.accept("TABLE"):
            cursor.take()
        tables = (cursor.table_name(),)
    elif verb in ("UPDATE", "DELETE"):
        while verb == "DELETE" and not cursor.accept("FROM"):  # what comes before may be aliases
            cursor.take()
        if not (tables := tuple(dict.fromkeys(_joined_tables(cursor)))):
            raise NotUnderstood("a statement whose tables were not found")
    for _ in cursor.rest():
        pass
    return WriteRows(tables, tuple(calls))


def _joined_tables(cursor: Cursor) -> Iterator[TableName]:
    """Every table in a join. Those in derived tables and conditions are only read, and are passed over."""
    expecting = True
    while not cursor.done and cursor.peek().key not in _AFTER_THE_TABLES and not cursor.at("ORDER", "BY"):
        if expecting and cursor.at("(") and cursor.peek(1).key not in _QUERIES:
            cursor.take()  # a nested join
        elif expecting and (cursor.accept("{", "OJ") or cursor.accept("LATERAL")):
            pass
        elif expecting and cursor.peek().is_name:
            expecting = False
            yield cursor.table_name()
        elif cursor.accept("FOR"):  # an index hint: FOR JOIN, FOR ORDER BY
            cursor.take()
        else:
            expecting = cursor.peek().key in _BEFORE_A_TABLE or (cursor.at("USING") and not _at_join_columns(cursor))
            cursor.skip()


def _at_join_columns(cursor: Cursor) -> bool:
    """USING (a) is a join's condition, unless it opens the tables of a DELETE, which then go on past one name."""
    if cursor.peek(1).key != "(":
        return False
    return cursor.peek(2).is_name and cursor.peek(3).key == ")"


def _noting_calls(tokens: Iterable[Token], session: Session, calls: dict[TableName, None]) -> Iterator[Token]:
    lead = qualifier = dot = name = END
    for token in tokens:
        if token.key == "(" and name.is_name and name.key not in _NOT_FUNCTIONS:
            qualified = dot.key == "." and qualifier.is_name
            if (lead if qualified else dot).key not in ("INTO", "INSERT", "REPLACE"):  # a list of columns follows
                schema = qualifier.text if qualified else session.schema
                calls[TableName(schema.lower() if session.lower_case_names else schema, name.text)] = None
        lead, qualifier, dot, name = qualifier, dot, name, token
        yield token
