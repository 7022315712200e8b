"""Decides what each channel gets of a mark: its frames, its steps, and the barrier before them. It does no I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing, spread_obstacle
from tailrace.config.rules import resolve
from tailrace.model.table import Table, TableName
from tailrace.wire.events import wire_of
from tailrace.wire.marks import Mark, NoticeKind
from tailrace.wire.routed import ChannelMark, Frame
from tailrace_router.balance import Balance
from tailrace_router.barriers import around, barrier, then
from tailrace_router.kernel import pack, scatter
from tailrace_router.placement import LIVE_CHANNEL, Moves, Placed, Placement
from tailrace_router.spanning import Spanning

QUEUE_EVENTS = 20_000  # critical changes that are closer than this, and than the time below, share a barrier
QUEUE_MILLISECONDS = 2000

# These can part a table from the pinned one, or from the pinned name, that took it out of the live channel.
_REGROUPING = (NoticeKind.ALTERED, NoticeKind.RENAMED, NoticeKind.DROPPED, NoticeKind.RELEASED)


@dataclass
class Order:
    """What the next barrier depends on. It is stored with the router's position."""

    last: Mark | None = None
    channels: int = 0
    serial: int | None = None  # the one channel that has had changes since the last full barrier
    critical_seq: int = 0  # the last mark with a critical change
    critical_time: int = 0
    spread: list[int] = field(default_factory=list)
    width: int = 0  # the number of channels that spread tables use
    unsettled: bool = False  # a spread table has had a notice, which the other channels have yet to wait for


