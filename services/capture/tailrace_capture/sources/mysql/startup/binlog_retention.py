"""How long the source keeps its binlog, and how to make it keep more."""

from collections.abc import Iterator
from contextlib import suppress

from tailrace.errors import Missing, Refused, TailraceError
from tailrace.findings import Finding, Severity
from tailrace.units import duration
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.client.hosting import Hosting, hosting_of

SHORT_SECONDS = 6 * 3600

_AMAZON = (Hosting.RDS, Hosting.AURORA)
_REMEDIES = {
    Hosting.OWN: "SET GLOBAL binlog_expire_logs_seconds = 259200, or expire_logs_days = 3 on a server without that",
    **dict.fromkeys(_AMAZON, "CALL mysql.rds_set_configuration('binlog retention hours', 72)"),
    Hosting.AZURE: "set the server parameter binlog_expire_logs_seconds to 259200",
    Hosting.ALIBABA: "see that the instance's backup settings keep local logs for three days",
}


def binlog_expiry(connection: Connection) -> int | None:
    """Return the seconds for which the binlog is sure to be kept, or None if that is for ever or not known."""
    hosting = hosting_of(connection)
    if hosting is Hosting.ALIBABA:  # its agent purges, by settings that SQL does not show
        return None
    if hosting in _AMAZON:
        with suppress(Missing, Refused):
            rows = connection.query("SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
            return int(rows[0][0] or 0) * 3600 if rows else 0
        return None
    found = connection.variables("binlog_expire_logs_seconds", "expire_logs_days", "binlog_expire_logs_auto_purge")
    seconds = int(found.get("binlog_expire_logs_seconds", 0)) or round(float(found.get("expire_logs_days", 0)) * 86400)
    if hosting is Hosting.AZURE:  # there, 0 removes a file as soon as nothing has it open
        return int(found.get("binlog_expire_logs_seconds", 0))
    return seconds if seconds and found.get("binlog_expire_logs_auto_purge") != "OFF" else None


def retention_notes(connection: Connection) -> Iterator[Finding]:
    hosting, expiry = hosting_of(connection), binlog_expiry(connection)
    remedy = _REMEDIES[hosting]
    if expiry == 0:
        cause = f"{hosting.value} may purge the binlog at any moment, so any stop of capture can re-copy every table"
    elif expiry is not None and expiry < SHORT_SECONDS:
        cause = f"the binlog expires after {duration(expiry)}, so a longer stop of capture re-copies every table"
    elif expiry is None and hosting is not Hosting.OWN:
        cause = f"how long {hosting.value} keeps the binlog cannot be read, so no alert will come before it is purged"
        if hosting in _AMAZON:
            remedy = f"GRANT SELECT ON mysql.rds_configuration TO {connection.account()}"
    else:
        return
    yield Finding(TailraceError("source", cause, remedy), Severity.NOTE)
