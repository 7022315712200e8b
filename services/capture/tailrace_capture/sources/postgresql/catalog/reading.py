"""Reads the catalog as it is now."""

import json
from collections import defaultdict
from collections.abc import Iterable

from tailrace.model.table import TableName
from tailrace.shaping.collation import binary_collation
from tailrace_capture.dialect import Dialect
from tailrace_capture.kernel.charset import Charset
from tailrace_capture.sources.postgresql.catalog import queries
from tailrace_capture.sources.postgresql.catalog.definition import columns_in
from tailrace_capture.sources.postgresql.catalog.description import Description, parse_descriptions
from tailrace_capture.sources.postgresql.catalog.types import CHARSET
from tailrace_capture.sources.postgresql.client.connection import Connection, literal, oid_array
from tailrace_capture.sources.postgresql.setup.names import Names

CHARSETS = defaultdict[str, Charset](lambda: Charset(CHARSET, 4))  # the server converts all text


def list_tables(connection: Connection) -> dict[int, TableName]:
    """Return the tables by their OIDs. A partition is part of its root, and is not listed."""
    return {int(oid): TableName(schema, table) for oid, schema, table in connection.query(queries.TABLES)}


def describe(connection: Connection, names: Names, oids: Iterable[int]) -> dict[int, Description]:
    found = queries.descriptions(oid_array(oids), literal(names.inserts), literal(names.changes))
    return parse_descriptions(json.loads(connection.value(f"SELECT {found}")))


def dialect_of(connection: Connection) -> Dialect:
    def list_columns() -> list[tuple[TableName, str]]:
        columns = "JOIN pg_attribute ON attrelid = t.oid WHERE attnum > 0 AND NOT attisdropped"
        rows = connection.query(f"SELECT nspname, relname, attname FROM ({queries.TABLES}) t {columns}")
        return [(TableName(schema, table), column) for schema, table, column in rows]

    return Dialect(CHARSETS, binary_collation, columns_in, list_columns)
