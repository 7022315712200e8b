"""The entries that a writer keeps in its target."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from tailrace.model.table import TableName
from tailrace.runtime.reports import Trouble
from tailrace.shaping.retyping import StoredAs
from tailrace.wire.marks import Mark
from tailrace_writers.api.abilities import Outline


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
    """A place in a channel.

    Everything up to `seq` is applied, and `seq` lies at the end of a mark or among its notices.
    """

    pipeline: str
    channel: int
    offset: int | None = 0  # that mark's offset in the channel; None if it must be found by its time
    mark_id: int = 0
    number: int = 0
    time: int = 0
    seq: int = 0
    awaiting: dict[int, int] = field(default_factory=dict)  # tables that need a copy begun after a mark
    held: dict[int, Held] = field(default_factory=dict)
    entered: int = 0  # the last mark whose barrier the channel has reached
    began: int = 0  # the time from which a target that was added later reads
    rewound: int = 0  # a replay rereads the channel up to this seq, and only for the tables that have records

    def relation(self, mark: Mark) -> Relation:
        """Return how the mark relates to this position.

        Ids decide, since numbers and offsets recur when a broker loses its tail.
        """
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
    secret: str = ""  # a digest of the secret that its hashes are made with
    origin: str | None = None  # for a shard, the value that tells its rows from other shards'
    adapted: tuple[tuple[int, StoredAs], ...] = ()  # the columns that an adopted table has in its own way, by id
    unindexed: bool = field(default=False, compare=False)  # its deferrable indexes are owed until its copy ends

    @property
    def contents(self) -> tuple[object, ...]:
        """Return what the pipeline file and the source decide."""
        return self.version, self.rule, self.secret, self.origin

    @property
    def merged(self) -> bool:
        """Whether other shards write to this table too. They do not write to a shard's shadow."""
        return self.origin is not None and not self.name.table.startswith("_tailrace")


@dataclass(frozen=True)
class Known:
    """A table in the target as we last saw it, which tells it from one that was recreated from a dump."""

    birth: str
    state: str  # the birth of the state table
    progress: tuple[int, int, int]  # the progress of its stamp
    outline: Outline = field(default_factory=Outline)
    young: bool = False


@dataclass(frozen=True)
class TableRecord:
    id: int
    name: TableName  # in the source
    channel: int
    known: int = 0  # its latest version, whether or not this target wants it
    table: Physical | None = None
    shadow: Physical | None = None
    named_at: int = 0  # the seq at which it took its name
    copy: int = 0  # the copy under way, which fills the shadow if there is one
    copy_mark: int = 0
    snapshot: bool = False
    copied_since: int = 0  # the mark that began its last finished copy
    aside: Position | None = None
    seq: int = 0  # the table is applied up to here, even if its channel is not
    # The copies that it still needs from the time when it had stepped aside.
    awaiting: dict[int, int] = field(default_factory=dict)
    baseline: int = 0  # the copy that a replay rebuilds it from, whichever target that copy was for
    incarnations: dict[str, Known] = field(default_factory=dict)  # for its table and its shadow, by name
    restored: bool = False  # its table was lost or replaced, and no copy has ended since
    misfit: str = ""  # how a user has changed its table's definition. The table gets no rows until a copy has ended.
    lost: Physical | None = None  # the table that it had, which may still have deleted rows to keep, until a copy ends
    # With soft deletes: what the top-level rules hid in the copy that filled its table, and in the latest one.
    hiding: dict[str, str] = field(default_factory=dict)
    copy_hiding: dict[str, str] = field(default_factory=dict)

    @property
    def physicals(self) -> list[Physical]:
        return [physical for physical in (self.table, self.shadow) if physical]

    @property
    def writable(self) -> list[Physical]:
        return [physical for physical in self.physicals if not (self.misfit and physical == self.table)]


@dataclass(frozen=True)
class Trash:
    name: TableName
    time: int


@dataclass(frozen=True)
class Letter:
    """A key whose latest change the target has refused. The event is in the letters topic."""

    table_id: int
    id: str  # a digest of the key
    seq: int
    mark: int
    time: int
    cause: str
    row: str  # the key, as shown to people
    place: str  # the change's position in the source
    physical: Physical
    key: str = ""  # the key as a repair request encodes it, or "" if it cannot
    offset: int | None = None  # in the topic; None if the event is too large for it
    state: Literal["open", "retry", "asked", "dropped"] = "open"


Entry = Position | TableRecord | Trash | Letter
Changes = dict[str, Entry | None]


KINDS: dict[str, type[Entry]] = {"channel": Position, "table": TableRecord, "trash": Trash, "letter": Letter}


def channel_key(channel: int) -> str:
    return f"channel/{channel}"


def letter_key(table_id: int, letter_id: str = "") -> str:
    return f"letter/{table_id}/{letter_id}"


def table_key(table_id: int) -> str:
    return f"table/{table_id}"
