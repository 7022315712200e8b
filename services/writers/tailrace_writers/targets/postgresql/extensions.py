"""A column of an extension's type gets that type if the target has the extension, and text if not."""

from tailrace.model.table import Column, Table, TableName
from tailrace_writers.targets.postgresql import catalog
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.names import column_name
from tailrace_writers.targets.postgresql.types import is_extension, type_sql, unqualified

Casts = tuple[tuple[int, str], ...]  # the types of some columns, by their ids

_USABLE = (
    "SELECT format_type(t.oid, NULL) FROM pg_type t"
    " JOIN pg_depend d ON (d.classid, d.objid, d.deptype) = ('pg_type'::regclass, t.oid, 'e')"
    " WHERE typname = $1 AND typtype = 'b' AND ($2 OR pg_type_is_visible(t.oid))"
    " AND has_schema_privilege(typnamespace, 'USAGE') AND has_type_privilege(t.oid, 'USAGE') ORDER BY t.oid"
)


def declared_type(connection: Connection, table: Table, column: Column) -> str:
    """Return the type for a new column. A key is compared by `=`, so its type must be on the search path."""
    if column.type.labels and column.type.native:  # the enum of an adopted table, which its shadow shares
        return column.type.native
    if is_extension(column.type):
        whole = unqualified(column.type.native)
        name = whole.removesuffix("[]").partition("(")[0]
        if found := connection.rows(_USABLE, name, column.id not in table.key):
            return str(found[0][0]) + whole.removeprefix(name)
    return type_sql(column.type)


def casts(connection: Connection, name: TableName, table: Table) -> Casts:
    """Return the types that such columns have now. The server turns text into them only by an explicit cast."""
    if not (columns := [column for column in table.columns if is_extension(column.type)]):
        return ()
    stored = catalog.attributes(connection, name)
    return tuple((column.id, have.formatted) for column in columns if (have := stored.get(column_name(column.name))))
