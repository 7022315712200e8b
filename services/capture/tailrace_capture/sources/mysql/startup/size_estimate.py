"""How much the source holds, and how fast it changes, from its own statistics."""

import time
from collections.abc import Collection

from tailrace.model.table import TableName
from tailrace_capture.source import Volume
from tailrace_capture.sources.mysql.binlog.stream import birth_of
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.startup.binlog_retention import retention_notes

SHORTEST_SECONDS = 60  # a younger binlog counts as this old, so that one statement does not make a rate


def measure(connection: Connection, names: Collection[TableName]) -> Volume:
    wanted, schemas = set(names), tuple({name.schema for name in names})
    sql = "SELECT table_schema, table_name, table_rows, data_length FROM information_schema.tables"
    found = connection.query(f"{sql} WHERE table_schema IN %s", schemas) if schemas else []
    sizes = [(rows or 0, size or 0) for schema, table, rows, size in found if (schema, table) in wanted]
    logs = connection.query("SHOW BINARY LOGS")
    age = max(time.time() - birth_of(connection.address, logs[0][0]), SHORTEST_SECONDS)
    rate = sum(int(size) for _, size, *_ in logs) / age
    return Volume(
        sum(rows for rows, _ in sizes), sum(size for _, size in sizes), rate, list(retention_notes(connection))
    )
