"""Applies a batch with the cheapest statements, and falls back to slower ones on a conflict."""

from collections.abc import Iterator
from contextlib import suppress

from tailrace.model.table import FEED_ENGINE, POSTGRESQL_ENGINE, TableName
from tailrace_writers.api.changes import Drift
from tailrace_writers.kernel.fold import Batch, Layout, Rows
from tailrace_writers.targets.postgresql.connection import Connection
from tailrace_writers.targets.postgresql.encoding import Encoding, Match
from tailrace_writers.targets.postgresql.errors import Collision
from tailrace_writers.targets.postgresql.extensions import casts
from tailrace_writers.targets.postgresql.extra_columns import ExtraColumns
from tailrace_writers.targets.postgresql.names import qualified
from tailrace_writers.targets.postgresql.options import Options

_COPY_BYTES = 256 << 10  # the server reads one piece while the next is encoded
_ARRAY_BYTES = 2 << 20
_SCAN_BYTES = 32 << 20
_WORTH_COPY = 100  # rows; fewer are not worth the round trips of COPY and a savepoint

Statement = tuple[str, list[bytes]]


class RowWriter:
    def __init__(self, connection: Connection, name: TableName, layout: Layout, options: Options) -> None:
        self.connection = connection
        self.name = qualified(name)
        self._table_name = name
        self.encoding = Encoding.of(layout, options, casts(connection, name, layout.table))

    def write(self, batch: Batch, stale: bool) -> Drift:
        if not self.encoding.table.key:
            drift = self._remove_copies(batch.removed())
            self._copy(batch.present())
            return drift
        drift = Drift.between(batch.expected()[0], self.delete(self.encoding.by_key, batch.removed()))
        existing, new = batch.existing(), batch.new()
        if not existing and (not new or self._copied(new)):
            return drift
        key, *others = self.encoding.unique
        if not key.shortened:  # ON CONFLICT cannot name a digest where an adopted table has the plain column
            table = self.encoding.table
            alone = not others and sum(index.unique for index in table.indexes) <= 1  # an adopted table has them all
            if alone and table.engine not in (FEED_ENGINE, POSTGRESQL_ENGINE):  # these do not describe every unique key
                return drift.plus(self._merge(existing, new))
            with suppress(Collision), self.connection.transaction():
                return drift.plus(self._merge(existing, new))
        return drift.plus(Drift.between(len(existing), self._replace(batch.present(), stale)))

    def delete(self, match: Match, rows: Rows) -> int:
        return sum(self.connection.run(self._delete(match), *arrays) for arrays in self.arrays(match, rows))

    def _delete(self, match: Match) -> str:
        return f"DELETE FROM {self.name} t USING {match.source} WHERE {match.condition}"

    def plain_statements(self, batch: Batch) -> list[list[Statement]] | None:
        """Return the deletes, updates and inserts that `write` would try first, or None if the rows need more care."""
        encoding = self.encoding
        if encoding.unique[0].shortened:
            return None
        kinds = (
            (self._delete(encoding.by_key), encoding.by_key.encoder, batch.removed()),
            (f"UPDATE {self.name} t {encoding.update}", encoding.values, batch.existing()),
            (f"INSERT INTO {self.name} {encoding.add}", encoding.values, batch.new()),
        )
        return [[(sql, arrays) for _, arrays in encoder.arrays(rows, _ARRAY_BYTES)] for sql, encoder, rows in kinds]

    def arrays(self, match: Match, rows: Rows) -> Iterator[list[bytes]]:
        return (arrays for _, arrays in match.encoder.arrays(rows, _ARRAY_BYTES))

    def _merge(self, existing: Rows, new: Rows) -> Drift:
        """Update and insert the rows.

        If a statement's count shows that they were not as expected, an upsert corrects them.
        """
        encoding, insert = self.encoding, f"INSERT INTO {self.name} "
        missing = len(existing) - self._each(f"UPDATE {self.name} t {encoding.update}", existing)
        surplus = 0 if existing and self._copied(new) else len(new) - self._each(insert + encoding.add, new)
        for rows in [existing] * (missing > 0) + [new] * (surplus > 0):
            self._each(insert + encoding.upsert, rows)
        return Drift(max(0, missing), surplus)

    def _replace(self, rows: Rows, stale: bool) -> int:
        """Delete and insert the rows, for unique values that moved between them. Return how many were there."""
        encoding = self.encoding
        if extras := ExtraColumns(self.connection, self._table_name, encoding.table):
            for arrays in self.arrays(encoding.by_key, rows):
                extras.save(encoding.by_key.source, encoding.by_key.condition, *arrays)
        found = self.delete(encoding.by_key, rows)
        for btree in encoding.unique[1:] if stale else ():
            self.delete(encoding.match(btree.parts), rows)
        self._copy(rows)
        extras.restore()
        return found

    def _copied(self, rows: Rows) -> bool:
        if len(rows) >= _WORTH_COPY:
            with suppress(Collision), self.connection.transaction():
                self._copy(rows)
                return True
        return False

    def _copy(self, rows: Rows) -> None:
        if rows:
            sql = f"COPY {self.name} ({self.encoding.column_list}) FROM STDIN"
            self.connection.copy(sql, self.encoding.values.lines(rows, _COPY_BYTES))

    def _each(self, sql: str, rows: Rows) -> int:
        return sum(self.connection.run(sql, *arrays) for _, arrays in self.encoding.values.arrays(rows, _ARRAY_BYTES))

    def _remove_copies(self, rows: Rows) -> Drift:
        counts, sql = rows.counts(), self.encoding.remove_copies(self.name)
        runs = self.encoding.values.arrays(rows, _SCAN_BYTES)
        removed = sum(self.connection.run(sql, *arrays, counts[run.start : run.stop]) for run, arrays in runs)
        return Drift.between(sum(counts), removed)
