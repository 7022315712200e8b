"""Decides when a lane commits."""

from tailrace.runtime import clock
from tailrace_writers.api.abilities import Bounded, Transactional
from tailrace_writers.connection.target import Target
from tailrace_writers.drivers import flush_seconds
from tailrace_writers.lanes.channel_reader import ChannelReader, Delivery
from tailrace_writers.rows.transaction import Transaction
from tailrace_writers.state.context import Context

COMMIT_BYTES = 16 << 20
FLUSH_BYTES = 128 << 20  # replaces COMMIT_BYTES for a target with a `flush` period
COPY_BYTES = 2 << 20  # capture reads on as copied rows are committed, so they go in small steps
EARLY_FLUSH_SECONDS = 1.0  # replaces the flush period while a table needs a commit to become live
OVERTAKEN_SECONDS = 20.0  # the longest that a flush waits for rows that the target has already


class CommitTimer:
    def __init__(self, context: Context, target: Target, transaction: Transaction) -> None:
        self.period = flush_seconds(context.settings)
        self.took = 0.0  # the seconds that the last flush took, if the target has a flush period
        self.bounded = writer if isinstance(writer := target.writer, Bounded) and writer.most_bytes() else None
        self._context = context
        self._target = target
        self._transaction = transaction
        self._committed = clock.monotonic()

    def note_commit(self, began: float) -> None:
        self._committed = clock.monotonic()
        self.took = self._committed - began if self.period else 0

    def is_full(self) -> bool:
        transaction = self._transaction
        if self.period:
            return transaction.size > FLUSH_BYTES
        if transaction.copied > COPY_BYTES and transaction.parallel_copy:
            return True
        return transaction.size > COMMIT_BYTES and not transaction.wants_more

    def would_overflow(self, delivery: Delivery) -> bool:
        """Whether the delivery would exceed the target's limit on a transaction.

        The position commits with each part of a source transaction, so one that is split is still applied exactly once.
        """
        if not (self.bounded and self._transaction.size):
            return False
        return self._transaction.size + sum(len(frame.payload) for frame in delivery.frames) > self.bounded.most_bytes()

    def is_due(self, channel: int, feed: ChannelReader) -> bool:
        """Whether to commit now. Otherwise rows wait for more of a backlog, or for the flush period to end."""
        if (sync := self._context.own_channels.get(channel)) and sync.pausing:
            return True  # a table can rejoin only while neither lane has rows waiting
        if self._transaction.wants_more and feed.has_more():
            return False
        if not (self.period and self._transaction.size):
            return True
        if self._transaction.begun and self._target.keeps_state and not isinstance(self._target.writer, Transactional):
            return True  # an open transaction holds locks, and a server ends one that is silent for long
        waited = clock.monotonic() - self._committed
        awaiting = (
            each.copy or self._context.is_ahead(each) for each in list(self._context.state_store.tables.values())
        )
        return waited > self.period or (waited > EARLY_FLUSH_SECONDS and any(awaiting))

    def is_overtaken(self, seq: int) -> bool:
        """Whether the target has later changes of some pending rows, which should be on their way again."""
        self._transaction.write()
        return self._target.writer.ahead > seq and clock.monotonic() - self._committed < OVERTAKEN_SECONDS
