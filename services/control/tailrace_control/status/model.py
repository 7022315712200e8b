"""The state of a pipeline, put together from what its services report.

A service's health comes from its current report. Everything else comes from its last known facts, which an outage
does not change.
"""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field, replace
from datetime import datetime
from typing import NamedTuple, TypeVar

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.runtime import clock
from tailrace.runtime.proofs import Proof, ScrubRecord
from tailrace.runtime.reports import (
    SCRUB,
    ScrubReport,
    ServiceReport,
    TableReport,
    TableState,
    Trouble,
    rank,
    writer_service,
)
from tailrace.runtime.status_store import StatusStore
from tailrace_control.remedies import fill_in
from tailrace_control.status.lag import known_lag, lag_at
from tailrace_control.terminal import moment

NEEDS_MENDING: tuple[TableState, ...] = "held", "differs", "incomplete"  # these have a cause of their own
FEED_DRIFT_SECONDS = 3600  # a feed's drift proves nothing, so it counts for no longer than this


@dataclass(frozen=True)
class ServiceStatus:
    up: bool
    cause: str
    remedy: str
    rows_per_second: int
    host: str
    pid: int


@dataclass(frozen=True)
class TableStatus:
    state: TableState
    cause: str
    remedy: str
    key: str
    channel: str
    copies: int
    copied_rows: int
    estimated_rows: int
    rows_per_second: int
    seconds_left: int | None
    drift: int = 0  # rows that did not match a change's old values, since the writer started
    dead_letters: int = 0
    dropped_letters: int = 0
    rebuildable_from: str | None = None  # the earliest moment that `replay --until` can name
    verified_at: str | None = None  # when the last complete comparison that found it equal began
    repairs: int = 0  # how often the scrub has repaired it
    repaired_rows: int = 0  # by their keys; a new copy counts none
    repaired_at: str | None = None
    drifted: bool = False  # it has drifted, and has been neither proven equal nor copied since
    dead_letter_cause: str = ""  # why the target refused the last one


@dataclass(frozen=True)
class TargetStatus:
    writer: ServiceStatus
    lag_seconds: float | None  # None: unknown
    tables: dict[str, TableStatus]
    paused: bool = False
    topic_seconds_left: int | None = None  # before what it has yet to read expires; None: never, or unknown


@dataclass(frozen=True)
class ScrubStatus(ServiceStatus):
    """Its cause also says so if it has not finished a round in time."""

    behind: bool = False  # that is its only trouble
    due: int = 0  # the tables, counted once for each target, that wait to be compared or are being compared
    overdue: int = 0
    waiting: dict[str, str] = field(default_factory=dict)  # the targets that it leaves alone for now, and why
    unverifiable: dict[str, str] = field(default_factory=dict)  # the targets that it can never compare, and why


@dataclass(frozen=True)
class Status:
    pipeline: str
    position: str
    version: int  # of the settings in effect
    file_differs: bool
    transactions: int  # since the router began
    spanning_transactions: int
    pin_together: list[list[str]]
    capture: ServiceStatus
    router: ServiceStatus
    targets: dict[str, TargetStatus]
    binlog_seconds_left: int | None = None  # before the source purges binlog that capture has yet to read
    capture_lag_seconds: float | None = None
    router_lag_seconds: float | None = None
    scrub: ScrubStatus | None = None  # None: it is off
    wal_retained_bytes: int | None = None  # what the pipeline's slot keeps on a PostgreSQL source's disk
    wal_bytes_left: int | None = None  # before the source invalidates the slot; None: it has no limit

    @property
    def services(self) -> dict[str, ServiceStatus]:
        """Return every service that should be running, by the name that people see."""
        writers = {f"writer {name}": target.writer for name, target in self.targets.items()}
        return {
            "capture": self.capture,
            "router": self.router,
            **writers,
            **({SCRUB: self.scrub} if self.scrub else {}),
        }


class _Upstream(NamedTuple):
    capture: ServiceReport
    captured: dict[int, TableReport]
    routed: dict[int, TableReport]


