"""Which channel each table is in. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tailrace.model.table import TableName
from tailrace.wire.marks import Notice, NoticeKind

LIVE_CHANNEL = 0
MOST_NAMES = 10_000

Moves = dict[int, tuple[int, int]]  # by table: from which channel, and to which


@dataclass
class Placed:
    channel: int
    name: TableName | None = None
    version: int = 0
    follows: bool = False
    relatives: set[int] = field(default_factory=set)
    copying: bool = False  # it is in its first copy, so it is live in no target


class Placement:
    """A family shares a channel: foreign-key relatives, and the shards of a merged table.

    `pin` gives the channel that a table's rule names, and `merged` the tables that it is a shard of. To keep
    transactions `whole`, a family with a live table is pinned to the live channel, and first copies get the others.
    """

    def __init__(
        self,
        channels: int,
        tables: dict[int, Placed],
        pin: Callable[[TableName], int | None] = lambda _: None,
        merged: Callable[[TableName], Iterable[Hashable]] = lambda _: (),
        *,
        whole: bool = False,
    ) -> None:
        self.tables = tables
        self.changed: set[int] = set()
        self.channels = range(channels)
        self.open_channels = self.channels[1:] if whole and channels > 1 else self.channels  # for what is not pinned
        self._whole = whole
        self.load: Mapping[int, float] = {}  # by table
        self._pin = pin
        self._merged = merged
        self._shards: defaultdict[Hashable, set[int]] = defaultdict(set)
        # By name, its last channel: the next table of that name need not wait if it is placed there.
        self._vacated: dict[TableName, int] = {}
        for table_id, placed in tables.items():
            self._name(table_id, placed.name)

    def channel(self, table_id: int) -> int:
        if table_id not in self.tables:  # its notice was lost
            self.tables[table_id] = Placed(LIVE_CHANNEL if self._whole else self._lightest())
            self.changed.add(table_id)
        return self.tables[table_id].channel

    def place(self, notice: Notice, channel: int | None = None) -> tuple[int, Moves]:
        """Return the notice's channel, and the moves that bring its tables and their families there."""
        ids = [subject.table_id for subject in notice.subjects]
        relatives = {table_id for table_id in notice.relatives if table_id in self.tables}
        hints = [self._vacated.pop(subject.name, None) for subject in notice.subjects]
        shards = {i for subject in notice.subjects for name in self._merged(subject.name) for i in self._shards[name]}
        family = self.family([*ids, *relatives, *shards])
        first = notice.kind is NoticeKind.COPY_BEGUN and not notice.targets
        if channel is None:
            pins = [self._pin(subject.name) for subject in notice.subjects]
            goes_live = notice.kind is NoticeKind.COPY_DONE or not (first or self.tables.keys() >= set(ids))
            wishes = [*pins, self.pinned(family), LIVE_CHANNEL if self._whole and goes_live else None]
            channel = self._choose(family, [*wishes, *(hints if len(family) == 1 else ())])
        for table_id in ids:
            placed = self.tables.setdefault(table_id, Placed(channel, copying=first))
            placed.copying &= notice.kind is not NoticeKind.COPY_DONE
        self.changed.update(ids)
        moves = self.move(family, channel)
        self._note(notice, relatives)
        return channel, moves

    def take_all_for_live(self) -> None:
        for table_id, placed in self.tables.items():
            if placed.copying:
                placed.copying = False
                self.changed.add(table_id)

    def move(self, table_ids: Iterable[int], channel: int) -> Moves:
        moves = {i: (self.tables[i].channel, channel) for i in sorted(table_ids) if self.tables[i].channel != channel}
        for table_id in moves:
            self.tables[table_id].channel = channel
        self.changed.update(moves)
        return moves

    def family(self, ids: Iterable[int]) -> set[int]:
        family = set(ids)
        waiting, seen = list(family), set[Hashable]()
        while waiting:
            if placed := self.tables.get(waiting.pop()):
                merged = set(self._merged(placed.name) if placed.name else ()) - seen
                seen |= merged
                near = placed.relatives.union(*(self._shards[name] for name in merged))
                waiting += (found := {other for other in near - family if other in self.tables})
                family |= found
        return family

    def families(self) -> Iterator[set[int]]:
        seen: set[int] = set()
        for table_id in list(self.tables):
            if table_id not in seen:
                seen |= (family := self.family([table_id]))
                yield family

    def pinned(self, family: Iterable[int]) -> int | None:
        """Return the channel that the family is pinned to. If its members' pins disagree, the lowest counts."""
        members = [self.tables[table_id] for table_id in family if table_id in self.tables]
        pins = (pin for placed in members if placed.name and (pin := self._pin(placed.name)) is not None)
        is_live = self._whole and not all(placed.copying for placed in members)
        return min(pins, default=LIVE_CHANNEL if is_live else None)

    def tidy(self) -> Moves:
        """Bring each family together, to its pin, and out of channels that are no longer used."""
        moves: Moves = {}
        for family in self.families():
            moves |= self.move(family, self._choose(family, [self.pinned(family)]))
        return moves

    def _choose(self, family: set[int], wishes: list[int | None]) -> int:
        present = Counter(self.tables[table_id].channel for table_id in sorted(family) if table_id in self.tables)
        candidates = [*wishes, *(channel for channel, _ in present.most_common())]
        usable = [channel for channel in candidates if channel is not None and channel in self.channels]
        return usable[0] if usable else self._lightest()

    def _lightest(self) -> int:
        """Return the channel with the least load.

        An idle table counts a little, so a new pipeline spreads its tables.
        """
        least = 1 + sum(self.load.values()) / max(len(self.tables), 1) / 4
        weights: defaultdict[int, float] = defaultdict(float)
        for table_id, placed in self.tables.items():
            weights[placed.channel] += least + self.load.get(table_id, 0)
        return min(self.open_channels, key=weights.__getitem__)

    def _name(self, table_id: int, name: TableName | None) -> None:
        placed = self.tables[table_id]
        for merged in self._merged(placed.name) if placed.name else ():
            self._shards[merged].discard(table_id)
        placed.name = name
        for merged in self._merged(name) if name else ():
            self._shards[merged].add(table_id)

    def _note(self, notice: Notice, relatives: set[int]) -> None:
        gone = notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED)
        for subject in notice.subjects:
            placed = self.tables[subject.table_id]
            if placed.name and (gone or placed.name != subject.name):
                self._vacated[placed.name] = placed.channel
            self._name(subject.table_id, None if gone else subject.name)
            placed.version = subject.version
            if gone:
                del self.tables[subject.table_id]
            elif notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.ALTERED):
                placed.follows = notice.follows
                for other in (placed.relatives ^ relatives) & self.tables.keys():
                    self.tables[other].relatives ^= {subject.table_id}
                    self.changed.add(other)
                placed.relatives = set(relatives)
        for subject in () if gone else notice.subjects:
            self._vacated.pop(subject.name, None)
        while len(self._vacated) > MOST_NAMES:
            del self._vacated[next(iter(self._vacated))]
