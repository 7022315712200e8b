from collections.abc import Hashable, Iterable
from typing import Any, final

from tailrace.model.table import Table

@final
class Layout:
    """How to step through the rows of one version of a table.

    `whole_deletes` says that a delete with no absent column has the row's last values.
    """

    def __init__(self, table: Table, *, whole_deletes: bool = False) -> None: ...
    @property
    def keeps_deleted(self) -> bool: ...
    @property
    def table(self) -> Table: ...
    @property
    def encoders(self) -> dict[Hashable, Any]:
        """Return the cache in which targets keep their encoders for this version."""

@final
class Rows:
    """Row images, each with a positive count, which is 1 wherever the table has a key."""

    def __init__(self, layout: Layout, images: Iterable[bytes] = ()) -> None: ...
    def __len__(self) -> int: ...
    @property
    def layout(self) -> Layout: ...
    def counts(self) -> list[int]: ...
    def pick(self, counts: Iterable[tuple[int, int]]) -> Rows:
        """Return some of these rows, each given as its index and its new count."""

@final
class Batch:
    """One net change per key, in the order that the keys first came. Without a key, signed counts of whole rows.

    Keys are compared as bytes. Reading a batch never changes it.

    A `sparse` batch takes new rows that lack columns outside the key, so only its unfolded events may be read.
    """

    def __init__(self, layout: Layout, *, sparse: bool = False) -> None: ...
    def __len__(self) -> int:
        """Return how many keys, or distinct rows, the events touched."""

    @property
    def layout(self) -> Layout: ...
    @property
    def rewrites(self) -> int:
        """Return how many of the added events are updates or deletes."""

    def add(self, payload: bytes) -> None:
        """Fold in a frame's events. After Corrupt, or Refused for absent columns, the batch holds only some of them."""

    def removed(self) -> Rows:
        """Return the rows to delete. Where there is a key, only its columns can be relied on."""

    def present(self) -> Rows:
        """Return the rows to insert or update."""

    def touched(self) -> Rows:
        """Return both the removed and the present rows."""

    def new(self) -> Rows:
        """Return the present rows whose first event was an insert or a copy. The target may have them anyway."""

    def existing(self) -> Rows:
        """Return the present rows that are not `new`."""

    @property
    def certain(self) -> bool:
        """Whether the events show, for every key, if the target should already have it and with which values."""

    def expected(self) -> tuple[int, int]:
        """Return how many of the removed rows the target should have, and how many existing ones end unchanged."""

    # These methods address single changes by their indexes.

    def copied(self) -> list[int]:
        """Return the indexes of the changes whose last event was read by a copy."""

    def keys(self) -> list[bytes]:
        """Return each change's key columns as Avro, in the table's order. Without a key, return all columns."""

    def cells(self, index: int) -> list[bytes]:
        """Return the Avro of each column of the change's last row."""

    def count(self, index: int) -> int:
        """Return the change's count, which is negative for a removal."""

    def event(self, index: int) -> bytes:
        """Return the last event that touched the change's key."""

    def pick(self, indexes: Iterable[int]) -> Batch: ...
