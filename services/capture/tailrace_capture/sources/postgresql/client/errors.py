"""Translates SQLSTATEs into Tailrace's errors. A server's message is passed on only if it cannot quote a row."""

from psycopg import pq

from tailrace.errors import Blocked, Missing, Refused, TailraceError, Unavailable
from tailrace_capture.copying.reader import TooSlow

RUN_THE_SCRIPT = "have an administrator run the script that this prints: tailrace check FILE --script"

_QUOTABLE = ("08", "0A", "25", "2B", "3F", "42", "53", "55", "57", "58")  # their messages hold only names and limits
_GONE = ("42P01", "42703", "3F000")


class Denied(Refused):
    """The user lacks a privilege."""


class BadConstant(Refused):
    """A constant in a query is no value of its type."""


def translated(result: pq.abc.PGresult, server: str) -> TailraceError:
    code, message = (
        (result.error_field(field) or b"").decode(errors="replace")
        for field in (pq.DiagnosticField.SQLSTATE, pq.DiagnosticField.MESSAGE_PRIMARY)
    )
    if not code:
        return lost(server)
    cause = f"{message if code.startswith(_QUOTABLE) else 'a statement failed'} (SQLSTATE {code})"
    if code == "55P03":
        return Blocked("source", "another session holds a lock on the table", "end that session's transaction")
    if code == "57014":
        return TooSlow("source", "a query passed its deadline")
    if code in _GONE:
        return Missing("source", cause)
    if code == "42501":
        return Denied("source", cause, RUN_THE_SCRIPT)
    if code in ("22021", "22P05"):
        cause = "some text is not valid in the database's encoding, or has no equivalent in UTF-8"
        return Refused("source", cause, "correct that text, or move the data to a database with ENCODING 'UTF8'")
    if code.startswith("22"):
        return BadConstant("source", cause)
    return Unavailable("source", f"{server}: {cause}")


def lost(server: str) -> Unavailable:
    return Unavailable("source", f"the connection to {server} was lost", "check that the server is up")
