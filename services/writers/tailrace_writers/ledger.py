"""What a writer keeps in its target. It commits with the rows, and outranks Redis."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tailrace import stored
from tailrace.crash_points import Point, reach
from tailrace.errors import Blocked, Fenced, Unavailable
from tailrace.marks import Mark
from tailrace.table import TableName
from tailrace_writers.target import Target


class Relation(Enum):
    EARLIER = auto()
    SAME = auto()
    NEXT = auto()
    GAP = auto()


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

    def relation(self, mark: Mark) -> Relation:
        """By ids, since numbers and offsets can come round again when a broker loses its tail."""
        if mark.id == self.mark_id:
            return Relation.SAME
        if mark.previous == self.mark_id:
            return Relation.NEXT
        return Relation.EARLIER if mark.number < self.number and mark.time <= self.time else Relation.GAP


class Physical(NamedTuple):
    name: TableName
    version: int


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

_KINDS: dict[str, type[Entry]] = {"channel": Position, "table": TableRecord, "trash": Trash}


def channel_key(channel: int) -> str:
    return f"channel/{channel}"


def table_key(table_id: int) -> str:
    return f"table/{table_id}"


class Ledger:
    """The committed entries, shared by a writer's lanes. Each entry is changed by one lane at a time."""

    def __init__(self, target: Target) -> None:
        self.channels: dict[int, Position] = {}
        self.tables: dict[int, TableRecord] = {}
        self.trash: dict[str, Trash] = {}
        self.revision = 0  # rises with any change but a channel's plain progress
        self._revisions: dict[str, int] = {}
        self._lock = threading.Lock()
        for key, (revision, body) in target.load().items():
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

    def proof(self, key: str) -> "Proof":
        return Proof(key, self._revisions[key])

    def awaited(self) -> dict[int, int]:
        """The tables that need a copy, and the mark after which it must begin."""
        records = list(self.tables.values())
        asides = [record.aside for record in records if record.aside]
        latest: dict[int, int] = {}
        for holder in [*self.channels.values(), *records, *asides]:
            for table_id, number in self.unmet(holder.awaiting).items():  # type: ignore[attr-defined]
                latest[table_id] = max(number, latest.get(table_id, 0))
        return latest

    def unmet(self, awaiting: dict[int, int]) -> dict[int, int]:
        return {
            table_id: number
            for table_id, number in awaiting.items()
            if (record := self.tables.get(table_id)) and record.copied_since <= number
        }

    def _note(self, key: str, entry: Entry | None, revision: int) -> None:
        if entry is None:
            del self._revisions[key]
            self.trash.pop(key, None)
            if key.startswith("table/"):
                del self.tables[int(key.removeprefix("table/"))]
        else:
            self._revisions[key] = revision
        match entry:
            case Position():
                earlier, self.channels[entry.channel] = self.channels.get(entry.channel), entry
                if earlier and earlier.awaiting == entry.awaiting:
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
