"""A source database that behaves as PostgreSQL does. A commit may stay unseen while later ones are seen."""

from dataclasses import replace

from simulation.source_database import KEYS, Commit, Contents, SourceDatabase
from tailrace.model.table import POSTGRESQL_ENGINE
from tailrace_capture.sources.postgresql.catalog.types import type_of

KEPT = 2  # the place of the text that is stored out of line


class PostgreSQLDatabase(SourceDatabase):
    """A transaction's id is its place in the log, from 1. Reads see every transaction but those in `unseen`."""

    def __init__(self, scheduler):
        self.unseen = {}
        self.sorts_keys = scheduler.random.random() < 0.8  # otherwise every table is copied in one snapshot
        super().__init__(scheduler)

    def snapshot(self):
        """No later commit has touched the rows of an unseen one, so it can be taken out of the latest state."""
        tables = dict(self.tables)
        for name, before, after in (change for commit in self.unseen.values() for change in reversed(commit.changes)):
            tables[name] = _changed(tables[name], after, before)
        return tables

    def shows_all(self, count):
        return all(xid > count for xid in self.unseen)

    def _new_table(self, name, *, keyed):
        table = super()._new_table(name, keyed=keyed)
        columns = *table.columns[:KEPT], replace(table.columns[KEPT], type=type_of("text"))
        return replace(table, columns=columns, engine=POSTGRESQL_ENGINE)

    def _row(self, table, key):
        row = super()._row(table, key)
        return *row[:KEPT], f"large {row[KEPT]}", *row[KEPT + 1 :]

    def commit_rows(self):
        random, tables, changes = self._random, dict(self.tables), []
        changed = (change for commit in self.unseen.values() for change in commit.changes)
        locked = {(name, row[0]) for name, *rows in changed for row in rows if row}
        for name in random.choices(sorted(tables), k=random.randint(1, 5)):
            if keys := [key for key in KEYS if (name, key) not in locked]:
                before, after = self._draw_change(tables[name], keys)
                tables[name] = _changed(tables[name], before, after)
                changes.append((name, before, after))
        commit, xid = Commit("rows", changes, large=random.random() < 0.1), len(self.log) + 1
        if seconds := random.choice([0, 0, 0.001, 0.05, 0.3]):
            self.unseen[xid] = commit
            self.scheduler.start(lambda: self._show(xid, seconds), "standby")
        self._commit(commit, tables, shown_after=0)

    def _draw_change(self, contents, keys):
        random, table = self._random, contents.table
        key, taken = random.choice(keys), {row[0] for row in contents.rows}
        before = next((row for row in contents.rows if row[0] == key), None)
        if before is None or not (table.key or random.random() < 0.6):
            return None, before or self._row(table, key)  # a table with no key gets equal rows
        [kind] = random.choices(["update", "move", "replace", "delete"], [4, 3, 1, 2])
        if kind == "delete":
            return before, None
        if kind != "update":
            key = random.choice([key, *(each for each in keys if each not in taken)])
        return before, self._row(table, key) if kind == "replace" else (key, next(self._numbers), *before[KEPT:])

    def _show(self, xid, seconds):
        self.scheduler.sleep(seconds)
        del self.unseen[xid]
        self.changed.wake()

    def run_statement(self):
        self.changed.until(lambda: not self.unseen)  # it needs their locks
        return super().run_statement()


def _changed(contents, before, after):
    rows = list(contents.rows)
    if before:
        rows.remove(before)
    return Contents(contents.table, (*rows, after) if after else tuple(rows))
