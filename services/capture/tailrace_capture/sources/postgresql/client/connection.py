"""One session with the source. It speaks libpq's simple protocol, as a replication connection must."""

import select
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psycopg
from psycopg import pq

from tailrace.errors import TailraceError, Unavailable
from tailrace.model.position import LogPosition
from tailrace.net.postgresql_login import log_in
from tailrace.net.urls import Address
from tailrace_capture.sources.postgresql.client.errors import lost, translated

APPLICATION = "tailrace capture"
QUERY_SECONDS = 30
SILENT_SECONDS = 40  # a server that says nothing for this long is taken to be gone

# Values are printed by the reader's settings, in the stream too.
PRINTING = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "quote_all_identifiers": "off",
}
_SETTINGS = PRINTING | {
    "search_path": "pg_catalog",
    "standard_conforming_strings": "on",
    "row_security": "off",  # a policy that would hide rows then fails the query
    "synchronous_commit": "local",
    "default_transaction_isolation": "read committed",
    "default_transaction_read_only": "off",
    "statement_timeout": f"{QUERY_SECONDS}s",
    "lock_timeout": "2s",
    "idle_in_transaction_session_timeout": "60s",
    "client_min_messages": "error",
    "jit": "off",
    "enable_seqscan": "off",  # without statistics, a table or a catalog looks small enough to scan for each lookup
}
_SERVER = """
SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('idle_session_timeout', 'transaction_timeout');
SELECT current_setting('server_version_num'), system_identifier, current_database(), pg_is_in_recovery(),
    CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END,
    pg_postmaster_start_time()
FROM pg_control_system()"""

Row = tuple[Any, ...]  # of text, and None for NULL


class Server(NamedTuple):
    """One run of one server. Positions and transaction ids mean the same only within it."""

    version: int  # the major one
    fingerprint: str  # of the database, on this server and its standbys
    database: str
    is_standby: bool
    timeline: int
    started: str

    @property
    def any_run(self) -> "Server":
        """What to pin a connection to that may outlive a restart."""
        return self._replace(started="")

    @property
    def identity(self) -> str:
        return f"{self.fingerprint}:{self.timeline}"


class Connection:
    """It opens on first use, and again after `close`. With `pinned`, it refuses any other run of a server."""

    def __init__(self, address: Address, pinned: Server | None = None, **settings: str) -> None:
        self.address = address
        self._pinned = pinned
        self._settings = {"application_name": APPLICATION, "tcp_user_timeout": "20000"} | settings
        self._link: psycopg.Connection[Any] | None = None
        self._server: Server | None = None

    def another(self, **settings: str) -> "Connection":
        """Return a new connection to the same run of the same server."""
        return Connection(self.address, self._pinned or self.server, **settings)

    @property
    def server(self) -> Server:
        self.open()
        assert self._server
        return self._server

    def open(self) -> pq.abc.PGconn:
        if self._link is None:
            self._link = log_in(self.address, "source", **self._settings)
            self.query("; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items()))
            [(version, system, database, standby, timeline, started)] = self.query(_SERVER)
            self._server = Server(
                int(version) // 10_000,
                f"{system}/{database}",
                database,
                standby == "t",
                int(timeline or "0", 16),
                started,
            )
            if self._pinned and self._pinned not in (self._server, self._server.any_run):
                self.close()
                raise Unavailable("source", f"{self.address} has restarted, or leads to another server now")
        return self._link.pgconn

    def close(self) -> None:
        if link := self._link:
            self._link = None
            link.close()

    def query(self, sql: str, *, patience: float = SILENT_SECONDS) -> list[Row]:
        """Run one or more statements, and return the rows of the last that has any. A failure closes the session."""
        self.send(sql)
        rows: list[Row] = []
        while result := self.next_result(patience):
            rows = rows_of(result) if result.status == pq.ExecStatus.TUPLES_OK else rows
        return rows

    def value(self, sql: str) -> Any:
        return self.query(sql)[0][0]

    def fence(self) -> LogPosition:
        """Commit an empty message, and return its position, which is past every commit that a read has seen.

        The log's end would not do: the stream cannot reach a record that nothing has flushed.
        """
        return lsn(self.value("SELECT pg_logical_emit_message(true, 'tailrace', '')"))

    def send(self, sql: str) -> None:
        with self.faults():
            self.open().send_query(sql.encode())
            self.flush()

    def flush(self) -> None:
        while self.open().flush():
            if not select.select([], [self.open().socket], [], SILENT_SECONDS)[1]:
                raise self.silence()

    def next_result(self, patience: float = SILENT_SECONDS) -> pq.abc.PGresult | None:
        with self.faults():
            while self.open().is_busy():
                self.receive(patience)
            if (result := self.open().get_result()) and result.status == pq.ExecStatus.FATAL_ERROR:
                raise translated(result, str(self.address))
            return result

    def receive(self, patience: float) -> None:
        if not select.select([self.open().socket], [], [], patience)[0]:
            raise self.silence()
        self.open().consume_input()

    def silence(self) -> Unavailable:
        return Unavailable("source", f"{self.address} does not answer", "check that the server is up")

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, TailraceError) as error:
            self.close()
            raise error if isinstance(error, TailraceError) else lost(str(self.address)) from None


def rows_of(result: pq.abc.PGresult) -> list[Row]:
    values = ((result.get_value(row, at) for at in range(result.nfields)) for row in range(result.ntuples))
    return [tuple(None if value is None else value.decode() for value in row) for row in values]


def lsn(text: str) -> LogPosition:
    position = LogPosition.parse(text)
    assert position
    return position


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def oid_array(oids: Iterable[int]) -> str:
    return f"'{{{','.join(map(str, oids))}}}'::oid[]"
