"""Keeps a table's rows from being written back to a table that they came from. See `tailrace.model.upstream`."""

from collections.abc import Iterable
from dataclasses import replace

from tailrace.errors import Refused
from tailrace.model.table import TableName
from tailrace.model.upstream import hop
from tailrace.wire.marks import NoticeKind, Subject
from tailrace_writers.api.abilities import Restorable
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.operation import Operation
from tailrace_writers.state.records import Physical, TableRecord
from tailrace_writers.state.store import StateStore

MAX_HOPS = 100  # a comment in MySQL holds 2,048 characters

_MAY_CHANGE_HOPS = (NoticeKind.COPY_BEGUN, NoticeKind.COPY_DONE, NoticeKind.ALTERED, NoticeKind.RENAMED)


def loop_error(name: TableName, target: str) -> Refused:
    cause = f"the rows for {name} came from that very table, through another pipeline, so they would go round in a loop"
    remedy = (
        f"leave the table out of targets.{target}.tables, then run: tailrace apply FILE; or promote or destroy the"
        " pipeline that writes the source's table,"
        f" then run: tailrace recopy FILE TABLE --target {target}"
    )
    return Refused("pipeline file", cause, remedy)


def refuse_loop(operation: Operation, subject: Subject) -> None:
    context = operation.context
    if operation.notice.kind in _MAY_CHANGE_HOPS and subject.name in context.wanted and subject.version:
        upstream, name = (
            context.table(subject.table_id, subject.version).upstream,
            context.mappings.routing.name(subject.name),
        )
        if upstream and hop(operation.target.identity(), name) in upstream:
            raise loop_error(name, context.name)


def hops_of(operation: Operation, record: TableRecord) -> tuple[str, ...]:
    """Return the hops of a table that is not merged: the source's table, and all that its rows have come through."""
    identity = operation.context.history.identity()
    own = (hop(server, record.name) for server in (identity.source, *identity.standbys) if server)
    return _listed([*own, *operation.context.table(record.id, record.known).upstream])


def list_hops(operation: Operation, records: Iterable[TableRecord]) -> None:
    """Update the hops in the tables' comments. This precedes any later row in the target's own log."""
    if operation.notice.kind not in _MAY_CHANGE_HOPS or not isinstance(writer := operation.target.writer, Restorable):
        return
    for record in (record for record in records if record.known):
        for physical in record.physicals:
            stamp = Stamp.parse(comment := operation.target.stamp(physical.name) or "")
            if stamp and stamp.owner == operation.context.owner:
                hops = (
                    _merged_hops(operation, record, physical, stamp) if physical.merged else hops_of(operation, record)
                )
                if hops != stamp.via:
                    writer.restamp(physical.name, replace(stamp, via=hops, revision=stamp.revision + 1).onto(comment))


def _merged_hops(operation: Operation, record: TableRecord, physical: Physical, stamp: Stamp) -> tuple[str, ...]:
    """Return a merged table's hops. It lists itself in place of its shards, which may be thousands.

    A loop brings that hop back to the table's writer.
    """
    upstream = operation.context.table(record.id, record.known).upstream
    return _listed([hop(operation.target.identity(), physical.name), *(stamp.via or ()), *upstream])


def _listed(hops: list[str]) -> tuple[str, ...]:
    return tuple(sorted(list(dict.fromkeys(hops))[:MAX_HOPS]))


def forget_hops(target: Target) -> None:
    """Clear the tables' hops. They get no more rows from upstream, so a pipeline may now lead from them back there."""
    if not isinstance(catalog := target.writer, Restorable):
        return
    for name in {record.table.name for record in StateStore(target).tables.values() if record.table}:
        if (stamp := Stamp.parse(comment := target.stamp(name) or "")) and stamp.via:
            catalog.restamp(name, replace(stamp, via=(), revision=stamp.revision + 1).onto(comment))
