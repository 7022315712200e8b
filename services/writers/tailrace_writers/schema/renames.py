"""Renames and drops tables."""

from dataclasses import replace

from tailrace.config.routing import shadowed
from tailrace.errors import Blocked, Refused
from tailrace.model.table import TableName
from tailrace.wire.marks import Subject
from tailrace_writers.api.table_comment import UNFINISHED, Stamp
from tailrace_writers.schema.deleted_rows import take_over
from tailrace_writers.schema.handover import NameHandover
from tailrace_writers.schema.names import Holder, NameInUse
from tailrace_writers.schema.operation import Operation
from tailrace_writers.schema.shards.shard import ShardChanges
from tailrace_writers.state.records import Physical, TableRecord

Moves = dict[int, tuple[TableName, TableName]]


def rename(operation: Operation, subjects: list[tuple[Subject, TableRecord]]) -> list[TableRecord]:
    """Rename the tables.

    One that enters or leaves a merged table stays where it is, until a new copy takes it there.
    """
    context, moves = operation.context, {}
    shards: dict[TableName, dict[int, TableName]] = {}
    swapped = {r.id for subject, r in subjects if shadowed(r.name) == subject.name and subject.name in context.wanted}
    subjects = [(subject, take_over(operation, r, subject) if r.id in swapped else r) for subject, r in subjects]
    for subject, record in subjects:
        if subject.name in context.wanted and record.table is None:
            _trash_remains(operation, record)
        elif subject.name in context.wanted and record.table:
            wanted = context.mappings.wanted(subject.name, subject.version)
            operation.keep_hidden(subject, record.table, wanted)
            if record.table.origin is None and wanted.origin is None:
                moves[record.id] = _place(operation, record, record.table.name, wanted.name), wanted.name
            elif record.table.merged and wanted.merged and record.table.name == wanted.name:
                shards.setdefault(wanted.name, {})[record.id] = subject.name
    for _, record in (each for each in subjects if each[0].name not in context.wanted):
        drop(operation, record)
    for _, record in subjects:
        if record.table and record.id in moves and record.table.name == moves[record.id][0] != moves[record.id][1]:
            _leave(operation, record.id, record.table, moves)
    names = move(operation, moves, alone=len(subjects) == len(operation.notice.subjects))
    origins: dict[int, str] = {}
    for name, renamed in shards.items():
        origins |= ShardChanges(operation, name).relabel(renamed)
    records = []
    for subject, record in subjects:
        record = replace(record, name=subject.name, known=subject.version, named_at=operation.notice.seq)
        table, shadow = (
            replace(each, version=subject.version) if each and each.version == subject.previous else each
            for each in (record.table, record.shadow)
        )
        if subject.name not in context.wanted:
            record, table, shadow = replace(record, copy=0), None, None
        elif table:
            table = replace(table, name=names.get(record.id, table.name), origin=origins.get(record.id, table.origin))
        lost = record.lost
        if lost and not table and operation.names.is_taken(trash := operation.trash_name(lost.name)):
            lost = replace(lost, name=trash)
        records.append(replace(record, table=table, shadow=shadow, lost=lost))
    return records


def _place(operation: Operation, record: TableRecord, old: TableName, new: TableName) -> TableName:
    """Return the table's current name.

    A dump from before the rename restores it beside the renamed one, which must make way.

    Names that differ only in case may be one name in the target.
    """
    places = (old, new) if record.restored and str(old).lower() != str(new).lower() else (new, old)
    return operation.located(record.id, *places, operation.parked(old, record.id))[0]


def _leave(operation: Operation, table_id: int, physical: Physical, moves: Moves) -> None:
    """Give up the table's name.

    If its heir is in another lane, that lane moves both, so that readers never find the name vacant.
    """
    name_handover, new = NameHandover(operation), moves[table_id][1]
    vacancy = name_handover.leave(table_id, physical, new)
    if vacancy and vacancy.heir not in moves and name_handover.has_heir(vacancy) and not operation.names.is_taken(new):
        raise NameInUse("target", f"waiting for the table that takes the name {physical.name} to catch up")


