"""The reports that services keep in Redis. A report is written after the facts in it, and decides nothing stored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tailrace.errors import TailraceError
from tailrace.model.table import Table, TableName
from tailrace.runtime import clock
from tailrace.runtime.proofs import Doubt

TableState = Literal["copying", "live", "incomplete", "differs", "stale", "held"]

SCRUB = "scrub"  # the service's name
PAUSED = "paused"  # the start of the cause that a paused writer reports
CREATED = "created"  # the kind of a schema change that no notice has
LIST_LETTERS = "tailrace dead-letters FILE list --target TARGET --table TABLE"
SILENT_AFTER = 6.0  # seconds without a report, after which a service counts as down


def rank(state: TableState) -> int:
    """Return the state's rank. Higher is worse."""
    return ("live", "incomplete", "stale", "differs", "copying", "held").index(state)


@dataclass(frozen=True)
class Trouble:
    cause: str
    remedy: str = ""

    @classmethod
    def of(cls, error: TailraceError) -> "Trouble":
        return cls(error.cause, error.remedy)


@dataclass(frozen=True)
class TableReport:
    name: TableName
    state: TableState
    why: str = ""
    remedy: str = ""
    version: int = 0
    copies: int = 0  # how many times it has been copied
    key: str = ""
    copied_rows: int = 0
    estimated_rows: int = 0
    copy_rate: int = 0
    baselines: tuple[tuple[int, int], ...] = ()  # when its latest whole copies began and ended, in milliseconds
    rereading: bool = False  # it is stale only because capture is reading some of its rows again
    channel: str = ""  # only the router reports this
    # A writer's:
    whole: bool = False  # it has all that its channel has passed, even if a new copy is under way
    aside: bool = False
    aside_since: int = 0  # the time of the mark that it has come to
    letters: int = 0
    dropped_letters: int = 0
    refusal: str = ""  # why the target refused the last of those
    copied_since: int = 0  # the mark that began its last finished copy
    doubts: tuple[Doubt, ...] = ()  # they are no part of `state`, which says only how far the stream has come


@dataclass(frozen=True)
class Description:
    table: Table | None = None  # as a target has it; a column that the target fills by itself counts as generated


@dataclass(frozen=True)
class SchemaChange:
    """A schema change, as the console lists it. The schema history has the definitions."""

    time: int  # in milliseconds
    kind: str
    name: TableName
    table_id: int
    version: int
    previous: int = 0


@dataclass(frozen=True)
class RetainedLog:
    """The WAL that the pipeline's slot keeps on the source's disk, in bytes."""

    size: int
    room: int | None = None  # how much more the source will keep; None: without limit


@dataclass(frozen=True)
class Retention:
    binlog: int | None = None  # seconds; None: without end, or unknown
    topics: int | None = None
    reach: int = 0  # the time, in milliseconds, before which messages have expired
    wal: RetainedLog | None = None


@dataclass(frozen=True)
class ChannelReport:
    channel: int
    mark: int = 0  # the number of the last mark that it has passed
    time: int = 0  # that mark's time
    stored: int = 0  # the number of the last one stored in the target
    offset: int = 0
    seq: int = 0
    schema_change: str = ""  # the one under way


@dataclass(frozen=True)
class ScrubReport:
    repairs: bool = False  # whether it repairs what differs
    due: int = 0  # the tables, counted once for each target, that wait to be compared or are being compared
    overdue: int = 0  # those that have not been compared within `scrub.every`
    delay: Trouble | None = None  # why some are overdue
    waiting: dict[str, str] = field(default_factory=dict)  # the targets that it leaves alone for now, and why
    unverifiable: dict[str, str] = field(default_factory=dict)  # the targets that it can never compare, and why


@dataclass
class ServiceReport:
    pipeline: str = ""
    at: float = 0.0
    host: str = ""
    pid: int = 0
    processes: int = 1
    plan: int = 0  # the version of the plan that it uses
    trouble: Trouble | None = None
    mark: int = 0
    rows: int = 0  # since the process started
    rate: int = 0
    requests: int = 0  # the offset up to which requests have been acted on
    read_to: int = 0  # the time up to which it has read its input, in milliseconds; kept during trouble
    retention: Retention = Retention()  # only capture reports this; kept during trouble
    stored: int = 0  # the last mark that all of a writer's channels have stored; kept during trouble
    # It changes when capture reads another server, or when a target has gone back. It is kept during trouble.
    epoch: str = ""
    scrub: ScrubReport | None = None
    # Capture's:
    position: str = ""
    secret: str = ""  # a digest of the mask_secret that it hashes with
    lag: float = 0.0
    recent_marks: list[tuple[int, int]] = field(default_factory=list)  # number, and the source's time that it reaches
    # The router's, since it began:
    transactions: int = 0
    spanning: int = 0  # of those transactions, the ones that went to more than one channel
    together: list[list[str]] = field(default_factory=list)  # tables that such transactions change
    # A writer's:
    channels: list[ChannelReport] = field(default_factory=list)
    drift: dict[int, int] = field(default_factory=dict)  # by table, since the process started
    drifted_at: dict[int, float] = field(default_factory=dict)  # by table: when that count last rose
    # While the service is not working: its last report from when it was. It is for showing, and not for deciding.
    last_working: "ServiceReport | None" = None

    @property
    def facts(self) -> "ServiceReport":
        """Return the latest report that says how far the service has come, however old it is."""
        return self.last_working or self

    @property
    def silent(self) -> bool:
        return clock.time() - self.at > SILENT_AFTER

    @property
    def paused(self) -> bool:
        return self.trouble is not None and self.trouble.cause.startswith(PAUSED) and not self.channels

    def joined(self, others: Sequence["ServiceReport | None"]) -> "ServiceReport":
        """Merge this report with those of a writer's other processes.

        The result has channels only if all agree on who has which.
        """
        if not others:
            return self
        parts = [self, *(other or ServiceReport() for other in others)]
        agreed = all((p.pipeline, p.processes) == (self.pipeline, self.processes) and p.channels for p in parts)
        stopped = [part.last_working for part in parts if part.last_working]
        return replace(
            self,
            last_working=min(stopped, key=lambda each: each.mark, default=None),
            drifted_at=dict(sorted(each for part in parts for each in part.drifted_at.items())),
            trouble=next((part.trouble for part in parts if part.trouble), None),
            channels=sorted((c for part in parts for c in part.channels if agreed), key=lambda each: each.channel),
            at=min(part.at for part in parts),
            read_to=min(part.read_to for part in parts),
            stored=min(part.stored for part in parts),
            epoch=max(part.epoch for part in parts),
            plan=min(part.plan for part in parts),
            mark=min(part.mark for part in parts),
            requests=min(part.requests for part in parts),
            rows=sum(part.rows for part in parts),
            drift=dict(sum((Counter(part.drift) for part in parts), Counter())),
            rate=sum(part.rate for part in parts),
        )


def writer_service(target: str) -> str:
    return f"writer:{target}"
