"""The tables of a feed: defining them, holding them, and having their messages read again."""

import logging
from collections.abc import Callable, Mapping

from tailrace import stored
from tailrace.errors import Refused
from tailrace.pipeline import Pipeline
from tailrace.reports import Trouble
from tailrace.rules import Rule, resolve
from tailrace.state import Part
from tailrace.table import UNREADABLE, Column, Table, TableName
from tailrace_capture.feeds import types
from tailrace_capture.feeds.deriving import Deriving
from tailrace_capture.feeds.said import DDL, Said
from tailrace_capture.feeds.state import FeedProgress, FeedTable, Offsets, feed_key
from tailrace_capture.publisher import Publisher
from tailrace_capture.state import Tracked
from tailrace_capture.tables import Tables

RELOAD = "load it into the targets again, then run tailrace recopy FILE TABLE --from WHERE; or set source.copy_from"

log = logging.getLogger(__name__)


class Unanswered(Exception):
    """A target that adopts tables has not said what it has."""


class Roster:
    """`describe` gives a table as a target or the database has it, and whether a target has rows of it to keep."""

    def __init__(
        self,
        pipeline: Pipeline,
        tables: Tables,
        publisher: Publisher,
        progress: FeedProgress,
        entries: Mapping[str, bytes],
        describe: Callable[[TableName], tuple[Table | None, bool]],
    ) -> None:
        self.tables = tables
        self.fed = {t: stored.load(FeedTable, entries[feed_key(t.id)]) for t in tables.by_id.values()}
        self.rewound = False  # the feed must be opened again, once this is published
        self._pipeline, self._source = pipeline, pipeline.source
        self._publisher, self._progress, self._describe = publisher, progress, describe

    def rule(self, name: TableName) -> Rule:
        return resolve(name, self._pipeline.rules)

    def deriving(self, tracked: Tracked) -> Deriving:
        return Deriving(self.rule(tracked.name), self.fed[tracked], sparse=self._source.format == "ogg")

    def raw(self, tracked: Tracked) -> Table:
        return self.tables.ruling(tracked).raw

    def review(self) -> None:
        """The rules and the settings may be new, and a target may have answered."""
        for tracked, fed in list(self.fed.items()):
            if tracked.announced and self.is_real(tracked):
                table = self.deriving(tracked).next(self.raw(tracked), Said(tracked.name, DDL))
                self.alter(tracked, table) if tracked.defined else self.tables.define(tracked, table)
            typed = fed.new_column.lower() in map(str.lower, self.rule(tracked.name).types or ())
            blocked = fed.new_column and self._source.on_new_column == "hold" and not typed
            if fed.trouble and fed.since is not None and not blocked:
                self.go_on(tracked, fed.since)
            elif fed.trouble and fed.since is None and self._source.copy_from and tracked.defined:
                fed.trouble = None
                self.tables.interrupt(tracked, "the feed had a gap", urgent=True)
                self.touch(tracked)
            elif fed.trouble:
                self.tables.hold(tracked, fed.trouble)

    # Definitions

    def track(self, name: TableName) -> Tracked:
        tracked = self.tables.track(name)
        self.fed[tracked] = FeedTable()
        self.touch(tracked)
        return tracked

    def introduce(self, tracked: Tracked, said: Said, created: Table | None = None) -> bool:
        """A table is announced at its first message. Returns whether it flows. Raises Unanswered or Refused."""
        fed, gaps = self.fed[tracked], self._progress.gaps
        fed.described, kept = self._describe(tracked.name)
        fed.inferred, fed.declared, deriving = set(), {}, self.deriving(tracked)
        if not (table := deriving.next(created, said) if created else deriving.first(said)).columns:
            self.drop(tracked)
            return False
        self.tables.define(tracked, table)
        self.touch(tracked)
        if trouble := self.tables.ruling(tracked).trouble:
            raise Refused("pipeline file", trouble.cause, trouble.remedy)
        if self._source.copy_from and not created:
            return False
        gap = "" if created else next((gaps[topic] for topic in (*(fed.topics or gaps), "") if topic in gaps), "")
        self.tables.skip_copy(tracked, kept=kept or bool(gap) or (not created and self._source.start != "earliest"))
        if gap:
            self.lose(tracked, gap)
        return not gap

    def adopt(self, name: TableName) -> None:
        """A statement may come before any row, and a target that has the table must follow it."""
        known = self.tables.by_name.get(name)
        if known and known.announced:
            return
        tracked = known or self.track(name)
        if self._describe(name)[1]:
            self.introduce(tracked, Said(name, DDL))
        elif not tracked.defined:
            self.drop(tracked)

    @staticmethod
    def is_real(tracked: Tracked) -> bool:
        return tracked.name != UNREADABLE

    def unreadable(self) -> Tracked:
        """The table of the messages that name none."""
        if not (tracked := self.tables.by_name.get(UNREADABLE)):
            tracked = self.track(UNREADABLE)
            self.tables.define(tracked, types.with_column(types.empty_table(UNREADABLE), Column(0, "none", types.TEXT)))
            self.tables.skip_copy(tracked)
        return tracked

    def alter(self, tracked: Tracked, table: Table, rewrites: str = "") -> None:
        if table != self.raw(tracked) or rewrites:
            self.tables.alter(tracked, table, rewrites)
        self.touch(tracked)

    def drop(self, tracked: Tracked) -> None:
        self.tables.drop(tracked)
        del self.fed[tracked]
        self._publisher.store(Part.CAPTURE, feed_key(tracked.id), None)

    def touch(self, tracked: Tracked) -> None:
        self._publisher.store(Part.CAPTURE, feed_key(tracked.id), self.fed[tracked])

    # Holding

    def hold(self, tracked: Tracked, trouble: Trouble, since: Offsets, new_column: str = "") -> None:
        """Its messages wait in the feed."""
        fed = self.fed[tracked]
        fed.trouble, fed.since, fed.new_column = trouble, self._resumption(fed, since), new_column
        self.tables.hold(tracked, trouble)
        self.touch(tracked)

    def _resumption(self, fed: FeedTable, here: Offsets) -> Offsets:
        start = self._progress.floor if fed.since is None else fed.since
        return {name: max(offset, start.get(name, 0)) for name, offset in here.items()}

    def lose(self, tracked: Tracked, cause: str) -> None:
        """Some of its changes cannot be had from the feed."""
        fed = self.fed[tracked]
        fed.since, fed.new_column = None, ""
        fed.trouble = None if self._source.copy_from else Trouble(cause, RELOAD)
        if fed.trouble:
            self.tables.hold(tracked, fed.trouble)
        else:
            self.tables.want_copy(tracked, cause, urgent=True)
        self.touch(tracked)

    def hold_uncopied(self) -> None:
        """Without a database to read, whatever asks for a copy holds its table."""
        for tracked in [t for t in self.tables.unsettled if t.wanted and t.announced and t not in self.tables.held]:
            assert tracked.wanted is not None
            if trouble := self.tables.ruling(tracked).trouble:
                self.tables.hold(tracked, trouble)
            elif not self._source.copy_from:
                self.lose(tracked, f"it needs a new copy: {tracked.wanted.reason}")

    def reloaded(self, tracked: Tracked, target: str | None, since: Offsets) -> None:
        """The user says that the target has its rows as of that place in the feed."""
        if not tracked.announced or self.tables.ruling(tracked).trouble:
            return
        self.tables.want_copy(tracked, "it was loaded again", target if tracked.flowing else None, urgent=True)
        self.tables.skip_copy(tracked, kept=True)
        self.go_on(tracked, since)

    def go_on(self, tracked: Tracked, since: Offsets) -> None:
        progress, fed = self._progress, self.fed[tracked]
        for name, offset in since.items():
            if offset < (here := progress.offsets.get(name, 0)):
                progress.floor[name], progress.offsets[name] = max(here, progress.floor.get(name, 0)), offset
                self._keep_others_at(tracked, name, here)
        fed.behind = fed.trouble is not None and fed.since is not None
        fed.trouble, fed.since, fed.new_column, self.rewound = None, since, "", True
        self.tables.held.pop(tracked, None)
        self.tables.revision += 1
        self.touch(tracked)

    def _keep_others_at(self, tracked: Tracked, name: str, here: int) -> None:
        """Those that were being read again too have had what lies before."""
        for other, fed in self.fed.items():
            if other is not tracked and fed.since is not None and not fed.trouble and fed.since.get(name, 0) < here:
                fed.since = fed.since | {name: here}
                self.touch(other)

    def tidy(self) -> bool:
        """Returns whether any message is still not for every table."""
        offsets = self._progress.offsets

        def is_passed(marks: Offsets) -> bool:
            return all(offsets.get(name, offset) >= offset for name, offset in marks.items())

        if self._progress.floor and not is_passed(self._progress.floor):
            return True
        self._progress.floor, waiting = {}, False
        for tracked, fed in self.fed.items():
            if fed.since is not None and not fed.trouble and is_passed(fed.since):
                fed.since, fed.behind = None, False
                self.touch(tracked)
            waiting |= fed.since is not None and not fed.trouble
        return waiting
