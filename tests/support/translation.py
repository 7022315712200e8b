"""MySQL expressions over one table, for the tests of their translation."""

from tailrace.model.table import Column, Kind, Table, TableName, Type
from tailrace_writers.api.standby import Wanted, WantedTable
from tailrace_writers.standby.catalog import Catalog, StoredColumn, StoredTable
from tailrace_writers.targets.postgresql.standby.catalog import Server
from tailrace_writers.targets.postgresql.standby.planner import PostgreSQLPlanner

NAME = TableName("shop", "t")


def text(collation, kind=Kind.VARCHAR, **more):
    return Type(kind, 20, charset="utf8mb4", collation=collation, **more)


COLUMNS = {  # each with its type in the source, and in the target
    "n": (Type(Kind.INTEGER, 4), "int4"),
    "price": (Type(Kind.DECIMAL, 8, 2), "numeric"),
    "flag": (Type(Kind.INTEGER, 1), "bool"),
    "name": (text("utf8mb4_0900_ai_ci"), "varchar"),
    "old": (text("utf8mb4_general_ci"), "varchar"),
    "code": (text("utf8mb4_0900_bin"), "varchar"),
    "role": (text("utf8mb4_0900_ai_ci", Kind.ENUM, labels=("b", "a")), "text"),
    "uid": (text("utf8mb4_0900_ai_ci", Kind.CHAR), "uuid"),
    "at": (Type(Kind.DATETIME), "timestamptz"),
    "doc": (Type(Kind.JSON), "jsonb"),
}


def plan(*objects, hidden=(), server=None, stored=None, **changes):
    """Return the plan for the table with these objects of the source. `changes` are to the source's table."""
    columns = tuple(Column(id, name, type) for id, (name, (type, _)) in enumerate(COLUMNS.items(), 1))
    table = Table(NAME, **{"columns": columns, **changes})
    stored = stored or StoredTable()
    stored.columns |= {name: StoredColumn(name, type, declared=type) for name, (_, type) in COLUMNS.items()}
    ids = frozenset(column.id for column in columns if column.name in hidden)
    own = [each for each in objects if each.table]
    wanted = Wanted(
        [WantedTable(NAME, table, table, own, ids)], [each for each in objects if not each.table], lambda n: n
    )
    return PostgreSQLPlanner(wanted, Catalog({NAME: stored}), server or Server(18, icu=True, knows_case=True)).plan()
