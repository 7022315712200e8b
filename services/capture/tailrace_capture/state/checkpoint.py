"""What capture stores with every mark, in the same Kafka transaction."""

from dataclasses import dataclass, field, replace

from tailrace.model.position import LogPosition
from tailrace.model.table import Table, TableName
from tailrace.runtime import chance
from tailrace.wire import versioned_json
from tailrace.wire.marks import BASELINE
from tailrace_capture.rules.provenance import Provenance


@dataclass
class Progress:
    """How far capture has published. A source may add fields of its own in a subclass."""

    pipeline: str
    server: str
    position: LogPosition  # between transactions; all before it is published
    gtids: str = ""
    commit_time: int = 0
    mark_id: int = 0
    mark_number: int = 0
    mark_time: int = 0
    seq: int = 0
    unfinished: bool = False  # the last marks are provisional
    last_table_id: int = 0
    last_copy_id: int = 0
    requests: int = 0
    lost: str = ""  # why the pipeline must begin again
    listed: list[str] = field(default_factory=list)  # the patterns by which the tables were last listed
    row_index: str = ""  # names the commit of the index of child rows that matches this position


@dataclass
class Want:
    """A copy that has yet to begin."""

    reason: str
    targets: list[str] = field(default_factory=list)  # empty for all targets
    urgent: bool = True  # if not, it waits for a while after the previous copy


@dataclass
class Copy:
    id: int
    reason: str
    targets: list[str] = field(default_factory=list)
    snapshot: bool = False
    cursor: list[str] | None = None  # the key, as SQL literals, up to which all is published
    rows: int = 0
    kept: bool = False  # no rows are read: the targets have them from before the pipeline
    began: int = 0  # in milliseconds


def is_baseline(work: Want | Copy) -> bool:
    return work.targets == [BASELINE]


@dataclass(eq=False)
class Tracked:
    """A selected table, or an ancestor whose cascades reach one."""

    id: int
    name: TableName
    selected: bool = True
    version: int = 0
    defined: bool = False  # that version is right at the stream's position
    announced: bool = False  # targets know of it
    flowing: bool = False  # its events are published
    wanted: Want | None = None
    copy: Copy | None = None
    copies_begun: int = 0
    copies_done: int = 0  # the ordinal of the last one that finished
    copied_at: dict[str, int] = field(default_factory=dict)  # the mark that began the last copy, by target ("": all)
    pending: dict[str, int] = field(default_factory=dict)  # keys to read again, in hex, and the seq when each came up
    unchecked: bool = False  # the definition was predicted from DDL, and is yet to be compared with the source's
    engine_assumed: bool = False  # that DDL created the table, in a session whose default engine is not logged
    erratic: bool = False  # InnoDB may no longer carry out the cascades to or from it
    rule: str = ""  # the rule that its latest version is published by
    hidden: set[int] = field(default_factory=set)  # the columns that rules have kept out of Kafka
    baselines: list[tuple[int, int]] = field(default_factory=list)  # when copies with all its rows began and ended
    provenance: Provenance | None = None

    def without_keys(self) -> "Tracked":
        """Return the form that is stored if a rule masks the table's key. After a crash the table is read again."""
        wanted = Want("it was interrupted") if self.pending else self.wanted
        return replace(self, copy=self.copy and replace(self.copy, cursor=None), pending={}, wanted=wanted)

    def spoilt_by(self, old: Table, new: Table) -> str:
        """Return why the table must be copied anew after this change of definition, or "".

        A copy's cursor and the keys to read again depend on the key's definition, and outdated rows may violate a new
        unique key.
        """
        same_key = [(c.id, c.type) for c in old.key_columns] == [(c.id, c.type) for c in new.key_columns]
        if self.copy and (self.copy.snapshot or not same_key or _parts(old) != _parts(new)):
            return self.copy.reason
        if self.pending and (not same_key or not _unique(new) <= _unique(old)):
            return "its keys changed while rows were waiting to be read again"
        return self.wanted.reason if self.wanted and not self.wanted.targets else ""

    @property
    def owed(self) -> Copy | Want | None:
        """The copy that some target is waiting for."""
        return next((work for work in (self.copy, self.wanted) if work and not is_baseline(work)), None)

    @property
    def whole(self) -> bool:
        """Whether the targets have all of its rows as they are at the stream's position."""
        catching_up = (self.copy and not self.copy.targets) or (self.wanted and not self.wanted.targets)
        return self.flowing and not catching_up and not self.pending


def _parts(table: Table) -> object:
    return table.key_index and (table.key_index.parts, table.key_index.invisible)


def _unique(table: Table) -> set[object]:
    return {index.parts for index in table.indexes if index.unique}


@dataclass
class Checkpoint:
    progress: Progress
    tables: list[Tracked] = field(default_factory=list)

    @classmethod
    def load(cls, entries: dict[str, bytes], progress: type[Progress] = Progress) -> "Checkpoint | None":
        if PROGRESS not in entries:
            return None
        tables = [versioned_json.load(Tracked, text) for key, text in entries.items() if key.startswith("table/")]
        return cls(versioned_json.load(progress, entries[PROGRESS]), sorted(tables, key=lambda table: table.id))


PROGRESS = "progress"


def new_pipeline_id() -> str:
    """Names and offsets can come round again, so each life of a pipeline has a random id."""
    return f"{chance.randbits(64):016x}"


def table_key(table_id: int) -> str:
    return f"table/{table_id}"
