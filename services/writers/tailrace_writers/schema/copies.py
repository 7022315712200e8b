"""Begins and finishes a copy: straight into a new table, or by way of a shadow."""

from dataclasses import replace

from tailrace.model.table import Table, TableName
from tailrace_writers.api.abilities import Adopting
from tailrace_writers.api.table_comment import MERGED, Stamp
from tailrace_writers.schema.adaptation import adapt
from tailrace_writers.schema.deferred_indexes import for_copy, with_indexes
from tailrace_writers.schema.deleted_rows import DeletedRows, copied_hiding
from tailrace_writers.schema.handover import NameHandover
from tailrace_writers.schema.loops import hops_of
from tailrace_writers.schema.mending import lasting_misfits, refuse_adopted, restore_columns, restore_constraints
from tailrace_writers.schema.names import Holder, NameInUse, keeps_rows, not_ours
from tailrace_writers.schema.operation import Operation
from tailrace_writers.schema.renames import move
from tailrace_writers.schema.shards.shard import ShardChanges
from tailrace_writers.sql.tables import align, loosened
from tailrace_writers.state.records import Physical, TableRecord


def begin_copy(operation: Operation, record: TableRecord) -> TableRecord:
    notice, context = operation.notice, operation.context
    if record.name not in context.wanted:
        operation.drop_shadow(record)
        return replace(record, table=None, shadow=None, copy=0, misfit="")
    if notice.targets and context.name not in notice.targets and notice.copy != record.baseline:
        return record
    record = replace(record, copy=notice.copy, copy_mark=operation.mark, snapshot=notice.snapshot)
    wanted = context.mappings.wanted(record.name, record.known)
    stamp = replace(operation.names.stamp(record.id, notice.copy, notice.seq), via=hops_of(operation, record))
    for physical in record.physicals:
        operation.keep_hidden(notice.subjects[0], physical, wanted)
    if record.table and not operation.names.holds(record.table, record.id):
        record = replace(record, table=None, lost=record.table)
    record, wanted = adapt(operation, record, wanted)
    table = operation.table(record.id, wanted)
    record = replace(record, copy_hiding=copied_hiding(operation, table))
    if keeps_rows(notice) or not record.table:
        record = replace(record, misfit="")
    if keeps_rows(notice) and (record.table or operation.names.stamp_at(wanted.name, record.id) or record.copied_since):
        return _reloaded(operation, record, wanted, stamp)
    if record.table is None:
        taken, empty = _take_name(operation, record, wanted, stamp)
        if taken:
            record = replace(record, table=taken, named_at=notice.seq)
            record = record if record.lost else replace(record, hiding=record.copy_hiding)
        if empty:
            operation.drop_shadow(record)
            return replace(record, shadow=None)
    elif record.table.merged:
        ShardChanges(operation, record.table.name).cancel_pending_change(record.id)
    record = _with_misfit(operation, record, wanted)
    shadow = record.shadow.name if record.shadow else operation.names.own(wanted.name.schema, "shadow", record.id)
    if (bare := for_copy(operation, wanted)).unindexed and not _is_adopted(operation, record.id, record.table):
        wanted = bare
    _create(operation, shadow, operation.table(record.id, wanted), stamp)
    return replace(record, shadow=replace(wanted, name=shadow))


def _is_adopted(operation: Operation, table_id: int, table: Physical | None) -> bool:
    stamp = operation.names.stamp_at(table.name, table_id) if table else None
    return stamp is not None and stamp.adopted


def _with_misfit(operation: Operation, record: TableRecord, wanted: Physical) -> TableRecord:
    """Note whether a user has changed the table's definition, so that it takes no rows during the copy."""
    if not record.table or record.table.name != wanted.name:
        return record
    name, old = record.table.name, operation.table(record.id, record.table)
    found = lasting_misfits(operation.target, name, old, operation.table(record.id, wanted))
    if found and (stamp := operation.names.stamp_at(name, MERGED if record.table.merged else record.id)):
        refuse_adopted(name, found if stamp.adopted else ())
        return replace(record, misfit=found[0].cause)
    return record


