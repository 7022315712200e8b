"""Applies a batch with the cheapest statements, and falls back to slower ones on a conflict."""

from tailrace.model.table import POSTGRESQL_ENGINE, TableName
from tailrace_writers.api.changes import Drift
from tailrace_writers.kernel.fold import Batch, Layout, Rows
from tailrace_writers.kernel.order import in_key_order
from tailrace_writers.sql.tables import carried_indexes, filter_column, key_index, parts_of
from tailrace_writers.targets.mysql.connection import Connection
from tailrace_writers.targets.mysql.encoding import Encoding, Match
from tailrace_writers.targets.mysql.errors import Collision, Rejected
from tailrace_writers.targets.mysql.extra_columns import ExtraColumns
from tailrace_writers.targets.mysql.names import qualified, quoted
from tailrace_writers.targets.mysql.schema import json_columns
from tailrace_writers.targets.mysql.schema.floats import unscale_once
from tailrace_writers.targets.mysql.statements import Sender

_GUARD_OVERFLOWED = 1690
_FINGERPRINT_BYTES = 16
_MAX_REINSERTED = 1000
_FILTER_BYTES = 2200  # the most that one row adds to a scan's statement


def missing_rows(existing: int, unchanged: int, affected: int) -> int:
    """Return how many rows the upserts had to insert. The server counts a row that changes twice."""
    return max(0, 2 * existing - unchanged - affected)


