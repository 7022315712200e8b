"""Gives a target what its application needs, phase by phase, and keeps count of what it does not get."""

from collections.abc import Iterable
from pathlib import Path

from tailrace.errors import TailraceError
from tailrace.model.objects import EVENT
from tailrace_control.terminal import printable
from tailrace_writers.api.guards import Guard
from tailrace_writers.api.standby import Change, Gap, Phase, Plan, Standby, Subject, Wanted


class Completion:
    """A change that has failed is not tried again in this run, since that might scan its table during the pause."""

    def __init__(self, standby: Standby) -> None:
        self._standby = standby
        self._plan = Plan()
        self._failed: dict[Subject, Gap] = {}

    def plan(self, wanted: Wanted) -> None:
        self._plan = self._standby.plan(wanted)

    def probe(self) -> None:
        self.fail(self._standby.probe(self.changes()))

    def apply(self, phase: Phase, *, events: bool = False) -> None:
        """Make the phase's changes: either its events, which write as soon as they exist, or all the others."""
        changes = [change for change in self.changes(phase) if (change.subject.kind == EVENT) is events]
        self.fail(self._standby.apply(changes, phase))

    def fail(self, gaps: Iterable[Gap]) -> None:
        for gap in gaps:
            self._failed.setdefault(gap.subject, gap)

    def fail_guards(self, guards: Iterable[Guard]) -> None:
        """Count the guards that a writer had set aside, and could not put back."""
        self.fail(Gap(Subject(g.kind, f"{g.table}.{g.name}", guard=True), g.failure, [g.sql]) for g in guards)

    def changes(self, phase: Phase | None = None) -> list[Change]:
        changes = (change for change in self._plan.changes if change.subject not in self._failed)
        return [change for change in changes if phase is None or change.statements.of(phase)]

    @property
    def notes(self) -> list[list[str]]:
        return self._plan.notes

    @property
    def gaps(self) -> list[Gap]:
        """Return all that is missing, guards first."""
        gaps = {gap.subject: gap for gap in self._plan.gaps} | self._failed
        return sorted(gaps.values(), key=lambda gap: not gap.subject.guard)

    @property
    def missing_guards(self) -> int:
        return sum(gap.subject.guard for gap in self.gaps)

    def write_script(self, path: Path, target: str) -> None:
        """Write the SQL for the gaps. A draft is commented out, so that the script can always be run as it is."""
        lines = [f"-- What tailrace promote leaves for you to make in {printable(target)}."]
        for gap in self.gaps:
            lines += ["", f"-- {printable(f'{gap.subject}: {gap.reason}')}"]
            statements = [self._standby.terminated(statement.rstrip(";")) for statement in gap.sql]
            if gap.draft and statements:
                lines.append("-- This draft may not run, or may mean something else. Correct it first:")
                statements = [f"-- {line}" for statement in statements for line in statement.splitlines()]
            lines += statements
        try:
            path.write_text("\n".join([*lines, ""]), encoding="utf-8")
        except OSError as error:
            cause = f"cannot write {path}: {error.strerror}"
            raise TailraceError("tailrace", cause, "give --script a path that you may write to") from None
