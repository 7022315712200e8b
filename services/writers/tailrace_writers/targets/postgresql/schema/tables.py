"""Creates, alters, renames and drops tables, each in one transaction with its stamp."""

from collections.abc import Sequence
from contextlib import suppress

from tailrace.errors import Missing
from tailrace.model.table import Table, TableName
from tailrace_writers.api.additions import GRANT, Addition, Handover, restamped, would_lose
from tailrace_writers.sql.tables import OURS, SHADOW, TRASH, align, digest
from tailrace_writers.sql.type_names import type_name_locks
from tailrace_writers.targets.postgresql import catalog
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.errors import Collision, Rejected
from tailrace_writers.targets.postgresql.extensions import declared_type
from tailrace_writers.targets.postgresql.names import literal, named, qualified, quoted, schema_name, table_name
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.schema.additions import REVOCATION, additions, protect_alike
from tailrace_writers.targets.postgresql.schema.alter import (
    Alteration,
    allow_null_dates,
    comment_statement,
    create_indexes,
)
from tailrace_writers.targets.postgresql.schema.indexes import signature_in
from tailrace_writers.targets.postgresql.schema.mend import restore_columns, restore_constraints
from tailrace_writers.targets.postgresql.schema.misfits import misfits
from tailrace_writers.targets.postgresql.schema.swap import Swap
from tailrace_writers.targets.postgresql.types import is_nullable

_EXISTS = ("42P06", "42P07", "42710")
_NOT_EMPTY = "2BP01"


