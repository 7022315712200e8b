"""Takes the tracked tables from one description to the next: in place where that is sure, and else by a new copy."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from tailrace.model.table import TableName
from tailrace_capture.rules.provenance import Provenance
from tailrace_capture.sources.postgresql.catalog.changes import reason_to_copy
from tailrace_capture.sources.postgresql.catalog.definition import identity_remedy, table_of
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.catalog.known import Known, KnownTables
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

log = logging.getLogger(__name__)


class Follower:
    def __init__(self, tables: TableTracker, known: KnownTables, database: str) -> None:
        self._tables, self._known, self._database = tables, known, database

    def track(self, description: Description, provenance: Provenance | None = None) -> Tracked:
        tracked = self._tables.track(description.name)
        tracked.provenance = provenance
        self._known.put(tracked, Known(description))
        return tracked

    def define(self, tracked: Tracked, description: Description, counters: str) -> None:
        """Give an undefined table its definition. The stream must have all of its changes from here on."""
        self._tables.define(tracked, table_of(description, self._database))
        self._known.put(tracked, Known(description, counters))
        if counters and not tracked.copies_begun:
            cause = "has no replica identity, so each update or delete of it will cost a new copy"
            log.warning("%s %s\n  fix: %s", tracked.name, cause, identity_remedy(description))

    def follow(
        self, tracked: Tracked, description: Description, *, exact: bool = False, created: Collection[int] = ()
    ) -> None:
        """Follow a defined table to a later description, under its present name. See `reason_to_copy`.

        A NOT NULL is taken over only where the targets' rows are known to meet it.
        """
        known, description = self._known[tracked], replace(description, name=tracked.name)
        if description == known.description:
            return
        if reason := reason_to_copy(known.description, description, exact=exact, created=created):
            self._tables.undefine(tracked, reason)
            return
        old = self._tables.ruling(tracked).raw
        required = {column.id for column in old.columns if not column.nullable}
        nullable = () if exact and tracked.whole else description.by_number.keys() - required
        self._tables.alter(tracked, table_of(description, self._database, nullable))
        self._known.put(tracked, replace(known, description=description))

    def allow_null(self, tracked: Tracked, place: int) -> None:
        table = self._tables.ruling(tracked).raw
        column = table.columns[place]
        if column.id in table.key:
            self._tables.undefine(tracked, "its key has changed")
        else:
            columns = tuple(replace(each, nullable=True) if each is column else each for each in table.columns)
            self._tables.alter(tracked, replace(table, columns=columns))

    def count(self, tracked: Tracked, counters: str) -> None:
        """Copy a table again if it may have had updates or deletes that are not published."""
        if counters != (known := self._known[tracked]).counters:
            remedy = identity_remedy(known.description)
            self._tables.want_copy(tracked, f"the log lacks its updates and deletes; to end that, {remedy}")
            self._known.put(tracked, replace(known, counters=counters))

    def rename(self, moves: Mapping[Tracked, TableName]) -> None:
        """Rename the tables all at once, to names that are free by then."""
        for tracked in [tracked for tracked, name in moves.items() if name not in self._tables.patterns]:
            self.drop(tracked)
        moves = {tracked: name for tracked, name in moves.items() if tracked in self._known}
        self._tables.rename(moves, lambda table, name: replace(table, name=name))
        for tracked, name in moves.items():
            known = self._known[tracked]
            self._known.put(tracked, replace(known, description=replace(known.description, name=name)))

    def drop(self, tracked: Tracked) -> None:
        self._tables.drop(tracked)
        self._known.remove(tracked)
