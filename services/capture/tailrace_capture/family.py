"""How foreign keys tie the tracked tables together."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from tailrace.table import Definition, ForeignKey, TableName
from tailrace_capture.state import Tracked


@dataclass(frozen=True)
class Tie:
    child: Tracked
    key: ForeignKey


class Family:
    """As of one moment: it is built again after DDL."""

    def __init__(self, tables: Mapping[TableName, Tracked], definitions: Mapping[int, Definition]) -> None:
        self._tables = tables
        self._down: defaultdict[TableName, list[Tie]] = defaultdict(list)
        self._up: defaultdict[TableName, list[ForeignKey]] = defaultdict(list)
        for child in tables.values():
            for key in definitions[child.id].table.foreign_keys if child.version else ():
                self._down[key.parent].append(Tie(child, key))
                self._up[child.name].append(key)

    def ties(self, parent: TableName) -> list[Tie]:
        return self._down.get(parent, [])

    def cascading(self, parent: TableName) -> list[Tie]:
        return [tie for tie in self.ties(parent) if tie.key.cascades]

    def relatives(self, name: TableName) -> list[int]:
        parents = [self._tables.get(key.parent) for key in self._up.get(name, ())]
        near = [*parents, *(tie.child for tie in self.ties(name))]
        return sorted({table.id for table in near if table and table.selected and table.name != name})

    def ancestors(self, names: Iterable[TableName]) -> set[TableName]:
        """Those whose changes can cascade into any of these. A table in a cycle is its own ancestor."""
        found: set[TableName] = set()
        waiting = list(names)
        while waiting:
            parents = {key.parent for key in self._up.get(waiting.pop(), ()) if key.cascades} - found
            found |= parents
            waiting += parents
        return found

    def descendants(self, name: TableName) -> Iterator[Tracked]:
        seen: set[Tracked] = set()
        waiting = [name]
        while waiting:
            for tie in self.cascading(waiting.pop()):
                if tie.child not in seen:
                    seen.add(tie.child)
                    waiting.append(tie.child.name)
                    yield tie.child
