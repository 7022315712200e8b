"""Carries out a notice in a history, which has no shadows and no trash, and where a name is never in the way."""

from dataclasses import replace

from tailrace.model.position import LogPosition
from tailrace.model.table import TableName
from tailrace.wire.envelope import Origin
from tailrace.wire.marks import NoticeKind, Subject
from tailrace_writers.api.changes import Notice
from tailrace_writers.api.writer import HistoryWriter
from tailrace_writers.connection.stored_stamps import obstacle
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.names import NameInUse, keeps_rows
from tailrace_writers.schema.operation import Operation
from tailrace_writers.state.records import Physical, TableRecord, table_key

_NOWHERE = Origin("", 0, LogPosition("", 0))


def apply_to_history(operation: Operation, target: Target, subjects: list[tuple[Subject, TableRecord]]) -> None:
    for subject, record in subjects:
        following = operation.changes[table_key(record.id)] = _record_after(operation, subject, record)
        old, new = record.table, following.table if following else None
        if following is None:
            operation.context.mappings.forget(record.id)
        if (old or new) and _is_recorded(operation, record, following):
            if old and new:
                operation.keep_hidden(subject, old, new)
            told = _record_notice(operation, target, record, old, new)
            if told and following and operation.context.can_copy and target.need(HistoryWriter).needs_copy(told):
                operation.changes[table_key(record.id)] = replace(following, copy=0, snapshot=False, copied_since=0)


def _record_after(operation: Operation, subject: Subject, record: TableRecord) -> TableRecord | None:
    """Return the table's record as it is after the notice."""
    notice, context = operation.notice, operation.context
    if notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED):
        return None
    if notice.kind is NoticeKind.TRUNCATED:
        return record
    if notice.kind is NoticeKind.COPY_DONE:
        done = replace(record, copy=0, snapshot=False, copied_since=record.copy_mark)
        return done if record.copy == notice.copy else record
    record = replace(record, name=subject.name, known=subject.version)
    if record.name not in context.wanted:
        return replace(record, table=None, copy=0)
    wanted = context.mappings.wanted(record.name, record.known)
    if notice.kind is NoticeKind.COPY_BEGUN:
        if notice.targets and context.name not in notice.targets and notice.copy != record.baseline:
            return record
        return replace(record, table=wanted, copy=notice.copy, copy_mark=operation.mark, snapshot=notice.snapshot)
    if record.table is None or notice.kind is NoticeKind.DESCRIBED:
        return record
    name = wanted.name if notice.kind is NoticeKind.RENAMED else record.table.name
    table = replace(record.table, name=name, version=subject.version)
    if table.rule != wanted.rule and context.mappings.of(record.id, table).exposes:
        # Hiding the values cannot wait for the new copy.
        return replace(record, table=replace(wanted, name=name), copied_since=0)
    return replace(record, table=table)


def _is_recorded(operation: Operation, before: TableRecord, after: TableRecord | None) -> bool:
    if operation.notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.COPY_DONE):
        return after is not None and (after.copy, after.copy_mark) != (before.copy, before.copy_mark)
    return operation.notice.kind not in (NoticeKind.DESCRIBED, NoticeKind.RELEASED)


def _await_predecessor(operation: Operation, table_id: int, name: TableName) -> None:
    """Raise NameInUse while a lagging table that had the name has events left to append, to keep their order."""
    for other in list(operation.context.state_store.tables.values()):
        behind = other.aside is not None and other.aside.seq < operation.notice.seq - 1
        if behind and other.id != table_id and other.table and other.table.name == name:
            raise NameInUse("target", f"waiting for the table that had the name {name} before to catch up")


def _record_notice(
    operation: Operation, target: Target, record: TableRecord, old: Physical | None, new: Physical | None
) -> Notice | None:
    """Pass the notice to the writer, and return it. It commits with a stamp that has its seq, so a repeat is known."""
    notice, was, now = operation.notice, old or new, new or old
    assert was and now
    table, stamp = operation.table(record.id, now), operation.names.stamp_at(now.name, record.id)
    again, origin = notice.kind is NoticeKind.COPY_BEGUN and record.copy_mark > 0, Origin.among(notice.details)
    options, before, kept = target.table_options(table.name), operation.table(record.id, was), keeps_rows(notice)
    told = Notice(notice.kind, notice.seq, now.name, table, options, was.name, before, origin or _NOWHERE, again, kept)
    if stamp and stamp.seq == notice.seq:
        return told
    if stamp is None and new:
        if now.name == was.name and notice.kind is not NoticeKind.COPY_BEGUN:
            operation.located(record.id, now.name)  # raises Missing: the table is gone, and needs a copy
        _await_predecessor(operation, record.id, now.name)
        if error := obstacle(target.writer, table):
            raise error
        target.writer.create(now.name, table, target.table_options(table.name))
        target.set_stamps({now.name: str(operation.names.stamp(record.id, 0, 0))})
    elif stamp is None:
        return None
    target.need(HistoryWriter).notice(told)
    target.set_stamps({now.name: str(operation.names.stamp(record.id, notice.copy, notice.seq))})
    return told
