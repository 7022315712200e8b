"""Detects tables that were recreated while the writer ran, as by the restore of a dump.

A dump restores a table's stamp along with its old rows, so the stamp cannot reveal it. The identity that the server
gives a new table can, and each table's record keeps that as its birth. Nothing shows whether a dump has the tables and
the state as of one moment. So a table is copied again if it or the state table is not the one that we knew.

MySQL also gives a table a new birth at every ALTER. Our own ALTERs raise the stamp. A user's ALTER shows as a changed
outline, and we then raise the stamp ourselves, so that every earlier dump has a lower one.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from tailrace.errors import Blocked, Missing, Unavailable
from tailrace.runtime import clock
from tailrace_writers.api.abilities import Incarnation, Outline, Restorable
from tailrace_writers.api.table_comment import MERGED, Stamp
from tailrace_writers.connection.target import Target
from tailrace_writers.sql.state import LOCK_SECONDS
from tailrace_writers.state.context import Context, TableTrouble, blaming
from tailrace_writers.state.records import Known, Physical, TableRecord

SWEEP_SECONDS = 5.0
LONGEST_DEFINITIONS_SECONDS = 30.0  # the first look at a table costs far more than the later ones
SWEEP_BACKOFF, CHECK_BACKOFF = 200, 25  # after a check, a lane works for this many times as long as the check took


class Changed(Missing):
    """A table that was just written is not as we knew it. The rows are rolled back, and the table is inspected."""


class Fate(Enum):
    KEPT = auto()
    ALTERED = auto()  # a user has altered it
    REPLACED = auto()  # it was replaced by a table with the definition that we know
    LOST = auto()  # it is gone, or may have any definition


class Finding(NamedTuple):
    record: TableRecord  # the record as it must now be stored
    needs_copy: bool


def fate_of(known: Known, found: Incarnation, stamp: Stamp, outline: Outline, indexes: Collection[str]) -> Fate:
    """Return what happened to a table that has our stamp.

    `indexes` are the source's, which some loaders add after the rows.
    """
    if found.state != known.state:
        return Fate.REPLACED if (stamp.progress, outline) == (known.progress, known.outline) else Fate.LOST
    if stamp.progress != known.progress:
        return Fate.KEPT if stamp.progress > known.progress else Fate.LOST
    if outline == known.outline:
        return Fate.KEPT if found.birth == known.birth else Fate.REPLACED
    if Outline() in (outline, known.outline):  # the table was dropped between our two queries, now or then
        return Fate.LOST
    dropped = set(known.outline.indexes).difference(outline.indexes)
    return Fate.ALTERED if dropped.isdisjoint(indexes) else Fate.REPLACED


class Inspector:
    """Compares a connection's tables with their records. It finds nothing in a target that is not `Restorable`."""

    def __init__(self, context: Context, target: Target) -> None:
        self._context = context
        self._target = target
        self._catalog = target.writer if isinstance(target.writer, Restorable) else None

    def review(self, records: Collection[TableRecord], *, certain: bool, bump: bool = True) -> list[Finding]:
        """Return findings for the records that must change. Unless `bump` is False, no transaction may be open.

        Unless `certain`, a notice may be half done after a crash, so a table may rightly have left its name.
        """
        if not (catalog := self._catalog):
            return []
        pairs = [(record, physical) for record in records for physical in record.physicals]
        found = catalog.incarnations({physical.name for _, physical in pairs}) if pairs else {}
        changed = [(r, p) for r, p in pairs if self._differs(r, p, found.get(p.name), young=certain)]
        outlines = catalog.outlines({physical.name for _, physical in changed if physical.name in found})
        findings = {record.id: Finding(record, needs_copy=False) for record, _ in changed}
        for record, physical in changed:
            incarnation, outline = found.get(physical.name), outlines.get(physical.name, Outline())
            fate = self._fate(record, physical, incarnation, outline, certain=certain)
            known = self._known(record, physical, incarnation, outline)
            if fate is Fate.ALTERED:
                known = self._bumped(catalog, record, physical) if bump else None
            findings[record.id] = _amended(findings[record.id], physical, fate, known)
        before = {record.id: record for record in records}
        return [finding for finding in findings.values() if finding.record != before[finding.record.id]]

    def check_written(self, records: Collection[TableRecord]) -> set[int]:
        """Check the tables before a commit, while our locks keep them in place.

        Return those that still need a `review`.
        """
        pairs = [(record, physical) for record in records for physical in record.physicals]
        if not (self._catalog and pairs):
            return set()
        found = self._catalog.incarnations({physical.name for _, physical in pairs})
        if changed := {r.id for r, p in pairs if p.name in found and self._is_recreated(r, p, found[p.name])}:
            raise TableTrouble(sorted(changed), Changed("target", "the table has changed in the target"))
        return {r.id for r, p in pairs if self._differs(r, p, found.get(p.name), young=True)}

    def accepted(self, records: Collection[TableRecord], *, outline: bool = True) -> list[TableRecord]:
        """Return the records with their tables' current incarnations, right after a change of our own.

        Without `outline`, they must pass through `outlined` before they are stored.
        """
        if not (catalog := self._catalog):
            return list(records)
        pairs = [(record, physical) for record in records for physical in record.physicals]
        found = catalog.incarnations({physical.name for _, physical in pairs}) if pairs else {}
        changed = {p.name for r, p in pairs if p.name in found and self._differs(r, p, found[p.name], young=False)}
        outlines = catalog.outlines(changed) if outline else {}

        def latest(record: TableRecord) -> Iterator[tuple[str, Known]]:
            for physical in record.physicals:
                name, known = physical.name, record.incarnations.get(str(physical.name))
                if name in changed:
                    known = self._known(record, physical, found[name], outlines.get(name, Outline()))
                if known:
                    yield str(name), known

        return [replace(record, incarnations=dict(latest(record))) for record in records]

    def outlined(self, records: Collection[TableRecord]) -> list[TableRecord]:
        """Add the tables' outlines. Their births stay as they were accepted, so a table replaced since then shows."""
        names = {physical.name for record in records for physical in record.physicals}
        outlines = self._catalog.outlines(names) if self._catalog else {}
        found = {str(name): outline for name, outline in outlines.items()}

        def completed(record: TableRecord) -> dict[str, Known]:
            return {n: replace(known, outline=found.get(n, Outline())) for n, known in record.incarnations.items()}

        return [replace(record, incarnations=completed(record)) for record in records]

    def await_restore(self, record: TableRecord) -> None:
        """Raise Blocked while a restore runs, which would add its rows to a copy's.

        Call it before a copy begins or ends.
        """
        if not (self._catalog and record.restored) or (record.copy and not record.shadow):
            return
        routing = self._context.mappings.routing
        name = record.table.name if record.table else routing.name(record.name)
        if self._catalog.is_being_restored(None if routing.merges(record.name) else name):
            raise Blocked("target", "a restore may still be loading the table", "wait for the restore to end")

    def _stamp(self, record: TableRecord, physical: Physical, found: Incarnation | None) -> Stamp | None:
        stamp = Stamp.parse(found.comment) if found else None
        ours = self._context.owner, self._context.pipeline_id, MERGED if physical.merged else record.id
        return stamp if stamp and (stamp.owner, stamp.pipeline, stamp.table_id) == ours else None

    def _is_recreated(self, record: TableRecord, physical: Physical, found: Incarnation) -> bool:
        """Whether the table has a new birth, other than from an ALTER by another shard's lane."""
        known, stamp = record.incarnations.get(str(physical.name)), self._stamp(record, physical, found)
        return known is not None and found.birth != known.birth and not (stamp and stamp.progress > known.progress)

    def _differs(self, record: TableRecord, physical: Physical, found: Incarnation | None, *, young: bool) -> bool:
        """Whether the table differs from its record.

        With `young`, it also counts if an ALTER within the second of its birth may have gone unseen.
        """
        known, stamp = record.incarnations.get(str(physical.name)), self._stamp(record, physical, found)
        if known is None or found is None:
            return True
        same = (found.birth, found.state) == (known.birth, known.state)
        return not same or (stamp is not None and stamp.progress != known.progress) or (young and known.young)

    def _fate(
        self, record: TableRecord, physical: Physical, found: Incarnation | None, outline: Outline, *, certain: bool
    ) -> Fate:
        known, stamp = record.incarnations.get(str(physical.name)), self._stamp(record, physical, found)
        if found is None or stamp is None:
            strange = found is not None and Stamp.parse(found.comment) is None
            return Fate.LOST if certain or strange else Fate.KEPT
        if known is None:
            return Fate.KEPT
        indexes = self._context.table(record.id, physical.version).indexes
        return fate_of(known, found, stamp, outline, {index.name.lower() for index in indexes})

    def _known(
        self, record: TableRecord, physical: Physical, found: Incarnation | None, outline: Outline
    ) -> Known | None:
        stamp = self._stamp(record, physical, found)
        return Known(found.birth, found.state, stamp.progress, outline, found.young) if found and stamp else None

    def _bumped(self, catalog: Restorable, record: TableRecord, physical: Physical) -> Known | None:
        name = physical.name
        with blaming(record.id), self._target.exclusive(f"name/{name}", LOCK_SECONDS):
            if stamp := Stamp.parse(comment := self._target.stamp(name) or ""):
                catalog.restamp(name, replace(stamp, revision=stamp.revision + 1).onto(comment))
            found, outlines = catalog.incarnations([name]), catalog.outlines([name])
        return self._known(record, physical, found.get(name), outlines.get(name, Outline()))


