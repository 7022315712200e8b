"""What a writer is given. Values are those of `tailrace.wire.values`, decoded only when they are asked for."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from tailrace.errors import TailraceError
from tailrace.model.table import Table, TableName
from tailrace.wire.envelope import Origin
from tailrace.wire.events import Op
from tailrace.wire.marks import NoticeKind
from tailrace_writers.api.spelling import Irregular, refuse_irregular
from tailrace_writers.kernel.columns import seq_column
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.kernel.objects import Decoder


class Drift(NamedTuple):
    """How many rows were not as a batch expected them."""

    missing: int = 0
    surplus: int = 0

    @classmethod
    def between(cls, expected: int, found: int) -> "Drift":
        return cls(max(0, expected - found), max(0, found - expected))

    def plus(self, other: "Drift") -> "Drift":
        return Drift(self.missing + other.missing, self.surplus + other.surplus)


class Progress(NamedTuple):
    """How far a connection's changes reach in the stream."""

    pipeline: str = ""  # its id, which changes when seqs begin again
    seq: int = 0
    position: str = ""  # a binlog file and offset, or an LSN; empty for a feed, and until a mark has been read
    gtids: str = ""


class Rows:
    """A set of rows. Every method gives them in the same order.

    `how` is what a `Decoder` takes, such as `convert` and `irregular`.
    """

    def __init__(self, batch: Batch, *, removed: bool, present: bool) -> None:
        self.batch = batch
        self._which = {"removed": removed, "present": present}

    @cached_property
    def seqs(self) -> list[int]:
        """Return the seq of each row's last change. For one key it never falls, except in a replay."""
        return memoryview(self._seq_column).cast("q").tolist()

    @cached_property
    def _seq_column(self) -> bytes:
        return seq_column(self.batch, **self._which)

    def __len__(self) -> int:
        return len(self._seq_column) // 8

    def tuples(self, **how: Any) -> list[tuple[Any, ...]]:
        return Decoder(self.batch.layout.table, **how).rows(self.batch, **self._which)

    def dicts(self, **how: Any) -> list[dict[str, Any]]:
        return Decoder(self.batch.layout.table, named=True, **how).rows(self.batch, **self._which)

    def keys(self, **how: Any) -> list[tuple[Any, ...]]:
        """Return each row's key, in the order of `table.key`. For a table without a key, return whole rows."""
        table, rows = self.batch.layout.table, self.tuples(key=True, **how)
        if not (table.key and rows):
            return rows
        columns = list(zip(*rows, strict=True))
        return list(zip(*(columns[table.positions[column]] for column in table.key), strict=True))

    def arrow(self, irregular: Irregular = refuse_irregular) -> Any:
        """Return a `pyarrow.Table` with the types of `api.arrow.arrow_type`. No Python runs for each value.

        Raise RefusedRow for a value they cannot hold, or a key that could be taken for another.
        """
        return _arrow().arrow_table(self.batch, self.batch.layout.table.columns, irregular, **self._which)

    def arrow_keys(self, irregular: Irregular = refuse_irregular) -> Any:
        """Return what `keys` does, as a `pyarrow.Table`."""
        table = self.batch.layout.table
        return _arrow().arrow_table(self.batch, table.key_columns or table.columns, irregular, **self._which)

    def arrow_seqs(self) -> Any:
        """Return `seqs` as an Arrow array of int64."""
        return _arrow().arrow_seqs(self._seq_column)


def _arrow() -> ModuleType:
    try:
        return import_module("tailrace_writers.api.arrow")
    except ModuleNotFoundError:
        raise TailraceError("tailrace", "pyarrow is not installed", "pip install 'tailrace[arrow]'") from None


@dataclass(frozen=True)
class Changes:
    """One net change per key. Keys are compared as bytes. In a deleted row, only the key can be relied on."""

    name: TableName
    table: Table
    options: Any
    deletes: Rows
    upserts: Rows
    stale: bool = False
    """The table may hold outdated rows, so a row that conflicts on one of the source's unique keys may be removed."""

    @property
    def batch(self) -> Batch:
        """Return the same changes undecoded, for a writer with a compiled kernel of its own."""
        return self.upserts.batch


class Event(NamedTuple):
    seq: int
    op: Op  # INSERT, UPDATE, DELETE, or COPY for a row that a copy read
    before: Any  # a row, or None, as it is for most updates from PostgreSQL
    after: Any  # it may hold UNCHANGED, but only for a writer that sets `sparse`
    origin: Origin  # the source's transaction, commit time and position
    link: int  # a key change is a DELETE with 1, then an INSERT with -1 and both rows
    unknown: int  # a bit for each column of `before` that the source did not send, and which reads as None


@dataclass(frozen=True)
class Events:
    """One table's events, in source order."""

    name: TableName
    table: Table
    options: Any
    batch: Batch

    def read(self, **how: Any) -> list[Event]:
        """Decode the events. Their rows are tuples, or dicts if `named`. `how` is as for `Rows`."""
        return Decoder(self.table, **how).events(self.batch, Event)


@dataclass(frozen=True)
class Notice:
    """The start or end of a copy, or an ALTER, RENAME, TRUNCATE or DROP. A gap shows as a copy with `again` set."""

    kind: NoticeKind
    seq: int
    name: TableName
    table: Table  # the definition after this notice
    options: Any
    was_named: TableName
    was: Table
    origin: Origin  # empty unless a statement in the source caused it
    again: bool = False  # the copy is not the table's first
    kept: bool = False  # the copy sends no rows, since the target has them from elsewhere
