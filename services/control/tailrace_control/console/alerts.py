"""The conditions that need an operator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from tailrace.config.pipeline import Alerts
from tailrace.errors import TailraceError
from tailrace.runtime.proofs import REPAIR
from tailrace.runtime.reports import LIST_LETTERS, SCRUB
from tailrace.units import rough_duration, size
from tailrace_control.remedies import fill_in
from tailrace_control.status.model import Status, TableStatus

Kind = Literal["stall", "held", "differs", "retention", "wal", "dead_letters", "drift", "scrub", "unapplied", "repair"]

_URGENCY: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Alert:
    kind: Kind
    target: str
    subject: str  # a table or a service
    cause: str
    remedy: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.target, self.subject


def alerts_of(status: Status | TailraceError, settings: Alerts) -> list[Alert]:
    """Return the standing alerts, the most urgent kinds first. A repair is an event, and is not among them."""
    if isinstance(status, TailraceError):
        return [Alert("stall", "", status.side, status.cause, fill_in(status.remedy))]
    alerts = list(_of_services(status, settings))
    for name, target in status.targets.items():
        alerts += [alert for table, found in target.tables.items() for alert in _of_table(name, table, found)]
    return sorted(alerts, key=lambda alert: _URGENCY.index(alert.kind))


def _of_services(status: Status, settings: Alerts) -> Iterator[Alert]:
    for name, service in (("capture", status.capture), ("router", status.router)):
        if service.cause:
            yield Alert("stall", "", name, service.cause, service.remedy)
    yield from _expiring("", "binlog", status.binlog_seconds_left, settings)
    yield from _retained(status, settings)
    for name, target in status.targets.items():
        if target.writer.cause and not target.paused:
            yield Alert("stall", name, "writer", target.writer.cause, target.writer.remedy)
        elif (target.lag_seconds or 0) > settings.lag and not target.paused:
            remedy = "find the slowest stage on the console's page"
            yield Alert("stall", name, "writer", f"the target is {target.lag_seconds:,.0f} s behind", remedy)
        yield from _expiring(name, "topics", target.topic_seconds_left, settings)
    if status.scrub and status.scrub.cause:
        yield Alert("scrub", "", SCRUB, status.scrub.cause, status.scrub.remedy)
    if status.file_differs:
        cause = f"the file differs from version {status.version}, which is in effect"
        yield Alert("unapplied", "", "file", cause, fill_in("tailrace apply FILE"))


def _of_table(target: str, name: str, table: TableStatus) -> Iterator[Alert]:
    if table.state == "held":
        yield Alert("held", target, name, table.cause, table.remedy)
    elif table.state == "differs":
        yield Alert("drift" if table.drifted else "differs", target, name, table.cause, table.remedy)
    elif table.drifted:
        cause = "rows in the target did not match the changes that were applied to them"
        yield Alert("drift", target, name, cause, fill_in(REPAIR, target=target, table=name))
    if table.dead_letters:
        why = f"; the last was refused because {table.dead_letter_cause}" if table.dead_letter_cause else ""
        remedy = fill_in(LIST_LETTERS, target=target, table=name)
        yield Alert("dead_letters", target, name, f"{table.dead_letters:,} dead letters{why}", remedy)


def _expiring(target: str, what: str, seconds: int | None, settings: Alerts) -> Iterator[Alert]:
    if seconds is not None and seconds < settings.retention_left:
        when = f"in {rough_duration(seconds)}" if seconds else "at any moment"
        cause = f"unread changes expire from the {what} {when}"
        remedy = "lengthen the retention, or find out why the changes are not being read: tailrace status FILE"
        yield Alert("retention", target, what, cause, fill_in(remedy))


def _retained(status: Status, settings: Alerts) -> Iterator[Alert]:
    kept, left = status.wal_retained_bytes or 0, status.wal_bytes_left
    if kept > settings.wal_retained_gb * 10**9 or (left is not None and left < kept):
        then = "" if left is None else f", and after {size(left)} more every table must be copied again"
        remedy = "find out why the changes are not being read: tailrace status FILE"
        yield Alert(
            "wal", "", "slot", f"the slot keeps {size(kept)} of WAL on the source's disk{then}", fill_in(remedy)
        )
