"""What capture reports of each table."""

from collections.abc import Callable

from tailrace.runtime import clock
from tailrace.runtime.reports import Retention, ServiceReport, TableReport, TableState, Trouble
from tailrace_capture.copying.job import CopyJob
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

REFRESH_SECONDS = 0.4
REFRESH_FACTOR = 30  # times what it took, so that thousands of tables are described less often


class Status:
    """Capture's status, which is updated on the main thread and may be read on any."""

    def __init__(self, tables: TableTracker, publisher: Publisher, describe: Callable[[Tracked], TableReport]) -> None:
        self.latest: tuple[int, dict[int, TableReport]] = 0, {}  # a mark's number, and the tables as of that mark
        self._tables = tables
        self._publisher = publisher
        self._report = describe
        self._revision = -1
        self._due = 0.0
        self.note(now=True)

    def note(self, *, now: bool) -> None:
        """Update the table reports. Unless `now` is set, do so only when all is published, and at a limited rate."""
        tables, published, reports = self._tables, self._publisher.recent[-1].number, self.latest[1]
        changed = self._revision != tables.revision or tables.unsettled
        if not now and (
            self._publisher.progress.mark_number != published or (changed and clock.monotonic() < self._due)
        ):
            return
        if changed:
            self._revision, began = tables.revision, clock.thread_time()
            reports = {tracked.id: self._report(tracked) for tracked in tables.by_id.values() if tracked.selected}
            self._due = clock.monotonic() + max(REFRESH_SECONDS, REFRESH_FACTOR * (clock.thread_time() - began))
        self.latest = published, reports

    def report(self, plan: int, retention: Retention, lag: float) -> tuple[ServiceReport, dict[int, TableReport]]:
        publisher, (mark, tables) = self._publisher, self.latest
        progress, recent = publisher.progress, list(publisher.recent)[-64:]
        report = ServiceReport(
            progress.pipeline, plan=plan, mark=mark, rows=recent[-1].rows, requests=progress.requests
        )
        report.position, report.lag, report.trouble = str(progress.position), lag, publisher.stall.trouble()
        report.retention, report.read_to = retention, round((clock.time() - lag) * 1000)
        report.epoch = progress.server
        report.recent_marks = [(published.number, published.source_time) for published in recent]
        return report, tables


def table_report(tables: TableTracker, tracked: Tracked, job: CopyJob | None, delay: Trouble | None) -> TableReport:
    state: TableState = "live"
    trouble = delay or Trouble("")
    if tracked in tables.held:
        state, trouble = "held", tables.held[tracked]
    elif not tracked.copies_done:
        state = "copying"
    elif (catching_up := tracked.owed) or tracked.pending or not tracked.defined:
        reason = f"being copied again: {catching_up.reason}" if catching_up else "reading some of its rows again"
        state, trouble = "stale", Trouble("; ".join(filter(None, [reason, trouble.cause])), trouble.remedy)
    elif tracked.unchecked:
        state, trouble = "stale", delay or Trouble("its new definition is being compared with the source's")
    key = ", ".join(column.name for column in tables.table(tracked).key_columns) or "none" if tracked.version else ""
    return TableReport(
        tracked.name,
        state,
        trouble.cause,
        trouble.remedy,
        version=tracked.version,
        copies=tracked.copies_begun,
        key=key,
        copied_rows=job.copy.rows if job else 0,
        estimated_rows=job.estimated_rows or 0 if job else 0,
        baselines=tuple(tracked.baselines),
        copy_rate=job.rate if job else 0,
        rereading=state == "stale" and tracked.defined and not (tracked.owed or tracked.unchecked),
    )
