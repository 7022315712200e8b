"""What copies ask of a source's database. A `Reader` is one connection, used by one thread at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from tailrace.errors import Unavailable
from tailrace.model.position import LogPosition
from tailrace.model.table import Table
from tailrace.wire.envelope import Origin
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Events

PIECE_BYTES = 2 << 20
MOST_BYTES = 16 << 20

Key = list[str]  # a key's columns as SQL literals of the source; only the server compares keys
Pieces = Iterator[tuple[Events, bytes | None]]  # rows, about PIECE_BYTES at a time, and the key of the last one


class TooSlow(Unavailable):
    """A query passed its deadline."""


@dataclass(frozen=True)
class Passed:
    """Where the log was read to at some moment. `since` counts the transactions that were read from then on."""

    position: LogPosition
    since: Callable[[], int]


class Snapshot(NamedTuple):
    high: LogPosition  # nothing after this is in it
    shows: Callable[[Origin], bool] | None = None  # whether a transaction is in it, if the source can tell


class LogCursor(Protocol):
    """How far the log has been read."""

    @property
    def position(self) -> LogPosition: ...

    def passed(self) -> Passed: ...

    def source_here(self) -> bytes:
        """Return the envelope's `source` for rows that are read from a table now."""


class KeyRange(NamedTuple):
    """The first `most` keys in the order of their index, after `low` and up to `high`."""

    low: Key | None
    high: Key
    most: int


@dataclass(frozen=True)
class Query:
    """A request for the rows in a range, those with certain keys, or else all rows. They come as events of a copy."""

    codec: TableCodec
    source: bytes
    copy: int = 0
    condition: str | None = None  # a rule's `where`
    range: KeyRange | None = None
    keys: Sequence[bytes] | None = None

    @property
    def table(self) -> Table:
        return self.codec.definition.table

    def read(self, reader: "Reader", most_bytes: int = MOST_BYTES) -> "Selected":
        return Selected.of(reader.rows(self), reader.close, most_bytes)

    def by_key(self, events: Events) -> dict[bytes | None, list[bytes | None]]:
        changes = events.changes({self.codec.definition.table_id: self.codec})
        return {self.codec.key(change.after): change.after for change in changes if change.after}


@dataclass
class Selected:
    events: Events
    last_key: bytes | None
    cut_short: bool = False

    @classmethod
    def of(cls, pieces: Pieces, abandon: Callable[[], None], most_bytes: int = MOST_BYTES) -> "Selected":
        selected = cls(Events(), None)
        for events, selected.last_key in pieces:
            selected.events.extend(events)
            if selected.events.nbytes > most_bytes:
                selected.cut_short = True
                abandon()
                break
        return selected


class Reader(Protocol):
    """A connection that opens on first use, and again after `close`. The first four methods do no I/O."""

    def can_walk(self, table: Table) -> bool:
        """Whether an index gives the rows in key order, so that they can be read in chunks."""

    def has_snapshots(self, table: Table) -> bool:
        """Whether the table has consistent snapshots. If not, a read must lock writers out for as long as it lasts."""

    def spell_key(self, codec: TableCodec, key: bytes) -> Key: ...

    def shown_query(self, table: Table) -> str:
        """Return the query that copies the table, without values, for `status`."""

    def await_visible(self, passed: Passed, seconds: float = 5) -> None:
        """Return once a read would see every transaction that the log had passed. Raise Blocked after `seconds`."""

    def position(self) -> LogPosition:
        """Return the log's end. It covers all that earlier reads have seen."""

    def estimate_rows(self, tables: Sequence[Table]) -> list[int]:
        """Estimate the rows of many tables, without a query for each."""

    def has_null_key(self, table: Table, condition: str | None) -> bool: ...

    def last_key(self, table: Table, keys: TableCodec, within: KeyRange | None = None) -> Key | None:
        """Return the table's last key, or the range's if it has `most` keys. `keys` is for `key_only(table)`."""

    def rows(self, query: Query, *, deadline: bool = True) -> Pieces:
        """Yield the query's rows. Raise TooSlow after the deadline. A caller that stops early closes the reader."""

    def begin_snapshot(self, table: Table, *, lock: bool) -> Snapshot:
        """Let reads see this moment until `close`.

        With `lock`, the table's writers are kept out meanwhile, so all of its changes before `high` are in it.
        """

    def close(self) -> None: ...


def key_only(table: Table) -> Table:
    return replace(table, columns=table.key_columns, indexes=(), foreign_keys=())
