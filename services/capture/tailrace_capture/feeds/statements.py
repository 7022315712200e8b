"""Follows the DDL that a feed carries, which is MySQL's."""

from tailrace.table import UNREADABLE, TableName
from tailrace_capture import ddl
from tailrace_capture.ddl import statements as meant
from tailrace_capture.ddl.statements import NotUnderstood, Session
from tailrace_capture.feeds import types
from tailrace_capture.feeds.roster import Roster
from tailrace_capture.feeds.said import Said
from tailrace_capture.follower import names_in
from tailrace_capture.state import Tracked


class Statement:
    """`names` are the tables that it may concern."""

    def __init__(self, roster: Roster, said: Said, zone: str) -> None:
        session = Session(said.name.schema, time=said.time, time_zone=zone, utf8mb4_collation=types.COLLATION)
        self.meaning = ddl.parse(said.sql, session)
        self._roster, self._tables, self._said = roster, roster.tables, said
        names = names_in(self.meaning, self._tables.by_name) if self.meaning else []
        self.names = [name for name in names if name != UNREADABLE]

    @property
    def empties(self) -> bool:
        return isinstance(self.meaning, meant.TruncateTable)

    @property
    def alters(self) -> bool:
        return isinstance(self.meaning, meant.AlterTable)

    def follow(self, due: list[Tracked]) -> None:
        """For those of its tables that are `due`, and any that it makes. One that `empties` is left to the caller."""
        match meaning := self.meaning:
            case meant.CreateTable(name) if name in self._tables.patterns:
                self._create(meaning)
            case meant.AlterTable():
                for tracked in (each for each in due if each.name == meaning.name):
                    self._alter(tracked, meaning)
                    self._rename(((meaning.name, meaning.new_name or meaning.name),), due)
            case meant.RenameTables(steps):
                self._rename(steps, due)
            case meant.DropTables() | meant.DropSchema():
                for tracked in due:
                    self._roster.drop(tracked)
            case meant.Unreadable():
                for tracked in due:
                    self._roster.lose(tracked, "a statement about it could not be followed")

    def _create(self, create: meant.CreateTable) -> None:
        """One that is known already is being told of again. One that is not understood is made from its first row."""
        tracked, like = (self._tables.by_name.get(name) if name else None for name in (create.name, create.like))
        if (tracked and tracked.announced) or create.if_not_exists:
            return
        try:
            table = create.define(types.COLLATION, self._roster.raw(like) if like and like.defined else None)
        except NotUnderstood:
            return
        self._roster.introduce(tracked or self._roster.track(create.name), self._said, types.as_fed(table))

    def _alter(self, tracked: Tracked, alter: meant.AlterTable) -> None:
        """The table may lack the indexes and defaults that a clause names, and then its rows tell what matters."""
        try:
            altered = alter.apply(self._roster.raw(tracked), types.COLLATION)
        except NotUnderstood as cause:
            if self._is_about_columns():
                self._roster.lose(tracked, f"an ALTER was not understood ({cause})")
            return
        if altered.emptied:
            self._tables.truncate(tracked)
        table = self._roster.deriving(tracked).next(types.as_fed(altered.table), self._said)
        self._roster.fed[tracked].declared = {}
        self._roster.alter(tracked, table, altered.rewrites)

    def _is_about_columns(self) -> bool:
        words = self._said.sql.upper().replace(",", " ").replace("(", " ").split()
        objects = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("ADD", "DROP", "RENAME")]
        harmless = {"INDEX", "KEY", "UNIQUE", "FOREIGN", "CONSTRAINT", "CHECK", "FULLTEXT", "SPATIAL"}
        return not harmless.issuperset(objects) or not {"MODIFY", "CHANGE", "CONVERT", "PARTITION"}.isdisjoint(words)

    def _rename(self, steps: tuple[tuple[TableName, TableName], ...], due: list[Tracked]) -> None:
        tables, origins = self._tables, dict[TableName, TableName]()
        for old, new in steps:
            origins[new] = origins.pop(old, old)
        renamed = {old: new for new, old in origins.items() if old != new}
        moves = {tracked: renamed[tracked.name] for tracked in due if tracked.name in renamed}
        for name in (new for old, new in renamed.items() if old not in tables.by_name and new in tables.patterns):
            if (replaced := tables.by_name.get(name)) in moves:  # an online schema change, whose shadow is not selected
                del moves[replaced]
                self._roster.lose(replaced, "a table that is not selected took its place")
        for tracked in [tracked for tracked, name in moves.items() if name not in tables.patterns]:
            del moves[tracked]
            self._roster.drop(tracked)
        tables.rename({tracked: name for tracked, name in moves.items() if tables.by_name.get(name) in (None, *moves)})
