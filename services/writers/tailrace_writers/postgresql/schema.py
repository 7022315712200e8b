"""Creates, alters, renames and drops tables, each in one transaction with its stamp."""

from collections.abc import Sequence
from contextlib import suppress

from tailrace.errors import Missing, Refused
from tailrace.table import Table, TableName
from tailrace_writers.postgresql import catalog
from tailrace_writers.postgresql.connection import Connection
from tailrace_writers.postgresql.errors import Collision, Rejected
from tailrace_writers.postgresql.names import column_name, literal, named, qualified, quoted, schema_name, table_name
from tailrace_writers.postgresql.options import Options
from tailrace_writers.postgresql.reshaping import Reshaping, comment_statement, create_indexes
from tailrace_writers.postgresql.types import is_nullable, type_sql
from tailrace_writers.sql.capacity import cannot_adopt
from tailrace_writers.sql.tables import DATES, OURS, align, digest
from tailrace_writers.target import Found

_EXISTS = ("42P06", "42P07", "42710")
_NOT_EMPTY = "2BP01"


class Schema:
    def __init__(self, connection: Connection, options: Options) -> None:
        self.connection, self.options = connection, options

    def entry(self, name: TableName) -> tuple[bool, str] | None:
        """Whether it is a table, and its comment."""
        rows = self.connection.rows(
            "SELECT relkind IN ('r', 'p'), coalesce(obj_description(c.oid, 'pg_class'), '') FROM pg_class c"
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2",
            schema_name(name.schema),
            table_name(name.table),
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def inspect(self, name: TableName) -> Found | None:
        if (entry := self.entry(name)) is None:
            return None
        is_table, comment = entry
        return Found(comment, empty=is_table and not self.connection.rows(f"SELECT FROM {qualified(name)} LIMIT 1"))

    def create(self, name: TableName, table: Table, stamp: str) -> None:
        columns = ", ".join(
            f"{named(column)} {type_sql(column.type)}" + " NOT NULL" * (not is_nullable(column, table, self.options))
            for column in table.columns
        )
        self.create_schema(name.schema)
        with self.connection.transaction():
            self.connection.run(f"CREATE TABLE {qualified(name)} ({columns})")
            create_indexes(self.connection, name, table, set())
            for column in table.columns:
                if column.comment:
                    self.connection.run(comment_statement(name, column))
            self._stamp(name, stamp)

    def create_schema(self, schema: str) -> None:
        """Looks first, since even IF NOT EXISTS takes a privilege."""
        if not self.connection.rows("SELECT FROM pg_namespace WHERE nspname = $1", schema_name(schema)):
            self.create_once(f"CREATE SCHEMA {quoted(schema_name(schema))}")

    def create_once(self, statement: str) -> None:
        """Another channel may be doing the same."""
        try:
            self.connection.run(statement)
        except Collision:
            pass
        except Rejected as error:
            if error.code not in _EXISTS:
                raise

    def adopt(self, name: TableName, table: Table, stamp: str) -> None:
        with self.connection.transaction():
            if reasons := catalog.shortcomings(self.connection, name, table, self.options):
                raise cannot_adopt(name, reasons)
            self._stamp(name, stamp)

    def alter(self, name: TableName, old: Table, new: Table, stamp: str, *, adopted: bool = False) -> None:
        with self.connection.transaction():
            self._stamp(name, stamp)  # first, as its lock keeps other schema changes out
            Reshaping(self.connection, self.options, name, old, new, emptied=False, adopted=adopted).run()

    def allow_null_dates(self, name: TableName, table: Table) -> None:
        """For a table made before `zero_dates: null` was set."""
        found = catalog.attributes(self.connection, name)
        clauses = [
            f"ALTER {named(column)} DROP NOT NULL"
            for column in table.columns
            if column.type.kind in DATES and column.id not in table.key
            if (attribute := found.get(column_name(column.name))) and attribute.not_null
        ]
        if clauses:
            self.connection.run(f"ALTER TABLE {qualified(name)} {', '.join(clauses)}")

    def rename(self, moves: Sequence[tuple[TableName, TableName]]) -> None:
        for schema in {to.schema for _, to in moves}:
            self.create_schema(schema)
        with self.connection.transaction():
            parked = []
            for source, to in moves:
                spot = f"{OURS}_moving_{digest(*source)}"
                self.connection.run(f"ALTER TABLE {qualified(source)} RENAME TO {spot}")
                if source.schema != to.schema:
                    waiting = qualified(TableName(source.schema, spot))
                    self.connection.run(f"ALTER TABLE {waiting} SET SCHEMA {quoted(schema_name(to.schema))}")
                parked.append((TableName(to.schema, spot), to))
            for place, to in parked:
                self.connection.run(f"ALTER TABLE {qualified(place)} RENAME TO {quoted(table_name(to.table))}")

    def swap(self, shadow: TableName, name: TableName, old: Table, new: Table, stamp: str) -> None:
        """Moves the rows, since views and grants follow a table's OID. TRUNCATE would show older snapshots no rows."""
        if self.inspect(name) is None:
            self.rename([(shadow, name)])
            return
        columns = ", ".join(map(named, new.columns))
        with self.connection.transaction():
            self._stamp(name, stamp)
            if keys := catalog.foreign_keys(self.connection, name, own=False):
                raise Refused(
                    "target",
                    f"replacing the rows of {name} would set off the foreign key {keys[0]}",
                    "drop it, run `tailrace resume`, and create it again",
                )
            self.connection.run(f"DELETE FROM {qualified(name)}")
            Reshaping(self.connection, self.options, name, align(old, new), new, emptied=True).run()
            if self.options.zero_dates == "null":
                self.allow_null_dates(name, new)
            self.connection.run(
                f"INSERT INTO {qualified(name)} ({columns}) OVERRIDING SYSTEM VALUE"
                f" SELECT {columns} FROM {qualified(shadow)}"
            )
            self.connection.run(f"DROP TABLE {qualified(shadow)}")

    def drop_schema(self, schema: str) -> None:
        if schema == "public":  # it came with the database
            return
        try:
            with suppress(Missing):
                self.connection.run(f"DROP SCHEMA {quoted(schema_name(schema))} RESTRICT")
        except Rejected as error:
            if error.code != _NOT_EMPTY:
                raise

    def _stamp(self, name: TableName, stamp: str) -> None:
        self.connection.run(f"COMMENT ON TABLE {qualified(name)} IS {literal(stamp)}")
