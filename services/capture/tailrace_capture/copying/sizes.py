"""Estimates tables before their copies begin: a large one gets its indexes afterwards, and small ones go together."""

from itertools import islice

from tailrace.runtime import clock
from tailrace_capture.copying.pool import ReaderPool
from tailrace_capture.copying.reader import Reader
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.states import TableStates

LARGE_ROWS = 50_000
FEW_TABLES = 4
MOST_TABLES = 100  # in one estimate
PATIENCE_SECONDS = 2.0


class Sizes:
    """Estimates many tables at once, on a reader thread."""

    def __init__(self, tables: TableStates, readers: ReaderPool[Reader]) -> None:
        self._tables = tables
        self._readers = readers
        self._rows: dict[Tracked, int | None] = {}  # each serves one copy
        self._asked_at: float | None = None

    def is_awaited(self, tracked: Tracked) -> bool:
        """Whether the table's copy should wait for its estimate, which this asks for."""
        if tracked in self._rows or not self._matters(tracked):
            return False
        if self._asked_at is None:
            self._ask(tracked)
        return clock.monotonic() < (self._asked_at or 0) + PATIENCE_SECONDS

    def take(self, tracked: Tracked) -> int | None:
        """Return the estimate, or None if it was not needed, has failed or is late."""
        return self._rows.pop(tracked, None)

    def _matters(self, tracked: Tracked) -> bool:
        if not (tracked.wanted and tracked.defined):
            return False
        return len(self._tables.unsettled) > FEW_TABLES or bool(self._tables.table(tracked).deferrable_indexes)

    def _ask(self, first: Tracked) -> None:
        self._rows = {each: rows for each, rows in self._rows.items() if each.wanted}
        others = (t for t in self._tables.unsettled if t is not first and t not in self._rows and self._matters(t))
        batch = [first, *islice(others, MOST_TABLES - 1)]
        tables = [self._tables.table(each) for each in batch]

        def note(estimates: list[int]) -> None:
            self._asked_at, found = None, dict(zip(batch, estimates, strict=False))
            self._rows |= {tracked: found.get(tracked) for tracked in batch if tracked.wanted}

        self._asked_at = clock.monotonic()
        self._readers.submit(lambda reader: reader.estimate_rows(tables), note, lambda _: note([]))
