"""What a writer implements. Order, folding, positions, retries, re-copies and dead letters are the runtime's.

This is the core. `abilities` has what a writer may add to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar

from tailrace.errors import Refused, TailraceError
from tailrace.model.table import POSTGRESQL_ENGINE, Table, TableName, double_quoted
from tailrace.sections import Section
from tailrace_writers.api.additions import Addition, Handover, would_lose
from tailrace_writers.api.changes import Changes, Drift, Events, Notice, Progress
from tailrace_writers.api.store import Intents, Store


class BaseWriter(ABC):
    """One connection, used by one thread at a time. The runtime opens several, and drops them all after a fault.

    Names are the source's, after `rename` rules; those that the runtime makes up begin with `_tailrace`. `table.name`
    is the source's own, and never says where to write. `options` are a table's, from the target's rules.

    Rows are *accepted* when a write returns, and *durable* once `flush` has. The position moves only after that, so
    whatever is not durable comes again. Only rows of whole, committed source transactions are ever offered.

    Raise the errors of this package, free of row values and passwords: Unavailable for what passes (it is retried
    without end), Blocked for a lock on one table, Missing for a table that is gone, RefusedRow for what a row holds,
    and Refused for the rest. The last four concern one table, so they come from its methods and never from `flush`.
    """

    Options: ClassVar[type[Section]] = Section  # what `targets.NAME.options` may say
    TableOptions: ClassVar[type[Section]] = Section  # what `options` in a rule may say; a change copies the table again
    flush_seconds: ClassVar[int] = 0  # the default for the target's `flush`; 0 flushes at every mark
    logs_in: ClassVar[bool] = True  # if so, a standby connects now and then, and is ready only if it can

    ignores_column_case: ClassVar[bool] = False
    """If so, a column whose name differs from an older one's only in case comes with a digest after its name."""

    harmless_seconds: ClassVar[float] = 0
    """Without a `store`: how late a zombie's write may end and do no harm. After a later one, its tables are copied."""

    store: Store | None = None
    """Set it if the target has transactions: its `commit` then makes rows and position durable together, exactly once.

    Otherwise the position is in a Kafka topic, and after a crash the rows since the last flush come again.
    """

    intents: Intents
    """The runtime sets this before `start`. It lets a writer without a `store` finish what its predecessor began."""

    progress = Progress()
    """The runtime sets this before it flushes rows or changes a schema, for a target that records it with them."""

    ahead = 0
    """For a target that refuses a write older than what it has: the highest stored seq that has blocked a write.

    After a crash that seq comes again, so the flush is put off until it has. If it does not, seqs have gone back. Then
    the runtime proves that this writer is no zombie, and `flush` must write those rows after all.
    """

    def __init__(self, url: str, options: Any, owner: str) -> None:
        """Change nothing yet, since `check` makes a writer too.

        `options` is an `Options`, and `owner` is PIPELINE/TARGET.
        """
        self.url = url
        self.options = options
        self.owner = owner

    def start(self) -> None:  # noqa: B027
        """Do slow setup. It is called on one connection, as the service takes the target over."""

    @abstractmethod
    def exists(self, name: TableName) -> bool:
        """Whether the table exists, whoever made it. One of ours that is gone is copied again."""

    @abstractmethod
    def create(self, name: TableName, table: Table, options: Any) -> None:
        """Create the table, and its schema if need be.

        Only the key may be unique, since unique values move between rows.
        """

    def place(self, name: TableName) -> Hashable:
        """Return equal values for names that the target cannot tell apart, as when it ignores case.

        The second table is refused.
        """
        return name

    def confuses_names(self) -> bool:
        """Whether two names can have one `place`. If not, no table's name is compared with the others'."""
        return type(self).place is not BaseWriter.place

    def flush(self) -> None:  # noqa: B027
        """Make all that was accepted durable. Not needed if a write is durable when it returns."""

    def reveal(self) -> None:  # noqa: B027
        """Let readers see all that any connection has flushed, because somebody waits.

        Put here what costs too much per flush.
        """

    def discard(self) -> None:  # noqa: B027
        """Forget what was accepted since the last flush; it will come again. With a `store`, roll back."""

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        """For `check`: return what would stop these tables, which have their names in the target. Change nothing."""
        return []

    def option_problems(self, table: Table, options: Any) -> list[TailraceError]:
        """For `check`: return what is wrong with a table's options, such as a column that it lacks."""
        return []

    def identity(self) -> str:
        """Identify the target.

        One that could be the source itself returns its server's UUID, and is refused if it is.
        """
        return self.owner

    def close(self) -> None:  # noqa: B027
        """Close the connection without flushing."""


