"""A connection to the source. Failures are told apart by their code, and never quote a statement or a row."""

import io
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pymysql
from pymysql.constants import CLIENT, COMMAND

from tailrace.errors import Blocked, Missing, Refused, TailraceError, Unavailable
from tailrace.model.position import LogPosition
from tailrace.net import aws_login, mysql_login
from tailrace.net.urls import Address
from tailrace_capture.copying.reader import TooSlow
from tailrace_capture.sources.mysql.binlog_events import ServerError
from tailrace_capture.sources.mysql.client.keepalive import QUIET_SECONDS, Listener
from tailrace_capture.sources.mysql.client.select_sql import SESSION

QUERY_SECONDS = 60
LOCK_SECONDS = 2

_PARSE_ERROR = 1064
_DENIED = {1044, 1142, 1143, 1227}
_GONE = {1049, 1054, 1146, 1176, 1412}  # the schema, a column, the table or its index: DDL has run ahead of the stream
_TOO_SLOW = {1969, 3024}
_TOO_MANY = {1040, 1203, 1226}  # connections
_SENDING = {"Sending to client", "Writing to net"}


class NotInBinlog(Unavailable):
    """The server cannot dump what was asked for."""


@dataclass(frozen=True)
class Pinned(Address):
    """An address tied to one server. A host name can come to lead to another, whose positions mean something else."""

    server: str = ""


