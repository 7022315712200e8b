"""The copy of a table that cannot be read in key order: one snapshot, spooled to disk, then the events after it."""

from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from queue import Empty

from tailrace.errors import TailraceError
from tailrace.runtime import clock, threads
from tailrace.runtime.reports import Trouble
from tailrace.wire.envelope import Origin
from tailrace.wire.events import Op
from tailrace_capture.copying.job import CopyContext, CopyJob
from tailrace_capture.copying.reader import Query, Reader, Snapshot
from tailrace_capture.copying.spool import Spool
from tailrace_capture.copying.windows import Window
from tailrace_capture.kernel.events import Change, Events
from tailrace_capture.state.checkpoint import Copy, Tracked

MOST_EARLY = 50_000
VERDICT_SECONDS = 30

_BUSY = Trouble(
    "it has no key, and has not been quiet for the few milliseconds that an exact snapshot takes to open",
    "give it a primary key, or set copy.lock_keyless: true and grant LOCK TABLES",
)


@dataclass
class _Attempt:
    verdict: threads.Queue[bool] = field(default_factory=lambda: threads.Queue())
    snapshot: Snapshot | None = None
    exact: bool | None = None
    early: list[Change] = field(default_factory=list)  # the table's events, until it is known which are in it
    later: Spool = field(default_factory=Spool)
    rows: Spool | None = None


class SnapshotCopy(CopyJob):
    def __init__(self, context: CopyContext, tracked: Tracked, copy: Copy) -> None:
        super().__init__(context, tracked, copy)
        self._codec = context.tables.codecs[tracked.id]
        self._table = self._codec.definition.table
        self._ruling = context.tables.ruling(tracked)
        self._has_snapshots = context.reads.reader.has_snapshots(self._table)
        self._attempt: _Attempt | None = None
        self._attempts = 0

    def advance(self) -> bool:
        attempt = self._attempt
        if self.context.tables.table(self.tracked) is not self._table:
            self.context.tables.interrupt(self.tracked, self.copy.reason)
        elif attempt is None:
            self._open()
        elif attempt.rows is None:
            return False
        elif spool := attempt.rows or attempt.later:
            self.deliver(spool.pop())
        else:
            self.context.tables.finish_copy(self.tracked)
        return True

    def tap(self, events: Events) -> None:
        attempt = self._attempt
        if attempt and attempt.exact is not False and self.tracked.id in events.tables():
            duplicate = Events()
            duplicate.extend(events)
            changes = duplicate.remove({self.tracked.id}).changes(self.context.tables.codecs)
            if attempt.exact:
                self._keep(attempt, changes)
            elif len(attempt.early) < MOST_EARLY:
                attempt.early += changes
            else:
                self._decide(attempt, exact=False)

    def watch(self) -> None:
        """Decide whether it is known which events the snapshot shows.

        It is if the source can tell, or if none of the table's events lies between the watermarks.
        """
        attempt = self._attempt
        if not attempt or attempt.exact is not None or not attempt.snapshot:
            return
        high, shows = attempt.snapshot
        if not self.context.reads.cursor.position.reached(high):
            return
        # A row that was read again has no transaction, and nor has the delete of one that was then missing.
        if shows and all(Origin.decode(change.source).transaction for change in attempt.early):
            self._keep(attempt, [change for change in attempt.early if not shows(Origin.decode(change.source))])
            self._decide(attempt, exact=True)
        elif shows:
            self._decide(attempt, exact=False)
        else:
            after = [change for change in attempt.early if Origin.decode(change.source).position.reached(high)]
            between = attempt.early[: len(attempt.early) - len(after)]
            # With a key, it does no harm to apply a row change to a snapshot that already has it.
            harmless = self._table.key and all(change.op != Op.CASCADE for change in between)
            self._keep(attempt, attempt.early if harmless else after)
            self._decide(attempt, exact=bool(not between or harmless or self._locks))

    def close(self) -> None:
        if self._attempt:
            self._decide(self._attempt, exact=False)

    @property
    def _locks(self) -> bool:
        return self.context.settings.lock_keyless and self._attempts > 1 and self._has_snapshots

    def _decide(self, attempt: _Attempt, *, exact: bool) -> None:
        attempt.exact, attempt.early = exact, []
        attempt.verdict.put(exact)

    def _keep(self, attempt: _Attempt, changes: list[Change]) -> None:
        events = Events()
        for change in changes:
            events.append(self._codec, change, copy=self.copy.id)
        attempt.later.append(events)

    def _open(self) -> None:
        self._attempts += 1
        attempt = self._attempt = _Attempt()
        query = Query(self._codec, self.context.reads.cursor.source_here(), self.copy.id, self._ruling.condition)

        def done(rows: Spool | None, window: Window) -> None:
            self.queries.clear()
            if rows is None or window.void:
                self._attempt = None
                self.retry_later(_BUSY, min(0.01 * self._attempts, 0.5))
            else:
                attempt.rows = rows

        def failed(error: TailraceError) -> None:
            self.queries.clear()
            self._attempt = None
            self.fail(error)

        self.queries.append(clock.monotonic())
        self.context.reads.start(self.tracked.id, partial(self._read, attempt, query), done, failed, keys=False)

    def _read(self, attempt: _Attempt, query: Query, reader: Reader) -> Spool | None:
        """Spool the rows on a reader thread, without pausing, since the read's metadata lock would block an ALTER."""
        if not self._has_snapshots:
            rows = self._spool(query, reader)
            self._submit(attempt, Snapshot(reader.position()))
            return rows if self._is_exact(attempt) else None
        with closing(reader):
            self._submit(attempt, snapshot := reader.begin_snapshot(self._table, lock=self._locks))
            if not snapshot.shows:
                return self._spool(query, reader) if self._is_exact(attempt) else None
            rows = self._spool(query, reader)
        return rows if self._is_exact(attempt) else None

    def _submit(self, attempt: _Attempt, snapshot: Snapshot) -> None:
        self.context.inbox.post(partial(setattr, attempt, "snapshot", snapshot))

    def _is_exact(self, attempt: _Attempt) -> bool:
        try:
            return attempt.verdict.get(timeout=VERDICT_SECONDS)
        except Empty:
            return False

    def _spool(self, query: Query, reader: Reader) -> Spool:
        self.check_and_estimate(self._ruling, reader)
        rows = Spool()
        for events, _ in reader.rows(query, deadline=False):
            rows.append(events)
            if not self.current:
                reader.close()
                break
        return rows
