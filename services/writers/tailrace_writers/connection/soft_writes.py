"""Writes a batch to a table with soft deletes. Its writer is given no deletes, only rows of which some are marked."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tailrace.config.routing import inexact_key
from tailrace.errors import Refused, RefusedRow
from tailrace.model.table import Table, TableName
from tailrace.runtime import clock
from tailrace.shaping.soft_deletes import DELETED_AT, SYNCED_AT, times_in
from tailrace.wire import values
from tailrace_writers.api.abilities import Transactional
from tailrace_writers.api.changes import Drift, Rows
from tailrace_writers.api.soft_deletes import Marking
from tailrace_writers.api.writer import Writer
from tailrace_writers.connection.stored_rows import Row, rows_at
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.kernel.soft_deletes import incomplete, inserted, marked, removals


def times_now(table: Table, deleted: int | None = None) -> dict[int, datetime]:
    """Return the time columns' values for a row that is written now, and was deleted at that microsecond if at all."""
    known, epoch = {DELETED_AT.id: deleted, SYNCED_AT.id: clock.time_ns() // 1000}, datetime.fromtimestamp(0, UTC)
    return {c.id: epoch + timedelta(microseconds=at) for c in times_in(table) if (at := known[c.id]) is not None}


class _Surplus(Refused):
    """Undoes a write that has found rows under keys which it took for new."""


class SoftWrite:
    """`write` passes a batch to the writer. `counts` is False where the drift that it returns is of no use."""

    def __init__(self, writer: Writer, name: TableName, write: Callable[[Batch], Drift], *, counts: bool) -> None:
        self._writer, self._name, self._write, self._counts = writer, name, write, counts

    def apply(self, batch: Batch) -> Drift:
        """Write the batch. Where two keys may be one row, the deleted rows go first, so that a live one wins."""
        gone = removals(batch) if inexact_key(batch.layout.table) else []
        if not gone:
            batch, missing = self._marked(batch)
            return self._counted(batch).plus(missing)
        deleted, missing = self._marked(batch.pick(gone))
        drift = self._write_deleted(deleted).plus(missing)
        return drift.plus(self._counted(batch.pick(sorted({*range(len(batch))}.difference(gone)))))

    def _marked(self, batch: Batch) -> tuple[Batch, Drift]:
        """Turn removals into marked rows. A removal that has only a key takes the other values from the target's row.

        It changes nothing if that row is marked already, so the time of a deletion never moves.
        """
        table, lacking, stored = batch.layout.table, incomplete(batch), dict[int, bytes]()
        now = clock.time_ns() // 1000
        if lacking and isinstance(self._writer, Marking):
            count = self._writer.mark_keys(self._name, marked(batch.pick(lacking), None, now))
            if count is not None:
                return marked(batch, {}, now), Drift(missing=len(lacking) - count)
        for index, (key, row) in zip(lacking, self._stored(batch, lacking), strict=True):
            if row and row[table.positions[DELETED_AT.id]] is None:
                cells = dict(zip(table.positions, row, strict=True)) | dict(zip(table.key, key, strict=True))
                stored[index] = values.encode(table.columns, cells.values())
        return marked(batch, stored, now), Drift(missing=len(lacking) - len(stored))

    def _stored(self, batch: Batch, indexes: list[int]) -> list[tuple[Row, Row | None]]:
        """Return the key of each of these changes, and the target's row under it."""
        if not indexes:
            return []
        keys = Rows(batch.pick(indexes), removed=True, present=True).keys(nan=True, irregular=lambda _, value: value)
        return list(zip(keys, rows_at(self._writer, self._name, batch.layout.table, keys), strict=True))

    def _write_deleted(self, batch: Batch) -> Drift:
        """Write marked rows, in halves if two of them may be one row. Each may meet the live row of an equal key."""
        if len(batch) > 1 and isinstance(self._writer, Transactional):
            with suppress(RefusedRow), self._writer.savepoint():
                return Drift(self._write(batch).missing)
            first, second = batch.pick(range(half := len(batch) // 2)), batch.pick(range(half, len(batch)))
            return self._write_deleted(first).plus(self._write_deleted(second))
        return Drift(self._write(batch).missing)

    def _counted(self, batch: Batch) -> Drift:
        """Write the batch, and return its drift. An insert that finds a deleted row is none.

        Only a read before the write can tell. That is rarely needed, so the write is tried first and then undone.
        """
        new = inserted(batch) if self._counts and batch.certain else []
        if not (new and isinstance(self._writer, Transactional)):
            return Drift(self._write(batch).missing)
        with suppress(_Surplus), self._writer.savepoint():
            if (drift := self._write(batch)).surplus:
                raise _Surplus("target", "rows were found under new keys")
            return drift
        place = batch.layout.table.positions[DELETED_AT.id]
        deleted = sum(row[place] is not None for _, row in self._stored(batch, new) if row)
        drift = self._write(batch)
        return Drift(drift.missing, max(0, drift.surplus - deleted))
