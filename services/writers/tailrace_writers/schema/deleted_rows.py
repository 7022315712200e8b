"""What a notice does to a table with soft deletes: a truncate marks its rows, and its successor keeps them."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

from tailrace.config.rules import TargetRule
from tailrace.errors import Missing, Refused, Unavailable
from tailrace.model.table import Column, Table, TableName
from tailrace.shaping import ORIGIN_ID
from tailrace.shaping.conversions import has_unit
from tailrace.shaping.soft_deletes import DELETED_AT, WHERE, hiding_of, keeps_deleted
from tailrace.wire.envelope import Origin
from tailrace.wire.marks import Subject
from tailrace_writers.api.soft_deletes import Marking, Predecessor, without_deleted
from tailrace_writers.api.table_comment import MERGED, UNFINISHED, Stamp
from tailrace_writers.connection.scanned_marking import ScannedMarking
from tailrace_writers.connection.soft_writes import times_now
from tailrace_writers.schema.operation import Operation
from tailrace_writers.schema.shards.record import MergeRecord
from tailrace_writers.sql.tables import align
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Physical, TableRecord

Hiding = Mapping[str, str]  # as `hiding_of` returns it

log = logging.getLogger(__name__)


def mark_all(operation: Operation, table_id: int, physical: Physical) -> None:
    """Mark the live rows of a table or of one shard, as deleted when the source truncated it."""
    origin, target = Origin.among(operation.notice.details), operation.target
    table = operation.table(table_id, physical)
    to = times_now(table, (origin and origin.commit_time) or 1000 * operation.time)
    if not isinstance(target.writer, Marking):
        with _rolled_back_on_error(operation):
            ScannedMarking(target, operation.notice.seq).update_live(physical.name, table, to)
        return
    shard = [] if physical.origin is None else [ORIGIN_ID]
    with operation.transaction():
        target.writer.update_live(physical.name, table, shard, [(physical.origin,)], to)


def copied_hiding(operation: Operation, table: Table) -> dict[str, str]:
    """Return what the top-level rules hide in the copy that begins, if the table has a use for that."""
    return dict(json.loads(operation.notice.details.get("hiding", "{}"))) if keeps_deleted(table) else {}


def take_over(operation: Operation, record: TableRecord, subject: Subject) -> TableRecord:
    """Give an online schema change's shadow the deleted rows of the table whose name it is about to take.

    If it is waiting for a copy and has no table, they wait in the trash for the end of that copy.
    """
    context, names = operation.context, operation.names
    heir = record.table or context.mappings.wanted(subject.name, subject.version)
    if heir.origin is not None or not keeps_deleted(table := operation.table(record.id, heir)):
        return record
    donor = _donor(operation, subject.name)
    if record.table is None:
        heir = replace(heir, name=operation.trash_name(label := TableName(heir.name.schema, f"{record.id}_deleted")))
        if not names.is_taken(heir.name):  # it is there if the notice is repeated, and the donor may be gone by then
            if donor is None:
                return record
            operation.target.tables.create(heir.name, table, str(names.stamp(record.id, 0, operation.notice.seq)))
        operation.note_trash(label)
        record = replace(record, lost=heir, hiding=record.copy_hiding)
    if donor and _is_there(operation, heir.name, record.id):
        DeletedRows(operation, record.id, heir, record.hiding).keep(*donor)
    return record


def _donor(operation: Operation, name: TableName) -> tuple[int, Physical, Hiding | None] | None:
    """Find the table that had the name before this RENAME. Another lane may have put it in the trash by now."""
    context = operation.context
    for subject in (each for each in operation.notice.subjects if _name_before(context, each) == name):
        record, id = context.record(operation.target, subject.table_id), subject.table_id
        if record and (old := record.table or record.lost) and _is_there(operation, old.name, id):
            return id, old, record.hiding
        for trash in list(context.state_store.trash.values()):
            if _is_there(operation, trash.name, id):
                return id, replace(context.mappings.wanted(name, subject.version), name=trash.name), None
    return None


def _name_before(context: Context, subject: Subject) -> TableName | None:
    return context.table(subject.table_id, subject.previous).name if subject.previous else None


def _is_there(operation: Operation, name: TableName, table_id: int) -> bool:
    """Whether that table has the name, even if it could not follow a change."""
    stamp, context = Stamp.parse(operation.target.stamp(name) or ""), operation.context
    ours = stamp and stamp.owner == context.owner and stamp.pipeline in (context.pipeline_id, UNFINISHED)
    return bool(stamp and ours and stamp.table_id == table_id)


class DeletedRows:
    """Gives a table, the heir, the deleted rows of the one whose place it is about to take. It can be repeated.

    Live rows that the heir lacks are among them, since the source has lost them too.
    """

    def __init__(self, operation: Operation, table_id: int, heir: Physical, hiding: Hiding) -> None:
        self._operation, self._id, self._heir, self._hiding = operation, table_id, heir, hiding
        self._table = operation.table(table_id, heir)

    def keep_for_copy(self, record: TableRecord, name: TableName) -> None:
        """Take them from any table that the copy replaces. `name` is the one that the table should have."""
        if not (keeps_deleted(self._table) and self._operation.names.stamp_at(self._heir.name, self._id)):
            return
        if record.table is None or (record.lost and record.lost.name != record.table.name):
            self._keep_from_lost(record, name)
        if record.table and record.table != self._heir and self._awaits_copy(record, record.table):
            self.keep(record.id, record.table, record.hiding)

    def _awaits_copy(self, record: TableRecord, table: Physical) -> bool:
        """Whether the table is still as its record says. After a crash, the copy may have replaced it in part."""
        operation = self._operation
        if table.merged:
            merge = operation.names.stamp_at(table.name, MERGED) and MergeRecord(operation.target, table.name).current
            shard = merge.shards.get(record.id) if merge else None
            return shard is not None and shard.seq != operation.notice.seq
        stamp = operation.names.stamp_at(table.name, record.id)
        return stamp is not None and stamp.copy != record.copy and stamp.seq != operation.notice.seq

    def _keep_from_lost(self, record: TableRecord, name: TableName) -> None:
        """Take them from a table that could not follow a change, or that an earlier run of the pipeline has left.

        Such a table has its last known definition or the heir's. If it has neither, its rows go to the trash with it.
        """
        context, lost = self._operation.context, record.lost or replace(self._heir, name=name)
        stamp = Stamp.parse(self._operation.target.stamp(lost.name) or "")
        if lost.origin is not None or stamp is None or stamp.owner != context.owner:
            return
        if stamp.pipeline in (context.pipeline_id, UNFINISHED):
            if stamp.table_id != record.id:
                return
        elif context.settings.on_existing == "replace" or stamp.table_id == MERGED:
            return
        for physical in dict.fromkeys([lost, replace(lost, version=self._heir.version)]):
            with suppress(_Unreadable):
                self.keep(record.id, physical, record.hiding if record.lost else None)
                return
        log.warning("the deleted rows of %s cannot be read, and go to the trash with the old table", lost.name)

    def keep(self, table_id: int, physical: Physical, hiding: Hiding | None) -> None:
        """Take them from this table, which a copy under those top-level rules has filled.

        With None, no rule of the table is known, so it may have hidden nothing.
        """
        operation, target = self._operation, self._operation.target
        old = operation.table(table_id, physical)
        if not (keeps_deleted(old) and keeps_deleted(self._table)):
            return
        if (sources := self._sources(table_id, physical, hiding)) is None:
            log.warning("%s forgets its deleted rows, since its `where` or the mask of its key has changed", old.name)
            return
        predecessor = Predecessor(physical.name, old, physical.origin, sources)
        try:
            if isinstance(target.writer, Marking):
                with operation.transaction():
                    target.writer.keep_absent(self._heir.name, self._filled(), predecessor)
            else:
                with _rolled_back_on_error(operation):
                    ScannedMarking(target, operation.notice.seq).keep_absent(
                        self._heir.name, self._filled(), predecessor
                    )
        except Missing as error:
            cause = f"the deleted rows of {physical.name} cannot be read: {error.cause}"
            remedy = "undo that change in the target, or drop the table there to give them up"
            raise _Unreadable("target", cause, f"{remedy}, then run: tailrace resume FILE TARGET") from None
        except Refused as error:
            cause = f"the deleted rows of {physical.name} do not fit its new definition: {error.cause}"
            raise Refused("target", cause, without_deleted(physical.name)) from None

    def _sources(self, table_id: int, physical: Physical, hiding: Hiding | None) -> dict[int, Column] | None:
        """Return the old column for each of the heir's, or None if no row may be kept.

        What a rule hides stays hidden. So a column that is now masked in another way has no source, and no row is kept
        under a new `where`, or if the key is such a column.
        """
        old = self._operation.table(table_id, physical)
        then = self._hidden(table_id, replace(physical, rule="") if hiding is None else physical, hiding or {})
        now = self._hidden(self._id, self._heir, self._hiding)
        if any(new and new != was for was, new in zip(then[WHERE], now[WHERE], strict=True)):
            return None
        sources = {DELETED_AT.id: DELETED_AT}
        for was, id in self._matches(table_id, physical).items():
            if was in old.positions and id in self._table.positions:
                if then[was] == now[id]:
                    sources[id] = old.column(was)
                elif id in self._table.key:
                    return None
        if any(has_unit(was.type, self._table.column(id).type) for id, was in sources.items()):
            return {DELETED_AT.id: DELETED_AT}  # no server can convert those, so any deleted row holds the table
        return sources

    def _matches(self, table_id: int, physical: Physical) -> dict[int, int]:
        """Return the heir's id for each old column. They match by id, or else by their names in the source."""
        context = self._operation.context
        old, new = context.table(table_id, physical.version), context.table(self._id, self._heir.version)
        same = old.positions.keys() & new.positions.keys() if table_id == self._id else set()
        named = zip(old.columns, align(old, new, related=False).columns, strict=True)
        return {was.id: now.id for was, now in named if now.id not in same} | {id: id for id in same}

    def _hidden(self, table_id: int, physical: Physical, hiding: Hiding) -> dict[int | str, tuple[str, str]]:
        """Return how the top-level rules and the target's own mask each column, by its id, and their `where`."""
        source = self._operation.context.table(table_id, physical.version)
        own = hiding_of(source, TargetRule.model_validate_json(physical.rule or "{}"), physical.secret)
        names: dict[int | str, str] = {WHERE: WHERE, **{c.id: c.name.lower() for c in source.columns}}
        return {id: (hiding.get(name, ""), own.get(name, "")) for id, name in names.items()}

    def _filled(self) -> Table:
        """Return the heir's definition, with the `fill` that each column has in a kept row that has no value for it."""
        moments = times_now(self._table, 1000 * self._operation.time)
        fills = {c.id: c.default for c in self._table.columns if c.id > ORIGIN_ID} | {ORIGIN_ID: self._heir.origin}
        fills |= {id: f"{moment:%Y-%m-%d %H:%M:%S.%f}" for id, moment in moments.items()}
        return replace(self._table, columns=tuple(replace(c, fill=fills.get(c.id)) for c in self._table.columns))


class _Unreadable(Refused):
    """The old table does not have the definition that it should."""


@contextmanager
def _rolled_back_on_error(operation: Operation) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(Unavailable):
            operation.target.rollback()
        raise
