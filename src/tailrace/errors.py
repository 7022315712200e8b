"""Errors carry a side, a cause and a remedy. Their text never holds a password, nor any row value but a key."""

import re
from typing import Literal

Side = Literal["source", "target", "kafka", "redis", "schema registry", "aws", "pipeline file", "tailrace"]


class TailraceError(Exception):
    """Something that a person may have to act on."""

    def __init__(self, side: Side, cause: str, remedy: str = "") -> None:
        super().__init__(side, cause, remedy)
        self.side = side
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.side}: {self.cause}" + (f"\n  fix: {self.remedy}" if self.remedy else "")


class Unavailable(TailraceError):
    """A passing fault, such as a lost connection or a deadlock. Retried without end, from stored state."""


class Untrusted(Unavailable):
    """The server is there, but one side will not take the other's certificate, login or request."""


class Fenced(TailraceError):
    """Another process has taken this work over, or the stored state is not what we last wrote."""


class Blocked(TailraceError):
    """Another session's lock blocks one table."""


class Refused(TailraceError):
    """The target will not take a table's rows or schema change, and trying again will not help."""


class RefusedRow(Refused):
    """The cause lies in some row's values, so other rows may go in."""


class Missing(TailraceError):
    """A table that we made in the target is no longer there."""


class Corrupt(TailraceError):
    """Bytes that are truncated, or are not what their format allows."""

    def __init__(self, side: Side = "tailrace", cause: str = "truncated or corrupt bytes", remedy: str = "") -> None:
        super().__init__(side, cause, remedy)


_IN_ROW = ", in the row with the key "


def in_row(cause: str, key: str) -> str:
    """Return a cause that names a row's key. `status` shows it, and a log gets only what `loggable` leaves."""
    return cause + _IN_ROW + key.replace("\n", "\\n") if key else cause


def loggable(text: str) -> str:
    return re.sub(f"{_IN_ROW}.*", "", text)
