"""Sorts ClickHouse's errors by their codes. Its messages can quote rows, so they are not passed on."""

import re

from clickhouse_connect.driver.exceptions import Error

from tailrace.net.tls import refusal
from tailrace_writers.api import Blocked, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace_writers.sql.state import IS_IT_UP

RESUME = "then run: tailrace resume FILE TARGET"

_TOO_MANY_PARTS, _VIOLATED_CONSTRAINT, _ACCESS_DENIED, _SESSION_NOT_FOUND = 252, 469, 497, 372
_LOGIN = frozenset({192, 193, 194, 195, 516})
_GONE = frozenset({16, 60, 81, 218})  # a column, a table, a database, and a table that was dropped meanwhile
_OF_ONE_TABLE = frozenset({242, 286, 289, 473, 517, 692})  # read-only, quorums, a lock, ALTERs that are still running
_PASSING = frozenset(
    {3, 23, 24, 32, 33, 74, 75, 76, 159, 173, 201, 202, 203, 209, 210, 216, 225, 236, 241, 243, 244, 254, 279, 285}
    | {319, 341, 369, 373, 394, 415, 425, 439, 499, 519, 529, 571, 574, 667, 700, 722, 733, 735, 745, 762, 999, 1000}
)  # networks, disks, timeouts, memory, quotas, Keeper, replicas that are down, and cancelled queries


class ViolatedConstraint(RefusedRow):
    """A CHECK of the data table refused a row. It may be the one that fences a zombie."""


def translated(error: Exception, server: str, subject: str) -> TailraceError:
    """`subject` says what was asked for, as in "an insert into shop.orders"."""
    code = error.code if isinstance(error, Error) else None
    if code is None:
        if untrusted := refusal(error, "target", server, "the option ca_file", "the option cert_file"):
            return untrusted
        remedy = f"{IS_IT_UP}, that this is its HTTP port, and that the option tls says whether it speaks TLS"
        return Unavailable("target", f"{server} cannot be reached ({type(error.__cause__ or error).__name__})", remedy)
    name = getattr(error, "name", None) or ""
    named = (
        f", {name}" if name and str(error).rpartition(f"({name})")[2][:10] in ("", " (version ", " (for url ") else ""
    )
    cause = f"ClickHouse refused {subject} (error {code}{named})"
    if code in _LOGIN:
        return TailraceError("target", f"{server} refused the login", "correct the target's user and password")
    if code == _TOO_MANY_PARTS:
        remedy = "let its merges catch up; if it recurs, lengthen the target's `flush`, or use fewer partitions"
        return Blocked("target", f"{cause}: the table has too many parts", remedy)
    if code in _OF_ONE_TABLE:
        return Blocked("target", cause, "see system.replicas and system.mutations if it lasts")
    if code in _PASSING:
        return Unavailable("target", cause, "see the server's log if it lasts")
    if code in _GONE:
        return Missing("target", cause)
    if code == _SESSION_NOT_FOUND:
        remedy = "name one replica in the URL, or make the load balancer keep a client on one"
        return Unavailable("target", f"{cause}: two requests have reached different replicas", remedy)
    if code == _VIOLATED_CONSTRAINT:
        return ViolatedConstraint("target", cause, "correct the row in the source, or drop the target's constraint")
    if code == _ACCESS_DENIED:
        grant = re.search(r"necessary to have (?:the )?grant ([A-Z ]+?)(?: ON |\()", str(error))
        return Refused("target", cause, f"grant {grant[1] if grant else 'what it needs'} to the user, {RESUME}")
    return Refused("target", cause, f"find the reason in the server's system.query_log and correct it, {RESUME}")
