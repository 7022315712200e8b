"""Lists what users have added to a table. Views and grants are left out, since they go by its name."""

import re
from dataclasses import dataclass

from tailrace.errors import Missing, Refused
from tailrace.model.table import Table, TableName
from tailrace_writers.api.additions import Addition
from tailrace_writers.sql.tables import OURS, digest
from tailrace_writers.targets.mysql import catalog
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.errors import Denied, Rejected
from tailrace_writers.targets.mysql.names import fitted, in_catalog, qualified
from tailrace_writers.targets.mysql.schema.definitions import spare_name
from tailrace_writers.targets.mysql.schema.types import promoted

_NAME_OR_TEXT = re.compile(r"`((?:[^`]|``)*)`|'(?:[^'\\]|\\.)*'")
_CONSTRAINT = re.compile(r"^  CONSTRAINT `((?:[^`]|``)*)` (.*?),?$", re.MULTILINE)
_PRIMARY = re.compile(r"^  (PRIMARY KEY \(.*?),?$", re.MULTILINE)
_PARTITIONING = re.compile(r"\n(?:/\*!\d+)? ?(PARTITION BY .*?)(?: \*/)?\Z", re.DOTALL)
_SEES_TRIGGERS = re.compile(r"GRANT .*\b(TRIGGER|ALL PRIVILEGES)\b.* ON \*\.\* TO ")
_TRIGGER_IN_WRONG_SCHEMA = 1435


@dataclass(frozen=True)
class Parts:
    """The SQL of the parts of a table's definition that are not Tailrace's, by their names."""

    columns: dict[str, str]
    indexes: dict[str, str]
    checks: dict[str, str]
    partitioning: str

    @classmethod
    def of(cls, connection: Connection, name: TableName, table: Table) -> "Parts":
        text = catalog.create_statement(connection, name)
        columns, indexes = catalog.parts_in(text)
        indexes |= {"primary": found[1]} if (found := _PRIMARY.search(text)) else {}
        our_columns = {fitted(column.name).lower() for column in table.columns}
        our_indexes = {
            spare_name(index) if spare_name(index) in indexes else index.name.lower()
            for index in promoted(table, connection.dialect).indexes
        }
        return cls(
            {column: sql for column, sql in columns.items() if column not in our_columns},
            {index: sql for index, sql in indexes.items() if index not in our_indexes},
            {check: sql for check, sql in constraints_in(text).items() if sql.startswith("CHECK")},
            found[1] if (found := _PARTITIONING.search(text)) else "",
        )


def constraints_in(text: str) -> dict[str, str]:
    """Return the SQL of each check and foreign key in a CREATE TABLE, by its name."""
    return {name.replace("``", "`"): sql for name, sql in _CONSTRAINT.findall(text)}


def with_names(sql: str, renames: dict[str, str]) -> str:
    """Replace names in the SQL. `renames` has quoted names."""
    return _NAME_OR_TEXT.sub(lambda found: renames.get(found[0], found[0]), sql)


def split_index(sql: str) -> tuple[str, str]:
    """Split an index's SQL into the words that name it, and its parts."""
    found = re.match(r"([A-Z ]+(?:`(?:[^`]|``)*` )?)(.*)", sql)
    assert found
    return found[1], found[2]


def additions(connection: Connection, name: TableName, table: Table | None) -> list[Addition]:
    table = table or catalog.describe(connection, name)
    parts, ids = Parts.of(connection, name, table), {fitted(c.name).lower(): c.id for c in table.columns}

    def read_by(sql: str) -> frozenset[int]:
        names = (column.replace("``", "`").lower() for column in _NAME_OR_TEXT.findall(sql))
        return frozenset(ids[column] for column in names if column in ids)

    return [
        *(Addition("column", column, read_by(sql)) for column, sql in parts.columns.items()),
        *(Addition("index", index, read_by(split_index(sql)[1])) for index, sql in parts.indexes.items()),
        *(Addition("check", check, read_by(sql)) for check, sql in parts.checks.items()),
        *([Addition("partitioning", "", read_by(parts.partitioning))] if parts.partitioning else []),
        *immovables(connection, name),
    ]


def immovables(connection: Connection, name: TableName) -> list[Addition]:
    """Return the additions that no other table can be given in the step in which it takes the name."""
    own = in_catalog(name, "CONSTRAINT_SCHEMA")
    incoming = in_catalog(name, "UNIQUE_CONSTRAINT_SCHEMA", "REFERENCED_TABLE_NAME")
    keys = connection.rows(
        f"SELECT CONSTRAINT_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS WHERE ({incoming}) OR ({own})"
    )
    where = in_catalog(name, "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE")
    triggers = connection.rows(f"SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE {where}")
    if not triggers and has_hidden_triggers(connection, name):
        triggers = [("that the writer's user may not see",)]
    return [*(Addition("trigger", trigger) for (trigger,) in triggers), *(Addition("foreign key", k) for (k,) in keys)]


def has_hidden_triggers(connection: Connection, name: TableName) -> bool:
    """Whether the table has triggers that the catalog hides, as it does from a user who may not change them.

    A table with a trigger cannot leave its schema. So this tries to move it, in a statement whose second step is sure
    to fail and undo the first.
    """
    if connection.dialect.tidb or any(_SEES_TRIGGERS.match(grant) for (grant,) in connection.rows("SHOW GRANTS")):
        return False
    away, absent = TableName(OURS, f"t{digest(*name)}"), TableName(name.schema, f"{OURS}_absent_{digest(*name)}")
    try:
        connection.run(f"RENAME TABLE {qualified(name)} TO {qualified(away)}, {qualified(absent)} TO {qualified(name)}")
    except Missing:
        pass
    except Denied:
        cause = f"the writer's user cannot tell whether {name} has triggers, which a new table would lack"
        raise Refused("target", cause, f"grant it CREATE and INSERT on {OURS}.*, or TRIGGER on *.*") from None
    except Rejected as error:
        if error.code != _TRIGGER_IN_WRONG_SCHEMA:
            raise
        return True
    return False
