"""A large table is copied without its plain indexes, which are built when the copy ends."""

from dataclasses import replace

from tailrace.wire.marks import LARGE
from tailrace_writers.api.abilities import DefersIndexes
from tailrace_writers.schema.operation import Operation
from tailrace_writers.state.records import Physical


def for_copy(operation: Operation, wanted: Physical) -> Physical:
    """Return the table to create for the copy that begins."""
    writer, large = operation.target.writer, operation.notice.details.get("size") == LARGE
    defers = large and not wanted.merged and isinstance(writer, DefersIndexes) and writer.defers_indexes
    return replace(wanted, unindexed=defers)


def with_indexes(operation: Operation, table_id: int, physical: Physical) -> Physical:
    """Build the indexes that are owed. After a crash, a shadow may already have them and have left its name.

    The stamp rises with them, or else the table would look like one that a restore has replaced.
    """
    whole, target = replace(physical, unindexed=False), operation.target
    if physical.unindexed and (stamp := operation.names.stamp_at(physical.name, table_id)):
        comment = replace(stamp, seq=operation.notice.seq).onto(target.stamp(physical.name))
        target.need(DefersIndexes).build_indexes(physical.name, operation.table(table_id, whole), comment)
    return whole
