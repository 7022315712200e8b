"""Drops the foreign keys and disables the triggers of adopted tables, and puts them back.

Each change commits together with its entry in the store. A trigger that is enabled ALWAYS or for replicas stays.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from tailrace.errors import Blocked, Missing, Refused
from tailrace.model.table import TableName, double_quoted
from tailrace_writers.api.guards import Guard
from tailrace_writers.sql.guards import Columns, GuardStore, StoredGuard
from tailrace_writers.sql.tables import OURS, TRASH
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.errors import Rejected
from tailrace_writers.targets.postgresql.names import literal, qualified, quoted

_RELATIONS = "(SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass))"
_FOREIGN_KEYS = (
    "SELECT conname, conrelid, conkey, confrelid, confkey, pg_get_constraintdef(oid), convalidated,"
    " obj_description(oid, 'pg_constraint') FROM pg_constraint WHERE contype = 'f' AND conparentid = 0"
    f" AND (conrelid IN {_RELATIONS} OR confrelid IN {_RELATIONS}) ORDER BY oid"
)
_TRIGGERS = (
    f"SELECT tgname, tgrelid FROM pg_trigger WHERE tgrelid IN {_RELATIONS} AND tgenabled = 'O' AND NOT tgisinternal"
)
_COLUMNS = (
    "SELECT nspname, relname, ARRAY(SELECT attname::text FROM unnest($2::int2[]) WITH ORDINALITY n (attnum, place)"
    " JOIN pg_attribute USING (attnum) WHERE attrelid = c.oid AND NOT attisdropped ORDER BY place)"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::oid"
)
_DATABASE = f"SELECT system_identifier || '/' || to_regclass('{OURS}.state')::oid FROM pg_control_system()"
_HAS_CONSTRAINT = "SELECT FROM pg_constraint WHERE conrelid = $1::regclass AND conname = $2"
_PARTITIONED = "SELECT relkind = 'p' FROM pg_class WHERE oid = $1::regclass"
_OUTSIDE_BRACKETS = r"""(?:"[^"]*"|[^()"])*"""
_HEAD = re.compile(rf"FOREIGN KEY \({_OUTSIDE_BRACKETS}\) REFERENCES {_OUTSIDE_BRACKETS}\({_OUTSIDE_BRACKETS}\)")
_LOCK = f"SELECT pg_advisory_xact_lock(hashtext('{OURS} guards'))"  # two tables may share a foreign key
_NO_PARENT = "23503"


class Guards:
    def __init__(self, connection: Connection, store: GuardStore) -> None:
        self._connection, self._store = connection, store

    def of(self, name: TableName) -> list[Guard]:
        return list(map(_shown, self._standing(name)))

    def set_aside(self, name: TableName) -> None:
        """Call it in the transaction that adopts the table."""
        if not self._standing(name):
            return
        self._connection.run(_LOCK)
        for guard in self._standing(name):
            self._store.keep(guard)
            table, label = double_quoted(*guard.own.table), quoted(guard.name)
            change = f"{table} DROP CONSTRAINT {label}" if guard.parent else f"ONLY {table} DISABLE TRIGGER {label}"
            self._connection.run(f"ALTER TABLE {change}")

    def aside(self) -> list[Guard]:
        return [_shown(now) for _, now in self._stored() if now]

    def restore(self) -> list[Guard]:
        return self._each(self._restore, restored=False)

    def validate(self) -> list[Guard]:
        return self._each(self._validate, restored=True)

    def _each(self, step: Callable[[StoredGuard, StoredGuard], None], *, restored: bool) -> list[Guard]:
        failed = []
        for stored, now in self._stored():
            try:
                with self._connection.transaction():
                    if now is None:
                        self._store.forget(stored)
                    elif stored.restored == restored:
                        step(stored, now)
            except (Blocked, Missing, Refused) as error:
                broken = isinstance(error, Rejected) and error.code == _NO_PARENT
                failed.append(_shown(now or stored, "some of its rows have no parent" if broken else error.cause))
        return failed

    def _restore(self, stored: StoredGuard, now: StoredGuard) -> None:
        connection, table = self._connection, double_quoted(*now.own.table)
        if not (now.parent and connection.rows(_HAS_CONSTRAINT, table, now.name)):
            at_once = connection.version < 18 and connection.value(_PARTITIONED, table)  # it has no NOT VALID
            connection.run(_statements(now, valid=at_once))
        if now.parent and now.valid:
            self._store.keep(replace(stored, restored=True))
        else:
            self._store.forget(stored)

    def _validate(self, stored: StoredGuard, now: StoredGuard) -> None:
        if self._connection.rows(_HAS_CONSTRAINT, table := double_quoted(*now.own.table), now.name):
            self._connection.run(f"ALTER TABLE {table} VALIDATE CONSTRAINT {quoted(now.name)}")
        self._store.forget(stored)

    def _standing(self, name: TableName) -> list[StoredGuard]:
        rows, table = self._connection.rows, qualified(name)
        found = [
            StoredGuard(
                "foreign key",
                key,
                self._columns(child, own),
                self._columns(parent, theirs),
                _HEAD.sub("", definition, count=1).removesuffix(" NOT VALID"),
                comment=comment,
                valid=valid,
            )
            for key, child, own, parent, theirs, definition, valid, comment in rows(_FOREIGN_KEYS, table)
        ]
        found += [StoredGuard("trigger", trigger, self._columns(oid, [])) for trigger, oid in rows(_TRIGGERS, table)]
        database = self._connection.value(_DATABASE) or "" if found else ""
        return [replace(guard, database=database) for guard in found]

    def _columns(self, oid: int, numbers: list[int]) -> Columns:
        schema, table, names = next(iter(self._connection.rows(_COLUMNS, oid, numbers)), ("", TRASH, []))
        return Columns(TableName(schema, table), tuple(names), oid, tuple(numbers))

    def _stored(self) -> Iterator[tuple[StoredGuard, StoredGuard | None]]:
        """Yield each guard as it is stored, and under today's names or as None if its table or column is dropped."""
        guards = self._store.all()
        database = self._connection.value(_DATABASE) if guards else ""
        for guard in guards:
            if guard.database != database:
                yield guard, guard
                continue
            own, parent = (side and self._present(side) for side in (guard.own, guard.parent))
            gone = own is None or (guard.parent and not parent)
            yield guard, None if gone or not own else replace(guard, own=own, parent=parent)

    def _present(self, side: Columns) -> Columns | None:
        now = self._columns(side.oid, list(side.numbers))
        if not now.table.schema and self._connection.value("SELECT to_regclass($1)", double_quoted(*side.table)):
            return side  # the table alone was restored from a dump
        return None if now.table.table.startswith(TRASH) or len(now.names) < len(side.names) else now


def _statements(guard: StoredGuard, *, valid: bool) -> str:
    table, name = double_quoted(*guard.own.table), quoted(guard.name)
    if guard.parent is None:
        return f"ALTER TABLE ONLY {table} ENABLE TRIGGER {name}"
    own, theirs = (", ".join(map(quoted, side.names)) for side in (guard.own, guard.parent))
    key = f"FOREIGN KEY ({own}) REFERENCES {double_quoted(*guard.parent.table)} ({theirs}){guard.definition}"
    comment = "" if guard.comment is None else f"; COMMENT ON CONSTRAINT {name} ON {table} IS {literal(guard.comment)}"
    return f"ALTER TABLE {table} ADD CONSTRAINT {name} {key}{' NOT VALID' * (not valid)}{comment}"


def _shown(guard: StoredGuard, failure: str = "") -> Guard:
    validation = f"ALTER TABLE {double_quoted(*guard.own.table)} VALIDATE CONSTRAINT {quoted(guard.name)}"
    sql = validation if guard.restored else _statements(guard, valid=guard.valid)
    return Guard(guard.kind, guard.own.table, guard.name, sql, failure)
