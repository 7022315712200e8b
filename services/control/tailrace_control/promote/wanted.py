"""Joins the tables' definitions with the source's inventory, into the database that the application expects."""

from collections import defaultdict
from collections.abc import Sequence

from tailrace.config.routing import Routing
from tailrace.model.objects import USER, SourceObject
from tailrace.model.table import TableName
from tailrace_capture.state.inventory import Inventory
from tailrace_control.promote.tables import ReplicatedTable
from tailrace_writers.api.guards import Guard
from tailrace_writers.api.standby import Wanted, WantedTable


def wanted_of(
    tables: Sequence[ReplicatedTable], inventory: Inventory, routing: Routing, guards: Sequence[Guard], *, current: bool
) -> Wanted:
    """Of the objects that belong to a schema, the target gets those beside which it has a table."""
    owned: defaultdict[TableName, list[SourceObject]] = defaultdict(list)
    for item in inventory.items:
        owned[item.place].append(item)
    homes: defaultdict[str, set[str]] = defaultdict(set)  # for each of the source's schemas, where its tables are
    for table in tables:
        homes[table.source.name.schema].add(table.name.schema)

    def name_of(name: TableName) -> TableName:
        """Rules rename a view as they would a table. One that no rule names follows the tables of its schema."""
        own, schemas = routing.name(name), homes.get(name.schema, set())
        return TableName(min(schemas), own.table) if own == name and schemas and name.schema not in schemas else own

    return Wanted(
        [WantedTable(t.name, t.source, t.target, owned[t.source.name], t.hidden, t.merged) for t in tables],
        [item for schema in sorted(homes) for item in owned[TableName(schema, "")] if item.kind != USER],
        name_of,
        current,
        guards,
    )
