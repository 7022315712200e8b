"""The ability to mark many rows as deleted at once, for `deletes: soft`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tailrace.errors import Refused
from tailrace.model.table import Column, Table, TableName
from tailrace.model.table_diff import Changes
from tailrace.shaping.soft_deletes import DELETED_AT
from tailrace_writers.api.writer import Writer
from tailrace_writers.kernel.fold import Batch


class Predecessor(NamedTuple):
    """A table whose place another one, the heir, is about to take."""

    name: TableName
    table: Table
    origin: str | None  # for a merged table, the shard whose rows are meant
    sources: Mapping[int, Column]  # by the id of each of the heir's columns, the one here that has its values


class Marking(ABC):
    """A writer whose server marks rows itself. Without this, the runtime reads them back and writes them again.

    A row is *live* unless its table has the column `_tailrace_deleted_at`, and that is not NULL.
    """

    @abstractmethod
    def update_live(
        self,
        name: TableName,
        table: Table,
        columns: Sequence[int],
        among: Sequence[tuple[Any, ...]],
        to: Mapping[int, Any],
    ) -> None:
        """Give new values to the live rows whose `columns` are `among` those values, or with no `columns` to all."""

    def mark_keys(self, name: TableName, marked: Batch) -> int | None:
        """Give the live rows with these keys the batch's times, and return how many there were.

        The batch's rows have no other values. Return None to have the rows read and written again instead.
        """
        return None

    @abstractmethod
    def keep_absent(self, name: TableName, table: Table, predecessor: Predecessor) -> None:
        """Insert the predecessor's rows whose keys the table lacks.

        A column with no source gets its `fill`, and so does `_tailrace_deleted_at` in a row that was live. If a column
        of the key has neither, insert nothing, and raise `keys_lost` if the predecessor has any row that is not live.
        """


def lacks_for_soft_deletes(writer: type[Writer]) -> str:
    """Return the name of a method that the writer would need in order to keep deleted rows, or "" if it has all."""
    if writer.read is Writer.read:
        return "read"
    return "" if issubclass(writer, Marking) or writer.read_back is not Writer.read_back else "read_back"


def has_key(table: Table, sources: Mapping[int, object]) -> bool:
    """Whether the rows of a predecessor with these sources would have the table's whole key."""
    return all(column.id in sources or column.fill is not None for column in table.key_columns)


def keys_lost() -> Refused:
    return Refused("target", "they lack a column of its new key, or have a value that cannot be converted")


def without_deleted(name: TableName) -> str:
    """Return the remedy for a table whose deleted rows do not fit its new definition."""
    return (
        f"in the target's {name}, correct or delete the rows whose {DELETED_AT.name} is not NULL (you can copy them "
        "elsewhere first), then run: tailrace resume FILE TARGET"
    )


@contextmanager
def blaming_deleted_rows(name: TableName, old: Table, new: Table) -> Iterator[None]:
    """Name the likely cause if the target refuses an ALTER that the source's rows have passed."""
    try:
        yield
    except Refused as error:
        changes = Changes.between(old, new)
        if not (old.find(DELETED_AT.name) and (changes.retyped or changes.key_changed)):
            raise
        cause = f"the deleted rows of {name} may not fit its new definition: {error.cause}"
        raise Refused("target", cause, without_deleted(name) + f"; or {error.remedy}" * bool(error.remedy)) from None
