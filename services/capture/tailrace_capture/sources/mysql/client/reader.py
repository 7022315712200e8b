"""Reads a table's rows for copies, repairs and verify, encoded exactly as they are from the binlog."""

from collections.abc import Sequence
from contextlib import closing

from tailrace.model.position import LogPosition
from tailrace.model.table import Table
from tailrace.net.urls import Address
from tailrace.wire.events import Op
from tailrace_capture.copying.reader import PIECE_BYTES, Key, KeyRange, Passed, Pieces, Query, Selected, Snapshot
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import encode_source
from tailrace_capture.sources.mysql.client import key_sql
from tailrace_capture.sources.mysql.client.connection import QUERY_SECONDS, Connection
from tailrace_capture.sources.mysql.client.key_sql import KeyOrder
from tailrace_capture.sources.mysql.client.select_sql import qualified
from tailrace_capture.sources.mysql.client.watermarks import await_visible
from tailrace_capture.sources.mysql.kernel.results import ResultDecoder


class MySQLReader:
    def __init__(self, address: Address) -> None:
        self.connection = Connection(address, raw=True)

    def can_walk(self, table: Table) -> bool:
        return key_sql.can_walk(table)

    def has_snapshots(self, table: Table) -> bool:
        return table.engine == "innodb"

    def spell_key(self, codec: TableCodec, key: bytes) -> Key:
        return key_sql.literals(codec, key)

    def shown_query(self, table: Table) -> str:
        return KeyOrder(table).shown() if self.can_walk(table) else f"SELECT ... FROM {qualified(table.name)}"

    def await_visible(self, passed: Passed, seconds: float = 5) -> None:
        await_visible(self.connection, passed, seconds)

    def position(self) -> LogPosition:
        return self.connection.position()

    def estimate_rows(self, tables: Sequence[Table]) -> list[int]:
        found = {}
        for schema in sorted({table.name.schema for table in tables}):  # or an old server opens every schema
            names = [table.name.table for table in tables if table.name.schema == schema]
            sql = "SELECT table_name, table_rows FROM information_schema.tables WHERE table_schema = %s AND table_name"
            for name, rows in self.connection.query(f"{sql} IN ({', '.join(['%s'] * len(names))})", schema, *names):
                found[schema, name.decode() if isinstance(name, bytes) else name] = int(rows or 0)
        return [found.get(table.name, 0) for table in tables]

    def has_null_key(self, table: Table, condition: str | None) -> bool:
        return bool(self.connection.query(key_sql.select_null_key(table, condition)))

    def last_key(self, table: Table, keys: TableCodec, within: KeyRange | None = None) -> Key | None:
        sql = KeyOrder(table).nth_key(*within) if within else KeyOrder(table).last_key()
        found = Selected.of(self.select(sql, Query(keys, encode_source("", 0, "", 0))), self.close).last_key
        return None if found is None else self.spell_key(keys, found)

    def rows(self, query: Query, *, deadline: bool = True) -> Pieces:
        if query.range:
            sql = KeyOrder(query.table).rows(*query.range, query.condition)
        elif query.keys is not None:
            sql = key_sql.select_keys(query.table, (self.spell_key(query.codec, key) for key in query.keys))
        else:
            sql = key_sql.select_all(query.table, query.condition)
        return self.select(sql, query, deadline=deadline)

    def select(self, sql: str, query: Query, *, deadline: bool = True) -> Pieces:
        """Run a statement that selects the `select_list` of the query's table."""
        connection = self.connection
        if deadline and connection.mariadb:
            sql = f"SET STATEMENT max_statement_time = {QUERY_SECONDS} FOR {sql}"
        elif deadline:
            sql = sql.replace("SELECT", f"SELECT /*+ MAX_EXECUTION_TIME({QUERY_SECONDS * 1000}) */", 1)
        buffer = memoryview(bytearray(256 << 10))
        with connection.faults():
            decoder = ResultDecoder(query.codec, Op.COPY, query.copy, query.source, connection.deprecate_eof)
            connection.send(sql)
            ended = False
            while not ended:
                if not (size := connection.receive(buffer)):
                    raise ConnectionResetError("the server closed the connection")
                ended = decoder.feed(buffer[:size])
                if ended or decoder.nbytes >= PIECE_BYTES:
                    yield decoder.take(), decoder.last_key

    def begin_snapshot(self, table: Table, *, lock: bool) -> Snapshot:
        with closing(Connection(self.connection.address)) as locker:
            if lock:
                locker.query(f"LOCK TABLES {qualified(table.name)} WRITE")
            self.connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            return Snapshot(self.position())

    def close(self) -> None:
        self.connection.close()
