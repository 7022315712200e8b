"""Takes a table from one definition to the next, inside a transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tailrace.errors import Refused
from tailrace.model.table import DATES, Column, Table, TableName
from tailrace.model.table_diff import Changes
from tailrace_writers.sql.tables import OURS
from tailrace_writers.targets.postgresql import catalog
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.extensions import declared_type
from tailrace_writers.targets.postgresql.names import column_name, literal, named, qualified, quoted, schema_name
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.schema import views
from tailrace_writers.targets.postgresql.schema.additions import policies
from tailrace_writers.targets.postgresql.schema.indexes import btrees, signature_in
from tailrace_writers.targets.postgresql.types import (
    conversion,
    fill_sql,
    is_extension,
    is_nullable,
    type_sql,
    unstorable_fill,
)


class Alteration:
    """One ALTER of a table.

    With `emptied`, this transaction has deleted every row, so any type can become any other.
    """

    def __init__(
        self,
        connection: Connection,
        options: Options,
        name: TableName,
        old: Table,
        new: Table,
        *,
        emptied: bool,
        adopted: bool = False,
    ) -> None:
        self.connection, self.options, self.name = connection, options, name
        self.old, self.new, self.emptied, self.adopted = old, new, emptied, adopted
        self.changes = Changes.between(old, new)
        self.numbers = catalog.numbers(connection, name, old)
        self.fitting = catalog.fitting(connection, name, self.changes.retyped) if adopted else set()

    def run(self) -> None:
        """Alter the table. A step with nothing to do takes no lock."""
        adopted = self._drop_indexes()
        self._alter([f"DROP COLUMN IF EXISTS {named(column)}" for column in self.changes.dropped])
        self._rename_columns()
        self._retype_columns()
        for column in self.changes.added:
            self._add_column(column)
        self._set_nullability()
        self._create_indexes(adopted)
        for column in self.new.columns:
            was = self.old.column(column.id).comment if column.id in self.old.positions else ""
            if column.comment != was:
                self.connection.run(comment_statement(self.name, column))

    def _alter(self, clauses: list[str]) -> None:
        if clauses:
            self.connection.run(f"ALTER TABLE {qualified(self.name)} {', '.join(clauses)}")

    def _drop_indexes(self) -> set[str]:
        """Drop outdated indexes.

        Return the signatures of the source's indexes for which the target has its own arrangements.
        """
        wanted = {btree.signature(self.numbers) for btree in btrees(self.new)}
        known = {btree.signature(self.numbers) for btree in btrees(self.old)}
        stored = catalog.indexes(self.connection, self.name)
        old_key = {self.numbers.get(id) for id in self.old.key}
        for index in stored:
            signature = signature_in(index.name)
            outgrown = index.primary and self.changes.key_changed and set(index.numbers) == old_key
            if outgrown or (signature and signature not in wanted):
                if index.constraint:
                    self._alter([f"DROP CONSTRAINT {quoted(index.constraint)}"])
                else:
                    self.connection.run(f"DROP INDEX {quoted(schema_name(self.name.schema))}.{quoted(index.name)}")
        ours = {signature for index in stored if (signature := signature_in(index.name))}
        return known - ours if ours <= known else set()  # a dump and restore renumbers columns: build them all again

    def _rename_columns(self) -> None:
        """Rename the columns by way of spare names, since they may trade names."""
        for was, _ in self.changes.renamed:
            self._alter([f"RENAME COLUMN {named(was)} TO {OURS}_{was.id}"])
        for _, now in self.changes.renamed:
            self._alter([f"RENAME COLUMN {OURS}_{now.id} TO {named(now)}"])

    def _retype_columns(self) -> None:
        retyped = [
            (was, now)
            for was, now in self.changes.retyped
            if (self.adopted or _spelled(was) != _spelled(now)) and now.id not in self.fitting
        ]
        clauses = [self._retyping(was, now) for was, now in retyped]
        numbers = [self.numbers[now.id] for _, now in retyped if now.id in self.numbers]
        with retyping(self.connection, self.name, numbers):
            self._alter(clauses)

    def _retyping(self, was: Column, now: Column) -> str:
        type, using = declared_type(self.connection, self.new, now), self._using(was, now)
        return f"ALTER {named(now)} TYPE {type} USING {using}" + f"::{type}" * is_extension(now.type)

    def _using(self, was: Column, now: Column) -> str:
        try:
            return conversion(was, now)
        except Refused:
            if self.emptied or not self._has_rows():
                return "NULL"
            raise

    def _add_column(self, column: Column) -> None:
        fill = "NULL" if self.emptied else fill_sql(column, self.options)
        if fill is None and self._has_rows():
            raise unstorable_fill(column)
        type = declared_type(self.connection, self.new, column)
        self._alter([f"ADD COLUMN {named(column)} {type} DEFAULT {fill or 'NULL'}"])
        self._alter([f"ALTER {named(column)} DROP DEFAULT"])

    def _set_nullability(self) -> None:
        clauses = []
        for column in self.new.columns:
            was = self.old.column(column.id) if column.id in self.old.positions else None
            nullable = is_nullable(column, self.new, self.options)
            if nullable != (was is None or is_nullable(was, self.old, self.options)):
                clauses.append(f"ALTER {named(column)} {'DROP' if nullable else 'SET'} NOT NULL")
        self._alter(clauses)

    def _create_indexes(self, adopted: set[str]) -> None:
        present = {signature_in(index.name) for index in catalog.indexes(self.connection, self.name)}
        create_indexes(self.connection, self.name, self.new, present | adopted)

    def _has_rows(self) -> bool:
        return bool(self.connection.value(f"SELECT EXISTS (SELECT FROM {qualified(self.name)})"))


def _spelled(column: Column) -> str:
    return column.type.native or type_sql(column.type)


@contextmanager
def retyping(connection: Connection, table: TableName, numbers: Sequence[int]) -> Iterator[None]:
    """Drop the views and policies that read these columns, and make them again once the columns have new types."""
    name = qualified(table)
    found = policies(connection, name, name) if numbers else []
    reading = {policy: statement for statement, policy, read in found if set(read) & set(numbers)}
    with views.set_aside(connection, name, numbers):
        for policy in reading:
            connection.run(f"DROP POLICY {quoted(policy)} ON {name}")
        yield
    for policy, statement in reading.items():
        try:
            connection.run(statement)
        except Refused as error:
            cause = f"policy {policy} cannot be made again over the column's new type: {error.cause}"
            remedy = "drop the policy (you can add it again afterwards), then run: tailrace resume FILE TARGET"
            raise Refused("target", cause, remedy) from None


def create_indexes(
    connection: Connection, name: TableName, table: Table, present: set[str | None], *, only_plain: bool = False
) -> None:
    numbers = catalog.numbers(connection, name, table)
    for signature, btree in {btree.signature(numbers): btree for btree in btrees(table)}.items():
        if signature not in present and not (only_plain and btree.unique):
            connection.run(btree.statement(qualified(name), numbers))


def allow_null_dates(connection: Connection, name: TableName, table: Table) -> None:
    """Drop NOT NULL from the date columns of a table that was made before `zero_dates: null` was set."""
    found = catalog.attributes(connection, name)
    clauses = [
        f"ALTER {named(column)} DROP NOT NULL"
        for column in table.columns
        if column.type.kind in DATES and column.id not in table.key
        if (attribute := found.get(column_name(column.name))) and attribute.not_null
    ]
    if clauses:
        connection.run(f"ALTER TABLE {qualified(name)} {', '.join(clauses)}")


def comment_statement(name: TableName, column: Column) -> str:
    return f"COMMENT ON COLUMN {qualified(name)}.{named(column)} IS {literal(column.comment.replace(chr(0), ''))}"
