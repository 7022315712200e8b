"""Carries out a notice in the target. Each can be repeated after a crash: the stamps tell what is done."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from tailrace.crash_points import Point, reach
from tailrace.errors import Missing, Refused
from tailrace.shaping.soft_deletes import keeps_deleted
from tailrace.wire.marks import Notice, NoticeKind, Subject
from tailrace_writers.api.table_comment import MERGED
from tailrace_writers.connection.target import Target
from tailrace_writers.schema import adaptation
from tailrace_writers.schema.copies import begin_copy, finish_copy
from tailrace_writers.schema.deleted_rows import mark_all
from tailrace_writers.schema.handover import NameHandover
from tailrace_writers.schema.history_notices import apply_to_history
from tailrace_writers.schema.loops import list_hops, refuse_loop
from tailrace_writers.schema.mending import lasting_misfits
from tailrace_writers.schema.names import keeps_rows
from tailrace_writers.schema.operation import Operation
from tailrace_writers.schema.renames import drop, rename
from tailrace_writers.schema.shards.shard import ShardChanges
from tailrace_writers.state.context import Context, blaming
from tailrace_writers.state.records import Changes, Physical, TableRecord, table_key
from tailrace_writers.state.restores import Inspector
from tailrace_writers.state.store import Proof

LOCK_SECONDS = 1.5


def carry_out(
    context: Context, target: Target, notice: Notice, mark: int, records: dict[int, TableRecord], proof: Proof
) -> Changes:
    """Carry out the notice for the tables in `records`, and return the changes that the lane should then commit."""
    operation, inspector = Operation(context, target, notice, mark), Inspector(context, target)
    with _locked(operation, records, proof):
        records = _inspected(inspector, notice, records)
        _run(operation, records)
        list_hops(operation, outcome := _outcome(operation, records))
        for record in inspector.accepted(outcome):
            if table_key(record.id) in operation.changes or record != context.state_store.tables.get(record.id):
                operation.changes[table_key(record.id)] = record
    return operation.changes


def begin_first_copy(
    context: Context, target: Target, notice: Notice, mark: int, records: dict[int, TableRecord], proof: Proof
) -> Changes:
    """Do as `carry_out` for a table that has no record yet, but leave its outline to `settle`.

    Its birth is read at once, since a restore may replace the table while the rest of the batch is created.
    """
    with _locked(operation := Operation(context, target, notice, mark), records, proof):
        _run(operation, records)
        created = Inspector(context, target).accepted(_outcome(operation, records), outline=False)
    return operation.changes | {table_key(record.id): record for record in created}


def settle(
    context: Context, target: Target, mark: int, begun: Changes, endings: Sequence[tuple[Notice, TableRecord]]
) -> Changes:
    """Return the changes for many first copies that have begun, and for many that end with no change in the target.

    They share the catalog's queries, which cost more than a CREATE TABLE. A table whose copy ends must still be the one
    that we knew.
    """
    inspector, created = Inspector(context, target), [r for r in begun.values() if isinstance(r, TableRecord)]
    with blaming(*(record.id for record in created), *(record.id for _, record in endings)):
        changes = begun | {table_key(record.id): record for record in inspector.outlined(created)}
        findings = {each.record.id: each for each in inspector.review([r for _, r in endings], certain=False)}
    for notice, record in endings:
        record, needs_copy = findings.get(record.id, (record, False))
        with blaming(record.id):
            if needs_copy:
                raise _replaced()
            _run(operation := Operation(context, target, notice, mark), {record.id: record})
        changes |= operation.changes
    return changes


@contextmanager
def _locked(operation: Operation, records: dict[int, TableRecord], proof: Proof) -> Iterator[None]:
    """The locks outlive us for as long as our statement runs, so a successor waits and then sees its stamp."""
    names = {str(operation.context.mappings.routing.name(subject.name)) for subject in operation.notice.subjects}
    names |= {str(record.table.name) for record in records.values() if record.table}
    with blaming(*records), ExitStack() as locks:
        for name in [*map(table_key, sorted(records)), *(f"name/{name}" for name in sorted(names))]:
            locks.enter_context(operation.target.exclusive(name, LOCK_SECONDS))
        proof.check(operation.target)
        yield


def _replaced() -> Missing:
    return Missing("target", "the table was replaced in the target")


def _inspected(inspector: Inspector, notice: Notice, records: dict[int, TableRecord]) -> dict[int, TableRecord]:
    """Return the records after inspection.

    Raise Missing for a replaced table, since our change would hide that from later checks.
    """
    if notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED) or keeps_rows(notice):
        return records
    findings = inspector.review(records.values(), certain=False)
    if any(finding.needs_copy for finding in findings):
        raise _replaced()
    for record in records.values() if notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.COPY_DONE) else ():
        inspector.await_restore(record)
    return records | {finding.record.id: finding.record for finding in findings}


def _outcome(operation: Operation, records: dict[int, TableRecord]) -> list[TableRecord]:
    """Return the new records of the tables that were inspected before the notice, or that a user loaded for it."""
    after = []
    for before in records.values():
        record = operation.changes.get(table_key(before.id), before)
        if isinstance(record, TableRecord) and (
            not keeps_rows(operation.notice) or operation.notice.copy in (before.copy, record.copy)
        ):
            copied = record.copied_since != before.copied_since
            after.append(replace(record, restored=False, misfit="") if copied else record)
    return after


def _run(operation: Operation, records: dict[int, TableRecord]) -> None:
    reach(Point.WRITER_BEFORE_SCHEMA_CHANGE)
    _apply(
        operation, [(each, records[each.table_id]) for each in operation.notice.subjects if each.table_id in records]
    )
    reach(Point.WRITER_AFTER_SCHEMA_CHANGE)


def _apply(operation: Operation, subjects: list[tuple[Subject, TableRecord]]) -> None:
    if operation.notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.COPY_DONE, NoticeKind.RENAMED):
        for name in (subject.name for subject, _ in subjects if subject.name in operation.context.wanted):
            operation.names.refuse_same_name(operation.context.mappings.routing.name(name), operation.notice)
    for subject, _ in subjects:
        operation.refuse_exposure(subject)
        refuse_loop(operation, subject)
    if operation.target.keeps_history:
        apply_to_history(operation, operation.target, subjects)
        return
    subject, record = subjects[0]
    key = table_key(record.id)
    match operation.notice.kind:
        case NoticeKind.COPY_BEGUN:
            operation.changes[key] = begin_copy(operation, replace(record, name=subject.name, known=subject.version))
        case NoticeKind.COPY_DONE if record.copy == operation.notice.copy:
            operation.changes[key] = finish_copy(operation, record)
        case NoticeKind.DESCRIBED:
            operation.changes[key] = replace(record, name=subject.name, known=subject.version)
        case NoticeKind.ALTERED:
            operation.changes[key] = _alter(operation, subject, record)
        case NoticeKind.RENAMED:
            operation.changes.update({table_key(each.id): each for each in rename(operation, subjects)})
        case NoticeKind.TRUNCATED:
            for physical in record.physicals:
                _truncate(operation, record.id, physical)
        case NoticeKind.DROPPED:
            drop(operation, record)
            _forget(operation, record)
        case NoticeKind.RELEASED:
            operation.drop_shadow(record)
            if record.table and record.table.merged:
                ShardChanges(operation, record.table.name).release(record.id)
            _forget(operation, record)


def _forget(operation: Operation, record: TableRecord) -> None:
    operation.changes[table_key(record.id)] = None
    operation.context.mappings.forget(record.id)


def _truncate(operation: Operation, table_id: int, physical: Physical) -> None:
    operation.located(MERGED if physical.merged else table_id, physical.name)
    if keeps_deleted(operation.table(table_id, physical)):
        mark_all(operation, table_id, physical)
    elif physical.merged:
        ShardChanges(operation, physical.name).truncate(table_id)
    else:
        operation.target.tables.truncate(physical.name)


def _alter(operation: Operation, subject: Subject, record: TableRecord) -> TableRecord:
    shadow = _altered(operation, subject, record.shadow)
    try:
        record = replace(record, misfit=record.misfit or _misfit(operation, subject, record.table))
        table = record.table if record.misfit else _altered(operation, subject, record.table)
    except Refused:
        if not (record.copy and shadow and shadow.version == subject.version):
            raise
        table = record.table  # its rows may be outdated, and the shadow is about to replace it
    return replace(record, known=subject.version, table=table, shadow=shadow)


def _misfit(operation: Operation, subject: Subject, physical: Physical | None) -> str:
    """Return how a user has changed the table's definition, which our own ALTER might hide."""
    if physical is None or physical.version != subject.previous:
        return ""
    altered = adaptation.altered(operation, subject.table_id, physical, subject.version)
    old, new = (operation.table(subject.table_id, each) for each in (physical, altered))
    found = lasting_misfits(operation.target, physical.name, old, new)
    return found[0].cause if found else ""


def _altered(operation: Operation, subject: Subject, physical: Physical | None) -> Physical | None:
    """Alter one table or shadow. One that cannot follow keeps its old version until a copy replaces it."""
    if physical is None or physical.version != subject.previous:
        return physical
    altered = adaptation.altered(operation, subject.table_id, physical, subject.version)
    operation.keep_hidden(subject, physical, altered)
    old, new = (operation.context.mappings.of(subject.table_id, each) for each in (physical, altered))
    if new.exposes or not new.shape.follows(old.shape):
        return physical
    if physical.merged:
        ShardChanges(operation, physical.name).alter(subject.table_id, old.table, new.table)
    elif (stamp := operation.located(subject.table_id, physical.name)[1]).seq != operation.notice.seq:
        with NameHandover(operation).altering(subject.table_id, physical):
            operation.alter(physical.name, old.table, new.table, replace(stamp, seq=operation.notice.seq))
    return altered
