"""What each service says of itself, in Redis. A report is written after the facts in it, and decides nothing stored."""

from dataclasses import dataclass, field
from typing import Literal

from tailrace.errors import TailraceError
from tailrace.table import TableName

TableState = Literal["copying", "live", "stale", "held"]

SILENT_AFTER = 6.0  # seconds without a report, after which a service counts as down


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
    copies: int = 0  # how many it has had
    key: str = ""
    copied_rows: int = 0
    estimated_rows: int = 0
    copy_rate: int = 0
    # A writer's:
    whole: bool = False  # it has all that its channel has passed, even if a new copy is under way
    aside: bool = False


@dataclass(frozen=True)
class ChannelReport:
    mark: int = 0  # the number of the last mark that it has passed
    time: int = 0  # that mark's
    stored: int = 0  # the number of the last one stored in the target
    offset: int = 0
    seq: int = 0
    schema_change: str = ""  # the one under way


@dataclass
class ServiceReport:
    pipeline: str = ""
    at: float = 0.0
    host: str = ""
    pid: int = 0
    trouble: Trouble | None = None
    mark: int = 0
    rows: int = 0  # since the process started
    rate: int = 0
    requests: int = 0  # the offset up to which they have been acted on
    # Capture's:
    listed: bool = False
    position: str = ""
    lag: float = 0.0
    recent_marks: list[tuple[int, int]] = field(default_factory=list)  # number, and the source's time that it reaches
    # A writer's:
    channels: list[ChannelReport] = field(default_factory=list)


def writer_service(target: str) -> str:
    return f"writer:{target}"
