"""`tailrace_writers.api.standby.Standby` for MySQL and MariaDB."""

from collections.abc import Sequence
from contextlib import suppress

from tailrace.errors import Missing, Refused, TailraceError
from tailrace.model.table import TableName
from tailrace.net.urls import Address
from tailrace_writers.api.standby import NO_PARENT, Change, Gap, Phase, Plan, Wanted
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.errors import Collision, Rejected
from tailrace_writers.targets.mysql.names import fitted, literal
from tailrace_writers.targets.mysql.standby.catalog import read_catalog

_SETTINGS = ("sql_mode", "time_zone", "collation_connection")  # a view or a program keeps those that it was made under
_REASONS = {
    1419: "with the binlog on, making it takes the SUPER privilege, or log_bin_trust_function_creators",
    **dict.fromkeys((3819, 4025), "some of its rows break it"),
}


class MySQLStandby:
    """The statements after the pause are queries, each for a row that breaks a foreign key."""

    def __init__(self, address: Address) -> None:
        self._connection = Connection(address)
        *values, lower_case = self._connection.rows(f"SELECT @@{', @@'.join(_SETTINGS)}, @@lower_case_table_names")[0]
        self._reset = ", ".join(f"{name} = {literal(value)}" for name, value in zip(_SETTINGS, values, strict=True))
        self._lower_case = lower_case != "0"

    def close(self) -> None:
        self._connection.close()

    def plan(self, wanted: Wanted) -> Plan:
        from tailrace_writers.targets.mysql.standby.planner import MySQLPlanner  # a writer needs no sqlglot

        names = [table.name for table in wanted.tables]
        names += [wanted.name_of(TableName(each.schema, each.name)) for each in wanted.objects]
        catalog = read_catalog(self._connection, {fitted(name.schema) for name in names}, lower_case=self._lower_case)
        return MySQLPlanner(wanted, catalog, self._connection.dialect, lower_case=self._lower_case).plan()

    def probe(self, changes: Sequence[Change]) -> list[Gap]:
        reasons = ((change, self._run(change.statements.probe, probing=True)) for change in changes)
        return [change.failed(reason) for change, reason in reasons if reason]

    def apply(self, changes: Sequence[Change], phase: Phase) -> list[Gap]:
        reasons = ((change, self._run(change.statements.of(phase))) for change in changes)
        return [change.failed(reason, phase) for change, reason in reasons if reason]

    def terminated(self, statement: str) -> str:
        if ";" not in statement or "\nDELIMITER " in statement:  # a guard that was set aside brings its own
            return f"{statement};"
        delimiter = "$$"
        while delimiter in statement:
            delimiter += "$"
        return f"DELIMITER {delimiter}\n{statement}\n{delimiter}\nDELIMITER ;"

    def _run(self, statements: Sequence[str], *, probing: bool = False) -> str:
        """Return why the statements failed, or "". A probe for a privilege names a table that does not exist."""
        try:
            for statement in statements:
                if not statement.startswith("SELECT "):
                    with suppress(*[Missing] * probing):
                        self._connection.run(statement)
                elif self._connection.rows(statement):
                    return NO_PARENT
        except (Refused, Missing) as error:
            return _reason(error)
        finally:
            if any(statement.startswith("SET ") for statement in statements):
                self._connection.run(f"SET SESSION {self._reset}")
        return ""


def _reason(error: TailraceError) -> str:
    if isinstance(error, Collision):
        return "some of its rows have equal values"
    return _REASONS.get(error.code, error.cause) if isinstance(error, Rejected) else error.cause
