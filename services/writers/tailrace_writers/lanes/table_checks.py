"""Notices that a lane's tables were lost, replaced or altered in the target, and asks for new copies."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from tailrace.errors import Blocked, Missing, Refused
from tailrace_writers.api.writer import Writer
from tailrace_writers.lanes.progress import LaneProgress
from tailrace_writers.schema.names import Names
from tailrace_writers.state.context import TableTrouble
from tailrace_writers.state.misfits import Narrowed, new_misfits
from tailrace_writers.state.records import TableRecord, table_key
from tailrace_writers.state.restores import Changed, InspectionSchedule, Inspector, other_shards

log = logging.getLogger(__name__)


class TableChecks:
    def __init__(self, lane: LaneProgress) -> None:
        self.may_repeat = True  # the lane has gone back to its stored position
        self._lane = lane
        self._inspector = Inspector(lane.context, lane.target)
        self._schedule = InspectionSchedule()

    def inspect_those_due(self) -> None:
        """Inspect the tables that are due. Call it between marks, with no transaction open."""
        tables = self._lane.context.state_store.tables
        for table_ids in chain(self._schedule.all_due(tables), self._schedule.written_due()):
            self.inspect(table_ids, certain=True)
            self._schedule.written.clear()
        for table_ids in self._schedule.definitions_due(tables):
            self.inspect_definitions(table_ids)

    def check_written(self, table_ids: set[int], drifted: bool) -> None:
        """Check the tables before a commit, while our locks keep out any ALTER.

        Definitions are checked every time, so that no rounded value is ever committed.
        """
        lane = self._lane
        records = [r for r in map(lane.record, table_ids) if r and lane.has(r, max(r.seq, lane.position.seq) + 1)]
        if found := new_misfits(lane.context, lane.target, records):
            raise TableTrouble(sorted(found), Narrowed("target", found[min(found)]))
        self._schedule.written |= table_ids
        for written in self._schedule.written_due(now=drifted):
            self._schedule.written = self._inspector.check_written(self._lane.own(written))

    def inspect(self, table_ids: Iterable[int], *, certain: bool, bump: bool = True) -> bool:
        """Look for tables that somebody recreated, and return whether there were any. No transaction may be open."""
        findings = self._inspector.review(self._lane.own(table_ids), certain=certain, bump=bump)
        replaced = [self._lane.context.state_store.tables[record.id] for record, needs_copy in findings if needs_copy]
        self._lane.stage({table_key(record.id): record for record, _ in findings})
        for record in replaced:
            self._copy_again(record, "was lost or replaced in the target")
        # Once this shard's copy has altered a merged table, the others could no longer tell.
        for shard in other_shards(
            replaced, filter(None, map(self._lane.record, list(self._lane.context.state_store.tables)))
        ):
            self._lane.recopy(
                shard.id, "its merged table was replaced", after=max(self._lane.position.number, shard.copy_mark)
            )
        if findings:
            self._lane.commit()
        return bool(replaced)

    def inspect_definitions(self, table_ids: Iterable[int]) -> bool:
        """Ask for copies of the tables that cannot hold their rows, and return whether there were any.

        No transaction may be open.
        """
        lane = self._lane
        if not (suspects := new_misfits(lane.context, lane.target, lane.own(table_ids))):
            return False
        self.inspect(suspects, certain=False, bump=False)  # a table that was replaced is copied again as such
        found = new_misfits(lane.context, lane.target, records := lane.own(suspects))
        for record in (record for record in records if record.id in found):
            log.warning("%s will be copied again: %s", record.name, found[record.id])
            # A copy into a shadow goes on, and mends the table when it ends.
            copy = record.copy if record.shadow else 0
            lane.stage({table_key(record.id): replace(record, misfit=found[record.id], copy=copy)})
            if not copy:
                lane.recopy(record.id, found[record.id], after=max(lane.position.number, record.copy_mark))
        # Once one shard's copy has mended a merged table, the others could no longer tell.
        others = filter(None, map(lane.record, list(lane.context.state_store.tables)))
        for shard in other_shards((record for record in records if record.id in found), others):
            if not (shard.misfit or (shard.copy and shard.shadow)):
                lane.recopy(shard.id, "its merged table was altered", after=max(lane.position.number, shard.copy_mark))
        lane.commit()
        return True

    def unexplained(self, trouble: TableTrouble) -> TableTrouble | None:
        """Return None if the tables were lost, replaced or altered, which is now handled.

        Otherwise return the remaining error.
        """
        error, table_ids = trouble.error, trouble.table_ids
        if isinstance(error, Blocked):
            return trouble
        try:
            explained = self.inspect(table_ids, certain=isinstance(error, Changed)) or isinstance(error, Changed)
        except TableTrouble as further:
            if isinstance(error, Changed):
                return further
            explained = self.inspect(table_ids, certain=False, bump=False)
        missing = isinstance(error, Missing) and self.forget_missing(self._lane.own(table_ids))
        narrowed = self.inspect_definitions(table_ids)
        if isinstance(error, Narrowed):  # a spread table's record is for its own channel to change
            own = {record.id for record in self._lane.own(table_ids)}
            return TableTrouble(others, error) if (others := [i for i in table_ids if i not in own]) else None
        return None if explained or missing or narrowed else trouble

    def forget_missing(self, records: list[TableRecord]) -> bool:
        """Ask for copies of the tables that are gone, and return whether there were any.

        A position counts only while its table exists.
        """
        names, missing = Names(self._lane.context, self._lane.target), False
        for record in records:
            table, shadow = (
                each if each and names.holds(each, record.id) else None for each in (record.table, record.shadow)
            )
            if (table, shadow) != (record.table, record.shadow):
                lost = record.table if record.table and not table else record.lost
                forgotten = replace(record, table=table, shadow=shadow, lost=lost, copy=0, restored=True)
                self._lane.stage({table_key(record.id): forgotten})
                self._copy_again(record, "is no longer in the target")
                missing = True
        if missing:
            self._lane.commit()
        return missing

    def inspect_keyless(self) -> None:
        """Ask for copies of the tables with no key that have rows which are about to come again.

        That happens only where rows and position do not commit together. No transaction may be open.
        """
        lane, writer, may_repeat, self.may_repeat = self._lane, self._lane.target.writer, self.may_repeat, False
        if not (may_repeat and isinstance(writer, Writer) and writer.keyless) or lane.target.keeps_state:
            return
        for record in lane.own(lane.context.state_store.tables):
            latest = record.shadow or record.table
            if not latest or (record.baseline and not record.copy):  # a replay is about to replace it
                continue
            try:
                has_key = lane.context.mappings.of(record.id, latest).table.key
                repeats = not has_key and writer.last_seq(latest.name) > max(record.seq, lane.position.seq)
            except (Blocked, Missing, Refused):
                repeats = not lane.context.table(record.id, latest.version).key
            if repeats:
                self._copy_again(record, "has no key to tell the changes that may come twice")
                lane.commit()

    def _copy_again(self, record: TableRecord, why: str) -> None:
        log.warning("%s %s, and will be copied again", record.name, why)
        self._lane.recopy(record.id, f"it {why}", after=max(self._lane.position.number, record.copy_mark))
