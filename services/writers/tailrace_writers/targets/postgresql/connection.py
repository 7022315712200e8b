"""One session with a PostgreSQL server."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.adapt import Dumper

from tailrace.errors import TailraceError, Unavailable
from tailrace.net.postgresql_login import conninfo_of, is_full, log_in
from tailrace.net.urls import Address
from tailrace_writers.sql.keepalive import Socket, Watchdog
from tailrace_writers.sql.state import IDLE_SECONDS, LOCK_SECONDS
from tailrace_writers.targets.postgresql.errors import translated

_SETTINGS = {
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": 3,
    "lc_monetary": "C",
    "xmloption": "content",
    "standard_conforming_strings": "on",
    "array_nulls": "on",
    "default_transaction_isolation": "read committed",
    "statement_timeout": 0,
    "lock_timeout": f"{LOCK_SECONDS}s",
    "idle_in_transaction_session_timeout": f"{IDLE_SECONDS}s",
    "tcp_keepalives_idle": 30,
    "tcp_keepalives_interval": 10,
    "tcp_keepalives_count": 3,
    "jit": "off",
    "random_page_cost": 1.1,  # a few thousand keys are looked up, not joined to the whole table
}
_IS_ACTIVE = (  # any user may see their own sessions; the state is 'disabled' where activities are not tracked
    "SELECT FROM pg_stat_activity WHERE pid = %s AND state IN ('active', 'disabled')"
    " AND wait_event_type IS DISTINCT FROM 'Client'"
)


class _RawDumper(Dumper):
    """Passes bytes on unchanged, since they are a kernel's text for the statement to cast."""

    def dump(self, obj: bytes) -> bytes:
        return obj


class Connection:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._link = log_in(address, "target")
        self._link.adapters.register_dumper(bytes, _RawDumper)
        self._after_rollback: list[str] = []
        self.version = self._link.info.server_version // 10_000
        self._session = self._link.info.backend_pid
        sockets = [Socket.of(self._link.fileno())]
        self._watchdog = Watchdog(str(address), lambda: sockets, self._is_working)
        try:
            self.run("; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items()))
            self._session = self.value("SELECT pg_backend_pid()")  # a pooler gives out numbers of its own
        except TailraceError:
            self.close()
            raise

    def close(self) -> None:
        self._watchdog.close()
        self._link.close()

    def run(self, sql: str, *parameters: object) -> int:
        """Run the statement, and return the number of rows changed."""
        with self._statement():
            return self._link.execute(sql, parameters or None).rowcount

    def run_all(self, statements: Iterable[tuple[str, Sequence[object]]], counts: list[int]) -> None:
        """Send the statements without waiting for their answers, and add the rows that each changed to `counts`.

        An error ends them.
        """
        cursors, errors = [], []
        with self._statement():
            try:
                with self._link.pipeline():
                    try:
                        for sql, parameters in statements:
                            cursors.append(cursor := self._link.cursor())
                            cursor.execute(sql, parameters)
                    except psycopg.Error as error:  # if it left the block, the driver would warn of those it aborts
                        errors.append(error)
            except psycopg.Error as error:
                errors.append(error)
            counts += [cursor.rowcount for cursor in cursors if cursor.pgresult is not None]
            if errors:
                raise errors[0]

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._statement():
            return self._link.execute(sql, parameters or None).fetchall()

    def value(self, sql: str, *parameters: object) -> Any:
        return self.rows(sql, *parameters)[0][0]

    def copy(self, sql: str, chunks: Iterable[bytes]) -> None:
        with self._statement(), self._link.cursor() as cursor, cursor.copy(sql) as copy:
            for chunk in chunks:
                copy.write(memoryview(chunk))

    def commit(self, sql: str = "COMMIT") -> None:
        if self._failed:  # COMMIT would roll back, and report no error
            raise Unavailable("target", "the transaction had already failed")
        self.run(sql)

    def rollback(self) -> None:
        if self.in_transaction:
            self.run("ROLLBACK")
        while self._after_rollback:
            self.run(self._after_rollback.pop(0))

    def run_when_able(self, sql: str) -> None:
        """Run a statement that tidies the session.

        In a failed transaction it waits for the rollback, and a lost session skips it.
        """
        if self._failed:
            self._after_rollback.append(sql)
        else:
            with suppress(Unavailable):
                self.run(sql)

    @property
    def _failed(self) -> bool:
        return self._link.info.transaction_status is psycopg.pq.TransactionStatus.INERROR

    @property
    def in_transaction(self) -> bool:
        return self._link.info.transaction_status is not psycopg.pq.TransactionStatus.IDLE

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction, or a savepoint inside one."""
        nested = self.in_transaction
        self.run("SAVEPOINT attempt" if nested else "BEGIN")
        try:
            yield
        except BaseException:
            with suppress(Unavailable):
                self.run("ROLLBACK TO attempt; RELEASE attempt" if nested else "ROLLBACK")
            raise
        self.run("RELEASE attempt" if nested else "COMMIT")

    @contextmanager
    def _statement(self) -> Iterator[None]:
        try:
            with self._watchdog.awaiting():
                yield
        except psycopg.Error as error:
            raise translated(error, str(self.address)) from None

    def _is_working(self) -> bool:
        """Whether the server is running a statement of this session.

        A server with no connection to spare is assumed to be.
        """
        try:
            conninfo = conninfo_of(self.address)
        except TailraceError:  # there is no token to log in with
            return False
        try:
            with psycopg.connect(conninfo, autocommit=True) as link:
                return bool(link.execute(_IS_ACTIVE, [self._session]).rowcount)
        except psycopg.Error:
            return is_full(conninfo)
