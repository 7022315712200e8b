"""The ability to set aside the foreign keys and triggers of an adopted table, and to put them back.

The source has already enforced its keys and run its triggers, so the target's own would refuse rows or repeat work.
"""

from abc import abstractmethod
from typing import Literal, NamedTuple

from tailrace.model.table import TableName
from tailrace_writers.api.abilities import Adopting


class Guard(NamedTuple):
    kind: Literal["foreign key", "trigger"]
    table: TableName
    name: str
    sql: str  # the statements that put it back, for a user to run
    failure: str = ""  # why it could not be put back, or validated

    def __str__(self) -> str:
        return f"{self.kind} {self.table}.{self.name}"


class KeepsGuards(Adopting):
    """A writer whose `adopt` sets guards aside, and keeps their definitions in its store.

    Each method runs outside a transaction, and can be repeated after a crash.
    """

    @abstractmethod
    def guards_of(self, name: TableName) -> list[Guard] | None:
        """For `check`: return the guards that `adopt` would set aside, or None if the user may not see them."""

    @abstractmethod
    def guards_set_aside(self) -> list[Guard]:
        """Return the guards that are yet to be put back or validated. Change nothing."""

    @abstractmethod
    def restore_guards(self) -> list[Guard]:
        """Put the guards back, in a time that does not grow with the rows, and return those that failed."""

    @abstractmethod
    def validate_guards(self) -> list[Guard]:
        """Check the rows against the restored foreign keys without blocking writes, and return those that failed."""
