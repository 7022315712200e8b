"""Keeps a whole copy of each table within the topics' retention, so that `replay` can always rebuild it."""

from collections.abc import Callable

from tailrace.config.pipeline import Topics
from tailrace.runtime import clock
from tailrace.wire.marks import BASELINE
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

CHECK_SECONDS = 1.0


class Baselines:
    """Schedules baseline copies, which are addressed to no target. Any other copy also counts as a baseline.

    `unindexed` says whether a table needs one to fill the index of child rows.
    """

    def __init__(
        self, tables: TableTracker, settings: Topics, unindexed: Callable[[Tracked], bool] | None = None
    ) -> None:
        self._tables, self._unindexed = tables, unindexed
        self._every = settings.baseline_every
        self._due = 0.0

    def step(self) -> None:
        if not (self._every or self._unindexed) or clock.monotonic() < self._due:
            return
        self._due = clock.monotonic() + CHECK_SECONDS
        for tracked in self._tables.by_id.values():
            idle = tracked.flowing and not (tracked.copy or tracked.wanted)
            if idle and (reason := self._reason(tracked)) and not self._waits_for_ancestor(tracked):
                self._tables.want_copy(tracked, reason, BASELINE)

    def _reason(self, tracked: Tracked) -> str:
        began = tracked.baselines[-1][0] if tracked.baselines else 0
        if self._every and began < (clock.time() - self._every) * 1000:
            return "topics.baseline_every"
        return "the index of its rows must be rebuilt" if self._unindexed and self._unindexed(tracked) else ""

    def _waits_for_ancestor(self, tracked: Tracked) -> bool:
        """Whether an ancestor must be copied first, since a replay follows cascades through the ancestors' rows."""
        ancestors = map(self._tables.by_name.get, self._tables.ancestors(tracked.name))
        return any(each and (each.copy or each.wanted) and each not in self._tables.held for each in ancestors)
