"""One session with a MySQL server, set up so that no value is changed on its way in."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import mysql.connector

from tailrace.errors import TailraceError
from tailrace.model.table import TableName
from tailrace.net.mysql_login import warn_of_plain_text
from tailrace.net.urls import Address
from tailrace_writers.sql.keepalive import Socket, Watchdog, sockets_to
from tailrace_writers.sql.state import IDLE_SECONDS, LOCK_SECONDS
from tailrace_writers.targets.mysql.dialect import OLDEST_TIDB, Dialect
from tailrace_writers.targets.mysql.errors import Denied, Rejected, connection_error, translated
from tailrace_writers.targets.mysql.login import log_in, results_of, transport_of
from tailrace_writers.targets.mysql.names import literal

LENIENT_MODE = "ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION"
STRICT_MODE = f"STRICT_ALL_TABLES,{LENIENT_MODE}"

_SETTINGS = {
    "sql_mode": f"'{STRICT_MODE}'",
    "time_zone": "'+00:00'",
    "foreign_key_checks": 0,
    "innodb_lock_wait_timeout": LOCK_SECONDS,
    "lock_wait_timeout": LOCK_SECONDS,
    "wait_timeout": IDLE_SECONDS,  # MySQL has no timeout just for transactions
    "sql_select_limit": 2**64 - 1,
    "sql_quote_show_create": 1,
}
_GENERATES_KEYS = "sql_generate_invisible_primary_key"
# Not every server has these, and some take a privilege to set, so each is set only where it differs.
_WHERE_KNOWN = {
    "sql_safe_updates": "OFF",
    "sql_auto_is_null": "OFF",
    "completion_type": "NO_CHAIN",
    "explicit_defaults_for_timestamp": "ON",
    _GENERATES_KEYS: "OFF",
    "range_optimizer_max_mem_size": "0",  # past the limit, a long list of keys scans the table
    "max_execution_time": "0",
    "max_statement_time": "0",
}
# A duplicate must fail its own statement, not the commit.
_TIDB = (
    "tidb_txn_mode = 'pessimistic', tidb_constraint_check_in_place_pessimistic = ON, tidb_allow_remove_auto_inc = ON"
)
_READ_ONLY_VARIABLE = 1238
_TOO_MANY = {1040, 1203, 1226}  # too many connections
_ON_THE_LINK = {"Sending to client", "Writing to net", "Receiving from client", "Reading from net"}


class Result(NamedTuple):
    rows: int  # the rows that matched
    warnings: int


class Connection:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.in_transaction = False
        self.init_statement = ""  # the statement that a new session runs first
        self.round_trip = 1.0  # the shortest so far, in seconds
        self._locks = 0
        self._remembered: dict[str, list[tuple[str, ...]]] = {}
        self._generates_keys = False
        self._used = time.monotonic()
        self._open()

    def close(self) -> None:
        self._watchdog.close()
        with suppress(mysql.connector.Error, OSError):
            self._link.close()

    def run(self, sql: str | bytes) -> Result:
        self._remembered.clear()
        with self._statement():
            result = self._link.cmd_query(sql)
        return Result(result["affected_rows"], result["warning_count"])

    def run_all(self, statements: Sequence[bytes], counts: list[int]) -> None:
        """Send the statements in one packet, and add the rows that each matched to `counts`. An error ends them."""
        with self._statement():
            for result in results_of(self._link, b";".join(statements)) if statements else ():
                counts.append(result["affected_rows"])

    def raw_rows(self, sql: str | bytes) -> list[tuple[bytes | None, ...]]:
        with self._statement():
            self._link.cmd_query(sql, raw=True)
            rows, _ = self._link.get_rows(raw=True)
        return [tuple(None if value is None else bytes(value) for value in row) for row in rows]

    def rows(self, sql: str | bytes) -> list[tuple[str, ...]]:
        """Return the rows with every value as text, and NULL as the empty string."""
        return [tuple((value or b"").decode(errors="replace") for value in row) for row in self.raw_rows(sql)]

    def catalog_rows(self, sql: str) -> list[tuple[str, ...]]:
        """Do as `rows`, but while our locks keep other writers out, ask only once between changes of our own."""
        if not self._locks:
            return self.rows(sql)
        if sql not in self._remembered:
            self._remembered[sql] = self.rows(sql)
        return self._remembered[sql]

    def stream(self, sql: str, at_a_time: int) -> Iterator[tuple[Any, ...]]:
        with self._statement():
            self._link.cmd_query(sql, raw=True)
        while self._link.unread_result:
            with self._statement():  # the reader's own pauses must not count as the server's silence
                rows = self._link.get_rows(at_a_time, raw=True)[0]
            yield from rows

    def value(self, sql: str) -> str:
        return self.rows(sql)[0][0]

    def allow_no_primary_key(self, table: TableName) -> None:
        """Make sure that the server will leave the table without a primary key, or raise Denied."""
        if not self._generates_keys:
            return
        try:
            self.run(f"SET SESSION {_GENERATES_KEYS} = OFF")
        except Denied:
            user, _, host = self.value("SELECT CURRENT_USER()").rpartition("@")
            cause = f"{table} has no primary key, and {user} may not stop the server from adding one"
            remedy = f"GRANT SESSION_VARIABLES_ADMIN ON *.* TO {literal(user)}@{literal(host)}; "
            remedy += f"or turn the server's {_GENERATES_KEYS} off, and restart the writer"
            raise Denied("target", cause, remedy) from None
        self._generates_keys = False

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Forbid a silent reconnection, which would lose the session's locks."""
        self._locks += 1
        self._remembered.clear()  # the last holder of this lock may have changed tables while we held others
        try:
            yield
        finally:
            self._locks -= 1

    @contextmanager
    def _statement(self) -> Iterator[None]:
        # The timeout that frees a zombie's locks also ends an idle session. It had nothing to lose, so it is replaced.
        idle = time.monotonic() - self._used > IDLE_SECONDS / 2
        if idle and not self.in_transaction and not self._locks and not self._answers():
            self.close()
            self._open()
        try:
            began = time.monotonic()
            with self._watchdog.awaiting():
                yield
            self.round_trip = min(self.round_trip, time.monotonic() - began)
        except mysql.connector.Error as error:
            raise translated(error, str(self.address)) from None
        except RuntimeError:  # the driver's, for a message that is not UTF-8, as when TiDB quotes part of a key
            if not (errors := self.rows("SHOW ERRORS")):
                raise
            unreadable = mysql.connector.Error("its message is unreadable", int(errors[-1][1]))
            raise translated(unreadable, str(self.address)) from None
        finally:
            self._used = time.monotonic()

    def _answers(self) -> bool:
        with self._watchdog.awaiting():
            return bool(self._link.is_connected())

    def _is_working(self) -> bool:
        """Whether the server is running a statement of this session. Any user may see their own sessions."""
        if not self._processlist_entry:
            return False
        try:
            with closing(log_in(self.address)) as link, link.cursor() as cursor:
                cursor.execute(f"SELECT state FROM {self._processlist_entry} AND command = 'Query'")
                return any(state not in _ON_THE_LINK for (state,) in cursor.fetchall())
        except mysql.connector.Error as error:
            return error.errno in _TOO_MANY
        except TailraceError:  # there is no token to log in with
            return False

    def _open(self) -> None:
        port = self.address.port or 3306
        others = sockets_to(port)
        ours: set[Socket] | None = None  # our socket, and any that another thread opened at the same moment

        def sockets() -> set[Socket]:
            return sockets_to(port) - others if ours is None else ours

        self._processlist_entry = ""
        self._watchdog = Watchdog(str(self.address), sockets, self._is_working)
        try:
            with self._watchdog.awaiting():
                self._link: Any = log_in(self.address)
        except mysql.connector.Error as error:
            self._watchdog.close()
            raise connection_error(error, self.address) from None
        except TailraceError:
            self._watchdog.close()
            raise
        ours = sockets()
        self._used = time.monotonic()
        try:
            self._set_up()
        except TailraceError:
            self.close()
            raise

    def _set_up(self) -> None:
        self.run("SET SESSION " + ", ".join(f"{name} = {value}" for name, value in _SETTINGS.items()))
        self.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")  # takes no gap locks
        self._generates_keys = False
        names = ", ".join(f"'{name}'" for name in _WHERE_KNOWN)
        for name, value in self.rows(f"SHOW SESSION VARIABLES WHERE Variable_name IN ({names})"):
            if value.removesuffix(".000000") != _WHERE_KNOWN[name]:
                try:
                    self.run(f"SET SESSION {name} = {_WHERE_KNOWN[name]}")
                except Denied:
                    if name != _GENERATES_KEYS:
                        raise
                    self._generates_keys = True  # this matters only to a table with no primary key
                except Rejected as error:
                    if error.code != _READ_ONLY_VARIABLE:
                        raise
        preferred = transport_of(self.address).prefers_tls
        if preferred and not any(cipher for _, cipher in self.rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")):
            warn_of_plain_text(self.address)
        if self.init_statement:
            self.run(self.init_statement)
        version, packet, session = self.rows("SELECT VERSION(), @@max_allowed_packet, CONNECTION_ID()")[0]
        dialect = Dialect.of(version)
        if dialect.tidb and dialect.tidb < OLDEST_TIDB:
            raise TailraceError("target", f"{self.address} is older than TiDB 6.5", "upgrade it")
        if dialect.tidb:
            self.run(f"SET SESSION {_TIDB}")
        listing = "cluster_processlist" if dialect.tidb else "processlist"  # any node may answer
        self._processlist_entry = f"information_schema.{listing} WHERE id = {int(session)}"
        self.max_packet = int(packet)
        column = "FULL_COLLATION_NAME" if dialect.mariadb and dialect.version >= (10, 10) else "COLLATION_NAME"
        collations = self.rows(f"SELECT {column} FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY")
        self.dialect = Dialect.of(version, [name for (name,) in collations])
