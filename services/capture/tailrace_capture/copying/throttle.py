"""Keeps live changes ahead of copied rows."""

from bisect import bisect_right

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.runtime import clock
from tailrace.runtime.reports import Trouble
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.state.checkpoint import Tracked, is_baseline

BEHIND_SECONDS = 2.0
UNREAD_ROWS = 60_000
UNREAD_BYTES = 24 << 20


class Throttle:
    def __init__(self, pipeline: Pipeline, publisher: Publisher) -> None:
        self.applied: dict[str, int] = {}  # the last mark that all of a target's channels have passed
        self.absent: set[str] = set()
        self.rate = pipeline.copying.rows_per_second
        self._wants = {name: Patterns(target.tables) for name, target in pipeline.targets.items()}
        self._publisher = publisher
        self._free_at = 0.0

    @property
    def behind(self) -> bool:
        return self._publisher.lag > BEHIND_SECONDS

    def most_rows(self, chunk_rows: int) -> int:
        return min(chunk_rows, max(1, self.rate // 10)) if self.rate else chunk_rows

    def spend(self, rows: int) -> None:
        if self.rate:
            self._free_at = max(self._free_at, clock.monotonic() - 0.1) + rows / self.rate

    def reason_to_wait(self, tracked: Tracked) -> Trouble | None:
        """Return the reason why no more of this table should be read now, if there is one."""
        if self.behind:
            return Trouble("waiting for capture to catch up with the source's log")
        if self._free_at > clock.monotonic():
            return Trouble("limited by copy.rows_per_second")
        slow = self.slow_targets()
        work = tracked.copy or tracked.wanted
        if work and is_baseline(work):  # a baseline exists to rebuild a lost target, so it must not wait for one
            return Trouble(f"waiting for target {min(slow)}") if (slow := slow - self.absent) else None
        addressed = (work and work.targets) or self._wants
        targets = [name for name in addressed if tracked.name in self._wants.get(name, ())] if slow else []
        if targets and slow.issuperset(targets):
            return Trouble(f"waiting for target {max(targets, key=lambda name: self.applied.get(name, 0))}")
        return None

    @property
    def stopped(self) -> bool:
        """Whether the copies of all tables must wait."""
        return self.behind or self._free_at > clock.monotonic() or self.slow_targets() - self.absent == {*self._wants}

    def slow_targets(self) -> set[str]:
        publisher, slow = self._publisher, set()
        for name in self._wants:
            place = bisect_right(publisher.recent, self.applied.get(name, 0), key=lambda mark: mark.number)
            read = publisher.recent[max(0, place - 1)]
            if publisher.rows - read.rows > UNREAD_ROWS or publisher.size - read.size > UNREAD_BYTES:
                slow.add(name)
        return slow
