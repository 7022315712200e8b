"""A target database in memory."""

from collections import Counter
from dataclasses import dataclass, field

from simulation.scheduler import Waiters
from tailrace.errors import Blocked, Missing, Refused
from tailrace.model.table import Table


@dataclass(eq=False)
class TargetTable:
    table: Table
    stamp: str = ""
    rows: list = field(default_factory=list)
    last_seq: int = 0
    fenced_at: float = 0  # writers that started before this may not write

    @property
    def comparable(self):
        return [column.name for column in self.table.columns], Counter(self.rows)

    def apply(self, deletes, upserts):
        if self.table.key:
            gone = {row[0] for row in (*deletes, *upserts)}
            self.rows = [row for row in self.rows if row[0] not in gone] + upserts
        else:
            self.rows = list((Counter(self.rows) - Counter(deletes)).elements()) + upserts

    def alter(self, old, new):
        """It goes by names, as SQL does, so an ALTER that is repeated fails."""
        if [column.name for column in old.columns] != self.comparable[0]:
            raise Refused("target", "the table does not have the columns that the ALTER expects")
        places = old.positions
        self.rows = [tuple(r[places[c.id]] if c.id in places else int(c.fill) for c in new.columns) for r in self.rows]
        self.table = new


class TargetDatabase:
    def __init__(self, scheduler, on_commit):
        self.scheduler = scheduler
        self.tables = {}
        self.entries = {}
        self.starts = {}  # when each process last took the target over
        self.sessions = {}  # by their labels
        self.locks = {}  # the session that holds each
        self.unlocked = Waiters(scheduler)
        self.locked = set()  # the names of tables that a user has locked
        self.refusing = set()  # and of those that refuse every change
        self.slow_seconds = 0  # what the next schema change takes
        self.on_commit = on_commit

    def open(self, name):
        if name in self.locked:
            self.scheduler.sleep(0.2)
            raise Blocked("target", f"{name} is locked")
        if name in self.refusing:
            raise Refused("target", f"{name} has a constraint that refuses the change")
        if name not in self.tables:
            raise Missing("target", f"{name} is gone")
        return self.tables[name]

    def create(self, name, table, stamp=""):
        if name in self.tables:
            raise Refused("target", f"{name} exists already")
        self.tables[name] = TargetTable(table, stamp)

    def rename(self, moves):
        moved = {new: self.open(old) for old, new in moves}
        if taken := moved.keys() & self.tables.keys() - {old for old, _ in moves}:
            raise Refused("target", f"{min(taken)} exists already")
        self.tables = {name: table for name, table in self.tables.items() if name not in dict(moves)} | moved
