"""One connection's transactions, stored entries and locks, and the proof that its process is no zombie."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import sha256

from tailrace.crash_points import Point, reach
from tailrace.errors import Blocked, Fenced, TailraceError
from tailrace.model.table import TableName
from tailrace.runtime import clock, threads
from tailrace_writers.api.abilities import Fencing, Transactional
from tailrace_writers.api.store import Entry, Store, Stored
from tailrace_writers.api.writer import BaseWriter
from tailrace_writers.connection.intents import StoredIntents
from tailrace_writers.connection.kafka_store import KafkaStore
from tailrace_writers.connection.late_writes import ask_for_copies
from tailrace_writers.connection.memory_store import MemoryStore
from tailrace_writers.sql.state import new_revision

STAMPS = "stamp/"
TRUSTED_SECONDS = 2.0  # after a commit; well within a lease, so no standby has taken over

_locks: dict[tuple[int, str, str], threads.Lock] = {}  # without `Fencing`, one process has all the channels


class Session:
    def __init__(self, writer: BaseWriter, store: Store) -> None:
        self.writer = writer
        self._transactions = writer if isinstance(writer, Transactional) else None
        self._store = store
        writer.intents = StoredIntents(store)
        self._staged: dict[str, Entry] = {}
        self._written = False  # whether rows were written since the last commit
        self._proved = -TRUSTED_SECONDS  # when the last commit began
        self._unflushed: set[TableName] = set()
        self._late: set[TableName] = set()  # tables written so long after that commit that a successor may be ahead
        self.awaited = False  # somebody may be waiting for the next commit

    @property
    def keeps_state(self) -> bool:
        """Whether the entries are stored in the target itself, and commit with the rows."""
        return self._store is self.writer.store

    @property
    def remembers(self) -> bool:
        """Whether stored entries can be read.

        They cannot if they are in a private Kafka, which `check` does not start.
        """
        return not isinstance(self._store, MemoryStore)

    def close(self) -> None:
        try:
            self.writer.close()
        finally:
            if not self.keeps_state and isinstance(self._store, KafkaStore):
                self._store.close()

    def prepare(self) -> None:
        self._store.prepare()
        self.writer.start()

    def load(self, prefix: str = "") -> dict[str, Stored]:
        return {key: entry for key, entry in self._store.load(prefix).items() if not key.startswith(STAMPS)}

    def store(self, key: str, body: str | None, expected: int) -> int:
        """Compare and set, and return the new revision. None deletes, and `expected` is 0 for a new entry.

        Fenced is raised for a mismatch, by the commit at the latest.
        """
        entry = Entry(body, new_revision(), self._staged[key].expected if key in self._staged else expected)
        if self._transactions:
            self._transactions.put(key, entry)
        else:
            self._staged[key] = entry
        return entry.revision

    def store_ahead(self, bodies: Mapping[str, str]) -> dict[str, int]:
        """Commit new entries at once, before the rows and the position, and return their revisions."""
        self._commit(entries := {key: Entry(body, new_revision(), 0) for key, body in bodies.items()})
        return {key: entry.revision for key, entry in entries.items()}

    def begin(self, *, two_phase: bool = False) -> None:
        self._staged = {}
        if self._transactions:
            self._transactions.begin(two_phase=two_phase)

    def commit(self) -> None:
        staged, self._staged = self._staged, {}
        if self.writer.ahead or self._written:
            self.prove(within=0 if self.writer.ahead else TRUSTED_SECONDS)
        with self.timed():
            self.writer.flush()
        self._unflushed.clear()
        if self.awaited:
            self.writer.reveal()
            self.awaited = False
        if self._written:
            reach(Point.WRITER_AFTER_FLUSH)
        self._written = False
        if staged or self.keeps_state:
            self._commit(staged)

    def _commit(self, entries: Mapping[str, Entry]) -> None:
        began = clock.monotonic()
        try:
            self._store.commit(entries)
        except Fenced:
            late, self._late = self._late, set()
            if late and isinstance(self._store, KafkaStore) and self._store.replaced:
                keys, then, now = list(map(_stamp_key, late)), self._store.load(STAMPS), self._store.read_afresh()
                pairs = [(then[key].body, now[key].body if key in now else "") for key in keys if key in then]
                ask_for_copies(self._store.kafka, self.writer.owner, pairs)
            raise
        self._proved, self._late = began, set()

    @contextmanager
    def timed(self, *names: TableName) -> Iterator[None]:
        """Time a write to these tables, or a flush. One that fails late may have done part of its work."""
        self._unflushed.update(names)
        try:
            yield
        except TailraceError:
            if self._note_lateness():
                self.prove()
            raise
        self._note_lateness()

    def _note_lateness(self) -> bool:
        overdue = clock.monotonic() - self._proved - TRUSTED_SECONDS
        if self._unflushed and not self.keeps_state and overdue > self.writer.harmless_seconds:
            self._late |= self._unflushed
        return bool(self._late)

    def prove(self, *, within: float = 0) -> None:
        """Prove that we are no zombie by an empty commit, unless the last commit was less than `within` seconds ago.

        Call it before anything that cannot be rolled back.
        """
        if not self.keeps_state and clock.monotonic() - self._proved >= within:
            self._commit({f"{STAMPS}none": Entry(None, new_revision(), 0)})

    def begin_writing(self) -> None:
        self.prove(within=TRUSTED_SECONDS)
        self._written = True

    def rollback(self) -> None:
        self._staged = {}
        self._unflushed.clear()
        self.writer.discard()

    def savepoint(self) -> AbstractContextManager[None]:
        """Return a savepoint.

        Without transactions none is needed: a repeated write overwrites what a refused one left.
        """
        return self._transactions.savepoint() if self._transactions else nullcontext()

    def exclusive(self, name: str, seconds: float) -> AbstractContextManager[None]:
        """Take a lock that keeps other connections of this target out. Raise Blocked after `seconds`."""
        return self.writer.lock(name, seconds) if isinstance(self.writer, Fencing) else self._lock(name, seconds)

    @contextmanager
    def _lock(self, name: str, seconds: float) -> Iterator[None]:
        lock = _locks.setdefault((threads.getpid(), self.writer.owner, name), threads.Lock())
        if not lock.acquire(timeout=seconds):
            raise Blocked("target", "a schema change is running in the target")
        try:
            yield
        finally:
            lock.release()

    def label(self, label: str) -> None:
        """Label this connection, so that a successor can end it."""
        if isinstance(self.writer, Fencing):
            self.writer.label_session(label)

    def stamp_in_store(self, name: TableName) -> str | None:
        """Return the table's stamp from the store. It counts only while the table exists."""
        if not self.writer.exists(name):
            return None
        return found.body if (found := self.stored_stamp(name)) else ""

    def stored_stamp(self, name: TableName) -> Stored | None:
        return self._store.load(key := _stamp_key(name)).get(key)

    def set_stamps(self, stamps: Mapping[TableName, str | None]) -> None:
        """Store the stamps of tables that cannot carry their own, and commit."""
        if self._transactions:
            self.begin()
        for name, stamp in stamps.items():
            if (found := self.stored_stamp(name)) or stamp is not None:
                self.store(_stamp_key(name), stamp, found.revision if found else 0)
        self.commit()


def _stamp_key(name: TableName) -> str:
    return STAMPS + sha256("\0".join(name).encode()).hexdigest()[:32]
