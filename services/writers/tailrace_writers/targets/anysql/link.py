"""One connection and its transaction. It translates the driver's errors into Tailrace's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from tailrace.net import alchemy_login
from tailrace_writers.api import Blocked, Refused, RefusedRow, TailraceError, Unavailable
from tailrace_writers.sql.state import IDLE_SECONDS, IS_IT_UP, LOCK_SECONDS
from tailrace_writers.targets.anysql import oracle

_SETTINGS = {
    "postgresql": [
        f"SET lock_timeout = '{LOCK_SECONDS}s'",
        f"SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s'",
        "SET timezone = 'UTC'",
    ],
    "mssql": [f"SET LOCK_TIMEOUT {LOCK_SECONDS * 1000}"],
    "oracle": [f"ALTER SESSION SET ddl_lock_timeout = {LOCK_SECONDS}"],
    "sqlite": ["PRAGMA busy_timeout = 20000"],  # all channels take turns at one lock
}
# These are prefixes of error codes: SQLSTATEs, and SQLite's, Oracle's and SQL Server's own.
_TRANSIENT = ("08", "25", "40", "53", "57", "58", "SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "ORA-00060", "ORA-0165")
_LOCKED = ("55P03", "HYT00", "ORA-00054", "MSSQL-1222")
_CALL_TIMED_OUT = "DPY-4024"
_ROW_ERRORS = ("22", "23", "54", "SQLITE_TOOBIG", "ORA-12899", "ORA-01438")
# SQL Server's lock timeout has no SQLSTATE of its own. pyodbc puts the server's number before the ODBC function's name.
_VAGUE_STATES = ("42000", "HY000")
_NATIVE_NUMBER = re.compile(r"\((\d+)\) \(SQL\w+\)")
_LOCK_TIMEOUT = 1222


class Link:
    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        self.dialect = self._engine.dialect
        self._shown = alchemy_login.shown(self._engine.url)
        try:
            self._connection = self._engine.connect()
            self._limit_calls(limited=True)
            for setting in _SETTINGS.get(self.dialect.name, ()):
                self._connection.exec_driver_sql(setting)
            self._connection.commit()
        except sa.exc.DBAPIError as error:
            if refused := alchemy_login.refusal(error, "target", self._engine.url):
                raise refused from None
            detail = _first_line(error)
            if "password" in self._engine.url.query:  # the quoted option may be the rest of the password
                detail = detail.partition(' option "')[0]
            raise Unavailable("target", f"{self._shown} cannot be reached: {detail}", IS_IT_UP) from None

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):
            self._connection.close()

    @contextmanager
    def reading(self, *, rows: bool = False) -> Iterator[sa.Connection]:
        """Read in the open transaction, or else without leaving one open. `rows` is as for `writing`."""
        was_open = self._connection.in_transaction()
        try:
            with self._errors(rows=rows):
                yield self._connection
        finally:
            if not was_open:
                self.rollback()

    @contextmanager
    def writing(self, *, rows: bool = False) -> Iterator[sa.Connection]:
        """Write so that a failure undoes only what was done inside.

        An error about `rows` may quote them, so its text is left out.
        """
        with self._errors(rows=rows):
            if self.dialect.name == "sqlite" and not self._connection.in_transaction():
                self._connection.exec_driver_sql("BEGIN IMMEDIATE")
            if rows:
                with self._connection.begin_nested():
                    yield self._connection
            else:
                yield self._connection

    @contextmanager
    def rewriting(self, table: sa.Table | None = None, *, rows: bool = False) -> Iterator[sa.Connection]:
        """Write for as long as a whole table takes. Name the `table` if another session could lock its rows."""
        with self.writing(rows=rows) as connection:
            if table is not None and self.dialect.name == "oracle":
                connection.exec_driver_sql(oracle.lock_statement(self.dialect, table))
            with self._unlimited():
                yield connection

    @contextmanager
    def _unlimited(self) -> Iterator[None]:
        self._limit_calls(limited=False)
        try:
            yield
        finally:
            self._limit_calls(limited=True)

    def _limit_calls(self, *, limited: bool) -> None:
        if self.dialect.name == "oracle":
            oracle.limit_calls(self._connection, limited=limited)

    def commit(self) -> None:
        with self._errors(rows=True, ending=True):
            self._connection.commit()

    def rollback(self) -> None:
        with self._errors(rows=False, ending=True), self._unlimited():
            self._connection.rollback()

    @contextmanager
    def _errors(self, *, rows: bool, ending: bool = False) -> Iterator[None]:
        """Translate errors. If a call that is `ending` the transaction times out, its outcome is unknown."""
        try:
            yield
        except sa.exc.PendingRollbackError:
            raise Unavailable("target", f"the connection to {self._shown} was lost", IS_IT_UP) from None
        except sa.exc.StatementError as error:
            code = _code(error.orig)
            what = f"{type(error.orig).__name__} {code}".strip() if rows else _first_line(error)
            if getattr(error, "connection_invalidated", False) or code.startswith(_TRANSIENT):
                raise Unavailable("target", f"{self._shown}: {what}", IS_IT_UP) from None
            if code == _CALL_TIMED_OUT:
                cause = f"{self._shown} has not finished a call in {oracle.CALL_SECONDS} s"
                if ending:
                    raise Unavailable("target", cause, IS_IT_UP) from None
                raise Blocked("target", cause, "end any session that has locked the table's rows") from None
            if code.startswith(_LOCKED):
                raise Blocked("target", "another session has locked the table") from None
            if rows and (code.startswith(_ROW_ERRORS) or isinstance(error, sa.exc.DataError | sa.exc.IntegrityError)):
                raise RefusedRow(
                    "target", f"the server refused a row: {what}", "correct the row, or the table"
                ) from None
            remedy = "check the user's privileges and the server's log"
            raise Refused("target", f"the server refused a statement: {what}", remedy) from None


def _engine(url: str) -> sa.Engine:
    try:
        parsed = alchemy_login.parse(url)
        backend = parsed.get_backend_name()
        if backend in ("mysql", "mariadb"):
            raise TailraceError("pipeline file", "MySQL and MariaDB have a writer of their own", "use a mysql:// URL")
        if backend == "sqlite" and parsed.database in (None, "", ":memory:"):
            raise TailraceError("pipeline file", "a SQLite target must be a file", "write sqlite:////path/to/file.db")
        arguments = {"isolation_level": None, "check_same_thread": False} if backend == "sqlite" else {}
        if backend == "oracle":
            arguments = oracle.connect_arguments(parsed)
        engine = alchemy_login.engine(parsed, poolclass=sa.NullPool, connect_args=arguments)
        if backend == "oracle":
            oracle.reserve_words(engine.dialect)
        return engine
    except ModuleNotFoundError as error:
        raise TailraceError(
            "pipeline file",
            f"the driver {error.name} is not installed",
            f"install the package that provides {error.name}",
        ) from None
    except (sa.exc.ArgumentError, ValueError):
        cause = f"there is no writer or SQLAlchemy dialect for this {url.partition('://')[0][:40]}:// URL"
        raise TailraceError("pipeline file", cause, "correct the url, or install its writer") from None


def _code(error: Any) -> str:
    """Return the error's code. Each driver keeps it somewhere else; ODBC's is the first argument."""
    first = error.args[0] if error.args else None
    odbc = first if isinstance(first, str) and len(first) == 5 else ""
    numbers = _NATIVE_NUMBER.findall(str(error.args[-1])) if odbc in _VAGUE_STATES else []
    if first == _LOCK_TIMEOUT or numbers[-1:] == [str(_LOCK_TIMEOUT)]:  # pymssql gives the number first
        return f"MSSQL-{_LOCK_TIMEOUT}"
    places = ((error, "sqlstate"), (error, "pgcode"), (error, "sqlite_errorname"), (first, "full_code"))
    return next(filter(None, (getattr(holder, name, None) for holder, name in places)), odbc)


def _first_line(error: sa.exc.StatementError) -> str:
    return str(error.orig).strip().partition("\n")[0]
