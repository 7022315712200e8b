"""Takes a promotion from step to step, and tells the operator the outcome of each."""

from tailrace.runtime.status_store import StatusStore
from tailrace_capture.state.inventory import Inventory
from tailrace_control.commands.arguments import confirm
from tailrace_control.promote.promotion import Promotion, Reach
from tailrace_control.promote.source import OldSource, await_capture, is_captured
from tailrace_control.remedies import fill_in
from tailrace_control.terminal import moment, say

_GRANTS = {
    "trigger": "TRIGGER",
    "event": "EVENT",
    "routine": "EXECUTE",
    "user": "SELECT on mysql.user",
    "sequence": "SELECT",
}


class Dialogue:
    def __init__(self, promotion: Promotion, source: OldSource, name: str) -> None:
        self._promotion = promotion
        self._source = source
        self._name = name
        self._status_store = StatusStore(promotion.pipeline)
        self._writes: object = None  # the source's, when the target was found to have them all

    def run(self, *, yes: bool, force: bool) -> bool:
        """Return whether the target is promoted."""
        promotion, name = self._promotion, self._name
        reach = promotion.sealed_at()
        self._preview(sealed=reach is not None)
        confirm(f"Promote {name}?", yes)
        if reach is None:
            reach = self._drain()
            if reach.shortfalls and not force:
                say(*reach.shortfalls, f"{name} is not promoted, since these tables are not whole. It is paused.")
                remedy = "pass --force to take them as they are, or let them catch up: tailrace resume FILE TARGET"
                say(f"  fix: {fill_in(remedy, target=name)}")
                return False
            if not force and (reach := self._confirmed(reach)) is None:
                say(f"{name} is not promoted, since the source has changes that it lacks. It is paused.")
                remedy = (
                    "pass --force to give them up; or stop the source's writes, start capture, "
                    "then run: tailrace promote FILE TARGET"
                )
                say(f"  fix: {fill_in(remedy, target=name)}")
                return False
            promotion.seal(reach)
        self._restore()
        self._conclude(reach)
        return True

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

    def _preview(self, *, sealed: bool) -> None:
        tables = [table.source for table in self._promotion.tables()]
        counters = sum(column.auto_increment for table in tables for column in table.columns)
        keys = sum(len(table.foreign_keys) for table in tables)
        first = "is sealed already" if sealed else "will get all that the topics hold, and then no more, for good"
        say(f"{self._name} {first}.")
        say(f"Its {len(tables)} tables will have {counters} counters advanced and {keys} foreign keys added.")
        if sealed:
            return
        if paused := self._promotion.paused:
            say(f"WARNING: it is paused {paused}, and will be rolled forward from there.")
        if self._source.is_written():
            say("WARNING: THE SOURCE IS STILL TAKING WRITES. Later ones will never reach this target: stop them first.")
        if self._source.failure:
            say(f"The source cannot be asked ({self._source.failure}). What capture had not read from it is left out.")
        elif not is_captured(self._status_store):
            say("WARNING: the source is up, but capture is not running. Start it, or unread changes are left out.")

    def _restore(self) -> None:
        inventory = self._source.inventory(self._promotion.pipeline.source.tables)
        if inventory is None and (inventory := self._promotion.stored_inventory()):
            say(f"The source's counters and objects are as capture saw them at {moment(inventory.time)}.")
        if inventory is None:
            say("WARNING: capture has stored no inventory, so counters follow the topics, and the list is partial.")
        restorer = self._promotion.restorer(inventory or Inventory())
        for steps in (restorer.advance_counters(), restorer.add_foreign_keys()):
            for done in steps:
                say(done)
        restorer.list_the_rest()
        say("Not carried over:" if restorer.left else "Nothing else is known to be missing.")
        for kind, names in restorer.left.items():
            say(*(f"  {kind} {name}" for name in names))
        for kind in inventory.hidden if inventory else ():
            say(f"note: the source may have {kind}s that its user cannot see without the grant {_GRANTS[kind]}")

    def _conclude(self, reach: Reach) -> None:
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
        say(f"Point the application at it. Then remove {self._name} from the file, or destroy the pipeline.")
