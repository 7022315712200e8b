"""Walks through all that the source has, and finds what the target lacks. Each server's planner spells the SQL."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter

import sqlglot
from sqlglot.errors import ErrorLevel, SqlglotError

from tailrace.model import objects
from tailrace.model.objects import SourceObject
from tailrace.model.table import DATES, POSTGRESQL_ENGINE, Column, ForeignKey, Kind, TableName
from tailrace_writers.api.guards import Guard
from tailrace_writers.api.standby import Change, Gap, Plan, Statements, Subject, Wanted
from tailrace_writers.sql.tables import OURS
from tailrace_writers.standby import counterparts
from tailrace_writers.standby.catalog import Catalog, StoredColumn
from tailrace_writers.standby.keys import Link, WantedIndex, hidden_indexes, link_of, wanted_indexes
from tailrace_writers.standby.sql_text import Dialect, SQLText
from tailrace_writers.standby.tables import Hidden, PairedTable, Unmakeable, known

NOTHING = Statements()

_ADOPTED = "the table is adopted, and has nothing like it"
_GUARDS = frozenset({objects.TRIGGER, objects.POLICY, objects.EXCLUSION, objects.DOMAIN})
_POSTGRESQL_ONLY = frozenset({objects.POLICY, objects.EXCLUSION, objects.DOMAIN})
_WITH_THEIR_TABLE = frozenset(
    {objects.ACTIONS, objects.CHECK, objects.COUNTER, objects.DEFAULT, objects.GENERATED, objects.INDEX, objects.UNIQUE}
)


class Planner(ABC):
    """Makes one plan. The abstract methods return no statements for what is there, or raise Unmakeable.

    An adopted table gets only its counters and defaults. Its guards are compared, and those that it lacks become gaps.
    """

    dialect: Dialect  # the target's

    def __init__(self, wanted: Wanted, catalog: Catalog) -> None:
        self.wanted, self.catalog, self.result = wanted, catalog, Plan()
        self.drafting = False  # expressions are taken as sqlglot translates them, for a person to review
        from_postgresql = any(table.source.engine == POSTGRESQL_ENGINE for table in wanted.tables)
        self.source_dialect: Dialect = "postgres" if from_postgresql else "mysql"
        self.views = {TableName(each.schema, each.name): each for each in wanted.objects if each.kind == objects.VIEW}
        self._set_aside: defaultdict[TableName, list[Guard]] = defaultdict(list)
        for guard in wanted.set_aside:
            self._set_aside[guard.table].append(guard)
        self.tables: dict[TableName, PairedTable] = {}  # by their names in the source
        for table in wanted.tables:
            if stored := catalog.tables.get(name := self.stored_name(table.name)):
                self.tables[table.source.name] = PairedTable(table, stored, name, self.column_name)
            else:
                self.leave(Subject("table", str(table.name), guard=True), "it is no longer in the target")

    @abstractmethod
    def stored_name(self, name: TableName) -> TableName: ...

    @abstractmethod
    def column_name(self, name: str) -> str: ...

    @abstractmethod
    def counter(self, table: PairedTable, column: StoredColumn, least: int) -> Statements:
        """Make the column count on from `least`, or from above its rows. A counter is never lowered."""

    @abstractmethod
    def default(self, table: PairedTable, column: Column) -> Statements: ...

    @abstractmethod
    def on_update(self, table: PairedTable, column: Column) -> Statements: ...

    @abstractmethod
    def generated(self, table: PairedTable, column: Column) -> Statements: ...

    @abstractmethod
    def not_null(self, table: PairedTable, column: StoredColumn) -> Statements: ...

    @abstractmethod
    def not_negative(self, table: PairedTable, column: Column) -> Statements: ...

    @abstractmethod
    def labels(self, table: PairedTable, column: Column) -> Statements: ...

    @abstractmethod
    def check(self, table: PairedTable, check: SourceObject) -> Statements: ...

    @abstractmethod
    def plan_index(self, table: PairedTable, index: WantedIndex) -> None:
        """Call `need` for the index, and for whatever goes with it."""

    @abstractmethod
    def foreign_key(self, link: Link) -> Statements: ...

    @abstractmethod
    def view(self, view: SourceObject, name: TableName) -> Statements: ...

    @abstractmethod
    def program(self, program: SourceObject) -> Statements:
        """Make a trigger, a routine or an event."""

    def plan(self) -> Plan:
        whole = [table for table in self.tables.values() if not table.wanted.merged]
        merged = [table for table in self.tables.values() if table.wanted.merged]
        for name in dict.fromkeys(table.name for table in merged):
            reason = "it is merged from several tables, so it gets none of their counters, constraints and defaults"
            self.leave(Subject("table", str(name), any(_has_guards(t) for t in merged if t.name == name)), reason)
        self._plan_schemas()
        for table in whole:
            self._plan_others(table)  # first, so that a generated column follows what the triggers set
            for column, stored in table.columns():
                self._plan_column(table, column, stored)
            self._plan_constraints(table)
        for table in whole:  # a foreign key needs its parent's unique key
            for key in table.source.foreign_keys:
                self._plan_foreign_key(table, key)
        for name in self._views_in_order():
            self._plan_view(name)
        return self.result

    def need(
        self, subject: Subject, make: Callable[[], Statements], table: PairedTable | None = None, original: str = ""
    ) -> None:
        """Add a change or a gap to the plan, unless there is nothing to do. `original` is the source's SQL."""
        try:
            statements = make()
        except Hidden as hidden:
            self.leave(Subject(subject.kind, subject.name), str(hidden))
        except Unmakeable as refusal:
            self.result.gaps.append(Gap(subject, str(refusal), self._draft(make, original), draft=True))
        else:
            if not (table and table.stored.adopted):
                self.result.changes += [Change(subject, statements)] if statements else []
            elif statements.before or statements.during:
                self.result.gaps.append(Change(subject, statements).failed(_ADOPTED))

    def leave(self, subject: Subject, reason: str, original: str = "") -> None:
        self.result.gaps.append(Gap(subject, reason, [original] if original else (), draft=True))

    def _draft(self, make: Callable[[], Statements], original: str) -> list[str]:
        self.drafting = True
        try:
            statements = make()
            return [*statements.before, *statements.during, *statements.after]
        except Unmakeable:
            return [original] if original else []
        finally:
            self.drafting = False

    def drafted(self, sql: str) -> str:
        """Return the source's SQL as sqlglot translates it, with no regard to types or collations."""
        with suppress(SqlglotError):
            return sqlglot.transpile(
                f"({sql})", self.source_dialect, self.dialect, unsupported_level=ErrorLevel.IGNORE
            )[0]
        return f"({sql})"

    def _plan_column(self, table: PairedTable, column: Column, stored: StoredColumn) -> None:
        def need(kind: str, make: Callable[[PairedTable, Column], Statements], *, guard: bool = False) -> None:
            self.need(Subject(kind, name, guard), partial(make, table, column), table)

        name, adopted = f"{table.name}.{stored.name}", table.stored.adopted
        counted = stored.counter and any(each.name == column.name for each in table.objects(objects.COUNTER))
        if column.auto_increment or counted:
            self.need(Subject(objects.COUNTER, name, guard=True), partial(self._counter, table, column))
        elif column.generated:
            if not stored.generated and not (adopted and self._has_triggers(table)):
                need(objects.GENERATED, self.generated, guard=True)
        elif not (stored.has_default or stored.generated):
            # An adopted table gets it too: the writer may have added the column, and the application may omit it.
            self.need(Subject("default of", name), partial(self.default, table, column))
        if column.on_update_now and not stored.on_update and not (adopted and self._has_triggers(table)):
            need("ON UPDATE CURRENT_TIMESTAMP of", self.on_update)
        if column.id in table.wanted.hidden:
            return
        # A date may have been made nullable for the source's zero dates, by an option of the target.
        if adopted and not (column.nullable or stored.not_null or stored.generated or column.type.kind in DATES):
            self.need(Subject("NOT NULL of", name, guard=True), partial(self.not_null, table, stored), table)
        if self._may_be_negative(table, column, stored):
            need("UNSIGNED of", self.not_negative, guard=True)
        is_checked = adopted and counterparts.is_checked(table, stored.name, self.dialect)
        if column.type.labels and not stored.labelled and not is_checked:
            need("labels of", self.labels, guard=True)

    def _has_triggers(self, table: PairedTable) -> bool:
        """Whether an adopted table has triggers of its own, which are taken to compute what the source's columns do."""
        return any(kind == objects.TRIGGER for kind, _ in table.stored.others) or any(
            guard.kind == objects.TRIGGER for guard in self._set_aside[table.stored_name]
        )

    def _may_be_negative(self, table: PairedTable, column: Column, stored: StoredColumn) -> bool:
        if not column.type.unsigned or column.type.native or stored.unsigned or stored.type == "bool":
            return False
        if column.type.kind not in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE):
            return False
        if counterparts.says_not_negative(table, column, (check.value for check in table.objects(objects.CHECK))):
            return False
        if not table.stored.adopted:
            return True
        is_id = column.auto_increment or any(column.id in key.columns for key in table.source.foreign_keys)
        return not is_id and not counterparts.refuses_negatives(table, stored.name, self.dialect)

    def _counter(self, table: PairedTable, column: Column) -> Statements:
        counters = (each for each in table.objects(objects.COUNTER) if each.name in (column.name, ""))
        return self.counter(table, table.need(column), max((int(each.value) for each in counters), default=0))

    def _plan_constraints(self, table: PairedTable) -> None:
        adopted = table.stored.adopted
        for check in table.objects(objects.CHECK):
            is_json = check.value.lower().startswith("json_valid(")
            if (adopted or is_json) and counterparts.has_check(table, check.value, self.dialect):
                continue
            subject = Subject(objects.CHECK, f"{table.name}.{check.name}", guard=True)
            self.need(subject, partial(self.check, table, check), table)
        for name in (index.name for index in hidden_indexes(table) if not adopted):
            self.leave(Subject("index", f"{table.name}.{name}"), "a rule hides one of its columns")
        for index in wanted_indexes(table):
            if not adopted:
                self.plan_index(table, index)
            elif index.unique and not counterparts.has_unique(table, index) and not self._is_stand_in(index.name):
                if index.partial and self.dialect == "mysql":
                    self._leave_unsupported(Subject(index.kind, f"{table.name}.{index.name}"))
                else:
                    self.plan_index(table, index)

    def _is_stand_in(self, name: str) -> bool:
        """Whether an earlier promotion made it in the source, for something that the first primary does by itself."""
        returns = any(table.stored.adopted for table in self.tables.values())
        return name.startswith(OURS) and (returns or (self.source_dialect, self.dialect) == ("postgres", "mysql"))

    def _leave_unsupported(self, subject: Subject) -> None:
        """List what an adopted table cannot have on its server. The application's own schema does without it."""
        self.leave(subject, "MySQL has nothing of the kind, so the application's own schema for it does without")

    def _plan_foreign_key(self, table: PairedTable, key: ForeignKey) -> None:
        def make() -> Statements:
            link = link_of(table, key, self.tables)
            return (
                NOTHING
                if counterparts.is_set_aside(link, self._set_aside[table.stored_name], self.dialect)
                else self.foreign_key(link)
            )

        if key.parent not in self.tables:  # the parent may be a table of the target's own
            own = {found.name for id in key.columns if (found := table.place(table.source.column(id)))}
            if any(set(stored.columns) == own for stored in table.stored.foreign_keys):
                return
        self.need(Subject("foreign key", f"{table.name}.{key.name}", guard=True), make, table)

    def _plan_others(self, table: PairedTable) -> None:
        """Plan the table's triggers, and list whatever else belongs to it."""
        adopted = table.stored.adopted
        present = table.stored.others | {(guard.kind, guard.name) for guard in self._set_aside[table.stored_name]}
        for item in sorted(table.wanted.objects, key=lambda each: int(each.option("order") or 0)):
            if item.kind in _WITH_THEIR_TABLE or (item.kind, item.name) in present:
                continue
            subject = Subject(item.kind, f"{table.name}.{item.name}".rstrip("."), item.kind in _GUARDS)
            column = table.find(item.name) if item.kind == objects.DOMAIN else None
            if adopted and (self._is_stand_in(item.name) or not subject.guard):
                continue
            if column and not self._lacks_domain(table, column):
                continue
            if adopted and self.dialect == "mysql" and item.kind in _POSTGRESQL_ONLY:
                self._leave_unsupported(Subject(subject.kind, subject.name))
            elif item.kind == objects.TRIGGER:
                self.need(subject, partial(self.program, item), table, self._unless_hidden(item.value, [table]))
            else:
                self.leave(subject, "Tailrace does not make it", self._unless_hidden(item.value, [table]))

    def _lacks_domain(self, table: PairedTable, column: Column) -> bool:
        stored = table.place(column)
        return stored is not None and not counterparts.is_checked(table, stored.name, self.dialect)

    def _unless_hidden(self, sql: str, tables: Iterable[PairedTable]) -> str:
        """Return the source's SQL, or "" if it names a column that a rule hides."""
        hides = (
            column.id in table.wanted.hidden for table in tables if table.wanted.hidden for column in table.read_by(sql)
        )
        return "" if any(hides) else sql

    def _plan_schemas(self) -> None:
        is_own_schema = all(table.stored.adopted for table in self.tables.values())
        for item in self.wanted.objects:
            name = TableName(self.wanted.name_of(TableName(item.schema, item.name)).schema, item.name)
            if item.kind == objects.VIEW or self._is_stand_in(item.name) or self.has_object(item, name):
                continue
            subject, original = Subject(item.kind, str(name)), self._unless_hidden(item.value, self.tables.values())
            if item.kind in (objects.ROUTINE, objects.EVENT):
                self.need(subject, partial(self.program, item), original=original)
            elif not (is_own_schema and self.dialect == "mysql" and item.kind in ("type", "extension")):
                self.leave(subject, "Tailrace does not make it", original)

    def has_object(self, item: SourceObject, name: TableName) -> bool:
        return (item.kind, self.stored_name(name)) in self.catalog.objects

    def relations_in(self, sql: str) -> list[TableName]:
        """Return the source's tables and views that a view's query reads."""
        names = (name for _, name in SQLText(sql, self.source_dialect).qualified_names())
        return [name for name in dict.fromkeys(names) if name in self.tables or name in self.views]

    def _views_in_order(self) -> list[TableName]:
        reads = {
            name: (self.views.keys() - {name}) & set(self.relations_in(view.value)) for name, view in self.views.items()
        }
        try:
            return list(TopologicalSorter(reads).static_order())
        except CycleError:  # the server will refuse these
            return list(reads)

    def _plan_view(self, name: TableName) -> None:
        view, own = self.views[name], self.wanted.name_of(name)
        if not self.has_object(view, own):
            original = self._unless_hidden(view.value, self.tables.values())
            self.need(Subject(objects.VIEW, str(own)), partial(self.view, view, own), original=original)

    def renamed_query(self, query: str) -> str:
        """Return a view's query in its own dialect, with the target's names for the tables and views that it reads."""
        names = {}
        for name in self.relations_in(known(query)):
            if table := self.tables.get(name):
                self.check_unchanged(table, query)
            names[name] = self.stored_name(table.name if table else self.wanted.name_of(name))
        return SQLText(query, self.source_dialect).with_tables(names)

    def check_unchanged(self, table: PairedTable, sql: str) -> None:
        """Raise Unmakeable unless the SQL can use the table's columns as it does in the source."""
        columns = [(column, table.need(column)) for column in table.read_by(sql)]
        if self.drafting:
            return
        if table.wanted.merged:
            raise Unmakeable(f"{table.name} is merged from several tables")
        if renamed := next((column for column, own in columns if own.name != self.column_name(column.name)), None):
            raise Unmakeable(f"it names the column {table.source.name}.{renamed.name}, which a rule renames")


def _has_guards(table: PairedTable) -> bool:
    source = table.source
    in_columns = any(c.auto_increment or c.generated or c.type.unsigned or c.type.labels for c in source.columns)
    return in_columns or bool(source.foreign_keys or table.objects(objects.CHECK, objects.UNIQUE, *_GUARDS))
