"""The tables of a target, each beside its source table."""

from dataclasses import dataclass, replace

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import capture_rule
from tailrace.model.table import Column, Table, TableName
from tailrace.shaping.treatments import is_hidden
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
    hidden: frozenset[int] = frozenset()  # the columns that a rule masks or leaves out

    def column(self, column: Column | None) -> str | None:
        """Return the column's name in the target, or None if rules leave it out."""
        return self.target.column(column.id).name if column and column.id in self.target.positions else None


def replicated_tables(
    state_store: StateStore, mappings: TableMappings, history: SchemaHistory, pipeline: Pipeline
) -> list[ReplicatedTable]:
    found = []
    for record in state_store.tables.values():
        if physical := record.table:
            definition, mapping = history.definition(record.id, physical.version), mappings.of(record.id, physical)
            source = replace(definition.source or definition.table, name=record.name)
            rule = capture_rule(pipeline, record.name)
            hidden = mapping.shape.hidden | {
                column.id
                for column in source.columns
                if column.id not in definition.table.positions or is_hidden(column.name, rule)
            }
            found.append(ReplicatedTable(record.id, source, mapping.table, physical.name, physical.merged, hidden))
    return sorted(found, key=lambda table: table.source.name)
