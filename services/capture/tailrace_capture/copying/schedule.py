"""Decides which copies run, and shares the readers among them."""

import logging

from tailrace.runtime import clock
from tailrace.runtime.reports import Trouble
from tailrace_capture.copying.chunks import ChunkedCopy
from tailrace_capture.copying.job import CopyContext, CopyJob
from tailrace_capture.copying.sizes import LARGE_ROWS, Sizes
from tailrace_capture.copying.snapshot import SnapshotCopy
from tailrace_capture.kernel.events import Events
from tailrace_capture.state.checkpoint import Tracked, Want, is_baseline

LEAST_SPACING = 1.0
ABANDONED_SECONDS = 30.0
# Small copies begin and end in waves, since a writer carries out notices that follow each other in one commit.
SMALL_PER_READER = 8
WAVE_SECONDS = 0.5  # the longest that a small copy waits for the others to end

log = logging.getLogger(__name__)


class Copies:
    def __init__(self, context: CopyContext, sizes: Sizes) -> None:
        self.jobs: dict[Tracked, CopyJob] = {}
        self._context = context
        self._tables = context.tables
        self._sizes = sizes
        self._not_before: dict[Tracked, float] = {}

    def resume(self) -> None:
        for tracked in list(self._tables.unsettled):
            if tracked.copy and tracked.copy.snapshot:  # its spool is gone
                self._start_over(tracked)
            elif tracked.copy:
                self.jobs[tracked] = ChunkedCopy(self._context, tracked, tracked.copy)

    def _start_over(self, tracked: Tracked) -> None:
        assert tracked.copy is not None
        copy, queued, tracked.copy = tracked.copy, tracked.wanted, None
        targets = sorted({*copy.targets, *queued.targets}) if queued and copy.targets and queued.targets else []
        tracked.wanted = Want(copy.reason, targets if queued else copy.targets)
        if queued and (is_baseline(copy) or is_baseline(queued)):  # any copy serves as a baseline
            tracked.wanted = queued if is_baseline(copy) else Want(copy.reason, copy.targets)
        self._tables.touch(tracked)

    def tap(self, events: Events) -> None:
        for job in self.jobs.values():
            if job.current:
                job.tap(events)

    def step(self, *, may_begin: bool) -> None:
        """Advance every copy.

        A copy may begin only between transactions, because its first low watermark must cover all the events that went
        unpublished.
        """
        for job in list(self.jobs.values()):
            if job.current and self._is_in_the_way(job):
                self._start_over(job.tracked)
            elif job.current:
                job.watch()
        self._retire()
        if may_begin:
            self._begin()
        while self._take_turns():
            pass
        if self._retire():
            self._context.inbox.wake()

    def close(self) -> None:
        for job in self.jobs.values():
            job.close()

    def delay(self, tracked: Tracked) -> Trouble | None:
        if job := self.jobs.get(tracked):
            return job.delay()
        if tracked.wanted and (ancestor := self._awaited_ancestor(tracked)):
            return Trouble(f"queued behind {ancestor.name}, whose changes cascade into it")
        return self._context.throttle.reason_to_wait(tracked) or Trouble("queued") if tracked.wanted else None

    def _take_turns(self) -> bool:
        """Give each copy a turn while there are free readers, and return whether any has advanced."""
        jobs, advanced = list(self.jobs.values()), False
        free = self._context.settings.readers - sum(len(job.queries) for job in jobs)
        wave_goes_on = any(job.current and job.is_small and not job.is_read for job in jobs)
        for job in jobs:
            if free <= 0:
                break
            if wave_goes_on and job.is_small and job.is_read and clock.monotonic() < job.began + WAVE_SECONDS:
                continue
            if job.current and job.ready and not self._context.throttle.reason_to_wait(job.tracked):
                running = len(job.queries)
                advanced |= job.advance()
                free -= len(job.queries) - running
        return advanced

    def _retire(self) -> bool:
        ended = [job for job in self.jobs.values() if not job.current]
        for job in ended:
            job.close()
            del self.jobs[job.tracked]
            took = clock.monotonic() - job.began
            # Re-copies run at most half of the time.
            self._not_before[job.tracked] = clock.monotonic() + max(LEAST_SPACING, took)
            if job.tracked.flowing and not is_baseline(job.copy):
                log.info("%s is copied: %d rows in %.1f s", job.tracked.name, job.copy.rows, took)
        return bool(ended)

    def _begin(self) -> None:
        """Begin the copies that are due. One that waits for its target takes no slot, so it delays no other target."""
        throttle = self._context.throttle
        if throttle.stopped:
            return
        moving = (job for job in self.jobs.values() if not (job.last_failure or throttle.reason_to_wait(job.tracked)))
        room = SMALL_PER_READER * self._context.settings.readers - sum(map(_room_for, moving))
        for tracked in list(self._tables.unsettled) if room > 0 else ():
            if self._is_due(tracked) and not throttle.reason_to_wait(tracked):
                if self._sizes.is_awaited(tracked):
                    break
                rows = self._sizes.take(tracked)
                walk = self._context.reads.reader.can_walk(self._tables.table(tracked))
                copy = self._tables.begin_copy(tracked, snapshot=not walk, large=(rows or 0) >= LARGE_ROWS)
                job = self.jobs[tracked] = (ChunkedCopy if walk else SnapshotCopy)(self._context, tracked, copy)
                job.estimated_rows = rows
                if (room := room - _room_for(job)) <= 0:
                    break

    def _is_in_the_way(self, job: CopyJob) -> bool:
        """Whether targets wait for a copy behind a baseline, or behind one whose own targets have stopped reading."""
        waiting, own = job.tracked.wanted, set(job.copy.targets)
        if waiting and is_baseline(job.copy):
            return True
        if not (waiting and own) or clock.monotonic() - job.moved < ABANDONED_SECONDS:
            return False
        return own <= self._context.throttle.slow_targets() and not (
            waiting.targets and own.issuperset(waiting.targets)
        )

    def _is_due(self, tracked: Tracked) -> bool:
        if not tracked.wanted or tracked.copy or not tracked.defined:
            return False
        if trouble := self._tables.ruling(tracked).trouble:
            self._tables.hold(tracked, trouble)
            return False
        if not tracked.wanted.urgent and self._not_before.get(tracked, 0) > clock.monotonic():
            return False
        ancestor = self._awaited_ancestor(tracked)
        if ancestor and (trouble := self._tables.held.get(ancestor)):
            cause = f"changes to {ancestor.name} cascade into it, and that table is held: {trouble.cause}"
            self._tables.hold(tracked, Trouble(cause, trouble.remedy))
        return ancestor is None

    def _awaited_ancestor(self, tracked: Tracked) -> Tracked | None:
        """Return an ancestor that must be copied first, since a writer follows a cascade down through its rows."""
        for name in self._tables.ancestors(tracked.name):
            ancestor = self._tables.by_name.get(name)
            if ancestor and not ancestor.defined:
                return ancestor
            uncopied = ancestor and ancestor.selected and not (ancestor.flowing and ancestor.copies_done)
            if uncopied and tracked.name not in self._tables.ancestors(name):
                return ancestor
        return None


def _room_for(job: CopyJob) -> int:
    return 1 if job.is_small else SMALL_PER_READER