class Schema:
    def __init__(self, connection: Connection, options: Options) -> None:
        self.connection, self.options = connection, options

    def entry(self, name: TableName) -> tuple[bool, str] | None:
        """Return whether the name is that of a table, and its comment, or None if nothing has the name."""
        rows = self.connection.rows(
            "SELECT relkind IN ('r', 'p'), coalesce(obj_description(c.oid, 'pg_class'), '') FROM pg_class c"
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2",
            schema_name(name.schema),
            table_name(name.table),
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def stamp(self, name: TableName) -> str | None:
        entry = self.entry(name)
        return entry[1] if entry else None

    def is_empty(self, name: TableName) -> bool:
        entry = self.entry(name)
        return bool(entry and entry[0]) and not self.connection.rows(f"SELECT 1 FROM {qualified(name)} LIMIT 1")

    def create(self, name: TableName, table: Table, stamp: str) -> None:
        columns = ", ".join(
            f"{named(column)} {declared_type(self.connection, table, column)}"
            + " NOT NULL" * (not is_nullable(column, table, self.options))
            for column in table.columns
        )
        self.create_schema(name.schema)
        with self.connection.transaction():
            self.connection.run(type_name_locks([name.table]))
            self.connection.run(f"CREATE TABLE {qualified(name)} ({columns})")
            if name.table.startswith((SHADOW, TRASH)):  # default privileges must not show what a table's policies hide
                self.connection.run(f"ALTER TABLE {qualified(name)} ENABLE ROW LEVEL SECURITY")
            create_indexes(self.connection, name, table, set())
            for column in table.columns:
                if column.comment:
                    self.connection.run(comment_statement(name, column))
            self._stamp(name, stamp)

    def create_schema(self, schema: str) -> None:
        """Create the schema. Check first, since even IF NOT EXISTS takes a privilege."""
        if not self.connection.rows("SELECT FROM pg_namespace WHERE nspname = $1", schema_name(schema)):
            self.create_once(f"CREATE SCHEMA {quoted(schema_name(schema))}")

    def create_once(self, statement: str) -> None:
        """Run a CREATE, allowing for another channel that does the same."""
        try:
            self.connection.run(statement)
        except Collision:
            pass
        except Rejected as error:
            if error.code not in _EXISTS:
                raise

    def alter(self, name: TableName, old: Table, new: Table, stamp: str, *, adopted: bool = False) -> None:
        with self.connection.transaction():
            self._stamp(name, stamp)  # first, as its lock keeps other schema changes out
            Alteration(self.connection, self.options, name, old, new, emptied=False, adopted=adopted).run()

    def build_indexes(self, name: TableName, table: Table, stamp: str) -> None:
        with self.connection.transaction():
            self._stamp(name, stamp)
            present = {signature_in(index.name) for index in catalog.indexes(self.connection, name)}
            create_indexes(self.connection, name, table, present, only_plain=True)

    def allow_null_dates(self, name: TableName, table: Table) -> None:
        allow_null_dates(self.connection, name, table)

    def rename(self, moves: Sequence[tuple[TableName, TableName]]) -> None:
        for schema in {to.schema for _, to in moves}:
            self.create_schema(schema)
        with self.connection.transaction():
            self.connection.run(type_name_locks(name.table for move in moves for name in move))
            parked = []
            for source, to in moves:
                if source.table.startswith(SHADOW):
                    self.connection.run(f"ALTER TABLE {qualified(source)} DISABLE ROW LEVEL SECURITY")
                spot = f"{OURS}_moving_{digest(*source)}"
                self.connection.run(f"ALTER TABLE {qualified(source)} RENAME TO {spot}")
                if source.schema != to.schema:
                    waiting = qualified(TableName(source.schema, spot))
                    self.connection.run(f"ALTER TABLE {waiting} SET SCHEMA {quoted(schema_name(to.schema))}")
                parked.append((TableName(to.schema, spot), to))
            for place, to in parked:
                self.connection.run(f"ALTER TABLE {qualified(place)} RENAME TO {quoted(table_name(to.table))}")

    def swap(self, shadow: TableName, name: TableName, old: Table, new: Table, stamp: str) -> None:
        """Move the shadow's rows into the table, since views and grants follow a table's OID."""
        if self.entry(name) is None:
            self.rename([(shadow, name)])
            return
        with self.connection.transaction():
            self._stamp(name, restamped(self._comment(name), stamp))
            Swap(self.connection, self.options, name, align(old, new), new, adopted=False).take_rows(shadow)
            self.connection.run(f"DROP TABLE {qualified(shadow)}")

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        return additions(self.connection, name, table)

    def hand_over(self, handovers: Sequence[Handover], moves: Sequence[tuple[TableName, TableName]]) -> None:
        """Give each donor its heir's rows, stamp and name, and leave its own to a new table."""
        places = dict(moves)
        for schema in {to.schema for to in places.values()}:
            self.create_schema(schema)
        with self.connection.transaction():
            names = sorted({qualified(name) for each in handovers for name in (each.donor, each.heir)})
            self.connection.run(f"LOCK TABLE {', '.join(names)} IN SHARE ROW EXCLUSIVE MODE")
            copies = {each.donor: self._copy(each, places.get(each.donor, each.donor)) for each in handovers}
            for each in handovers:
                self._take_over_rows(each, copies.pop(each.heir, None))
            steps = {old: new for old, new in moves if all(old not in (each.donor, each.heir) for each in handovers)}
            steps |= {each.donor: places[each.heir] for each in handovers}
            steps |= {copy: places.get(donor, donor) for donor, copy in copies.items()}
            self.rename([(old, new) for old, new in steps.items() if old != new])

    def _copy(self, handover: Handover, place: TableName) -> TableName:
        """Copy the donor into a table that will get the name `place`."""
        donor = handover.donor
        copy = TableName(donor.schema, f"{OURS}_copy_{digest(*donor)}")
        self.connection.run(f"CREATE TABLE {qualified(copy)} AS TABLE {qualified(donor)}")
        if handover.old and not place.table.startswith(TRASH):
            create_indexes(self.connection, copy, handover.old, set())
        protect_alike(self.connection, copy, donor)
        self._stamp(copy, self._comment(donor))
        return copy

    def _take_over_rows(self, handover: Handover, copy: TableName | None) -> None:
        """Give the donor the heir's rows.

        An heir that is a donor too has them in `copy`. Any other is dropped, so it must have no further additions.
        """
        donor, heir, old, new, theirs, adopted = handover
        assert old is not None
        known = set(map(str, theirs))
        own = [] if copy else self.additions(heir, new)
        if own := [each for each in own if each.kind not in (GRANT, REVOCATION) and str(each) not in known]:
            raise would_lose(heir, own)
        self._stamp(donor, restamped(self._comment(donor), self._comment(copy or heir), adopted=adopted))
        if damaged := not adopted and misfits(self.connection, donor, old):
            restore_columns(self.connection, donor, old)
        Swap(self.connection, self.options, donor, old, new, adopted=adopted).take_rows(copy or heir)
        if damaged:
            restore_constraints(self.connection, donor, new, self.options)
        self.connection.run(f"DROP TABLE {qualified(copy or heir)}")

    def _comment(self, name: TableName) -> str:
        entry = self.entry(name)
        return entry[1] if entry else ""

    def truncate(self, name: TableName) -> None:
        self.connection.run(f"TRUNCATE {qualified(name)}")

    def drop(self, name: TableName) -> None:
        self.connection.run(f"DROP TABLE IF EXISTS {qualified(name)}")

    def drop_schema(self, schema: str) -> None:
        if schema == "public":  # this schema came with the database
            return
        try:
            with suppress(Missing):
                self.connection.run(f"DROP SCHEMA {quoted(schema_name(schema))} RESTRICT")
        except Rejected as error:
            if error.code != _NOT_EMPTY:
                raise

    def _stamp(self, name: TableName, stamp: str) -> None:
        self.connection.run(f"COMMENT ON TABLE {qualified(name)} IS {literal(stamp)}")
