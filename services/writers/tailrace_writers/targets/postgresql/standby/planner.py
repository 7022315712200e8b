"""Spells what a PostgreSQL target lacks. Nothing in the pause rewrites or scans a table."""

from collections.abc import Callable
from dataclasses import replace

from tailrace.model import objects
from tailrace.model.objects import SourceObject
from tailrace.model.table import Column, Index, Kind, TableName
from tailrace_writers.api.standby import Change, Plan, Statements, Subject, Wanted
from tailrace_writers.sql.tables import OURS, cut, digest, with_digest
from tailrace_writers.standby.catalog import Catalog, StoredColumn
from tailrace_writers.standby.keys import Link, WantedIndex, wanted_indexes
from tailrace_writers.standby.planner import NOTHING, Planner
from tailrace_writers.standby.tables import PairedTable, Unmakeable
from tailrace_writers.targets.postgresql.names import (
    MAX_BYTES,
    column_name,
    literal,
    qualified,
    quoted,
    schema_name,
    table_name,
)
from tailrace_writers.targets.postgresql.standby import indexes
from tailrace_writers.targets.postgresql.standby.catalog import COLLATION, EVENT_TRIGGER, RELATION, Server
from tailrace_writers.targets.postgresql.standby.from_mysql.collations import Collations, ignores_case
from tailrace_writers.targets.postgresql.standby.from_mysql.terms import assigned, now
from tailrace_writers.targets.postgresql.standby.source_sql import SourceSQL, constant_default, view_columns

_INTEGERS = ("int2", "int4", "int8")
_VIEW_OPTIONS = ("check_option", "security_barrier", "security_invoker")


