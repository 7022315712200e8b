from tailrace_writers.kernel.fold import Layout

Cells = list[bytes | None]
"""Each column's Avro; None where it is absent."""

def survey(payload: bytes) -> tuple[bool, bool, bool]:
    """Whether any event is unreadable, whether any new row lacks a column, and whether it ends in half a key change."""

def split(payload: bytes) -> list[bytes]: ...
def take_apart(layout: Layout, event: bytes) -> tuple[int, int, int, Cells | None, Cells | None]:
    """Return the event's seq, op and link, and its rows before and after."""

def cells_of(layout: Layout, row: bytes) -> Cells: ...
def put_together(
    event: bytes, op: int, before: Cells | None, after: Cells | None, cause: str = "", message: bytes = b""
) -> bytes:
    """Return the same event with another op and other rows. It is marked with a problem if `cause` is given."""
