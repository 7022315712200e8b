"""Keeps the definitions of the guards that are set aside, in a SQL target's own store."""

from dataclasses import dataclass
from typing import Literal

from tailrace.model.table import TableName
from tailrace.wire import versioned_json
from tailrace_writers.api.store import Entry
from tailrace_writers.sql.state import new_revision
from tailrace_writers.sql.tables import digest
from tailrace_writers.sql.writer import SQLWriter

PREFIX = "guard/"


@dataclass(frozen=True)
class Columns:
    """Some columns of a table. The numbers follow renames, and the names outlast a dump and restore."""

    table: TableName
    names: tuple[str, ...] = ()
    oid: int = 0
    numbers: tuple[int, ...] = ()


@dataclass(frozen=True)
class StoredGuard:
    kind: Literal["foreign key", "trigger"]
    name: str
    own: Columns
    parent: Columns | None = None
    definition: str = ""  # a MySQL trigger's statement, or what follows a foreign key's columns
    settings: tuple[str, ...] = ()  # the statements that must run before a MySQL trigger's
    order: int = 0
    comment: str | None = None
    valid: bool = True  # the foreign key was validated
    database: str = ""  # tells whether the OIDs are still those of the same tables
    restored: bool = False  # it is back, and is yet to be validated

    @property
    def key(self) -> str:
        return PREFIX + digest(self.kind, *self.own.table, self.name) + digest(self.name, self.own.oid)


class GuardStore:
    """Call `keep` and `forget` in a transaction."""

    def __init__(self, writer: SQLWriter) -> None:
        self._writer = writer

    def all(self) -> list[StoredGuard]:
        found = (versioned_json.load(StoredGuard, entry.body) for entry in self._writer.load(PREFIX).values())
        return sorted(found, key=lambda guard: (guard.own.table, guard.order, guard.name))

    def keep(self, guard: StoredGuard) -> None:
        self._put(guard.key, versioned_json.dump(guard))

    def forget(self, guard: StoredGuard) -> None:
        self._put(guard.key, None)

    def _put(self, key: str, body: str | None) -> None:
        earlier = self._writer.load(key).get(key)
        self._writer.put(key, Entry(body, new_revision(), earlier.revision if earlier else 0))
