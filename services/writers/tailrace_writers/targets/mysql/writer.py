"""The writer for MySQL, MariaDB and TiDB."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from tailrace.errors import Blocked, Missing, Refused, TailraceError, Unavailable
from tailrace.model.table import Column, Table, TableName
from tailrace.net.urls import Address
from tailrace.shaping.retyping import StoredAs
from tailrace_writers.api import Bounded, Changes, Entry, Options
from tailrace_writers.api.abilities import DefersIndexes, Incarnation, Outline
from tailrace_writers.api.changes import Drift
from tailrace_writers.api.guards import Guard, KeepsGuards
from tailrace_writers.api.mending import Misfit
from tailrace_writers.api.store import Stored
from tailrace_writers.sql.guards import GuardStore
from tailrace_writers.sql.misfits import FitCache
from tailrace_writers.sql.state import fenced, state_locked
from tailrace_writers.sql.tables import OURS
from tailrace_writers.sql.type_fit import cannot_adopt
from tailrace_writers.targets.mysql import catalog, pipelining, preflight, refill, tidb, where
from tailrace_writers.targets.mysql.adoption import fit
from tailrace_writers.targets.mysql.adoption.guards import Guards
from tailrace_writers.targets.mysql.errors import Collision, Oversized
from tailrace_writers.targets.mysql.names import literal, qualified
from tailrace_writers.targets.mysql.rows import RowWriter
from tailrace_writers.targets.mysql.schema import incarnations, misfits
from tailrace_writers.targets.mysql.schema.floats import unscale
from tailrace_writers.targets.mysql.schema.mend import Mend
from tailrace_writers.targets.mysql.schema.tables import Schema
from tailrace_writers.targets.mysql.session import Session
from tailrace_writers.targets.mysql.standby import MySQLStandby
from tailrace_writers.targets.mysql.verify import MySQLReader

_STATE = TableName(OURS, "state")
_STATE_COLUMNS = (
    "(owner varbinary(512) NOT NULL, `key` varbinary(2048) NOT NULL, revision bigint NOT NULL, body longtext NOT NULL,"
    " PRIMARY KEY (owner, `key`)) ENGINE=InnoDB ROW_FORMAT=DYNAMIC COLLATE=utf8mb4_bin"
)


class MySQLWriter(Session, Bounded, KeepsGuards, DefersIndexes):
    ignores_column_case = True

    def __init__(self, url: str, options: Options, owner: str) -> None:
        super().__init__(url, options, owner)
        self._schema = Schema(self._connection, owner)
        self._guards = Guards(self._connection, GuardStore(self))
        self._fingerprints = misfits.Fingerprints(self._connection)
        self._fits = FitCache(partial(misfits.misfits, self._connection))

    def close(self) -> None:
        self._connection.close()

    def identity(self) -> str:
        if self._connection.dialect.tidb:  # TiDB is never a source, and has no UUID
            return str(self._connection.address)
        if self._connection.dialect.mariadb:
            return self._connection.value("SELECT CONCAT_WS(':', @@hostname, @@port, @@datadir)")
        return self._connection.value("SELECT @@server_uuid")

    def place(self, name: TableName) -> TableName:
        return TableName(name.schema.lower(), name.table.lower()) if self._ignores_table_case else name

    def confuses_names(self) -> bool:
        return self._ignores_table_case

    @cached_property
    def _ignores_table_case(self) -> bool:
        return bool(self._connection.dialect.tidb) or self._connection.value("SELECT @@lower_case_table_names") != "0"

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        return list(preflight.problems(self._connection, tables))

    def load(self, prefix: str) -> dict[str, Stored]:
        pattern = literal(prefix.replace("|", "||").replace("%", "|%").replace("_", "|_") + "%")
        try:
            rows = self._connection.rows(
                f"SELECT `key`, revision, body FROM {qualified(_STATE)}"
                f" WHERE owner = {literal(self.owner)} AND `key` LIKE {pattern} ESCAPE '|'"
            )
        except Missing:
            return {}
        return {key: Stored(int(revision), body) for key, revision, body in rows}

    def put(self, key: str, entry: Entry) -> None:
        body, revision, expected = entry
        state = qualified(_STATE)
        row = f"owner = {literal(self.owner)} AND `key` = {literal(key)}"
        run = self._connection.run
        try:
            if body is None and not expected:
                stored = not self._connection.rows(f"SELECT 1 FROM {state} WHERE {row} FOR UPDATE")
            elif body is None:
                stored = run(f"DELETE FROM {state} WHERE {row} AND revision = {expected}").rows == 1
            elif expected:
                changed = f"revision = {revision}, body = {literal(body)}"
                stored = run(f"UPDATE {state} SET {changed} WHERE {row} AND revision = {expected}").rows == 1
            else:
                fields = f"{literal(self.owner)}, {literal(key)}, {revision}, {literal(body)}"
                stored = run(f"INSERT INTO {state} VALUES ({fields})").rows == 1
        except (Collision, Missing):
            stored = False
        except Oversized as error:
            raise self._shrunk(error, Unavailable) from None
        except Blocked:
            raise state_locked(key) from None
        if not stored:
            raise fenced(key)

    def prepare(self) -> None:
        if self._schema.entry(_STATE) is None:
            self._schema.create_schema(OURS)
            self._connection.run(f"CREATE TABLE IF NOT EXISTS {qualified(_STATE)} {_STATE_COLUMNS}")
        self._schema.sweep()

    def write(self, changes: Changes) -> Drift:
        name, batch, stale = changes.name, changes.batch, changes.stale
        with self._oversized_as(Blocked):
            return RowWriter(self._connection, name, batch.layout).write(batch, stale)

    def write_together(self, changes: Sequence[Changes]) -> dict[int, Drift]:
        """TiDB takes several statements in a packet only with a setting of its own."""
        return {} if self._connection.dialect.tidb else pipelining.write_together(self._connection, changes)

    def commit_transaction(self) -> None:
        with self._oversized_as(Unavailable):
            super().commit_transaction()

    def most_bytes(self) -> int:
        return tidb.budget(self.owner) if self._connection.dialect.tidb else 0

    @contextmanager
    def _oversized_as(self, kind: type[TailraceError]) -> Iterator[None]:
        try:
            yield
        except Oversized as error:
            raise self._shrunk(error, kind) from None

    def _shrunk(self, error: Oversized, kind: type[TailraceError]) -> TailraceError:
        tidb.halve_budget(self.owner)
        return kind(error.side, error.cause, error.remedy)

    def compares_like_source(self, table: Table, columns: Sequence[int]) -> bool:
        return where.compares_like_source(table, columns, self._connection.dialect)

    def page_after(self, name: TableName, table: Table, key: Sequence[str]) -> list[tuple[Any, ...]]:
        return where.page_after(self._connection, name, table, key)

    def select_where(
        self,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
        wanted: Sequence[int],
    ) -> list[tuple[Any, ...]]:
        return where.Among(self._connection, name, table, columns, among).select(wanted)

    def delete_all(self, name: TableName) -> None:
        self._connection.run(f"DELETE FROM {qualified(name)}")

    def delete_where(
        self, name: TableName, table: Table, columns: Sequence[int], among: Sequence[tuple[Any, ...]]
    ) -> None:
        where.Among(self._connection, name, table, columns, among).delete()

    def update_where(
        self,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
        to: tuple[Any, ...],
    ) -> None:
        where.Among(self._connection, name, table, columns, among).update(to)

    def copy_rows(self, name: TableName, source: TableName, table: Table, origin: str | None = None) -> None:
        with self._oversized_as(Refused):
            refill.refill(self._connection, name, source, table, origin)

    def has_shard(self, name: TableName, origin: str) -> bool:
        return refill.has_shard(self._connection, name, origin)

    def rewrite_shard(
        self, name: TableName, table: Table, origin: str, values: Sequence[tuple[Column, Column | None]]
    ) -> None:
        with self._oversized_as(Refused):
            refill.rewrite_shard(self._connection, name, table, origin, values)

    def incarnations(self, names: Collection[TableName]) -> dict[TableName, Incarnation]:
        return incarnations.incarnations(self._connection, names)

    def outlines(self, names: Collection[TableName]) -> dict[TableName, Outline]:
        return incarnations.outlines(self._connection, names)

    def misfits(self, tables: Sequence[tuple[TableName, Table]]) -> list[list[Misfit]]:
        found = self._fingerprints.of({name for name, _ in tables})
        return [self._fits.misfits(name, table, found[name]) for name, table in tables]

    def restore_columns(self, name: TableName, table: Table) -> None:
        Mend(self._connection, name, table).restore_columns()

    def restore_constraints(self, name: TableName, table: Table) -> None:
        Mend(self._connection, name, table).restore_constraints()

    def restamp(self, name: TableName, stamp: str) -> None:
        self._connection.run(f"ALTER TABLE {qualified(name)} COMMENT={literal(stamp)}")

    @property
    def defers_indexes(self) -> bool:
        return not self._connection.dialect.tidb

    def build_indexes(self, name: TableName, table: Table, stamp: str) -> None:
        self._schema.build_indexes(name, table, stamp)

    def is_being_restored(self, name: TableName | None) -> bool:
        return name is not None and incarnations.is_being_loaded(self._connection, name)

    @property
    def stamped_tables(self) -> Schema:
        return self._schema

    def is_empty(self, name: TableName) -> bool:
        return self._schema.is_empty(name)

    def describe(self, name: TableName) -> Table | None:
        entry = self._schema.entry(name)
        return catalog.describe(self._connection, name) if entry and entry[0] else None

    def adopt(self, name: TableName, table: Table, stamp: str) -> None:
        if reasons := self.shortcomings(name, table):
            raise cannot_adopt(name, reasons)
        unscale(self._connection, name, table)
        self._guards.set_aside(name)
        self.restamp(name, stamp)

    def stored_as(self, name: TableName, table: Table) -> dict[int, StoredAs]:
        return fit.stored_as(self._connection, name, table)

    def shortcomings(self, name: TableName, table: Table) -> list[str]:
        return fit.shortcomings(self._connection, name, table) + self._guards.obstacles(name)

    def guards_of(self, name: TableName) -> list[Guard] | None:
        return self._guards.of(name) or ([] if self._guards.are_visible(name.schema) else None)

    def guards_set_aside(self) -> list[Guard]:
        return self._guards.aside()

    def restore_guards(self) -> list[Guard]:
        return self._guards.restore()

    def validate_guards(self) -> list[Guard]:
        return self._guards.validate()

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> MySQLReader:
        return MySQLReader(url, options)

    @classmethod
    def standby(cls, url: str) -> MySQLStandby:
        return MySQLStandby(Address.parse(url))
