"""What a preflight check finds."""

from dataclasses import dataclass
from enum import IntEnum

from tailrace.errors import TailraceError


class Severity(IntEnum):
    NOTE = 0  # it works, at a cost
    IDLE = 1  # probably a mistake, but it may mend itself: `run` starts anyway
    PROBLEM = 2  # stops a first `run`; a later one waits it out, or holds the tables concerned
    UNSAFE = 3  # always stops `run`


@dataclass(frozen=True)
class Finding:
    error: TailraceError
    severity: Severity = Severity.PROBLEM

    def __str__(self) -> str:
        return str(self.error) if self.severity else f"note: {self.error}"
