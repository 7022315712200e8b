"""What capture reports of each table."""

from tailrace.reports import TableReport, TableState, Trouble
from tailrace_capture.copying.job import CopyJob
from tailrace_capture.state import Tracked
from tailrace_capture.tables import Tables


def table_report(tables: Tables, tracked: Tracked, job: CopyJob | None, delay: Trouble | None) -> TableReport:
    state: TableState = "live"
    trouble = delay or Trouble("")
    if tracked in tables.held:
        state, trouble = "held", tables.held[tracked]
    elif not tracked.copies_done:
        state = "copying"
    elif tracked in tables.unsettled:
        catching_up = tracked.copy or tracked.wanted
        reason = f"being copied again: {catching_up.reason}" if catching_up else "reading rows that were logged in part"
        state, trouble = "stale", Trouble("; ".join(filter(None, [reason, trouble.cause])), trouble.remedy)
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
        estimated_rows=job.estimated_rows if job else 0,
        copy_rate=job.rate if job else 0,
    )