def _amended(finding: Finding, physical: Physical, fate: Fate, known: Known | None) -> Finding:
    record, name = finding.record, str(physical.name)
    if fate is Fate.LOST or (fate is Fate.REPLACED and physical == record.shadow):
        table, shadow = (None if each == physical else each for each in (record.table, record.shadow))
        others = {other: each for other, each in record.incarnations.items() if other != name}
        record = replace(record, table=table, shadow=shadow, incarnations=others)
    elif known:
        record = replace(record, incarnations=record.incarnations | {name: known})
    if fate in (Fate.LOST, Fate.REPLACED):
        return Finding(replace(record, copy=0, restored=True), needs_copy=True)
    return finding._replace(record=record)


def other_shards(replaced: Iterable[TableRecord], records: Iterable[TableRecord]) -> list[TableRecord]:
    """Return the other shards of the replaced merged tables, which have yet to notice."""
    names = {record.table.name for record in replaced if record.table and record.table.merged}
    return [r for r in records if r.table and r.table.name in names and not r.restored] if names else []


def trusted(records: Iterable[TableRecord]) -> list[TableRecord]:
    """Clear the records' incarnations, since the user vouches that the tables and the state are as of one moment."""
    return [replace(record, incarnations={}) for record in records if record.incarnations]


def check_not_restoring(target: Target) -> None:
    """Raise Unavailable while a restore may run.

    Call it before creating the state table, which the restore would fail to create.
    """
    writer = target.writer
    if isinstance(writer, Restorable) and not target.load("channel/") and writer.is_being_restored(None):
        cause = "the target has no positions, and a restore may be running"
        raise Unavailable("target", cause, "wait for the restore to end")