_Troubled = TypeVar("_Troubled", ServiceStatus, TableStatus)


def read_status(file: Pipeline, status_store: StatusStore) -> Status:
    plan = status_store.plan()
    pipeline = plan.over(file) if plan else file
    names = ["capture", "router", *map(writer_service, pipeline.targets), *[SCRUB] * file.scrubs]
    reports = {name: status_store.report(name) or ServiceReport() for name in names}
    services = {name: _service(name, report, reports.values()) for name, report in reports.items()}
    capture, router = reports["capture"].facts, reports["router"].facts
    upstream = _Upstream(reports["capture"], status_store.tables("capture"), status_store.tables("router"))
    targets = {}
    for name in pipeline.targets:
        report, writer = reports[writer_service(name)], services[writer_service(name)]
        passed = services["capture"], services["router"], writer
        stopped = next((Trouble(service.cause, service.remedy) for service in passed if service.cause), None)
        ours = not capture.pipeline or report.facts.pipeline in (capture.pipeline, "")
        written = status_store.tables(writer_service(name)) if ours else {}
        tables = _tables(pipeline, name, status_store, upstream, report, written, stopped)
        asides = [table.aside_since for table in written.values() if table.aside_since]
        left = _left(upstream.capture.retention.topics, min([report.read_to, *asides]))
        targets[name] = TargetStatus(_filled_in(writer, name), known_lag(capture, report), tables, report.paused, left)
    scrub = reports.get(SCRUB, ServiceReport())
    wal = (None if scrub.silent else scrub.retention.wal) or upstream.capture.retention.wal
    only_target = next(iter(targets)) if len(targets) == 1 else ""
    return Status(
        pipeline.name,
        capture.position,
        plan.version if plan else 0,
        bool(plan and plan.differs_from(file)),
        router.transactions,
        router.spanning,
        router.together,
        _filled_in(services["capture"], only_target),
        _filled_in(services["router"], only_target),
        targets,
        _left(upstream.capture.retention.binlog, upstream.capture.read_to),
        lag_at(capture, capture.mark, 0) if capture.pipeline else None,
        known_lag(capture, router),
        _scrub(services[SCRUB], reports[SCRUB].scrub or ScrubReport()) if file.scrubs else None,
        *(astuple(wal) if wal else ()),
    )


def _tables(
    pipeline: Pipeline,
    target: str,
    status_store: StatusStore,
    upstream: _Upstream,
    writer: ServiceReport,
    written: dict[int, TableReport],
    stopped: Trouble | None,
) -> dict[str, TableStatus]:
    """Return a target's tables by name. Of two that have the same name, the one in the worse state counts."""
    capture, captured, routed = upstream
    wanted, pipeline_id = Patterns(pipeline.targets[target].tables), capture.facts.pipeline
    ids = {i for i, table in captured.items() if table.name in wanted} | {i for i, t in written.items() if t.aside}
    proofs, records = status_store.proofs(target), status_store.scrub_records(target)
    fed_drift = writer.facts.drifted_at if pipeline.source.format else {}
    tables = []
    for i in sorted(ids):
        name = str((captured.get(i) or written[i]).name)
        table = _table(captured.get(i), written.get(i), target, stopped, routed.get(i))
        table = replace(
            table, drift=writer.facts.drift.get(i, 0), rebuildable_from=_rebuildable(captured.get(i), capture)
        )
        table = _with_comparisons(table, pipeline_id, proofs.get(i), records.get(i), fed_drift.get(i, 0))
        tables.append((name, _filled_in(table, target, name)))
    return dict(sorted(tables, key=lambda each: (each[0], _rank(each[1]))))


def _scrub(service: ServiceStatus, scrub: ScrubReport) -> ScrubStatus:
    delay = None if service.cause else scrub.delay
    if delay:
        service = replace(service, cause=delay.cause, remedy=delay.remedy)
    return ScrubStatus(
        **vars(_filled_in(service, "")),
        behind=bool(delay),
        due=scrub.due,
        overdue=scrub.overdue,
        waiting=scrub.waiting if service.up else {},
        unverifiable=scrub.unverifiable,
    )


