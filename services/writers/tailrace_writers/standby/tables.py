"""A source table beside the table that the target's catalog shows for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tailrace.model.objects import DEFAULT, GENERATED, SourceObject
from tailrace.model.table import POSTGRESQL_ENGINE, Column, Table, TableName
from tailrace_writers.api.standby import WantedTable
from tailrace_writers.standby.catalog import StoredColumn, StoredTable
from tailrace_writers.standby.sql_text import Dialect, SQLText


class Unmakeable(Exception):
    """Something cannot be made in the target, or could mean something else there. Its text is the reason."""


class Hidden(Unmakeable):
    """It needs a column that a rule hides, so neither it nor its SQL may reach the target."""


@dataclass(frozen=True)
class PairedTable:
    wanted: WantedTable
    stored: StoredTable
    stored_name: TableName
    column_name: Callable[[str], str]  # how the target's catalog spells a column's name

    @property
    def name(self) -> TableName:
        return self.wanted.name

    @property
    def source(self) -> Table:
        return self.wanted.source

    @property
    def dialect(self) -> Dialect:
        """Return the dialect of the source's SQL."""
        return "postgres" if self.source.engine == POSTGRESQL_ENGINE else "mysql"

    def objects(self, *kinds: str) -> list[SourceObject]:
        return [each for each in self.wanted.objects if each.kind in kinds]

    def place(self, column: Column) -> StoredColumn | None:
        """Return the target's column for the source's, even if its values are masked."""
        target = self.wanted.target
        if column.id in target.positions:
            return self.stored.columns.get(self.column_name(target.column(column.id).name))
        found = self.stored.columns.get(self.column_name(column.name))  # the writer skips what the target computes
        return found if found and found.generated and column.id not in self.wanted.hidden else None

    def need(self, column: Column, *, masked: bool = False) -> StoredColumn:
        """Return the target's column, which must have the source's values unless it may be `masked`."""
        found = self.place(column)
        if column.id in self.wanted.hidden and not (masked and found):
            raise Hidden(f"a rule hides the column {self.source.name}.{column.name}")
        if not found:
            raise Unmakeable(f"{self.name} has no column for {column.name}")
        return found

    def columns(self) -> Iterator[tuple[Column, StoredColumn]]:
        """Yield each column of the source that the target has."""
        return ((column, found) for column in self.source.columns if (found := self.place(column)))

    def find(self, name: str) -> Column | None:
        found = self.source.find(name)
        return found if found and (self.dialect == "mysql" or found.name == name) else None

    def read_by(self, sql: str) -> list[Column]:
        """Return the columns that an expression of the source names."""
        named = (self.find(token.name) for token in SQLText(sql, self.dialect).columns())
        return list(dict.fromkeys(filter(None, named)))

    def renamed(self, sql: str, quote: Callable[[str], str], *, row: str = "") -> str:
        """Return an expression of the source with the target's names for its columns, each prefixed by `row`."""

        def spell(name: str) -> str | None:
            if not (column := self.find(name)):
                return None
            own = self.need(column).name
            return row + quote(own) if row or own != self.column_name(name) else None

        return SQLText(sql, self.dialect).with_columns(spell)

    def default_expression(self, column: Column) -> SourceObject | None:
        return next((each for each in self.objects(DEFAULT) if self.find(each.name) == column), None)

    def generation(self, column: Column) -> str:
        """Return the expression of a generated column, or "" if it is not known."""
        if self.dialect == "mysql":
            return column.generated
        return next((each.value for each in self.objects(GENERATED) if each.name == column.name), "")


def known(sql: str) -> str:
    """Return a definition, unless the inventory has only the object's name."""
    if not sql:
        raise Unmakeable("the inventory has only its name, as when capture's user may not read its definition")
    return sql
