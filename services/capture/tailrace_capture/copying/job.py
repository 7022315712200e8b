"""The base of every kind of copy: its context, its progress, and the reason for any delay."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from tailrace.config.pipeline import Copy as CopySettings
from tailrace.errors import Corrupt, Missing, Refused, TailraceError
from tailrace.runtime import clock
from tailrace.runtime.reports import Trouble
from tailrace_capture.copying.pool import Inbox
from tailrace_capture.copying.reader import Reader
from tailrace_capture.copying.rereads import Rereads
from tailrace_capture.copying.throttle import Throttle
from tailrace_capture.copying.watermarked_read import WatermarkedReads
from tailrace_capture.kernel.events import Events
from tailrace_capture.rules.rulebook import NULL_KEY, Ruling
from tailrace_capture.state.checkpoint import Copy, Tracked
from tailrace_capture.tables.tracker import TableTracker

SMALL_ROWS = 1000
SLOW_SECONDS = 5.0
UNLOGGED_SECONDS = 10.0


@dataclass(frozen=True)
class CopyContext:
    settings: CopySettings
    tables: TableTracker
    reads: WatermarkedReads
    rereads: Rereads
    throttle: Throttle
    inbox: Inbox
    publish: Callable[[Events], None]


class CopyJob(ABC):
    def __init__(self, context: CopyContext, tracked: Tracked, copy: Copy) -> None:
        self.context = context
        self.tracked = tracked
        self.copy = copy
        self.estimated_rows: int | None = None
        self.began = self.moved = clock.monotonic()
        self.queries: list[float] = []  # when each running query began
        self.last_failure: Trouble | None = None
        self._first_rows = copy.rows
        self._retry_at = 0.0
        self._misfit_since = 0.0

    @abstractmethod
    def advance(self) -> bool:
        """Take one step, such as starting a read. Return False if there is none to take now."""

    def tap(self, events: Events) -> None:  # noqa: B027 - only a snapshot needs them
        """Receive the stream's events as they are published."""

    def watch(self) -> None:  # noqa: B027
        """React to the stream's new position."""

    def close(self) -> None:  # noqa: B027
        """Release the job's resources once it has finished or been abandoned."""

    @property
    def current(self) -> bool:
        return self.tracked.copy is self.copy

    @property
    def is_small(self) -> bool:
        """Whether the table was estimated to be small, and has not proved otherwise. A snapshot is never cheap."""
        known = self.estimated_rows is not None and not self.copy.snapshot
        return known and max(self.estimated_rows or 0, self.copy.rows) < SMALL_ROWS

    @property
    def is_read(self) -> bool:
        """Whether it is known that nothing is left but to end the copy."""
        return False

    @property
    def ready(self) -> bool:
        """Whether a query may start.

        After a failure only one runs at a time, so a locked table cannot take every reader.
        """
        return self._retry_at <= clock.monotonic() and not (self.last_failure and self.queries)

    @property
    def rate(self) -> int:
        return round((self.copy.rows - self._first_rows) / max(clock.monotonic() - self.began, 1))

    def delay(self) -> Trouble | None:
        if self.queries and (age := clock.monotonic() - self.queries[0]) > SLOW_SECONDS:
            shown = self.context.reads.reader.shown_query(self.context.tables.table(self.tracked))
            return Trouble(f"a query has run for {age:.0f} s: {shown}")
        return self.last_failure or (None if self.queries else self.context.throttle.reason_to_wait(self.tracked))

    def deliver(self, events: Events) -> None:
        self.last_failure, self._misfit_since, self.moved = None, 0, clock.monotonic()
        self.copy.rows += len(events)
        self.context.tables.held.pop(self.tracked, None)
        self.context.tables.touch(self.tracked)
        self.context.throttle.spend(len(events))
        self.context.publish(events)

    def check_and_estimate(self, ruling: Ruling, reader: Reader) -> None:
        """Refuse NULL keys and estimate the row count, on a reader thread and before the first rows are read.

        The estimate comes from statistics, because counting would scan the table.
        """
        nullable = any(ruling.raw.column(column).nullable for column in ruling.keyed.key)
        if nullable and reader.has_null_key(ruling.keyed, ruling.condition):
            raise Refused("source", NULL_KEY.cause, NULL_KEY.remedy)
        if self.estimated_rows is None:
            (self.estimated_rows,) = reader.estimate_rows([ruling.raw])

    def retry_later(self, trouble: Trouble, seconds: float) -> None:
        self.last_failure, self._retry_at = trouble, clock.monotonic() + seconds

    def fail(self, error: TailraceError) -> None:
        now = clock.monotonic()
        self.retry_later(Trouble.of(error), 1)
        if isinstance(error, Refused) and self.current:
            self.context.tables.hold(self.tracked, Trouble.of(error))
        if not isinstance(error, Missing | Corrupt) or self.context.throttle.behind:
            self._misfit_since = 0
        elif not self._misfit_since:
            self._misfit_since = now
        elif now - self._misfit_since > UNLOGGED_SECONDS and self.current:
            self.context.tables.undefine(self.tracked, "its definition changed without a trace in the source's log")
