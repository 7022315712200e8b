"""The public interface for writers. docs/guides/writing-a-writer.md walks through it."""

from tailrace.compare.readers import TargetReader
from tailrace.config.scopes import Scope, anywhere
from tailrace.errors import Blocked, Fenced, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace.model.table import Column, Kind, Table, TableName, Type
from tailrace.sections import Section as Options
from tailrace.wire.events import Op
from tailrace.wire.values import RawText, parse_time, time_text
from tailrace_writers.api.abilities import (
    Adopting,
    BatchFailed,
    Bounded,
    Cascading,
    Clearing,
    Fencing,
    Incarnation,
    Merging,
    Outline,
    Pipelining,
    Promotable,
    Restorable,
    StampedTables,
    Stamping,
    Transactional,
    TwoPhase,
    UsesTableOptions,
    Verifiable,
)
from tailrace_writers.api.additions import Addition, Handover
from tailrace_writers.api.changes import Changes, Drift, Event, Events, Notice, Progress, Rows
from tailrace_writers.api.soft_deletes import Marking, Predecessor
from tailrace_writers.api.spelling import (
    Convert,
    ZeroDates,
    as_json,
    fill_of,
    from_json,
    irregular_for,
    refuse_irregular,
)
from tailrace_writers.api.standby import Standby
from tailrace_writers.api.store import Entry, Intents, Store, Stored
from tailrace_writers.api.writer import HistoryWriter, Writer
from tailrace_writers.kernel.codecs import UNCHANGED
from tailrace_writers.kernel.fold import Batch

__all__ = [
    "UNCHANGED",
    "Addition",
    "Adopting",
    "Batch",
    "BatchFailed",
    "Blocked",
    "Bounded",
    "Cascading",
    "Changes",
    "Clearing",
    "Column",
    "Convert",
    "Drift",
    "Entry",
    "Event",
    "Events",
    "Fenced",
    "Fencing",
    "Handover",
    "HistoryWriter",
    "Incarnation",
    "Intents",
    "Kind",
    "Marking",
    "Merging",
    "Missing",
    "Notice",
    "Op",
    "Options",
    "Outline",
    "Pipelining",
    "Predecessor",
    "Progress",
    "Promotable",
    "RawText",
    "Refused",
    "RefusedRow",
    "Restorable",
    "Rows",
    "Scope",
    "StampedTables",
    "Stamping",
    "Standby",
    "Store",
    "Stored",
    "Table",
    "TableName",
    "TailraceError",
    "TargetReader",
    "Transactional",
    "TwoPhase",
    "Type",
    "Unavailable",
    "UsesTableOptions",
    "Verifiable",
    "Writer",
    "ZeroDates",
    "anywhere",
    "as_json",
    "fill_of",
    "from_json",
    "irregular_for",
    "parse_time",
    "refuse_irregular",
    "time_text",
]  # fmt: skip