class RowWriter:
    def __init__(self, connection: Connection, name: TableName, layout: Layout) -> None:
        self.connection = connection
        self.name = qualified(name)
        self._table_name = name
        self.encoding = Encoding.of(
            layout, connection.dialect, json_columns.native_columns(connection, name, layout.table)
        )
        self.sender = Sender(connection, self.encoding)

    def write(self, batch: Batch, stale: bool) -> Drift:
        unscale_once(self.connection, self._table_name, batch.layout.table)
        if self.encoding.native_json:
            json_columns.check_rows(batch.present(), self.encoding.native_json)
        if not self.encoding.table.key:
            drift = self._remove_copies(batch.removed())
            self._insert(batch.present())
            return drift
        gone, existing, new = batch.removed(), batch.existing(), batch.new()
        if batch.certain and not stale:  # otherwise two keys may be one row to a collation, and the later must win
            gone, existing, new = map(in_key_order, (gone, existing, new))
        removed, unchanged = batch.expected()
        drift = Drift.between(removed, self.delete(self.encoding.by_key, gone))
        if not self.encoding.stored.indexes[0].unique:  # the key is too long for a unique index, so nothing collides
            return drift.plus(Drift.between(len(existing), self._replace(batch.present(), stale)))
        # A failed statement undoes only itself, and each method below may repeat what the one before it did.
        if (affected := self._upsert(existing)) is None:
            return drift.plus(Drift.between(len(existing), self._replace(batch.present(), stale)))
        surplus = self._add(new)
        if surplus is not None and self._upsert(new) is None:
            self._replace(batch.present(), stale)
        return drift.plus(Drift(missing_rows(len(existing), unchanged, affected), surplus or 0))

    def plain_statements(self, batch: Batch, most_bytes: int) -> tuple[list[bytes], list[bytes], list[bytes]] | None:
        """Return the deletes, upserts and inserts that `write` would try first, or None if the rows need more care."""
        encoding, by_key = self.encoding, self.encoding.by_key
        if encoding.native_json or not (encoding.can_upsert and encoding.stored.indexes[0].unique):
            return None
        unscale_once(self.connection, self._table_name, batch.layout.table)
        parts = batch.removed(), batch.existing(), batch.new()
        gone, existing, new = map(in_key_order, parts) if batch.certain else parts
        limits = {"max_bytes": most_bytes, "large": most_bytes}
        delete = f"DELETE FROM {self.name} WHERE {by_key.head}"
        made = (
            list(by_key.template.statements(gone, delete, by_key.tail, max_rows=by_key.max_rows, **limits)),
            list(encoding.values.statements(existing, self._insert_head, encoding.on_duplicate, **limits)),
            list(encoding.values.statements(new, self._insert_head, "", **limits)),
        )
        every = [each for kind in made for each in kind]
        if any(each.spills or each.enum_errors for each in every) or sum(len(each.sql) for each in every) > most_bytes:
            return None
        deletes, upserts, inserts = ([each.sql for each in kind] for kind in made)
        return deletes, upserts, inserts

    def delete(self, match: Match, rows: Rows) -> int:
        return sum(self.connection.run(sql).rows for sql in self.sender.where(f"DELETE FROM {self.name}", match, rows))

    def _replace(self, rows: Rows, stale: bool) -> int:
        """Delete and insert the rows, for unique values that moved between them. Return how many were there."""
        extras = ExtraColumns(self.connection, self._table_name, self.encoding.table)
        if extras:
            for sql in self.sender.where(f"SELECT {extras.selected} FROM {self.name} t", self.encoding.by_key, rows):
                extras.save(sql)
        found = self.delete(self.encoding.by_key, rows)
        if stale:
            for index in carried_indexes(self.encoding.table):
                if index.unique:
                    self.delete(self.encoding.match_index(index), rows)
        try:
            self._insert(rows)
        except Collision as collision:
            raise self._prefix_clash() or collision from None
        extras.restore()
        return found

    def _prefix_clash(self) -> Collision | None:
        """Return the error for a collision, if the primary key has only the start of the source's."""
        table, ours, theirs = self.encoding.table, self.encoding.stored.indexes[0], key_index(self.encoding.table)
        if not (theirs and ours.unique and ours.parts != theirs.parts and table.engine == POSTGRESQL_ENGINE):
            return None
        cut = " and ".join(f"{part.prefix} of {table.column(id).name}" for id, part in parts_of(ours) if part.prefix)
        cause = f"two keys begin with the same characters (the first {cut}), and MySQL's primary key holds no more"
        remedy = (
            "change one of them in the source, then run: tailrace recopy FILE TABLE --target TARGET; "
            "or name a shorter key in a `key` rule, then run: tailrace apply FILE"
        )
        return Collision("target", cause, remedy)

    def _insert(self, rows: Rows) -> None:
        for statement in self.sender.statements(self.encoding.values, rows, self._insert_head):
            self.sender.write(statement)

    def _add(self, rows: Rows) -> int | None:
        """Insert the rows, and return None if all went in.

        After a collision, return how many of their keys were there before.
        """
        inserted = 0
        try:
            for statement in self.sender.statements(self.encoding.values, rows, self._insert_head):
                inserted += self.sender.write(statement)
        except Collision:
            counting = self.sender.where(f"SELECT COUNT(*) FROM {self.name}", self.encoding.by_key, rows)
            return max(0, sum(int(self.connection.rows(sql)[0][0]) for sql in counting) - inserted)
        return None

    def _upsert(self, rows: Rows) -> int | None:
        """Upsert the rows. Return the affected count, or None if it cannot be done this way."""
        encoding, affected = self.encoding, 0
        if len(rows) and not encoding.can_upsert:
            return None
        try:
            for statement in self.sender.statements(encoding.values, rows, self._insert_head, encoding.on_duplicate):
                if statement.enum_errors:  # their warnings could not be counted
                    return None
                affected += self.connection.run(statement.sql).rows
        except Collision:
            return None
        except Rejected as error:
            if error.code != _GUARD_OVERFLOWED:
                raise
            return None
        return affected

    @property
    def _insert_head(self) -> str:
        return f"INSERT INTO {self.name} ({self.encoding.column_list}) VALUES "

    # Tables without a key. MySQL has no row id, so rows are told apart by their fingerprints.

    def _remove_copies(self, rows: Rows) -> Drift:
        counts, step = rows.counts(), max(1, self.connection.max_packet // _FILTER_BYTES)
        parts = (rows.pick(enumerate(counts[start : start + step], start)) for start in range(0, len(rows), step))
        return Drift.between(sum(counts), sum(map(self._remove_some, parts)))

    def _remove_some(self, rows: Rows) -> int:
        """One scan counts the copies of each row, and one deletes them all. Those that should stay are put back."""
        unwanted: dict[bytes, int] = {}
        example: dict[bytes, int] = {}
        for index, (fingerprint, count) in enumerate(zip(self._fingerprints(rows), rows.counts(), strict=True)):
            unwanted[fingerprint] = unwanted.get(fingerprint, 0) + count
            example[fingerprint] = index
        prefilter = self._prefilter(rows)

        def where(fingerprints: list[bytes]) -> bytes:
            listed = ",".join(f"x'{fingerprint.hex()}'" for fingerprint in fingerprints)
            return (
                f" FROM {self.name} WHERE ".encode() + prefilter + f"{self.encoding.fingerprint} IN ({listed})".encode()
            )

        one_by_one, removed = list(unwanted), 0
        if len(unwanted) > 2:
            count_copies = f"SELECT {self.encoding.fingerprint}, COUNT(*)".encode() + where(one_by_one) + b" GROUP BY 1"
            copies = self.connection.raw_rows(count_copies)
            spare = {found: int(count) - unwanted[found] for found, count in copies if found and count}
            one_by_one = [found for found, count in spare.items() if count > _MAX_REINSERTED]
            if together := [found for found, count in spare.items() if count <= _MAX_REINSERTED]:
                self.connection.run(b"DELETE" + where(together))
                self._insert(rows.pick((example[found], spare[found]) for found in together if spare[found] > 0))
                removed = sum(unwanted[found] + min(0, spare[found]) for found in together)
        for found in one_by_one:
            removed += self.connection.run(b"DELETE" + where([found]) + b" LIMIT %d" % unwanted[found]).rows
        return removed

    def _fingerprints(self, rows: Rows) -> list[bytes]:
        statements = self.sender.statements(self.encoding.fingerprints, rows, "SELECT CONCAT(", ") AS f")
        joined = b"".join(self.connection.raw_rows(statement.sql)[0][0] or b"" for statement in statements)
        return [joined[start : start + _FINGERPRINT_BYTES] for start in range(0, len(joined), _FINGERPRINT_BYTES)]

    def _prefilter(self, rows: Rows) -> bytes:
        """Return a cheap test that these rows pass and most others fail."""
        column = filter_column(self.encoding.table)
        if column is None:
            return b""
        name = quoted(column.name)
        tail = f") OR {name} IS NULL) AND " if column.nullable else ")) AND "
        template = self.encoding.template([column.id], matching=True)
        (statement,) = template.statements(rows, f"({name} IN (", tail, max_bytes=1 << 40)
        return statement.sql
