"""The metrics of the whole pipeline, which no one service knows."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from tailrace.runtime.metrics import Sample
from tailrace.runtime.reports import TableState
from tailrace_control.status.model import ScrubStatus, ServiceStatus, Status, TargetStatus, seconds_of


def figures(name: str, status: Status | None) -> Iterator[Sample]:
    labels = {"pipeline": name}
    yield "status_known", "Whether the console can read the pipeline's status.", labels, status is not None
    if status is None:
        return
    yield "file_differs", "Whether the file has changes that are not in effect.", labels, status.file_differs
    yield "binlog_seconds_left", "Seconds until the source purges unread binlog.", labels, status.binlog_seconds_left
    yield "wal_retained_bytes", "WAL that the pipeline's slot keeps in the source.", labels, status.wal_retained_bytes
    yield "wal_bytes_left", "WAL that the slot may yet keep before it is invalidated.", labels, status.wal_bytes_left
    yield "capture_lag_seconds", "How far capture is behind the source.", labels, status.capture_lag_seconds
    yield from _service(labels | {"stage": "capture", "target": ""}, status.capture, paused=False)
    yield from _service(labels | {"stage": "router", "target": ""}, status.router, paused=False)
    for target_name, target in status.targets.items():
        yield from _service(labels | {"stage": "writer", "target": target_name}, target.writer, paused=target.paused)
        yield from _target(labels | {"target": target_name}, target)
        yield from _proofs(labels | {"target": target_name}, target)
    if status.scrub:
        yield from _scrub(labels, status.scrub, list(status.targets))


def _service(labels: dict[str, str], service: ServiceStatus, *, paused: bool) -> Iterator[Sample]:
    yield "stalled", "Whether a stage is down, or has a fault or a stall.", labels, bool(service.cause) and not paused
    yield "rows_per_second", "The rows that a stage passes on each second.", labels, service.rows_per_second


def _target(labels: dict[str, str], target: TargetStatus) -> Iterator[Sample]:
    tables = target.tables.values()
    yield "lag_seconds", "The age of the oldest commit that a target may lack.", labels, target.lag_seconds
    yield "paused", "Whether a target is paused.", labels, target.paused
    yield "topic_seconds_left", "Seconds until a target's unread changes expire.", labels, target.topic_seconds_left
    yield "dead_letters", "Rows that a target has refused.", labels, sum(table.dead_letters for table in tables)
    yield (
        "drift_rows_total",
        "Rows that did not match a change's old values.",
        labels,
        sum(table.drift for table in tables),
    )
    drifted = sum(table.drifted for table in tables)
    yield "drifted_tables", "Tables that have drifted, and have not been proven equal since.", labels, drifted
    left = sum(max(0, table.estimated_rows - table.copied_rows) for table in tables)
    yield "copy_rows_left", "An estimate of the rows that running copies have yet to read.", labels, left
    states = Counter(table.state for table in tables)
    for state in get_args(TableState):
        yield "tables", "A target's tables, by state.", labels | {"state": state}, states[state]


def _proofs(labels: dict[str, str], target: TargetStatus) -> Iterator[Sample]:
    tables = target.tables.values()
    proofs = [seconds_of(table.verified_at) for table in tables if table.verified_at]
    yield "unproven_tables", "Tables that no comparison has found equal yet.", labels, len(tables) - len(proofs)
    oldest = min(proofs, default=None)
    yield "oldest_proof_timestamp_seconds", "The earliest `verified_at` of a target's tables.", labels, oldest
    yield "repairs_total", "Repairs by the scrub.", labels, sum(table.repairs for table in tables)
    rows = sum(table.repaired_rows for table in tables)
    yield "repaired_rows_total", "Rows that the scrub has repaired by their keys.", labels, rows
    last = max((seconds_of(table.repaired_at) for table in tables if table.repaired_at), default=None)
    yield "last_repair_timestamp_seconds", "When the scrub last repaired one of a target's tables.", labels, last


def _scrub(labels: dict[str, str], scrub: ScrubStatus, targets: list[str]) -> Iterator[Sample]:
    """Yield the scrub's metrics. It is no stage, so `stalled` leaves it out: changes flow without it."""
    yield "scrub_stalled", "Whether the scrub is down, or has a fault.", labels, bool(scrub.cause) and not scrub.behind
    yield "scrub_due_tables", "Tables that wait to be compared, once for each target.", labels, scrub.due
    yield "scrub_overdue_tables", "Those that were not compared within scrub.every.", labels, scrub.overdue
    for name in targets:
        own = labels | {"target": name}
        yield "scrub_waiting", "Whether the scrub leaves a target alone for now.", own, name in scrub.waiting
        yield "scrub_unverifiable", "Whether the scrub can never compare a target.", own, name in scrub.unverifiable