class Dispatch:
    def __init__(
        self,
        pipeline: Pipeline,
        partitions: int,
        placed: dict[int, Placed],
        order: Order,
        table: Callable[[int, int], Table],
    ) -> None:
        routings = [Routing(pipeline, name) for name in pipeline.targets]

        @cache
        def setting(name: TableName) -> int | str | None:
            return resolve(name, pipeline.rules).channel

        @cache
        def merged(name: TableName) -> list[tuple[int, TableName]]:
            return [
                (n, each.name(name)) for n, each in enumerate(routings) if name in each.wanted and each.merges(name)
            ]

        def pin(name: TableName) -> int | None:
            return channel if isinstance(channel := setting(name), int) else None

        self.order = order
        whole = pipeline.keeps_transactions_whole
        self.placement = Placement(min(pipeline.channels, partitions), placed, pin, merged, whole=whole)
        # If no rule takes a table out of the live channel, that channel keeps the order by itself.
        self._in_order = whole and all(r.channel in (None, LIVE_CHANNEL, "critical") for r in pipeline.rules.values())
        self.spanning = Spanning()
        self.unspread: dict[int, str] = {}  # why a table is not spread although its rule asks for it
        self._setting, self._merged, self._table = setting, merged, table
        self._routings = routings
        self._everyone = range(partitions)
        self._balance = Balance(self.placement)
        self._untidy = True
        self._unwanted: set[int] = set()
        self._followers: set[int] = set()
        self._critical: set[int] = set()
        self._spreadable: set[int] = set()
        for table_id in placed:
            self._classify(table_id)

    def openings(self) -> Iterator[tuple[int, ChannelMark]]:
        """Yield the first mark of each new channel, which repeats the last mark that was routed."""
        assert self.order.last is not None
        for channel in self._everyone[self.order.channels :]:
            yield channel, ChannelMark(replace(self.order.last, finished=True, awaited=True), opens=True)
        self.order.channels = len(self._everyone)

    def route(self, mark: Mark, events: list[bytes]) -> Iterator[tuple[int, Frame | ChannelMark]]:
        order, bare = self.order, replace(mark, spans=[], notices=[])
        frames, skipped = pack(events, self._unwanted, self._followers)
        marks = [ChannelMark(bare, skipped=skipped) for _ in self._everyone]
        last = order.last or replace(bare, seq=0, finished=True)
        if order.last and mark.previous != last.id:  # the marks between may have ended copies
            self.placement.take_all_for_live()
            self._untidy = True
        # A barrier commits, so it waits for a transaction's end, unless a notice has just made every channel commit.
        if mark.seq > last.seq and (last.finished or mark.abandons or order.unsettled):
            moves, full = self._rearrange(mark, frames)
            for channel, step in barrier(last.seq + 1, moves, self._everyone if full else ()):
                marks[channel].barrier.append(step)
        homes = {frame.table_id: self.placement.channel(frame.table_id) for frame in frames}
        for frame in frames:
            self._balance.count(frame.table_id, 0 if frame.table_id in order.spread else frame.events)
            for channel, piece in (
                self._scattered(frame) if frame.table_id in order.spread else [(homes[frame.table_id], frame)]
            ):
                marks[channel].frames += 1
                yield channel, piece
        self.spanning.count(events, {i: home for i, home in homes.items() if not self.placement.tables[i].copying})
        for channel_mark in marks:
            channel_mark.spread = order.spread
        self._announce(mark, marks)
        order.last = replace(bare, gtids="", stale=[])
        yield from enumerate(marks)

    @property
    def to_spread(self) -> set[int]:
        return self._spreadable | self.unspread.keys()

    def describe(self, table_id: int, placed: Placed) -> str:
        if table_id in self.order.spread:
            return "spread"
        if table_id in self.unspread:
            return f"{placed.channel}, not spread: {self.unspread[table_id]}"
        return f"{placed.channel}, critical" if table_id in self._critical else str(placed.channel)

    def _rearrange(self, mark: Mark, frames: list[Frame]) -> tuple[Moves, bool]:
        """Return the moves to make before this mark, and whether every channel must first wait for every other."""
        order, placement = self.order, self.placement
        changed = {f.table_id for f in frames if not f.copy} | {s.table_id for n in mark.notices for s in n.subjects}
        changed &= placement.tables.keys()
        critical = set() if self._in_order else self._critical
        if critical and (changed & critical or not mark.finished):  # what is yet to come may be critical
            order.critical_seq, order.critical_time = mark.seq, mark.time
        queued = mark.seq - order.critical_seq < QUEUE_EVENTS and mark.time - order.critical_time < QUEUE_MILLISECONDS
        was = order.serial, order.spread, order.width, False
        if critical and queued:
            if order.serial is None or order.serial not in placement.channels:
                order.serial = placement.channel(min(critical)) % len(placement.channels)
            moves = placement.move(placement.family(changed) if mark.finished else placement.tables, order.serial)
            order.spread, self._untidy = [], True
        else:
            moves, self._untidy = placement.tidy() if self._untidy else {}, False
            moves = then(moves, self._balance.moves(mark.time))
            order.serial, order.spread = None, sorted(i for i in self._spreadable if not self._has_relatives(i))
        order.width = len(placement.channels) if order.spread else 0
        full, order.unsettled = was != (order.serial, order.spread, order.width, order.unsettled), False
        return moves, full

    def _announce(self, mark: Mark, marks: list[ChannelMark]) -> None:
        order = self.order
        for notice in mark.notices:
            concerned = [*notice.relatives, *(subject.table_id for subject in notice.subjects)]
            others = self._everyone if not set(order.spread).isdisjoint(concerned) else ()
            order.unsettled |= bool(others)
            channel, moves = self.placement.place(notice, order.serial)
            self._untidy |= notice.kind in _REGROUPING and channel != LIVE_CHANNEL
            for to, step in around(notice, channel, moves, others):
                marks[to].steps.append(step)
            for subject in notice.subjects:
                self._classify(subject.table_id)

    def _scattered(self, frame: Frame) -> list[tuple[int, Frame]]:
        table = self._table(frame.table_id, frame.version)
        wires = [wire_of(column.type) for column in table.columns]
        return scatter(frame, wires, [table.positions[column] for column in table.key], self.order.width)

    def _has_relatives(self, table_id: int) -> bool:
        if related := not self.placement.tables[table_id].relatives.isdisjoint(self.placement.tables):
            self.unspread[table_id] = "a foreign key refers to it, and relatives share a channel"
        return related

    def _classify(self, table_id: int) -> None:
        for kind in (self._unwanted, self._followers, self._critical, self._spreadable):
            kind.discard(table_id)
        self.unspread.pop(table_id, None)
        if (placed := self.placement.tables.get(table_id)) is None or placed.name is None:
            return
        if placed.follows:
            self._followers.add(table_id)
        if not any(placed.name in routing.wanted for routing in self._routings):
            self._unwanted.add(table_id)
        elif self._setting(placed.name) == "critical":
            self._critical.add(table_id)
        elif self._setting(placed.name) == "spread":
            shard = "it is a shard of a merged table" if self._merged(placed.name) else ""
            if obstacle := shard or spread_obstacle(self._table(table_id, placed.version)):
                self.unspread[table_id] = obstacle
            else:
                self._spreadable.add(table_id)
