"""Tells apart names that differ only in case, which PostgreSQL allows and most targets do not."""

from collections.abc import Mapping
from dataclasses import replace

from tailrace.compare.readers import Expected
from tailrace.model.table import POSTGRESQL_ENGINE, Table
from tailrace_writers.sql.tables import digest


def with_distinct_names(table: Table) -> Table:
    """Return the table with a digest after each column's or index's name that repeats an earlier one in another case.

    The oldest column keeps its name, so adding one renames no other. A table with no such names is returned itself.
    """
    if table.engine != POSTGRESQL_ENGINE:
        return table
    columns = _repeats({column.id: column.name for column in table.columns})
    indexes = _repeats(dict(enumerate(index.name for index in table.indexes)))
    if not (columns or indexes):
        return table
    return replace(
        table,
        columns=tuple(replace(column, name=columns.get(column.id, column.name)) for column in table.columns),
        indexes=tuple(replace(index, name=indexes.get(at, index.name)) for at, index in enumerate(table.indexes)),
    )


def as_stored(expected: Expected) -> Expected:
    """Return what verify expects, under the names that a writer with `ignores_column_case` was given."""
    return replace(expected, table=with_distinct_names(expected.table))


def _repeats(names: Mapping[int, str]) -> dict[int, str]:
    first = {name.lower(): number for number, name in sorted(names.items(), reverse=True)}
    return {number: f"{name}_{digest(name)}" for number, name in names.items() if first[name.lower()] != number}