def move(operation: Operation, moves: Moves, *, alone: bool = True) -> dict[int, TableName]:
    """Give tables their names in one step, and return the names that they got.

    Unless `alone`, other lanes have some of the notice's subjects.
    """
    names, vacated = {}, {old for old, _ in moves.values()}
    steps: list[tuple[TableName, TableName]] = []
    name_handover = NameHandover(operation)
    for table_id, (old, new) in moves.items():
        if new not in vacated and (waiting := name_handover.waiting_at(new, table_id)):
            steps.append((new, waiting.place or operation.vacant_trash(new)))
            vacated.add(new)
        try:
            holder = Holder.NOBODY if new in vacated else operation.names.holder(new, table_id, operation.notice)
        except Blocked:
            if not alone:
                _make_way(operation, moves)
            raise
        if holder is Holder.FOREIGN:
            cause = f"a table is to be renamed {new}, which the target has and Tailrace did not make"
            raise Refused("target", cause, "drop or rename that table in the target")
        names[table_id] = operation.parked(old, table_id) if holder is Holder.SUCCESSOR else new
        if holder in (Holder.REPLACEABLE, Holder.SELF):
            steps.append((new, operation.vacant_trash(new)))
    if steps := steps + [(old, names[table_id]) for table_id, (old, _) in moves.items() if old != names[table_id]]:
        name_handover.rename({i: (old, new) for i, (old, new) in moves.items() if old != new == names[i]}, steps)
    for table_id, (_, new) in moves.items():
        name_handover.taken(new, table_id)
        operation.note_trash(new)
    return names


def _make_way(operation: Operation, moves: Moves) -> None:
    """Park the tables under spare names.

    Tables that trade names from different lanes would otherwise wait for each other.
    """
    claimed = {
        operation.context.mappings.routing.name(s.name) for s in operation.notice.subjects if s.table_id not in moves
    }
    parking = [(old, operation.parked(old, table_id)) for table_id, (old, _) in moves.items()]
    if any(old in claimed for old, _ in parking):
        operation.target.tables.rename([(old, parked) for old, parked in parking if old != parked])


def _trash_remains(operation: Operation, record: TableRecord) -> None:
    """Trash a table that could not follow a change.

    It stayed visible for a copy to replace, and none will under that name.
    """
    context = operation.context
    if record.name not in context.wanted:
        return
    stamp = Stamp.parse(operation.target.stamp(name := context.mappings.routing.name(record.name)) or "")
    ours = stamp and stamp.owner == context.owner and stamp.pipeline in (UNFINISHED, context.pipeline_id)
    if stamp and ours and stamp.table_id == record.id:
        operation.trash(name)
    else:
        operation.note_trash(name)


def drop(operation: Operation, record: TableRecord) -> None:
    policy, table = operation.context.settings.on_drop, record.table
    present = table and operation.names.holds(table, record.id)
    if table and present and policy == "hold":
        by_hand = "" if table.merged else "drop or rename it in the target, or "
        remedy = f"{by_hand}change targets.{operation.context.name}.on_drop"
        raise Refused("source", f"{record.name} was dropped in the source, and on_drop is hold", remedy)
    operation.drop_shadow(record)
    if table is None:
        _trash_remains(operation, record)
        return
    name = table.name
    if table.merged:
        label = TableName(name.schema, f"{record.id}_{record.name.table}")
        ShardChanges(operation, name).remove(record.id, operation.trash_name(label) if policy == "trash" else None)
        operation.note_trash(label)
        return
    name_handover = NameHandover(operation)
    if present and name_handover.stays_for_heir(record.id, name):
        return
    if present and policy == "follow" and not name_handover.is_awaited(record.id):
        operation.target.tables.drop(name)
    elif present:
        name_handover.leave(record.id, table, operation.trash_name(name))
        operation.trash(name)
    operation.note_trash(name)
    if name.schema == record.name.schema and operation.notice.details.get("schema") == "dropped":
        operation.target.tables.drop_schema(name.schema)
