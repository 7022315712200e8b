"""Follows DDL: what each statement means for the tracked tables."""

from collections.abc import Iterable

from tailrace.changes import Changes
from tailrace.state import Part
from tailrace.table import Table, TableName
from tailrace_capture.ddl import statements as said
from tailrace_capture.ddl.identity import repointed
from tailrace_capture.ddl.statements import Altered, NotUnderstood
from tailrace_capture.discovery import Discovery
from tailrace_capture.publisher import Publisher
from tailrace_capture.signals import Statement
from tailrace_capture.state import SCHEMAS, Schemas, Tracked
from tailrace_capture.tables import Tables


def names_in(meaning: said.Meaning, known: Iterable[TableName]) -> list[TableName]:
    """The tables whose definitions or existence a statement may change."""
    match meaning:
        case said.CreateTable(name) | said.TruncateTable(name):
            return [name]
        case said.AlterTable():
            return list(filter(None, [meaning.name, meaning.new_name, meaning.exchanged_with]))
        case said.RenameTables(steps):
            return [name for step in steps for name in step]
        case said.DropTables(names):
            return list(names)
        case said.DropSchema(schema):
            return [name for name in known if name.schema == schema]
        case said.Unreadable(words):
            return [name for name in known if name.table.lower() in words]
    return []


