from collections.abc import Callable

from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Events

class CopyDecoder:
    """Turns the lines of a COPY of the table's columns into events of the copy with that id."""

    def __init__(self, codec: TableCodec, copy: int, source: bytes) -> None: ...
    def feed(self, fetch: Callable[[int], tuple[int, memoryview]], most_bytes: int) -> int:
        """Decode lines from libpq's `get_copy_data`, and return its last result: 0 to wait, or -1 at the end.

        The result is positive if it stopped because it holds `most_bytes`. Raises Corrupt for a line that does not fit.
        """

    def take(self) -> Events: ...
    @property
    def last_key(self) -> bytes | None:
        """The key of the last row that was taken."""
