"""What a writer can do beyond the core. It declares each ability by subclassing it, beside `Writer`.

The runtime asks for abilities, and never which target it has. Without one, it copies a table again, or refuses the
setting that needs it. Names and errors are as for `BaseWriter`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from tailrace.compare.readers import TargetReader
from tailrace.errors import TailraceError
from tailrace.model.table import Column, Table, TableName
from tailrace.shaping.retyping import StoredAs
from tailrace_writers.api.additions import Addition, Handover
from tailrace_writers.api.changes import Changes, Drift
from tailrace_writers.api.standby import Standby
from tailrace_writers.api.store import Entry

Values = tuple[Any, ...]  # the values of some columns, as `Rows.tuples` returns them


class Transactional(ABC):
    """A writer whose transactions may be long and can be rolled back, and include its `store`.

    It is then given rows before their source transaction has ended, on several connections at once. `store.commit` ends
    a transaction, and `discard` rolls it back. A wait for a lock ends in Blocked within seconds.
    """

    @abstractmethod
    def begin(self, *, two_phase: bool = False) -> None:
        """Begin a transaction. Even with `two_phase`, the commit may come without `prepare_commit`."""

    @abstractmethod
    def put(self, key: str, entry: Entry) -> None:
        """Change one entry of the store in the open transaction. Raise Fenced if it is not as expected."""

    @abstractmethod
    def savepoint(self) -> AbstractContextManager[None]:
        """Return a context in which an error undoes only what was done inside it."""


class TwoPhase(Transactional):
    """A writer that supports `commit: two-phase`."""

    @abstractmethod
    def prepare_commit(self) -> str:
        """Prepare the transaction, and return the name under which it now outlives this connection."""

    @abstractmethod
    def in_doubt(self) -> list[str]:
        """Return the names of this owner's prepared transactions."""

    @abstractmethod
    def settle(self, name: str, *, commit: bool) -> None: ...

    @abstractmethod
    def two_phase_problems(self, channels: int) -> list[TailraceError]:
        """For `check`: return what would stop that many prepared transactions."""


class Fencing(Transactional):
    """A writer whose server fences processes, so several may share the channels.

    `identity` must be unique per server.
    """

    @abstractmethod
    def label_session(self, label: str) -> None:
        """Let `end_session` find this connection."""

    @abstractmethod
    def end_session(self, label: str) -> None:
        """End the connection that has the label, if that is allowed. A frozen writer would keep its locks."""

    @abstractmethod
    def has_session(self, label: str) -> bool: ...

    @abstractmethod
    def lock(self, name: str, seconds: float) -> AbstractContextManager[None]:
        """Take a lock that lasts for as long as the server runs our statement. Raise Blocked after `seconds`."""


class BatchFailed(Exception):
    """One of the batches that were written together has failed, and the transaction must be rolled back."""

    def __init__(self, index: int, error: TailraceError) -> None:
        super().__init__(index, error)
        self.index = index
        self.error = error


class Pipelining(Transactional):
    """A writer that can send the small batches of many tables without waiting for each one's answer."""

    @abstractmethod
    def write_together(self, changes: Sequence[Changes]) -> Mapping[int, Drift]:
        """Write as many of the batches as go in plainly, and return the drift of each by its index.

        Leave no trace of the others, which are then offered to `write`, one at a time. Raise a table's error only as
        BatchFailed: for a lock, which `write` would wait for again, or if the server has undone the transaction.
        """


class Clearing(Transactional):
    """A writer that can empty a table in its open transaction, so that readers see a reloaded table only when whole."""

    @abstractmethod
    def delete_all(self, name: TableName) -> None: ...


class Bounded(ABC):
    """A writer whose transactions may have a size limit."""

    @abstractmethod
    def most_bytes(self) -> int:
        """Return how many bytes of events a transaction may hold, or 0 for no limit.

        A larger source transaction is split.
        """


class Cascading(ABC):
    """A writer that can read and change rows by any columns, so cascades need no new copy. Columns are given by id."""

    @abstractmethod
    def compares_like_source(self, table: Table, columns: Sequence[int]) -> bool:
        """Whether equality on these columns means here what it means in the source."""

    @abstractmethod
    def select_where(
        self, name: TableName, table: Table, columns: Sequence[int], among: Sequence[Values], wanted: Sequence[int]
    ) -> list[Values]:
        """Return the `wanted` columns of the rows whose `columns` are `among` those values."""

    @abstractmethod
    def delete_where(self, name: TableName, table: Table, columns: Sequence[int], among: Sequence[Values]) -> None: ...

    @abstractmethod
    def update_where(
        self, name: TableName, table: Table, columns: Sequence[int], among: Sequence[Values], to: Values
    ) -> None:
        """Set `columns`, and no other, `to` those values."""


class Adopting(ABC):
    """A writer that can take over a table that somebody else made: an empty one, or any under `on_existing: adopt`."""

    @abstractmethod
    def is_empty(self, name: TableName) -> bool:
        """Whether the name is that of a table with no rows. A view does not count."""

    @abstractmethod
    def describe(self, name: TableName) -> Table | None:
        """Return the table's columns, key and unique indexes. A column that the target fills is marked as generated."""

    def stored_as(self, name: TableName, table: Table) -> dict[int, StoredAs]:
        """Return the columns that cannot hold every value of `table`'s, by id, as the named table has them.

        The runtime converts the values of each one that it can, and gives the writer a definition with those types.
        """
        return {}

    def shortcomings(self, name: TableName, table: Table) -> list[str]:
        """For `check`: return why `adopt` would refuse the table. Change nothing."""
        return []

    def namesakes(self, names: Collection[TableName]) -> list[TableName]:
        """For `check`: return the tables of these names that are in the schema which applications use by default."""
        return []

    @abstractmethod
    def adopt(self, name: TableName, table: Table, stamp: str) -> None:
        """Adopt the table, or raise Refused if it cannot hold the rows under their key.

        Only a `Stamping` writer keeps the stamp.
        """

    @abstractmethod
    def copy_rows(self, name: TableName, source: TableName, table: Table, origin: str | None = None) -> None:
        """Make the rows of `name` equal those of `source`, or only the rows of one shard of a merged table.

        Both have the columns of `table`. Rows that match by key keep their values in any other columns.
        """


