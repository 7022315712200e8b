"""Reads a table's rows for copies, repairs and verify, encoded exactly as they are from the stream."""

from collections.abc import Callable, Sequence
from contextlib import closing

from psycopg import pq

from tailrace.errors import Missing
from tailrace.model.position import LogPosition
from tailrace.model.table import Table, TableName, double_quoted
from tailrace.wire.values import decode
from tailrace_capture.copying.reader import PIECE_BYTES, Key, KeyRange, Passed, Pieces, Query, Selected, Snapshot
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import encode_source
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.client.connection import (
    SILENT_SECONDS,
    Connection,
    literal,
    oid_array,
    rows_of,
)
from tailrace_capture.sources.postgresql.client.key_sql import KeyOrder, key_literal
from tailrace_capture.sources.postgresql.client.visibility import Seen, Visibility, waiting_for
from tailrace_capture.sources.postgresql.kernel.copy import CopyDecoder

SCAN_SILENT_SECONDS = 600
WRITER_SECONDS = 1.0
_COLUMNS = "SELECT attrelid, attnum, attname, atttypid FROM pg_attribute WHERE attnum > 0 AND attrelid = "


class PostgreSQLReader:
    """`described` gives a table's description. A rule's `where` is left to the rules' own kernel."""

    def __init__(
        self, connection: Connection, described: Callable[[TableName], Description | None], visibility: Visibility
    ) -> None:
        self.connection = connection
        self._described = described
        self._visibility = visibility
        self._in_snapshot = False

    def can_walk(self, table: Table) -> bool:
        return self.key_order(table).is_walkable

    def has_snapshots(self, table: Table) -> bool:
        return True

    def spell_key(self, codec: TableCodec, key: bytes) -> Key:
        parts = zip(codec.definition.table.key_columns, codec.split_key(key), strict=True)
        return [key_literal(column, decode(column, data)) for column, data in parts]

    def shown_query(self, table: Table) -> str:
        return f"COPY (SELECT ... FROM {double_quoted(*table.name)} ...) TO STDOUT"

    def await_visible(self, passed: Passed, seconds: float = 5) -> None:
        self._visibility.wait(self.connection, passed.position, seconds)

    def position(self) -> LogPosition:
        return self.connection.fence()

    def estimate_rows(self, tables: Sequence[Table]) -> list[int]:
        """Without statistics, a row is taken to need 100 bytes."""
        leaves = [[leaf.oid for leaf in self._description(table).leaves] for table in tables]
        rows = "CASE WHEN reltuples < 0 THEN pg_relation_size(oid) / 100 ELSE reltuples::bigint END"
        sql = f"SELECT oid, {rows} FROM pg_class WHERE oid = ANY({oid_array(oid for each in leaves for oid in each)})"
        found = {int(oid): int(count or 0) for oid, count in self.connection.query(sql)}
        return [sum(found.get(oid, 0) for oid in each) for each in leaves]

    def has_null_key(self, table: Table, condition: str | None) -> bool:
        nulls = " OR ".join(f"{double_quoted(column.name)} IS NULL" for column in table.key_columns)
        return bool(self.connection.query(f"SELECT 1 FROM {self._relation(table)} WHERE {nulls} LIMIT 1"))

    def last_key(self, table: Table, keys: TableCodec, within: KeyRange | None = None) -> Key | None:
        order = self.key_order(table)
        rest = f"ORDER BY {order.order('DESC')} LIMIT 1"
        if within:
            rest = f"WHERE {order.within(*within[:2])} ORDER BY {order.order()} LIMIT 1 OFFSET {within.most - 1}"
        found = Selected.of(self.select(Query(keys, encode_source("", 0, "", 0)), rest), self.close).last_key
        return None if found is None else self.spell_key(keys, found)

    def rows(self, query: Query, *, deadline: bool = True) -> Pieces:
        order, rest = self.key_order(query.table), ""
        if query.range:
            rest = f"WHERE {order.within(*query.range[:2])} ORDER BY {order.order()} LIMIT {query.range.most}"
        elif query.keys is not None:
            rest = f"WHERE {order.among(self.spell_key(query.codec, key) for key in query.keys)}"
        return self.select(query, rest, deadline=deadline)

    def select(self, query: Query, rest: str, *, deadline: bool = True) -> Pieces:
        """Yield the rows of the query's table that a SELECT with these last clauses finds.

        The lock comes first, since a snapshot from before a rewrite sees an empty table. Names are then checked, since
        the catalog is ahead of the stream.
        """
        table, connection, patience = query.table, self.connection, SILENT_SECONDS if deadline else SCAN_SILENT_SECONDS
        columns = ", ".join(double_quoted(column.name) for column in table.columns)
        statements = [
            *([] if self._in_snapshot else ["BEGIN READ ONLY", self._lock(table)]),
            "SET LOCAL enable_sort = off" if rest else "SET LOCAL enable_seqscan = on",
            *([] if deadline else ["SET LOCAL statement_timeout = 0"]),
            f"{_COLUMNS}{literal(double_quoted(*table.name))}::regclass",
            f"COPY (SELECT {columns} FROM {self._relation(table)} {rest}) TO STDOUT",
            *([] if self._in_snapshot else ["COMMIT"]),
        ]
        decoder = CopyDecoder(query.codec, query.copy, query.source)
        connection.send("; ".join(statements))
        with connection.faults():
            while (result := connection.next_result(patience)) and result.status != pq.ExecStatus.COPY_OUT:
                if result.status == pq.ExecStatus.TUPLES_OK:
                    self._check_names(table, set(rows_of(result)))
            while (outcome := decoder.feed(connection.open().get_copy_data, PIECE_BYTES)) >= 0:
                if outcome:
                    yield decoder.take(), decoder.last_key
                else:
                    connection.receive(patience)
            while connection.next_result():
                pass
        yield decoder.take(), decoder.last_key

    def begin_snapshot(self, table: Table, *, lock: bool) -> Snapshot:
        sql = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {self._lock(table)}; SELECT pg_current_snapshot()"
        seen, self._in_snapshot = Seen.parse(self.connection.value(sql)), True
        with closing(self.connection.another()) as writable:
            return Snapshot(writable.fence(), lambda origin: seen.shows(int(origin.transaction)))

    def close(self) -> None:
        self._in_snapshot = False
        self.connection.close()

    def key_order(self, table: Table) -> KeyOrder:
        return KeyOrder(table, self._description(table))

    def _description(self, table: Table) -> Description:
        if (description := self._described(table.name)) is None:
            raise Missing("source", f"{table.name} has been renamed or dropped")
        return description

    def _relation(self, table: Table) -> str:
        """The rows of a table's heirs are their own."""
        return "ONLY " * (not self._description(table).partitioned) + double_quoted(*table.name)

    def _lock(self, table: Table) -> str:
        """Return the statement that locks the table, once no commit from before this process may be unseen."""
        leaves = [leaf.oid for leaf in self._description(table).leaves]
        if xids := self._visibility.at_start.await_end(self.connection, leaves, WRITER_SECONDS):
            raise waiting_for(next(iter(xids.values())))
        return f"LOCK TABLE {self._relation(table)} IN ACCESS SHARE MODE"

    def _check_names(self, table: Table, found: set[tuple[str, ...]]) -> None:
        known = self._description(table)
        types = {number: attribute.type for number, attribute in known.by_number.items()}
        if any((str(known.oid), str(c.id), c.name, str(types.get(c.id))) not in found for c in table.columns):
            raise Missing("source", f"the definition of {table.name} has changed")
