"""Gives a table back the columns and the key that a user has changed. Call each function inside a transaction."""

from contextlib import suppress

from tailrace.errors import Refused
from tailrace.model.table import Column, Table, TableName
from tailrace_writers.sql.misfits import delete_key_breakers, renamed_keys
from tailrace_writers.targets.postgresql import catalog
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.extensions import declared_type
from tailrace_writers.targets.postgresql.names import column_name, named, qualified, quoted
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.schema.alter import create_indexes, retyping
from tailrace_writers.targets.postgresql.schema.indexes import btrees, signature_in
from tailrace_writers.targets.postgresql.schema.misfits import column_misfits, has_key
from tailrace_writers.targets.postgresql.types import is_nullable, type_sql


def restore_columns(connection: Connection, name: TableName, table: Table) -> None:
    alter, ours = f"ALTER TABLE {qualified(name)}", {column_name(column.name) for column in table.columns}
    _rename_key_back(connection, name, table)
    stored = catalog.attributes(connection, name)
    if not ours <= stored.keys():  # a column that the user has renamed is now theirs, and gets no more values
        for own, have in stored.items():
            if own not in ours and have.not_null and not have.has_default:
                connection.run(f"{alter} ALTER {quoted(own)} DROP NOT NULL")
    for misfit in column_misfits(connection, name, table, stored):
        assert misfit.column is not None
        column = table.column(misfit.column)
        if misfit.retyped:
            with retyping(connection, name, [stored[column_name(column.name)].number]):
                _retype(connection, name, column)
        else:
            connection.run(f"{alter} ADD COLUMN {named(column)} {declared_type(connection, table, column)}")
    if not has_key(connection, name, table):
        connection.run(delete_key_breakers(qualified(name), [named(column) for column in table.key_columns]))
        connection.run(btrees(table)[0].statement(qualified(name), catalog.numbers(connection, name, table)))


def restore_constraints(connection: Connection, name: TableName, table: Table, options: Options) -> None:
    stored = catalog.attributes(connection, name)
    for column in table.columns:
        if not (is_nullable(column, table, options) or stored[column_name(column.name)].not_null):
            connection.run(f"ALTER TABLE {qualified(name)} ALTER {named(column)} SET NOT NULL")
    present = {signature_in(index.name) for index in catalog.indexes(connection, name)}
    if table.key:  # the user's own index may stand for the key
        present.add(btrees(table)[0].signature(catalog.numbers(connection, name, table)))
    create_indexes(connection, name, table, present)


def _rename_key_back(connection: Connection, name: TableName, table: Table) -> None:
    """Undo the rename of a key column, by which the user's own columns find their rows again."""
    names = {have.number: column for column, have in catalog.attributes(connection, name).items()}
    primary = [names[n] for index in catalog.indexes(connection, name) if index.primary for n in index.numbers]
    key = [column_name(column.name) for column in table.key_columns]
    for now, right in renamed_keys(key, primary, {column_name(column.name) for column in table.columns}):
        if right not in names.values():
            connection.run(f"ALTER TABLE {qualified(name)} RENAME COLUMN {quoted(now)} TO {quoted(right)}")


def _retype(connection: Connection, name: TableName, column: Column) -> None:
    """Give the column its type, and keep its values if they can be cast."""
    alter, this, type = f"ALTER TABLE {qualified(name)}", named(column), type_sql(column.type)
    with suppress(Refused), connection.transaction():
        connection.run(f"{alter} ALTER {this} TYPE {type} USING {this}::{type}")
        return
    connection.run(f"{alter} ALTER {this} DROP DEFAULT, ALTER {this} DROP NOT NULL")
    connection.run(f"{alter} ALTER {this} TYPE {type} USING NULL")
