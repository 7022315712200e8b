"""Polls the catalog, and accepts each survey once the stream has passed it: the catalog is ahead of the stream.

Polls find new tables, and whatever no event trigger has recorded. They also check what the triggers did record.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tailrace.config.patterns import Patterns
from tailrace.config.routing import shadowed
from tailrace.errors import Blocked, TailraceError, Unavailable
from tailrace.model.position import LogPosition
from tailrace.runtime.reports import Trouble
from tailrace_capture.copying.pool import ReaderPool
from tailrace_capture.rules.provenance import UNSEEN, Provenance
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.catalog.follower import Follower
from tailrace_capture.sources.postgresql.catalog.known import KnownTables
from tailrace_capture.sources.postgresql.catalog.survey import Survey, Surveyor
from tailrace_capture.sources.postgresql.client.connection import Connection
from tailrace_capture.sources.postgresql.progress import WalProgress
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

REST_SECONDS, REST_FACTOR = 1.0, 50  # times what a poll takes, so that polls use 2% of one of the source's cores
HURRIED_SECONDS, HURRIED_FACTOR = 0.05, 2


@dataclass
class _Poll:
    began: float = field(default_factory=time.monotonic)
    named: set[int] = field(default_factory=set)  # the tables that the stream has changed since it began
    survey: Survey | None = None
    high: LogPosition | None = None


class Polls:
    def __init__(
        self,
        tables: TableTracker,
        known: KnownTables,
        follower: Follower,
        progress: WalProgress,
        surveyor: Surveyor,
        pool: ReaderPool[Connection],
        await_visible: Callable[[Connection, LogPosition], None],
    ) -> None:
        self.covered = 0.0  # all that had committed by this time of our monotonic clock has been accepted
        self.delays: dict[Tracked, Trouble] = {}
        self.trouble: Trouble | None = None
        self._tables, self._known, self._follower, self._progress = tables, known, follower, progress
        self._surveyor, self._pool, self._await_visible = surveyor, pool, await_visible
        self._poll: _Poll | None = None
        self._ended = self._took = self._quickest = 0.0
        self._hurried = True

    @property
    def settled(self) -> bool:
        return all(table.defined or table in self._tables.held for table in self._tables.unsettled)

    @property
    def is_busy(self) -> bool:
        return self._hurried or self._poll is not None

    def hurry(self) -> None:
        self._hurried = True

    def note(self, oid: int) -> None:
        """Note that the stream has changed the table, so that a survey under way may have it as it was before."""
        self._hurried = True
        if self._poll:
            self._poll.named.add(oid)

    def step(self) -> None:
        """Call it only between transactions."""
        poll, now = self._poll, time.monotonic()
        if poll and poll.survey and poll.high and self._progress.position.reached(poll.high):
            self._poll, self._ended = None, now
            self._accept(poll.survey, poll.named)
        rest = max(REST_SECONDS, REST_FACTOR * self._quickest)
        if self._hurried or not self.settled:
            rest = max(HURRIED_SECONDS if self._hurried else REST_SECONDS / 4, HURRIED_FACTOR * self._quickest)
        if not self._poll and now >= self._ended + rest:
            self._poll, self._hurried = _Poll(), False
            job = partial(self._survey, self._progress.position, self._known.trusted())
            self._pool.submit(job, partial(self._surveyed, self._poll), self._failed)

    def _survey(self, passed: LogPosition, trusted: set[int], connection: Connection) -> Survey:
        self._await_visible(connection, passed)
        return self._surveyor.survey(connection, trusted)

    def _surveyed(self, poll: _Poll, survey: Survey) -> None:
        """A survey that changes no definition needs no watermark, so polls write nothing to an idle source."""
        if survey.installation != self._progress.installation:
            raise Unavailable("source", "the pipeline's publications were altered or dropped")
        took = time.monotonic() - poll.began
        poll.survey, self.trouble, self._quickest, self._took = survey, None, min(took, self._took), took
        stuck = survey.held.keys() | survey.waiting.keys()
        defined = {known.description.oid: known.description for t, known in self._known.items() if t.defined}
        if defined == {oid: table for oid, table in survey.tables.items() if oid not in stuck}:
            poll.high = self._progress.position
        else:
            self._pool.submit(Connection.fence, partial(setattr, poll, "high"), self._failed)

    def _failed(self, error: TailraceError) -> None:
        if not isinstance(error, Blocked):
            raise error
        self._poll, self._ended, self.trouble = None, time.monotonic(), Trouble.of(error)

    def _accept(self, survey: Survey, named: set[int]) -> None:
        tables, known, follower = self._tables, self._known, self._follower
        found = {oid: table for oid, table in survey.tables.items() if oid not in named}
        if named and any(table.name == known[t].description.name for table in found.values() for t in self._of(named)):
            return  # which of the two has the name now is for the next survey to say
        gone = [t for oid, t in known.by_oid.items() if oid not in found and oid not in named]
        self._note_attached(survey.tables)
        for tracked in gone:
            follower.drop(tracked)
        follower.rename(
            {t: found[oid].name for oid, t in known.by_oid.items() if oid in found and found[oid].name != t.name}
        )
        listed_before, self._progress.listed = Patterns(self._progress.listed), tables.patterns.globs
        self.delays = {}
        for table in sorted(found.values(), key=lambda table: (bool(shadowed(table.name)), table.name)):
            tracked = known.by_oid.get(table.oid) or follower.track(
                table, UNSEEN if table.name in listed_before else None
            )
            self._accept_table(tracked, table, survey)
        self.covered = self.covered if named else survey.covers

    def _of(self, oids: set[int]) -> list[Tracked]:
        return [self._known.by_oid[oid] for oid in oids if oid in self._known.by_oid]

    def _note_attached(self, found: dict[int, Description]) -> None:
        """A partition that was a table, or part of another, brings along whatever that table's rules hid."""
        roots = {leaf: oid for oid, table in found.items() for leaf in table.by_oid}
        for oid, tracked in self._known.by_oid.items():
            leaves = self._known[tracked].description.by_oid
            for root in self._of({roots[leaf] for leaf in leaves if leaf in roots} - {oid}):
                earlier = root.provenance
                several = earlier and earlier.how == "exchanged" and earlier.like != tracked.name
                root.provenance = Provenance("exchanged", None if several else tracked.name)

    def _accept_table(self, tracked: Tracked, table: Description, survey: Survey) -> None:
        tables, counters = self._tables, survey.counters.get(table.oid, "")
        held, waiting = survey.held.get(table.oid), survey.waiting.get(table.oid)
        if tracked.defined:
            self._follower.follow(tracked, table)
        if tracked.defined and (trouble := held or waiting):
            tables.undefine(tracked, trouble.cause)
        if tracked.defined:
            self._follower.count(tracked, counters)
        elif held:
            tables.hold(tracked, held)
        elif waiting:
            tables.release(tracked)
            self.delays[tracked] = waiting
        else:
            self._follower.define(tracked, table, counters)