class Follower:
    def __init__(self, tables: Tables, schemas: Schemas, discovery: Discovery, publisher: Publisher) -> None:
        self._tables = tables
        self._schemas = schemas
        self._discovery = discovery
        self._publisher = publisher

    def follow(self, meaning: said.Meaning, statement: Statement) -> None:
        names = names_in(meaning, self._tables.by_name)
        self._discovery.note(*names)
        # A statement that failed half way, or that may be about a session's temporary table, says nothing certain.
        doubtful = statement.thread_specific and not isinstance(meaning, said.DropTables | said.DropSchema)
        if names and (statement.error_code or doubtful or isinstance(meaning, said.Unreadable)):
            self.distrust(names, "a statement about it could not be followed")
            return
        match meaning:
            case said.CreateTable():
                self._create(meaning)
            case said.AlterTable():
                self._alter(meaning)
            case said.RenameTables(steps):
                self._rename(steps)
            case said.DropTables() | said.DropSchema():
                for tracked in filter(None, map(self._tables.by_name.get, names)):
                    self._tables.drop(tracked, with_schema=isinstance(meaning, said.DropSchema))
                if isinstance(meaning, said.DropSchema):
                    self._set_collation(meaning.schema, "")
            case said.TruncateTable(name) if name in self._tables.by_name:
                self._tables.truncate(self._tables.by_name[name])
            case said.DefineSchema(schema, collation, if_not_exists, replaces):
                if replaces:
                    self.follow(said.DropSchema(schema), statement)
                if not (if_not_exists and schema in self._schemas.collations):
                    self._set_collation(schema, collation)
            case said.Unreadable():
                self._discovery.list_again()

    def distrust_all(self, reason: str) -> None:
        self.distrust(list(self._tables.by_name), reason)

    def distrust(self, names: list[TableName], reason: str) -> None:
        self._discovery.note(*names)
        for tracked in filter(None, map(self._tables.by_name.get, names)):
            self._tables.undefine(tracked, reason)
            self._tables.go_blind(tracked)
        self._discovery.list_again()

    def _set_collation(self, schema: str, collation: str) -> None:
        if collation:
            self._schemas.collations[schema] = collation
        else:
            self._schemas.collations.pop(schema, None)
        self._publisher.store(Part.CAPTURE, SCHEMAS, self._schemas)

    def _create(self, create: said.CreateTable) -> None:
        tables = self._tables
        if create.name not in tables.patterns or (create.if_not_exists and create.name in tables.by_name):
            return
        if earlier := tables.by_name.get(create.name):
            tables.drop(earlier)
        tracked = tables.track(create.name)
        like = tables.by_name.get(create.like) if create.like else None
        if create.if_not_exists and not self._discovery.listed:  # it may have been there all along
            return
        try:
            collation = self._schemas.collations.get(create.name.schema, "")
            tables.define(tracked, create.define(collation, tables.ruling(like).raw if like and like.defined else None))
        except NotUnderstood:
            return
        if not create.has_select and not tables.ruling(tracked).trouble:
            tables.skip_copy(tracked)

    def _alter(self, alter: said.AlterTable) -> None:
        tables = self._tables
        if alter.exchanged_with and (other := tables.by_name.get(alter.exchanged_with)):
            tables.want_copy(other, "it was exchanged with a partition")
        if (tracked := tables.by_name.get(alter.name)) and tracked.defined:
            old = tables.ruling(tracked).raw
            try:
                altered = alter.apply(old, self._schemas.collations.get(alter.name.schema, ""))
            except NotUnderstood as cause:
                tables.undefine(tracked, f"an ALTER was not understood ({cause})")
            else:
                self._apply(tracked, old, altered)
        if not (tracked and tracked.defined):  # it may have renamed a column that a child's key names
            for tie in tables.cascading(alter.name):
                tables.undefine(tie.child, "its parent table changed in a way that could not be followed")
        if alter.new_name and alter.new_name != alter.name:
            self._rename(((alter.name, alter.new_name),))

    def _apply(self, tracked: Tracked, old: Table, altered: Altered) -> None:
        tables, new = self._tables, altered.table
        if altered.emptied:
            tables.truncate(tracked)
        changes, linking = Changes.between(old, new), tables.linking(tracked)
        if any(column.id in linking for column, _ in changes.renamed) and not _only_renames(old, new):
            tracked.erratic = True
        tables.alter(tracked, new, altered.rewrites)
        renamed = {c.name.lower(): new.column(c.id).name for c in old.columns if c.id in new.positions}
        for child in {tie.child for tie in tables.family.ties(tracked.name) if tie.child is not tracked}:
            self._repoint(child, {}, {tracked.name: renamed})

    def _rename(self, steps: tuple[tuple[TableName, TableName], ...]) -> None:
        tables = self._tables
        origins: dict[TableName, TableName] = {}  # by the name that each table ends with
        for old, new in steps:
            origins[new] = origins.pop(old, old)
        renamed = {old: new for new, old in origins.items() if old != new}
        children = {tie.child for old in renamed for tie in tables.family.ties(old)}
        moves = {tables.by_name[old]: new for old, new in renamed.items() if old in tables.by_name}
        arrivals = [new for old, new in renamed.items() if old not in tables.by_name and new in tables.patterns]
        for name in arrivals:
            # An online schema change whose shadow is not selected: the target keeps its table until the re-copy's swap.
            if (replaced := tables.by_name.get(name)) and replaced in moves and moves[replaced] not in tables.patterns:
                del moves[replaced]
                tables.undefine(replaced, "another table took its place")
        for name in moves.values():
            if (listed_early := tables.by_name.get(name)) and listed_early not in moves:
                tables.drop(listed_early)
        tables.rename(moves)
        for name in arrivals:
            if name not in tables.by_name:
                tables.track(name)
        for child in children:
            self._repoint(child, renamed, {})

    def _repoint(
        self, child: Tracked, parents: dict[TableName, TableName], columns: dict[TableName, dict[str, str]]
    ) -> None:
        if child.defined and child.id in self._tables.by_id:
            table = self._tables.ruling(child).raw
            if (followed := repointed(table, parents, columns)) != table:
                self._tables.alter(child, followed)


def _only_renames(old: Table, new: Table) -> bool:
    """After an ALTER that renames a foreign key's column and does more, InnoDB can lose track of that key."""
    same_columns = [(c.id, c.type, c.nullable) for c in old.columns] == [
        (c.id, c.type, c.nullable) for c in new.columns
    ]
    return same_columns and old.indexes == new.indexes
