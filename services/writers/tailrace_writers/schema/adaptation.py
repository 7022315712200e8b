"""Chooses the conversions that fit a table's rows to the columns of an adopted table."""

from dataclasses import replace

from tailrace.config.routing import shadowed
from tailrace.errors import Refused
from tailrace.model.table import FEED_ENGINE, Column, Table, TableName
from tailrace.model.table_diff import Changes
from tailrace.model.type_names import type_name
from tailrace.shaping import ORIGIN_ID, Shape
from tailrace.shaping.conversions import has_unit, keeps_values, plan_of
from tailrace.shaping.retyping import StoredAs
from tailrace_writers.api.abilities import Adopting
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.schema.operation import Operation
from tailrace_writers.state.records import Physical, TableRecord


def adaptation(writer: object, name: TableName, shape: Shape, table: Table) -> dict[int, StoredAs]:
    """Return the columns of the named table that values can be converted to. `table` is the shape's, as it is named.

    A feed takes its types from an adopted table, so it needs no conversion.
    """
    if not isinstance(writer, Adopting) or table.engine == FEED_ENGINE:
        return {}
    found = writer.stored_as(name, table).items()
    return {id: stored for id, stored in found if _can_become(shape, table.column(id), stored)}


def _can_become(shape: Shape, column: Column, stored: StoredAs) -> bool:
    in_key = column.id in shape.table.key
    if stored.type is None or column.id >= ORIGIN_ID:
        return not in_key and (stored.type is None) == (column.id < ORIGIN_ID)
    first = shape.retyped[column.id].old.type if column.id in shape.retyped else column.type
    return bool(plan_of(first, stored.type, in_key=in_key)) and not has_unit(column.type, stored.type)


def adapt(operation: Operation, record: TableRecord, wanted: Physical) -> tuple[TableRecord, Physical]:
    """Return the record and the table that a copy is to fill, both fitted to the adopted table as it now is."""
    if wanted.merged:
        return record, wanted
    if not _is_adopted(operation, record, wanted.name):
        return record, _like_its_original(operation, record, wanted)
    found = _found(operation, record.id, wanted)
    if (old := record.table) is None or old.name != wanted.name:
        return record, replace(wanted, adapted=tuple(found.items()))
    old = replace(old, adapted=tuple(_found(operation, record.id, old).items()))
    new = _carried(operation, record.id, old, record.id, wanted)
    sources = [operation.context.mappings.of(record.id, replace(each, adapted=())).table for each in (old, wanted)]
    _refuse_another_unit(*sources)
    unchanged = {now.id for now in sources[1].columns if _is_unchanged(sources[0].find(now.name), now)}
    new |= {id: stored for id, stored in found.items() if id in unchanged}
    return replace(record, table=old), replace(wanted, adapted=tuple(new.items()))


def _refuse_another_unit(old: Table, new: Table) -> None:
    """A rename can take a column out of the rule that made it a span of time, or a count of microseconds."""
    for was, now in Changes.between(old, new).renamed:
        if has_unit(was.type, now.type):
            cause = f"its column {was.name} is now named {now.name}, so the rule in `types` no longer applies to it"
            remedy = f"add `{now.name}: {type_name(was.type)}` to the table's `types`, then run: tailrace apply FILE"
            raise Refused("pipeline file", cause, remedy)


def _is_unchanged(was: Column | None, now: Column) -> bool:
    """Whether the target's column stays as it is. One that the source has changed is altered to match."""
    return was is None or (was.type, was.nullable) == (now.type, now.nullable)


def _is_adopted(operation: Operation, record: TableRecord, name: TableName) -> bool:
    """Whether the name is that of a table which is adopted, or is about to be."""
    if (comment := operation.target.stamp(name)) is None:
        return False
    if ours := operation.names.stamp_at(name, record.id):
        return ours.adopted
    stamp = Stamp.parse(comment)
    return operation.context.settings.on_existing != "replace" and (stamp is None or stamp.adopted)


def _found(operation: Operation, table_id: int, physical: Physical) -> dict[int, StoredAs]:
    mapping = operation.context.mappings.of(table_id, replace(physical, adapted=()))
    return adaptation(operation.target.writer, physical.name, mapping.shape, mapping.table)


def _like_its_original(operation: Operation, record: TableRecord, wanted: Physical) -> Physical:
    """Give an online schema change's shadow the types of its table, which it will hand its rows to."""
    name = shadowed(record.name)
    for original in list(operation.context.state_store.tables.values()) if name else ():
        if original.name == name and original.table and original.table.adapted:
            carried = _carried(operation, original.id, original.table, record.id, wanted)
            return replace(wanted, adapted=tuple(carried.items()))
    return wanted


def _carried(operation: Operation, old_id: int, old: Physical, new_id: int, new: Physical) -> dict[int, StoredAs]:
    """Return what still holds of one table's adaptation for another definition, matching columns by name."""
    before = operation.context.mappings.of(old_id, replace(old, adapted=())).table
    after = operation.context.mappings.of(new_id, replace(new, adapted=()))
    stored = {before.column(id).name: each for id, each in old.adapted if id in before.positions}
    pairs = ((before.find(now.name), now) for now in after.table.columns if now.name in stored)
    return {
        now.id: stored[now.name] for was, now in pairs if was and _outlasts(stored[now.name], after.shape, was, now)
    }


def altered(operation: Operation, table_id: int, physical: Physical, version: int) -> Physical:
    """Return the table as an ALTER in the source leaves it."""
    if not physical.adapted:
        return replace(physical, version=version)
    before, after = (
        operation.context.mappings.of(table_id, replace(physical, version=each, adapted=()))
        for each in (physical.version, version)
    )
    stored, kept = dict(physical.adapted), Changes.between(before.table, after.table).kept
    lasting = [now.id for was, now in kept if now.id in stored and _outlasts(stored[now.id], after.shape, was, now)]
    return replace(physical, version=version, adapted=tuple((id, stored[id]) for id in lasting))


def _outlasts(stored: StoredAs, shape: Shape, was: Column, now: Column) -> bool:
    """Whether a conversion stays after its column has changed.

    One that only checks values does not, so that the target's column is widened along with the source's.
    """
    if not _can_become(shape, now, stored):
        return False
    return was.type == now.type or stored.type is None or not keeps_values(was.type, stored.type)
