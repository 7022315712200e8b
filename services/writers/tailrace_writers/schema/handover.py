"""When one table takes another's name, what users added under that name goes to it.

An online schema change does that in one RENAME. Other tools take two, or drop a table and create it again.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from tailrace.errors import Missing
from tailrace.model.table import Table, TableName
from tailrace.runtime import clock
from tailrace.wire.marks import NoticeKind
from tailrace_writers.api.additions import GRANT, Handover, check_columns
from tailrace_writers.api.table_comment import MERGED, UNFINISHED, Stamp
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.lost_definitions import lost_definition
from tailrace_writers.schema.names import keeps_rows
from tailrace_writers.schema.operation import Operation
from tailrace_writers.sql.state import LOCK_SECONDS
from tailrace_writers.sql.tables import OURS, TRASH, align, digest
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Physical, table_key
from tailrace_writers.state.vacated_names import VacatedName, VacatedNames

RENAMED_SECONDS = 600  # after this long, a renamed table's additions are its own for good
DROPPED_SECONDS = 7 * 86400  # as long as a table stays in the trash
_MAX_MOVES = 4  # how many renames are followed to find a table


class Donor(NamedTuple):
    place: TableName
    stamp: Stamp
    physical: Physical | None  # None if its definition is not known


def leave_for_replay(context: Context, target: Target, name: TableName, trash: TableName) -> None:
    """Record that the next table with this name gets its additions.

    Call it before a replay puts the table in the trash.
    """
    record = next(
        (each for each in context.state_store.tables.values() if each.table and each.table.name == name), None
    )
    if not (record and record.table):
        return
    if additions := target.tables.additions(name, context.mappings.of(record.id, record.table).table):
        until = 1000 * (int(clock.time()) + DROPPED_SECONDS)
        vacancy = VacatedName(context.pipeline_id, record.id, record.table, trash, until, 0, len(additions))
        VacatedNames(target, context.pipeline_id).put(vacancy)


class NameHandover:
    def __init__(self, operation: Operation) -> None:
        self._operation, self._context = operation, operation.context
        self._target = operation.target
        self._vacancies = VacatedNames(operation.target, operation.context.pipeline_id)
        self._subjects = {subject.table_id: subject.name for subject in operation.notice.subjects}

    # Leaving a name

    def leave(self, table_id: int, physical: Physical, place: TableName | None) -> VacatedName | None:
        """Record that the table leaves its name, before it moves to `place`.

        Return None if it has nothing to pass on.
        """
        name, stamp = physical.name, Stamp.parse(self._operation.target.stamp(physical.name) or "")
        if not stamp or name.table.startswith(OURS):
            return None
        additions = self._target.tables.additions(name, self._operation.table(table_id, physical))
        if not (additions or stamp.adopted):
            self._vacancies.remove(name)
            return None
        earlier, routing = self._vacancies.get(name), self._context.mappings.routing
        heirs = (i for i, each in self._subjects.items() if each in self._context.wanted and routing.name(each) == name)
        heir = next(
            (i for i in heirs if i != table_id), earlier.heir if earlier and earlier.table_id == table_id else 0
        )
        seconds = RENAMED_SECONDS if place and not place.table.startswith(TRASH) else DROPPED_SECONDS
        until = self._operation.time + 1000 * seconds
        vacancy = VacatedName(self._context.pipeline_id, table_id, physical, place, until, heir, len(additions))
        self._vacancies.put(vacancy)
        return vacancy

    @contextmanager
    def altering(self, table_id: int, physical: Physical) -> Iterator[None]:
        """Record the definition of a table that cannot be altered. It stays visible until a new copy replaces it."""
        try:
            yield
        except Missing:
            if self._stamp_at(physical.name, table_id):
                self._vacancies.put(VacatedName(self._context.pipeline_id, table_id, physical, None, 0, table_id))
            raise

    def is_awaited(self, table_id: int) -> bool:
        """Whether another table has yet to take over this table's additions."""
        return any(each.table_id == table_id and self.has_heir(each) for each in self._vacancies.all())

    def has_heir(self, vacancy: VacatedName | None) -> bool:
        """Whether the table that a RENAME has given the name is still on its way there."""
        if vacancy is None or vacancy.heir in (0, vacancy.table_id):
            return False
        heir = self._context.record(self._operation.target, vacancy.heir)
        return bool(heir and heir.table and heir.aside and not heir.table.merged)

    def stays_for_heir(self, table_id: int, name: TableName) -> bool:
        """Whether a table that is dropped before it could leave its name must stay.

        If so, its heir will put it in the trash.
        """
        vacancy = self._vacancies.get(name)
        if not (vacancy and vacancy.table_id == table_id and self.has_heir(vacancy)):
            return False
        self._vacancies.put(replace(vacancy, place=None))
        return True

    # Taking a name

    def waiting_at(self, name: TableName, heir: int) -> VacatedName | None:
        """Return the vacancy of a table that reached this RENAME in another lane, and left both moves to this one."""
        vacancy = self._vacancies.get(name)
        waits = vacancy and vacancy.heir == heir != vacancy.table_id and self._stamp_at(name, vacancy.table_id)
        return (
            vacancy
            if vacancy and waits and not (vacancy.place and self._operation.names.is_taken(vacancy.place))
            else None
        )

    def claim(self, name: TableName, heir: int) -> bool:
        """Whether a new table has something to take over. It then fills a shadow, and takes the name afterwards."""
        if keeps_rows(self._operation.notice) or not (
            self._donor(name, heir) and (vacancy := self._vacancies.get(name))
        ):
            return False
        self._vacancies.put(replace(vacancy, heir=heir))
        return True

    def rename(
        self, arrivals: Mapping[int, tuple[TableName, TableName]], steps: list[tuple[TableName, TableName]]
    ) -> None:
        """Carry out the renames in `steps`.

        `arrivals` gives, by table id, a table's current name and the name that it takes.
        """
        donors = {i: donor for i, (_, name) in arrivals.items() if (donor := self._donor(name, i))}
        giving = {donor.stamp.table_id for donor in donors.values() if donor.stamp.table_id in self._subjects}
        # A table that is being replaced does not take up what an earlier one left under its new name.
        donors = {i: d for i, d in donors.items() if i not in giving or d.stamp.table_id in giving}
        with ExitStack() as locks:
            for table_id in sorted({donor.stamp.table_id for donor in donors.values()} - self._subjects.keys()):
                locks.enter_context(self._operation.target.exclusive(table_key(table_id), LOCK_SECONDS))
            found = (self._handover(donor, i, self._definition(i), *arrivals[i]) for i, donor in donors.items())
            if handovers := list(filter(None, found)):
                self._target.tables.hand_over(handovers, steps)
            else:
                self._operation.target.tables.rename(steps)

    def create_merged(self, name: TableName, table: Table, stamp: Stamp) -> None:
        """Create an empty merged table. Any table that has the name goes to the trash."""
        operation = self._operation
        if (donor := self._donor(name, MERGED)) is None:
            if operation.names.is_taken(name):
                operation.trash(name)
            operation.target.tables.create(name, table, str(stamp))
            return
        if operation.names.is_taken(spare := operation.names.own(name.schema, "merged", 0, digest(*name))):
            operation.target.tables.drop(spare)
        operation.target.tables.create(spare, table, str(stamp))
        steps = (
            [(name, operation.vacant_trash(name)), (spare, name)] if operation.names.is_taken(name) else [(spare, name)]
        )
        if handover := self._handover(donor, MERGED, table, spare, name):
            self._target.tables.hand_over([handover._replace(adopted=False)], steps)  # its stamp is stored already
        else:
            operation.target.tables.rename(steps)
        self._vacancies.remove(name)

    def taken(self, name: TableName, heir: int) -> None:
        if self._operation.names.stamp_at(name, heir):
            self._vacancies.remove(name)

    def check_copy(self, name: TableName, old: Table, new: Table) -> None:
        """Check that no addition loses a column, before a table's own new copy replaces it."""
        old = align(old, new)
        if old.positions.keys() - new.positions.keys():
            check_columns(name, self._target.tables.additions(name, old), old, new)

    def _donor(self, name: TableName, heir: int) -> Donor | None:
        vacancy = self._vacancies.get(name)
        if (comment := self._operation.target.stamp(name)) is not None:
            # The table that has the name leaves in the same step.
            stamp = Stamp.parse(comment)
            if not stamp or stamp.owner != self._context.owner:
                return None
            if vacancy and self._stamp_at(name, vacancy.table_id):
                return Donor(name, stamp, vacancy.physical)
            moving = (
                stamp.table_id != heir and stamp.table_id in self._subjects and self._stamp_at(name, stamp.table_id)
            )
            given_up = self._context.settings.on_existing == "replace" and not self._stamp_at(name, heir)
            return None if moving or given_up else Donor(name, stamp, None)
        if vacancy and (vacancy.heir == heir != MERGED or self._operation.time <= vacancy.until):
            return self._departed(vacancy, heir)
        return None

    def _departed(self, vacancy: VacatedName, heir: int) -> Donor | None:
        """Find the table that has left a name, following its later renames."""
        table_id, last = vacancy.table_id, vacancy
        for _ in range(_MAX_MOVES):
            for place in filter(None, [last.place, self._operation.parked(last.physical.name, table_id)]):
                if stamp := self._stamp_at(place, table_id):
                    record = self._context.record(self._operation.target, table_id)
                    live = record.table if record and record.table and record.table.name == place else None
                    donor = Donor(place, stamp, live or last.physical)
                    return donor if self._gives(donor, vacancy, heir) else None
            if not (last.place and (later := self._vacancies.get(last.place)) and later.table_id == table_id):
                break
            last = later
        return None

    def _gives(self, donor: Donor, vacancy: VacatedName, heir: int) -> bool:
        """Whether the donor passes its additions on.

        One that gained more under another name does so only if a RENAME named its heir.
        """
        assert donor.physical
        if donor.place == vacancy.place and donor.place.table.startswith(TRASH):
            return True
        if heir == vacancy.table_id:  # the table is returning to its old name
            return False
        additions = self._target.tables.additions(donor.place, self._operation.table(vacancy.table_id, donor.physical))
        return vacancy.heir == heir != MERGED or len(additions) <= vacancy.additions

    def _definition(self, heir: int) -> Table:
        record = self._context.state_store.tables[heir]
        physical = record.table
        if self._operation.notice.kind is NoticeKind.COPY_DONE:  # the shadow has its indexes by now
            physical = record.shadow and replace(record.shadow, unindexed=False)
        assert physical
        return self._operation.table(heir, physical)

    def _handover(self, donor: Donor, heir: int, new: Table, place: TableName, name: TableName) -> Handover | None:
        old: Table | None
        if donor.physical:
            table = self._operation.table(donor.stamp.table_id, donor.physical)
            old = align(table, new, related=donor.stamp.table_id == heir)
        else:
            old = lost_definition(self._operation, donor.place, donor.stamp, new)
        additions = self._target.tables.additions(donor.place, old)
        if old and donor.physical:  # else an index may be one that the source has dropped along with its column
            check_columns(donor.place, additions, old, new)
        only_grants = not donor.stamp.adopted and all(addition.kind == GRANT for addition in additions)
        if only_grants and (not additions or set(additions) == set(self._target.tables.additions(place, new))):
            return None  # as with default privileges
        return Handover(donor.place, place, old, new, additions, donor.stamp.adopted)

    def _stamp_at(self, name: TableName, table_id: int) -> Stamp | None:
        """Return the stamp if that table has the name, even if it could not follow a change."""
        stamp, context = Stamp.parse(self._operation.target.stamp(name) or ""), self._context
        ours = stamp and stamp.owner == context.owner and stamp.pipeline in (context.pipeline_id, UNFINISHED)
        return stamp if stamp and ours and stamp.table_id == table_id else None
