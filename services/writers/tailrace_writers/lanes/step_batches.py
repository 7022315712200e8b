"""The steps of a mark that a lane takes in one commit: the starts and ends of many tables' first copies."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from tailrace.runtime import clock
from tailrace.wire.marks import Notice, NoticeKind
from tailrace.wire.routed import Step
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.names import keeps_rows
from tailrace_writers.state.context import Context, TableTrouble
from tailrace_writers.state.records import Changes, TableRecord

MOST_NOTICES = 32
BATCH_SECONDS = 1.0  # other channels may be waiting for a batch's commit

Records = dict[int, TableRecord]


@dataclass
class Done:
    """The steps of a batch that are yet to be settled and committed."""

    steps: list[Step] = field(default_factory=list)
    begun: Changes = field(default_factory=dict)
    endings: list[tuple[Notice, TableRecord]] = field(default_factory=list)
    trouble: TableTrouble | None = None  # what stopped the next step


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


def carry_out_batch(
    batch: list[Step], subjects: Callable[[Notice], Records], begin: Callable[[Notice, Records], Changes]
) -> Done:
    """Begin the batch's copies and gather its endings, until a step fails or the time is up."""
    done, until = Done(), clock.monotonic() + BATCH_SECONDS
    for step in batch:
        if step.notice and (records := subjects(step.notice)):
            if step.notice.kind is NoticeKind.COPY_DONE:
                done.endings += [(step.notice, record) for record in records.values()]
            else:
                try:
                    done.begun |= begin(step.notice, records)
                except TableTrouble as trouble:
                    done.trouble = trouble
                    break
        done.steps.append(step)
        if clock.monotonic() > until:
            break
    return done
