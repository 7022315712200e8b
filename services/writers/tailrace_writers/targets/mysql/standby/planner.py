"""Spells what a MySQL target lacks. The server copies a table to add a check, so checks come before the pause."""

import re
import secrets
from collections.abc import Iterable, Iterator

from tailrace.model import objects
from tailrace.model.objects import SourceObject
from tailrace.model.table import Column, Index, Kind, TableName, double_quoted
from tailrace_writers.api.standby import Plan, Statements, Subject, Wanted
from tailrace_writers.sql.tables import OURS, digest
from tailrace_writers.standby.catalog import Catalog, StoredColumn
from tailrace_writers.standby.counterparts import has_unique
from tailrace_writers.standby.keys import Link, WantedIndex
from tailrace_writers.standby.planner import NOTHING, Planner
from tailrace_writers.standby.sql_text import SQLText
from tailrace_writers.standby.tables import PairedTable, Unmakeable, known
from tailrace_writers.targets.mysql.dialect import Dialect
from tailrace_writers.targets.mysql.names import fitted, literal, qualified, quoted
from tailrace_writers.targets.mysql.standby.from_postgresql import translate

_CONSTANT = re.compile(r"-?[\d.]+|'(?:[^'\\]|\\.)*'")
_LOBS = ("text", "blob", "json")  # how the names of such types end


