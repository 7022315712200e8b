"""`tailrace_writers.api.standby.Standby` for PostgreSQL."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from tailrace.errors import Missing, Refused, TailraceError
from tailrace.model.table import TableName
from tailrace.net.urls import Address
from tailrace_writers.api.standby import NO_PARENT, Change, Gap, Phase, Plan, Wanted
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.errors import Collision, Rejected
from tailrace_writers.targets.postgresql.names import schema_name
from tailrace_writers.targets.postgresql.standby.catalog import read_catalog, read_server

_BATCH = 200  # changes in one transaction, which holds a lock for each table and index that it touches
_REASONS = {
    "23503": NO_PARENT,
    "23514": "some of its rows break it",
    "22003": "a value is out of the range of its type",
}


class PostgreSQLStandby:
    def __init__(self, address: Address) -> None:
        self._connection = Connection(address)

    def close(self) -> None:
        self._connection.close()

    def plan(self, wanted: Wanted) -> Plan:
        from tailrace_writers.targets.postgresql.standby.planner import PostgreSQLPlanner  # a writer needs no sqlglot

        names = [table.name for table in wanted.tables]
        names += [wanted.name_of(TableName(each.schema, each.name)) for each in wanted.objects]
        catalog = read_catalog(self._connection, {schema_name(name.schema) for name in names})
        return PostgreSQLPlanner(wanted, catalog, read_server(self._connection)).plan()

    def probe(self, changes: Sequence[Change]) -> list[Gap]:
        self._connection.run("BEGIN")
        try:
            return self._together(
                [each for each in changes if each.statements.probe], lambda each: each.statements.probe
            )
        finally:
            self._connection.rollback()

    def apply(self, changes: Sequence[Change], phase: Phase) -> list[Gap]:
        changes = [change for change in changes if change.statements.of(phase)]
        if phase == "during":
            batches = (changes[start : start + _BATCH] for start in range(0, len(changes), _BATCH))
            return [gap for batch in batches for gap in self._together(batch, lambda each: each.statements.during)]
        if not changes:
            return []
        # These wait for older transactions, and meanwhile block nobody's rows.
        patience = self._connection.value("SHOW lock_timeout")
        self._connection.run("SET lock_timeout = 0")
        try:
            return [gap for change in changes if (gap := self._alone(change, phase))]
        finally:
            with suppress(TailraceError):
                self._connection.run(f"SET lock_timeout = '{patience}'")

    def terminated(self, statement: str) -> str:
        return f"{statement};"

    def _alone(self, change: Change, phase: Phase) -> Gap | None:
        try:
            for statement in change.statements.of(phase):
                self._connection.run(statement)
        except (Refused, Missing) as error:
            for statement in change.statements.undo if phase == "before" else ():
                self._connection.run(statement)
            return change.failed(_reason(error), phase)
        return None

    def _together(self, changes: Sequence[Change], statements: Callable[[Change], Sequence[str]]) -> list[Gap]:
        """Run the statements in one round trip. If that fails, halve them until the refused changes are found."""
        if not changes:
            return []
        try:
            with self._connection.transaction():
                self._connection.run(";\n".join(statement for change in changes for statement in statements(change)))
        except (Refused, Missing) as error:
            if not (half := len(changes) // 2):
                return [changes[0].failed(_reason(error))]
            return self._together(changes[:half], statements) + self._together(changes[half:], statements)
        return []


def _reason(error: TailraceError) -> str:
    if isinstance(error, Collision):
        return "some of its rows have equal values"
    return _REASONS.get(error.code, error.cause) if isinstance(error, Rejected) else error.cause
