"""Finds the rows that a history last showed alive, and that the copy which is ending has not found."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from typing import Any

from msgspec.json import decode, encode

from tailrace.errors import Unavailable

_COPIES = ("copy_begun", "recopy_begun")
_EMPTIES = ("truncate", "drop")
_KEEP_THE_LAST = """INSERT INTO last VALUES (?, ?, ?)
    ON CONFLICT (key) DO UPDATE SET place = excluded.place, row = excluded.row WHERE excluded.place > place"""


class _Scan:
    """Places sort as the history's rows do."""

    def __init__(self) -> None:
        self.emptied = self.copy_begun = ""

    def states(self, history: Iterable[tuple[Any, ...]]) -> Iterator[tuple[bytes, str, str | None]]:
        """Yield each key that a row of the history names, with that row's place and what it left under the key."""
        for recorded_at, seq, op, _, _, _, key, before, after in history:
            place = _place(recorded_at, seq)
            if op in _COPIES:
                self.copy_begun = max(self.copy_begun, place)
            elif op in _EMPTIES:
                self.emptied = max(self.emptied, place)
            elif key:
                named, was = decode(key), decode(before) if before and op == "update" else {}
                if (former := {name: was.get(name, value) for name, value in named.items()}) != named:
                    yield encode(former, order="sorted"), place, None
                yield encode(named, order="sorted"), place, after


def vanished(history: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, Any]]:
    """Yield each such row's key and last values. `history` has all of one table's rows, in any order."""
    scan = _Scan()
    try:
        with closing(sqlite3.connect("")) as keys:  # a temporary file, once it outgrows the cache
            keys.execute("CREATE TABLE last (key PRIMARY KEY, place, row)")
            keys.executemany(_KEEP_THE_LAST, scan.states(history))
            gone = "SELECT key, row FROM last WHERE row IS NOT NULL AND place > ? AND place < ?"
            for key, row in keys.execute(gone, (scan.emptied, scan.copy_begun)):
                yield decode(key), decode(row)
    except sqlite3.OperationalError as error:
        remedy = "free some space, or point TMPDIR at a larger disk"
        raise Unavailable("tailrace", f"cannot sort a history's keys on disk: {error}", remedy) from None


def _place(recorded_at: datetime, seq: int) -> str:
    return f"{recorded_at.isoformat(timespec='microseconds')} {seq:020}"