class Writer(BaseWriter):
    """Keeps each table equal to the source's. Schema changes come with nothing unflushed, and are durable on return.

    They need not be repeatable, nor atomic but for `rename`: a table that a crash catches in one is copied again.
    One that raises Blocked or Refused must have changed nothing.
    """

    updates: ClassVar[bool] = True  # if not, each of a batch's upserts is among its deletes too
    keyless: ClassVar[bool] = False  # whether it takes tables with no key, which needs a `store` or `last_seq`

    @abstractmethod
    def write(self, changes: Changes) -> Drift | None:
        """Apply the deletes, then the upserts. Deleting what is not there is no error, nor is inserting what is.

        Without a key, each delete removes one row that equals it. After RefusedRow, the rows are offered again in
        smaller batches: those with a key may have been accepted in part, others not at all.

        A target that counts the rows which it changes may return how many were not as expected.
        """

    @abstractmethod
    def rename(self, old: TableName, new: TableName) -> None:
        """Rename the table in one step. The new name is free, but its schema may not exist yet."""

    @abstractmethod
    def truncate(self, name: TableName) -> None: ...

    @abstractmethod
    def drop(self, name: TableName) -> None: ...

    def alter(self, name: TableName, old: Table, new: Table, options: Any) -> bool:
        """Alter the table, or return False to have it copied again.

        Columns match by id, and rows get an added one's `fill`.
        """
        return False

    def swap(self, shadow: TableName, name: TableName) -> None:
        """End a re-copy: the shadow takes the table's place. Override it if that can be done in one step."""
        self.drop(name)
        self.rename(shadow, name)

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        """Return what users added to a table, such as indexes and grants, that a new table of that name would lack.

        `table` tells the source's columns from the users'. If it is None, no column counts as theirs.
        """
        return []

    def inherit(self, handover: Handover) -> None:
        """Give the heir the donor's additions, before it takes that name. It must be repeatable.

        Raise Refused for those that cannot be carried, as this does for all. The table is then held.
        """
        present = set(map(str, self.additions(handover.heir, handover.new)))
        if lacking := [addition for addition in handover.additions if str(addition) not in present]:
            raise would_lose(handover.donor, lacking)

    def refill(self, name: TableName, shadow: TableName, old: Table, new: Table, options: Any) -> bool:
        """End the re-copy of a table with additions by giving it the shadow's rows.

        Return False to inherit and swap instead.
        """
        return False

    def last_seq(self, name: TableName) -> int:
        """Return the highest seq that a table with no key has durably been given, or 0.

        Once this returns, no earlier write may still reach the table, not even a zombie's. Such a table cannot take a
        change twice, so it is copied again if this is beyond the stored position.
        """
        raise NotImplementedError

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """Return the whole rows that have these keys, accepted ones included.

        This completes updates that leave columns out, and `deletes: soft` needs it.
        """
        raise cannot_read(table)

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterable[tuple[Any, ...]]:
        """Yield every durable row, as `Rows.tuples` gave it. With this, `verify` and the scrub can compare the table.

        Before the first row, raise Missing if the table or a column is gone, or if a column cannot hold its values.
        Leave out the user's own columns. The rows of a table with no key must be those of one moment.

        It runs in another process than the writes, with no `start`, so change nothing and leave no transaction open.
        With `deletes: soft`, the writer's own process also calls it, to mark the rows of a truncate or a re-copy.
        """
        raise NotImplementedError


class HistoryWriter(BaseWriter):
    """Appends every change, unfolded, and never removes one. There are no shadows: a re-copy comes between notices.

    `create` may find the name in use, by an earlier table or by somebody else, and then makes it fit to append to.
    Without a `store`, events and notices can come twice; their seqs tell.
    """

    sparse: ClassVar[bool] = False
    """Whether it takes new rows with UNCHANGED in place of the large values that PostgreSQL leaves out of an update.

    If not, such an update holds its table.
    """

    @abstractmethod
    def append(self, events: Events) -> None:
        """Append the events. A history has no holes, so a refused row holds its table whatever `on_error` says."""

    @abstractmethod
    def notice(self, notice: Notice) -> None:
        """Make room for the columns of `notice.table`, and optionally record the notice. A flush follows at once."""

    def needs_copy(self, notice: Notice) -> bool:
        """Whether the table must be copied again after this notice. It may be asked again after a crash."""
        return False


def cannot_read(table: Table) -> Refused:
    cause = "a change leaves out columns, and this target's writer cannot read a row back to complete it"
    return Refused("target", cause, whole_rows_remedy(table))


def whole_rows_remedy(table: Table) -> str:
    first = "make the source send whole rows"
    if table.engine == POSTGRESQL_ENGINE:
        alter = f"ALTER TABLE {double_quoted(*table.name)} REPLICA IDENTITY FULL"
        first = f"run {alter} in the source, and the same for any partitions"
    return f"{first}, then run: tailrace recopy FILE TABLE --target TARGET"
