"""What `promote` asks of a SQL target: to plan what its tables lack, and to carry that out in three phases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol

from tailrace.model.objects import SourceObject
from tailrace.model.table import Table, TableName

if TYPE_CHECKING:  # it imports this module
    from tailrace_writers.api.guards import Guard

Phase = Literal["before", "during", "after"]  # the pause in the application's writes


@dataclass(frozen=True)
class WantedTable:
    """A table of the target, with all that its source table has. Columns match by id."""

    name: TableName  # in the target
    source: Table
    target: Table
    objects: Sequence[SourceObject] = ()
    hidden: frozenset[int] = frozenset()  # the columns that a rule masks or leaves out
    merged: bool = False


@dataclass(frozen=True)
class Wanted:
    """The database that the application expects."""

    tables: Sequence[WantedTable]
    objects: Sequence[SourceObject]  # those that belong to a schema, such as views
    name_of: Callable[[TableName], TableName]  # gives such an object its name in the target
    current: bool = True  # the counters were read from the source just now
    set_aside: Sequence["Guard"] = ()  # the guards that the writer puts back


@dataclass(frozen=True)
class Statements:
    """The SQL that makes one thing. Whatever reads or copies a table's rows comes before or after the pause."""

    before: Sequence[str] = ()  # runs while the writer still does, each statement by itself
    during: Sequence[str] = ()
    after: Sequence[str] = ()  # checks the existing rows, without blocking the application
    probe: Sequence[str] = ()  # fails if the server will refuse the rest; it changes and blocks nothing
    undo: Sequence[str] = ()  # removes what `before` leaves behind if it fails

    def __bool__(self) -> bool:
        return bool(self.before or self.during or self.after)

    def of(self, phase: Phase) -> Sequence[str]:
        return {"before": self.before, "during": self.during, "after": self.after}[phase]


@dataclass(frozen=True)
class Subject:
    kind: str
    name: str
    guard: bool = field(default=False, compare=False)  # without it, the target takes rows that the source would not

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Gap:
    """Something that the source has and the target does not get."""

    subject: Subject
    reason: str
    sql: Sequence[str] = ()
    draft: bool = False  # the SQL needs a person's work before it can run


@dataclass(frozen=True)
class Change:
    subject: Subject
    statements: Statements

    def failed(self, reason: str, phase: Phase | None = None) -> Gap:
        """Return the gap that is left, with the statements from that phase on."""
        sql = self.statements
        before = () if phase in ("during", "after") else sql.before
        return Gap(self.subject, reason, [*before, *(() if phase == "after" else sql.during), *sql.after])


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[list[str]] = field(default_factory=list)  # what will work differently: a sentence, then any details


class Standby(Protocol):
    """Prepares a target for an application's writes. It raises the same errors as a writer."""

    def close(self) -> None: ...

    def plan(self, wanted: Wanted) -> Plan:
        """Compare the target's catalog with what is wanted. Change nothing, and read no table's rows.

        After any part of a plan has been carried out, the next plan has the rest.
        """

    def probe(self, changes: Sequence[Change]) -> list[Gap]:
        """Return the changes that the server is sure to refuse."""

    def apply(self, changes: Sequence[Change], phase: Phase) -> list[Gap]:
        """Run the changes' statements of that phase, and return those that the server refused."""

    def terminated(self, statement: str) -> str:
        """Return the statement as it stands in a script for the server's own client."""


NO_PARENT = "some of its rows have no parent"
