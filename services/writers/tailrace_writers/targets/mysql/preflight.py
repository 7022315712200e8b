"""Finds what would stop the writer, without changing anything."""

import secrets
from collections.abc import Iterator, Sequence

from tailrace.errors import Missing, TailraceError, Unavailable
from tailrace.model.table import Table
from tailrace_writers.sql.tables import OURS
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.errors import Denied
from tailrace_writers.targets.mysql.names import literal, quoted
from tailrace_writers.targets.mysql.schema.definitions import has_primary_key
from tailrace_writers.targets.mysql.schema.types import promoted

# A server checks privileges before it looks for the table, so on one that does not exist these only ever fail.
_PROBES = {
    "SELECT": "SELECT 1 FROM {0}",
    "INSERT": "INSERT INTO {0} () VALUES ()",
    "UPDATE": "UPDATE {0} SET a = 1",
    "DELETE": "DELETE FROM {0}",
    "CREATE": "CREATE TABLE {0} LIKE {1}",
    "ALTER": "ALTER TABLE {0} COMMENT ''",
    "DROP": "DROP TABLE {0}",
}
_FOR_STATE = ("SELECT", "INSERT", "UPDATE", "DELETE")
_VARIABLES = "'read_only', 'log_bin', 'binlog_format', 'sql_require_primary_key'"


def problems(connection: Connection, tables: Sequence[Table]) -> Iterator[TailraceError]:
    settings = {row[0]: row[1] for row in connection.rows(f"SHOW VARIABLES WHERE Variable_name IN ({_VARIABLES})")}
    if connection.dialect.tidb:  # these settings mean nothing in TiDB
        settings |= {"log_bin": "OFF", "read_only": "OFF"}
    yield from _settings(settings, tables)
    yield from _generated_keys(connection, tables)
    try:
        has_state = connection.rows(f"SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = '{OURS}'")
        yield from _grants(connection, OURS, _FOR_STATE if has_state else (*_FOR_STATE, "CREATE"))
        for schema in sorted({table.name.schema for table in tables}):
            yield from _grants(connection, schema, tuple(_PROBES))
    except Unavailable as error:
        read_only = settings["read_only"] != "OFF"
        yield Unavailable("target", error.cause, "SET GLOBAL read_only = OFF" if read_only else error.remedy)


def _settings(settings: dict[str, str], tables: Sequence[Table]) -> Iterator[TailraceError]:
    if settings["log_bin"] == "ON" and settings["binlog_format"] == "STATEMENT":
        yield TailraceError(
            "target", "binlog_format is STATEMENT, which READ COMMITTED forbids", "SET GLOBAL binlog_format = ROW"
        )
    if settings.get("sql_require_primary_key") == "ON":
        for table in tables:
            if not has_primary_key(table):
                yield TailraceError(
                    "target",
                    f"{table.name} has no primary key, and the server requires one",
                    "SET GLOBAL sql_require_primary_key = OFF",
                )


def _generated_keys(connection: Connection, tables: Sequence[Table]) -> Iterator[TailraceError]:
    for table in tables:
        try:
            if not has_primary_key(table) and not has_primary_key(promoted(table, connection.dialect)):
                connection.allow_no_primary_key(table.name)
        except Denied as denied:
            yield denied


def _grants(connection: Connection, schema: str, needed: Sequence[str]) -> Iterator[TailraceError]:
    absent = [f"{quoted(schema)}.{OURS}_{secrets.token_hex(8)}" for _ in range(2)]
    lacking = []
    for privilege in needed:
        try:
            connection.run(_PROBES[privilege].format(*absent))
        except Denied:
            lacking.append(privilege)
        except Missing:
            pass
    if lacking:
        user, _, host = connection.value("SELECT CURRENT_USER()").rpartition("@")
        yield TailraceError(
            "target",
            f"{user} lacks privileges on {schema}",
            f"GRANT {', '.join(lacking)} ON {quoted(schema)}.* TO {literal(user)}@{literal(host)};",
        )
