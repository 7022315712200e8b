"""Deletes, updates and inserts, in statements that every database has."""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from typing import Any

import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from tailrace.model.table import DATES
from tailrace_writers.api import (
    Addition,
    Blocked,
    Changes,
    Column,
    Handover,
    Missing,
    Refused,
    RefusedRow,
    Table,
    TableName,
    TailraceError,
    Verifiable,
    Writer,
    fill_of,
    irregular_for,
)
from tailrace_writers.sql.tables import SHADOW
from tailrace_writers.sql.type_names import type_name_locks
from tailrace_writers.targets.anysql import lookup
from tailrace_writers.targets.anysql.additions import Additions
from tailrace_writers.targets.anysql.definition import difference
from tailrace_writers.targets.anysql.link import Link
from tailrace_writers.targets.anysql.model import AnySQLOptions, Model, Naming
from tailrace_writers.targets.anysql.schema import Schema
from tailrace_writers.targets.anysql.state import State
from tailrace_writers.targets.anysql.verify import AnySQLReader

_UNDO_DDL = ("postgresql", "sqlite", "mssql")
_ROWS_AT_A_TIME = 256


class AnySQLWriter(Writer, Verifiable):
    """The writer for any SQLAlchemy dialect. A schema change is left open, to commit with its stamp."""

    Options = AnySQLOptions
    keyless = True
    ignores_column_case = True

    def __init__(self, url: str, options: AnySQLOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        self._link = Link(url)
        self._naming = Naming(self._link.dialect, options)
        self._irregular = irregular_for(options.zero_dates)
        self._models: dict[TableName, Model] = {}
        self.store = State(self._link, owner)

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> AnySQLReader:
        return AnySQLReader(url, options)

    def close(self) -> None:
        self._link.close()

    def discard(self) -> None:
        self._link.rollback()

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        return list(filter(None, (self._model(table.name, table).obstacle() for table in tables)))

    def _model(self, name: TableName, table: Table) -> Model:
        if name not in self._models or self._models[name].table is not table:
            self._models[name] = Model(name, table, self._link.dialect, self.options)
        return self._models[name]

    # Rows

    def write(self, changes: Changes) -> None:
        model = self._model(changes.name, changes.table)
        how = {"convert": model.convert, "irregular": self._irregular}
        rows = model.named(changes.upserts.tuples(**how))
        with self._rows_of(changes.name) as connection:
            if changes.table.key:
                for among in lookup.among(model.key, changes.deletes.keys(**how)):
                    connection.execute(model.sql.delete().where(among))
                rows = _update_existing(connection, model, rows)
            else:
                _delete_duplicates(connection, model, Counter(map(_digest, changes.deletes.tuples())))
                for row, values in zip(rows, changes.upserts.tuples(), strict=True):
                    row.update(digest=_digest(values), nonce=secrets.randbits(63))
            if rows:
                connection.execute(model.sql.insert(), rows)

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        model = self._model(name, table)
        spelled = [tuple(map(model.to_target, table.key_columns, key)) for key in keys]
        with self._rows_of(name) as connection:
            found = (
                connection.execute(sa.select(model.sql).where(among)) for among in lookup.among(model.key, spelled)
            )
            return [model.from_target(row) for rows in found for row in rows]

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterator[tuple[Any, ...]]:
        model = self._model(name, table)
        with self._link.reading(rows=True) as connection:
            if missing := difference(connection, name, model):
                raise missing
            select = sa.select(*model.columns.values()).execution_options(yield_per=_ROWS_AT_A_TIME)
            yield from map(model.from_target, connection.execute(select))

    @contextmanager
    def _rows_of(self, name: TableName) -> Iterator[sa.Connection]:
        try:
            with self._link.writing(rows=True) as connection:
                yield connection
        except Refused as refusal:
            if isinstance(refusal, RefusedRow) or self.exists(name):
                raise
            raise Missing("target", f"{name} is no longer in the target") from None

    # Schema

    def place(self, name: TableName) -> tuple[str, ...]:
        parts = (part or "" for part in self._naming.place(name))
        return tuple(parts if self._link.dialect.name == "postgresql" else (str(part).lower() for part in parts))

    def exists(self, name: TableName) -> bool:
        schema, table = self._naming.place(name)
        with self._link.reading() as connection:
            return sa.inspect(connection).has_table(table, schema)

    def create(self, name: TableName, table: Table, options: Any) -> None:
        model = Model(name, table, self._link.dialect, self.options)
        if obstacle := model.obstacle():
            raise obstacle
        self._create_schema(model.sql.schema)
        with self._link.writing() as connection:
            self._lock_type_names(connection, name)
            _schema(connection).create(model)
            self._hide_shadow(connection, name, "ENABLE")

    def _lock_type_names(self, connection: sa.Connection, *names: TableName) -> None:
        if self._link.dialect.name == "postgresql":
            connection.exec_driver_sql(type_name_locks(self._naming.place(name)[1] for name in names))

    def _hide_shadow(self, connection: sa.Connection, name: TableName, verb: str) -> None:
        """Switch a shadow's row security on or off.

        PostgreSQL's default privileges must not show what the table's own policies hide.
        """
        if self._link.dialect.name == "postgresql" and name.table.startswith(SHADOW):
            table = self._link.dialect.identifier_preparer.format_table(self._bare(name))
            connection.exec_driver_sql(f"ALTER TABLE {table} {verb} ROW LEVEL SECURITY")

    def _create_schema(self, schema: str | None) -> None:
        """Create the schema, allowing for another channel that creates it at the same time."""
        with self._link.reading() as connection:
            if schema is None or sa.inspect(connection).has_schema(schema):
                return
        try:
            with self._link.writing() as connection:
                connection.execute(sa.schema.CreateSchema(schema))
            self._link.commit()
        except Refused:
            self._link.rollback()
            with self._link.reading() as connection:
                if not sa.inspect(connection).has_schema(schema):
                    raise

    def alter(self, name: TableName, old: Table, new: Table, options: Any) -> bool:
        was, now = (Model(name, table, self._link.dialect, self.options) for table in (old, new))

        def fill(column: Column) -> Any:
            value = fill_of(column)
            irregular = column.type.kind in DATES and isinstance(value, str)
            return now.to_target(column, self._irregular(column, value) if irregular else value)

        try:
            with self._link.rewriting() as connection:
                if can := (schema := _schema(connection)).can_alter(was, now):
                    found = sa.inspect(connection).get_indexes(now.sql.name, now.sql.schema)
                    indexes = {str(index["name"]): list(map(str, index["column_names"])) for index in found}
                    schema.alter(was, now, indexes, fill)
                return can
        except (Blocked, Refused) as error:
            self._link.rollback()
            if isinstance(error, Blocked) and self._link.dialect.name in _UNDO_DDL:
                raise
            # Without transactional DDL part of it may be done, and a repeated swap of columns would undo itself.
            return False

    def rename(self, old: TableName, new: TableName) -> None:
        self._create_schema(self._naming.place(new)[0])
        with self._link.writing() as connection:
            self._lock_type_names(connection, old, new)
            self._hide_shadow(connection, old, "DISABLE")
            _schema(connection).rename(self._naming.place(old), self._naming.place(new))

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        with self._link.reading() as connection:
            return list(Additions(connection, self._bare(name), self._model(name, table) if table else None))

    def inherit(self, handover: Handover) -> None:
        donor, heir, old, new, _, _ = handover
        with self._link.rewriting(rows=True) as connection:
            additions = Additions(connection, self._bare(donor), self._model(donor, old) if old else None)
            additions.give(handover, self._model(heir, new))

    def refill(self, name: TableName, shadow: TableName, old: Table, new: Table, options: Any) -> bool:
        """Give the table the shadow's rows.

        Rows that stay are updated, and so keep their values in the user's columns.
        """
        with self._link.reading() as connection:
            damaged = difference(connection, name, self._model(name, old))
        if damaged or not self.alter(name, old, new, options):
            return False
        ours, theirs = self._model(name, new), self._model(shadow, new)
        same = sa.and_(*(one == other for one, other in zip(ours.key, theirs.key, strict=True)))
        others = [column.key for column in ours.sql.c if not column.primary_key]
        values = {key: sa.select(theirs.sql.c[key]).where(same).scalar_subquery() for key in others}
        with self._link.rewriting(ours.sql, rows=True) as connection:
            connection.execute(ours.sql.delete().where(~sa.exists().where(same)))
            if values:
                connection.execute(ours.sql.update().values(values))
            added = sa.select(theirs.sql).where(~sa.exists().where(same))
            connection.execute(ours.sql.insert().from_select(list(ours.sql.c), added))
        return True

    def truncate(self, name: TableName) -> None:
        with self._link.rewriting(self._bare(name)) as connection:
            connection.execute(self._bare(name).delete())

    def drop(self, name: TableName) -> None:
        with self._link.rewriting() as connection:
            self._bare(name).drop(connection)

    def _bare(self, name: TableName) -> sa.Table:
        schema, table = self._naming.place(name)
        return sa.Table(table, sa.MetaData(), schema=schema)


def _schema(connection: sa.Connection) -> Schema:
    return Schema(Operations(MigrationContext.configure(connection)))


def _update_existing(connection: sa.Connection, model: Model, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Update the rows that the table has, so that the user's own columns keep their values. Return the other rows."""
    new = {tuple(row[column.key] for column in model.key): row for row in rows}
    selects = (sa.select(*model.key).where(among) for among in lookup.among(model.key, list(new)))
    found = {tuple(key) for select in selects for key in connection.execute(select)}
    existing = [new.pop(key) for key in list(new) if key in found]
    if len(existing) < len(found):  # the server returns some key in another form, so that row is replaced
        for among in lookup.among(model.key, list(new)):
            connection.execute(model.sql.delete().where(among))
    others = [column for column in model.columns.values() if not column.primary_key]
    if existing and others:
        given = {column.key: sa.bindparam(f"new_{column.key}", type_=column.type) for column in model.columns.values()}
        update = model.sql.update().where(*(column == given[column.key] for column in model.key))
        values = [{f"new_{key}": value for key, value in row.items()} for row in existing]
        connection.execute(update.values({column.key: given[column.key] for column in others}), values)
    return list(new.values())


def _digest(row: tuple[Any, ...]) -> str:
    return blake2b(repr(row).encode(), digest_size=16).hexdigest()


def _delete_duplicates(connection: sa.Connection, model: Model, counts: Counter[str]) -> None:
    to_delete = []
    for among in lookup.among(model.key[:1], [(digest,) for digest in counts]):
        for digest, nonce in connection.execute(sa.select(*model.key).where(among)):
            counts[digest] -= 1
            to_delete += [(digest, nonce)] * (counts[digest] >= 0)
    for among in lookup.among(model.key, to_delete):
        connection.execute(model.sql.delete().where(among))
