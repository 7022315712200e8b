"""Watches the source from another thread: the log's end, the slot, and which server is the primary."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError, Unavailable
from tailrace.model.position import LogPosition
from tailrace.runtime.reports import RetainedLog
from tailrace_capture.copying.pool import Inbox
from tailrace_capture.monitor.lag import Lag
from tailrace_capture.source import LogWatcher
from tailrace_capture.sources.postgresql.client.connection import Connection, lsn
from tailrace_capture.sources.postgresql.client.servers import answering
from tailrace_capture.sources.postgresql.progress import WalProgress
from tailrace_capture.sources.postgresql.setup import slot
from tailrace_capture.sources.postgresql.setup.names import Names


class End(NamedTuple):
    position: LogPosition
    asked: float  # by our monotonic clock; a poll must have seen the catalog as of then


class WalWatcher(LogWatcher[End]):
    def __init__(
        self,
        connection: Connection,
        pipeline: Pipeline,
        progress: WalProgress,
        lag: Lag,
        inbox: Inbox,
        poll: Callable[[], None],
    ) -> None:
        self._connection, self._pipeline, self._progress = connection, pipeline, progress
        self._lag, self._inbox, self._poll = lag, inbox, poll
        self._flushed: LogPosition | None = None

    def end(self) -> End:
        asked = time.monotonic()
        self._refuse_a_former_primary()
        self._inbox.post(self._poll)
        return End(self._connection.fence(), asked)

    def sample(self) -> None:
        """The flushed log may end inside a record, which the stream cannot reach until something flushes the rest."""
        now, end = time.time(), lsn(self._connection.value("SELECT pg_current_wal_flush_lsn()"))
        if end == self._flushed and not self._progress.position.reached(end):
            self._connection.fence()
        self._flushed = end
        self._inbox.post(partial(self._lag.sample, now, end))

    def retention(self) -> None:
        """A slot keeps the log for as long as it takes. Each call also looks for a failover."""
        with suppress(TailraceError):
            self._refuse_a_former_primary()

    def retained(self) -> RetainedLog | None:
        found = slot.find(self._connection, Names.of(self._pipeline.name))
        return found and found.retained

    def close(self) -> None:
        self._connection.close()

    def _refuse_a_former_primary(self) -> None:
        """End the attempt if one of the other servers has been promoted, although the one that is read still runs."""
        if len(self._pipeline.source.urls) > 1:
            ours = self._connection.server
            if any(
                each.fingerprint == ours.fingerprint and each.timeline > ours.timeline
                for each in answering(self._pipeline).values()
            ):
                self._inbox.fail(error := Unavailable("source", "a standby has been promoted"))
                raise error