class Merging(Transactional, Adopting, Cascading):
    """A writer that can merge several source tables into one, where `_tailrace_origin` names each row's shard."""

    @abstractmethod
    def has_shard(self, name: TableName, origin: str) -> bool: ...

    @abstractmethod
    def rewrite_shard(
        self, name: TableName, table: Table, origin: str, values: Sequence[tuple[Column, Column | None]]
    ) -> None:
        """In one shard's rows, set each column to another's value, or else to its `fill`.

        No column is read after it is set.
        """


class StampedTables(Protocol):
    """Schema changes, made outside a transaction. Each is atomic, and sets the table's stamp in the same step.

    A stamp is a short text that records a table's owner and its last schema change.
    """

    def stamp(self, name: TableName) -> str | None:
        """Return the text that holds the named table's stamp, or None if there is no such table. Wait for no lock."""

    def create(self, name: TableName, table: Table, stamp: str) -> None: ...

    def alter(self, name: TableName, old: Table, new: Table, stamp: str, *, adopted: bool = False) -> None:
        """Alter the table, matching columns by id.

        Existing rows get an added column's `fill`. The user's own objects survive.

        In an `adopted` table, no column moves, and one that can hold its new values keeps its definition.
        """

    def rename(self, moves: Sequence[tuple[TableName, TableName]]) -> None:
        """Rename all the tables at once, so that they may trade names. Stamps stay with their tables."""

    def swap(self, shadow: TableName, name: TableName, old: Table, new: Table, stamp: str) -> None:
        """Give `name` the shadow's definition, rows and `stamp`, keep what users added, and drop the shadow."""

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        """Return what users have added that would not stay with the name if another table took it."""

    def hand_over(self, handovers: Sequence[Handover], moves: Sequence[tuple[TableName, TableName]]) -> None:
        """Give each heir its donor's additions, and then rename. It can be repeated until the tables are renamed."""

    def truncate(self, name: TableName) -> None: ...

    def drop(self, name: TableName) -> None: ...

    def drop_schema(self, schema: str) -> None:
        """Drop the schema only if it is completely empty."""


class Stamping(ABC):
    """A writer whose tables carry their stamps, as in a comment, so a crash in a schema change needs no new copy."""

    @property
    @abstractmethod
    def stamped_tables(self) -> StampedTables: ...


class DefersIndexes(Stamping):
    """A writer that builds an index over a table's rows for less than it costs to keep it up during a copy."""

    @property
    def defers_indexes(self) -> bool:
        """Whether that holds for this server."""
        return True

    @abstractmethod
    def build_indexes(self, name: TableName, table: Table, stamp: str) -> None:
        """Build the indexes of `table` that are missing, and set the stamp in the same step, outside a transaction.

        It can be repeated. The user's own indexes survive, whatever their names.
        """


class Incarnation(NamedTuple):
    """The identity that the server gave a table when it was created. A dump does not restore it."""

    birth: str
    state: str  # the birth of the state table
    comment: str
    young: bool = False  # the table is so new that an ALTER might leave `birth` unchanged


@dataclass(frozen=True)
class Outline:
    """The parts of a table's definition that a dump restores."""

    digest: str = ""
    indexes: tuple[str, ...] = ()  # their names, in lower case


class Restorable(Stamping):
    """A writer that helps to detect a restore from a dump, which can replace tables and stamps while it runs."""

    @abstractmethod
    def incarnations(self, names: Collection[TableName]) -> dict[TableName, Incarnation]:
        """Return the incarnation of each named table that exists. Wait for no lock."""

    def outlines(self, names: Collection[TableName]) -> dict[TableName, Outline]:
        """Return the outline of each table. This is needed only if an ALTER changes a table's `birth`."""
        return {}

    @abstractmethod
    def restamp(self, name: TableName, stamp: str) -> None:
        """Set the table's stamp, outside a transaction."""

    @abstractmethod
    def is_being_restored(self, name: TableName | None) -> bool:
        """Whether there is a sign of a running restore, in the database or in a table that we are not writing."""


class Verifiable(ABC):
    """A writer with a reader of its own for `verify` and the scrub, which can look rows up and read them in pages.

    `Writer.read_back` is the simpler way.
    """

    @classmethod
    @abstractmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> TargetReader: ...


@runtime_checkable
class UsesTableOptions(Protocol):
    """A `TargetReader` that needs the options of a table's rule. The runtime sets this before `open`."""

    table_options: Callable[[TableName], Any]  # by the source's name


class Promotable(ABC):
    """A writer whose target `tailrace promote` can make ready for an application's writes."""

    @classmethod
    @abstractmethod
    def standby(cls, url: str) -> Standby: ...

    def stored_name(self, name: TableName) -> TableName:
        """Return a table's name as the server has it, which may be shortened."""
        return name

    def stored_column(self, name: str) -> str:
        return name
