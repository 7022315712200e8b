"""Takes a promotion from step to step, and tells the operator the outcome of each."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tailrace.model.objects import USER
from tailrace.runtime.status_store import StatusStore
from tailrace_capture.state.inventory import Inventory
from tailrace_control.commands.arguments import confirm
from tailrace_control.promote.promotion import Promotion, Reach
from tailrace_control.promote.source import OldSource, await_capture, is_captured
from tailrace_control.promote.way_back import WayBack
from tailrace_control.remedies import fill_in
from tailrace_control.terminal import moment, say
from tailrace_writers.api.standby import Change, Gap, Subject

_GRANTS = {
    "trigger": "TRIGGER",
    "event": "EVENT",
    "routine": "EXECUTE",
    "user": "SELECT on mysql.user",
    "sequence": "SELECT",
}
_NO_INVENTORY = Gap(
    Subject("inventory", "of the source", guard=True),
    "capture has stored none and the source cannot be asked, so its checks, views and triggers are not known",
)


@dataclass(frozen=True)
class Choices:
    yes: bool = False
    force: bool = False
    dry_run: bool = False
    prepare: bool = False
    script: Path | None = None
    way_back: WayBack | None = None


class Dialogue:
    def __init__(self, promotion: Promotion, source: OldSource, name: str, choices: Choices) -> None:
        self._promotion, self._source, self._name, self._choices = promotion, source, name, choices
        self._completion = promotion.completion()
        self._status_store = StatusStore(promotion.pipeline)
        self._writes: object = None  # the source's, when the target was found to have them all
        self._listed: set[Subject] = set()

    def run(self) -> bool:
        """Return whether all that was asked for is done, with no guard missing."""
        promotion, completion, choices = self._promotion, self._completion, self._choices
        reach = promotion.sealed_at()
        if choices.way_back:
            choices.way_back.check(promotion.tables(), reach.shortfalls if reach else [])
        self._preview(sealed=reach is not None)
        if choices.dry_run:
            say("This was a dry run, and nothing has changed.")
            return not completion.missing_guards
        confirm(f"{'Prepare' if choices.prepare else 'Promote'} {self._name}?", choices.yes)
        built = self._build()
        if choices.prepare:
            return self._conclude_preparation(built=built)
        if reach is None and not choices.yes:
            self._await_the_pause()
        began = time.monotonic()
        if reach is None:
            if not (reach := self._catch_up()):
                return False
            promotion.seal(reach)
        self._complete()
        if choices.way_back:
            say(*choices.way_back.prepare())
        completion.apply("during", events=True)
        self._list_gaps()
        self._announce(reach, time.monotonic() - began)
        return self._validate()

    def _inventory(self) -> tuple[Inventory | None, bool]:
        """Return the source's inventory, and whether it was taken just now."""
        if inventory := self._source.inventory(self._promotion.pipeline.source.tables):
            return inventory, True
        return self._promotion.stored_inventory(), False

    def _preview(self, *, sealed: bool) -> None:
        promotion, completion, name = self._promotion, self._completion, self._name
        is_written = self._source.watch()
        inventory, current = self._inventory()
        completion.plan(promotion.wanted(inventory or Inventory(), current=current))
        completion.probe()
        if inventory is None and not promotion.pipeline.source.format:
            completion.fail([_NO_INVENTORY])
        self._list_gaps()
        for note, *details in completion.notes:
            say(f"note: {note}", *(f"    {detail}" for detail in details))
        say(*(f"note: {note}" for note in self._notes(inventory, current=current)))
        fate = "has been sealed" if sealed else "will get all that the topics hold, and then no more, for good"
        say(f"{name} {fate}.")
        if guards := promotion.guards_set_aside():
            say(f"It will get back what its writer had set aside: {_counted(guard.kind for guard in guards)}.")
        if changes := completion.changes():
            say(f"It will get: {_counted(change.subject.kind for change in changes)}.")
        if slow := completion.changes("before"):
            say(f"Of these, {len(slow)} are built first, while the application may still write to the source.")
        if self._choices.dry_run:
            say(*map(_planned, changes), *(f"  put back {guard}" for guard in guards))
        if self._choices.way_back:
            say(*(f"WARNING: {warning}" for warning in self._choices.way_back.warnings(inventory or Inventory())))
        if not sealed:
            self._warn(is_written)

    def _notes(self, inventory: Inventory | None, *, current: bool) -> Iterable[str]:
        if inventory is None:
            yield "Without an inventory, counters follow the rows and the topics, and the list above is partial."
            return
        if not current:
            yield f"The source's counters and objects are as capture saw them at {moment(inventory.time)}."
        if users := [item.name for item in inventory.items if item.kind == USER]:
            yield f"Users and their grants are never carried over. The source has {', '.join(users)}."
        for kind in inventory.hidden:
            yield f"The source may have {kind}s that its user cannot see without the grant {_GRANTS[kind]}."

    def _warn(self, is_written: Callable[[], bool]) -> None:
        if paused := self._promotion.paused:
            say(f"WARNING: it is paused {paused}, and will be rolled forward from there.")
        if self._choices.yes and not (self._choices.dry_run or self._choices.prepare) and is_written():
            say("WARNING: THE SOURCE IS STILL TAKING WRITES. Later ones will never reach this target: stop them first.")
        if self._source.failure:
            say(f"The source cannot be asked ({self._source.failure}). What capture had not read from it is left out.")
        elif not is_captured(self._status_store):
            say("WARNING: the source is up, but capture is not running. Start it, or unread changes are left out.")

    def _list_gaps(self) -> None:
        """List what is missing and has not been listed yet, and bring the script up to date."""
        gaps = [gap for gap in self._completion.gaps if gap.subject not in self._listed]
        self._listed |= {gap.subject for gap in gaps}
        for guard, heading in ((True, "Missing guards, which you must add:"), (False, "Not carried over:")):
            if lines := [f"  {gap.subject}: {gap.reason}" for gap in gaps if gap.subject.guard is guard]:
                say(heading, *lines)
        if self._choices.script:
            self._completion.write_script(self._choices.script, self._name)

    def _build(self) -> bool:
        """Do the slow work while the writer still runs. Return False if that must wait for a copy."""
        if not self._completion.changes("before"):
            return True
        if self._promotion.is_copying():  # a table's rows are then of different moments, and may break a unique index
            say("Nothing is built yet, since some tables are being copied.")
            return False
        began = time.monotonic()
        self._completion.apply("before")
        say(f"The building took {time.monotonic() - began:.1f} s.")
        self._list_gaps()
        return True

    def _conclude_preparation(self, *, built: bool) -> bool:
        if not built:
            self._fix("run: tailrace wait FILE; then run this command again")
            return False
        say(f"{self._name} is prepared, and its writer goes on.")
        say(fill_in("Stop the application's writes, then run: tailrace promote FILE TARGET", target=self._name))
        return not self._completion.missing_guards

    def _await_the_pause(self) -> None:
        """Do all that can be done while the application runs, and only then have the operator stop it."""
        if not self._source.failure:
            self._promotion.prepare_drain()
            confirm("Stop the application's writes now. Have they stopped?", yes=False)

    def _catch_up(self) -> Reach | None:
        """Pause the writer and apply the rest. Return how far the target is complete, unless that is not enough."""
        name, reach = self._name, self._drain()
        if self._choices.force:
            return reach
        if reach.shortfalls:
            say(*reach.shortfalls, f"{name} is not promoted, since these tables are not whole. It is paused.")
            self._fix("pass --force to take them as they are, or let them catch up: tailrace resume FILE TARGET")
            return None
        if confirmed := self._confirmed(reach):
            return confirmed
        after = "Its writer goes on" if self._promotion.resume() else "It is paused"
        say(f"{name} is not promoted, since the source has changes that it lacks. {after}.")
        self._fix(
            "pass --force to give them up; or stop the source's writes, start capture, "
            "then run: tailrace promote FILE TARGET"
        )
        return None

    def _drain(self) -> Reach:
        if not self._source.failure and is_captured(self._status_store):
            say("waiting for capture to reach the end of the source's log")
            await_capture(self._status_store)
        return self._promotion.drain()

    def _confirmed(self, reach: Reach) -> Reach | None:
        """Return how far the target is complete, or None if the source has changed selected tables since.

        Changes to other tables are no loss.
        """
        self._writes = self._source.writes()
        if not (end := self._source.position()) or reach.position.reached(end):
            return reach
        later = self._drain()
        return later if later.seq == reach.seq and later.position.reached(end) else None

    def _complete(self) -> None:
        """Plan again, since the drain may have changed tables and counters, and make all that the application needs."""
        promotion, completion = self._promotion, self._completion
        completion.fail_guards(promotion.restore_guards())
        inventory, current = self._inventory()
        completion.plan(promotion.wanted(promotion.with_used_ids(inventory or Inventory()), current=current))
        completion.apply("before")  # only for what is newer than the preview
        completion.apply("during")

    def _announce(self, reach: Reach, seconds: float) -> None:
        gtids = f" ({''.join(reach.gtids.split())})" if reach.gtids else ""
        last = f", whose last transaction committed at {moment(reach.commit_time)}" if reach.commit_time else ""
        say(f"{self._name} is promoted. It is complete up to {reach.position}{gtids}{last}.")
        say(*(f"WARNING: except that {line}" for line in reach.shortfalls))
        if (
            (end := self._source.position())
            and not reach.position.reached(end)
            and self._source.writes() != self._writes
        ):
            say(f"WARNING: THE SOURCE HAS GONE ON to {end}, and {self._name} lacks whatever was written in between.")
        say(f"The pause took {seconds:.1f} s.")
        if not self._completion.missing_guards:
            say(f"The application may start: point it at {self._name}.")

    def _validate(self) -> bool:
        completion, name = self._completion, self._name
        if count := len(completion.changes("after")) + len(self._promotion.guards_set_aside()):
            say(f"checking the existing rows against {count} constraints, which blocks no writes")
        completion.apply("after")
        completion.fail_guards(self._promotion.validate_guards())
        self._list_gaps()
        if missing := completion.missing_guards:
            say(f"{name} lacks {missing} of the source's guards, which are listed above.")
            script = f"{self._choices.script} has" if self._choices.script else "--script FILE writes"
            self._fix(f"add them ({script} their SQL), then run: tailrace promote FILE TARGET")
            return False
        say(f"{name} is ready. Remove it from the file, or destroy the pipeline.")
        return True

    def _fix(self, remedy: str) -> None:
        say(f"  fix: {fill_in(remedy, target=self._name)}")


def _counted(kinds: Iterable[str]) -> str:
    return ", ".join(f"{kind.removesuffix(' of')} ({count})" for kind, count in Counter(kinds).items())


def _planned(change: Change) -> str:
    verb = "build" if change.statements.before else "make" if change.statements.during else "validate"
    return f"  {verb} {change.subject}"
