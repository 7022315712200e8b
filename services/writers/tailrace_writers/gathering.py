"""Lets a lane that is far behind on updates and deletes fold more of them before it writes.

Rows are written in key order, so the more there are, the more share each page that the target has to read and write back.
Inserts mostly come in key order anyway, and would only leave the target idle while they were gathered.
"""

GATHER_BYTES = 48 << 20  # for all of a process's lanes
BACKLOG_BYTES = 4 << 20  # less may be only a moment's changes
WRITE_SECONDS = 5.0  # at the pace of the last large write, since locks are held and readers wait for as long


class Gathering:
    def __init__(self, gathered: dict[int, int], channel: int) -> None:
        """`gathered` has each channel's bytes, and is shared by the lanes."""
        self._gathered = gathered
        self._channel = channel
        self._most = 0.0
        self._rows = self._rewrites = 0
        self.clear()

    def add(self, size: int, rows: int, rewrites: int) -> None:
        self._gathered[self._channel] += size
        self._rows += rows
        self._rewrites += rewrites

    @property
    def has_room(self) -> bool:
        size = self._gathered[self._channel]
        worthwhile = size > BACKLOG_BYTES and 2 * self._rewrites > self._rows
        return worthwhile and size < self._most and sum(list(self._gathered.values())) < GATHER_BYTES

    def note_written(self, seconds: float) -> None:
        if (size := self._gathered[self._channel]) > BACKLOG_BYTES:
            self._most = size * WRITE_SECONDS / max(seconds, 0.001)
        self.clear()

    def clear(self) -> None:
        self._gathered[self._channel] = self._rows = self._rewrites = 0
