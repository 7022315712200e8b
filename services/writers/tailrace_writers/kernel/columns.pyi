from collections.abc import Callable
from typing import final

from tailrace.model.table import Column
from tailrace_writers.kernel.fold import Batch

@final
class ColumnBuilder:
    """Gathers one column's values, each of `width` bytes. Booleans, text and bytes have no width.

    `regular` is given the Avro bytes of a zero date or a `RawText`, and returns those of the value in its place.
    """

    size: int
    nulls: int
    def __init__(self, column: Column, width: int, regular: Callable[[Column, bytes], bytes]) -> None: ...
    def buffers(self) -> list[bytes]:
        """Return the buffers in Arrow's order: the validity bitmap, any offsets, and the values."""

def fill(batch: Batch, builders: list[ColumnBuilder | None], *, removed: bool, present: bool) -> None:
    """Add each row to the builders of the leading columns, as often as its count says. None skips a column."""

def seq_column(batch: Batch, *, removed: bool, present: bool) -> bytes:
    """Return the seq of the last event of each row of `fill`, as 64-bit integers in this machine's byte order."""
