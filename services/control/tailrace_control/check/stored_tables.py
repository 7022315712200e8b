"""The tables that a target would store, with the columns that `deletes: soft` and `synced_at` add."""

from collections.abc import Sequence

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing
from tailrace.errors import Refused
from tailrace.findings import Finding
from tailrace.model.table import Table
from tailrace.shaping.soft_deletes import with_times
from tailrace_writers import drivers


def stored_tables(
    pipeline: Pipeline, target: str, selected: Sequence[Table], shaped: Sequence[Table]
) -> tuple[list[Table], list[Finding]]:
    """Return the tables, and a finding for each that cannot have those columns.

    `selected` are the source's tables, and `shaped` are the target's, under their names there.
    """
    if not drivers.may_mirror(pipeline.targets[target]):
        return list(shaped), []
    routing, tables, findings = Routing(pipeline, target), [], []
    rules = {routing.name(t.name): routing.rule(t.name) for t in reversed(selected) if t.name in routing.wanted}
    for table in shaped:
        try:
            tables.append(with_times(table, rules[table.name]))
        except Refused as error:
            findings.append(Finding(error))
    return tables, findings
