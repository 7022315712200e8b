from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from tailrace_capture.kernel.codec import TableCodec

Row = list[bytes | None]
"""Each column's Avro bytes, union branch included (SQL NULL is b"\\0"); None where the column is absent."""

@dataclass
class Change:
    """One event taken apart, for the few that Python has to look at."""

    table_id: int
    op: int
    before: Row | None
    after: Row | None
    source: bytes  # the Avro of the envelope's `source`
    link: int = 0
    foreign_key_checks: bool = True

def encode_source(transaction: str, commit_time: int, log: str, offset: int) -> bytes: ...

class Events:
    """Encoded events in source order, still without their seqs.

    An event's `key` here is the Avro bytes of its key columns, joined in key order: empty without a key.
    """

    def __init__(self) -> None: ...
    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def copied(self) -> bool:
        """Whether the first event was read by a copy."""

    @property
    def flagged(self) -> bool:
        """Whether any event is partial or can start a cascade (see `TableCodec`)."""
    def append(self, codec: TableCodec, change: Change, copy: int = 0) -> None:
        """Append a change. Its key comes from `after`, or from `before` for a delete; a cascade has none."""
    def extend(self, other: Events) -> None: ...
    def tables(self) -> set[int]: ...
    def keys(self, table_id: int) -> list[bytes]:
        """Return the keys of that table's events, except cascades."""
    def remove(self, table_ids: Collection[int]) -> Events:
        """Take those tables' events out, and return them in order."""
    def without(self, keys: Collection[bytes]) -> Events: ...
    def changes(self, codecs: Mapping[int, TableCodec]) -> list[Change]:
        """Each codec must be of the version that its table's events were encoded with, here and in `rewrite`."""
    def rewrite(
        self, codecs: Mapping[int, TableCodec], table_ids: Collection[int], change: Callable[[Change], Iterable[Change]]
    ) -> Events:
        """Return a copy in which each flagged event, and each of those tables, is what `change` returns for it.

        What is returned keeps the event's copy id. The halves of a key change are passed separately, in order.
        """
    def spoilt(self, cause: str, message: bytes) -> Events:
        """Return the same events as unreadable ones, with that problem."""

    def dump(self) -> bytes: ...
    @staticmethod
    def load(dumped: bytes) -> Events: ...
    def produce(
        self,
        produce: Callable[..., None],
        first_seq: int,
        topics: Mapping[int, tuple[str, int]],
        on_delivery: Callable[..., None],
        on_full: Callable[[], None],
        fragment_schema_id: int,
        bundle_schema_id: int | None = None,
    ) -> dict[tuple[str, int], int]:
        """Number the events from `first_seq` and call `produce(topic, value, key, partition)` for each.

        `topics` gives each table id's topic and its number of partitions; the partition is Java's (murmur2) for
        the Kafka key. An event over MAX_MESSAGE_BYTES goes as fragments. Only the last message of each partition
        is given `on_delivery`. After BufferError, `on_full` is called and the message tried again. Returns the
        number of messages by topic and partition. With `bundle_schema_id`, the rows of copies go in bundles, which
        take the partitions in turn.
        """
