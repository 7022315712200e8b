"""Creates, alters, renames and drops tables. Whatever concerns rows is one statement, which carries the stamp."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tailrace.changes import Changes
from tailrace.errors import Blocked, Missing, Refused
from tailrace.table import Table, TableName
from tailrace_writers.mysql import catalog, tidb
from tailrace_writers.mysql.connection import Connection
from tailrace_writers.mysql.definitions import adopted_alter_statements, alter_statements, create_statement, spare_name
from tailrace_writers.mysql.errors import Rejected
from tailrace_writers.mysql.names import fitted, in_catalog, literal, qualified, quoted
from tailrace_writers.mysql.promotion import promoted
from tailrace_writers.sql.capacity import cannot_adopt
from tailrace_writers.sql.tables import OURS, align, digest
from tailrace_writers.stamps import MERGED, UNFINISHED, Stamp
from tailrace_writers.target import Found

log = logging.getLogger(__name__)

_NO_SUCH_COLUMN = (1054, 1072)


class Schema:
    def __init__(self, connection: Connection, owner: str) -> None:
        self.connection = connection
        self._replaced = f"{OURS}_old_{digest(owner)}_"  # begins the name of a table that a swap has replaced

    def entry(self, name: TableName) -> tuple[bool, str] | None:
        """Whether it is a table, and its comment."""
        rows = self.connection.rows(
            f"SELECT TABLE_TYPE, TABLE_COMMENT FROM information_schema.TABLES WHERE {in_catalog(name)}"
        )
        if not rows:
            return None
        kind, comment = rows[0]
        return (True, comment) if kind == "BASE TABLE" else (False, "")

    def inspect(self, name: TableName) -> Found | None:
        if (entry := self.entry(name)) is None:
            return None
        is_table, comment = entry
        return Found(
            comment, empty=is_table and not self.connection.raw_rows(f"SELECT 1 FROM {qualified(name)} LIMIT 1")
        )

    def create(self, name: TableName, table: Table, stamp: str) -> None:
        dialect = self.connection.dialect
        self.create_schema(name.schema)
        self.connection.run(create_statement(name, promoted(table, dialect), stamp, dialect))

    def create_schema(self, schema: str) -> None:
        """Looks first, since even IF NOT EXISTS takes a privilege and a lock."""
        if not self._any("SCHEMATA", "SCHEMA_NAME", schema):
            self.connection.run(f"CREATE DATABASE IF NOT EXISTS {quoted(schema)} CHARACTER SET utf8mb4")

    def adopt(self, name: TableName, table: Table, stamp: str) -> None:
        if reasons := catalog.shortcomings(self.connection, name, promoted(table, self.connection.dialect)):
            raise cannot_adopt(name, reasons)
        self.connection.run(f"ALTER TABLE {qualified(name)} COMMENT={literal(stamp)}")

    def alter(self, name: TableName, old: Table, new: Table, stamp: str, *, adopted: bool = False) -> None:
        dialect = self.connection.dialect
        present = catalog.index_names(self.connection, name)
        old, new = promoted(old, dialect), promoted(new, dialect)
        fitting = catalog.fitting(self.connection, name, old, new) if adopted else None
        if dialect.tidb:
            rest = self._alter_in_tidb(name, old, new, stamp, present, fitting)
        else:
            first, *rest = (
                alter_statements(name, old, new, stamp, dialect, present)
                if fitting is None
                else adopted_alter_statements(name, old, new, stamp, dialect, present, fitting)
            )
            self.connection.run(first)
        for statement in rest:
            try:
                self.connection.run(statement)
            except (Blocked, Refused) as error:  # the change is made, and rows need neither
                log.warning("%s lacks a default or an index of its changed columns: %s", name, error.cause)

    def _alter_in_tidb(
        self, name: TableName, old: Table, new: Table, stamp: str, present: set[str], fitting: dict[int, str] | None
    ) -> list[str]:
        """Returns the statements that remain. A table that cannot follow is stamped as lost, and so is copied again."""
        try:
            needed, rest = tidb.alter_steps(name, old, new, stamp, self.connection.dialect, present, fitting)
            for statement in needed:
                self.connection.run(statement)
        except Refused as refusal:
            if type(refusal) is not Refused and getattr(refusal, "code", 0) != tidb.UNSUPPORTED_DDL:
                raise
            if (ours := Stamp.parse(stamp)) is None or ours.adopted or ours.table_id == MERGED:
                raise Refused(
                    "target", refusal.cause, "drop the table in the target, and run `tailrace recopy`"
                ) from None
            log.info("%s cannot be altered in place: %s", name, refusal.cause)
            lost = replace(ours, pipeline=UNFINISHED).onto(stamp)
            self.connection.run(f"ALTER TABLE {qualified(name)} COMMENT={literal(lost)}")
            raise Missing("target", f"{name} cannot be altered in the target") from None
        return rest

    def rename(self, moves: Sequence[tuple[TableName, TableName]]) -> None:
        for schema in {to.schema for _, to in moves}:
            self.create_schema(schema)
        sources = {source for source, _ in moves}
        steps = list(moves)
        if any(to in sources for _, to in moves):
            parked = [TableName(source.schema, f"{OURS}_moving_{digest(*source)}") for source, _ in moves]
            steps = [(source, spot) for (source, _), spot in zip(moves, parked, strict=True)]
            steps += [(spot, to) for (_, to), spot in zip(moves, parked, strict=True)]
        if steps:
            self.connection.run("RENAME TABLE " + ", ".join(f"{qualified(a)} TO {qualified(b)}" for a, b in steps))

    def swap(self, shadow: TableName, name: TableName, old: Table, new: Table) -> None:
        if self.inspect(name) is None:
            self.rename([(shadow, name)])
            return
        if attached := catalog.attachments(self.connection, name):
            raise Refused(
                "target",
                f"replacing {name} with its new copy would lose the {' and the '.join(attached)}",
                "drop that, run `tailrace resume`, and create it again",
            )
        self._carry_over(shadow, name, align(old, new), new)
        replaced = TableName(name.schema, self._replaced + digest(name.table))
        self.drop(replaced)
        self.connection.run(
            f"RENAME TABLE {qualified(name)} TO {qualified(replaced)}, {qualified(shadow)} TO {qualified(name)}"
        )
        with suppress(Blocked):
            self.drop(replaced)

    def _carry_over(self, shadow: TableName, name: TableName, old: Table, new: Table) -> None:
        """Give the shadow the columns and indexes that users added. Those that it has are from an earlier try."""
        columns, indexes = catalog.definitions(self.connection, name)
        shadow_columns, shadow_indexes = catalog.definitions(self.connection, shadow)
        renames = {quoted(was.name): quoted(now.name) for was, now in Changes.between(old, new).renamed}
        known = {fitted(column.name).lower() for column in old.columns} | shadow_columns.keys()
        clauses = [f"ADD COLUMN {sql}" for column, sql in columns.items() if column not in known]
        ours = {
            spare_name(index) if spare_name(index) in indexes else index.name.lower()
            for index in promoted(old, self.connection.dialect).indexes
        }
        for index, sql in indexes.items():
            if index not in ours and index not in shadow_indexes:
                head, _, parts = sql.partition("` (")
                parts = re.sub(r"`(?:[^`]|``)*`", lambda found: renames.get(found[0], found[0]), parts)
                clauses.append(f"ADD {head}` ({parts}")
        for clause in clauses:
            try:
                self.connection.run(f"ALTER TABLE {qualified(shadow)} {clause}")
            except Rejected as error:
                if error.code not in _NO_SUCH_COLUMN:  # an index goes with its column
                    raise

    def sweep(self) -> None:
        """Drop the tables that were replaced by a swap which a crash then cut short."""
        pattern = literal(self._replaced.replace("_", r"\_") + "%")
        for schema, table in self.connection.rows(
            f"SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_NAME LIKE {pattern}"
        ):
            with suppress(Blocked):
                self.drop(TableName(schema, table))

    def drop(self, name: TableName) -> None:
        with suppress(Missing):
            self.connection.run(f"DROP TABLE IF EXISTS {qualified(name)}")

    def drop_schema(self, schema: str) -> None:
        self.sweep()
        contents = {"TABLES": "TABLE_SCHEMA", "ROUTINES": "ROUTINE_SCHEMA", "EVENTS": "EVENT_SCHEMA"}
        if not any(self._any(view, column, schema) for view, column in contents.items()):
            self.connection.run(f"DROP DATABASE IF EXISTS {quoted(schema)}")

    def _any(self, view: str, column: str, schema: str) -> bool:
        sql = f"SELECT 1 FROM information_schema.{view} WHERE {column} = {literal(fitted(schema))} LIMIT 1"
        return bool(self.connection.rows(sql))
