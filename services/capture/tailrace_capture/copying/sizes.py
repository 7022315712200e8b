"""Tells which tables are large before their copies begin, so that a target can build their indexes afterwards."""

from itertools import islice

from tailrace.runtime import clock
from tailrace_capture.copying.pool import ReaderPool
from tailrace_capture.copying.reader import Reader
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.states import TableStates

LARGE_ROWS = 50_000
MOST_TABLES = 100  # in one estimate
PATIENCE_SECONDS = 2.0


class Sizes:
    """Estimates many tables at once, on a reader thread. One whose estimate fails or is late counts as small."""

    def __init__(self, tables: TableStates, readers: ReaderPool[Reader]) -> None:
        self._tables = tables
        self._readers = readers
        self._large: dict[Tracked, bool] = {}  # each serves one copy
        self._asked_at: float | None = None

    def take(self, tracked: Tracked) -> bool | None:
        """Return whether the table is large, or None if its copy should wait for the estimate."""
        if tracked in self._large or not self._matters(tracked):
            return self._large.pop(tracked, False)
        if self._asked_at is None:
            self._ask(tracked)
        return None if clock.monotonic() < (self._asked_at or 0) + PATIENCE_SECONDS else False

    def _matters(self, tracked: Tracked) -> bool:
        return bool(tracked.wanted and tracked.defined and self._tables.table(tracked).deferrable_indexes)

    def _ask(self, first: Tracked) -> None:
        self._large = {each: large for each, large in self._large.items() if each.wanted}
        others = (t for t in self._tables.unsettled if t is not first and t not in self._large and self._matters(t))
        batch = [first, *islice(others, MOST_TABLES - 1)]
        tables = [self._tables.table(each) for each in batch]

        def note(estimates: list[int]) -> None:
            self._asked_at = None
            self._large |= {t: rows >= LARGE_ROWS for t, rows in zip(batch, estimates, strict=True) if t.wanted}

        self._asked_at = clock.monotonic()
        self._readers.submit(lambda reader: reader.estimate_each(tables), note, lambda _: note([0] * len(batch)))
