"""Keeps TiDB from rounding the numbers in JSON.

Its JSON has only 64-bit integers and doubles, so the writer stores documents as text. A table may still have a JSON
column, if it was adopted or made by an earlier version. A document that such a column would change is refused.
"""

import re
from decimal import Decimal

from tailrace.errors import Refused, RefusedRow
from tailrace.model.table import Kind, Table, TableName
from tailrace_writers.kernel.fold import Rows
from tailrace_writers.kernel.mysql import Template
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.names import fitted, in_catalog, literal, qualified, quoted

_DOUBTFUL = "[0-9][0-9.]{15}|[0-9][eE][-+]?[0-9]{3}"  # a double keeps every number that has neither
_HAS_DOUBTFUL = re.compile(_DOUBTFUL.encode())
_NUMBERS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(-?[0-9][-+0-9.eE]*)', re.DOTALL)
_BYTES_AT_A_TIME = 1 << 20
_ROWS_AT_A_TIME = 32


def native_columns(connection: Connection, name: TableName, table: Table) -> frozenset[int]:
    """Return the ids of the JSON columns that have TiDB's own JSON type in the target."""
    ids = {fitted(column.name).lower(): column.id for column in table.columns if column.type.kind is Kind.JSON}
    if not (ids and connection.dialect.tidb):
        return frozenset()
    listing = f"SELECT COLUMN_NAME FROM information_schema.COLUMNS WHERE {in_catalog(name)} AND DATA_TYPE = 'json'"
    return frozenset(ids[column.lower()] for (column,) in connection.rows(listing) if column.lower() in ids)


def rounds(documents: bytes) -> bool:
    """Whether TiDB's JSON would change the value of a number in these documents."""
    if not _HAS_DOUBTFUL.search(documents):
        return False
    return not all(_is_kept(number.decode()) for number in filter(_HAS_DOUBTFUL.search, _NUMBERS.findall(documents)))


def _is_kept(number: str) -> bool:
    try:
        exact = Decimal(number)
    except ArithmeticError:  # not JSON, which the server refuses
        return True
    return (number.lstrip("-").isdigit() and -(2**63) <= exact < 2**64) or exact == Decimal(repr(float(number)))


def check_rows(rows: Rows, native: frozenset[int]) -> None:
    for id in native:
        template = Template(rows.layout, [id], ["", ""], ",", as_text=native)
        for literals in template.statements(rows, "", "", max_bytes=_BYTES_AT_A_TIME):
            if rounds(literals.sql.replace(b"\\\\", b"\\")):
                raise RefusedRow("target", *_refusal(rows.layout.table.column(id).name))


def check_copy(connection: Connection, name: TableName, source: TableName, table: Table) -> None:
    """Call this before the server moves the rows of `source` into `name`."""
    for id in native_columns(connection, name, table):
        column, found = table.column(id).name, False
        doubtful = (
            f"SELECT {quoted(column)} FROM {qualified(source)} WHERE {quoted(column)} REGEXP {literal(_DOUBTFUL)}"
        )
        for (document,) in connection.stream(doubtful, _ROWS_AT_A_TIME):  # to its end, or the session would be stuck
            found = found or rounds(bytes(document))
        if found:
            raise Refused("target", *_refusal(column))


def _refusal(column: str) -> tuple[str, str]:
    return (
        f"column {column} holds a number with more digits than TiDB's JSON type keeps",
        "make the column LONGTEXT in the target, then run: tailrace recopy FILE TABLE --target TARGET",
    )
