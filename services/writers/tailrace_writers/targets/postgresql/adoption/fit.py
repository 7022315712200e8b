"""Compares a table that somebody else made with the rows that it is to hold."""

from collections.abc import Collection
from dataclasses import replace

from tailrace.model.table import ANY_YEAR, Column, Kind, Table, TableName, Type, double_quoted
from tailrace.model.type_names import INET, LONGEST, TEXT, UUID
from tailrace.shaping.retyping import StoredAs, like
from tailrace_writers.sql.type_fit import unconvertible, without_default
from tailrace_writers.targets.postgresql import catalog
from tailrace_writers.targets.postgresql.catalog import Attribute
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.names import column_name, qualified, table_name
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.schema.indexes import btrees, signature_in
from tailrace_writers.targets.postgresql.types import is_nullable

PUBLIC = "public"
_OWN_TYPE = (
    "SELECT format('%I.%I', nspname, typname), ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid"
    " ORDER BY enumsortorder) FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE t.oid = to_regtype($1)"
)
_NOT_OWNED = (
    "SELECT oid::regclass::text FROM pg_class WHERE oid = ANY($1::text[]::regclass[])"
    " AND NOT pg_has_role(relowner, 'USAGE') ORDER BY 1"
)


def stored_as(connection: Connection, name: TableName, table: Table) -> dict[int, StoredAs]:
    found, attributes = {}, catalog.attributes(connection, name)
    for column in table.columns:
        if (have := attributes.get(column_name(column.name))) is None:
            continue
        required = have.not_null and column.nullable
        if have.generated:
            found[column.id] = StoredAs(None)
        elif not catalog.fits(have, column.type):
            if type := _type(connection, have, column, in_key=column.id in table.key):
                found[column.id] = StoredAs(like(column.type, type), required)
        elif required:
            found[column.id] = StoredAs(column.type, required)
    return found


def _type(connection: Connection, have: Attribute, column: Column, *, in_key: bool) -> Type | None:
    """Return the column's type, or None if no values are converted to it."""
    if type := catalog.modelled_type(have):
        if type.kind is Kind.DECIMAL and not type.scale <= min(type.size, 30) <= type.size <= 65:
            return None
        if type.kind in (Kind.VARCHAR, Kind.TEXT):
            type = replace(TEXT, kind=type.kind, size=type.size)
        subtype, native = ANY_YEAR * (type.kind is Kind.TIMESTAMP), "numeric" * (type.kind is Kind.NUMBER)
        return replace(type, size=min(type.size, LONGEST), subtype=subtype, native=native)
    match have.type:
        case "uuid" | "inet":
            return UUID if have.type == "uuid" else INET
        case "json":
            return replace(TEXT, native="json")
        case "time":
            return Type(Kind.TIME, scale=6 if have.modifier < 0 else have.modifier, native=have.formatted)
        case "bpchar" if have.modifier >= 0:
            return replace(TEXT, kind=Kind.VARCHAR, size=have.modifier - 4, native=have.formatted)
    native, labels = next(iter(connection.rows(_OWN_TYPE, have.formatted)), ("", []))
    if labels:
        return replace(TEXT, kind=Kind.ENUM, size=0, labels=tuple(labels), native=native)
    keeps_apart = not in_key or column.type.collation.endswith("_ci")
    return replace(TEXT, native=native) if have.type == "citext" and keeps_apart else None


def shortcomings(
    connection: Connection, name: TableName, table: Table, options: Options, owned: Collection[TableName]
) -> list[str]:
    """Return why the table cannot hold the rows of `table`. The user must own the tables in `owned` to alter them."""
    foreign = connection.rows(_NOT_OWNED, [double_quoted(*each) for each in owned])
    found = [f"the writer's user must own {each}, or belong to the role that does" for (each,) in foreign]
    columns = catalog.attributes(connection, name)
    for column in table.columns:
        have = columns.pop(column_name(column.name), None)
        if have is None:
            found.append(f"it has no column {column_name(column.name)}")
        elif not catalog.fits(have, column.type):
            found.append(unconvertible(column, have.sql))
        elif column.id in table.key and not have.bytewise:
            found.append(f"column {column.name} is in the key, and its collation takes different texts for one")
        elif have.not_null and is_nullable(column, table, options):
            found.append(f"column {column.name} does not allow NULL")
        elif have.generated:
            found.append(f"column {column.name} is generated")
    found += [without_default(own) for own, have in columns.items() if have.not_null and not have.has_default]
    if table.key:
        ids = catalog.numbers(connection, name, table)
        key, signature = {ids.get(id) for id in table.key}, btrees(table)[0].signature(ids)
        stored = [index for index in catalog.indexes(connection, name) if index.arbiter]
        if not any(set(index.numbers) == key or signature_in(index.name) == signature for index in stored):
            found.append(f"it has no unique index on ({', '.join(column.name for column in table.key_columns)})")
    return found


def namesakes(connection: Connection, names: Collection[TableName]) -> list[TableName]:
    present = {table for (table,) in connection.rows("SELECT tablename FROM pg_tables WHERE schemaname = $1", PUBLIC)}
    alike = (name for name in names if name.schema != PUBLIC and table_name(name.table) in present)
    return [
        TableName(PUBLIC, name.table)
        for name in alike
        if not connection.value("SELECT to_regclass($1)", qualified(name))
    ]
