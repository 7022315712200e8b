"""The writer for PostgreSQL."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from tailrace.errors import Blocked, Missing, Refused, TailraceError
from tailrace.model.table import Column, Table, TableName
from tailrace.net.urls import Address
from tailrace.shaping.retyping import StoredAs
from tailrace_writers.api import Changes, Entry
from tailrace_writers.api.abilities import DefersIndexes, Incarnation
from tailrace_writers.api.changes import Drift
from tailrace_writers.api.guards import Guard, KeepsGuards
from tailrace_writers.api.mending import Misfit
from tailrace_writers.api.store import Stored
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.sql.guards import GuardStore
from tailrace_writers.sql.misfits import FitCache
from tailrace_writers.sql.state import fenced, state_locked
from tailrace_writers.sql.tables import OURS
from tailrace_writers.sql.type_fit import cannot_adopt
from tailrace_writers.targets.postgresql import catalog, pipelining, preflight, refill, where
from tailrace_writers.targets.postgresql.adoption import fit
from tailrace_writers.targets.postgresql.adoption.guards import Guards
from tailrace_writers.targets.postgresql.names import column_name, literal, qualified, schema_name, table_name
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.rows import RowWriter
from tailrace_writers.targets.postgresql.schema import incarnations, mend, misfits
from tailrace_writers.targets.postgresql.schema.tables import Schema
from tailrace_writers.targets.postgresql.session import Session
from tailrace_writers.targets.postgresql.standby import PostgreSQLStandby
from tailrace_writers.targets.postgresql.verify import PostgreSQLReader

_STATE = f"{OURS}.state"
_STATE_COLUMNS = (
    '(owner text COLLATE "C", key text COLLATE "C", revision bigint NOT NULL, body text NOT NULL,'
    " PRIMARY KEY (owner, key))"
)
_ENTRY = "owner = $1 AND key = $2"


class PostgreSQLWriter(Session, KeepsGuards, DefersIndexes):
    Options = Options

    def __init__(self, url: str, options: Any, owner: str) -> None:
        super().__init__(url, options, owner)
        self._schema = Schema(self._connection, self.options)
        self._guards = Guards(self._connection, GuardStore(self))
        self._takes_null_dates: dict[TableName, Layout] = {}
        self._fits = FitCache(partial(misfits.misfits, self._connection))

    def close(self) -> None:
        self._connection.close()

    def identity(self) -> str:
        """Identify the database. Databases share nothing, so each counts as a server."""
        return str(
            self._connection.value("SELECT system_identifier || '/' || current_database() FROM pg_control_system()")
        )

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        return list(preflight.problems(self._connection, tables))

    def load(self, prefix: str) -> dict[str, Stored]:
        if not self._has_state():
            return {}
        sql = f"SELECT key, revision, body FROM {_STATE} WHERE owner = $1 AND starts_with(key, $2)"
        return {key: Stored(revision, body) for key, revision, body in self._connection.rows(sql, self.owner, prefix)}

    def put(self, key: str, entry: Entry) -> None:
        body, revision, expected = entry
        run, row = self._connection.run, (self.owner, key)
        try:
            if body is None and not expected:
                stored = not self._connection.rows(f"SELECT FROM {_STATE} WHERE {_ENTRY} FOR UPDATE", *row)
            elif body is None:
                stored = run(f"DELETE FROM {_STATE} WHERE {_ENTRY} AND revision = $3", *row, expected) == 1
            elif expected:
                sql = f"UPDATE {_STATE} SET revision = $3, body = $4 WHERE {_ENTRY} AND revision = $5"
                stored = run(sql, *row, revision, body, expected) == 1
            else:
                sql = f"INSERT INTO {_STATE} VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
                stored = run(sql, *row, revision, body) == 1
        except Missing:
            stored = False
        except Blocked:
            raise state_locked(key) from None
        if not stored:
            raise fenced(key)

    def prepare(self) -> None:
        if not self._has_state():
            self._schema.create_schema(OURS)
            self._schema.create_once(f"CREATE TABLE {_STATE} {_STATE_COLUMNS}")

    def _has_state(self) -> bool:
        return bool(self._connection.value(f"SELECT to_regclass('{_STATE}') IS NOT NULL"))

    def discard(self) -> None:
        super().discard()
        self._takes_null_dates.clear()  # the rollback may have undone the ALTER

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        known = dict(self._takes_null_dates)
        try:
            with self._connection.transaction():
                yield
        except Refused:
            self._takes_null_dates = known
            raise

    def write(self, changes: Changes) -> Drift:
        name, batch, stale = changes.name, changes.batch, changes.stale
        if self.options.zero_dates == "null" and self._takes_null_dates.get(name) is not batch.layout:
            self._schema.allow_null_dates(name, batch.layout.table)
            self._takes_null_dates[name] = batch.layout
        return RowWriter(self._connection, name, batch.layout, self.options).write(batch, stale)

    def write_together(self, changes: Sequence[Changes]) -> dict[int, Drift]:
        nulls, prepared = self.options.zero_dates == "null", self._takes_null_dates
        ready = {i: each for i, each in enumerate(changes) if not nulls or prepared.get(each.name) is each.batch.layout}
        return pipelining.write_together(self._connection, ready, self.options)

    def compares_like_source(self, table: Table, columns: Sequence[int]) -> bool:
        return all(where.compares_like_source(table.column(id).type, self.options) for id in columns)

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
        return where.Among(self._connection, self.options, name, table, columns, among).select(wanted)

    def delete_all(self, name: TableName) -> None:
        """TRUNCATE would lock readers out, and show an empty table to those that have an older snapshot."""
        self._connection.run(f"DELETE FROM {qualified(name)}")

    def delete_where(
        self, name: TableName, table: Table, columns: Sequence[int], among: Sequence[tuple[Any, ...]]
    ) -> None:
        where.Among(self._connection, self.options, name, table, columns, among).delete()

    def update_where(
        self,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
        to: tuple[Any, ...],
    ) -> None:
        where.Among(self._connection, self.options, name, table, columns, among).update(to)

    def copy_rows(self, name: TableName, source: TableName, table: Table, origin: str | None = None) -> None:
        if self.options.zero_dates == "null":
            self._schema.allow_null_dates(name, table)
        refill.refill(self._connection, name, source, table, origin)

    def has_shard(self, name: TableName, origin: str) -> bool:
        return refill.has_shard(self._connection, name, origin)

    def rewrite_shard(
        self, name: TableName, table: Table, origin: str, values: Sequence[tuple[Column, Column | None]]
    ) -> None:
        refill.rewrite_shard(self._connection, name, self.options, origin, values)

    def incarnations(self, names: Collection[TableName]) -> dict[TableName, Incarnation]:
        return incarnations.incarnations(self._connection, names)

    def misfits(self, tables: Sequence[tuple[TableName, Table]]) -> list[list[Misfit]]:
        found = misfits.fingerprints(self._connection, {name for name, _ in tables})
        return [self._fits.misfits(name, table, found[name]) for name, table in tables]

    def restore_columns(self, name: TableName, table: Table) -> None:
        with self._connection.transaction():
            mend.restore_columns(self._connection, name, table)

    def restore_constraints(self, name: TableName, table: Table) -> None:
        with self._connection.transaction():
            mend.restore_constraints(self._connection, name, table, self.options)

    def restamp(self, name: TableName, stamp: str) -> None:
        self._connection.run(f"COMMENT ON TABLE {qualified(name)} IS {literal(stamp)}")

    def build_indexes(self, name: TableName, table: Table, stamp: str) -> None:
        self._schema.build_indexes(name, table, stamp)

    def is_being_restored(self, name: TableName | None) -> bool:
        return incarnations.is_restoring(self._connection)

    @property
    def stamped_tables(self) -> Schema:
        return self._schema

    def is_empty(self, name: TableName) -> bool:
        return self._schema.is_empty(name)

    def describe(self, name: TableName) -> Table | None:
        entry = self._schema.entry(name)
        return catalog.describe(self._connection, name) if entry and entry[0] else None

    def adopt(self, name: TableName, table: Table, stamp: str) -> None:
        with self._connection.transaction():
            if reasons := self.shortcomings(name, table):
                raise cannot_adopt(name, reasons)
            self._guards.set_aside(name)
            self.restamp(name, stamp)

    def stored_as(self, name: TableName, table: Table) -> dict[int, StoredAs]:
        return fit.stored_as(self._connection, name, table) if self.describe(name) else {}

    def shortcomings(self, name: TableName, table: Table) -> list[str]:
        owned = {guard.table for guard in self._guards.of(name)} | {self.stored_name(name)}
        return fit.shortcomings(self._connection, name, table, self.options, owned)

    def namesakes(self, names: Collection[TableName]) -> list[TableName]:
        return fit.namesakes(self._connection, names)

    def guards_of(self, name: TableName) -> list[Guard]:
        return self._guards.of(name)

    def guards_set_aside(self) -> list[Guard]:
        return self._guards.aside()

    def restore_guards(self) -> list[Guard]:
        return self._guards.restore()

    def validate_guards(self) -> list[Guard]:
        return self._guards.validate()

    def stored_name(self, name: TableName) -> TableName:
        return TableName(schema_name(name.schema), table_name(name.table))

    def stored_column(self, name: str) -> str:
        return column_name(name)

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> PostgreSQLReader:
        return PostgreSQLReader(url, options)

    @classmethod
    def standby(cls, url: str) -> PostgreSQLStandby:
        return PostgreSQLStandby(Address.parse(url))
