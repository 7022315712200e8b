"""Which tables a statement can have changed when the binlog has its text and not its rows."""

import re
from typing import Any

from tailrace.patterns import SYSTEM_SCHEMAS
from tailrace.position import LogPosition
from tailrace.table import TableName
from tailrace_capture.connection import Connection
from tailrace_capture.ddl.statements import WriteRows
from tailrace_capture.state import Tracked
from tailrace_capture.tables import Tables

REASON = "a session logged a statement in place of its rows (binlog_format is not ROW there)"

_SEES_CODE = re.compile(r"GRANT (ALL PRIVILEGES|.*\bTRIGGER\b.*) ON \*\.\* ")


class StatementWrites:
    """A trigger, view or function can write anywhere. We follow it as far as its schema, and the docs say so."""

    def __init__(self, tables: Tables, connection: Connection) -> None:
        self._tables = tables
        self._connection = connection
        self._answers: dict[tuple[str, ...], list[tuple[Any, ...]]] = {}
        self._looked: LogPosition | None = None  # the binlog's end after the last answer
        self._written: set[str] = set()  # the schemas that those answers were used for

    def apply(self, write: WriteRows, position: LogPosition) -> None:
        if self._looked and not self._looked.reached(position):  # answers older than the statement
            self._answers.clear()
            self._written.clear()
        self._written.update(name.schema for name in write.tables)
        self._recopy(self._concerned(write))

    def _recopy(self, concerned: list[Tracked]) -> None:
        for tracked in concerned:
            for table in [tracked, *self._tables.descendants(tracked.name)]:
                if table.flowing:
                    self._tables.want_copy(table, REASON)

    def trigger_dropped(self, schema: str, position: LogPosition) -> None:
        """If that was before we looked, the catalog hid a trigger that a statement of ours may have fired."""
        if schema in self._written and self._looked and self._looked.reached(position):
            self._recopy([table for table in self._tables.by_id.values() if table.name.schema == schema])

    def _concerned(self, write: WriteRows) -> list[Tracked]:
        direct = [name for name in write.tables if name.schema not in SYSTEM_SCHEMAS]
        wide = {name.schema for name in direct if not self._is_plain(name)}
        wide |= {name.schema for name in write.calls if not write.tables or self._is_routine(name)}
        return [table for table in self._tables.by_id.values() if table.name in direct or table.name.schema in wide]

    def _is_plain(self, name: TableName) -> bool:
        """A base table that we can see has no trigger."""
        if not any(_SEES_CODE.match(grant) for (grant,) in self._query("SHOW GRANTS")):
            return False
        where = "WHERE table_schema = %s AND table_name = %s AND table_type = 'BASE TABLE'"
        base = self._query(f"SELECT 1 FROM information_schema.tables {where}", *name)
        where = "WHERE event_object_schema = %s AND event_object_table = %s"
        return bool(base) and not self._query(f"SELECT 1 FROM information_schema.triggers {where}", *name)

    def _is_routine(self, name: TableName) -> bool:
        where = "WHERE routine_schema = %s AND routine_name = %s"
        return bool(self._query(f"SELECT 1 FROM information_schema.routines {where}", *name))

    def _query(self, *question: str) -> list[tuple[Any, ...]]:
        if question not in self._answers:
            self._answers[question] = self._connection.query(*question)
            self._looked = self._connection.position()
        return self._answers[question]
