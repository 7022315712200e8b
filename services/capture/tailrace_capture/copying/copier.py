"""Copies and repairs that run beside a log, for any source whose reads can be placed between two watermarks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial

from tailrace.runtime.reports import TableReport, Trouble
from tailrace.topics.requests import Request
from tailrace_capture.copying.baselines import Baselines
from tailrace_capture.copying.job import CopyContext
from tailrace_capture.copying.pool import ReaderPool
from tailrace_capture.copying.reader import LogCursor, Reader
from tailrace_capture.copying.rereads import Rereads
from tailrace_capture.copying.schedule import Copies
from tailrace_capture.copying.sizes import Sizes
from tailrace_capture.copying.watermarked_read import WatermarkedReads
from tailrace_capture.kernel.events import Change, Events
from tailrace_capture.monitor.requests import recopy, repair
from tailrace_capture.monitor.status import table_report
from tailrace_capture.source import Parts
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.emit import emit


class Copier:
    def __init__(self, parts: Parts, cursor: LogCursor, reader: Callable[[], Reader], resources: ExitStack) -> None:
        tables, settings, own = parts.tables, parts.pipeline.copying, resources.enter_context
        self._tables, self._routings = tables, parts.rulebook.routings
        self._publisher, self._cascade_rows = parts.publisher, parts.cascade_rows
        # There is one more reader than copies may use, so that rows logged in part never queue behind chunks.
        pool = own(closing(ReaderPool(reader, settings.readers + 1, parts.inbox)))
        reads = self._reads = WatermarkedReads(cursor, tables.windows, pool, own(closing(reader())))
        self._rereads = Rereads(tables, reads, parts.publisher.progress, self._emit)
        context = CopyContext(settings, tables, reads, self._rereads, parts.throttle, parts.inbox, self._publish)
        self._copies = own(closing(Copies(context, Sizes(tables, pool))))
        self._baselines = Baselines(
            tables, parts.pipeline.topics, parts.cascade_rows.index.lacks if parts.cascade_rows else None
        )

    def resume(self) -> None:
        """Resume the copies that the checkpoint records."""
        self._copies.resume()

    @property
    def waits_for_log(self) -> bool:
        """Whether some rows have been read, and wait only for the log to pass their high watermark."""
        return self._reads.waiting

    def publish(
        self,
        events: Events,
        cascades: Callable[[Change], Iterable[Change]] = lambda _: (),
        finish_earlier: Callable[[], None] | None = None,
    ) -> None:
        """Publish the log's committed events. `cascades` returns the events that a change to a parent row adds.

        Give `finish_earlier` unless the checkpoint is just before these events: it must publish all before them.
        """
        if not len(events):
            return

        def complete(change: Change) -> Iterator[Change]:
            following = list(cascades(change))
            yield from self._rereads.sift(change)
            yield from following

        tables = self._tables
        tables.windows.record(events)
        if (watched := self._rereads.watched) or events.flagged:
            events = events.rewrite(tables.codecs, watched, complete)
        if unpublished := {table_id for table_id in events.tables() if not tables.by_id[table_id].flowing}:
            events.remove(unpublished)
        self._emit(events, finish_earlier)

    def step(self, *, between_transactions: bool) -> None:
        if between_transactions:
            self._baselines.step()
        self._reads.step()
        self._rereads.step()
        self._copies.step(may_begin=between_transactions)

    def obey(self, request: Request) -> None:
        if request.kind == "recopy":
            recopy(request, self._tables, self._routings)
        elif request.kind == "repair":
            repair(request, self._tables, self._rereads.add)

    def describe(self, tracked: Tracked, delay: Trouble | None = None) -> TableReport:
        delay = delay or self._rereads.delays.get(tracked)
        if not tracked.owed:
            return table_report(self._tables, tracked, None, delay)
        return table_report(self._tables, tracked, self._copies.jobs.get(tracked), delay or self._copies.delay(tracked))

    def _emit(self, events: Events, finish_earlier: Callable[[], None] | None = None) -> None:
        self._copies.tap(events)
        self._publish(events, finish_earlier)

    def _publish(self, events: Events, finish_earlier: Callable[[], None] | None = None) -> None:
        rows, publisher = self._cascade_rows, self._publisher
        add = partial(rows.add, finish_earlier=finish_earlier or publisher.publish) if rows else publisher.add
        emit(self._tables, add, events)
