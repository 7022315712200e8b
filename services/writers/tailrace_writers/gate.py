"""Where a channel and the tables that have stepped aside from it meet."""

import threading
import time
from collections.abc import Callable

from tailrace.reports import ChannelReport

NEAR_MILLISECONDS = 2000
PAUSE_SECONDS = 1.0
BETWEEN_PAUSES = 5.0


class Gate:
    def __init__(self, report: ChannelReport) -> None:
        self.report = report
        self._taken = report.seq, report.time  # the last mark that the channel has begun on
        self._changed = threading.Condition()
        self._paused_until = 0.0

    def take(self, seq: int, mark_time: int) -> None:
        with self._changed:
            self._taken = seq, mark_time

    def pause(self) -> None:
        """Called by the channel between transactions."""
        with self._changed:
            while (left := self._paused_until - time.monotonic()) > 0:
                self._changed.wait(left)

    def rejoin(self, seq: int, mark_time: int, hand_over: Callable[[], None]) -> bool:
        """Hand a table back if it has all that the channel has passed over.

        A busy table would always trail by a mark, so one that is near makes the channel wait a moment.
        """
        with self._changed:
            now = time.monotonic()
            if seq >= self._taken[0]:
                hand_over()
                self._paused_until = min(self._paused_until, now)
                self._changed.notify_all()
                return True
            if self._taken[1] - mark_time < NEAR_MILLISECONDS and now > self._paused_until + BETWEEN_PAUSES:
                self._paused_until = now + PAUSE_SECONDS
            return False
