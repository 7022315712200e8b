"""Builds a writer's report on each table."""

from dataclasses import replace
from functools import partial

from tailrace.runtime.proofs import REPAIR
from tailrace.runtime.reports import LIST_LETTERS, TableReport, Trouble
from tailrace_writers.lanes.lagging_tables import CATCHING_UP, LaggingTable
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Letter, TableRecord

_UNCOPIED = Trouble(
    "it needs a new copy, and the source is a feed",
    "set source.copy_from; or load the table into the target again, then run: tailrace recopy FILE TABLE --from WHERE",
)


def table_reports(context: Context, lagging: dict[int, LaggingTable]) -> dict[int, TableReport]:
    """Return reports on this process's tables, and on spread tables whose rows it has missed."""
    positions = [context.state_store.channels[channel] for channel in context.own_channels]
    held = {i: held for position in positions for i, held in context.state_store.pruned(position).held.items()}
    awaited = context.state_store.awaited(context.own_channels)
    reports = {}
    for record in list(context.state_store.tables.values()):
        ours = record.channel in context.own_channels
        if (record.name in context.wanted or record.aside) and (ours or record.id in held or record.id in awaited):
            aside = lagging.get(record.id, CATCHING_UP) if record.aside and ours else None
            if record.id in held and (trouble := held[record.id].trouble):
                aside = LaggingTable(trouble, held=True)
            if record.id in awaited and not (aside or context.can_copy):
                aside = LaggingTable(_UNCOPIED, held=True)
            report = _report(record, aside, awaited=record.id in awaited or record.id in held)
            if report.state == "live" and context.is_ahead(record):
                report = replace(report, state="stale", why="waiting for the other tables to catch up with it")
            if context.doubts and context.doubts.revision:
                doubts = context.doubts.against(context.pipeline_id, context.name, record.id, record.copied_since)
                report = replace(report, doubts=doubts)
            reports[record.id] = _with_letters(report, list(context.state_store.letters.get(record.id, {}).values()))
    return reports


def _with_letters(report: TableReport, letters: list[Letter]) -> TableReport:
    if not letters:
        return report
    dropped = sum(letter.state == "dropped" for letter in letters)
    report = replace(report, letters=len(letters) - dropped, dropped_letters=dropped, refusal=letters[-1].cause)
    if report.state != "live":
        return report
    why = f"{report.letters} dead letters and {dropped} dropped ones; the last was refused because {report.refusal}"
    remedy = LIST_LETTERS if report.letters else REPAIR
    return replace(report, state="incomplete", why=why, remedy=remedy)


def _report(record: TableRecord, aside: LaggingTable | None, *, awaited: bool) -> TableReport:
    report = partial(TableReport, record.name, version=record.known, aside=bool(aside))
    report = partial(report, aside_since=record.aside.time if record.aside else 0, copied_since=record.copied_since)
    if aside:
        return report("held" if aside.held else "stale", aside.trouble.cause, aside.trouble.remedy)
    if not record.copied_since or not record.table:
        return report("copying")
    if record.copy or awaited:
        return report("stale", "being copied again" if record.copy else "waiting for a new copy", whole=not awaited)
    return report("live", whole=True)
