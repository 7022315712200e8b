"""The lock-free, resumable copy of a table that can be read in key order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from tailrace.errors import TailraceError
from tailrace.model.table import Kind
from tailrace.runtime import clock
from tailrace_capture.copying.job import CopyContext, CopyJob
from tailrace_capture.copying.reader import Key, KeyRange, Query, Reader, Selected, TooSlow, key_only
from tailrace_capture.copying.windows import Window
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.state.checkpoint import Copy, Tracked

FIRST_ROWS = 512
CHUNK_BYTES = 2 << 20

T = TypeVar("T")


@dataclass
class _Chunk:
    low: Key | None
    high: Key
    reading: bool = False
    published: bool = False


class ChunkedCopy(CopyJob):
    """Chunks are cut just ahead of the readers, up to the key that was last when the copy began."""

    def __init__(self, context: CopyContext, tracked: Tracked, copy: Copy) -> None:
        super().__init__(context, tracked, copy)
        self._chunks: list[_Chunk] = []  # in key order, from the cursor on
        self._cut_to = copy.cursor
        self._end: Key | None = None
        self._read_by: int | None = None  # the seq when every chunk had been published
        self._cutting = self._all_cut = self._dense = False
        self._rows = min(FIRST_ROWS, self._most_rows)

    @property
    def _codec(self) -> TableCodec:
        return self.context.tables.codecs[self.tracked.id]

    @property
    def _most_rows(self) -> int:
        return self.context.throttle.most_rows(self.context.settings.chunk_rows)

    @property
    def is_read(self) -> bool:
        return self._all_cut and not self._chunks

    def advance(self) -> bool:
        if self.is_read:
            return self._finish()
        if chunk := next((chunk for chunk in self._chunks if not chunk.reading), None):
            self._read(chunk)
        elif self._cutting or self._all_cut or len(self._chunks) > 4 * self.context.settings.readers:
            return False
        else:
            self._cut()
        return True

    def _finish(self) -> bool:
        """End the copy once the rows that its chunks left out have been read again: its table goes live then."""
        if self._read_by is None:
            self._read_by = self.context.rereads.seq
        if any(since <= self._read_by for since in self.tracked.pending.values()):
            return False
        self.context.tables.finish_copy(self.tracked)
        return True

    def _cut(self) -> None:
        if self._dense and self._cut_to and self._end:
            self._add_chunk([str(min(int(self._cut_to[0]) + self._rows, int(self._end[0])))], self._end)
            return
        definition, low, known_end, rows = self._codec.definition, self._cut_to, self._end, self._rows
        table, ruling = definition.table, self.context.tables.ruling(self.tracked)
        codec = self.context.tables.codecs.of(replace(definition, table=key_only(table)))

        def find(reader: Reader) -> tuple[Key | None, Key | None]:
            if known_end is None:
                self.check_and_estimate(ruling, reader)
            end = known_end or reader.last_key(table, codec)
            return end and reader.last_key(table, codec, KeyRange(low, end, rows)), end

        def found(keys: tuple[Key | None, Key | None], _: Window) -> None:
            high, self._end = keys
            self._cutting, self._all_cut = False, self._end is None
            if self._end:
                self._add_chunk(high or self._end, self._end)

        self._cutting = True
        self._query(find, found, lambda: setattr(self, "_cutting", False))

    def _add_chunk(self, high: Key, end: Key) -> None:
        self._chunks.append(_Chunk(self._cut_to, high))
        self._cut_to, self._all_cut = high, high == end

    def _read(self, chunk: _Chunk) -> None:
        most = self._rows * 2  # rows may have been inserted since the chunk was cut
        source, condition = self.context.reads.cursor.source_here(), self.context.tables.ruling(self.tracked).condition
        query = Query(self._codec, source, self.copy.id, condition, KeyRange(chunk.low, chunk.high, most))

        def again() -> None:
            chunk.reading = False

        def read(selected: Selected, window: Window) -> None:
            doubtful = self.context.reads.changed_by_cascade(query, selected, window)
            if doubtful is None:
                return again()
            if selected.last_key is not None and (selected.cut_short or len(selected.events) >= most):
                reached = self.context.reads.reader.spell_key(query.codec, selected.last_key)
                self._chunks.insert(self._chunks.index(chunk) + 1, _Chunk(reached, chunk.high))
                chunk.high = reached
            self._resize_chunks(chunk, selected)
            lacking = window.sparse.intersection(selected.events.keys(self.tracked.id)) if window.sparse else set()
            self.context.rereads.add(self.tracked, doubtful - window.touched | lacking)
            self._move_cursor(chunk)
            left_out = window.touched | doubtful
            return self.deliver(selected.events.without(left_out) if left_out else selected.events)

        chunk.reading = True
        self._query(query.read, read, again)

    def _move_cursor(self, chunk: _Chunk) -> None:
        chunk.published = True
        while self._chunks and self._chunks[0].published:
            self.copy.cursor = self._chunks.pop(0).high

    def _resize_chunks(self, chunk: _Chunk, selected: Selected) -> None:
        """Size the next chunks by this one, and compute their bounds without a query while integer keys are dense."""
        rows, table = len(selected.events), self._codec.definition.table
        if rows:
            self._rows = max(1, min(self._rows * 4, self._most_rows, CHUNK_BYTES * rows // selected.events.nbytes))
        rising = table.key_index is not None and not table.key_index.parts[0].descending
        if chunk.low and rising and [column.type.kind for column in table.key_columns] == [Kind.INTEGER]:
            self._dense = 0 < int(chunk.high[0]) - int(chunk.low[0]) <= 2 * rows

    def _query(self, job: Callable[[Reader], T], done: Callable[[T, Window], None], undo: Callable[[], None]) -> None:
        began = clock.monotonic()
        self.queries.append(began)

        def closed(result: T, window: Window) -> None:
            self.queries.remove(began)
            if window.void or not self.current:
                undo()
            else:
                done(result, window)

        def failed(error: TailraceError) -> None:
            self.queries.remove(began)
            undo()
            self.fail(error)
            if isinstance(error, TooSlow):
                self._rows = max(1, self._rows // 4)

        self.context.reads.start(self.tracked.id, job, closed, failed)
