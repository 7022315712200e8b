"""Marks many rows in a target whose writer is not `Marking`, by reading them back and writing them again."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from tailrace.errors import Refused
from tailrace.model.table import Column, Table, TableName
from tailrace.model.type_names import type_name
from tailrace.shaping.conversions import plan_of
from tailrace.shaping.retyping import UNFIT, Retyping
from tailrace.shaping.soft_deletes import DELETED_AT
from tailrace.wire import values
from tailrace_writers.api.soft_deletes import Predecessor, has_key, keys_lost
from tailrace_writers.api.spelling import fill_of
from tailrace_writers.api.writer import Writer
from tailrace_writers.connection.stored_rows import Row, rows_at
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.kernel.soft_deletes import written
from tailrace_writers.spool import Spool

_PAGE_ROWS, _PAGE_BYTES = 20_000, 16 << 20


class ScannedMarking:
    """Each page of rows is written with the notice's `seq`, and is committed by itself. All of it can be repeated."""

    def __init__(self, target: Target, seq: int) -> None:
        self._target, self._writer, self._seq = target, target.need(Writer), seq

    def update_live(self, name: TableName, table: Table, to: dict[int, Any]) -> None:
        """Give new values to all live rows. They must include the time of deletion."""
        place = table.positions[DELETED_AT.id]
        for page in _pages(row for row in self._read_back(name, table) if row[place] is None):
            rows = (dict(zip(table.positions, row, strict=True)) | to for row in page)
            self._write(name, table, [tuple(row.values()) for row in rows if None not in map(row.get, table.key)])
        if any(row[place] is None for row in self._read_back(name, table)):
            cause = f"some rows of {name} cannot be marked as deleted, since the target does not have their exact keys"
            raise Refused("target", cause, "run: tailrace recopy FILE TABLE --target TARGET")

    def keep_absent(self, name: TableName, table: Table, predecessor: Predecessor) -> None:
        """Do as `Marking.keep_absent` does."""
        old, keyed = predecessor.table, has_key(table, predecessor.sources)
        values_of = {column.id: _value_of(column, predecessor) for column in table.columns}
        place = old.positions[DELETED_AT.id]
        for page in _pages(self._read_back(predecessor.name, old)):
            keys = [tuple(values_of[id](row) for id in table.key) if keyed else (None,) for row in page]
            if any(None in key and row[place] is not None for key, row in zip(keys, page, strict=True)):
                raise keys_lost()
            rows = {key: row for key, row in zip(keys, page, strict=True) if None not in key}
            found = rows_at(self._writer, name, table, list(rows))
            absent = (row for row, there in zip(rows.values(), found, strict=True) if there is None)
            self._write(name, table, [tuple(value(row) for value in values_of.values()) for row in absent])

    def _read_back(self, name: TableName, table: Table) -> Iterable[Row]:
        return self._writer.read_back(name, table, self._target.table_options(table.name))

    def _write(self, name: TableName, table: Table, rows: list[Row]) -> None:
        self._target.begin()
        self._target.write(name, written(Layout(table), [values.encode(table.columns, row) for row in rows], self._seq))
        self._target.commit()


def _pages(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield the rows in pages. All are read first, since a writer need not write while it reads."""
    with closing(Spool[list[Row]]()) as spool:
        page, size = [], 0
        for row in rows:
            page.append(row)
            size += sum(len(value) if isinstance(value, str | bytes) else 16 for value in row)
            if len(page) == _PAGE_ROWS or size > _PAGE_BYTES:
                spool.add(page)
                page, size = [], 0
        if page:
            spool.add(page)
        yield from spool.drain()


def _value_of(column: Column, predecessor: Predecessor) -> Callable[[Row], Any]:
    """Return the function that gives a column's value for one of the predecessor's rows."""
    fill = fill_of(column)
    if (was := predecessor.sources.get(column.id)) is None:
        return lambda _: fill
    place = predecessor.table.positions[was.id]
    if was.type == column.type:
        return lambda row: fill if row[place] is None else row[place]
    retyping = Retyping(was, column.type, False, False, False) if plan_of(was.type, column.type) else None

    def converted(row: Row) -> Any:
        if row[place] is None:
            return None
        if retyping is None or (value := retyping.forward(row[place])) is UNFIT:
            raise Refused("target", f"a value of the column {column.name} does not fit {type_name(column.type)}")
        return value

    return converted
