from tailrace_writers.kernel.fold import Batch, Layout

def with_times(layout: Layout, payload: bytes, now: int) -> bytes:
    """Return the events with the layout's time columns after each of their rows, which lack them.

    Every row is live, and was synced at `now`. Times are in microseconds.
    """

def incomplete(batch: Batch) -> list[int]:
    """Return the indexes of the removals for which the batch does not have the row's last values."""

def inserted(batch: Batch) -> list[int]:
    """Return the indexes of the changes whose first event was an insert or a copy."""

def removals(batch: Batch) -> list[int]: ...
def marked(batch: Batch, stored: dict[int, bytes] | None, now: int) -> Batch:
    """Return the batch with each removal as a row that was deleted at its event's commit time, or else at `now`.

    `stored` has the rows of `incomplete` removals, by index. The other incomplete ones are left out. With None, each
    stays with the values that it has.
    """

def written(layout: Layout, rows: list[bytes], seq: int) -> Batch:
    """Return a batch that writes these rows, as if a copy had read them at that seq."""
