"""A source database in memory. It keeps every state that it has had, and its log runs ahead of what reads see."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from simulation.scheduler import Waiters
from tailrace.model.table import Column, Index, IndexPart, Kind, Table, TableName, Type

INTEGER = Type(Kind.INTEGER, 8)
NAMES = [TableName("shop", name) for name in "abcde"]
KEYS = range(10)


@dataclass(frozen=True)
class Contents:
    table: Table
    rows: tuple = ()

    @cached_property
    def comparable(self):
        return [column.name for column in self.table.columns], Counter(self.rows)


@dataclass(frozen=True)
class Commit:
    kind: str  # "rows", or the kind of statement
    changes: list = field(default_factory=list)  # each is a table's name, its row before and its row after
    names: dict = field(default_factory=dict)  # the tables that a statement concerns, with their names after it
    partial: bool = False  # its updates are logged without their unchanged columns
    large: bool = False  # capture spreads it over several marks


class SourceDatabase:
    """`states[n]` has the tables after the first n commits of `log`, and reads see `states[visible]`."""

    def __init__(self, scheduler):
        self.scheduler, self._random = scheduler, scheduler.random
        self._numbers = count(100)  # no value is used twice, so a lost change cannot be hidden by a later one
        self.log, self.visible = [], 0
        self.changed = Waiters(scheduler)
        self.listeners = []
        tables = {name: self._new_table(name, keyed=name != NAMES[2]) for name in NAMES[:3]}
        self.states = [{name: self._filled(table) for name, table in tables.items()}]

    @property
    def tables(self):
        return self.states[-1]

    def snapshot(self):
        """Return the tables as a read would see them now."""
        return self.states[self.visible]

    def shows_all(self, count):
        """Whether reads see all of the first `count` commits."""
        return self.visible >= count

    def _new_table(self, name, *, keyed):
        columns = Column(1, "id", INTEGER, nullable=False), Column(2, "value", INTEGER), Column(3, "kept", INTEGER)
        key = {"key": (1,), "indexes": (Index("PRIMARY", (IndexPart(1),), "primary"),)}
        return Table(name, columns, **(key if keyed else {}))

    def _row(self, table, key):
        return key, *(next(self._numbers) for _ in table.columns[1:])

    def _filled(self, table):
        return Contents(table, tuple(self._row(table, key) for key in KEYS if self._random.random() < 0.6))

    def commit_rows(self):
        random, tables, changes = self._random, dict(self.tables), []
        for name in random.choices(sorted(tables), k=random.randint(1, 4)):
            table, rows, key = tables[name].table, list(tables[name].rows), random.choice(KEYS)
            before = next((row for row in rows if row[0] == key), None)
            if before is None or not (table.key or random.random() < 0.6):
                before, after = None, before or self._row(table, key)  # a table with no key gets equal rows
            else:
                rows.remove(before)
                after = (key, next(self._numbers), *before[2:]) if random.random() < 0.7 else None
            tables[name] = Contents(table, (*rows, after) if after else tuple(rows))
            changes.append((name, before, after))
        commit = Commit("rows", changes, partial=random.random() < 0.08, large=random.random() < 0.1)
        self._commit(commit, tables, shown_after=random.choice([0, 0.001, 0.05]))

    def run_statement(self):
        random, tables = self._random, dict(self.tables)
        name, other = random.sample(sorted(tables), 2)
        free = [each for each in NAMES if each not in tables]
        kinds = ["add", "remove", "rewrite", "unlogged", "truncate", "swap"]
        kind = random.choice(kinds + ["create", "rename"] * bool(free) + ["drop"] * (len(tables) > 2))
        table, rows, names = tables[name].table, tables[name].rows, {name: name}
        if kind == "add" or (kind == "remove" and len(table.columns) == 3):
            number = next(self._numbers)
            columns = *table.columns, Column(number, f"c{number}", INTEGER, fill=str(number))
            kind, tables[name] = "add", Contents(replace(table, columns=columns), tuple((*r, number) for r in rows))
        elif kind == "remove":
            tables[name] = Contents(replace(table, columns=table.columns[:-1]), tuple(row[:-1] for row in rows))
        elif kind in ("rewrite", "unlogged"):
            tables[name] = self._filled(table)
        elif kind == "truncate":
            tables[name] = Contents(table)
        elif kind == "drop":
            del tables[name]
        elif kind == "create":
            names = {free[0]: free[0]}
            tables[free[0]] = Contents(self._new_table(free[0], keyed=random.random() < 0.8))
        else:
            names = {name: other, other: name} if kind == "swap" else {name: random.choice(free)}
            moved = {new: tables.pop(old) for old, new in names.items()}
            tables |= {new: Contents(replace(each.table, name=new), each.rows) for new, each in moved.items()}
        self._commit(Commit(kind, names=names), tables, shown_after=0)
        return f"{kind} {', '.join(map(str, names))}"

    def _commit(self, commit, tables, *, shown_after):
        self.log.append(commit)
        self.states.append(tables)
        for wake in self.listeners:
            wake()
        if shown_after:
            self.scheduler.sleep(shown_after)
        self.visible = len(self.log)
        self.changed.wake()
