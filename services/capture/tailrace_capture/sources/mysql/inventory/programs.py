"""Reads the definitions of views, triggers, routines and events. One that the grants do not show keeps its name."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from pymysql import MySQLError

from tailrace.model.objects import EVENT, ROUTINE, TRIGGER, VIEW, SourceObject
from tailrace.model.table import TableName, backticked
from tailrace_capture.sources.mysql.client.connection import Connection

_NOT_SHOWN = {1044, 1049, 1142, 1143, 1146, 1227, 1305, 1345, 1347, 1356, 1360, 1370, 1449, 1539}
_NAME = r"`(?:[^`]|``)*`"
_DEFINER = re.compile(rf"\ACREATE DEFINER=(?:{_NAME}|\"[^\"]*\"|[^\s@]+)(?:@(?:{_NAME}|\"[^\"]*\"|\S+))? ")
_VIEW = re.compile(
    rf"SQL SECURITY (\w+) VIEW {_NAME}(?:\.{_NAME})? (?:\(((?:{_NAME},? ?)+)\) )?AS (.*?)"
    r"(?: WITH (CASCADED|LOCAL) CHECK OPTION)?\Z",
    re.DOTALL,
)


def programs(connection: Connection, schemas: tuple[str, ...], tables: Collection[TableName]) -> Iterator[SourceObject]:
    def listed(query: str) -> list[tuple[Any, ...]]:
        return connection.query(f"SELECT {query} IN %s", schemas)

    for schema, name in listed(
        "table_schema, table_name FROM information_schema.tables WHERE table_type = 'VIEW' AND table_schema"
    ):
        yield _view(schema, name, shown(connection, "VIEW", schema, name))
    for schema, table, name, order in listed(
        "trigger_schema, event_object_table, trigger_name, action_order FROM information_schema.triggers"
        " WHERE trigger_schema"
    ):
        if TableName(schema, table) in tables:
            row = shown(connection, "TRIGGER", schema, name)
            yield SourceObject(TRIGGER, schema, table, name, *_program(row, 2, f"order={order}"))
    for schema, name, type in listed(
        "routine_schema, routine_name, routine_type FROM information_schema.routines WHERE routine_schema"
    ):
        yield SourceObject(
            ROUTINE, schema, "", name, *_program(shown(connection, type, schema, name), 2, f"type={type}")
        )
    for schema, name, zone in listed(
        "event_schema, event_name, time_zone FROM information_schema.events WHERE event_schema"
    ):
        row = shown(connection, "EVENT", schema, name)
        yield SourceObject(EVENT, schema, "", name, *_program(row, 3, f"time_zone={zone}"))


def shown(connection: Connection, type: str, schema: str, name: str) -> tuple[str, ...]:
    """Return the row of SHOW CREATE, or nothing if the object is gone or the user may not see it."""
    with connection.faults(), connection.link.cursor() as cursor:
        connection.link.use_unicode = False  # a binary constant is printed raw, and need not be UTF-8
        try:
            cursor.execute(f"SHOW CREATE {type} {backticked(schema, name)}")
            row = cursor.fetchone()
        except MySQLError as error:
            if error.args[0] not in _NOT_SHOWN:
                raise
            return ()
        finally:
            connection.link.use_unicode = True
    return tuple(value.decode(errors="replace") if isinstance(value, bytes) else "" for value in row)


def _view(schema: str, name: str, row: tuple[str, ...]) -> SourceObject:
    if not (row and (found := _VIEW.search(row[1]))):
        return SourceObject(VIEW, schema, "", name)
    security, columns, query, check = found.groups("")
    options = {"security": security, "columns": columns, "check_option": check, "collation_connection": row[3]}
    return SourceObject(VIEW, schema, "", name, query, tuple(f"{key}={each}" for key, each in options.items() if each))


def _program(row: tuple[str, ...], place: int, option: str) -> tuple[str, tuple[str, ...]]:
    """Return the statement at that place of the row, without its definer, and the options."""
    if not (row and row[place]) or "\ufffd" in row[place]:
        return "", (option,)
    settings = f"sql_mode={row[1]}", f"collation_connection={row[place + 2]}"
    return _DEFINER.sub("CREATE ", row[place]), (option, *settings)
