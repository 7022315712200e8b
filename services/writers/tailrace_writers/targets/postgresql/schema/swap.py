"""Gives a table another's definition and rows. It stays the same table, so all that users have added to it stays."""

from contextlib import suppress

from tailrace.errors import Refused
from tailrace.model.table import DATES, Kind, Table, TableName
from tailrace_writers.sql.tables import OURS, digest, loosened, shared_key
from tailrace_writers.targets.postgresql import catalog
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.names import column_name, named, qualified, quoted
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.refill import refill
from tailrace_writers.targets.postgresql.schema.alter import Alteration, allow_null_dates

_HAS_TRIGGERS = "SELECT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = $1::regclass AND NOT tgisinternal)"
_ROW = f"{OURS}_row"  # the column by which saved values find their row again
_EXACT_NUMBERS = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.NUMBER})


class Swap:
    """Replaces a table's definition and rows, inside a transaction. `old` has the column ids of `new`."""

    def __init__(
        self, connection: Connection, options: Options, name: TableName, old: Table, new: Table, *, adopted: bool
    ) -> None:
        self._connection, self._options, self._name = connection, options, name
        self._old, self._new, self._adopted = old, new, adopted

    def take_rows(self, source: TableName) -> None:
        if keys := catalog.foreign_keys(self._connection, self._name):
            raise Refused(
                "target",
                f"replacing the rows of {self._name} would set off the foreign key {keys[0]}",
                "drop the foreign key (you can add it again afterwards), then run: tailrace resume FILE TARGET",
            )
        self._connection.run("SET CONSTRAINTS ALL IMMEDIATE")  # a table with deferred triggers cannot be altered
        same_key = self._new.key and self._new.key == self._old.key
        if same_key and self._connection.value(_HAS_TRIGGERS, qualified(self._name)):
            with suppress(Refused), self._connection.transaction():  # the old rows may not fit the new types
                return self._take_differences(source)
        return self._take_all(source)

    def _take_differences(self, source: TableName) -> None:
        """Change only the rows that differ, so that triggers fire only for those."""
        loose = loosened(self._old, self._new)
        self._reshape(self._old, loose, emptied=False)
        refill(self._connection, self._name, source, self._new, None)
        self._reshape(loose, self._new, emptied=False)

    def _take_all(self, source: TableName) -> None:
        """Replace all rows. It uses DELETE, since TRUNCATE would show older snapshots no rows."""
        run, name, columns = self._connection.run, qualified(self._name), ", ".join(map(named, self._new.columns))
        ours = {column_name(column.name) for column in self._old.columns}
        found = catalog.attributes(self._connection, self._name)
        own = ", ".join(quoted(column) for column, have in found.items() if column not in ours and not have.generated)
        saved = qualified(TableName(self._name.schema, f"{OURS}_saved_{digest(*self._name)}"))
        if own:
            run(f"CREATE UNLOGGED TABLE {saved} AS SELECT {self._row_of(self._old)}, {own} FROM {name}")
        run(f"DELETE FROM {name}")
        self._reshape(self._old, self._new, emptied=True)

        def insert(listed: str, rows: str) -> None:
            run(f"INSERT INTO {name} ({listed}) OVERRIDING SYSTEM VALUE SELECT {listed} FROM {rows}")

        if not own:
            return insert(columns, qualified(source))
        rows = f"(SELECT {self._row_of(self._new)}, {columns} FROM {qualified(source)}) s"
        insert(f"{columns}, {own}", f"{rows} JOIN {saved} USING ({_ROW})")
        insert(columns, f"{rows} WHERE NOT EXISTS (SELECT FROM {saved} k WHERE k.{_ROW} = s.{_ROW})")
        run(f"DROP TABLE {saved}")
        return None

    def _row_of(self, table: Table) -> str:
        """Return SQL for a value that is the same for a row under either definition.

        Rows that look alike are numbered.
        """
        ids = shared_key(self._old, self._new) or [id for id in self._new.positions if id in self._old.positions]
        values = ", ".join(f"{named(table.column(id))}::{self._common_type(id)}" for id in ids)
        row = f"to_jsonb(ROW({values}))"
        return f"jsonb_build_array({row}, row_number() OVER (PARTITION BY {row})) AS {_ROW}"

    def _common_type(self, id: int) -> str:
        kinds = {table.column(id).type.kind for table in (self._old, self._new)}
        return "numeric" if kinds <= _EXACT_NUMBERS else "timestamp" if kinds <= DATES else "text"

    def _reshape(self, old: Table, new: Table, *, emptied: bool) -> None:
        Alteration(self._connection, self._options, self._name, old, new, emptied=emptied, adopted=self._adopted).run()
        if self._options.zero_dates == "null":
            allow_null_dates(self._connection, self._name, new)
