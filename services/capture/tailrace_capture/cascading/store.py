"""Sets of rows in a SQLite file, which can take back its last commit if Kafka's turns out to have failed."""

import sqlite3
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tailrace.runtime import chance

FORMAT = 1
PAGE_ROWS = 1000

_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32768;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864; PRAGMA recursive_triggers = ON;
    PRAGMA secure_delete = FAST;
    CREATE TABLE IF NOT EXISTS commits (number INTEGER PRIMARY KEY, token TEXT, state TEXT, last_id INTEGER);
"""

Stored = tuple[bytes | int | None, ...]  # a row's key, the number of its layout, the row, and then each of its links


class Found(NamedTuple):
    id: int
    layout: int
    row: bytes


class RowStore:
    """Every version of a row has a higher id than the one before, and a trigger keeps those that a commit removes.

    `token` names a file and one of its last two commits. If there is no such commit, the store begins empty.
    So it does if the file was made under another `label`, and that file is removed with all that it has ever held.
    """

    def __init__(self, folder: Path, token: str, label: str = "") -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state, self.last_id = "", 0
        self._folder, self._file = folder, token.partition("/")[0]
        self._in_use: Collection[int] | None = None  # the sets that the last commit needs, until the others are dropped
        self._changed: set[int] = set()  # the sets that may have removed rows to forget
        prefix = f"{FORMAT}-{label}-"
        if not (token.startswith(prefix) and self._reopen(token)):
            self._file = f"{prefix}{chance.randbits(64):016x}"
            self._connect()
        for path in folder.iterdir():
            if not path.name.startswith(self._file):
                path.unlink()

    def _connect(self) -> None:
        self._sql = sqlite3.connect(self._folder / f"{self._file}.sqlite", timeout=1, isolation_level=None)
        try:
            self._sql.executescript(_SETTINGS)
        except sqlite3.Error:
            self._sql.close()
            raise

    def _reopen(self, token: str) -> bool:
        """Open the token's file. It may be damaged, or locked by a process that has been replaced."""
        if not (self._folder / f"{self._file}.sqlite").exists():
            return False
        with suppress(sqlite3.Error):
            self._connect()
            found = self._sql.execute("SELECT number, state, last_id FROM commits WHERE token = ?", [token]).fetchone()
            if found:
                number, self.state, self.last_id = found
                self._undo_after(number)
                return True
            self._sql.close()
        return False

    def _undo_after(self, commit: int) -> None:
        self._changed = set(self._sets())
        self._sql.execute("BEGIN")
        if self._sql.execute("DELETE FROM commits WHERE number > ?", [commit]).rowcount:
            for n in self._changed:
                self._sql.execute(f"DELETE FROM rows_{n} WHERE id > ?", [self.last_id])
                self._sql.execute(f"INSERT INTO rows_{n} SELECT * FROM removed_{n} WHERE id <= ?", [self.last_id])
        self._sql.execute("COMMIT")

    def _sets(self) -> list[int]:
        names = self._sql.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'rows_*'")
        return [int(name.removeprefix("rows_")) for (name,) in names]

    @property
    def has_changed(self) -> bool:
        return self._sql.in_transaction

    def begin(self) -> None:
        """Open a transaction unless one is open. Kafka has the last commit by now, so it need not be undone."""
        if self._sql.in_transaction:
            return
        self._sql.execute("BEGIN")
        while self._changed:
            self._sql.execute(f"DELETE FROM removed_{self._changed.pop()}")
        for n in set(self._sets()).difference(self._in_use) if self._in_use is not None else ():
            self._sql.execute(f"DROP TABLE rows_{n}")
            self._sql.execute(f"DROP TABLE removed_{n}")
        self._in_use = None

    def create(self, links: int, *, keyed: bool) -> int:
        """Make an empty set of rows, and return its number."""
        self.begin()
        n = self.last_id = self.last_id + 1
        columns = ", ".join(["key, layout, row", *(f"link_{link}" for link in range(links))])
        for statement in (
            f"DROP TABLE IF EXISTS rows_{n}",  # a commit that was undone may have made it
            f"DROP TABLE IF EXISTS removed_{n}",
            f"CREATE TABLE rows_{n} (id INTEGER PRIMARY KEY, {columns})",
            f"CREATE TABLE removed_{n} (id, {columns})",
            f"CREATE {'UNIQUE' * keyed} INDEX key_{n} ON rows_{n} (key)",
            *(f"CREATE INDEX link_{n}_{k} ON rows_{n} (link_{k}) WHERE link_{k} IS NOT NULL" for k in range(links)),
            f"CREATE TRIGGER keep_{n} BEFORE DELETE ON rows_{n}"
            f" BEGIN INSERT INTO removed_{n} SELECT * FROM rows_{n} WHERE id = old.id; END",
        ):
            self._sql.execute(statement)
        return n

    def change(self, n: int, added: list[Stored], removed: Iterable[bytes]) -> None:
        """Add rows, each in place of any that has its unique key. Then remove one row for each key in `removed`."""
        self.begin()
        self._changed.add(n)
        if added:
            numbered = map(tuple.__add__, zip(count(self.last_id + 1)), added)
            self._sql.executemany(f"INSERT OR REPLACE INTO rows_{n} VALUES (?{', ?' * len(added[0])})", numbered)
            self.last_id += len(added)
        one = f"SELECT id FROM rows_{n} WHERE key = ? LIMIT 1"
        self._sql.executemany(f"DELETE FROM rows_{n} WHERE id = ({one})", zip(removed))

    def find(self, n: int, link: int, value: bytes, after: int, most_bytes: int) -> list[Found]:
        """Return the next page of the rows that have this link, and higher ids. It is empty after the last."""
        where = f"link_{link} = ? AND id > ? ORDER BY id LIMIT {PAGE_ROWS}"
        page, cursor = (
            [],
            self._sql.execute(f"SELECT id, layout, row FROM rows_{n} WHERE {where}", (value, after)),
        )
        for found in map(Found._make, cursor):
            page.append(found)
            if (most_bytes := most_bytes - len(found.row)) <= 0:
                break
        cursor.close()
        return page

    def commit(self, state: str, in_use: Collection[int] | None) -> str:
        """Commit with the caller's `state`, and return the token. `in_use` is None if no set has been given up."""
        token = f"{self._file}/{chance.randbits(64):016x}"
        number = self._sql.execute("INSERT INTO commits VALUES (NULL, ?, ?, ?)", (token, state, self.last_id)).lastrowid
        self._sql.execute("DELETE FROM commits WHERE number < ? - 1", [number])
        self._sql.execute("COMMIT")
        self._in_use = in_use
        return token

    def close(self) -> None:
        self._sql.close()
