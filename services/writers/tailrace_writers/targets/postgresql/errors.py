"""Translates SQLSTATEs into Tailrace's errors. A server's message is passed on only if it cannot quote a row."""

import psycopg

from tailrace.errors import Blocked, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace_writers.sql.remedies import CORRECT_ROW_OR_TABLE, CORRECT_THE_TABLE, DROP_THE_INDEX, GRANT_IT

_TRANSIENT = {
    "08": "cannot be reached, or is restarting",
    "57": "is restarting, or ended the session",
    "25P03": "ended an idle transaction",
    "53": "is out of disk, memory or connections",
    "58": "cannot use its disk",
    "25006": "is read-only",
    "40": "undid the transaction",
}
# Their messages hold only names and limits.
_QUOTABLE = ("42", "2B", "0A", "54", "55", "22001", "23502", "23503", "23514")
_ROW_ERRORS = ("22", "23", "44", "54", "P0001")


class Collision(RefusedRow):
    """A row conflicts with another on a unique index."""


class Rejected(Refused):
    """Any other refusal, with the server's code."""

    code = ""


class RejectedRow(Rejected, RefusedRow):
    pass


def translated(error: psycopg.Error, server: str) -> TailraceError:
    code = error.sqlstate or "08006"  # the client's own errors are about its connection
    message = error.diag.message_primary or ""
    for start, what in _TRANSIENT.items():
        if code.startswith(start):
            return Unavailable("target", f"{server} {what} (SQLSTATE {code})")
    if code == "55P03":
        return Blocked("target", "another session holds a lock on the table", "end that session's transaction")
    if code in ("42P01", "3F000"):
        return Missing("target", message, "run: tailrace recopy FILE TABLE --target TARGET")
    if code == "23505":
        return Collision(
            "target",
            f"two rows have the same value in the unique index {error.diag.constraint_name}",
            DROP_THE_INDEX,
        )
    remedy = CORRECT_ROW_OR_TABLE if code.startswith(_ROW_ERRORS) else CORRECT_THE_TABLE
    if code == "42501":
        remedy = GRANT_IT
    elif code in ("54000", "54011"):  # a row that fits no page, or more than 1,600 columns
        remedy = "drop some columns in the source; or leave some out by a `columns` rule, then run: tailrace apply FILE"
    elif code == "2BP01":  # its detail lists objects
        message += f": {(error.diag.message_detail or '').replace(chr(10), '; ')}"
        remedy = "change or drop what depends on it, then run: tailrace resume FILE TARGET"
    cause = message if code.startswith(_QUOTABLE) else f"the server refused a statement: {type(error).__name__}"
    rejected = (RejectedRow if code.startswith(_ROW_ERRORS) else Rejected)(
        "target", f"{cause} (SQLSTATE {code})", remedy
    )
    rejected.code = code
    return rejected
