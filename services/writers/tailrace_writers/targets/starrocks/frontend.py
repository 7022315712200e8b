"""Sends SQL to a frontend, over MySQL's protocol. Nearly every refusal has the code 1064, so few can be told apart."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pymysql

from tailrace.errors import Untrusted
from tailrace.net import tls
from tailrace.net.mysql_login import NO_TLS, Link
from tailrace.net.urls import Address
from tailrace_writers.api import Refused, TableName, TailraceError, Unavailable
from tailrace_writers.sql.state import IS_IT_UP
from tailrace_writers.targets.starrocks.names import literal, placed, qualified, quoted
from tailrace_writers.targets.starrocks.options import StarRocksOptions

OLDEST = (3, 2)
_SECONDS = 3600
_IDLE_SECONDS = 30
_TRANSIENT = {1040, 1053, 1203, 1226}
_TRANSIENT_WORDS = re.compile(
    r"time ?out|timed out|leader|not ready|not alive|backend node not found|no queryable replica|memory", re.IGNORECASE
)


class Frontend:
    def __init__(self, address: Address, options: StarRocksOptions) -> None:
        address.parameters()
        self.address = address
        self._options = options
        self._connect()
        found = re.search(r"(\d+)\.(\d+)(?:\.(\d+))?", self.rows("SELECT current_version()")[0][0])
        self.version = tuple(int(part or 0) for part in found.groups()) if found else OLDEST
        if self.version < OLDEST:
            self.close()
            raise TailraceError("target", f"{address} is older than StarRocks 3.2", "upgrade it")

    def _connect(self) -> None:
        user, password = self._options.login(self.address)
        context = self._options.context(by_default=not tls.is_loopback(self.address.host))
        try:
            self._link: Any = Link(
                host=self.address.host,
                port=self.address.port or 9030,
                user=user or "root",
                password=password.encode(),
                ssl=context,
                ssl_disabled=context is None,
                conv={},  # values stay text
                autocommit=None,
                read_timeout=_SECONDS,
            )
        except pymysql.MySQLError as error:
            refused = tls.refusal(error, "target", self.address, "ca_file", "cert_file and key_file")
            if not refused and error.args[:1] == (NO_TLS,):
                remedy = "turn TLS on in the cluster; or, to send the password and the rows in the clear, "
                remedy += "set the option tls: false"
                refused = Untrusted("target", f"{self.address} offers no TLS", remedy)
            if isinstance(found := refused or self._translated(error), Unavailable):
                raise found from None
            raise TailraceError("target", found.cause, "correct the target's user and password") from None
        self._used = time.monotonic()

    def close(self) -> None:
        with suppress(pymysql.MySQLError):
            self._link.close()

    def rows(self, sql: str, *, quotable: bool = True) -> list[tuple[Any, ...]]:
        return self._run(sql, quotable)[1]

    def records(self, sql: str) -> list[dict[str, Any]]:
        names, rows = self._run(sql, True)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def _run(self, sql: str, quotable: bool) -> tuple[list[str], list[tuple[Any, ...]]]:
        if time.monotonic() - self._used > _IDLE_SECONDS:  # the server or a balancer may have ended the session
            self.close()
            self._connect()
        try:
            with self._link.cursor() as cursor:
                cursor.execute(sql)
                return [each[0] for each in cursor.description or ()], list(cursor.fetchall())
        except pymysql.MySQLError as error:
            raise self._translated(error, quotable) from None
        finally:
            self._used = time.monotonic()

    def _translated(self, error: pymysql.MySQLError, quotable: bool = True) -> TailraceError:
        code, message, *_ = *error.args, 0, ""
        if not isinstance(code, int) or not code or code in _TRANSIENT or 2000 <= code < 3000:
            return Unavailable("target", f"{self.address} cannot be reached (error {code})", IS_IT_UP)
        detail = f": {message}" if quotable else ""
        if _TRANSIENT_WORDS.search(re.sub(r"`.*?`|'.*?'|\[.*?\]", "", str(message))):
            return Unavailable("target", f"{self.address} is not ready (error {code}){detail}")
        remedy = "correct the target's options or the user's privileges, then run: tailrace resume FILE TARGET"
        return Refused("target", f"{self.address} refused (error {code}){detail}", remedy)

    def exists(self, name: TableName) -> bool:
        schema, table = placed(name)
        where = f"table_schema = {literal(schema)} AND table_name = {literal(table)}"
        return bool(self.rows(f"SELECT table_name FROM information_schema.tables WHERE {where}"))

    def create_database(self, name: TableName) -> None:
        """Create the database. Check first, since even IF NOT EXISTS takes a privilege."""
        if (placed(name).schema,) not in self.rows("SHOW DATABASES"):
            self.rows(f"CREATE DATABASE IF NOT EXISTS {quoted(placed(name).schema)}")

    def settled(self, name: TableName) -> dict[str, Any]:
        """Wait for the table's latest ALTER, if any, and return it.

        An ALTER runs on after its statement has returned.
        """
        schema, table = placed(name)
        sql = f"SHOW ALTER TABLE COLUMN FROM {quoted(schema)} WHERE TableName = {literal(table)}"
        for _ in polling():
            jobs = self.records(f"{sql} ORDER BY CreateTime DESC LIMIT 20")  # several jobs can share a second
            if all(job["State"] in ("FINISHED", "CANCELLED") for job in jobs):
                break
        return max(jobs, key=lambda job: int(job["JobId"]), default={})

    def columns(self, name: TableName) -> dict[str, str]:
        """Return the type of each column, by the column's name."""
        return {column["Field"]: column["Type"] for column in self.records(f"SHOW COLUMNS FROM {qualified(name)}")}

    def defaults(self, name: TableName) -> dict[str, str]:
        """Return the default of each column that has one, by the column's name in lower case."""
        columns = self.records(f"SHOW COLUMNS FROM {qualified(name)}")
        return {each["Field"].lower(): each["Default"] for each in columns if each["Default"] is not None}

    def indexes(self, name: TableName) -> dict[str, str]:
        """Return the column of each index, by the index's name."""
        return {each["Key_name"]: each["Column_name"] for each in self.records(f"SHOW INDEX FROM {qualified(name)}")}

    def grants(self, name: TableName) -> list[tuple[Any, ...]]:
        """Return the privileges on the table itself and their grantees, if the user may see them."""
        schema, table = placed(name)
        where = f"object_database = {literal(schema)} AND object_name = {literal(table)}"
        found = []
        for view in ("grants_to_users", "grants_to_roles"):
            with suppress(Refused):
                found += self.rows(f"SELECT privilege_type, grantee FROM sys.{view} WHERE {where}")
        return found

    def hosts(self) -> set[str]:
        """Return the cluster's hosts, as far as the user may see them."""
        found: set[str] = set()
        for nodes in ("BACKENDS", "COMPUTE NODES", "FRONTENDS"):
            with suppress(Refused):
                found.update(str(node.get("IP")).lower() for node in self.records(f"SHOW {nodes}"))
        return found


def polling(seconds: float = float("inf")) -> Iterator[None]:
    """Yield at once, and then after ever longer pauses."""
    pause, deadline = 0.02, time.monotonic() + seconds
    while True:
        yield
        if time.monotonic() > deadline:
            return
        time.sleep(pause)
        pause = min(2 * pause, 2)
