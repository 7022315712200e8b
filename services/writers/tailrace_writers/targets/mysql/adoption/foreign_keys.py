"""Keeps an adopted table's own foreign keys from refusing an ALTER that the source has made."""

from tailrace.model.table import Table, TableName
from tailrace.model.table_diff import Changes
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.names import in_catalog, qualified, quoted


def make_way(connection: Connection, name: TableName, old: Table, new: Table) -> None:
    """Drop the foreign keys whose columns go, and give the others an index if theirs goes. It can be repeated."""
    dropped = {column.name.lower() for column in Changes.between(old, new).dropped}
    going = {index.name.lower() for index in old.indexes if index not in new.indexes}
    if not (dropped or going):
        return
    keys = _grouped(
        connection.rows(
            "SELECT CONSTRAINT_NAME, COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE"
            f" WHERE {in_catalog(name)} AND REFERENCED_TABLE_NAME IS NOT NULL ORDER BY ORDINAL_POSITION"
        )
    )
    indexes = _grouped([(row[2].lower(), row[4]) for row in connection.rows(f"SHOW INDEX FROM {qualified(name)}")])
    staying = [columns for index, columns in indexes.items() if index not in going]
    clauses = []
    for key, columns in keys.items():
        if dropped & set(columns):
            clauses.append(f"DROP FOREIGN KEY {quoted(key)}")
        elif not any(each[: len(columns)] == columns for each in staying):
            clauses.append(f"ADD INDEX ({', '.join(map(quoted, columns))})")
    if clauses:
        connection.run(f"ALTER TABLE {qualified(name)} {', '.join(clauses)}")


def _grouped(rows: list[tuple[str, ...]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for group, column in rows:
        found.setdefault(group, []).append(column.lower())
    return found
