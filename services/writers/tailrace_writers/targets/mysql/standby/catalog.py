"""Reads all that some schemas hold, in a few queries however many tables there are. Columns are in lower case."""

from collections.abc import Collection, Iterator
from itertools import groupby

from tailrace.model import objects
from tailrace.model.table import TableName
from tailrace_writers.standby.catalog import (
    Catalog,
    StoredCheck,
    StoredColumn,
    StoredForeignKey,
    StoredIndex,
    StoredTable,
)
from tailrace_writers.standby.sql_text import SQLText
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.names import literal

Row = tuple[str, ...]


def read_catalog(connection: Connection, schemas: Collection[str], *, lower_case: bool) -> Catalog:
    catalog, dialect = Catalog(), connection.dialect
    among = ", ".join(map(literal, sorted(schemas))) or "NULL"

    def named(schema: str, name: str) -> TableName:
        return TableName(schema.lower(), name.lower()) if lower_case else TableName(schema, name)

    def rows(schema: str, selected: str, view: str, condition: str = "TRUE") -> list[Row]:
        return connection.rows(
            f"SELECT {schema}, {selected} FROM information_schema.{view} WHERE {schema} IN ({among}) AND {condition}"
        )

    def parts(found: list[Row]) -> Iterator[tuple[StoredTable, str, list[Row]]]:
        """Group rows that begin with a schema, a table, a name and a position. Yield the rest of each in order."""
        for (schema, table, name), group in groupby(sorted(found), key=lambda row: row[:3]):
            if stored := catalog.tables.get(named(schema, table)):
                yield stored, name, [row[4:] for row in sorted(group, key=lambda row: int(row[3]))]

    if dialect.since((8, 0, 3)) and not dialect.tidb:
        connection.run("SET SESSION information_schema_stats_expiry = 0")
    counters = {}
    for schema, name, type, comment, counter in rows(
        "TABLE_SCHEMA", "TABLE_NAME, TABLE_TYPE, TABLE_COMMENT, AUTO_INCREMENT", "TABLES"
    ):
        if type == "VIEW":
            catalog.objects.add((objects.VIEW, named(schema, name)))
        else:
            stored = catalog.tables[named(schema, name)] = StoredTable(comment)
            counters[id(stored)] = counter or "1"
    has_default = "COLUMN_DEFAULT IS NOT NULL" + " AND COLUMN_DEFAULT <> 'NULL'" * dialect.mariadb
    details = f"DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, {has_default}, EXTRA, COLLATION_NAME"
    for table, name, (row,) in parts(rows("TABLE_SCHEMA", f"TABLE_NAME, COLUMN_NAME, 0, {details}", "COLUMNS")):
        table.columns[name.lower()] = _column(name.lower(), row, counters[id(table)])
    expression = "EXPRESSION" if dialect.since((8, 0, 13)) else "''"
    details = f"SEQ_IN_INDEX, COLUMN_NAME, NON_UNIQUE, {expression}"
    for table, name, found in parts(rows("TABLE_SCHEMA", f"TABLE_NAME, INDEX_NAME, {details}", "STATISTICS")):
        columns = tuple(row[0].lower() for row in found)
        reads = {token.name.lower() for row in found for token in SQLText(_unescaped(row[2]), "mysql").columns()}
        table.indexes[name.lower()] = StoredIndex(
            name, columns, found[0][1] == "0", name == "PRIMARY", reads=frozenset({*columns, *reads} & {*table.columns})
        )
    details = "ORDINAL_POSITION, COLUMN_NAME, REFERENCED_COLUMN_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME"
    keys = rows(
        "TABLE_SCHEMA",
        f"TABLE_NAME, CONSTRAINT_NAME, {details}",
        "KEY_COLUMN_USAGE",
        "REFERENCED_TABLE_NAME IS NOT NULL",
    )
    for table, name, found in parts(keys):
        own, theirs = (tuple(row[side].lower() for row in found) for side in (0, 1))
        table.foreign_keys.append(StoredForeignKey(name, own, named(*found[0][2:]), theirs))
    if dialect.since((8, 0, 16), (10, 2, 22)):
        view, enforced = "CHECK_CONSTRAINTS", "TRUE"
        if not dialect.mariadb:
            view += " JOIN information_schema.TABLE_CONSTRAINTS USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME)"
            enforced = "CONSTRAINT_TYPE = 'CHECK' AND ENFORCED = 'YES'"
        checks = rows("CONSTRAINT_SCHEMA", "TABLE_NAME, CONSTRAINT_NAME, 0, CHECK_CLAUSE", view, enforced)
        for table, name, found in parts(checks):
            table.checks[name.lower()] = StoredCheck(name, found[0][0] if dialect.mariadb else _unescaped(found[0][0]))
    for table, name, _ in parts(rows("TRIGGER_SCHEMA", "EVENT_OBJECT_TABLE, TRIGGER_NAME, 0", "TRIGGERS")):
        table.others.add((objects.TRIGGER, name))
    for schema, name, type in rows("ROUTINE_SCHEMA", "ROUTINE_NAME, ROUTINE_TYPE", "ROUTINES"):
        catalog.objects |= {(objects.ROUTINE, named(schema, name)), (type, named(schema, name))}
    catalog.objects |= {(objects.EVENT, named(*row)) for row in rows("EVENT_SCHEMA", "EVENT_NAME", "EVENTS")}
    return catalog


def _column(name: str, row: Row, counter: str) -> StoredColumn:
    type, declared, nullable, has_default, extra, collation = row
    return StoredColumn(
        name,
        type.lower(),
        not_null=nullable == "NO",
        has_default=has_default == "1",
        generated="VIRTUAL GENERATED" in extra or "STORED GENERATED" in extra,
        counter=counter if "auto_increment" in extra else "",
        labelled=type in ("enum", "set"),
        unsigned=declared.endswith((" unsigned", " zerofill")),
        on_update="on update" in extra.lower(),
        ignores_case=collation.endswith("_ci"),
        declared=declared + f" COLLATE {collation}" * bool(collation),
    )


def _unescaped(expression: str) -> str:
    """MySQL's catalog has an expression with a backslash before each of its quotes."""
    return expression.replace("\\'", "'")
