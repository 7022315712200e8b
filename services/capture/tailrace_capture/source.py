"""What capture and the commands ask of a source. Sources are found through the entry points `tailrace.sources`.

A `Source` stands for the `source` section of a pipeline file, and making one connects to nothing. Its `open` returns
a `Log`, which capture's loop reads. Marks, rules, copies, status and recovery are the loop's business.

Every failure is one of `tailrace.errors`, free of row values. After one, capture opens the log again from its
checkpoint, so a source needs no recovery of its own.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

from tailrace.errors import TailraceError
from tailrace.net.urls import Address
from tailrace_capture.state.checkpoint import Progress

if TYPE_CHECKING:
    from tailrace.compare.readers import SourceReader
    from tailrace.config.pipeline import Pipeline
    from tailrace.findings import Finding
    from tailrace.model.position import LogPosition
    from tailrace.model.table import Table, TableName
    from tailrace.runtime.reports import RetainedLog, TableReport, Trouble
    from tailrace.runtime.status_store import StatusStore
    from tailrace.topics.requests import Request
    from tailrace_capture.cascading.cascade_rows import CascadeRows
    from tailrace_capture.copying.pool import Inbox
    from tailrace_capture.copying.throttle import Throttle
    from tailrace_capture.dialect import Dialect
    from tailrace_capture.publish.publisher import Publisher
    from tailrace_capture.rules.rulebook import Rulebook
    from tailrace_capture.state.checkpoint import Tracked
    from tailrace_capture.state.inventory import Inventory
    from tailrace_capture.state.startup import Startup
    from tailrace_capture.tables.tracker import TableTracker

FEED = "feed"  # the entry point for a `source` that has a `format` in place of a URL

End = TypeVar("End")  # a position in the log, in whatever form its source likes


@dataclass(frozen=True)
class Parts:
    """What the loop has built for a log to use. Only the loop's thread may touch them, except for the inbox."""

    pipeline: Pipeline  # as it is in effect
    tables: TableTracker
    rulebook: Rulebook
    publisher: Publisher
    throttle: Throttle
    inbox: Inbox
    status_store: StatusStore
    cascade_rows: CascadeRows | None = None


class LogWatcher(ABC, Generic[End]):
    """Looks at the source from another thread than the loop's, on a connection of its own."""

    @abstractmethod
    def end(self) -> End | None:
        """Return a place that covers all that the source has committed by now, or None if that is not known yet."""

    def sample(self) -> None:
        """Measure the lag, and notice if the log has been replaced. It is called about once a second."""

    def retention(self) -> int | None:
        """Return for how many seconds the source keeps its log, or None if it never purges it or does not say."""
        return None

    def retained(self) -> RetainedLog | None:
        """Return how much log the source keeps only for this pipeline, if it keeps any."""
        return None

    def close(self) -> None:
        pass


class Log(ABC, Generic[End]):
    """A source's log, open at the checkpoint. The loop calls `read` and `tend` in turn, and publishes between them."""

    progress: Progress
    """Where the log resumes. Keep `position` at the end of the last whole transaction given to the publisher."""

    dialect: Dialect

    servers: Sequence[str] = ()
    """The fingerprints of the server that is read, and then of its standbys."""

    @abstractmethod
    def start(self, parts: Parts) -> None:
        """Begin to read. It is called once, before any other method."""

    @abstractmethod
    def read(self) -> None:
        """Wait until changes come or a mark is due, and turn what has come into events and changes of tables."""

    @abstractmethod
    def tend(self) -> None:
        """Do one step of the work beside the log, such as copies and reading definitions."""

    @abstractmethod
    def obey(self, request: Request) -> None:
        """Act on a request to copy, repair, resume, or list the tables again."""

    @abstractmethod
    def watcher(self) -> LogWatcher[End]: ...

    @abstractmethod
    def has_reached(self, end: End) -> bool: ...

    @abstractmethod
    def is_checked(self, seq: int) -> bool:
        """Whether all tables are known, and all that was predicted up to that seq has been compared with the source."""

    @abstractmethod
    def describe(self, tracked: Tracked) -> TableReport: ...

    @property
    @abstractmethod
    def lag(self) -> float:
        """The seconds by which it is behind the source. Any thread may ask."""

    @property
    def trouble(self) -> Trouble | None:
        """What `status` should say of capture, although it goes on. Any thread may ask."""
        return None

    def prepare_mark(self) -> None:
        """Add the source's own entries to the checkpoint. It is called before each Kafka transaction."""

    def acknowledge(self) -> None:
        """Let the source discard its log before `progress.position`. It is called after each Kafka transaction."""


