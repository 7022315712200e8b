"""Drops the triggers of adopted tables, and creates them again. Foreign keys stay, since the writer turns them off.

A trigger's definition is committed to the store before the trigger is dropped, and is removed after it is back.
"""

import re
from collections.abc import Callable
from contextlib import closing

from tailrace.errors import Blocked, Missing, Refused
from tailrace.model.table import TableName
from tailrace_writers.api.guards import Guard
from tailrace_writers.sql.guards import Columns, GuardStore, StoredGuard
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.names import fitted, in_catalog, literal, qualified, quoted
from tailrace_writers.targets.mysql.schema.additions import has_hidden_triggers

_GRANT = re.compile(r"GRANT (.+?) ON (?:\*|`((?:[^`]|``)+)`)\.\* TO ")
_ANY_DEFINER = {"SET_USER_ID", "SET_ANY_DEFINER", "SET USER"}


class Guards:
    def __init__(self, connection: Connection, store: GuardStore) -> None:
        self._connection, self._store = connection, store

    def of(self, name: TableName) -> list[Guard]:
        return list(map(_shown, self._standing(name)))

    def are_visible(self, schema: str) -> bool:
        return bool(self._connection.dialect.tidb or {"TRIGGER", "ALL PRIVILEGES"} & self._privileges(schema))

    def obstacles(self, name: TableName) -> list[str]:
        """Return why the table's triggers could not be created again."""
        if not (definers := {definer for _, definer, _ in self._triggers(name)}):
            return []
        if {"SUPER", "ALL PRIVILEGES"} & (held := self._privileges("")):
            return []
        user, logged = self._connection.rows(
            "SELECT CURRENT_USER(), @@log_bin AND NOT @@log_bin_trust_function_creators"
        )[0]
        needs = ["SET_ANY_DEFINER (before MySQL 8.2, SET_USER_ID)"] * bool(
            definers - {user} and not held & _ANY_DEFINER
        )
        needs += ["the server setting log_bin_trust_function_creators = 1"] * (logged == "1")
        return [f"its triggers must be set aside, and to put them back {user} needs {' and '.join(needs)}"] * bool(
            needs
        )

    def set_aside(self, name: TableName) -> None:
        guards = self._standing(name)
        if not guards and not self.are_visible(name.schema) and has_hidden_triggers(self._connection, name):
            user, _, host = self._connection.value("SELECT CURRENT_USER()").rpartition("@")
            grant = f"GRANT TRIGGER ON {quoted(name.schema)}.* TO {literal(user)}@{literal(host)};"
            cause = f"{name} has triggers that would repeat the source's work, and {user} may not set them aside"
            raise Refused("target", cause, f"{grant} then run: tailrace resume FILE TARGET")
        stored = {guard.key for guard in self._store.all()} if guards else set()
        self._commit(self._store.keep, [guard for guard in guards if guard.key not in stored])
        for guard in guards:
            self._connection.run(f"DROP TRIGGER IF EXISTS {qualified(TableName(name.schema, guard.name))}")

    def aside(self) -> list[Guard]:
        return list(map(_shown, self._store.all()))

    def restore(self) -> list[Guard]:
        failed = []
        for guard in self._store.all():
            try:
                if not self._exists(guard):
                    with closing(Connection(self._connection.address)) as session:  # whose settings are changed
                        for statement in (*guard.settings, guard.definition):
                            session.run(statement)
                self._commit(self._store.forget, [guard])
            except (Blocked, Missing, Refused) as error:
                failed.append(_shown(guard, error.cause))
        return failed

    def validate(self) -> list[Guard]:
        return []

    def _commit(self, change: Callable[[StoredGuard], None], guards: list[StoredGuard]) -> None:
        if guards:
            self._connection.run("BEGIN")
            for guard in guards:
                change(guard)
            self._connection.run("COMMIT")

    def _exists(self, guard: StoredGuard) -> bool:
        where = f"TRIGGER_SCHEMA = {literal(fitted(guard.own.table.schema))} AND TRIGGER_NAME = {literal(guard.name)}"
        return bool(self._connection.rows(f"SELECT 1 FROM information_schema.TRIGGERS WHERE {where}"))

    def _triggers(self, name: TableName) -> list[tuple[str, ...]]:
        where = in_catalog(name, "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE")
        return self._connection.rows(
            f"SELECT TRIGGER_NAME, DEFINER, ACTION_ORDER FROM information_schema.TRIGGERS WHERE {where}"
        )

    def _standing(self, name: TableName) -> list[StoredGuard]:
        found = []
        for trigger, _, order in self._triggers(name):
            shown = self._connection.rows(f"SHOW CREATE TRIGGER {qualified(TableName(name.schema, trigger))}")
            _, mode, statement, _, collation, *_ = shown[0]
            settings = (
                f"USE {quoted(name.schema)}",
                f"SET collation_connection = {literal(collation)}, sql_mode = {literal(mode)}",
            )
            found.append(StoredGuard("trigger", trigger, Columns(name), None, statement, settings, int(order)))
        return found

    def _privileges(self, schema: str) -> set[str]:
        """Return the user's privileges on the schema, or for "" those on the whole server."""
        grants = filter(None, (_GRANT.match(line) for (line,) in self._connection.rows("SHOW GRANTS")))
        held = (grant[1] for grant in grants if (grant[2] or schema).replace("``", "`").replace("\\", "") == schema)
        return {privilege.strip() for listed in held for privilege in listed.split(",")}


def _shown(guard: StoredGuard, failure: str = "") -> Guard:
    sql = ";\n".join([*guard.settings, f"DELIMITER ;;\n{guard.definition};;\nDELIMITER "])
    return Guard(guard.kind, guard.own.table, guard.name, sql, failure)
