"""A lane's second connection, which takes half of a copy's rows: one session of a target works on one core.

Its half commits first, with the lane's stored position put back unchanged, which fences a zombie. If the lane's own
commit never comes, those changes are applied again, and a table that is being filled takes that without harm.
"""

import logging
import time
from collections.abc import Callable
from concurrent.futures import wait

from tailrace.background import in_background
from tailrace.errors import TailraceError, Unavailable
from tailrace.routing import inexact_key, rows_depend
from tailrace_writers.context import Context
from tailrace_writers.entries import Physical, TableRecord, channel_key
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.target import Target

LEAST_ROWS = 2000
RETRY_SECONDS = 60.0

log = logging.getLogger(__name__)


def badge_of(channel: int) -> str:
    return f"tandem/{channel}"


class Tandem:
    """`whole` tells whether the lane's rows end with a source transaction."""

    def __init__(self, context: Context, channel: int, whole: Callable[[], bool]) -> None:
        self._context = context
        self._channel = channel
        self._whole = whole
        self._target: Target | None = None
        self._retry_at = 0.0

    def can_share(self, record: TableRecord, physical: Physical, batch: Batch, *, streamed: bool) -> bool:
        """No row of one half may stand in the way of the other's. Without `streamed` changes, no two keys are equal."""
        filling = record.copy and not record.snapshot and physical == (record.shadow or record.table)
        if len(batch) < LEAST_ROWS or not filling or physical.merged or not self._whole():
            return False
        tables = batch.layout.table, self._context.table(record.id, physical.version)
        return not any(rows_depend(table) or (streamed and inexact_key(table)) for table in tables) and self._connect()

    def write(self, own: Target, physical: Physical, batch: Batch, *, stale: bool) -> None:
        """`own` must hold no lock on this table yet."""
        half = len(batch) // 2
        earlier = in_background(lambda: self._commit(physical, batch.pick(range(half)), stale=stale))
        try:
            own.write(physical.name, batch.pick(range(half, len(batch))), stale=stale)
        finally:
            wait([earlier])
        earlier.result()

    def close(self) -> None:
        target, self._target = self._target, None
        if target:
            target.close()

    def _commit(self, physical: Physical, batch: Batch, *, stale: bool) -> None:
        target, ledger = self._target, self._context.ledger
        assert target is not None
        try:
            target.begin()
            target.write(physical.name, batch, stale=stale)
            ledger.commit(target, {channel_key(self._channel): ledger.channels[self._channel]})
        except TailraceError:
            target.rollback()
            raise

    def _connect(self) -> bool:
        if self._target is None and time.monotonic() > self._retry_at:
            try:
                self._target = self._context.connect()
            except Unavailable as error:
                log.info("channel %d copies on one connection: %s", self._channel, error.cause)
                self._retry_at = time.monotonic() + RETRY_SECONDS
            else:
                self._target.wear(badge_of(self._channel))
        return self._target is not None
