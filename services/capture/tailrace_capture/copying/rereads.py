"""Reads a row from its table when its change was logged in part, and no writer could complete it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from tailrace.errors import TailraceError
from tailrace.model.table import POSTGRESQL_ENGINE, Kind, Table
from tailrace.runtime import clock
from tailrace.runtime.reports import Trouble
from tailrace.wire.events import Op
from tailrace_capture.copying.reader import Query, Selected
from tailrace_capture.copying.watermarked_read import WatermarkedReads
from tailrace_capture.copying.windows import Window
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Change, Events, Row
from tailrace_capture.state.checkpoint import Progress, Tracked
from tailrace_capture.tables.tracker import TableTracker

MOST_KEY_BYTES = 150_000  # for a table: its pending keys are stored in one message
KEYS_PER_READ = 1000


@dataclass
class _Read:
    """A running read.

    `overlays` holds each key's partial changes since the read began. They are applied to the row that was read, so that
    a row which changes constantly is still published.
    """

    overlays: dict[bytes, list[Row]] = field(default_factory=dict)
    began: int = 0  # the seq when the read began
    unsure: set[bytes] = field(default_factory=set)  # an overlay may hide a change, so these are read once more


class Rereads:
    def __init__(
        self, tables: TableTracker, reads: WatermarkedReads, progress: Progress, emit: Callable[[Events], None]
    ) -> None:
        self.delays: dict[Tracked, Trouble] = {}
        self._tables = tables
        self._reads = reads
        self._progress = progress
        self._emit = emit
        self._watched = {table.id: table for table in tables.unsettled if table.pending}
        self._under_way: dict[Tracked, _Read] = {}
        self._retry_at: dict[Tracked, float] = {}
        self._first_half: Change | None = None
        self._moved_since: int | None = None  # when the old key of the latest key change came up, if it was pending

    @property
    def watched(self) -> set[int]:
        """The ids of the tables with pending keys, whose whole events must pass through `sift` too."""
        return set(self._watched)

    @property
    def seq(self) -> int:
        """No key that is pending now came up after this."""
        return self._progress.seq

    def sift(self, change: Change) -> Iterator[Change]:
        """Let a change through if it is whole or a writer can complete it, and withhold any other."""
        tracked, codec = self._tables.by_id[change.table_id], self._tables.codecs[change.table_id]
        key = codec.key(change.after or change.before or []) if tracked.pending else None
        since = None if key is None else tracked.pending.get(key.hex())
        if (whole := self._note(change)) and key and since is not None and self._tables.ruling(tracked).filtered:
            yield _deletion(codec, key, change.source)  # a withheld change may have taken the row out of a filter
        if change.link == 1:
            self._first_half, self._moved_since = change if whole else None, since
            return
        if first := self._first_half:
            self._first_half, first.link = None, int(whole)
            yield first
        if whole:
            yield change

    def _note(self, change: Change) -> bool:
        tracked, codec = self._tables.by_id[change.table_id], self._tables.codecs[change.table_id]
        if not tracked.flowing:
            return False
        images = [row for row in (change.before, change.after) if row is not None]
        row = change.before if change.op == Op.DELETE else change.after
        assert row is not None
        table = codec.definition.table
        if any(codec.key(image) is None if table.key else None in image for image in images):
            self._tables.want_copy(tracked, f"the source logged partial rows ({_cause(table)}) that lack its key")
            return False
        key, read = codec.key(row) or b"", self._under_way.get(tracked, _Read())
        if change.op == Op.DELETE or None not in row:
            read.overlays.pop(key, None)
            if tracked.pending.pop(key.hex(), None) is not None:
                self._tables.touch(tracked)
            return True
        if change.op == Op.UPDATE and key in read.overlays:
            read.overlays[key].append(row)
            if _may_hide_a_change(table, row):
                read.unsure.add(key)
        else:
            read.overlays.pop(key, None)
        since = self._moved_since if change.link else None  # whoever waits for the old key must wait for the new one
        if not table.may_be_sparse or _may_hide_a_change(table, row) or self._tables.ruling(tracked).filtered:
            self.add(tracked, [key], since)
            return False
        self._tables.windows.note_sparse(tracked.id, key)
        if change.link and (tracked.copy or since is not None):
            self.add(tracked, [key], since)  # the row may have moved from a key under which the targets lack it
        return True

    def add(self, tracked: Tracked, keys: Iterable[bytes], since: int | None = None) -> None:
        for key in keys:
            self._watched[tracked.id] = tracked
            tracked.pending.setdefault(key.hex(), self.seq if since is None else since)
            self._tables.touch(tracked)
            if len(tracked.pending) * (len(key) + 8) > MOST_KEY_BYTES:
                tracked.pending.clear()
                self._under_way.get(tracked, _Read()).overlays.clear()
                cause = _cause(self._tables.table(tracked))
                self._tables.want_copy(tracked, f"too many of its rows were logged in part ({cause})")

    def step(self) -> None:
        for tracked in list(self._watched.values()):
            if not tracked.pending:
                del self._watched[tracked.id]
                self.delays.pop(tracked, None)
            elif tracked not in self._under_way and self._retry_at.get(tracked, 0) <= clock.monotonic():
                self._start(tracked)

    def _start(self, tracked: Tracked) -> None:
        codec = self._tables.codecs[tracked.id]
        keys = [bytes.fromhex(key) for key in islice(tracked.pending, KEYS_PER_READ)]
        query = Query(codec, self._reads.cursor.source_here(), keys=keys)
        read = self._under_way[tracked] = _Read({key: [] for key in keys}, self._progress.seq)

        def done(selected: Selected, window: Window) -> None:
            del self._under_way[tracked]
            self.delays.pop(tracked, None)
            if not window.void:
                self._publish(tracked, query, selected, window, read)

        def failed(error: TailraceError) -> None:
            del self._under_way[tracked]
            self.delays[tracked], self._retry_at[tracked] = Trouble.of(error), clock.monotonic() + 1

        self._reads.start(tracked.id, query.read, done, failed)

    def _publish(self, tracked: Tracked, query: Query, selected: Selected, window: Window, read: _Read) -> None:
        if (doubtful := self._reads.changed_by_cascade(query, selected, window)) is None:
            return
        codec, rows, events = query.codec, query.by_key(selected.events), Events()
        for key, overlays in read.overlays.items():
            row = rows.get(key)
            if key in doubtful or (overlays and window.disturbed) or (row is None and selected.cut_short):
                continue
            if row is None or self._tables.ruling(tracked).filtered:  # it may have left a filter
                events.append(codec, _deletion(codec, key, query.source))
            if row is not None:
                for overlay in overlays:
                    row = [old if new is None else new for old, new in zip(row, overlay, strict=True)]
                events.append(codec, Change(tracked.id, Op.COPY, None, row, query.source))
            tracked.pending.pop(key.hex(), None)
            if key in read.unsure:
                tracked.pending[key.hex()] = read.began + 1
        self._tables.touch(tracked)
        self._tables.note_mended(tracked)  # for the mark before, which these rows may close
        self._emit(events)
        self._tables.note_mended(tracked)


def _deletion(codec: TableCodec, key: bytes, source: bytes) -> Change:
    table = codec.definition.table
    known = dict(zip(table.key, codec.split_key(key), strict=True))
    return Change(codec.definition.table_id, Op.DELETE, [known.get(c.id) for c in table.columns], None, source)


def _may_hide_a_change(table: Table, row: Row) -> bool:
    """Whether the row lacks a column that may have changed.

    An absent column is unchanged, unless it is generated and so not logged, or a document whose partial update had no
    earlier value to be applied to.
    """
    absent = (column for column, value in zip(table.columns, row, strict=True) if value is None)
    postgresql = table.engine == POSTGRESQL_ENGINE
    return any(column.generated if postgresql else column.type.kind is Kind.JSON for column in absent)


def _cause(table: Table) -> str:
    return "REPLICA IDENTITY, or a generated column" if table.engine == POSTGRESQL_ENGINE else "binlog_row_image"