class Connection:
    """Connects when first used, and again after a failure. With `raw`, values come in the columns' own charsets."""

    def __init__(self, address: Address, *, raw: bool = False) -> None:
        if address.scheme not in ("mysql", "mariadb"):
            raise TailraceError("pipeline file", f"source.url has the scheme {address.scheme}", "write mysql://...")
        mysql_login.Transport.of(address)
        self.address = address
        self._raw = raw
        self._link: Any = None
        self._account = self._server = ""
        self._listener: Listener | None = None
        self._status = "SHOW BINARY LOG STATUS"

    @property
    def link(self) -> Any:
        """The PyMySQL connection. Use it inside `faults`."""
        if self._link is None:
            self._link = self._connect()
        return self._link

    @property
    def mariadb(self) -> bool:
        with self.faults():
            return "mariadb" in self.link.get_server_info().lower()

    def _connect(self) -> Any:
        link = _log_in(self.address)
        settings = f"lock_wait_timeout = {LOCK_SECONDS}, net_write_timeout = 3600, wait_timeout = 28800"
        with link.cursor() as cursor:
            cursor.execute(f"SET sql_mode = '', time_zone = '+00:00', sql_select_limit = {2**64 - 1}, {settings}")
            cursor.execute("SET sql_big_selects = 1 /*!80003 , information_schema_stats_expiry = 0 */")
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            cursor.execute("SELECT CURRENT_USER(), CONNECTION_ID(), CONCAT(@@server_id, ' ', @@hostname, ' ', @@port)")
            self._account, session, self._server = next(iter(cursor))
            for statement in SESSION if self._raw else ():
                cursor.execute(statement)
        if isinstance(self.address, Pinned) and self.address.server != self._server:
            link.close()
            raise Unavailable("source", f"{self.address} now leads to another server")
        self._listener = Listener(link._sock, partial(_is_working, self.address, session), QUERY_SECONDS + 15)
        link._rfile.close()
        link._rfile = io.BufferedReader(self._listener)
        return link

    def pinned(self) -> Pinned:
        """Return the address of the server that this connection has reached."""
        self.value("SELECT 1")
        return replace(Pinned(**vars(self.address)), server=self._server)

    def is_replica(self, *, unknown: bool = False) -> bool:
        old = self.mariadb or re.match(r"5\.|8\.0\.", self.value("SELECT VERSION()"))
        with suppress(Refused):
            return bool(self.query("SHOW SLAVE STATUS" if old else "SHOW REPLICA STATUS"))
        return unknown

    def query(self, sql: str, *arguments: object) -> list[tuple[Any, ...]]:
        with self.faults(), self.link.cursor() as cursor:
            cursor.execute(sql, arguments or None)
            return list(cursor.fetchall())

    def value(self, sql: str) -> Any:
        return self.query(sql)[0][0]

    def variables(self, *names: str) -> dict[str, str]:
        """Return those of the named global variables that this server has."""
        return dict(self.query("SHOW GLOBAL VARIABLES WHERE Variable_name IN %s", names))

    def position(self) -> LogPosition:
        """Return the binlog's end, a safe high watermark: all that a finished read has seen lies before it."""
        file, offset, *_ = self.log_status()
        return LogPosition(file.decode() if isinstance(file, bytes) else file, int(offset))

    def log_status(self) -> tuple[Any, ...]:
        with self.faults(), self.link.cursor() as cursor:
            try:
                cursor.execute(self._status)
            except pymysql.ProgrammingError as error:
                if error.args[0] != _PARSE_ERROR:
                    raise
                self._status = "SHOW MASTER STATUS"
                cursor.execute(self._status)
            row = cursor.fetchone()
        if row is None:
            raise Unavailable("source", "the binlog is off", "start the server with log_bin and a server_id")
        return tuple(row)

    def account(self) -> str:
        """Return the account's name as GRANT writes it."""
        user, _, host = self._account.rpartition("@")
        return f"'{user}'@'{host}'"

    def send(self, payload: str | bytes, command: int = COMMAND.COM_QUERY) -> socket.socket:
        """Send a command, and return the socket for a kernel to read the reply from. Use it inside `faults`."""
        self.link._execute_command(command, payload)
        opened: socket.socket = self.link._sock
        opened.settimeout(QUIET_SECONDS)
        self.link._current_timeout = QUIET_SECONDS
        return opened

    def receive(self, buffer: memoryview) -> int:
        """Read some of the reply to `send` into the buffer, and return its size."""
        assert self._listener is not None
        return self._listener.readinto(buffer)

    @property
    def deprecate_eof(self) -> bool:
        return bool(self.link.client_flag & self.link.server_capabilities & CLIENT.DEPRECATE_EOF)

    def close(self) -> None:
        link, self._link = self._link, None
        if link is not None:
            with suppress(pymysql.Error, OSError):
                link.close()

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except (pymysql.Error, ServerError, OSError) as error:
            connecting = self._link is None
            self.close()
            raise self._explained(error, connecting=connecting) from None

    def _explained(self, error: Exception, *, connecting: bool) -> TailraceError:
        code = error.args[0] if error.args and not isinstance(error, OSError) else 2013
        if refused := mysql_login.refusal(error, code, "source", self.address):
            return refused
        if code == 1205:
            return Blocked("source", "waiting for a metadata lock", "end the source's session that holds it")
        if code in _TOO_SLOW:
            return TooSlow("source", f"a query took over {QUERY_SECONDS} s")
        if code in _GONE:
            return Missing("source", "waiting for the stream to reach a schema change")
        if code in _DENIED or (code == 1045 and not connecting):
            grant = f"GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO {self.account()}"
            return Refused("source", str(error.args[1]), grant)
        if code == 1045:
            remedy = "check the user and password in source.url, and whether the account needs TLS or a certificate"
            return Unavailable(
                "source", f"{self.address} refused the login", aws_login.login_remedy(self.address, remedy)
            )
        if code in (0, 1236) or 2000 <= code < 3000:
            detail = error.args[-1] if error.args else type(error).__name__
            kind = NotInBinlog if code == 1236 else Unavailable
            return kind("source", f"{self.address}: {detail}", "check source.url, and that the server is up")
        return Unavailable("source", f"{self.address} answered with error {code}", "see the server's error log")


def _log_in(address: Address) -> Any:
    return mysql_login.log_in(address, autocommit=True, connect_timeout=5, read_timeout=QUIET_SECONDS)


def _is_working(address: Address, session: int) -> bool:
    """Whether that session is running a query, and not merely sending its result. Any user may see its own sessions."""
    asked = "SELECT state FROM information_schema.processlist WHERE id = %s AND command = 'Query'"
    try:
        with _log_in(address) as link, link.cursor() as cursor:
            cursor.execute(asked, [session])
            return any(state not in _SENDING for (state,) in cursor)
    except (pymysql.Error, OSError, TailraceError) as error:
        return bool(error.args) and error.args[0] in _TOO_MANY
