"""What the source has besides rows, and its counters: what `promote` must know once the source is gone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from zlib import crc32

from tailrace.model.objects import SourceObject
from tailrace.wire import versioned_json

PAGES = 16  # the fewest; a page that has not changed need not be sent
PAGE_BYTES = 100_000  # on average, which leaves room for the longest definition within a message
DEFINITION_BYTES = 300_000

_HEAD = "inventory"


@dataclass(frozen=True)
class Inventory:
    time: int = 0  # in microseconds
    items: list[SourceObject] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # the kinds that the user's grants may not show in full
    pages: int = PAGES  # in the stored head: the pages from this one on are left from a larger inventory

    def entries(self) -> dict[str, "Inventory | None"]:
        """Return the entries that store the inventory in capture's partition of the state topic.

        A definition that would not fit in a message is left out, and its object keeps only its name.
        """
        items = [item if _bytes(item) <= DEFINITION_BYTES else item._replace(value="") for item in self.items]
        count, size = PAGES, sum(map(_bytes, items))
        while size > count * PAGE_BYTES:
            count *= 2
        pages: list[list[SourceObject]] = [[] for _ in range(count)]
        for item in items:
            pages[crc32(str(item).encode()) % count].append(item)
        kept = {f"{_HEAD}/{number}": Inventory(items=page) if page else None for number, page in enumerate(pages)}
        return kept | {_HEAD: replace(self, items=[], pages=count)}

    @classmethod
    def load(cls, entries: Mapping[str, bytes]) -> "Inventory | None":
        if _HEAD not in entries:
            return None
        head = versioned_json.load(cls, entries[_HEAD])
        keys = (f"{_HEAD}/{number}" for number in range(head.pages))
        pages = [versioned_json.load(cls, entries[key]) for key in keys if key in entries]
        return replace(head, items=sorted(item for page in pages for item in page.items), pages=PAGES)


def _bytes(item: SourceObject) -> int:
    return len(repr(tuple(item)).encode())