def _reloaded(operation: Operation, record: TableRecord, wanted: Physical, stamp: Stamp) -> TableRecord:
    """Accept the rows that the user has loaded into the table, perhaps by recreating it."""
    operation.drop_shadow(record)
    name, table = wanted.name, operation.table(record.id, wanted)
    if wanted.merged:
        if not record.table:
            ShardChanges(operation, name).join(record.id, record.name, table)
    elif not operation.names.is_taken(name):
        _create(operation, name, table, stamp)
    elif record.table and record.table.name == name and record.table.contents == wanted.contents:
        wanted = replace(wanted, unindexed=record.table.unindexed)
    elif (other := Stamp.parse(operation.target.stamp(name) or "")) and other.owner != stamp.owner:
        raise not_ours(name, operation.context.name, other)
    else:
        operation.adopt(name, table, stamp)
    return replace(record, table=wanted, shadow=None, hiding=record.copy_hiding)


def _take_name(
    operation: Operation, record: TableRecord, wanted: Physical, stamp: Stamp
) -> tuple[Physical | None, bool]:
    """Return the table if it now exists to be written, and whether the copy can do without a shadow."""
    name, table = wanted.name, operation.table(record.id, wanted)
    if wanted.merged:
        joined = ShardChanges(operation, name).join(record.id, record.name, table)
        return wanted if joined else None, joined
    holder, ours = operation.names.holder(name, record.id, operation.notice), operation.names.stamp_at(name, record.id)
    if holder is Holder.FOREIGN or (ours and ours.adopted):
        direct = keeps_rows(operation.notice) or operation.names.is_empty(name)
        operation.adopt(name, table, stamp if direct else replace(stamp, copy=0))
        return wanted, direct
    if (holder is Holder.NOBODY and not NameHandover(operation).claim(name, record.id)) or ours == stamp:
        created = for_copy(operation, wanted)
        _create(operation, name, operation.table(record.id, created), stamp)
        return created, True
    return None, False


def _create(operation: Operation, name: TableName, table: Table, stamp: Stamp) -> None:
    """Create the table afresh.

    One from an earlier try may have had other rules, or, after a restore, rows that will come again.
    """
    if operation.names.is_taken(name):
        operation.target.tables.drop(name)
    operation.target.tables.create(name, table, str(stamp))


def finish_copy(operation: Operation, record: TableRecord) -> TableRecord:
    ended = replace(record, shadow=None, copy=0, snapshot=False)
    done = replace(ended, copied_since=record.copy_mark, lost=None, hiding=record.copy_hiding)
    if (shadow := record.shadow) is None:
        if record.table and record.lost:
            DeletedRows(operation, record.id, record.table, record.copy_hiding).keep_for_copy(record, record.table.name)
        return replace(done, table=record.table and with_indexes(operation, record.id, record.table))
    wanted = operation.context.mappings.wanted(record.name, record.known)
    if shadow.origin != wanted.origin:  # a rename or a rule has outdated this copy, and asked for another
        if record.table and record.table.merged:
            ShardChanges(operation, record.table.name).cancel_pending_change(record.id)
        operation.drop_shadow(record)
        return ended
    DeletedRows(operation, record.id, shadow, record.copy_hiding).keep_for_copy(record, wanted.name)
    bare, shadow = shadow, with_indexes(operation, record.id, shadow)
    name = (_merge_in if wanted.merged else _swap_in)(operation, record, shadow, wanted.name)
    if bare.unindexed and not record.table and not _is_adopted(operation, record.id, bare := replace(bare, name=name)):
        with_indexes(operation, record.id, bare)  # the rows may have gone into a table that an unfinished copy left
    if record.table and record.table.name == name:
        return replace(done, table=replace(shadow, name=name))
    return replace(done, table=replace(shadow, name=name), named_at=operation.notice.seq)