@dataclass(frozen=True)
class Checked:
    findings: list[Finding]
    tables: list[Table]  # the selected ones
    shaped: Mapping[str, list[Table]]  # by target, under the names and definitions that it gets
    fingerprints: set[str] = field(default_factory=set)
    script: str = ""  # what an administrator runs to set the source up
    needs_script: bool = False  # some finding asks for that


class Server(NamedTuple):
    fingerprint: str
    has_any_of: Callable[[str], bool]  # takes the `gtids` of a checkpoint


class Volume(NamedTuple):
    rows: int
    table_bytes: int
    log_rate: float  # in bytes a second, of every table, selected or not
    notes: Sequence[Finding] = ()


class Source(ABC):
    progress_type: ClassVar[type[Progress]] = Progress
    """A subclass adds the source's own fields to the checkpoint."""

    reloads_settings: ClassVar[bool] = False
    """Whether each new attempt reads the pipeline file again, as it must if remedies name settings of the source."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    @abstractmethod
    def check(self, *, first: bool) -> Checked:
        """Find what would stop capture, without changing anything. `first` says that the pipeline has yet to run."""

    @abstractmethod
    def open(self, startup: Startup, resources: ExitStack) -> Log[Any]:
        """Resume from the checkpoint, or start anew. `resources` is closed when the attempt ends."""

    @abstractmethod
    def verifier(self) -> SourceReader:
        """Return what `verify` reads the source's rows with."""

    # The remaining methods are optional.

    @classmethod
    def survey(cls, address: Address) -> tuple[list[TableName], str]:
        """For `init`: return the tables of the URL that the user can see, and the server's fingerprint."""
        raise TailraceError("source", f"init cannot list the tables of {address}", "write the pipeline file by hand")

    def servers(self) -> list[Server]:
        """Return those of its servers that answer. If none does, raise the first one's error."""
        return []

    def volume(self, names: Collection[TableName]) -> Volume | None:
        """Estimate the size of these tables and the growth of the log."""
        return None

    def writer_entries(self, prefixes: Collection[str]) -> list[dict[str, str]]:
        """If the source is the target of other pipelines, return each one's stored entries with these key prefixes."""
        return []

    def position(self) -> LogPosition | None:
        """For `promote`: return the end of the log."""
        return None

    def keep_log(self) -> str:
        """For a way back: make the source keep its log from here on, and return this place for `source.start`."""
        return str(self.position())

    def writes(self) -> object:
        """For `promote`: return something that changes when rows are written, and stays the same otherwise."""
        return self.position()

    def retained(self) -> RetainedLog | None:
        """For `status`, while capture cannot say: return how much log the source keeps only for this pipeline."""
        return None

    def possessions(self) -> str:
        """For `destroy`: name what the pipeline keeps in the source, without connecting to it."""
        return ""

    def release(self, pipeline_id: str) -> None:  # noqa: B027 - most sources keep nothing
        """For `destroy`: remove all of that."""

    def inventory(self, patterns: list[str]) -> Inventory | None:
        """For `promote`: return what the source has besides rows."""
        return None

    def offsets_at(self, place: str) -> dict[str, int]:
        """For `recopy --from`: return the offsets that a place in a feed comes to."""
        raise TailraceError(
            "source", "--from names a place in a feed", "leave out --from, and the table is read from the source again"
        )


def source_of(pipeline: Pipeline) -> Source:
    return source_type(FEED if pipeline.source.format else Address.parse(pipeline.source.url).scheme)(pipeline)


@cache
def source_type(scheme: str) -> type[Source]:
    known = {point.name: point for point in entry_points(group="tailrace.sources")}
    if scheme not in known:
        schemes = " or ".join(f"{name}://" for name in sorted(known) if name != FEED)
        raise TailraceError("pipeline file", f"there is no source for {scheme}:// URLs", f"use {schemes}")
    found: type[Source] = known[scheme].load()
    return found
