"""The source as `promote` finds it: it may be gone, or still be taking writes."""

import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tailrace.config.pipeline_file import read_pipeline
from tailrace.errors import TailraceError
from tailrace.model.position import LogPosition
from tailrace.runtime.status_store import StatusStore
from tailrace_capture.source import Source, source_of
from tailrace_capture.state.inventory import Inventory
from tailrace_control.status.wait import POLL_SECONDS

WATCH_SECONDS = 1.2  # PostgreSQL counts writes once a second

T = TypeVar("T")


class OldSource:
    """`failure` says why the source cannot be queried, such as an unset password. Once it is set, it stays."""

    def __init__(self, file: Path) -> None:
        self.failure = ""
        self._source: Source | None = None
        try:
            pipeline = read_pipeline(file, targets=())
            self._source = source_of(pipeline)
            self.failure = "the source is a feed" if pipeline.source.format else ""
        except TailraceError as error:
            self.failure = error.cause

    def position(self) -> LogPosition | None:
        return self._ask(lambda source: source.position())

    def writes(self) -> object:
        return self._ask(lambda source: source.writes())

    def _ask(self, question: Callable[[Source], T]) -> T | None:
        try:
            if self._source and not self.failure:
                return question(self._source)
        except TailraceError as error:
            self.failure = error.cause
        return None

    def watch(self) -> Callable[[], bool]:
        """Return a test of whether the source has taken writes since this call. It waits if that is too short."""
        before, due = self.writes(), time.monotonic() + WATCH_SECONDS

        def is_written() -> bool:
            if before is None:
                return False
            time.sleep(max(0, due - time.monotonic()))
            return self.writes() not in (before, None)

        return is_written

    def inventory(self, tables: list[str]) -> Inventory | None:
        if self._source and not self.failure:
            with suppress(TailraceError):
                return self._source.inventory(tables)
        return None


def is_captured(status_store: StatusStore) -> bool:
    with suppress(TailraceError):
        return bool((report := status_store.report("capture")) and not report.silent and not report.trouble)
    return False


def await_capture(status_store: StatusStore) -> None:
    """Wait until capture has published all that the source has committed by now, or has stopped working."""
    token = secrets.token_hex(8)
    with suppress(TailraceError):
        while is_captured(status_store):
            if (
                (mark := status_store.probe(token))
                and (report := status_store.report("capture"))
                and report.mark >= mark
            ):
                return
            time.sleep(POLL_SECONDS)