def _swap_in(operation: Operation, record: TableRecord, shadow: Physical, name: TableName) -> TableName:
    """Put the shadow in the table's place, and return the name that the table got."""
    table, places = record.table, [shadow.name]
    if table and table.merged and table.name == name:
        _retire(operation, record)
    elif table and not table.merged and (visible := operation.names.stamp_at(table.name, record.id)):
        old, new = operation.table(record.id, table), operation.table(record.id, shadow)
        if visible.copy != record.copy:
            _, stamp = operation.located(record.id, shadow.name)
            misfits = lasting_misfits(operation.target, table.name, old, new)
            if visible.adopted:
                refuse_adopted(table.name, misfits)
                _reconcile(operation, shadow.name, table.name, align(old, new), new, visible, record.copy)
            else:
                NameHandover(operation).check_copy(table.name, old, new)
                if misfits or (record.misfit and lasting_misfits(operation.target, table.name, old, old)):
                    restore_columns(operation.target, table.name, old)
                    record = replace(record, misfit=record.misfit or misfits[0].cause)
                operation.target.tables.swap(shadow.name, table.name, old, new, str(stamp))
        if record.misfit and not visible.adopted:
            restore_constraints(operation.target, table.name, new)
        operation.drop_shadow(record)
        if table.name == name:
            return name
        places.append(table.name)
    # The record has no table yet, or the table has missed a rename, or a rule has renamed it.
    parked = operation.parked((table or shadow).name, record.id)
    place, _ = operation.located(record.id, *places, name, parked)
    try:
        name = move(operation, {record.id: (place, name)})[record.id]
    except NameInUse:
        if table and place == table.name != parked:  # after a missed swap, the other table waits for this name
            operation.target.tables.rename([(place, parked)])
        raise
    if table and table.merged:
        _retire(operation, record)
    return name


def _reconcile(
    operation: Operation, shadow: TableName, name: TableName, old: Table, new: Table, stamp: Stamp, copy: int
) -> None:
    """Give an adopted table the shadow's rows. Constraints that only the new rows satisfy are added afterwards."""
    if error := operation.target.unique_obstacle(name, new):
        raise error
    loose = loosened(old, new)
    if stamp.seq != operation.notice.seq:
        operation.alter(name, old, loose, replace(stamp, seq=operation.notice.seq))
    with operation.transaction():
        operation.target.need(Adopting).copy_rows(name, shadow, new if loose.key else loose)
    operation.alter(name, loose, new, replace(stamp, copy=copy, seq=operation.notice.seq))


def _merge_in(operation: Operation, record: TableRecord, shadow: Physical, name: TableName) -> TableName:
    stays = record.table is not None and record.table.merged and record.table.name == name
    if record.table and record.table.name == name and not stays:
        _retire(operation, record)
    merged, parked = ShardChanges(operation, name), operation.parked(name, record.id)
    if merged.is_taken_later(record.name):  # this shard's own rename or drop is yet to come
        if operation.names.is_taken(shadow.name):
            _retire(operation, record)
            operation.target.tables.rename([(shadow.name, parked)])
        return parked
    try:
        merged.refill(record.id, record.name, operation.table(record.id, shadow), shadow.name)
    except NameInUse:
        if not stays:  # the table that it waits for may be waiting for its place
            _retire(operation, record)
        raise
    operation.drop_shadow(record)
    if not stays:
        _retire(operation, record)
    return name


def _retire(operation: Operation, record: TableRecord) -> None:
    """Remove the table's rows from where they were before it became a shard or left a merged table."""
    if (table := record.table) is None:
        return
    if table.merged:
        merged = ShardChanges(operation, table.name)
        merged.remove(record.id)
        merged.abandon()
    elif operation.names.stamp_at(table.name, record.id):
        NameHandover(operation).leave(record.id, table, operation.trash_name(table.name))
        operation.trash(table.name)
    else:
        operation.note_trash(table.name)
