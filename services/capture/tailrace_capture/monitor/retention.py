"""Watches how long the source's log and the topics keep what they hold, for `status`."""

from contextlib import closing, suppress
from typing import Any

from tailrace.errors import TailraceError
from tailrace.runtime import clock, threads
from tailrace.runtime.reports import Retention
from tailrace.topics import retention
from tailrace.topics.client import Kafka
from tailrace_capture.source import LogWatcher

POLL_SECONDS = 15.0
REST_FACTOR = 200  # times what a poll took, which grows with the number of topics


class RetentionPoller:
    def __init__(self, kafka: Kafka, watcher: LogWatcher[Any]) -> None:
        self.latest = Retention()
        self._closed = threads.Event()
        threads.start(lambda: self._run(kafka, watcher), "retention")

    def close(self) -> None:
        self._closed.set()

    def _run(self, kafka: Kafka, watcher: LogWatcher[Any]) -> None:
        with closing(watcher):
            while not self._closed.is_set():
                began = clock.thread_time()
                with suppress(TailraceError):
                    self.latest = Retention(
                        watcher.retention(), retention.shortest(kafka), retention.reach(kafka), watcher.retained()
                    )
                self._closed.wait(max(POLL_SECONDS, REST_FACTOR * (clock.thread_time() - began)))
