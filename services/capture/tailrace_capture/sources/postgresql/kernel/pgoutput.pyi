from array import array
from collections.abc import Callable

from tailrace_capture.kernel.events import Events
from tailrace_capture.sources.postgresql.kernel.rows import Binding
from tailrace_capture.sources.postgresql.kernel.signals import Signal

class StreamDecoder:
    """Decodes a stream that starts at `position`. Only committed transactions come, each in one piece.

    Logical messages are ignored unless they have `prefix`. So are the first `skipped_changes` changes of the
    transaction whose commit is at `skipped_lsn`. Times are in microseconds since 1970.
    """

    position: int
    """All that committed before this has been decoded."""

    in_transaction: bool
    begun_lsn: int
    """Where the commit of the latest transaction begins."""

    begun_time: int
    changes: int
    """How many rows, truncates and messages of that transaction have been read."""

    committed_lsn: int
    committed_end: int
    committed_time: int
    ended: bool
    reply_wanted: bool
    received: int
    """A count of bytes, which the caller may reset."""

    def __init__(self, position: int, prefix: bytes, skipped_lsn: int = 0, skipped_changes: int = 0) -> None: ...
    def advance(self, fetch: Callable[[int], tuple[int, memoryview]]) -> Signal | None:
        """Decode messages from libpq's `get_copy_data` up to a signal, or return None when it has no more.

        After it has returned inside a transaction, that transaction's end is a `Committed`.
        """

    def bind(self, oid: int, binding: Binding | None) -> None:
        """Decode the relation's rows by this binding, or skip them, until its next Relation message."""

    def forget(self) -> None:
        """Forget every binding."""

    def source(self) -> bytes:
        """Return the envelope's `source` for the latest transaction."""

    def take_committed(self) -> Events: ...
    def take_open(self) -> Events: ...
    def take_xids(self) -> array[int]:
        """Return the ids of the transactions that have committed since the last call."""
