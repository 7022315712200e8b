"""Asks the source how much WAL it keeps while capture cannot say, which is just when that grows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace.runtime import threads
from tailrace.runtime.reports import RetainedLog
from tailrace.runtime.status_store import StatusStore
from tailrace_capture.source import source_of
from tailrace_control.status.model import Status

POLL_SECONDS = 10.0


def with_retained_wal(status: Status, pipeline: Callable[[], Pipeline]) -> Status:
    """`pipeline` reads the file with the source's password. Without that, the last reported figure stays."""
    with suppress(TailraceError):
        if status.wal_retained_bytes is not None and status.capture.cause and (wal := source_of(pipeline()).retained()):
            return replace(status, wal_retained_bytes=wal.size, wal_bytes_left=wal.room)
    return status


class WalPoller:
    """A thread of the scrub, which has the source's login where the console has not."""

    def __init__(self, pipeline: Pipeline, status_store: StatusStore) -> None:
        self.latest: RetainedLog | None = None
        self._closed = threads.Event()
        threads.start(lambda: self._run(pipeline, status_store), "wal")

    def close(self) -> None:
        self._closed.set()

    def _run(self, pipeline: Pipeline, status_store: StatusStore) -> None:
        while not self._closed.wait(POLL_SECONDS):
            with suppress(TailraceError):
                capture = status_store.report("capture")
                working = capture and not capture.silent and not capture.trouble
                self.latest = None if working else source_of(pipeline).retained()
