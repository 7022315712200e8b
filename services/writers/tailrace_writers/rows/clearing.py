"""Carries out a TRUNCATE among the rows of its source transaction, so that they all commit together."""

from tailrace.errors import Missing
from tailrace.shaping import ORIGIN_ID
from tailrace.shaping.soft_deletes import keeps_deleted
from tailrace_writers.api.abilities import Cascading, Clearing
from tailrace_writers.api.soft_deletes import Marking
from tailrace_writers.connection.soft_writes import times_now
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.names import Names
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import TableRecord


def can_clear(context: Context, target: Target, record: TableRecord) -> bool:
    """Whether the writer is able to, and the table is not waiting for a copy."""
    if record.table is None or record.shadow or record.copy or record.restored or record.misfit:
        return False
    soft = keeps_deleted(context.mappings.of(record.id, record.table).table)
    return isinstance(target.writer, Clearing) and (not soft or isinstance(target.writer, Marking))


def clear(context: Context, target: Target, record: TableRecord, time: int) -> None:
    """Remove the table's rows in the open transaction, or mark them as deleted at that microsecond."""
    physical = record.table
    assert physical
    table, shard = context.mappings.of(record.id, physical).table, [] if physical.origin is None else [ORIGIN_ID]
    if not Names(context, target).holds(physical, record.id):
        raise Missing("target", f"{physical.name} is no longer in the target")
    target.begin_writing()
    if keeps_deleted(table):
        target.need(Marking).update_live(physical.name, table, shard, [(physical.origin,)], times_now(table, time))
    elif shard:
        target.need(Cascading).delete_where(physical.name, table, shard, [(physical.origin,)])
    else:
        target.need(Clearing).delete_all(physical.name)
