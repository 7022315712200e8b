"""Two writers on the public interface: one with the abilities of a SQL server, and one with only the core."""

from contextlib import contextmanager
from dataclasses import replace

from simulation import world
from tailrace_writers import api


class PlainWriter(api.Writer):
    """Its writes are durable at once, and its position is kept in Kafka."""

    keyless = True

    def __init__(self, url, options, owner):
        super().__init__(url, options, owner)
        self.database = world.current.target
        self.process = self.database.scheduler.process
        self.ended = False

    def start(self):
        self.database.starts[self.process] = self.database.scheduler.now

    @property
    def began(self):
        return self.database.starts[self.process]

    def call(self):
        if self.database.scheduler.call() or self.ended:
            self.close()
            raise api.Unavailable("target", "the connection was lost")

    @contextmanager
    def statement(self):
        """The connection can be lost before the server has the statement, or before its answer comes."""
        self.call()
        yield self.database
        self.call()

    def exists(self, name):
        return name in self.database.tables

    def create(self, name, table, options):
        with self.statement() as database:
            database.create(name, table)

    def write(self, changes):
        with self.statement() as database:
            table = database.open(changes.name)
            if table.fenced_at > self.began:
                raise api.Unavailable("target", "a later writer has fenced the table")
            table.apply(changes.deletes.keys(), changes.upserts.tuples())
            table.last_seq = max(table.last_seq, *changes.deletes.seqs, *changes.upserts.seqs)

    def last_seq(self, name):
        with self.statement() as database:
            table = database.open(name)
            table.fenced_at = max(table.fenced_at, self.began)
            return table.last_seq

    def read(self, name, table, keys):
        with self.statement() as database:
            found = self._as_written(database.open(name))
            there = found.comparable[0]
            if not all(column.name in there for column in table.columns):
                raise api.Missing("target", f"a column of {name} is gone")
            return [tuple(row[there.index(c.name)] for c in table.columns) for row in found.rows if row[:1] in keys]

    def _as_written(self, table):
        return table

    def alter(self, name, old, new, options):
        with self.statement() as database:
            database.open(name).alter(old, new)
        return True

    def rename(self, old, new):
        with self.statement() as database:
            database.rename([(old, new)])

    def truncate(self, name):
        with self.statement() as database:
            database.open(name).rows = []

    def drop(self, name):
        with self.statement() as database:
            database.tables.pop(name, None)

    def close(self):
        self.ended = True
        self.database.unlocked.wake()


class TransactionalWriter(PlainWriter, api.Fencing, api.Stamping):
    def __init__(self, url, options, owner):
        super().__init__(url, options, owner)
        self.store = self
        self.discard()

    def begin(self, *, two_phase=False):
        self.discard()

    def discard(self):
        self._writes, self._entries = [], {}

    @contextmanager
    def savepoint(self):
        yield  # a write that fails has changed nothing

    def write(self, changes):
        self.call()
        self._writes.append((self.database.open(changes.name), changes.deletes.keys(), changes.upserts.tuples()))

    def _as_written(self, table):
        """A session sees its own writes before they are committed."""
        own = replace(table)
        for written, deletes, upserts in self._writes:
            if written is table:
                own.apply(deletes, upserts)
        return own

    def prepare(self):
        pass

    def load(self, prefix):
        self.call()
        return {key: entry for key, entry in self.database.entries.items() if key.startswith(prefix)}

    def put(self, key, entry):
        self._entries[key] = entry

    def commit(self, entries):
        with self.statement() as database:
            entries = self._entries | dict(entries)
            if any(database.entries.get(key, [0])[0] != entry.expected for key, entry in entries.items()):
                raise api.Fenced("target", "another writer has taken over")
            for table, deletes, upserts in self._writes:
                table.apply(deletes, upserts)
            for key, (body, revision, _) in entries.items():
                database.entries[key] = api.Stored(revision, body)
                if body is None:
                    del database.entries[key]
            self.discard()
            database.on_commit()

    def label_session(self, label):
        self.database.sessions[label] = self

    def end_session(self, label):
        """Half the time the server does not allow it, so that the fences must hold by themselves."""
        if self.has_session(label) and self.database.scheduler.random.random() < 0.5:
            self.database.sessions[label].close()

    def has_session(self, label):
        return _is_open(self.database.sessions.get(label))

    @contextmanager
    def lock(self, name, seconds):
        locks = self.database.locks
        if not self.database.unlocked.until(lambda: locks.get(name) is self or not _is_open(locks.get(name)), seconds):
            raise api.Blocked("target", f"another writer is still at work on {name}")
        earlier, locks[name] = locks.get(name), self
        try:
            yield
        finally:
            if locks[name] is self and earlier is not self:
                locks[name] = None
                self.database.unlocked.wake()

    @property
    def stamped_tables(self):
        return StampedTables(self)


def _is_open(session):
    return bool(session and not session.ended and not session.process.dead)


class StampedTables:
    def __init__(self, writer):
        self._writer = writer

    @contextmanager
    def _change(self):
        database = self._writer.database
        seconds, database.slow_seconds = database.slow_seconds, 0
        if seconds:
            database.scheduler.sleep(seconds)
        with self._writer.statement():
            yield database

    def stamp(self, name):
        found = self._writer.database.tables.get(name)
        return found.stamp if found else None

    def create(self, name, table, stamp):
        with self._change() as database:
            database.create(name, table, stamp)

    def alter(self, name, old, new, stamp, *, adopted=False):
        with self._change() as database:
            database.open(name).alter(old, new)
            database.tables[name].stamp = stamp

    def rename(self, moves):
        with self._change() as database:
            database.rename(moves)

    def swap(self, shadow, name, old, new, stamp):
        with self._change() as database:
            database.open(name)
            database.tables[name] = database.open(shadow)
            del database.tables[shadow]

    def additions(self, name, table):
        return []

    def truncate(self, name):
        self._writer.truncate(name)

    def drop(self, name):
        self._writer.drop(name)

    def drop_schema(self, schema):
        pass