class InspectionSchedule:
    """Schedules a lane's inspections: of written tables before each commit, and of all tables periodically."""

    def __init__(self) -> None:
        self.written: set[int] = set()  # the tables written since they were last inspected
        self._check_at = 0.0
        self._sweep_at = self._definitions_at = clock.monotonic() + SWEEP_SECONDS

    def written_due(self, *, now: bool = False) -> Iterator[list[int]]:
        """Yield the written tables, unless the last inspection is too recent for what it cost."""
        began = clock.monotonic()
        if self.written and (now or began > self._check_at):
            yield list(self.written)
            self._check_at = clock.monotonic() + min(SWEEP_SECONDS, CHECK_BACKOFF * (clock.monotonic() - began))

    def all_due(self, tables: Iterable[int]) -> Iterator[list[int]]:
        """Yield all tables, if a full inspection is due."""
        if (began := clock.monotonic()) > self._sweep_at:
            yield list(tables)
            self._sweep_at = clock.monotonic() + max(SWEEP_SECONDS, SWEEP_BACKOFF * (clock.monotonic() - began))

    def definitions_due(self, tables: Iterable[int]) -> Iterator[list[int]]:
        """Yield all tables, if their definitions are due to be compared."""
        if (began := clock.monotonic()) > self._definitions_at:
            yield list(tables)
            rest = min(LONGEST_DEFINITIONS_SECONDS, SWEEP_BACKOFF * (clock.monotonic() - began))
            self._definitions_at = clock.monotonic() + max(SWEEP_SECONDS, rest)