class PostgreSQLPlanner(Planner):
    dialect = "postgres"

    def __init__(self, wanted: Wanted, catalog: Catalog, server: Server) -> None:
        super().__init__(wanted, catalog)
        self._server = server
        self._indexes = indexes.Indexes(self.tables.values(), catalog)
        self._with_seconds: set[str] = set()  # the schemas that have second indexes
        self._renamed: list[str] = []
        self._sequences: set[TableName] = set()

    def stored_name(self, name: TableName) -> TableName:
        return TableName(schema_name(name.schema), table_name(name.table))

    def column_name(self, name: str) -> str:
        return column_name(name)

    def plan(self) -> Plan:
        result = super().plan()
        for table in self.tables.values():
            for name, statements in self._indexes.leftovers(table):
                result.changes.append(Change(Subject("removal of the index", name), statements))
        for schema in sorted(self._with_seconds):
            self._plan_cleanup(schema)
        if self._renamed:
            result.notes.append(["These indexes get other names, since theirs are taken:", *self._renamed])
        if tables := list(filter(None, map(self._comparisons, self.tables.values()))):
            result.notes.append(["Comparisons in the application's queries will heed case and accents here:", *tables])
        return result

    def _comparisons(self, table: PairedTable) -> str:
        """Return a line with the columns that ignore case in the source, and no longer will."""
        differing = {
            column.id: stored.name
            for column, stored in table.columns()
            if ignores_case(column.type.collation) and stored.type in ("text", "varchar") and not stored.ignores_case
        }
        line = f"{table.name} ({', '.join(differing.values())})" if differing else ""
        unique = {id for index in table.source.indexes if index.unique for id in index.columns} & differing.keys()
        if unique and table.stored.adopted:
            return f"{line}, and so will its unique keys on {', '.join(differing[id] for id in sorted(unique))}"
        return line

    def _plan_cleanup(self, schema: str) -> None:
        name, sql = indexes.cleanup_trigger(schema)
        if (EVENT_TRIGGER, name) not in self.catalog.objects:
            label = f"that drops an index {schema}.{indexes.SECOND}NAME when a migration drops the constraint NAME"
            self.need(Subject(EVENT_TRIGGER, label), lambda: Statements(during=sql, probe=sql))

    def _translated(self, schema: str, make: Callable[[SourceSQL], Statements]) -> Statements:
        """Return statements that use the source's SQL, after those that create the collations which it needs."""
        collations = Collations(schema, self._server)
        statements = make(SourceSQL(self, collations))
        lacking = (name for name in collations.used if (COLLATION, self.stored_name(name)) not in self.catalog.objects)
        first = [collations.used[name] for name in lacking]
        return replace(statements, before=[*first, *statements.before], probe=[*first, *statements.probe])

    def counter(self, table: PairedTable, column: StoredColumn, least: int) -> Statements:
        name, own, sql = qualified(table.name), quoted(column.name), []
        if not (sequence := column.counter):
            if column.has_default:
                raise Unmakeable("it has a default of its own in the target")
            sequence = qualified(self._sequence_name(table, column))
            if column.type in _INTEGERS and column.not_null:
                sql = [f"{_alter(table)} ALTER {own} ADD GENERATED BY DEFAULT AS IDENTITY (SEQUENCE NAME {sequence})"]
            else:  # as for an unsigned BIGINT, which is numeric here
                sql = [
                    f"CREATE SEQUENCE {sequence} OWNED BY {name}.{own}",
                    f"{_alter(table)} ALTER {own} SET DEFAULT nextval({literal(sequence)})",
                ]
        indexed = any(index.columns[0] == column.name for index in table.stored.indexes.values())
        # Without an index the highest value takes a scan, which only an outdated inventory is worth.
        highest = "0" if least and self.wanted.current and not indexed else f"(SELECT max({own}) FROM {name})"
        advance = (
            f"SELECT setval({literal(sequence)}, wanted::bigint, false)"
            f" FROM {sequence}, greatest({least:d}, {highest}::numeric + 1) wanted"
            " WHERE wanted > last_value::numeric + is_called::int"
        )
        return Statements(during=[*sql, advance])

    def _sequence_name(self, table: PairedTable, column: StoredColumn) -> TableName:
        name = self.stored_name(TableName(table.name.schema, f"{table.name.table}_{column.name}_seq"))
        if (RELATION, name) in self.catalog.objects or name in self._sequences:
            name = name._replace(table=f"{cut(name.table, MAX_BYTES - 9)}_{digest(*table.name, column.name)}")
        self._sequences.add(name)
        return name

    def default(self, table: PairedTable, column: Column) -> Statements:
        expression, constant = table.default_expression(column), column.default
        if constant is None and column.type.kind is Kind.ENUM and not column.nullable and not expression:
            constant = column.type.labels[0]  # MySQL's implicit default, even in strict mode
        if constant is None and not (expression or column.default_now or column.default_reads):
            return NOTHING
        stored = table.need(column)

        def make(source: SourceSQL) -> Statements:
            if column.default_now:
                value = assigned(now(column.type.scale), column, stored)
            elif constant is not None:
                value = constant_default(constant, column, stored)
            elif column.default_reads:
                table.renamed(expression.value if expression else "", quoted)
                raise Unmakeable("it reads other columns, which in PostgreSQL only a trigger can")
            else:
                value = source.value(table, expression.value if expression else "", column)
            sql = f"{_alter(table)} ALTER {quoted(stored.name)} SET DEFAULT {value}"
            return Statements(during=[sql], probe=[f"SELECT ({value})::{stored.declared} LIMIT 0"])

        return self._translated(table.name.schema, make)

    def on_update(self, table: PairedTable, column: Column) -> Statements:
        stored = table.need(column)
        if _has_trigger(table, label := f"1_{stored.name}"):
            return NOTHING
        own, value = quoted(stored.name), assigned(now(column.type.scale), column, stored)
        # As in MySQL, the statement must change some other column, and leave this one as it is.
        body = f"IF NEW *<> OLD THEN NEW.{own} := {value}; END IF;"
        when = f"NEW.{own} IS NOT DISTINCT FROM OLD.{own} AND pg_trigger_depth() = 0"  # a cascade is one level down
        return _trigger(table, label, "UPDATE", when, body)

    def generated(self, table: PairedTable, column: Column) -> Statements:
        """Compute the column by a trigger, since the server makes a column generated only by rewriting its table."""
        stored = table.need(column)
        label = f"2_{table.source.positions[column.id]:04}_{stored.name}"  # it may read those before it

        def make(source: SourceSQL) -> Statements:
            own, value = quoted(stored.name), source.value(table, table.generation(column), column, row="NEW.")
            differs = f"NEW.{own} IS DISTINCT FROM ({value})"
            statements = _trigger(table, label, "INSERT OR UPDATE", differs, f"NEW.{own} := {value};")
            return replace(statements, probe=[f"SELECT {differs} FROM {qualified(table.name)} new LIMIT 0"])

        return NOTHING if _has_trigger(table, label) else self._translated(table.name.schema, make)

    def not_null(self, table: PairedTable, column: StoredColumn) -> Statements:
        return Statements(during=[f"{_alter(table)} ALTER {quoted(column.name)} SET NOT NULL"])

    def not_negative(self, table: PairedTable, column: Column) -> Statements:
        own = table.need(column).name
        return _check(table, table_name(f"{table.name.table}_{own}_unsigned"), lambda: f"{quoted(own)} >= 0")

    def labels(self, table: PairedTable, column: Column) -> Statements:
        own, labels = table.need(column).name, ", ".join(map(literal, column.type.labels))
        test = f"{quoted(own)} IN ({labels})"
        if column.type.kind is Kind.SET:
            test = f"string_to_array({quoted(own)}, ',') <@ ARRAY[{labels}]"
        return _check(table, table_name(f"{table.name.table}_{own}_labels"), lambda: test)

    def check(self, table: PairedTable, check: SourceObject) -> Statements:
        name = cut(check.name, MAX_BYTES)
        if name in self._unique_names(table):  # MariaDB names both after their column
            name = table_name(f"{table.name.table}_{check.name}_check")

        def make(source: SourceSQL) -> Statements:
            statements = _check(table, name, lambda: source.condition(table, check.value))
            return replace(statements, after=()) if "NOT VALID" in check.options else statements

        return self._translated(table.name.schema, make)

    def _unique_names(self, table: PairedTable) -> set[str]:
        return {self._indexes.name(table, index) for index in wanted_indexes(table) if index.unique}

    def plan_index(self, table: PairedTable, index: WantedIndex) -> None:
        name, parts = self._indexes.name(table, index), index.columns
        if name != indexes.own_name(table, index) and name not in table.stored.indexes:
            self._renamed.append(f"{table.name}.{index.name} as {name}")
        enforced = parts is not None and (table.dialect == "mysql" or parts is table.wanted.target.key_index)
        subject = Subject(
            index.kind, f"{table.name}.{index.name}", index.unique and (table.stored.adopted or not enforced)
        )

        def on_expressions(source: SourceSQL) -> Statements:
            if name in table.stored.indexes:
                return NOTHING
            return self._indexes.built(table, index, name, source.index(table, index.sql, unique=index.unique))

        if parts is None:
            self.need(subject, lambda: self._translated(table.name.schema, on_expressions), table)
            return
        self.need(subject, lambda: self._indexes.on_columns(table, index, parts), table)
        if indexes.needs_second(table, parts) and not table.stored.adopted:
            self._plan_second_index(table, index, parts)

    def _plan_second_index(self, table: PairedTable, index: WantedIndex, parts: Index) -> None:
        def make(source: SourceSQL) -> Statements:
            return self._indexes.second(table, index, parts, source.collations)

        self._with_seconds.add(table.stored_name.schema)
        kind = "unique prefix of" if any(part.prefix for part in parts.parts) else "case-insensitive uniqueness of"
        self.need(
            Subject(kind, f"{table.name}.{index.name}", guard=True), lambda: self._translated(table.name.schema, make)
        )

    def foreign_key(self, link: Link) -> Statements:
        child, parent, pairs = link.child, link.parent, set(zip(link.columns, link.parent_columns, strict=True))
        for key in child.stored.foreign_keys:
            if key.parent == parent.stored_name and set(zip(key.columns, key.parent_columns, strict=True)) == pairs:
                return NOTHING if key.valid else Statements(after=[_validate(child, key.name)])
        keys = (index.columns.columns for index in wanted_indexes(parent) if index.unique and index.columns)
        stored = (index.columns for index in parent.stored.indexes.values() if index.unique and not index.partial)
        unique = [*({parent.need(parent.source.column(id), masked=True).name for id in ids} for ids in keys), *stored]
        if set(link.parent_columns) not in map(set, unique):
            raise Unmakeable(
                f"PostgreSQL needs a unique key on just ({', '.join(link.parent_columns)}) of {parent.name}"
            )
        name = cut(link.name, MAX_BYTES)
        if name in {*self._unique_names(child), *child.stored.checks, *(key.name for key in child.stored.foreign_keys)}:
            name = link.spare_name
        on_delete, on_update, deferral = link.on_delete, link.on_update, link.deferral
        if child.dialect == "mysql":  # InnoDB makes no difference between the two, and RESTRICT cannot be deferred
            on_delete, on_update = (action.replace("RESTRICT", "NO ACTION") for action in (on_delete, on_update))
            deferral = "DEFERRABLE INITIALLY DEFERRED"
        own, theirs = (", ".join(map(quoted, side)) for side in (link.columns, link.parent_columns))
        words = (
            f"{_alter(child)} ADD CONSTRAINT {quoted(name)} FOREIGN KEY ({own})",
            f"REFERENCES {qualified(parent.name)} ({theirs}){' MATCH FULL' * link.full_match}",
            f"ON DELETE {on_delete} ON UPDATE {on_update} {deferral}".rstrip(),
            "NOT VALID",
        )
        probe = (
            f"SELECT ({own}) IN (SELECT {theirs} FROM {qualified(parent.name)}) FROM {qualified(child.name)} LIMIT 0"
        )
        return Statements(during=[" ".join(words)], after=[_validate(child, name)], probe=[probe])

    def view(self, view: SourceObject, name: TableName) -> Statements:
        options = {option: value for option in _VIEW_OPTIONS if (value := view.option(option).lower())}
        if view.option("security") == "INVOKER":
            options["security_invoker"] = "true"
        listed = ", ".join(f"{option} = {literal(value)}" for option, value in options.items())
        columns = ", ".join(quoted(column_name(column)) for column in view_columns(view.option("columns")))
        head = f"CREATE VIEW {qualified(name)}" + f" ({columns})" * bool(columns) + f" WITH ({listed})" * bool(listed)

        def make(source: SourceSQL) -> Statements:
            sql = f"{head} AS {source.query(TableName(view.schema, view.name))}"
            return Statements(during=[sql], probe=[sql])

        return self._translated(name.schema, make)

    def program(self, program: SourceObject) -> Statements:
        if self.source_dialect == "postgres":
            raise Unmakeable("Tailrace does not carry PostgreSQL's triggers and routines over")
        if program.kind == objects.EVENT:
            raise Unmakeable("PostgreSQL has no events")
        raise Unmakeable("it is written in MySQL's procedural language")


