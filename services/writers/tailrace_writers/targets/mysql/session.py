"""A MySQL target's transactions and locks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

from tailrace.errors import Blocked, Refused, TailraceError, Unavailable
from tailrace.net.urls import Address
from tailrace_writers.sql.state import LOCK_SECONDS, branch_prefix, new_branch
from tailrace_writers.sql.tables import OURS
from tailrace_writers.sql.writer import SQLWriter
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.errors import Rejected
from tailrace_writers.targets.mysql.names import literal
from tailrace_writers.targets.mysql.schema.marking import MySQLMarking

_UNKNOWN_XID, _ROLLED_BACK = 1397, 1402


class Session(SQLWriter, MySQLMarking):
    def __init__(self, url: str, options: Any, owner: str) -> None:
        super().__init__(url, options, owner)
        self._connection = Connection(Address.parse(url))
        self._branch = ""
        self._prepared = False

    def begin(self, *, two_phase: bool = False) -> None:
        if two_phase and self._connection.dialect.tidb:
            raise _no_xa()
        self._branch, self._prepared = new_branch(self.owner) if two_phase else "", False
        self._connection.run(f"XA START '{self._branch}'" if two_phase else "BEGIN")
        self._connection.in_transaction = True

    def commit_transaction(self) -> None:
        self._end("COMMIT", "" if self._prepared else " ONE PHASE")

    def discard(self) -> None:
        self._end("ROLLBACK")

    def _end(self, verb: str, manner: str = "") -> None:
        branch, self._branch = self._branch, ""
        if branch and not self._prepared:
            self._connection.run(f"XA END '{branch}'")
        self._connection.run(f"XA {verb} '{branch}'{manner}" if branch else verb)
        self._connection.in_transaction = False

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self._connection.run("SAVEPOINT attempt")
        try:
            yield
        except Refused:
            self._connection.run("ROLLBACK TO attempt")
            raise

    def prepare_commit(self) -> str:
        self._connection.run(f"XA END '{self._branch}'")
        self._connection.run(f"XA PREPARE '{self._branch}'")
        self._prepared = True
        return self._branch

    def in_doubt(self) -> list[str]:
        if self._connection.dialect.tidb:
            return []
        return [name for *_, name in self._connection.rows("XA RECOVER") if name.startswith(branch_prefix(self.owner))]

    def settle(self, name: str, *, commit: bool) -> None:
        try:
            self._connection.run(f"XA {'COMMIT' if commit else 'ROLLBACK'} {literal(name)}")
        except Rejected as error:
            if error.code == _UNKNOWN_XID:
                raise Unavailable("target", "another session still has a prepared transaction of ours") from None
            if error.code != _ROLLED_BACK:  # the server rolls back one that changed nothing
                raise

    def two_phase_problems(self, channels: int) -> list[TailraceError]:
        if self._connection.dialect.tidb:
            return [_no_xa()]
        try:
            self.in_doubt()
        except Refused:
            user, _, host = self._connection.value("SELECT CURRENT_USER()").rpartition("@")
            grant = f"GRANT XA_RECOVER_ADMIN ON *.* TO {literal(user)}@{literal(host)};"
            return [TailraceError("target", f"{user} cannot list prepared transactions", grant)]
        return []

    def label_session(self, label: str) -> None:
        if self._connection.dialect.tidb:  # TiDB does not tell who holds a lock
            return
        self._connection.init_statement = f"DO GET_LOCK({self._lock(label)}, {LOCK_SECONDS})"
        self._connection.run(self._connection.init_statement)

    def end_session(self, label: str) -> None:
        if self._connection.dialect.tidb:
            return
        if holder := self._connection.value(f"SELECT IS_USED_LOCK({self._lock(label)})"):
            with suppress(Refused):  # the session has just ended, or is another user's
                self._connection.run(f"KILL {int(holder)}")

    def has_session(self, label: str) -> bool:
        tidb = self._connection.dialect.tidb
        return not tidb and bool(self._connection.value(f"SELECT IS_USED_LOCK({self._lock(label)})"))

    @contextmanager
    def lock(self, name: str, seconds: float) -> Iterator[None]:
        lock = self._lock(name)
        if self._connection.value(f"SELECT GET_LOCK({lock}, {math.ceil(seconds)})") != "1":
            raise Blocked("target", f"another writer is still at work on {name}")
        with self._connection.pinned():
            try:
                yield
            finally:
                with suppress(Unavailable):  # the lock went with the connection
                    self._connection.run(f"DO RELEASE_LOCK({lock})")

    def _lock(self, name: str) -> str:
        return literal(f"{OURS}_{sha256(f'{self.owner}/{name}'.encode()).hexdigest()[:40]}")


def _no_xa() -> TailraceError:
    return TailraceError("pipeline file", "TiDB has no XA, so it cannot commit in two phases", "remove `commit`")
