"""Quotes names and literals for PostgreSQL. A name that it would cut or reject ends in a digest of the whole."""

from tailrace.model.table import Column, TableName, double_quoted
from tailrace_writers.sql.tables import shortened, with_digest

MAX_BYTES = 63
_SYSTEM_COLUMNS = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})


def _marked(name: str) -> str:
    return with_digest(name, MAX_BYTES)


def table_name(name: str) -> str:
    return shortened(name, MAX_BYTES)


def schema_name(name: str) -> str:
    return _marked(f"_{name}") if name.startswith("pg_") else table_name(name)


def column_name(name: str) -> str:
    return _marked(name) if name in _SYSTEM_COLUMNS else table_name(name)


def quoted(name: str) -> str:
    return double_quoted(name)


def named(column: Column) -> str:
    return quoted(column_name(column.name))


def qualified(name: TableName) -> str:
    return f"{quoted(schema_name(name.schema))}.{quoted(table_name(name.table))}"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