def _alter(table: PairedTable) -> str:
    return f"ALTER TABLE {qualified(table.name)}"


def _validate(table: PairedTable, name: str) -> str:
    return f"{_alter(table)} VALIDATE CONSTRAINT {quoted(name)}"


def _check(table: PairedTable, name: str, condition: Callable[[], str]) -> Statements:
    if found := table.stored.checks.get(name):
        return NOTHING if found.valid else Statements(after=[_validate(table, name)])
    test = condition()
    return Statements(
        during=[f"{_alter(table)} ADD CONSTRAINT {quoted(name)} CHECK ({test}) NOT VALID"],
        after=[_validate(table, name)],
        probe=[f"SELECT FROM {qualified(table.name)} WHERE {test} LIMIT 0"],
    )


def _has_trigger(table: PairedTable, label: str) -> bool:
    return (objects.TRIGGER, table_name(f"{OURS}_{label}")) in table.stored.others


def _trigger(table: PairedTable, label: str, events: str, when: str, body: str) -> Statements:
    """Triggers fire in the order of their labels. By `when`, one depends on its columns and goes with them."""
    name = table_name(f"{OURS}_{label}")
    function = qualified(TableName(table.name.schema, with_digest(f"{OURS}_{table.name.table}_{label}", MAX_BYTES)))
    return Statements(
        during=[
            f"CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql"
            f" AS {literal(f'BEGIN {body} RETURN NEW; END')}",
            f"CREATE TRIGGER {quoted(name)} BEFORE {events} ON {qualified(table.name)}"
            f" FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION {function}()",
        ]
    )
