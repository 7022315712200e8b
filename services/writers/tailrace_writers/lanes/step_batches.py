"""Decides which of a mark's steps a lane takes in one commit: the starts and ends of many tables' first copies."""

from collections.abc import Hashable

from tailrace.wire.marks import Notice, NoticeKind
from tailrace.wire.routed import Step
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.names import keeps_rows
from tailrace_writers.state.context import Context

MOST_NOTICES = 32


def leading_batch(context: Context, target: Target, steps: list[Step]) -> list[Step]:
    """Return the first step, and those after it that depend on none before them.

    A step without a notice hands tables over, and another channel waits for its commit. That channel may be the one
    that a later step waits for, so no such step is in the same batch.
    """
    table_ids, places, hands_over = set[int](), set[Hashable](), False
    for count, step in enumerate(steps):
        subjects = step.notice.subjects if step.notice else []
        own_ids = {subject.table_id for subject in subjects}
        own_places = {target.place(context.mappings.routing.name(subject.name)) for subject in subjects}
        depends = own_ids & table_ids or own_places & places or (hands_over and step.after)
        if depends or (subjects and len(places) >= MOST_NOTICES):
            return steps[:count]
        table_ids |= own_ids | set(step.moving)
        places |= own_places
        hands_over |= not step.notice
    return steps


def is_quick(context: Context, target: Target, notice: Notice) -> bool:
    """Whether the notice begins a new table's copy, or ends that copy with no index to build and no shadow to swap.

    Ask once the table's previous channel has passed the notice.
    """
    if notice.kind not in (NoticeKind.COPY_BEGUN, NoticeKind.COPY_DONE) or keeps_rows(notice) or target.keeps_history:
        return False
    (subject,) = notice.subjects
    if context.mappings.routing.merges(subject.name):
        return False
    if (record := context.record(target, subject.table_id)) is None or notice.kind is NoticeKind.COPY_BEGUN:
        return record is None
    is_first = record.copy == notice.copy and not (
        record.copied_since or record.lost or record.restored or record.misfit
    )
    return is_first and not (record.shadow or record.aside) and bool(record.table and not record.table.unindexed)
