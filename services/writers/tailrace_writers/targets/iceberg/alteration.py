"""The snapshots that carry out an ALTER, a TRUNCATE and the end of a re-copy. Each is one commit on the same table."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.types import NestedField

from tailrace.model.table import DATES
from tailrace_writers.api import Column, RawText, RefusedRow, Table, fill_of
from tailrace_writers.api.spelling import Irregular
from tailrace_writers.targets.iceberg.commit import NewSnapshot
from tailrace_writers.targets.iceberg.contents import Contents
from tailrace_writers.targets.iceberg.definition import keeps_values, redefinition, schema_of
from tailrace_writers.targets.iceberg.types import arrow_schema, from_python, iceberg_type, promotes

GIVEN = "tailrace.properties"  # the names of the properties that come from the pipeline file


def is_possible(contents: Contents, old: Table, new: Table, irregular: Irregular) -> bool:
    """Whether the table can be altered in place. It cannot if it has other columns than the source's."""
    fields, kept = contents.metadata.schema().fields, _fields(contents, old)
    if old.key != new.key or len(fields) != len(old.columns):
        return False
    ids = {field.field_id for field in schema_of(new, kept, contents.metadata.last_column_id).fields}
    needed = {each.source_id for each in contents.metadata.spec().fields}
    needed |= {each.source_id for each in contents.metadata.sort_order().fields}
    taken = {field.name: field.source_id for field in contents.metadata.spec().fields}
    if not needed <= ids or any(
        c.name in taken and (c.id not in kept or kept[c.id].name != c.name) for c in new.columns
    ):
        return False
    try:
        return all(
            keeps_values(old.column(column.id), column) if column.id in kept else _fill(column, irregular) is not None
            for column in new.columns
        )
    except RefusedRow:
        return False


def altered(contents: Contents, old: Table, new: Table, irregular: Irregular) -> NewSnapshot:
    """Change the schema. Format version 2 has no defaults and few promotions, so the rest needs the rows rewritten."""
    kept = _fields(contents, old)
    schema = schema_of(new, kept, contents.metadata.last_column_id)
    snapshot = NewSnapshot(contents, redefinition(contents.metadata, schema, contents.metadata.spec()))
    fills = {column.id: _fill(column, irregular) for column in new.columns if column.id not in kept}
    pairs = list(zip(new.columns, schema.fields, strict=True))
    if any(fills[c.id].is_valid if c.id in fills else kept[c.id].field_id != field.field_id for c, field in pairs):
        stored = arrow_schema(schema.fields)

        def converted(rows: Any) -> Any:
            columns = [pa.repeat(fills[c.id], len(rows)) if c.id in fills else rows[kept[c.id].name] for c, _ in pairs]
            return pa.table(list(map(_widened, columns, stored.types)), schema=stored)

        snapshot.removed = set(contents.files)
        snapshot.write(map(converted, contents.rows(arrow_schema(list(kept.values())))))
    return snapshot


def _widened(values: Any, type: Any) -> Any:
    """Arrow casts an integer only to a decimal that has room for all of its Arrow type, which may be the wider."""
    if pa.types.is_integer(values.type) and pa.types.is_decimal(type):
        values = values.cast(pa.decimal128(19, 0))
    return values.cast(type)


def emptied(contents: Contents) -> NewSnapshot:
    snapshot = NewSnapshot(contents)
    snapshot.removed = set(contents.files)
    return snapshot


def replaced(contents: Contents, shadow: Contents) -> NewSnapshot:
    """Copy the shadow's rows. Its files will not do, since they have other field ids and are in another folder."""
    metadata, theirs = contents.metadata, shadow.metadata.schema()
    mine, fresh = {field.name: field for field in metadata.schema().fields}, count(metadata.last_column_id + 1)
    ids = {
        field.field_id: old.field_id if old and promotes(old.field_type, field.field_type) else next(fresh)
        for field in theirs.fields
        for old in [mine.get(field.name)]
    }
    fields = [field.model_copy(update={"field_id": ids[field.field_id]}) for field in theirs.fields]
    schema = Schema(*fields, identifier_field_ids=[ids[id] for id in theirs.identifier_field_ids])
    parts = (PartitionField(ids[f.source_id], f.field_id, f.transform, f.name) for f in shadow.metadata.spec().fields)
    updates = redefinition(metadata, schema, PartitionSpec(*parts))
    if not {field.source_id for field in metadata.sort_order().fields} <= set(ids.values()):
        if metadata.sort_order_by_id(UNSORTED_SORT_ORDER.order_id) is None:
            updates.append(update.AddSortOrderUpdate(sort_order=UNSORTED_SORT_ORDER))
        updates.append(update.SetDefaultSortOrderUpdate(sort_order_id=UNSORTED_SORT_ORDER.order_id))
    given = {key: shadow.metadata.properties.get(key) for key in shadow.metadata.properties.get(GIVEN, "").split()}
    if changed := {key: value for key, value in given.items() if value not in (None, metadata.properties.get(key))}:
        updates.append(update.SetPropertiesUpdate(updates=changed))
    snapshot, stored = NewSnapshot(contents, updates), arrow_schema(fields)
    snapshot.removed = set(contents.files)
    snapshot.write(pa.table(rows.columns, schema=stored) for rows in shadow.rows(arrow_schema(theirs.fields)))
    return snapshot


def _fields(contents: Contents, table: Table) -> Mapping[int, NestedField]:
    named = {field.name: field for field in contents.metadata.schema().fields}
    return {column.id: named[column.name] for column in table.columns}


def _fill(column: Column, irregular: Irregular) -> Any:
    """Return what the existing rows get in an added column, or None if Iceberg cannot hold that."""
    value = fill_of(column)
    if isinstance(value, RawText) or (isinstance(value, str) and column.type.kind in DATES):
        value = irregular(column, value)
    schema = arrow_schema([NestedField(1, "fill", iceberg_type(column.type))])
    scalar = from_python([column], [(value,)], schema)["fill"][0]
    return scalar if scalar.is_valid or value is None else None
