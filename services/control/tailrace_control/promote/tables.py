"""The tables of a target, each beside its source table."""

from dataclasses import dataclass, replace

from tailrace.model.table import Column, Table, TableName
from tailrace.topics.schema_history import SchemaHistory
from tailrace_writers.state.store import StateStore
from tailrace_writers.state.table_mapping import TableMappings


@dataclass(frozen=True)
class ReplicatedTable:
    """One table, in the source and in the target. Columns match by id."""

    id: int
    source: Table
    target: Table
    name: TableName  # in the target
    merged: bool

    def column(self, column: Column | None) -> str | None:
        """Return the column's name in the target, or None if rules leave it out."""
        return self.target.column(column.id).name if column and column.id in self.target.positions else None


def replicated_tables(
    state_store: StateStore, mappings: TableMappings, history: SchemaHistory
) -> list[ReplicatedTable]:
    found = []
    for record in state_store.tables.values():
        if physical := record.table:
            definition, mapping = history.definition(record.id, physical.version), mappings.of(record.id, physical)
            source = replace(definition.source or definition.table, name=record.name)
            found.append(ReplicatedTable(record.id, source, mapping.table, physical.name, physical.merged))
    return sorted(found, key=lambda table: table.source.name)
