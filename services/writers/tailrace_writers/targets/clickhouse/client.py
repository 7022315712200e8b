"""One connection to ClickHouse, over HTTP."""

import io
import json
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from secrets import token_hex
from typing import Any, NamedTuple

import clickhouse_connect
import pyarrow as pa  # type: ignore[import-untyped]
import urllib3
from clickhouse_connect.driver.exceptions import ClickHouseError
from clickhouse_connect.driver.external import ExternalData

from tailrace.net.tls import is_loopback
from tailrace.net.urls import Address
from tailrace_writers.api import TableName, TailraceError
from tailrace_writers.targets.clickhouse.errors import translated
from tailrace_writers.targets.clickhouse.names import qualified, quoted
from tailrace_writers.targets.clickhouse.options import ClickHouseOptions

KEYS = "_tailrace_keys"  # the temporary table that a query's `Keys` are in
OLDEST = (24, 8)

_PLAIN_PORT, _TLS_PORT = 8123, 8443
_SECONDS = 600
_STATEMENT_BYTES = 16 << 20  # the view of a wide table is longer than the server's default allows

# These are sent with every statement, since a user's profile could otherwise cut results short or lose rows.
_SETTINGS = {
    "async_insert": 0,
    "final": 0,
    "input_format_null_as_default": 1,  # for the columns that a tombstone lacks
    "kill_throw_if_noop": 0,
    "limit": 0,
    "max_partitions_per_insert_block": 0,
    "offset": 0,
    "output_format_arrow_string_as_string": 0,
    "output_format_json_quote_64bit_integers": 0,
    "read_overflow_mode": "throw",
    "result_overflow_mode": "throw",
    "set_overflow_mode": "throw",
    "timeout_overflow_mode": "throw",
    "use_query_cache": 0,
}
_NEWER = {"kill_throw_if_noop"}  # a server that lacks it behaves as we want

logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)  # it repeats what we report


class Keys(NamedTuple):
    """Rows that are sent along with a query."""

    rows: Any
    structure: str


class _Pool(urllib3.PoolManager):
    def urlopen(self, method: str, url: str, redirect: bool = True, **how: Any) -> Any:  # type: ignore[override]
        """Follow no redirect, which could take rows to another host, and repeat no statement."""
        return super().urlopen(method, url, redirect=False, **how | {"retries": False})


class Client:
    def __init__(self, url: str, options: ClickHouseOptions) -> None:
        self._address = address = Address.parse(url)
        if address.query or address.database or not address.host:
            remedy = "write it as clickhouse://user:password@host:8443; a `rename` rule chooses the database"
            raise TailraceError("pipeline file", f"{address} has a database or parameters, or no host", remedy)
        self.options = options
        self._context = options.context(by_default=not is_loopback(address.host))
        self._pool = _Pool(ssl_context=self._context, maxsize=2)  # one is for an insert in the background
        self.on_cluster = f" ON CLUSTER {quoted(options.cluster)}" if options.cluster else ""

    @cached_property
    def _driver(self) -> Any:
        user, password = self.options.login(self._address)
        settings = dict(_SETTINGS)
        if self.options.replicates:
            settings |= {"insert_quorum": self.options.quorum, "alter_sync": 2}
        driver = clickhouse_connect.get_client(
            interface="https" if self._context else "http",
            host=self._address.host,
            port=self._address.port or (_TLS_PORT if self._context else _PLAIN_PORT),
            username=user or "default",
            password=password,
            pool_mgr=self._pool,
            compress=False,
            autogenerate_session_id=False,
            send_receive_timeout=_SECONDS,
            client_name="tailrace",
        )
        if tuple(map(int, str(driver.server_version).split(".")[:2])) < OLDEST:
            cause = f"{self._address} is ClickHouse {driver.server_version}"
            raise TailraceError("target", cause, "upgrade it to {}.{} or later".format(*OLDEST))
        for name, value in settings.items():
            known = driver.server_settings.get(name)  # a profile's `limit` cuts this list short too
            if known and not known.readonly:
                driver.set_client_setting(name, value)
            elif known.value != str(value) if known else name not in _NEWER:
                cause = f"the user's profile does not let the writer set {name} to {value}"
                raise TailraceError("target", cause, "give the user a profile without that constraint, and no `limit`")
        if (known := driver.server_settings.get("max_query_size")) and not known.readonly:
            driver.set_client_setting("max_query_size", _STATEMENT_BYTES)
        driver.set_client_setting("wait_end_of_query", 1)  # so that an error never follows part of a result
        return driver

    def close(self) -> None:
        self._pool.clear()

    def run(self, sql: str, subject: str) -> None:
        with self._faults(subject):
            self._driver.raw_query(sql)

    def rows(self, sql: str, subject: str = "a query of its catalog") -> list[list[Any]]:
        with self._faults(subject):
            found: list[list[Any]] = json.loads(self._driver.raw_query(sql, fmt="JSONCompact"))["data"]
        return found

    def arrow(self, data: TableName, sql: str, subject: str, keys: Keys | None = None) -> Any:
        """Run a query of a data table."""
        with self._faults(subject):
            sent = keys and ExternalData(
                file_name=KEYS, data=to_stream(keys.rows), fmt="ArrowStream", structure=keys.structure
            )
            settings = self._caught_up(data)
            return from_stream(self._driver.raw_query(sql, settings=settings, fmt="ArrowStream", external_data=sent))

    def batches(self, data: TableName, sql: str, subject: str, rows: int) -> Iterator[Any]:
        """Yield a result of any size. It goes by way of a file, since the server gives up on a slow reader."""
        with tempfile.TemporaryFile() as file:
            with self._faults(subject):
                settings = self._caught_up(data) | {"max_block_size": rows}
                with closing(self._driver.raw_stream(sql, fmt="ArrowStream", settings=settings)) as reply:
                    shutil.copyfileobj(reply, file)
            file.seek(0)
            yield from (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file))

    def _caught_up(self, data: TableName) -> dict[str, Any]:
        """Wait until this replica has what the others have, and return the settings for the query that follows.

        They make that query fail if a load balancer sends it to another replica, which lacks the session.
        """
        if not self.options.replicates:
            return {}
        session = {"session_id": token_hex(16)}
        self._driver.raw_query(f"SYSTEM SYNC REPLICA {qualified(data)} LIGHTWEIGHT", settings=session)
        return session | {"session_check": 1}

    def insert(self, table: str, rows: Any, subject: str, query_id: str) -> None:
        with self._faults(subject):
            self._driver.raw_insert(table, rows.column_names, to_stream(rows), {"query_id": query_id}, "ArrowStream")

    @contextmanager
    def _faults(self, subject: str) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, urllib3.exceptions.HTTPError, json.JSONDecodeError, pa.ArrowInvalid) as error:
            raise translated(error, str(self._address), subject) from None


def to_stream(rows: Any) -> bytes:
    """Return the rows as one batch, which the server makes one block of."""
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, rows.schema) as stream:
        stream.write_table(rows.combine_chunks())
    return sink.getvalue()


def from_stream(data: bytes) -> Any:
    return pa.ipc.open_stream(data).read_all()
