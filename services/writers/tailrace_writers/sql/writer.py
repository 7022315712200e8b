"""What the writers for SQL servers share. They have every ability, and are their own `Store`."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tailrace_writers import api
from tailrace_writers.api import Entry, Stored, Table, TableName
from tailrace_writers.api.mending import Mending


class SQLWriter(
    api.Writer,
    api.TwoPhase,
    api.Fencing,
    api.Pipelining,
    api.Clearing,
    api.Merging,
    api.Restorable,
    api.Verifiable,
    api.Promotable,
    Mending,
):
    keyless = True

    def __init__(self, url: str, options: Any, owner: str) -> None:
        super().__init__(url, options, owner)
        self.store = self

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    def load(self, prefix: str) -> dict[str, Stored]: ...

    @abstractmethod
    def commit_transaction(self) -> None: ...

    def commit(self, entries: Mapping[str, Entry]) -> None:
        for key, entry in entries.items():
            self.put(key, entry)
        self.commit_transaction()

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        return self.select_where(name, table, table.key, keys, list(table.positions))

    def in_key_order(self, name: TableName, table: Table) -> Iterator[tuple[Any, ...]]:
        """Yield all rows of a table whose key is made of integers and datetimes."""
        key, after = [table.positions[id] for id in table.key], list[str]()
        while page := self.page_after(name, table, after):
            yield from page
            after = [str(page[-1][place]) for place in key]

    @abstractmethod
    def page_after(self, name: TableName, table: Table, key: Sequence[str]) -> list[tuple[Any, ...]]:
        """Return the next rows after that key, or the first rows if it is empty."""

    def exists(self, name: TableName) -> bool:
        return self.stamped_tables.stamp(name) is not None

    def create(self, name: TableName, table: Table, options: Any) -> None:
        self.stamped_tables.create(name, table, "")

    def rename(self, old: TableName, new: TableName) -> None:
        self.stamped_tables.rename([(old, new)])

    def truncate(self, name: TableName) -> None:
        self.stamped_tables.truncate(name)

    def drop(self, name: TableName) -> None:
        self.stamped_tables.drop(name)
