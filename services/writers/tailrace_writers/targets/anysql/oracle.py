"""What Oracle needs beyond SQLAlchemy's dialect: its reserved words, and limits on waiting."""

from typing import Any

import sqlalchemy as sa

from tailrace_writers.sql.state import LOCK_SECONDS

CALL_SECONDS = 120  # Oracle has no timeout for a row's lock, so the driver cancels the call
_KEEPALIVE_MINUTES = 1

# A quoted name keeps its case, so a word belongs here only if no table can have it unquoted.
_RESERVED = {
    *("access", "add", "audit", "column", "file", "immediate", "increment", "initial", "maxextents", "mlslabel"),
    *("modify", "noaudit", "offline", "online", "row", "rowid", "rownum", "rows", "session", "successful", "sysdate"),
    *("validate", "whenever"),
}


def reserve_words(dialect: sa.Dialect) -> None:
    """Make the dialect quote the reserved words that SQLAlchemy does not know."""
    preparer = dialect.identifier_preparer
    preparer.reserved_words = preparer.reserved_words | _RESERVED


def connect_arguments(url: sa.URL) -> dict[str, Any]:
    """Turn on python-oracledb's keepalive probes, unless the URL has set them."""
    unset = url.get_driver_name() == "oracledb" and "expire_time" not in url.query
    return {"expire_time": _KEEPALIVE_MINUTES} if unset else {}


def limit_calls(connection: sa.Connection, *, limited: bool) -> None:
    if not (connection.closed or connection.invalidated):
        driver: Any = connection.connection.driver_connection
        driver.call_timeout = CALL_SECONDS * 1000 if limited else 0


def lock_statement(dialect: sa.Dialect, table: sa.Table) -> str:
    """Return a statement after which no row of the table can be locked by another session. Queries still run."""
    return f"LOCK TABLE {dialect.identifier_preparer.format_table(table)} IN EXCLUSIVE MODE WAIT {LOCK_SECONDS}"
