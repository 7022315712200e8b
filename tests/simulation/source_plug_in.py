"""The source for `memory://` URLs. It is an outside plug-in like any other, and uses capture's own copies."""

from dataclasses import replace

from simulation import world
from tailrace.errors import Blocked, Missing, Unavailable
from tailrace.model.position import LogPosition
from tailrace.runtime import clock
from tailrace.wire import values
from tailrace.wire.events import Op
from tailrace_capture.copying.copier import Copier
from tailrace_capture.copying.reader import Passed, Snapshot
from tailrace_capture.dialect import Dialect
from tailrace_capture.kernel.events import Change, Events, encode_source
from tailrace_capture.source import Log, LogWatcher, Source
from tailrace_capture.state.checkpoint import Progress, new_pipeline_id

FILE = "log.1"


def _call(database):
    if database.scheduler.call():
        raise Unavailable("source", "the connection was lost")


def _cells(table, row):
    return row and [values.encode([column], [value]) for column, value in zip(table.columns, row, strict=True)]


def _source(offset):
    return encode_source("", clock.time_ns() // 1000, FILE, offset)


class MemorySource(Source):
    def open(self, startup, resources):
        return MemoryLog(world.current.source, startup, resources)

    def check(self, *, first):
        raise NotImplementedError("the simulation runs no commands")

    verifier = check


class MemoryLog(Log):
    dialect = Dialect({}, collation=None, columns_in=lambda _: [])
    servers = ("source",)
    lag = 0.0

    def __init__(self, database, startup, resources):
        self._database, self._resources, self._is_new = database, resources, not startup.resumed
        end = LogPosition(FILE, len(database.log))
        self.progress = startup.resumed.progress if startup.resumed else Progress(new_pipeline_id(), "source", end)

    def start(self, parts):
        database, self._tables, self._publisher, self._inbox = (
            self._database,
            parts.tables,
            parts.publisher,
            parts.inbox,
        )
        for name, contents in database.states[self.position.offset].items() if self._is_new else ():
            self._tables.define(self._tables.track(name), contents.table)
        self._tables.refresh()
        self._copier = Copier(parts, self, self._reader, self._resources)
        self._copier.resume()
        database.listeners.append(parts.inbox.wake)
        self._resources.callback(database.listeners.remove, parts.inbox.wake)

    def _reader(self):
        return MemoryReader(self._database)

    @property
    def position(self):
        return self.progress.position

    def passed(self):
        return Passed(self.position, lambda: 0)

    def source_here(self):
        return _source(self.position.offset)

    def read(self):
        log = self._database.log
        if self.position.offset == len(log):
            self._inbox.wait(max(1e-4, min(self._publisher.due_in(), 0.05 if self._tables.unsettled else 0.5)))
        if unread := len(log) - self.position.offset:
            _call(self._database)
            for _ in range(self._database.scheduler.random.randint(1, unread)):
                commit, offset = log[self.position.offset], self.position.offset
                self._publish_rows(commit) if commit.kind == "rows" else self._follow(commit, offset + 1)
                self.progress.position = LogPosition(FILE, offset + 1)

    def _publish_rows(self, commit):
        events = Events()
        if commit.large:
            self._publisher.publish()
        for name, before, after in commit.changes:
            if commit.large and len(events):
                self._copier.publish(events)
                self._publisher.publish(provisional=True)
                events = Events()
            events.extend(self._events(commit, self._tables.lookup(*name), before, after))
        self._copier.publish(events)

    def _events(self, commit, codec, before, after):
        table, events = codec.definition.table, Events()
        old, new = _cells(table, before), _cells(table, after)
        if commit.partial and old and new and table.key:
            old, new = ([*row[:known], *[None] * (len(row) - known)] for row, known in ((old, 1), (new, 2)))
        op = Op.UPDATE if old and new else Op.INSERT if new else Op.DELETE
        events.append(codec, Change(codec.definition.table_id, op, old, new, self.source_here()))
        return events

    def _follow(self, commit, offset):
        tables, (name, *_) = self._tables, commit.names
        tracked, after = tables.by_name.get(name), self._database.states[offset].get(name)
        match commit.kind:
            case "create":
                tables.define(tracked := tables.track(name), after.table)
                tables.skip_copy(tracked)
            case "add" | "remove" | "rewrite":
                tables.alter(tracked, after.table, "it was rewritten" if commit.kind == "rewrite" else "")
            case "unlogged":
                tables.want_copy(tracked, "a statement was logged without its rows")
            case "truncate":
                tables.truncate(tracked)
            case "drop":
                tables.drop(tracked)
            case _:
                moves = {tables.by_name[old]: new for old, new in commit.names.items()}
                tables.rename(moves, lambda table, new: replace(table, name=new))
        tables.refresh()

    def tend(self):
        self._copier.step(between_transactions=True)

    def obey(self, request):
        self._copier.obey(request)

    def watcher(self):
        return MemoryWatcher(self._database)

    def has_reached(self, end):
        return self.position.reached(end)

    def is_checked(self, seq):
        return True

    def describe(self, tracked):
        return self._copier.describe(tracked)


class MemoryWatcher(LogWatcher):
    def __init__(self, database):
        self._database = database

    def end(self):
        return MemoryReader(self._database).position()


class MemoryReader:
    def __init__(self, database):
        self._database = database
        self._snapshot = None

    def can_walk(self, table):
        return bool(table.key)

    def has_snapshots(self, table):
        return True

    def spell_key(self, codec, key):
        return [str(values.decode(codec.definition.table.columns[0], key))]

    def shown_query(self, table):
        return f"SELECT ... FROM {table.name}"

    def await_visible(self, passed, seconds=5):
        if not self._database.changed.until(lambda: self._database.shows_all(passed.position.offset), seconds):
            raise Blocked("source", "a commit has yet to end")

    def position(self):
        _call(self._database)
        return LogPosition(FILE, len(self._database.log))

    def estimate_rows(self, tables):
        return [0] * len(tables)

    def has_null_key(self, table, condition):
        return False

    def last_key(self, table, keys, within=None):
        rows = self._select(table, within)
        return [str(rows[-1][0])] if rows and (not within or len(rows) == within.most) else None

    def rows(self, query, *, deadline=True):
        events, table, key = Events(), query.table, None
        for row in self._select(table, query.range):
            key = query.codec.key(cells := _cells(table, row))
            if query.keys is None or key in query.keys:
                change = Change(query.codec.definition.table_id, Op.COPY, None, cells, query.source)
                events.append(query.codec, change, query.copy)
        yield events, key

    def begin_snapshot(self, table, *, lock):
        self._snapshot = self._database.snapshot()
        return Snapshot(self.position())

    def close(self):
        self._snapshot = None

    def _select(self, table, within):
        """By names, as SQL would: the table may be another, or have other columns, than capture believes."""
        _call(self._database)
        found = self._snapshot or self._database.snapshot()
        there = found[table.name].comparable[0] if table.name in found else []
        if not all(column.name in there for column in table.columns):
            raise Missing("source", f"{table.name} or one of its columns is gone")
        rows = sorted(tuple(row[there.index(c.name)] for c in table.columns) for row in found[table.name].rows)
        if within:
            low = int(within.low[0]) if within.low else -1
            return [row for row in rows if low < row[0] <= int(within.high[0])][: within.most]
        return rows
