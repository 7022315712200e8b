"""Which channel each table is in. It does no I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tailrace.marks import Notice, NoticeKind
from tailrace.routed import Step
from tailrace.table import TableName

MOST_NAMES = 10_000


@dataclass
class Placed:
    channel: int
    name: TableName | None = None
    follows: bool = False
    relatives: set[int] = field(default_factory=set)


class Placement:
    """Foreign-key relatives share a channel, and so do tables that one statement renames."""

    def __init__(self, channels: int, tables: dict[int, Placed]) -> None:
        self.tables = tables
        self.changed: set[int] = set()
        self._channels = range(channels)
        self._vacated: dict[TableName, int] = {}  # a name's next holder does not wait if it is in the same channel

    def channel(self, table_id: int) -> int:
        if table_id not in self.tables:  # its notice was lost
            self._gather([table_id], None)
        return self.tables[table_id].channel

    def steps(self, notice: Notice) -> Iterator[tuple[int, Step]]:
        """By channel. Where tables move, their old channels flush and the new one waits for that."""
        ids = [subject.table_id for subject in notice.subjects]
        relatives = {table_id for table_id in notice.relatives if table_id in self.tables}
        hints = [self._vacated.pop(subject.name, None) for subject in notice.subjects]
        channel, moves = self._gather([*ids, *relatives], next((hint for hint in hints if hint is not None), None))
        for source, moving in moves.items():
            yield source, Step(notice.seq, moving=moving, to=channel)
        arriving = [table_id for moving in moves.values() for table_id in moving]
        yield channel, Step(notice.seq, notice, after=sorted(moves), moving=arriving, to=channel)
        self._note(notice, relatives)

    def _gather(self, ids: list[int], hint: int | None) -> tuple[int, dict[int, list[int]]]:
        family = self._family(ids)
        present = Counter(self.tables[table_id].channel for table_id in family if table_id in self.tables)
        if hint is not None and len(family) == 1:
            channel = hint
        elif present:
            channel = present.most_common(1)[0][0]
        else:
            load = Counter(placed.channel for placed in self.tables.values())
            channel = min(self._channels, key=lambda candidate: load[candidate])
        moves: dict[int, list[int]] = {}
        for table_id in sorted(family):
            placed = self.tables.setdefault(table_id, Placed(channel))
            if placed.channel != channel:
                moves.setdefault(placed.channel, []).append(table_id)
            if placed.channel != channel or table_id in ids:
                placed.channel = channel
                self.changed.add(table_id)
        return channel, moves

    def _family(self, ids: Iterable[int]) -> set[int]:
        family, waiting = set(ids), list(ids)
        while waiting:
            if placed := self.tables.get(waiting.pop()):
                found = (placed.relatives & self.tables.keys()) - family
                family |= found
                waiting += found
        return family

    def _note(self, notice: Notice, relatives: set[int]) -> None:
        for subject in notice.subjects:
            placed = self.tables[subject.table_id]
            gone = notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED)
            if placed.name and (gone or placed.name != subject.name):
                self._vacated[placed.name] = placed.channel
            placed.name = subject.name
            if gone:
                del self.tables[subject.table_id]
            elif notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.ALTERED):
                placed.follows = notice.follows
                for other in (placed.relatives ^ relatives) & self.tables.keys():
                    self.tables[other].relatives ^= {subject.table_id}
                    self.changed.add(other)
                placed.relatives = set(relatives)
        for subject in notice.subjects:
            if subject.table_id in self.tables:
                self._vacated.pop(subject.name, None)
        while len(self._vacated) > MOST_NAMES:
            del self._vacated[next(iter(self._vacated))]
