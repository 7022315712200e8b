"""Applies a batch by the cheapest statements that turn out to be right."""

from tailrace.table import TableName
from tailrace_writers.kernel.fold import Batch, Layout, Rows
from tailrace_writers.mysql.connection import Connection
from tailrace_writers.mysql.encoding import Encoding, Match
from tailrace_writers.mysql.errors import Collision, Rejected
from tailrace_writers.mysql.extras import Extras
from tailrace_writers.mysql.names import qualified, quoted
from tailrace_writers.mysql.sending import Sender
from tailrace_writers.sql.tables import carried_indexes, sieve

_GUARD_OVERFLOWED = 1690
_FINGERPRINT_BYTES = 16
_MOST_PUT_BACK = 1000
_SIEVE_BYTES = 2200  # the most that one row adds to a scan's statement


class RowWriter:
    def __init__(self, connection: Connection, name: TableName, layout: Layout) -> None:
        self.connection = connection
        self.name = qualified(name)
        self._table_name = name
        self.encoding = Encoding.of(layout, connection.dialect)
        self.sender = Sender(connection, self.encoding)

    def write(self, batch: Batch, stale: bool) -> None:
        removed, present = batch.removed(), batch.present()
        if not self.encoding.table.key:
            self._remove_copies(removed)
            self._insert(present)
            return
        self.delete(self.encoding.by_key, removed)
        # A failed statement undoes only itself, and each way below may repeat what the one before it did.
        if (batch.all_new and self._inserted(present)) or self._upserted(present):
            return
        extras = Extras(self.connection, self._table_name, self.encoding.table)
        if extras:
            for sql in self.sender.where(f"SELECT {extras.selected} FROM {self.name} t", self.encoding.by_key, present):
                extras.save(sql)
        self.delete(self.encoding.by_key, present)  # unique values moved between rows
        if stale:
            for index in carried_indexes(self.encoding.table):
                if index.unique:
                    self.delete(self.encoding.match_index(index), present)
        self._insert(present)
        extras.restore()

    def delete(self, match: Match, rows: Rows) -> None:
        for sql in self.sender.where(f"DELETE FROM {self.name}", match, rows):
            self.connection.run(sql)

    def _insert(self, rows: Rows) -> None:
        for statement in self.sender.statements(self.encoding.values, rows, self._insert_head):
            self.sender.write(statement)

    def _inserted(self, rows: Rows) -> bool:
        try:
            self._insert(rows)
        except Collision:
            return False
        return True

    def _upserted(self, rows: Rows) -> bool:
        encoding = self.encoding
        try:
            for statement in self.sender.statements(encoding.values, rows, self._insert_head, encoding.on_duplicate):
                if statement.enum_errors:  # their warnings could not be counted
                    return False
                self.connection.run(statement.sql)
        except Collision:
            return False
        except Rejected as error:
            if error.code != _GUARD_OVERFLOWED:
                raise
            return False
        return True

    @property
    def _insert_head(self) -> str:
        return f"INSERT INTO {self.name} ({self.encoding.column_list}) VALUES "

    # Without a key. MySQL has no row id, so rows are told apart by their fingerprints.

    def _remove_copies(self, rows: Rows) -> None:
        counts, step = rows.counts(), max(1, self.connection.max_packet // _SIEVE_BYTES)
        for start in range(0, len(rows), step):
            self._remove_some(rows.pick(enumerate(counts[start : start + step], start)))

    def _remove_some(self, rows: Rows) -> None:
        """One scan counts the copies of each row, and one deletes them all. Those that should stay are put back."""
        unwanted: dict[bytes, int] = {}
        example: dict[bytes, int] = {}
        for index, (fingerprint, count) in enumerate(zip(self._fingerprints(rows), rows.counts(), strict=True)):
            unwanted[fingerprint] = unwanted.get(fingerprint, 0) + count
            example[fingerprint] = index
        sifted = self._sifted(rows)

        def where(fingerprints: list[bytes]) -> bytes:
            listed = ",".join(f"x'{fingerprint.hex()}'" for fingerprint in fingerprints)
            return f" FROM {self.name} WHERE ".encode() + sifted + f"{self.encoding.fingerprint} IN ({listed})".encode()

        one_by_one = list(unwanted)
        if len(unwanted) > 2:
            count_copies = f"SELECT {self.encoding.fingerprint}, COUNT(*)".encode() + where(one_by_one) + b" GROUP BY 1"
            copies = self.connection.raw_rows(count_copies)
            spare = {found: int(count) - unwanted[found] for found, count in copies if found and count}
            one_by_one = [found for found, count in spare.items() if count > _MOST_PUT_BACK]
            if together := [found for found, count in spare.items() if count <= _MOST_PUT_BACK]:
                self.connection.run(b"DELETE" + where(together))
                self._insert(rows.pick((example[found], spare[found]) for found in together if spare[found] > 0))
        for found in one_by_one:
            self.connection.run(b"DELETE" + where([found]) + b" LIMIT %d" % unwanted[found])

    def _fingerprints(self, rows: Rows) -> list[bytes]:
        statements = self.sender.statements(self.encoding.fingerprints, rows, "SELECT CONCAT(", ") AS f")
        joined = b"".join(self.connection.raw_rows(statement.sql)[0][0] or b"" for statement in statements)
        return [joined[start : start + _FINGERPRINT_BYTES] for start in range(0, len(joined), _FINGERPRINT_BYTES)]

    def _sifted(self, rows: Rows) -> bytes:
        """A cheap test that these rows pass and most others fail."""
        column = sieve(self.encoding.table)
        if column is None:
            return b""
        name = quoted(column.name)
        tail = f") OR {name} IS NULL) AND " if column.nullable else ")) AND "
        template = self.encoding.template([column.id], matching=True)
        (statement,) = template.statements(rows, f"({name} IN (", tail, max_bytes=1 << 40)
        return statement.sql
