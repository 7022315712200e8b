"""Applies a batch by the cheapest statements that turn out to be right."""

from collections.abc import Callable, Iterator

from tailrace.table import TableName
from tailrace_writers.kernel.fold import Batch, Layout, Rows
from tailrace_writers.postgresql.connection import Connection
from tailrace_writers.postgresql.encoding import Encoding, Match
from tailrace_writers.postgresql.errors import Collision
from tailrace_writers.postgresql.extras import Extras
from tailrace_writers.postgresql.names import qualified
from tailrace_writers.postgresql.options import Options

_COPY_BYTES = 256 << 10  # the server reads one piece while the next is encoded
_ARRAY_BYTES = 2 << 20
_SCAN_BYTES = 32 << 20
_WORTH_COPY = 100  # rows; fewer are not worth the round trips of COPY and a savepoint


class RowWriter:
    def __init__(self, connection: Connection, name: TableName, layout: Layout, options: Options) -> None:
        self.connection = connection
        self.name = qualified(name)
        self._table_name = name
        self.encoding = Encoding.of(layout, options)

    def write(self, batch: Batch, stale: bool) -> None:
        encoding, removed, present = self.encoding, batch.removed(), batch.present()
        if not encoding.table.key:
            self._remove_copies(removed)
            self._copy(present)
            return
        self.delete(encoding.by_key, removed)
        if not present or (batch.all_new and len(present) >= _WORTH_COPY and self._tried(self._copy, present)):
            return
        key, *others = encoding.unique
        if not key.shortened:  # ON CONFLICT cannot name a digest where an adopted table has the plain column
            if not others:
                self._upsert(present)
                return
            if self._tried(self._upsert, present):
                return
        if extras := Extras(self.connection, self._table_name, encoding.table):
            for arrays in self.arrays(encoding.by_key, present):
                extras.save(encoding.by_key.source, encoding.by_key.condition, *arrays)
        self.delete(encoding.by_key, present)  # unique values moved between rows
        if stale:
            for btree in others:
                self.delete(encoding.match(btree.parts), present)
        self._copy(present)
        extras.restore()

    def delete(self, match: Match, rows: Rows) -> None:
        for arrays in self.arrays(match, rows):
            self.connection.run(f"DELETE FROM {self.name} t USING {match.source} WHERE {match.condition}", *arrays)

    def arrays(self, match: Match, rows: Rows) -> Iterator[list[bytes]]:
        return (arrays for _, arrays in match.encoder.arrays(rows, _ARRAY_BYTES))

    def _tried(self, way: Callable[[Rows], None], rows: Rows) -> bool:
        try:
            with self.connection.transaction():
                way(rows)
        except Collision:
            return False
        return True

    def _copy(self, rows: Rows) -> None:
        if rows:
            sql = f"COPY {self.name} ({self.encoding.column_list}) FROM STDIN"
            self.connection.copy(sql, self.encoding.values.lines(rows, _COPY_BYTES))

    def _upsert(self, rows: Rows) -> None:
        for _, arrays in self.encoding.values.arrays(rows, _ARRAY_BYTES):
            self.connection.run(f"INSERT INTO {self.name} {self.encoding.upsert}", *arrays)

    def _remove_copies(self, rows: Rows) -> None:
        counts = rows.counts()
        for run, arrays in self.encoding.values.arrays(rows, _SCAN_BYTES):
            self.connection.run(self.encoding.remove_copies(self.name), *arrays, counts[run.start : run.stop])
