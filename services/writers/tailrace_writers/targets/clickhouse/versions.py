"""Numbers the writes to a target, so that ClickHouse keeps the row that was written last by the rightful writer.

A seq cannot do that: a repair or a retried dead letter must replace a row of the same or a higher seq, and seqs start
again with a new pipeline id. So a writer leases a range of versions by an intent, above every earlier range. A zombie
cannot lease another, and all that it still writes is below its successor's rows.
"""

from collections import defaultdict

from tailrace.runtime import threads
from tailrace_writers.api import Intents, TableName

HIGHEST = 1 << 62  # no writer gets this far, so a row with a higher version is somebody else's
_LEASE = 1 << 32
_INTENT = "clickhouse/1/versions"


class Versions:
    """All connections of a process share one, since a table can move from one to another."""

    def __init__(self) -> None:
        self.next = 0
        self._end = 0
        self._lock = threads.Lock()
        self.reached: dict[TableName, int] = {}  # each data table's highest seq, until the changes have passed it
        self.fenced: set[TableName] = set()  # the data tables that no earlier insert can still reach
        self.turns: defaultdict[TableName, threads.Lock] = defaultdict(threads.Lock)

    def take(self, intents: Intents, above: int = 0) -> int:
        """Return a new version above that one. The version that follows it is the caller's too."""
        with self._lock:
            version = max(self.next, above + 1)
            if version + 2 > self._end:
                version = max(version, int(intents.all().get(_INTENT, 0)))
                intents.record(_INTENT, str(version + _LEASE))
                self._end = version + _LEASE
            self.next = version + 2
            return version

    def renew(self, intents: Intents) -> None:
        """Lease a new range. This raises Fenced in a zombie."""
        self.take(intents, self._end)


_current: dict[tuple[int, str, str], Versions] = {}


def versions_of(url: str, owner: str, *, anew: bool = False) -> Versions:
    key = threads.getpid(), url, owner
    if anew:
        _current[key] = Versions()
    return _current.setdefault(key, Versions())
