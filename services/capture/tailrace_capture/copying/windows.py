"""Watermark windows: what the stream did to a table while some of it was being read."""

from collections import defaultdict
from dataclasses import dataclass, field

from tailrace_capture.copying.reader import Passed
from tailrace_capture.kernel.events import Events

MOST_KEYS = 200_000


@dataclass(eq=False)
class Window:
    """A window opens before its read.

    Once the stream has passed the high watermark, the rows that were read are valid, except those whose keys are in
    `touched`.
    """

    table_id: int
    opened: Passed
    records_keys: bool
    touched: set[bytes] = field(default_factory=set)
    sparse: set[bytes] = field(default_factory=set)  # those of them whose events left out unchanged columns
    void: bool = False  # the read is unusable, because of DDL or too many touched keys
    disturbed: Passed | None = None  # the last cascade that may have reached the table


class Windows:
    def __init__(self) -> None:
        self._open: defaultdict[int, set[Window]] = defaultdict(set)

    def open(self, table_id: int, passed: Passed, *, keys: bool) -> Window:
        window = Window(table_id, passed, keys)
        self._open[table_id].add(window)
        return window

    def close(self, window: Window) -> None:
        self._open[window.table_id].discard(window)
        if not self._open[window.table_id]:
            del self._open[window.table_id]

    def record(self, events: Events) -> None:
        for table_id in self._open and self._open.keys() & events.tables():
            keys = events.keys(table_id)
            for window in (window for window in self._open[table_id] if window.records_keys):
                window.touched.update(keys)
                if len(window.touched) > MOST_KEYS:
                    window.void = True
                    window.touched.clear()

    def note_sparse(self, table_id: int, key: bytes) -> None:
        for window in self._open.get(table_id, ()):
            if key in window.touched:
                window.sparse.add(key)

    def void(self, table_id: int) -> None:
        for window in self._open.get(table_id, ()):
            window.void = True

    def disturb(self, table_id: int, passed: Passed) -> None:
        for window in self._open.get(table_id, ()):
            window.disturbed = passed
