"""Lets a lane read its next batch while the server takes a large one. At most one insert runs at a time."""

from concurrent.futures import Future, wait

from tailrace.runtime.threads import in_background
from tailrace_writers.api import Blocked, Missing, Refused, TableName, Unavailable
from tailrace_writers.targets.clickhouse.blocks import Block
from tailrace_writers.targets.clickhouse.inserts import Inserts

LEAST_BYTES = 2 << 20  # a smaller batch is no part of a backlog, so there is nothing to read meanwhile

_failed: set[TableName] = set()  # data tables that are written in the foreground, where an error can hold the table


class Overlap:
    def __init__(self) -> None:
        self._running: Future[None] | None = None

    def begin(self, block: Block, inserts: Inserts) -> bool:
        """Begin to write the block, or return False if the caller should. Call `finish` first."""
        if block.rows.nbytes < LEAST_BYTES or block.found.layout.data in _failed or inserts.reached(block.found):
            return False
        self._running = in_background(lambda: _write(block, inserts))
        return True

    def finish(self) -> None:
        """Wait for the insert. Its rows were accepted already, so after an error they must all come again."""
        if self._running:
            self._running.result()
            self._running = None

    def discard(self) -> None:
        """Wait for the insert even so. If it went on, it could take a version above those of later writes."""
        if self._running:
            wait([self._running])
            self._running = None


def _write(block: Block, inserts: Inserts) -> None:
    try:
        inserts.write(block)
    except (Blocked, Missing, Refused) as error:
        _failed.add(block.found.layout.data)
        raise Unavailable("target", error.cause, error.remedy) from None
