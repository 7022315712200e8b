"""Reads the source's inventory from its catalog."""

import re
import time
from collections.abc import Iterator

from tailrace.config.patterns import Patterns
from tailrace.errors import Refused
from tailrace.model.objects import ACTIONS, COUNTER, USER, SourceObject
from tailrace.model.table import TableName
from tailrace_capture.sources.mysql.client import catalog
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.inventory.programs import programs, shown
from tailrace_capture.sources.mysql.inventory.table_parts import table_parts
from tailrace_capture.state.inventory import Inventory

_GRANT = re.compile(r"GRANT (.+?) ON (?:\*|`((?:[^`]|``)+)`)\.\* TO ")
# Any one of these privileges lets a user see that kind of object.
_SHOWN_BY = {"trigger": {"TRIGGER"}, "event": {"EVENT"}, "routine": {"EXECUTE", "SHOW_ROUTINE", "ALTER ROUTINE"}}

# Each query gives a schema, a table, a name and a value.
_OF_TABLES = {
    COUNTER: "table_schema, table_name, '', auto_increment FROM information_schema.tables"
    " WHERE table_schema IN %s AND auto_increment > 1",
    ACTIONS: "constraint_schema, table_name, constraint_name, CONCAT(delete_rule, ',', update_rule)"
    " FROM information_schema.referential_constraints WHERE constraint_schema IN %s",
}
# These find the tables that have a check, a default expression, or an index on an expression.
_WITH_EXPRESSIONS = (
    "table_constraints WHERE constraint_type = 'CHECK'",
    "columns WHERE extra LIKE '%%DEFAULT_GENERATED%%' AND LOWER(column_default) NOT LIKE 'current_timestamp%%'",
    "statistics WHERE column_name IS NULL",
)
_USERS = (
    "SELECT CONVERT(user USING utf8mb4), CONVERT(host USING utf8mb4) FROM mysql.user"
    " WHERE user NOT LIKE 'mysql.%' AND user <> 'mariadb.sys'"
)


def take_inventory(connection: Connection, tables: list[str]) -> Inventory:
    """Read the inventory of the selected tables and their schemas.

    It takes a dozen queries, and one more for each view, trigger, routine, event or table that may have expressions.
    """
    began = time.time_ns() // 1000
    patterns = Patterns(tables, ignore_case=connection.value("SELECT @@lower_case_table_names") != 0)
    with connection.faults():
        selected = {name for name in catalog.list_tables(connection.link) if name in patterns}
    schemas = tuple(sorted({name.schema for name in selected}))
    items = list(_objects(connection, schemas, selected)) if schemas else []
    hidden = list(_hidden(connection, schemas))
    try:
        items += [SourceObject(USER, "", "", f"{user}@{host}") for user, host in connection.query(_USERS)]
    except Refused:
        hidden.append(USER)
    return Inventory(began, sorted(items), hidden)


def _objects(connection: Connection, schemas: tuple[str, ...], selected: set[TableName]) -> Iterator[SourceObject]:
    for kind, query in _OF_TABLES.items():
        for schema, table, name, value in connection.query(f"SELECT {query}", schemas):
            if TableName(schema, table) in selected:
                yield SourceObject(kind, schema, table, name, str(value))
    for table in _with_expressions(connection, schemas, selected):
        if row := shown(connection, "TABLE", *table):
            yield from table_parts(table, row[1])
    yield from programs(connection, schemas, selected)


def _with_expressions(connection: Connection, schemas: tuple[str, ...], selected: set[TableName]) -> set[TableName]:
    """Return the tables that may have expressions. MariaDB's catalog hides constraints from a user who only reads."""
    if connection.mariadb:
        return selected
    queries = (
        f"SELECT DISTINCT table_schema, table_name FROM information_schema.{each} AND table_schema IN %s"
        for each in _WITH_EXPRESSIONS
    )
    return selected & {TableName(*row) for query in queries for row in connection.query(query, schemas)}


def _hidden(connection: Connection, schemas: tuple[str, ...]) -> Iterator[str]:
    """Yield the kinds of object that the user's grants may hide. The catalog leaves those out silently."""
    granted: dict[str, set[str]] = {}
    for (line,) in connection.query("SHOW GRANTS"):
        if found := _GRANT.match(line):
            schema = (found[2] or "").replace("``", "`").replace("\\", "")
            granted.setdefault(schema, set()).update(map(str.strip, found[1].split(",")))
    everywhere = granted.get("", set())
    for kind, privileges in _SHOWN_BY.items():
        if kind == "routine" and "SELECT" in everywhere:
            continue
        if not all((everywhere | granted.get(schema, set())) & {*privileges, "ALL PRIVILEGES"} for schema in schemas):
            yield kind
