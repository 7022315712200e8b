"""A lane's second connection, which takes half of a copy's rows: one session of a target works on one core.

Its half commits first, with the lane's stored position put back unchanged, which fences a zombie. If the lane's own
commit never comes, those rows are applied again, and a table that is being filled takes that without harm.
"""

import logging
from collections.abc import Iterable
from typing import ClassVar

from tailrace.config.routing import inexact_key, rows_depend
from tailrace.crash_points import Point, reach
from tailrace.errors import Blocked, TailraceError, Unavailable
from tailrace.runtime import clock, threads
from tailrace.runtime.threads import in_background
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Physical, TableRecord, channel_key

LEAST_ROWS = 2000
REST_SECONDS = 60.0  # how long to use one connection after a failure

log = logging.getLogger(__name__)


def copy_label(channel: int) -> str:
    return f"tandem/{channel}"


def _rest(share: list[int], size: int) -> Iterable[int]:
    """Return the indexes that are not in the share, which is usually the batch's beginning."""
    return range(len(share), size) if share[-1] < len(share) else sorted({*range(size)}.difference(share))


class ParallelCopy:
    # Kept on the class, to outlast the restart that a deadlock causes.
    _disabled_until: ClassVar[dict[tuple[str, int], float]] = {}

    def __init__(self, context: Context, channel: int) -> None:
        self._context = context
        self._channel = channel
        self._target: Target | None = None
        self._adopted: dict[tuple[Physical, int], bool] = {}

    def write(self, own: Target, record: TableRecord, physical: Physical, batch: Batch, *, stale: bool) -> bool:
        """Write the batch on two connections, or return False and write nothing.

        `own` must hold no lock on this table yet.
        """
        share = self._share(record, physical, batch)
        if not (share and (second := self._connect())):
            return False
        if self._is_adopted(second, physical, record.copy):
            return False
        half = batch.pick(share)
        committing = in_background(lambda: self._commit(second, physical, half, stale=stale))
        try:
            own.write(physical.name, batch.pick(_rest(share, len(batch))), stale=stale)
            if isinstance(failure := committing.exception(), Blocked):  # perhaps by a gap that `own` has locked
                self._disable(failure)
                own.write(physical.name, half, stale=stale)
            elif failure:
                raise failure
        except Unavailable as error:  # the two connections may have deadlocked
            self._disable(error)
            raise
        finally:
            threads.wait([committing])
        reach(Point.WRITER_BETWEEN_HALVES)
        return True

    def close(self) -> None:
        if self._target:
            self._target.close()

    def _share(self, record: TableRecord, physical: Physical, batch: Batch) -> list[int]:
        """Return the indexes of copied rows that no other row of the batch can affect."""
        filling = record.copy and not record.snapshot and physical == (record.shadow or record.table)
        if not filling or physical.merged:
            return []
        tables = batch.layout.table, self._context.table(record.id, physical.version)
        if any(map(rows_depend, tables)) or len(copied := batch.copied()) < LEAST_ROWS:
            return []
        if len(copied) < len(batch) and any(map(inexact_key, tables)):
            return []
        return copied[: len(batch) // 2]

    def _is_adopted(self, target: Target, physical: Physical, copy: int) -> bool:
        """Whether the table is adopted, in which case it may have triggers and unique keys that we do not know of."""
        if (physical, copy) not in self._adopted:
            stamp = Stamp.parse(target.stamp(physical.name) or "")
            self._adopted[physical, copy] = stamp is None or stamp.adopted
        return self._adopted[physical, copy]

    def _commit(self, target: Target, physical: Physical, batch: Batch, *, stale: bool) -> None:
        state_store = self._context.state_store
        try:
            target.begin()
            target.write(physical.name, batch, stale=stale)
            state_store.commit(target, {channel_key(self._channel): state_store.channels[self._channel]})
        except TailraceError:
            target.rollback()
            raise

    def _connect(self) -> Target | None:
        if clock.monotonic() < self._disabled_until.get((self._context.owner, self._channel), 0):
            return None
        if self._target is None:
            try:
                self._target = self._context.connect()
            except TailraceError as error:  # as when the user may have no more connections
                self._disable(error)
                return None
            self._target.label(copy_label(self._channel))
        return self._target

    def _disable(self, error: TailraceError) -> None:
        log.info("channel %d copies on one connection for a while: %s", self._channel, error.cause)
        self._disabled_until[self._context.owner, self._channel] = clock.monotonic() + REST_SECONDS