def _with_comparisons(
    table: TableStatus, pipeline: str, proof: Proof | None, record: ScrubRecord | None, fed_drift_at: float
) -> TableStatus:
    """Add what comparisons have found. `pipeline` is empty until capture has said which it is.

    A feed's drift raises no doubt, so only its time tells whether a comparison has come after it.
    """
    proven = proof.began if proof and pipeline in (proof.basis.pipeline, "") else 0
    if proven:
        table = replace(table, verified_at=moment(int(proven * 1000) * 1000))
    if fed_drift_at > max(proven, clock.time() - FEED_DRIFT_SECONDS):
        table = replace(table, drifted=True)
    if record and record.repairs and pipeline in (record.pipeline, ""):
        at = moment(int(record.repaired_at * 1000) * 1000)
        table = replace(table, repairs=record.repairs, repaired_rows=record.repaired_rows, repaired_at=at)
    return table


def _filled_in(status: _Troubled, target: str, table: str = "") -> _Troubled:
    return replace(status, remedy=fill_in(status.remedy, target=target, table=table)) if status.remedy else status


def seconds_of(when: str) -> float:
    """Return one of a table's times as seconds since the epoch."""
    return datetime.fromisoformat(when).timestamp()


def _left(retention: int | None, read_to: int) -> int | None:
    return max(0, round(read_to / 1000 + retention - clock.time())) if retention is not None and read_to else None


def _rebuildable(table: TableReport | None, capture: ServiceReport) -> str | None:
    retained = (done for began, done in (table.baselines if table else ()) if began > capture.retention.reach)
    return next((moment(-(-done // 1000) * 10**6) for done in retained), None)


def _service(name: str, report: ServiceReport, everyone: Iterable[ServiceReport]) -> ServiceStatus:
    command, _, target = name.partition(":")
    shown, up = "the scrub" if name == SCRUB else name.replace(":", " "), not report.silent
    if up:
        trouble = report.trouble or Trouble(f"{shown} is starting" if report.last_working else "")
    elif all(other.silent for other in everyone):
        trouble = Trouble(f"{shown} is not running", "start the pipeline: tailrace run FILE")
    else:
        trouble = Trouble(f"{shown} is not running", f"start it: tailrace {command} FILE {target}".rstrip())
    return ServiceStatus(up, trouble.cause, trouble.remedy, report.rate if up else 0, report.host, report.pid)


def _table(
    captured: TableReport | None,
    written: TableReport | None,
    target: str,
    stopped: Trouble | None,
    routed: TableReport | None,
) -> TableStatus:
    """Combine capture's and the writer's reports on a table.

    The worse state counts. While a service that it passes through is not working, a live table is stale, and any
    other keeps its state.
    """
    source = captured or written
    assert source is not None
    waiting = f"waiting for target {target}"
    written = written or replace(source, state="copying", why="", remedy="")
    if written.doubts and written.state in ("live", "stale") and not written.aside:
        doubt = written.doubts[0]
        written = replace(written, state="held" if doubt.held else "differs", why=doubt.cause, remedy=doubt.remedy)
    worse = max(source, written, key=_rank)
    state, trouble = worse.state, Trouble(worse.why, worse.remedy)
    if state == "copying" and worse is written:
        trouble = Trouble(worse.why or waiting, worse.remedy)
    if stopped and state not in NEEDS_MENDING:
        state, trouble = "stale" if state == "live" else state, stopped
    left = source.estimated_rows - source.copied_rows
    return TableStatus(
        state,
        trouble.cause,
        trouble.remedy,
        source.key,
        routed.channel if routed else "",
        source.copies,
        source.copied_rows,
        source.estimated_rows,
        source.copy_rate,
        round(left / source.copy_rate) if source.copy_rate and left > 0 else None,
        dead_letters=written.letters,
        dropped_letters=written.dropped_letters,
        drifted=any(doubt.finder == "drift" for doubt in written.doubts),
        dead_letter_cause=written.refusal,
    )


def _rank(table: TableReport | TableStatus) -> int:
    return rank(table.state)
