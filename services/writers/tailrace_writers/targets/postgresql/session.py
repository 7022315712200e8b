"""A PostgreSQL target's transactions and locks."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

from tailrace.errors import Blocked, Refused, TailraceError
from tailrace.net.urls import Address
from tailrace_writers.sql.state import IDLE_SECONDS, LOCK_SECONDS, branch_prefix, new_branch
from tailrace_writers.sql.writer import SQLWriter
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.names import literal
from tailrace_writers.targets.postgresql.schema.marking import PostgreSQLMarking

_IN_DOUBT = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1)"
_HOLDERS = (
    "FROM pg_locks JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory'"
    " AND granted AND datname = current_database() AND (classid::bigint << 32 | objid::bigint) = $1"
)


class Session(SQLWriter, PostgreSQLMarking):
    def __init__(self, url: str, options: Any, owner: str) -> None:
        super().__init__(url, options, owner)
        self._connection = Connection(Address.parse(url))
        self._prepared = ""
        self._locks = 0

    def begin(self, *, two_phase: bool = False) -> None:
        self._connection.run("BEGIN")

    def commit_transaction(self) -> None:
        if name := self._prepared:
            self._prepared = ""
            self.settle(name, commit=True)
        else:
            self._connection.commit()

    def discard(self) -> None:
        self._connection.rollback()

    def prepare_commit(self) -> str:
        name = new_branch(self.owner)
        self._connection.commit(f"PREPARE TRANSACTION '{name}'")
        self._prepared = name
        return name

    def in_doubt(self) -> list[str]:
        return [name for (name,) in self._connection.rows(_IN_DOUBT, branch_prefix(self.owner))]

    def settle(self, name: str, *, commit: bool) -> None:
        self._connection.run(f"{'COMMIT' if commit else 'ROLLBACK'} PREPARED {literal(name)}")

    def two_phase_problems(self, channels: int) -> list[TailraceError]:
        if (most := int(self._connection.value("SHOW max_prepared_transactions"))) >= channels:
            return []
        remedy = f"ALTER SYSTEM SET max_prepared_transactions = {max(2 * channels, 16)}; and restart the server"
        return [TailraceError("target", f"max_prepared_transactions is {most}, and each channel needs one", remedy)]

    def label_session(self, label: str) -> None:
        with suppress(Blocked):
            self._connection.run(f"SELECT pg_advisory_lock({self._lock(label)})")

    def end_session(self, label: str) -> None:
        with suppress(Refused):  # the session is another user's
            self._connection.run(f"SELECT pg_terminate_backend(pid) {_HOLDERS}", self._lock(label))

    def has_session(self, label: str) -> bool:
        return bool(self._connection.rows(f"SELECT {_HOLDERS}", self._lock(label)))

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[None]:
        connection, lock = self._connection, self._lock(name)
        times_out = connection.version >= 14 and not self._locks  # so that a frozen writer cannot keep the lock
        try:
            with connection.transaction():
                connection.run(f"SET LOCAL lock_timeout = {max(1, round(seconds * 1000))}")
                connection.run(f"SELECT pg_advisory_lock({lock}); SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
        except Blocked:
            raise Blocked("target", f"another writer is still at work on {name}") from None
        self._locks += 1
        try:
            if times_out:
                connection.run(f"SET idle_session_timeout = '{IDLE_SECONDS}s'")
            yield
        finally:
            self._locks -= 1
            connection.run_when_able(f"SELECT pg_advisory_unlock({lock})" + "; RESET idle_session_timeout" * times_out)

    def _lock(self, name: str) -> int:
        return int.from_bytes(sha256(f"{self.owner}/{name}".encode()).digest()[:7])
