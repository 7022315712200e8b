"""Makes the table model's definition from a description, and finds what keeps a table from being read."""

import json
from collections.abc import Collection
from dataclasses import replace

from tailrace.model.table import POSTGRESQL_ENGINE, Column, ForeignKey, Index, IndexPart, Table, double_quoted
from tailrace.runtime.reports import Trouble
from tailrace_capture.sources.postgresql.catalog.description import Attribute, Description, StoredIndex
from tailrace_capture.sources.postgresql.catalog.types import CHARSET, COLLATION, fill_of, type_of


def table_of(description: Description, database: str, nullable: Collection[int] = ()) -> Table:
    """Return the table's definition, in which the `nullable` columns allow NULL whatever the catalog says.

    Its foreign keys have no actions, since the stream has the rows that cascades change.
    """
    key = description.key
    return Table(
        description.name,
        tuple(_column(each, description, each.number in nullable) for each in description.columns),
        key.columns if key else (),
        tuple(
            _index(each, is_key=each is key)
            for each in sorted(description.indexes, key=lambda i: i is not key)
            if each.sorts
        ),
        tuple(ForeignKey(*reference) for reference in description.references),
        CHARSET,
        COLLATION,
        POSTGRESQL_ENGINE,
        description.width,
        description.upstream,
        database,
    )


def _column(attribute: Attribute, description: Description, nullable: bool) -> Column:
    type = replace(type_of(attribute.printed), labels=attribute.labels)
    reads = [description.by_number[number].name for number in attribute.reads if number in description.by_number]
    return Column(
        attribute.number,
        attribute.name,
        type,
        nullable or not attribute.required,
        auto_increment=attribute.counts and type.native in ("smallint", "integer", "bigint"),
        generated=f"from {json.dumps(reads, ensure_ascii=False)}" if attribute.expression else "",
        fill=None if attribute.fill is None else fill_of(attribute.fill, type),
    )


def columns_in(generated: str) -> list[str]:
    """Return the names of the columns that one is generated from."""
    return list(json.loads(generated.removeprefix("from ") or "[]"))


def _index(index: StoredIndex, *, is_key: bool) -> Index:
    """An index that descends throughout can be read backwards, so it counts as ascending."""
    mixed = set(index.options) not in ({0}, {3})
    parts = tuple(
        IndexPart(n, descending=mixed and bool(each)) for n, each in zip(index.columns, index.options, strict=True)
    )
    return Index(index.name, parts, "primary" if is_key else "unique" if index.unique else "plain")


def obstacle(description: Description) -> Trouble | None:
    name = double_quoted(*description.name)
    if not description.columns:
        return Trouble("it has no columns", "add one, or leave the table out of source.tables")
    if all(leaf.logged for leaf in description.leaves):
        return None
    if description.partitioned:
        cause = "one of its partitions is unlogged or foreign, so the log lacks its changes"
        return Trouble(cause, "make that partition logged or detach it, or leave the table out of source.tables")
    remedy = f"ALTER TABLE {name} SET LOGGED; or leave the table out of source.tables"
    return Trouble("it is unlogged, so the log lacks its changes", remedy)


def identity_remedy(description: Description) -> str:
    """Return how to have the table's updates and deletes logged."""
    if description.partitioned:
        return "give it a primary key, or set REPLICA IDENTITY FULL on each of its partitions"
    name = double_quoted(*description.name)
    if key := description.key:
        return f"ALTER TABLE {name} REPLICA IDENTITY USING INDEX {double_quoted(key.name)};"
    return f"give it a primary key, or run: ALTER TABLE {name} REPLICA IDENTITY FULL;"
