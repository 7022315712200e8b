"""Creates, alters, renames and drops tables. Whatever concerns rows is one statement, which carries the stamp."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tailrace.errors import Blocked, Missing, Refused
from tailrace.model.table import Table, TableName
from tailrace_writers.api.additions import Addition, Handover, restamped
from tailrace_writers.api.table_comment import MERGED, UNFINISHED, Stamp
from tailrace_writers.sql.tables import OURS, align, digest
from tailrace_writers.targets.mysql import catalog, tidb
from tailrace_writers.targets.mysql.adoption.foreign_keys import make_way
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.errors import Denied, Rejected
from tailrace_writers.targets.mysql.names import fitted, in_catalog, literal, qualified, quoted
from tailrace_writers.targets.mysql.schema import json_columns
from tailrace_writers.targets.mysql.schema.additions import additions
from tailrace_writers.targets.mysql.schema.definitions import (
    adopted_alter_statements,
    alter_statements,
    create_statement,
    has_primary_key,
    index_clauses,
    spare_name,
)
from tailrace_writers.targets.mysql.schema.floats import unscale
from tailrace_writers.targets.mysql.schema.inherit import Inheritance, drop_checks, shorten_constraints
from tailrace_writers.targets.mysql.schema.types import promoted

log = logging.getLogger(__name__)

_NAME_TOO_LONG = 1059


class Schema:
    def __init__(self, connection: Connection, owner: str) -> None:
        self.connection = connection
        self._replaced = f"{OURS}_old_{digest(owner)}_"  # begins the name of a table that a swap has replaced

    def entry(self, name: TableName) -> tuple[bool, str] | None:
        """Return whether the name is that of a table, and its comment, or None if nothing has the name."""
        rows = self.connection.catalog_rows(
            f"SELECT TABLE_TYPE, TABLE_COMMENT FROM information_schema.TABLES WHERE {in_catalog(name)}"
        )
        if not rows:
            return None
        kind, comment = rows[0]
        return (True, comment) if kind == "BASE TABLE" else (False, "")

    def stamp(self, name: TableName) -> str | None:
        entry = self.entry(name)
        return entry[1] if entry else None

    def is_empty(self, name: TableName) -> bool:
        entry = self.entry(name)
        return bool(entry and entry[0]) and not self.connection.raw_rows(f"SELECT 1 FROM {qualified(name)} LIMIT 1")

    def create(self, name: TableName, table: Table, stamp: str) -> None:
        dialect = self.connection.dialect
        table = promoted(table, dialect)
        if not has_primary_key(table):
            self.connection.allow_no_primary_key(table.name)
        statement = create_statement(name, table, stamp, dialect)
        try:
            self.connection.run(statement)
        except (Denied, Missing):  # a user whose grants are yet to cover the schema is not told that it is missing
            self.create_schema(name.schema)
            self.connection.run(statement)

    def create_schema(self, schema: str) -> None:
        """Create the schema. Check first, since even IF NOT EXISTS takes a privilege and a lock."""
        if not self._any("SCHEMATA", "SCHEMA_NAME", schema):
            self.connection.run(f"CREATE DATABASE IF NOT EXISTS {quoted(schema)} CHARACTER SET utf8mb4")

    def alter(self, name: TableName, old: Table, new: Table, stamp: str, *, adopted: bool = False) -> None:
        dialect = self.connection.dialect
        unscale(self.connection, name, old)
        old, new = promoted(old, dialect), promoted(new, dialect)
        if has_primary_key(old) and not has_primary_key(new):
            self.connection.allow_no_primary_key(name)
        if adopted:
            make_way(self.connection, name, old, new)
        present = catalog.index_names(self.connection, name)
        fitting = catalog.fitting(self.connection, name, old, new) if adopted else None
        new = catalog.with_own_traits(self.connection, name, old, new) if adopted else new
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
            except (Blocked, Refused) as error:  # the change is made, and rows need no default or index
                log.warning(
                    "%s was altered, but a default or an index of its changed columns is missing: %s", name, error.cause
                )

    def build_indexes(self, name: TableName, table: Table, stamp: str) -> None:
        """Add the plain indexes that are missing. One whose name a user's has taken gets its spare name."""
        table = promoted(table, self.connection.dialect)
        present: dict[str, list[str]] = {}
        for _, repeats, key, _, column, *_ in self.connection.rows(f"SHOW INDEX FROM {qualified(name)}"):
            present.setdefault(key.lower(), []).append(column.lower() if column and repeats == "1" else "")
        built = tuple(
            index
            for index in table.indexes
            if index.kind != "plain"
            or spare_name(index) in present
            or present.get(fitted(index.name).lower()) == [fitted(table.column(i).name).lower() for i in index.columns]
        )
        if clauses := index_clauses(replace(table, indexes=built), table, self.connection.dialect, set(present)):
            self.connection.run(f"ALTER TABLE {qualified(name)} {', '.join(clauses)}, COMMENT={literal(stamp)}")

    def _alter_in_tidb(
        self, name: TableName, old: Table, new: Table, stamp: str, present: set[str], fitting: dict[int, str] | None
    ) -> list[str]:
        """Alter the table, and return the optional statements that remain.

        One that cannot follow is stamped as lost, and so is copied again.
        """
        try:
            needed, rest = tidb.alter_steps(name, old, new, stamp, self.connection.dialect, present, fitting)
            for statement in needed:
                self.connection.run(statement)
        except Refused as refusal:
            if type(refusal) is not Refused and getattr(refusal, "code", 0) != tidb.UNSUPPORTED_DDL:
                raise
            if (ours := Stamp.parse(stamp)) is None or ours.adopted or ours.table_id == MERGED:
                raise Refused(
                    "target",
                    refusal.cause,
                    "drop the table in the target, then run: tailrace recopy FILE TABLE --target TARGET",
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
        self._rename(steps)

    def _rename(self, steps: Sequence[tuple[TableName, TableName]]) -> None:
        if not steps:
            return
        statement = "RENAME TABLE " + ", ".join(f"{qualified(a)} TO {qualified(b)}" for a, b in steps)
        try:
            self.connection.run(statement)
        except Rejected as error:  # constraints that are named after their table are renamed with it
            if error.code != _NAME_TOO_LONG:
                raise
            longest = max(len(fitted(to.table)) for _, to in steps)
            for source in {source for source, _ in steps if self.entry(source)}:
                shorten_constraints(self.connection, source, longest)
            self.connection.run(statement)

    def swap(self, shadow: TableName, name: TableName, old: Table, new: Table, stamp: str) -> None:
        if self.entry(name) is None:
            self.rename([(shadow, name)])
            return
        inheritance = Inheritance(self.connection, name, align(old, new), new)
        inheritance.onto(shadow)
        self._keep_comment(name, shadow)
        replaced = self._replaced_name(name)
        self.drop(replaced)
        self._rename([(name, replaced), (shadow, name)])
        with suppress(Blocked):
            self.drop(replaced)
        inheritance.restore_names(name, None)

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        return additions(self.connection, name, table)

    def hand_over(self, handovers: Sequence[Handover], moves: Sequence[tuple[TableName, TableName]]) -> None:
        places, steps, done = dict(moves), dict(moves), []
        for each in handovers:  # all are read first, since a donor may be an heir too
            assert each.old is not None
            done.append((each, Inheritance(self.connection, each.donor, each.old, each.new)))
        for each, inheritance in done:
            if each.adopted:
                steps[each.heir] = self._replaced_name(each.heir)
                self.drop(steps[each.heir])
                steps[self._rebuilt(each, inheritance)] = places[each.heir]
            else:
                inheritance.onto(each.heir)
                self._keep_comment(each.donor, each.heir)
        self.rename(list(steps.items()))
        for each, _ in done:
            if each.adopted:
                with suppress(Blocked):
                    self.drop(steps[each.heir])
        for each, inheritance in done:
            donor = steps.get(each.donor, each.donor)
            inheritance.restore_names(places[each.heir], donor if self.entry(donor) else None)

    def _rebuilt(self, handover: Handover, inheritance: Inheritance) -> TableName:
        """Build a table that has the heir's rows and the adopted donor's layout, and is adopted too."""
        donor, heir, old, new, _, _ = handover
        assert old is not None
        copy = TableName(heir.schema, f"{OURS}_rebuilt_{digest(*heir)}")
        self.drop(copy)
        self.connection.run(f"CREATE TABLE {qualified(copy)} LIKE {qualified(donor)}")
        drop_checks(self.connection, copy)
        self.alter(copy, old, new, restamped(self._comment(donor), self._comment(heir), adopted=True), adopted=True)
        json_columns.check_copy(self.connection, copy, heir, new)
        inheritance.fill(copy, heir)
        return copy

    def _keep_comment(self, donor: TableName, heir: TableName) -> None:
        if (comment := restamped(self._comment(donor), heirs := self._comment(heir))) != heirs:
            self.connection.run(f"ALTER TABLE {qualified(heir)} COMMENT={literal(comment)}")

    def _comment(self, name: TableName) -> str:
        entry = self.entry(name)
        return entry[1] if entry else ""

    def _replaced_name(self, name: TableName) -> TableName:
        return TableName(name.schema, self._replaced + digest(name.table))

    def sweep(self) -> None:
        """Drop the tables that were replaced by a swap which a crash then cut short."""
        pattern = literal(self._replaced.replace("_", r"\_") + "%")
        for schema, table in self.connection.rows(
            f"SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_NAME LIKE {pattern}"
        ):
            with suppress(Blocked):
                self.drop(TableName(schema, table))

    def truncate(self, name: TableName) -> None:
        self.connection.run(f"TRUNCATE TABLE {qualified(name)}")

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
