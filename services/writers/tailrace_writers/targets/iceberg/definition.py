"""A table's Iceberg schema and partition spec, and how a schema change reaches them. Nothing here does I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.transforms import Transform, parse_transform
from pyiceberg.types import DecimalType, NestedField

from tailrace.model.table import BINARY, TEXTUAL
from tailrace_writers.api import Column, Kind, Refused, Table, TableName, Type
from tailrace_writers.api.row_forms import no_column, unfit_column
from tailrace_writers.targets.iceberg.types import iceberg_type, promotes

FIELDS = "tailrace.fields"  # the ids of the fields that are the source's

_PARTITION = re.compile(r"(?P<unit>year|month|day|hour)\((.+)\)|(?P<sized>bucket|truncate)\(([1-9]\d{0,8}), *(.+)\)")
_UNPARTITIONED = (Kind.FLOAT, Kind.DOUBLE)
_ALIKE = (TEXTUAL, BINARY, {Kind.FLOAT, Kind.DOUBLE}, {Kind.INTEGER, Kind.DECIMAL})


def schema_of(table: Table, kept: Mapping[int, NestedField], last_id: int = 0) -> Schema:
    """Return the table's schema. A column keeps the id of its field in `kept` if that field's files stay readable."""
    fresh, fields = count(last_id + 1), {}
    for column in table.columns:
        type, old = iceberg_type(column.type), kept.get(column.id)
        required = column.id in table.key
        id = old.field_id if old and promotes(old.field_type, type) else next(fresh)
        fields[column.id] = NestedField(id, column.name, type, required, doc=column.comment or None)
    exact = not any(column.type.kind in (Kind.FLOAT, Kind.DOUBLE) for column in table.key_columns)
    return Schema(*fields.values(), identifier_field_ids=[fields[id].field_id for id in table.key if exact])


def ownership(schema: Schema) -> dict[str, str]:
    return {FIELDS: " ".join(str(field.field_id) for field in schema.fields)}


def added_columns(metadata: TableMetadata) -> list[str]:
    """Return the names of the columns that somebody else has added to a table of ours."""
    ours = metadata.properties.get(FIELDS, "").split()
    return [field.name for field in metadata.schema().fields if ours and str(field.field_id) not in ours]


def check_columns(name: TableName, schema: Schema, table: Table) -> None:
    """Raise Missing unless the schema can hold the table's columns."""
    found = {field.name: field.field_type for field in schema.fields}
    for column in table.columns:
        if column.name not in found:
            raise no_column(name, column.name)
        if not promotes(wanted := iceberg_type(column.type), found[column.name]):
            raise unfit_column(name, column.name, found[column.name], wanted)


def keeps_values(old: Column, new: Column) -> bool:
    """Whether casting the column's stored values gives what the source now has."""
    kinds, before, after = {old.type.kind, new.type.kind}, iceberg_type(old.type), iceberg_type(new.type)
    if len(kinds) > 1 and not any(kinds <= alike for alike in _ALIKE):
        return False
    if Kind.DECIMAL in kinds and "string" in (str(before), str(after)):
        return before == after and old.type.scale == new.type.scale
    if promotes(before, after) or not isinstance(after, DecimalType):
        return promotes(before, after)
    return old.type.scale <= after.scale and _whole_digits(old.type) <= after.precision - after.scale


def _whole_digits(type: Type) -> int:
    if type.kind is Kind.DECIMAL:
        return type.size - type.scale
    return len(str(2 ** (type.size if type.kind is Kind.BIT else 8 * type.size - (not type.unsigned))))


def spec_of(table: Table, schema: Schema, partition_by: Sequence[str]) -> PartitionSpec:
    sources = {field.name: field.field_id for field in schema.fields}
    fields: list[PartitionField] = []
    for id, (column, transform) in enumerate(_partitions(table, partition_by), 1000):
        # Old specs stay, and Java's catalogs refuse a later column that has the name of one of their fields.
        name = f"_{column.name}_{str(transform).partition('[')[0]}"
        taken = name in sources or name in (field.name for field in fields)
        if taken or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):  # it names a field in Avro
            name = f"_tailrace_partition_{id}"
        fields.append(PartitionField(sources[column.name], id, transform, name))
    return PartitionSpec(*fields)


def _partitions(table: Table, partition_by: Sequence[str]) -> Iterator[tuple[Column, Transform[Any, Any]]]:
    seen = set()
    for text in partition_by:
        name, spelled = text, "identity"
        if found := _PARTITION.fullmatch(text):
            name, spelled = found[2] or found[5], found["unit"] or f"{found['sized']}[{found[4]}]"
        column, transform = table.find(name), parse_transform(spelled)
        if column is None:
            cause = "it has no such column"
        elif not _applies(transform, column):
            cause = f"that does not apply to a column of the type {iceberg_type(column.type)}"
        elif (mark := (column.id, "time" if found and found["unit"] else spelled)) in seen:
            cause = "an earlier partition divides that column in the same way"
        else:
            seen.add(mark)
            yield column, transform
            continue
        cause = f"{table.name} cannot be partitioned by {text}: {cause}"
        raise Refused("pipeline file", cause, "correct partition_by, then run: tailrace apply FILE")


def _applies(transform: Transform[Any, Any], column: Column) -> bool:
    type = iceberg_type(column.type)
    overflows = str(transform).startswith("truncate") and column.type.kind is Kind.DECIMAL  # as for -999.99
    return column.type.kind not in _UNPARTITIONED and not overflows and transform.can_transform(type)


def redefinition(metadata: TableMetadata, schema: Schema, spec: PartitionSpec) -> list[Any]:
    """Return the updates that give a table this schema and spec.

    A REST catalog assigns the ids of what is added, in the same way as this does.
    """
    updates: list[Any] = [update.SetPropertiesUpdate(updates=ownership(schema))]
    known = next((each for each in metadata.schemas if _same_schema(each, schema)), None)
    if known is None:
        id = max(each.schema_id for each in metadata.schemas) + 1
        updates += [update.AddSchemaUpdate(schema=schema.model_copy(update={"schema_id": id}))]
    updates += [update.SetCurrentSchemaUpdate(schema_id=known.schema_id if known else -1)]
    if _divisions(spec) == _divisions(metadata.spec()):
        return updates
    if same := next((each for each in metadata.partition_specs if _divisions(each) == _divisions(spec)), None):
        return [*updates, update.SetDefaultSpecUpdate(spec_id=same.spec_id)]
    earlier = {(f.source_id, str(f.transform)): f for each in metadata.partition_specs for f in each.fields}
    names, fresh = {field.name for field in earlier.values()}, count((metadata.last_partition_id or 999) + 1)
    fields = []
    for field, division in zip(spec.fields, _divisions(spec), strict=True):
        if division not in earlier:
            id = next(fresh)
            name = f"{field.name}_{id}" if field.name in names else field.name
            earlier[division] = PartitionField(field.source_id, id, field.transform, name)
        fields.append(earlier[division])
    added = PartitionSpec(*fields, spec_id=max(each.spec_id for each in metadata.partition_specs) + 1)
    return [*updates, update.AddPartitionSpecUpdate(spec=added), update.SetDefaultSpecUpdate(spec_id=-1)]


def _same_schema(one: Schema, other: Schema) -> bool:
    return one.fields == other.fields and set(one.identifier_field_ids) == set(other.identifier_field_ids)


def _divisions(spec: PartitionSpec) -> list[tuple[int, str]]:
    return [(field.source_id, str(field.transform)) for field in spec.fields]
