"""Reads `CREATE_TIME`, which tells a table from one that was recreated from its dump. Every ALTER sets it too."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar

from tailrace.model.table import TableName
from tailrace_writers.api.abilities import Incarnation, Outline
from tailrace_writers.sql.tables import OURS, digest
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.names import fitted, in_catalog, literal

QUIET_SECONDS = 2
MAX_NAMES = 100  # in one statement

_STATE = TableName(OURS, "state")
# These parts are the ones that a dump is sure to restore unchanged. A difference here counts as proof of an ALTER.
_PARTS = (
    ("column", "COLUMN_NAME", "CONCAT_WS(' ', COLUMN_TYPE, IS_NULLABLE, ISNULL(COLUMN_DEFAULT))", "COLUMNS"),
    ("index", "INDEX_NAME", "CONCAT_WS(' ', SEQ_IN_INDEX, COLUMN_NAME, NON_UNIQUE)", "STATISTICS"),
    ("constraint", "CONSTRAINT_NAME", "CONSTRAINT_TYPE", "TABLE_CONSTRAINTS"),
    ("table", "ENGINE", "CONCAT_WS(' ', TABLE_COLLATION, TABLE_COMMENT)", "TABLES"),
)  # fmt: skip

T = TypeVar("T")


def incarnations(connection: Connection, names: Collection[TableName]) -> dict[TableName, Incarnation]:
    select = (
        "SELECT TABLE_SCHEMA, TABLE_NAME, CREATE_TIME, TABLE_COMMENT, CREATE_TIME >= NOW() - INTERVAL 1 SECOND"
        " FROM information_schema.TABLES WHERE "
    )
    rows = [row for among in _among(connection, [*names, _STATE]) for row in connection.catalog_rows(select + among)]
    found = {TableName(schema, table): rest for schema, table, *rest in rows}
    state = found.get(_STATE, [""])[0]
    return {
        name: Incarnation(birth, state, comment, young=young == "1")
        for name, (birth, comment, young) in _by_our_names(names, found).items()
    }


def outlines(connection: Connection, names: Collection[TableName]) -> dict[TableName, Outline]:
    found: defaultdict[TableName, list[tuple[str, ...]]] = defaultdict(list)
    for among in _among(connection, names):
        selects = (
            f"SELECT CAST(TABLE_SCHEMA AS BINARY), CAST(TABLE_NAME AS BINARY), '{kind}', CAST({name} AS BINARY),"
            f" CAST({details} AS BINARY) FROM information_schema.{view} WHERE {among}"
            for kind, name, details, view in _PARTS
        )
        for schema, table, *part in connection.rows(" UNION ALL ".join(selects)):
            found[TableName(schema, table)].append(tuple(part))
    return {
        name: Outline(digest(*sorted(parts)), tuple(sorted({p[1].lower() for p in parts if p[0] == "index"})))
        for name, parts in _by_our_names(names, found).items()
    }


def is_being_loaded(connection: Connection, name: TableName) -> bool:
    """Whether the table was made or written a moment ago. Other users' sessions cannot be seen."""
    if connection.dialect.since((8, 0, 3)) and not connection.dialect.tidb:
        connection.run("SET SESSION information_schema_stats_expiry = 0")
    lately = f"NOW() - INTERVAL {QUIET_SECONDS} SECOND"
    where = f"{in_catalog(name)} AND (CREATE_TIME > {lately} OR UPDATE_TIME > {lately})"
    return bool(connection.rows(f"SELECT 1 FROM information_schema.TABLES WHERE {where}"))


def _among(connection: Connection, names: Collection[TableName]) -> Iterator[str]:
    """Yield conditions that together find these tables, and perhaps tables of the same names in the other schemas.

    A server with no data dictionary opens every schema, unless a condition names just one. TiDB 8.4, given several
    schemas and tables, reports tables under the wrong schemas.
    """
    together = connection.dialect.since((8, 0)) and not connection.dialect.tidb
    groups: defaultdict[str, list[TableName]] = defaultdict(list)
    for name in sorted(set(names)):
        groups["" if together else name.schema].append(name)
    for group in groups.values():
        for start in range(0, len(group), MAX_NAMES):
            schemas, tables = (
                ", ".join(literal(fitted(part)) for part in sorted(set(parts)))
                for parts in zip(*group[start : start + MAX_NAMES], strict=True)
            )
            yield f"TABLE_SCHEMA IN ({schemas}) AND TABLE_NAME IN ({tables})"


def _by_our_names(names: Collection[TableName], found: Mapping[TableName, T]) -> dict[TableName, T]:
    """Key the results by our names. The server's may be shortened, and in lower case."""
    known = {TableName(name.schema.lower(), name.table.lower()): value for name, value in found.items()} | dict(found)
    matches = {}
    for name in names:
        exact = TableName(fitted(name.schema), fitted(name.table))
        spelled = exact if exact in known else TableName(exact.schema.lower(), exact.table.lower())
        if spelled in known:
            matches[name] = known[spelled]
    return matches
