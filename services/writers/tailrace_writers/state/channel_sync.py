"""Synchronizes a channel with the other channels, and with its lagging tables."""

from collections.abc import Callable

from tailrace.errors import Unavailable
from tailrace.runtime import clock, liveness, threads
from tailrace.runtime.reports import ChannelReport
from tailrace_writers.state.records import Position

NEAR_MILLISECONDS = 2000
PAUSE_SECONDS = 1.0
BETWEEN_PAUSES = 5.0


class ChannelSync:
    def __init__(self, position: Position) -> None:
        self.position = position  # what the channel has committed, or passed with nothing to commit
        self.stored = 0  # the last mark that is stored completely, with its notices
        self.schema_change = ""
        # The last mark that the channel has begun on. Its barrier may have been passed before a restart.
        self._taken = position.time, position.seq + (position.entered > position.number)
        self._changed = threads.Condition()
        self._paused_until = 0.0
        self._in_doubt: Unavailable | None = None  # why it is not known whether a table has rejoined

    def report(self) -> ChannelReport:
        stored, at = self.stored, self.position
        return ChannelReport(at.channel, at.number, at.time, stored, at.offset or 0, at.seq, self.schema_change)

    def take(self, seq: int, mark_time: int) -> None:
        """Record that the channel has begun a mark.

        A rewind does not lower this, since the channel has seen what lies ahead. If a table may have rejoined
        without the channel knowing, this fails: the channel would skip that table's rows, and nothing would apply them.
        """
        with liveness.excused(), self._changed:  # a table that rejoins holds the lock for a whole flush
            if self._in_doubt:
                raise self._in_doubt
            self._taken = max(self._taken, (mark_time, seq))

    @property
    def pausing(self) -> bool:
        return self._paused_until > clock.monotonic()

    def pause(self) -> None:
        """Wait while a table tries to rejoin. The channel calls this between transactions."""
        with liveness.excused(), self._changed:
            while (left := self._paused_until - clock.monotonic()) > 0:
                self._changed.wait(left)

    def rejoin(self, seq: int, mark_time: int, hand_over: Callable[[], None], slack: float = 0) -> bool:
        """Hand a table back if it has all that the channel has passed over.

        A busy table would always trail by a mark, so one that is near makes the channel wait a moment. `slack` is
        the seconds by which a slow flush puts it behind.
        """
        with self._changed:
            now, (taken_time, taken_seq) = clock.monotonic(), self._taken
            if seq >= taken_seq:
                try:
                    hand_over()
                except Unavailable as error:  # the target may have committed it
                    self._in_doubt = error
                    raise
                self._paused_until = min(self._paused_until, now)
                self._changed.notify_all()
                return True
            if taken_time - mark_time < NEAR_MILLISECONDS + 1000 * slack and now > self._paused_until + BETWEEN_PAUSES:
                self._paused_until = now + PAUSE_SECONDS + 2 * slack
            return False
