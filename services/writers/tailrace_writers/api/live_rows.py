"""Shows verify only the live rows of a table with soft deletes, and none of its time columns.

A live row that is wrongly marked is then missing, and a deleted one that is not marked is extra.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from tailrace.compare.readers import WHOLE, Expected, Key, Page, Paged, Row, Span, TargetReader, TargetTable
from tailrace.config.rules import TargetRule
from tailrace.model.table import Table, TableName
from tailrace.shaping.soft_deletes import DELETED_AT, keeps_deleted, times_in, with_times


class LiveReader:
    """A `TargetReader` around another. `rule` gives a table's rule by its name in the source."""

    def __init__(self, reader: TargetReader, rule: Callable[[TableName], TargetRule]) -> None:
        self._reader, self._rule = reader, rule

    def open(self, expected: Expected) -> TargetTable:
        table = with_times(expected.table, self._rule(expected.table.name), expected.table.positions)
        if table is expected.table:
            return self._reader.open(expected)
        expected = replace(expected, empty=[column for column in expected.empty if not table.find(column.name)])
        stored = self._reader.open(replace(expected, table=table))  # which also checks the time columns
        if not keeps_deleted(table):
            return self._reader.open(expected)
        if getattr(self._reader, "selects_live_rows", False):
            return self._reader.open(replace(expected, live=True))
        return LiveRows(stored, table)

    def close(self) -> None:
        self._reader.close()


class LiveRows:
    def __init__(self, stored: TargetTable, table: Table) -> None:
        self._stored = stored
        self._first, self._times = table.positions[DELETED_AT.id], len(times_in(table))

    def held_as(self, row: Row) -> Row:
        return self._without_times(self._stored.held_as(row + (None,) * self._times))

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        return self._live(self._stored.rows(span))

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        return self._live(self._stored.find(keys))

    @property
    def pageable(self) -> bool:
        return isinstance(self._stored, Paged) and self._stored.pageable

    def page(self, place: str, rows: int) -> Page:
        assert isinstance(self._stored, Paged)
        found, following = self._stored.page(place, rows)
        return Page(self._live(found), following)

    def _live(self, rows: Iterable[Row]) -> Iterator[Row]:
        return (self._without_times(row) for row in rows if row[self._first] is None)

    def _without_times(self, row: Row) -> Row:
        return row[: self._first] + row[self._first + self._times :]
