from collections.abc import Callable

from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Events
from tailrace_capture.sources.mysql.binlog_events import Signal

class BinlogDecoder:
    """Turns a dump connection's bytes into events. Plain transactions begin, fill and commit without Python.

    `lookup(schema, table)` gives a table's codec, or None to drop its rows undecoded. Answers are kept until
    `forget`. `checksums` says whether events end in a CRC before the first format description says so.
    """

    watches_merges: bool  # whether to signal `MaybeMerged`
    announced_file: str | None  # the last file that one named as its successor; a dump can also move on without that
    def __init__(
        self,
        lookup: Callable[[str, str], TableCodec | None],
        file: str,
        offset: int,
        checksums: bool,
        spill_bytes: int = 8 << 20,
    ) -> None: ...
    def feed(self, data: bytes | memoryview) -> None:
        """Take bytes as they come off the socket, packet headers included, cut anywhere. They are copied."""
    def advance(self) -> Signal | None:
        """Decode what was fed, up to the next thing that needs Python. None means that more bytes are needed."""
    def expect_row_ids(self) -> None:
        """Skip the column that Alibaba RDS adds to a table without a primary key, and hides from SQL."""

    def forget(self) -> None:
        """Ask `lookup` again. Call it between transactions, or right after a `Statement`."""
    def stop_at(self, file: str, offset: int) -> None:
        """Signal `Reached`, once, as soon as `position` is there or beyond (at once, if it already is)."""
    def take_committed(self) -> Events:
        """Return the events of the transactions that committed since the last call."""
    def take_open(self) -> Events:
        """Return the open transaction's events so far. `Commit` then signals its commit, and leaves the rest open."""
    def take_gtids(self) -> list[tuple[str, int, int]]:
        """Return the (source, first, last) runs of the GTIDs whose transactions ended since the last call.

        The source is "uuid" or "uuid:tag"; for MariaDB, "domain-server".
        """
    def source(self) -> bytes:
        """Return the envelope's `source` for the latest transaction."""
    @property
    def position(self) -> tuple[str, int]:
        """The end of the last whole transaction, or of a rotation or heartbeat between transactions."""
    @property
    def in_transaction(self) -> bool: ...
    @property
    def transactions(self) -> int:
        """How many transactions of any kind, DDL included, have ended."""
    @property
    def commit_time(self) -> int:
        """When the last transaction that ended was committed, in microseconds; 0 before the first."""
    @property
    def committed_bytes(self) -> int: ...
