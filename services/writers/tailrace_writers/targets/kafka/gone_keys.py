"""Finds the keys whose rows are gone. It works in a temporary SQLite file, so memory does not grow with the table."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from tailrace_writers.api import Refused

_GONE = """
    SELECT key FROM keys AS old
    WHERE live AND NOT EXISTS (SELECT 1 FROM keys WHERE identity = old.identity AND live AND fresh)
"""


def gone_keys(
    history: Iterable[tuple[bytes, bool, bool]], identity: Callable[[bytes], bytes | None], most: int
) -> Iterator[list[bytes]]:
    """Yield, `most` at a time, the keys whose last word is a row from before the copy.

    `history` gives, oldest first, each message's key, whether it left a row, and whether it came after the copy began.
    Keys with one `identity` are spellings of one row, as under two schemas. A key with none is nobody's row.
    """
    entries = ((same, key, live, fresh) for key, live, fresh in history if (same := identity(key)) is not None)
    try:
        with closing(sqlite3.connect("")) as db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("PRAGMA cache_size = -32768")
            db.execute("CREATE TABLE keys (identity, key, live, fresh, PRIMARY KEY (identity, key)) WITHOUT ROWID")
            db.executemany("INSERT OR REPLACE INTO keys VALUES (?, ?, ?, ?)", entries)
            found = db.execute(_GONE)
            while rows := found.fetchmany(most):
                yield [key for (key,) in rows]
    except sqlite3.OperationalError as error:
        remedy = "make room in the writer's TMPDIR, then run: tailrace resume FILE TARGET"
        raise Refused("tailrace", f"the table's keys cannot be sorted on disk: {error}", remedy) from None
