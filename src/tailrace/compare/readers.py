"""What verify asks of a source and of a target. `Summed`, `Summing` and `Paged` are optional.

Values are those of `values.plain`, in the order of the expected table's columns. Every failure is a `TailraceError`.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from tailrace.config.rules import TargetRule
from tailrace.model.table import Column, Table, TableName
from tailrace.shaping import Shape

Row = tuple[Any, ...]
Key = tuple[Any, ...]  # empty for a table that has none, whose rows then count as one


class Span(NamedTuple):
    """Keys in the order of their index, open below and closed above. None is no bound."""

    low: Key | None = None
    high: Key | None = None


WHOLE = Span()


class Checksum(NamedTuple):
    """Checksums are equal only for equal rows. They may differ for equal rows too, which are then read."""

    rows: int
    total: int


class SourceTable(Hashable, Protocol):
    """One definition of a table, with its rows as the rules leave them for one target."""

    shape: Shape  # from the table as it is published to what the target should have
    masked: frozenset[int]  # the columns that any rule masks

    @property
    def estimate(self) -> int:
        """Roughly how many rows the table has, or 0 if that is not known."""

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        """Yield the span's rows, all of one moment if the table has no key.

        Only `WHOLE` is asked of a table that is not `Summed`.
        """

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        """Yield at least the rows with these keys, which are not masked."""

    def published_keys(self, keys: Collection[Key]) -> list[bytes] | None:
        """Return these keys as they are published, which is how a repair must name them.

        A repair sends every target the deletion of each key that the source lacks. Return None if that could do harm.
        """

    def is_current(self) -> bool:
        """Whether the source's table still has this definition."""


class Wanted(NamedTuple):
    """What a target's checksum is made of."""

    table: SourceTable
    verbatim: frozenset[int]  # as the target's `Summing` has it


@runtime_checkable
class Summed(Protocol):
    """A source table whose server can cut it into spans and sum them."""

    def spans(self, within: Span, rows: int) -> Iterator[Span] | None:
        """Return spans that cover `within`, whatever rows come meanwhile, or None if the keys have no usable order."""

    def checksums(self, span: Span, wanted: Collection[Wanted]) -> dict[Wanted, Checksum]:
        """Return those of the span's checksums that can be made, from one query if that is possible.

        Each table is this one, opened with the same rule or another.
        """


class SourceReader(Protocol):
    def server(self) -> str:
        """Identify the server that is read, as a checkpoint's `server` does, or return "" if capture reads a feed."""

    def tables(self) -> list[TableName]: ...

    def open(self, name: TableName, rule: TargetRule) -> SourceTable | None:
        """Return the table, or None if it no longer exists."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Expected:
    """A table that a target should have, or one shard's part of it."""

    name: TableName
    table: Table
    origin: str | None = None
    empty: Sequence[Column] = ()  # other shards' columns, which must be NULL in this one's rows
    live: bool = False  # leave out the rows that are marked as deleted; only for a reader with `selects_live_rows`


class TargetTable(Protocol):
    """A table in a target. Its rows end with the `empty` columns of `Expected`."""

    def held_as(self, row: Row) -> Row:
        """Return what the target reads back once that row is written."""

    def rows(self, span: Span = WHOLE) -> Iterator[Row]:
        """Yield the span's rows, all of one moment if the table has no key.

        Only `WHOLE` is asked of a table that is not `Summing`.
        """

    def find(self, keys: Collection[Key]) -> Iterator[Row]:
        """Yield at least the rows with these keys."""


@runtime_checkable
class Summing(Protocol):
    """A target table whose server can sum its rows as the source does."""

    verbatim: frozenset[int]  # the text columns that are summed in the source's bytes, since UTF-8 could lose some
    ordered: bool  # whether its keys sort as the source's do

    def checksum(self, span: Span) -> Checksum: ...


class Page(NamedTuple):
    rows: Iterable[Row]
    following: str | None  # the place of the next page, or None if this is the last


@runtime_checkable
class Paged(Protocol):
    """A target table that can be read in short queries, so that the scrub can rest between them and resume later."""

    pageable: bool  # whether this table's key allows it

    def page(self, place: str, rows: int) -> Page:
        """Return about that many rows from a place on, in the target's own order. The first place is "".

        The pages have every row that exists throughout exactly once. A place must outlive the connection.
        """


class TargetReader(Protocol):
    def open(self, expected: Expected) -> TargetTable:
        """Return the table. Raises Missing if it or a column is not in the target, or if a column's type is unfit."""

    def close(self) -> None:
        """Close the connection. It is opened again when it is next used."""
