"""Shows a status to people. Names and causes are users' text, never markup or control characters."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from tailrace.runtime.reports import PAUSED, TableState
from tailrace.units import rough_duration, size
from tailrace_control.remedies import fill_in
from tailrace_control.status.model import (
    NEEDS_MENDING,
    ScrubStatus,
    ServiceStatus,
    Status,
    TableStatus,
    TargetStatus,
    seconds_of,
)
from tailrace_control.terminal import printable

SOON_SECONDS = 6 * 3600  # an expiry that is further off is not mentioned
URGENT_SECONDS = 3600

_COLOURS: dict[TableState, str] = {
    "live": "green",
    "copying": "cyan",
    "incomplete": "red",
    "differs": "red",
    "stale": "yellow",
    "held": "bold red",
}


def render(status: Status, *, most_tables: int | None = None) -> RenderableType:
    """Lay out the status. With `most_tables`, only that many tables are listed, and none that is live.

    Otherwise print it with `crop=False`: the terminal is left to wrap a remedy, so that its command can be pasted.
    """
    remedy: Callable[..., RenderableType] = _unbroken if most_tables is None else _PanelRemedy
    parts: list[RenderableType] = [_services(status), *map(remedy, _remedies(status))]
    if status.file_differs:
        differs = f"The file differs from version {status.version}, which is in effect. Run: tailrace apply FILE"
        parts.append(remedy(fill_in(differs), "yellow"))
    if status.spanning_transactions and most_tables is None:
        parts.append(
            _text(f"{status.spanning_transactions:,} of {status.transactions:,} transactions spanned channels.")
        )
        parts += [_text(f"  To keep them whole, pin together: {', '.join(group)}") for group in status.pin_together]
    parts += [*_deadlines(status), *_unscrubbed(status)]
    rows = sorted(_rows(status), key=lambda row: (row[2].state not in NEEDS_MENDING, not row[2].copied_rows))
    if most_tables is not None:
        rows = [row for row in rows if row[2].state != "live" or row[2].drifted]
    if shown := rows[:most_tables]:
        parts += ["", _tables(shown)]
    if len(rows) > len(shown):
        parts.append(_text(f"and {len(rows) - len(shown)} more", "dim"))
    for name, targets, table in shown:
        if table.state in NEEDS_MENDING:
            state = "differs" if table.state == "differs" else f"is {table.state}"
            parts += ["", _text(f"{name} {state} in {targets}: {table.cause}"), remedy(f"  fix: {table.remedy}")]
    return Group(*parts)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _unbroken(text: str, style: str = "") -> Text:
    return Text(printable(text), style, no_wrap=True, overflow="ignore")


@dataclass
class _PanelRemedy:
    """A remedy in a live panel, whose lines the terminal cannot be left to wrap. Its command is never broken."""

    text: str
    style: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        words, found, arguments = printable(self.text).rpartition(": tailrace ")
        command = f"    tailrace {arguments}"
        if not found or cell_len(printable(self.text)) <= options.max_width:
            yield _text(self.text, self.style)
        elif cell_len(command) <= options.max_width:
            yield from (Text(f"{words}:", self.style), Text(command, self.style))
        else:
            yield Text(f"{words}: a command that is too long for this panel. To see it, run:", self.style)
            yield _text(fill_in("    tailrace status FILE"), self.style)


def _unscrubbed(status: Status) -> Iterator[Text]:
    if scrub := status.scrub:
        yield from (_text(f"The scrub leaves {name} alone for now: {why}") for name, why in scrub.waiting.items())
        yield from (_text(f"The scrub cannot compare {name}: {why}") for name, why in scrub.unverifiable.items())


def _deadlines(status: Status) -> Iterator[Text]:
    if (kept := status.wal_retained_bytes) is not None:
        left = status.wal_bytes_left
        limit = "" if left is None else f", and may keep {size(left)} more"
        yield _text(
            f"The slot keeps {size(kept)} of WAL in the source{limit}.",
            "red" if left is not None and left < kept else "",
        )
    deadlines = {"The source will purge unread binlog": status.binlog_seconds_left}
    for name, target in status.targets.items():
        deadlines[f"Kafka will delete changes that {name} has not read"] = target.topic_seconds_left
    for warning, left in deadlines.items():
        if left is not None and left < SOON_SECONDS:
            when = f"in {rough_duration(left)}" if left else "at any moment"
            yield _text(f"{warning} {when}.", "red" if left < URGENT_SECONDS else "yellow")


def _services(status: Status) -> Table:
    grid = Table("service", "state", "rows/s", "lag", "", box=None, pad_edge=False)
    grid.add_row(*_service("capture", status.capture), "", _text(status.capture.cause or status.position))
    grid.add_row(*_service("router", status.router), "", _text(status.router.cause))
    for name, target in status.targets.items():
        grid.add_row(
            *_service(f"writer {name}", target.writer), _lag(target), _text(target.writer.cause or _counts(target))
        )
    if scrub := status.scrub:
        grid.add_row(*_service("scrub", scrub), "", _text(scrub.cause or _proven(status)))
    return grid


def _proven(status: Status) -> str:
    tables = [table for target in status.targets.values() for table in target.tables.values()]
    return f"{sum(bool(table.verified_at) for table in tables):,} of {len(tables):,} verified"


def _remedies(status: Status) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for name, service in status.services.items():
        if service.cause and service.remedy:
            names.setdefault(service.remedy, []).append(name)
    return (f"  fix for {', '.join(services)}: {remedy}" for remedy, services in names.items())


def _service(name: str, service: ServiceStatus) -> tuple[Text, Text, str]:
    state = (
        _text("down", "bold red")
        if not service.up
        else _text("behind", "yellow")
        if isinstance(service, ScrubStatus) and service.behind
        else _text(PAUSED if service.cause.startswith(PAUSED) else "stuck", "yellow")
        if service.cause
        else _text("up", "green")
    )
    return _text(name), state, f"{service.rows_per_second:,}"


def _lag(target: TargetStatus) -> str:
    lag = target.lag_seconds
    return "?" if lag is None else f"{lag:.1f} s" if lag < 60 else str(timedelta(seconds=round(lag)))


def _counts(target: TargetStatus) -> str:
    counts = Counter(table.state for table in target.tables.values())
    return ", ".join(f"{counts[state]} {state}" for state in _COLOURS if counts[state]) or "no tables"


def _rows(status: Status) -> Iterator[tuple[str, str, TableStatus]]:
    """Yield the rows of the list of tables. Targets that agree about a table share a row, with their oldest proof."""
    agreeing: dict[tuple[str, TableStatus], list[str]] = {}
    for target_name, target in status.targets.items():
        for name, table in target.tables.items():
            agreeing.setdefault((name, replace(table, verified_at=None)), []).append(target_name)
    for (name, table), targets in sorted(agreeing.items(), key=lambda item: item[0][0]):
        oldest = min(status.targets[target].tables[name].verified_at or "" for target in targets)
        yield name, ", ".join(targets), replace(table, verified_at=oldest or None)


def _tables(rows: list[tuple[str, str, TableStatus]]) -> Table:
    headings = "table", "targets", "state", "verified", "key", "channel", "rebuildable from", ""
    grid = Table(*headings, box=None, pad_edge=False)
    for column in grid.columns:
        column.overflow = "fold"
    for name, targets, table in rows:
        grid.add_row(
            _text(name),
            _text(targets),
            _text(table.state, _COLOURS[table.state]),
            _ago(table.verified_at) if table.verified_at else "not yet",
            _text(table.key),
            _text(table.channel),
            f"{table.rebuildable_from[:19]}Z" if table.rebuildable_from else "-",
            _detail(table),
        )
    return grid


def _ago(when: str) -> str:
    return f"{rough_duration(max(0, round(time.time() - seconds_of(when))))} ago"


def _detail(table: TableStatus) -> RenderableType:
    notes = ["" if table.state in NEEDS_MENDING else table.cause]
    notes += [f"{table.drift:,} rows had drifted"] * bool(table.drifted and table.drift)
    notes += [f"last repaired {_ago(table.repaired_at)}, repairs: {table.repairs:,}"] if table.repaired_at else []
    cause = _text("; ".join(filter(None, notes)))
    if not table.copied_rows:
        return cause
    left = "" if table.seconds_left is None else f", {timedelta(seconds=table.seconds_left)} left"
    figures = Table.grid(padding=(0, 1))
    bar = ProgressBar(max(table.estimated_rows, table.copied_rows), table.copied_rows, width=10)
    figures.add_row(bar, f"{table.copied_rows:,} rows, {table.rows_per_second:,}/s{left}")
    return Group(figures, cause) if cause else figures
