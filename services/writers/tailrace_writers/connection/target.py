"""One connection to a target, as the runtime drives it. It is used by one thread at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from tailrace.errors import Refused, RefusedRow, TailraceError
from tailrace.model.table import Table, TableName
from tailrace.shaping.soft_deletes import DELETED_AT, keeps_deleted
from tailrace_writers.api.abilities import Adopting, Pipelining, StampedTables, Stamping
from tailrace_writers.api.changes import Changes, Drift, Events, Rows
from tailrace_writers.api.column_case import with_distinct_names
from tailrace_writers.api.store import Store
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.api.writer import BaseWriter, HistoryWriter, Writer, cannot_read
from tailrace_writers.connection.session import Session
from tailrace_writers.connection.soft_writes import SoftWrite
from tailrace_writers.connection.stored_stamps import StoredStamps, obstacle
from tailrace_writers.kernel.fold import Batch

Ability = TypeVar("Ability")


class Target(Session):
    def __init__(self, writer: BaseWriter, store: Store, table_options: Callable[[TableName], Any]) -> None:
        super().__init__(writer, store)
        self.table_options = table_options
        self.place = cache(writer.place)

    def need(self, ability: type[Ability]) -> Ability:
        """Return the writer, which must have that ability."""
        if not isinstance(self.writer, ability):
            raise Refused("target", f"this needs a writer that is {ability.__name__}, and this target's is not")
        return self.writer

    @property
    def keeps_history(self) -> bool:
        return isinstance(self.writer, HistoryWriter)

    @property
    def takes_sparse_events(self) -> bool:
        return isinstance(self.writer, HistoryWriter) and self.writer.sparse

    @property
    def confuses_names(self) -> bool:
        """Whether two names can have one `place`."""
        return self.writer.confuses_names()

    @cached_property
    def tables(self) -> StampedTables:
        """Return the object that makes schema changes. A history writer has none."""
        if isinstance(self.writer, Stamping):
            return self.writer.stamped_tables
        return StoredStamps(self, self.need(Writer), self.table_options)

    def identity(self) -> str:
        return self.writer.identity()

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        if self.writer.ignores_column_case:
            tables = list(map(with_distinct_names, tables))
        first = {self.place(table.name): table.name for table in reversed(tables)}
        twins = [twin_names(other, t.name) for t in tables if (other := first[self.place(t.name)]) != t.name]
        obstacles = filter(None, (obstacle(self.writer, table) for table in tables))
        foreign = (t for t in tables if keeps_deleted(t) and self.keeps_state and self._is_foreign(t.name))
        uniques = filter(None, (self.unique_obstacle(table.name, table) for table in foreign))
        return [*obstacles, *uniques, *twins, *self.writer.problems(tables)]

    def _is_foreign(self, name: TableName) -> bool:
        """Whether the table exists, and has been adopted or would have to be."""
        stamp = Stamp.parse((comment := self.stamp(name)) or "")
        return comment is not None and (stamp is None or stamp.adopted)

    def stamp(self, name: TableName) -> str | None:
        """Return the text that holds the named table's stamp, or None if there is no such table."""
        return self.stamp_in_store(name) if self.keeps_history else self.tables.stamp(name)

    def is_empty(self, name: TableName) -> bool:
        """Whether the table is known to be empty. Only a writer that can adopt tables can tell."""
        return isinstance(self.writer, Adopting) and self.writer.is_empty(name)

    def adopt(self, name: TableName, table: Table, stamp: str) -> None:
        if not isinstance(self.writer, Adopting):
            cause = f"{name} is in the target already, and its writer cannot adopt a table"
            raise Refused("target", cause, "drop or rename it, or set on_existing: replace")
        if error := self.unique_obstacle(name, table):
            raise error
        with self.tables.changing(name, stamp) if isinstance(self.tables, StoredStamps) else nullcontext():
            self.writer.adopt(name, table, stamp)

    def write(self, name: TableName, batch: Batch, *, stale: bool = False) -> Drift:
        table, writer = batch.layout.table, self.writer
        if isinstance(writer, HistoryWriter):
            self._append(writer, Events(name, table, self.table_options(table.name), batch))
            return Drift()
        assert isinstance(writer, Writer)
        write = partial(self._write, writer, name, stale=stale)
        if not keeps_deleted(table):
            return write(batch)
        self.begin_writing()  # a writer may mark rows by their keys alone, without `write`
        with self.timed(name):
            return SoftWrite(writer, name, write, counts=not stale).apply(batch)

    def write_together(self, batches: Sequence[tuple[TableName, Batch]]) -> Mapping[int, Drift]:
        """Write what the writer can of these small batches at once, and return the drift of each by its index."""
        writer = self.writer
        if not (isinstance(writer, Pipelining) and isinstance(writer, Writer)):
            return {}
        self.begin_writing()
        return writer.write_together([self._changes(writer, name, batch, stale=False) for name, batch in batches])

    def _changes(self, writer: Writer, name: TableName, batch: Batch, *, stale: bool) -> Changes:
        table = batch.layout.table
        deletes = Rows(batch, removed=True, present=bool(table.key) and not writer.updates)
        upserts = Rows(batch, removed=False, present=True)
        return Changes(name, table, self.table_options(table.name), deletes, upserts, stale)

    def _write(self, writer: Writer, name: TableName, batch: Batch, *, stale: bool) -> Drift:
        table = batch.layout.table
        if not len(batch if table.key else batch.touched()):  # without a key, inserts and deletes can cancel out
            return Drift()
        self.begin_writing()
        with self.timed(name):
            drift = writer.write(self._changes(writer, name, batch, stale=stale))
        return drift if isinstance(drift, Drift) else Drift()

    def _append(self, writer: HistoryWriter, events: Events) -> None:
        """Append the events. A history has no holes, so a refused row never becomes a dead letter."""
        self.begin_writing()
        try:
            writer.append(events)
        except RefusedRow as refusal:
            raise Refused(refusal.side, refusal.cause, refusal.remedy) from None

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """Return the whole live rows that have these keys."""
        if not isinstance(self.writer, Writer):
            raise cannot_read(table)
        rows = self.writer.read(name, table, keys)
        return [row for row in rows if row[table.positions[DELETED_AT.id]] is None] if keeps_deleted(table) else rows

    def unique_obstacle(self, name: TableName, table: Table) -> Refused | None:
        """Return an error if deleted rows would block live ones in a table that somebody else has made."""
        there = self.writer.describe(name) if keeps_deleted(table) and isinstance(self.writer, Adopting) else None
        if there is None:
            return None
        key = {found.id for column in table.key_columns if (found := there.find(column.name))}
        for index in there.indexes:
            if index.unique and not key <= set(index.columns):
                cause = f"in the unique index {index.name} of {name}, a deleted row's values would block a live one's"
                return Refused("target", cause, "drop that index in the target, then run: tailrace resume FILE TARGET")
        return None


def twin_names(one: TableName, other: TableName) -> Refused:
    cause = f"{one} and {other} would have the same name in the target"
    return Refused(
        "target", cause, "rename one of them by a `rename` rule of this target, then run: tailrace apply FILE"
    )
