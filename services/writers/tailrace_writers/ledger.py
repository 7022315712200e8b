"""What a writer keeps in its target. It commits with the rows, and outranks Redis."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from tailrace import stored
from tailrace.crash_points import Point, reach
from tailrace.errors import Blocked, Fenced, Unavailable
from tailrace.marks import Mark
from tailrace.reports import Trouble
from tailrace.table import TableName
from tailrace_writers.target import Target


class Relation(Enum):
    EARLIER = auto()
    SAME = auto()
    NEXT = auto()
    GAP = auto()


@dataclass(frozen=True)
class Held:
    """A channel skips a spread table's rows until a copy of it begins after this mark."""

    mark: int
    trouble: Trouble | None  # None once that copy is asked for


@dataclass(frozen=True)
class Position:
    """All up to `seq` is applied. That lies at the end of a mark, or among its notices."""

    pipeline: str
    channel: int
    offset: int | None = 0  # of that mark in the channel; None if it must be found by its time
    mark_id: int = 0
    number: int = 0
    time: int = 0
    seq: int = 0
    awaiting: dict[int, int] = field(default_factory=dict)  # tables that need a copy begun after a mark
    held: dict[int, Held] = field(default_factory=dict)
    entered: int = 0  # the last mark whose barrier it has come to
    began: int = 0  # the time from which a target that was added later reads

    def relation(self, mark: Mark) -> Relation:
        """By ids, since numbers and offsets can come round again when a broker loses its tail."""
        if mark.id == self.mark_id:
            return Relation.SAME
        if not self.mark_id and mark.time < self.time:
            return Relation.EARLIER
        if mark.previous == self.mark_id:
            return Relation.NEXT
        return Relation.EARLIER if mark.number < self.number and mark.time <= self.time else Relation.GAP


@dataclass(frozen=True)
class Physical:
    """A table in the target, and what its rows are made from."""

    name: TableName
    version: int
    rule: str = ""
    secret: str = ""  # a digest of the one that its hashes are made with
    origin: str | None = None  # of a shard: what tells its rows from the others'

    @property
    def contents(self) -> tuple[object, ...]:
        return self.version, self.rule, self.secret, self.origin

    @property
    def merged(self) -> bool:
        """Whether other shards write to it too, as they do not to a shard's shadow."""
        return self.origin is not None and not self.name.table.startswith("_tailrace")


@dataclass(frozen=True)
class TableRecord:
    id: int
    name: TableName  # in the source
    channel: int
    known: int = 0  # its latest version, whether or not this target wants it
    table: Physical | None = None
    shadow: Physical | None = None
    named_at: int = 0  # the seq at which it took its name
    copy: int = 0  # the one under way: into the shadow if there is one
    copy_mark: int = 0
    snapshot: bool = False
    copied_since: int = 0  # the mark that began its last finished copy
    aside: Position | None = None
    seq: int = 0  # it is applied up to here, even if its channel is not
    awaiting: dict[int, int] = field(default_factory=dict)  # what its time aside left over

    @property
    def physicals(self) -> list[Physical]:
        return [physical for physical in (self.table, self.shadow) if physical]


@dataclass(frozen=True)
class Trash:
    name: TableName
    time: int


Entry = Position | TableRecord | Trash
Changes = dict[str, Entry | None]

MERGE_PREFIX = "merge/"  # of the entries that `merges` keeps by itself

_KINDS: dict[str, type[Entry]] = {"channel": Position, "table": TableRecord, "trash": Trash}


def channel_key(channel: int) -> str:
    return f"channel/{channel}"


def table_key(table_id: int) -> str:
    return f"table/{table_id}"


def stored_position(target: Target, channel: int) -> Position | None:
    found = target.load(channel_key(channel)).get(channel_key(channel))
    return stored.load(Position, found.body) if found else None


class Ledger:
    """The committed entries, shared by a writer's lanes. Each entry is changed by one lane at a time.

    Those of other processes are as they were last read.
    """

    def __init__(self, target: Target) -> None:
        self.channels: dict[int, Position] = {}
        self.tables: dict[int, TableRecord] = {}
        self.trash: dict[str, Trash] = {}
        self.revision = 0  # rises with any change but a channel's plain progress
        self._revisions: dict[str, int] = {}
        self._lock = threading.Lock()
        for key, (revision, body) in target.load().items():
            if not key.startswith(MERGE_PREFIX):
                self._note(key, stored.load(_KINDS[key.partition("/")[0]], body), revision)

    def commit(self, target: Target, changes: Mapping[str, Entry | None]) -> None:
        """End the target's open transaction with these. A zombie's revisions are outdated, which fences it."""
        try:
            revisions = {
                key: target.store(key, stored.dump(entry) if entry else None, self._revisions.get(key, 0))
                for key, entry in changes.items()
                if entry or key in self._revisions
            }
            reach(Point.WRITER_BEFORE_COMMIT)
            target.commit()
        except Blocked as blocked:
            raise Unavailable(blocked.side, blocked.cause, blocked.remedy) from None
        reach(Point.WRITER_AFTER_COMMIT)
        with self._lock:
            for key, revision in revisions.items():
                self._note(key, changes[key], revision)

    def refresh(self, target: Target, table_id: int) -> None:
        key = table_key(table_id)
        known, found = self._revisions.get(key), target.load(key).get(key)
        with self._lock:
            if self._revisions.get(key) == known and (found and found.revision) != known:
                self._note(key, stored.load(TableRecord, found.body) if found else None, found.revision if found else 0)

    def proof(self, key: str) -> "Proof":
        return Proof(key, self._revisions[key])

    def awaited(self, channels: Collection[int]) -> dict[int, int]:
        """The tables that these channels need a copy of, and the mark after which it must begin."""
        records = [record for record in list(self.tables.values()) if record.channel in channels]
        asides = [record.aside for record in records if record.aside]
        latest: dict[int, int] = {}
        for holder in [*map(self.channels.__getitem__, channels), *records, *asides]:
            for table_id, number in self.unmet(holder.awaiting).items():  # type: ignore[attr-defined]
                latest[table_id] = max(number, latest.get(table_id, 0))
        return latest

    def pruned(self, position: Position) -> Position:
        """Without what a copy has since made up for."""
        if not (position.awaiting or position.held):
            return position
        missed = self.unmet({table_id: held.mark for table_id, held in position.held.items()})
        return replace(position, awaiting=self.unmet(position.awaiting), held={i: position.held[i] for i in missed})

    def unmet(self, awaiting: dict[int, int]) -> dict[int, int]:
        return {
            table_id: number
            for table_id, number in awaiting.items()
            if (record := self.tables.get(table_id)) and record.copied_since <= number
        }

    def _note(self, key: str, entry: Entry | None, revision: int) -> None:
        if entry is None:
            self._revisions.pop(key, None)
            self.trash.pop(key, None)
            if key.startswith("table/"):
                self.tables.pop(int(key.removeprefix("table/")), None)
        else:
            self._revisions[key] = revision
        match entry:
            case Position():
                earlier, self.channels[entry.channel] = self.channels.get(entry.channel), entry
                if earlier and (earlier.awaiting, earlier.held) == (entry.awaiting, entry.held):
                    return
            case TableRecord():
                self.tables[entry.id] = entry
            case Trash():
                self.trash[key] = entry
        self.revision += 1


class Proof(NamedTuple):
    """That a lane's position is still the one that it stored."""

    key: str
    revision: int

    def check(self, target: Target) -> None:
        found = target.load(self.key).get(self.key)
        if found is None or found.revision != self.revision:
            raise Fenced("target", "another writer has taken over")