class MySQLPlanner(Planner):
    dialect = "mysql"

    def __init__(self, wanted: Wanted, catalog: Catalog, server: Dialect, *, lower_case: bool) -> None:
        self._server, self._lower_case = server, lower_case
        super().__init__(wanted, catalog)
        # The names of checks and of foreign keys are each unique within a schema.
        self._names = {
            (name.schema, kind, constraint.name.lower())
            for name, table in catalog.tables.items()
            for kind, constraints in ((objects.CHECK, table.checks.values()), ("key", table.foreign_keys))
            for constraint in constraints
        }

    def stored_name(self, name: TableName) -> TableName:
        return TableName(*(fitted(part).lower() if self._lower_case else fitted(part) for part in name))

    def column_name(self, name: str) -> str:
        return fitted(name).lower()

    def plan(self) -> Plan:
        result = super().plan()
        programs = (objects.VIEW, objects.TRIGGER, objects.ROUTINE, objects.EVENT)
        if any(change.subject.kind in programs for change in result.changes):
            result.notes.append(["Views, triggers, routines and events will have the writer's user as their definer."])
        if self._server.tidb and (texts := list(self._json_as_text())):
            note = "These JSON columns are LONGTEXT in TiDB. As JSON, they would keep no more digits than a double has."
            result.notes.append([note, *texts])
        return result

    def _json_as_text(self) -> Iterator[str]:
        for table in self.tables.values():
            for column, stored in table.columns():
                if column.type.kind is Kind.JSON and stored and stored.type == "longtext":
                    yield f"{table.name}.{stored.name}"

    def has_object(self, item: SourceObject, name: TableName) -> bool:
        """A procedure and a function may have the same name."""
        return (item.option("type") or item.kind, self.stored_name(name)) in self.catalog.objects

    def _claim(self, table: PairedTable, kind: str, name: str, spare: str) -> str:
        schema = table.stored_name.schema
        is_shared = (schema, kind, fitted(name).lower()) in self._names
        chosen = spare if is_shared and not (kind == objects.CHECK and self._server.mariadb) else name
        self._names.add((schema, kind, fitted(chosen).lower()))
        return quoted(chosen)

    def _expression(self, table: PairedTable, sql: str, *, row: str = "") -> str:
        if table.dialect == "mysql":
            return table.renamed(known(sql), quoted, row=row)
        return (
            self.drafted(table.renamed(known(sql), double_quoted, row=row))
            if self.drafting
            else translate(table, sql, row=row).sql
        )

    def counter(self, table: PairedTable, column: StoredColumn, least: int) -> Statements:
        if not column.counter:
            raise Unmakeable("it is not AUTO_INCREMENT in the target")
        # The server itself keeps the counter above the rows. Each node of TiDB has its own range, until this ALTER.
        needed = self._server.tidb or least > int(column.counter)
        return Statements(during=[f"{_alter(table)} AUTO_INCREMENT = {least:d}"] if needed else [])

    def default(self, table: PairedTable, column: Column) -> Statements:
        if not (expression := table.default_expression(column)) and not column.default_reads:
            if column.default is None and not column.default_now:
                return NOTHING
            table.need(column)
            raise Unmakeable("the server cannot have that default, or somebody has dropped it")
        stored = table.need(column)
        value = self._expression(table, expression.value if expression else "")
        own, default = quoted(stored.name), value if _CONSTANT.fullmatch(value) else f"({value})"
        sql = f"{_alter(table)} ALTER {own} SET DEFAULT {default}"
        if stored.type.endswith(_LOBS):  # the server gives these a default only with their whole definition
            made = table.wanted.target.column(column.id)
            whole = (
                f"{quoted(made.name)} {stored.declared}{' NOT NULL' * stored.not_null}{' INVISIBLE' * made.invisible}"
            )
            sql = f"{_alter(table)} MODIFY {whole} DEFAULT ({value}) COMMENT {literal(made.comment)}"
        return Statements(during=[sql], probe=[_probe(table, value)])

    def on_update(self, table: PairedTable, column: Column) -> Statements:
        table.need(column)
        raise Unmakeable("the column was made without it")

    def generated(self, table: PairedTable, column: Column) -> Statements:
        """Compute the column by triggers, since the server makes a column generated only by copying its table."""
        own = table.need(column).name
        names = {event: f"{OURS}_{digest(*table.name, own)}_{event.lower()}" for event in ("INSERT", "UPDATE")}
        if not (names := {e: name for e, name in names.items() if (objects.TRIGGER, name) not in table.stored.others}):
            return NOTHING
        if self._server.tidb:
            raise Unmakeable("TiDB has no triggers to compute it with")
        keys = table.source.foreign_keys
        cascaded = {
            id for key in keys if key.on_delete == "set null" or key.on_update != "restrict" for id in key.columns
        }
        if not self.drafting and any(read.id in cascaded for read in table.read_by(table.generation(column))):
            raise Unmakeable("it reads a column that a cascade sets, and a cascade fires no trigger")
        value = self._expression(table, table.generation(column), row="NEW.")
        triggers = [
            f"CREATE TRIGGER {qualified(TableName(table.name.schema, name))} BEFORE {event} ON {qualified(table.name)}"
            f" FOR EACH ROW SET NEW.{quoted(own)} = {value}"
            for event, name in names.items()
        ]
        return Statements(
            during=["SET SESSION sql_mode = DEFAULT", *triggers],
            probe=[_probe(table, value, " AS NEW"), _trigger_probe(table.name.schema)],
        )

    def not_null(self, table: PairedTable, column: StoredColumn) -> Statements:
        return self._check(table, f"{table.name.table}_{column.name}_not_null", f"{quoted(column.name)} IS NOT NULL")

    def not_negative(self, table: PairedTable, column: Column) -> Statements:
        own = table.need(column).name
        return self._check(table, f"{table.name.table}_{own}_unsigned", f"{quoted(own)} >= 0")

    def labels(self, table: PairedTable, column: Column) -> Statements:
        own, labels = table.need(column).name, ", ".join(map(literal, column.type.labels))
        return self._check(table, f"{table.name.table}_{own}_labels", f"{quoted(own)} IN ({labels})")

    def check(self, table: PairedTable, check: SourceObject) -> Statements:
        if _has_check(table, check.name):
            return NOTHING
        return self._check(table, check.name, self._expression(table, check.value))

    def _check(self, table: PairedTable, name: str, condition: str) -> Statements:
        if _has_check(table, name):
            return NOTHING
        if not self._server.since((8, 0, 16), (10, 2, 22)):
            raise Unmakeable("the server would accept the check, and then ignore it")
        own = self._claim(table, objects.CHECK, name, _spare_check_name(table, name))
        sql = f"{_alter(table)} ADD CONSTRAINT {own} CHECK ({condition})"
        return Statements(before=[sql], probe=[_probe(table, condition)])

    def plan_index(self, table: PairedTable, index: WantedIndex) -> None:
        name, parts = f"{table.name}.{index.name}", index.columns
        if parts is None:
            if index.unique or "_pattern_ops" not in index.sql:  # MySQL's LIKE uses any index
                self.need(Subject(index.kind, name, index.unique), lambda: self._on_expressions(table, index), table)
        elif index.unique and not has_unique(table, index):
            self.need(Subject(index.kind, name, guard=True), lambda: self._unique(table, index, parts), table)
        elif index.unique:
            columns = (table.source.column(id) for id in parts.columns if id not in table.wanted.hidden)
            for column in columns:
                stored = table.place(column)
                if stored and column.type.collation.endswith("_ci") and not (stored.ignores_case or stored.labelled):
                    reason = f"the server lacks the collation {column.type.collation}"
                    self.leave(Subject("case-insensitive uniqueness of", name, guard=True), reason)
                    break

    def _on_expressions(self, table: PairedTable, index: WantedIndex) -> Statements:
        if (stored := table.stored.indexes.get(fitted(index.name).lower())) and stored.unique >= index.unique:
            return NOTHING
        listed = table.renamed(known(index.sql), quoted)
        if table.dialect == "postgres":
            parts = SQLText(index.sql, "postgres").parts()
            if index.sql != f"USING btree ({', '.join(parts)})":
                raise Unmakeable("MySQL has no such kind of index")
            values = (self._expression(table, part) for part in parts)
            listed = f"({', '.join(value if value.startswith('`') else f'({value})' for value in values)})"
        if not self._server.since((8, 0, 13)):
            raise Unmakeable("the server has no indexes on expressions")
        return Statements(before=[f"{_alter(table)} ADD {'UNIQUE ' * index.unique}KEY {quoted(index.name)} {listed}"])

    def _unique(self, table: PairedTable, index: WantedIndex, parts: Index) -> Statements:
        """Make unique an index that the writer made plain. Values that are too long for one are unique by a digest."""
        columns = [table.need(table.source.column(id), masked=True) for id in parts.columns]
        if self._server.mariadb or not any(column.type.endswith(_LOBS) for column in columns):
            plain = f"DROP KEY {quoted(index.name)}, " * (fitted(index.name).lower() in table.stored.indexes)
            listed = _listed(column.name for column in columns)
            return Statements(before=[f"{_alter(table)} {plain}ADD UNIQUE KEY {quoted(index.name)} ({listed})"])
        if (name := fitted(f"{index.name}_digest")).lower() in table.stored.indexes:
            return NOTHING
        keys = (f"(UNHEX(SHA2({quoted(c.name)}, 256)))" if c.type.endswith(_LOBS) else quoted(c.name) for c in columns)
        return Statements(before=[f"{_alter(table)} ADD UNIQUE KEY {quoted(name)} ({', '.join(keys)})"])

    def foreign_key(self, link: Link) -> Statements:
        """The session's foreign_key_checks is off, so the server reads no rows. A query checks them afterwards."""
        child, parent, pairs = link.child, link.parent, list(zip(link.columns, link.parent_columns, strict=True))
        filled = " AND ".join(f"c.{quoted(own)} IS NOT NULL" for own, _ in pairs)
        matched = " AND ".join(f"p.{quoted(theirs)} = c.{quoted(own)}" for own, theirs in pairs)
        orphan = (
            f"SELECT 1 FROM {qualified(child.name)} c WHERE {filled}"
            f" AND NOT EXISTS (SELECT 1 FROM {qualified(parent.name)} p WHERE {matched}) LIMIT 1"
        )
        for key in child.stored.foreign_keys:
            if key.parent == parent.stored_name and set(zip(key.columns, key.parent_columns, strict=True)) == set(
                pairs
            ):
                return Statements(after=[orphan])
        if self._server.tidb and self._server.tidb < (6, 6):
            raise Unmakeable("TiDB before 6.6 would accept the foreign key, and then ignore it")
        if "SET DEFAULT" in (link.on_delete, link.on_update) or (link.full_match and len(pairs) > 1):
            raise Unmakeable("InnoDB has neither SET DEFAULT nor MATCH FULL")
        if link.deferral and not child.stored.adopted:
            self.result.notes.append([f"The foreign key {child.name}.{link.name} can no longer be deferred."])
        indexed = any(index.columns[: len(pairs)] == link.columns for index in child.stored.indexes.values())
        add = (
            f"{_alter(child)} ADD CONSTRAINT {self._claim(child, 'key', link.name, link.spare_name)}"
            f" FOREIGN KEY ({_listed(link.columns)})"
            f" REFERENCES {qualified(parent.name)} ({_listed(link.parent_columns)})"
            f" ON DELETE {link.on_delete} ON UPDATE {link.on_update}"
        )
        before = [] if indexed else [f"{_alter(child)} ADD KEY {quoted(link.spare_name)} ({_listed(link.columns)})"]
        probe = f"ALTER TABLE {_absent(child.name.schema)} ADD FOREIGN KEY (a) REFERENCES {qualified(parent.name)} (a)"
        return Statements(before, [add], [orphan], [probe])

    def view(self, view: SourceObject, name: TableName) -> Statements:
        query = self.renamed_query(view.value)
        if self.source_dialect == "postgres":
            if not self.drafting:
                raise Unmakeable("Tailrace does not translate PostgreSQL's queries for MySQL")
            query = self.drafted(query)
        columns, check = view.option("columns"), view.option("check_option")
        sql = f"CREATE SQL SECURITY {view.option('security') or 'DEFINER'} VIEW {qualified(name)}"
        sql += f" ({columns})" * bool(columns) + f" AS {query}" + f" WITH {check} CHECK OPTION" * bool(check)
        reads_views = any(each in self.views for each in self.relations_in(view.value))
        probe = [f"CREATE VIEW {_absent(name.schema)} AS SELECT 1 FROM {_absent(name.schema)}"]
        probe += [] if reads_views or columns else [f"SELECT 1 FROM ({query}) probe LIMIT 0"]
        return Statements(during=[*self._settings(view), sql], probe=probe)

    def program(self, program: SourceObject) -> Statements:
        if self.source_dialect == "postgres":
            raise Unmakeable("it is written in one of PostgreSQL's languages")
        if self._server.tidb:
            raise Unmakeable("TiDB has no triggers, routines or events")
        text, owner = SQLText(known(program.value), "mysql"), self.tables.get(program.place)
        schema = (owner.name if owner else self.wanted.name_of(TableName(program.schema, program.name))).schema
        words, names = {token.name for token in text.tokens}, {}
        for name, table in self.tables.items():
            if name.table in words and (name.schema == program.schema or name.schema in words):
                self.check_unchanged(table, program.value)
                is_moved = name.schema == program.schema and table.name.schema != schema
                if (is_moved or table.name.table != name.table) and not self.drafting:
                    raise Unmakeable(f"it names the table {name}, which a rule renames")
                names[name] = table.name
        for _, name in text.qualified_names():
            if name.schema == program.schema:
                names.setdefault(name, TableName(schema, name.table))
        changed = {old: new for old, new in names.items() if old != new}
        during = [f"USE {quoted(schema)}", *self._settings(program), text.with_tables(changed)]
        return Statements(during=during, probe=[_trigger_probe(schema)] if owner else [])

    def _settings(self, item: SourceObject) -> list[str]:
        """Return the statement that gives the session the settings under which the source's object was made."""
        settings = {"collation_connection": self._server.spelling(item.option("collation_connection"))}
        settings["time_zone"] = item.option("time_zone") or None
        if item.kind != objects.VIEW:
            gone = {"NO_AUTO_CREATE_USER"} if self._server.since((8,)) else set()
            settings["sql_mode"] = ",".join(mode for mode in item.option("sql_mode").split(",") if mode not in gone)
        listed = ", ".join(f"{name} = {literal(value)}" for name, value in settings.items() if value is not None)
        return [f"SET SESSION {listed}"] if listed else []


def _alter(table: PairedTable) -> str:
    return f"ALTER TABLE {qualified(table.name)}"


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(map(quoted, columns))


def _probe(table: PairedTable, expression: str, alias: str = "") -> str:
    return f"SELECT {expression} FROM {qualified(table.name)}{alias} LIMIT 0"


def _absent(schema: str) -> str:
    """Return a table's name for a probe. The server checks privileges before it finds that there is no such table."""
    return qualified(TableName(schema, f"{OURS}_{secrets.token_hex(8)}"))


def _trigger_probe(schema: str) -> str:
    return f"CREATE TRIGGER {_absent(schema)} BEFORE INSERT ON {_absent(schema)} FOR EACH ROW DO 0"


def _spare_check_name(table: PairedTable, name: str) -> str:
    return f"{name[:40]}_{digest(*table.name, name)}"


def _has_check(table: PairedTable, name: str) -> bool:
    return any(fitted(each).lower() in table.stored.checks for each in (name, _spare_check_name(table, name)))
