"""Watches the binlog's end from another thread, and notices when it is no longer the binlog that is being read."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tailrace.model.position import LogPosition
from tailrace.net.urls import Address
from tailrace_capture.copying.pool import Inbox
from tailrace_capture.monitor.lag import Lag
from tailrace_capture.source import LogWatcher
from tailrace_capture.sources.mysql.binlog.server import Reset, refuse_a_reset
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.progress import BinlogProgress
from tailrace_capture.sources.mysql.startup.binlog_retention import binlog_expiry
from tailrace_capture.sources.mysql.startup.choose_server import trails

THOROUGH_SECONDS = 10.0


class BinlogWatcher(LogWatcher[LogPosition]):
    def __init__(
        self, reading: Address, addresses: Sequence[Address], progress: BinlogProgress, lag: Lag, inbox: Inbox
    ) -> None:
        self._connection = Connection(reading)
        self._addresses = addresses
        self._progress = progress
        self._lag = lag
        self._inbox = inbox
        self._compared = time.monotonic()

    def end(self) -> LogPosition | None:
        """Return the binlog's end, or None if this is a replica and a writable server has more."""
        return None if trails(self._connection, self._addresses) else self._read_end(thoroughly=True)

    def sample(self) -> None:
        self._read_end(thoroughly=time.monotonic() - self._compared > THOROUGH_SECONDS)

    def retention(self) -> int | None:
        return binlog_expiry(self._connection)

    def close(self) -> None:
        self._connection.close()

    def _read_end(self, *, thoroughly: bool) -> LogPosition:
        """Return the binlog's end. If it is not the binlog that is being read, end the attempt."""
        now, progress, end = time.time(), replace(self._progress), self._connection.position()
        try:
            refuse_a_reset(self._connection, progress, end, thoroughly=thoroughly)
        except Reset as reset:
            self._inbox.fail(reset)
            raise
        if thoroughly:
            self._compared = time.monotonic()
        self._inbox.post(partial(self._lag.sample, now, end))
        return end
