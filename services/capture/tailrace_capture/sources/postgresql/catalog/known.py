"""The description of each tracked table at the stream's position, which is stored with the checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tailrace.model.table import TableName
from tailrace.wire import versioned_json
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

_PREFIX = "catalog/"


@dataclass(frozen=True)
class Known:
    description: Description
    counters: str = ""  # as a survey has them


class KnownTables(dict[Tracked, Known]):
    def __init__(
        self, tables: TableTracker, entries: Mapping[str, bytes], store: Callable[[str, Known | None], None]
    ) -> None:
        self.by_oid: dict[int, Tracked] = {}
        self.revision = 0
        self._tables, self._store = tables, store
        self._by_leaf: dict[int, Tracked] = {}
        for key in (key for key in entries if key.startswith(_PREFIX)):
            if (tracked := tables.by_id.get(int(key.removeprefix(_PREFIX)))) and tracked.selected:
                self._index(tracked, versioned_json.load(Known, entries[key]))
            else:
                store(key, None)

    def described(self, name: TableName) -> Description | None:
        """Any thread may ask."""
        known = self.get(tracked) if (tracked := self._tables.by_name.get(name)) else None
        return known.description if known else None

    def holder(self, leaf: int) -> Tracked | None:
        """Return the defined table whose rows that relation holds."""
        tracked = self._by_leaf.get(leaf)
        known = self.get(tracked) if tracked and tracked.defined else None
        return tracked if known and leaf in known.description.by_oid else None

    def trusted(self) -> set[int]:
        """Return the entries of the publications from which no change has been missed."""
        leaves = (leaf for tracked, known in self.items() if tracked.defined for leaf in known.description.leaves)
        return {entry for leaf in leaves for entry in (leaf.inserts, leaf.changes)}

    def put(self, tracked: Tracked, known: Known) -> None:
        if known != self.get(tracked):
            self._store(f"{_PREFIX}{tracked.id}", known)
        self._index(tracked, known)

    def remove(self, tracked: Tracked) -> None:
        description = self.pop(tracked).description
        del self.by_oid[description.oid]
        self._by_leaf = {oid: holder for oid, holder in self._by_leaf.items() if holder is not tracked}
        self._store(f"{_PREFIX}{tracked.id}", None)

    def _index(self, tracked: Tracked, known: Known) -> None:
        self[tracked], self.by_oid[known.description.oid] = known, tracked
        self._by_leaf |= dict.fromkeys(known.description.by_oid if tracked.defined else (), tracked)
        self.revision += 1
