from collections.abc import Hashable, Iterable
from typing import Any, final

from tailrace.table import Table

@final
class Layout:
    """How to step through the rows of one version of a table."""

    def __init__(self, table: Table) -> None: ...
    @property
    def table(self) -> Table: ...
    @property
    def encoders(self) -> dict[Hashable, Any]:
        """Where targets keep what they have worked out for this version."""

@final
class Rows:
    """Row images, each with a positive count, which is 1 wherever the table has a key."""

    def __init__(self, layout: Layout, images: Iterable[bytes] = ()) -> None: ...
    def __len__(self) -> int: ...
    @property
    def layout(self) -> Layout: ...
    def counts(self) -> list[int]: ...
    def pick(self, counts: Iterable[tuple[int, int]]) -> Rows:
        """Some of these rows, each given as its index and its new count."""

@final
class Batch:
    """One net change per key, in the order that the keys first came. Without a key, signed counts of whole rows.

    Keys are compared as bytes. Reading a batch never changes it.
    """

    def __init__(self, layout: Layout) -> None: ...
    def __len__(self) -> int:
        """How many keys, or distinct rows, the events touched."""

    @property
    def layout(self) -> Layout: ...
    def add(self, payload: bytes) -> None:
        """Fold in a frame's events. After Corrupt, or Refused for absent columns, the batch holds only some of them."""

    def removed(self) -> Rows:
        """The rows to delete. Where there is a key, only its columns can be relied on."""

    def present(self) -> Rows:
        """The rows to insert or update."""

    def touched(self) -> Rows:
        """Both."""

    @property
    def all_new(self) -> bool:
        """Whether every present row's first event was an insert or a copy. A hint: the target may have it anyway."""
