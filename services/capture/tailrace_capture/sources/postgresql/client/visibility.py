"""Tells when a read would see what the stream has passed. A commit that waits for a standby is streamed, but unseen."""

import time
from array import array
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tailrace.errors import Blocked
from tailrace.model.position import LogPosition
from tailrace_capture.sources.postgresql.client.connection import Connection

_XIDS = 1 << 32
# A transaction keeps its locks until it is visible. Its id outlives a PREPARE, which its session does not.
_WRITERS = """
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
SELECT written.relation, own.transactionid FROM locks written JOIN locks own USING (virtualtransaction)
WHERE written.locktype = 'relation' AND written.mode = 'RowExclusiveLock' AND own.locktype = 'transactionid'
    AND own.mode = 'ExclusiveLock'
    AND written.database = (SELECT oid FROM pg_database WHERE datname = current_database())"""


@dataclass(frozen=True)
class Seen:
    """A snapshot, in the stream's 32-bit transaction ids."""

    following: int  # the first id that had not ended
    running: frozenset[int]

    @classmethod
    def parse(cls, text: str) -> "Seen":
        _, following, running = text.split(":")
        return cls(int(following) % _XIDS, frozenset(int(xid) % _XIDS for xid in running.split(",") if xid))

    @classmethod
    def now(cls, connection: Connection) -> "Seen":
        return cls.parse(connection.value("SELECT pg_current_snapshot()"))

    def shows(self, xid: int) -> bool:
        """Whether it shows that committed transaction."""
        return (xid - self.following) % _XIDS >= _XIDS // 2 and xid not in self.running


class Writers:
    """The transactions that were writing to each relation at some moment, until they have ended."""

    def __init__(self) -> None:
        self._open: dict[int, set[int]] = {}

    def note(self, connection: Connection, oids: Collection[int] | None = None) -> None:
        """Note who is writing to these relations now, or to any."""
        self._open |= {oid: xids for oid, xids in _writers(connection).items() if oids is None or oid in oids}

    def await_end(self, connection: Connection, oids: Iterable[int], seconds: float) -> dict[int, set[int]]:
        """Wait for the noted writers of these relations, and return those that remain after that long."""
        deadline, noted = time.monotonic() + seconds, {oid: xids for oid in oids if (xids := self._open.get(oid))}
        while noted:
            now = _writers(connection)
            self._open |= (noted := {oid: xids & now.get(oid, set()) for oid, xids in noted.items()})
            noted = {oid: xids for oid, xids in noted.items() if xids}
            if time.monotonic() > deadline:
                break
            time.sleep(0.02 * bool(noted))
        return noted


def _writers(connection: Connection) -> dict[int, set[int]]:
    found: dict[int, set[int]] = {}
    for oid, xid in connection.query(_WRITERS):
        found.setdefault(int(oid), set()).add(int(xid))
    return found


def waiting_for(xids: Collection[int]) -> Blocked:
    cause = f"waiting for the end of transaction {min(xids)}, which was already writing to it"
    return Blocked("source", cause, "find it in pg_stat_activity or pg_prepared_xacts, and end it")


class Visibility:
    """The loop's thread adds the transactions that the stream passes, and any thread may wait for them."""

    def __init__(self) -> None:
        self.at_start = Writers()  # an earlier process may have passed their commits
        self._passed: deque[_Run] = deque()

    def add(self, position: LogPosition, xids: "array[int]") -> None:
        while self._passed and not self._passed[0].xids:
            self._passed.popleft()
        if xids:
            self._passed.append(_Run(position, xids))

    def wait(self, connection: Connection, position: LogPosition, seconds: float) -> None:
        deadline, runs = time.monotonic() + seconds, self._passed.copy()
        while runs := deque(run for run in runs if run.xids and position.reached(run.position)):
            seen = Seen.now(connection)
            for run in runs:
                run.xids = [xid for xid in run.xids if not seen.shows(xid)]
            if any(run.xids for run in runs):
                if time.monotonic() > deadline:
                    cause = "a commit that is in the log is still not visible, as when it waits for a standby"
                    raise Blocked("source", cause, "check the standbys that synchronous_standby_names lists")
                time.sleep(0.005)


@dataclass
class _Run:
    position: LogPosition  # after the last of them
    xids: Collection[int]  # those that have yet to be seen
