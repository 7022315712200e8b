"""The write-ahead log as capture's `Log`: one stream, with copies and polls of the catalog running beside it."""

import logging
from contextlib import ExitStack, closing
from functools import partial

from tailrace.config.pipeline import Pipeline
from tailrace.runtime.reports import TableReport, Trouble
from tailrace.topics.requests import Request
from tailrace.topics.state_topic import Part
from tailrace_capture.copying.copier import Copier
from tailrace_capture.copying.pool import ReaderPool
from tailrace_capture.monitor.inventory_poller import InventoryPoller
from tailrace_capture.monitor.lag import Lag
from tailrace_capture.rules.unmatched_rules import hiding_rules
from tailrace_capture.source import Log, Parts
from tailrace_capture.sources.postgresql.catalog.follower import Follower
from tailrace_capture.sources.postgresql.catalog.known import KnownTables
from tailrace_capture.sources.postgresql.catalog.polls import Polls
from tailrace_capture.sources.postgresql.catalog.reading import dialect_of
from tailrace_capture.sources.postgresql.catalog.survey import Surveyor
from tailrace_capture.sources.postgresql.client.reader import PostgreSQLReader
from tailrace_capture.sources.postgresql.client.servers import primary
from tailrace_capture.sources.postgresql.client.visibility import Visibility
from tailrace_capture.sources.postgresql.inventory import take_inventory
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.setup.resume import resume
from tailrace_capture.sources.postgresql.wal.reader import WalReader
from tailrace_capture.sources.postgresql.wal.stream import Stream
from tailrace_capture.sources.postgresql.wal.watcher import End, WalWatcher
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.state.startup import Startup

GATHER_SECONDS = 0.01
SMALL_READ = 64 << 10
VISIBLE_SECONDS = 10

log = logging.getLogger(__name__)


class WriteAheadLog(Log[End]):
    def __init__(self, file: Pipeline, startup: Startup, resources: ExitStack) -> None:
        self._file, self._entries, self._resources = file, startup.entries, resources
        connection = self._connection = resources.enter_context(closing(primary(file)))
        self._opening = resume(connection, file, startup)
        self.progress, self.servers = self._opening.progress, [connection.server.fingerprint]
        self.dialect = dialect_of(connection)
        self._lag = Lag()
        self._drained = True  # all that had arrived has been decoded

    def start(self, parts: Parts) -> None:
        connection, own, names = self._connection, self._resources.enter_context, Names.of(self._file.name)
        opening, tables, publisher, globs = self._opening, parts.tables, parts.publisher, parts.pipeline.source.tables
        self._tables, self._publisher, self._inbox, progress = tables, publisher, parts.inbox, opening.progress
        known = KnownTables(tables, self._entries, partial(publisher.store, Part.CAPTURE))
        follower = Follower(tables, known, connection.server.database)
        for tracked in known if opening.gap else ():
            tables.undefine(tracked, opening.gap)
        for description, counters in (each for each in opening.kept if each[0].name in tables.patterns):
            follower.define(tracked := follower.track(description), description, counters)
            if not tables.ruling(tracked).trouble:
                tables.skip_copy(tracked, kept=True)

        visibility = Visibility()
        visibility.at_start.note(connection)
        secret = opening.installation.secret
        stream = own(
            closing(Stream(connection, names, progress.pipeline, progress.position.offset, secret, progress.last))
        )
        pool = own(closing(ReaderPool(connection.another, 1, parts.inbox)))
        await_visible = partial(visibility.wait, seconds=VISIBLE_SECONDS)
        self._polls = Polls(tables, known, follower, progress, Surveyor(names, globs), pool, await_visible)
        self._copier = Copier(
            parts, stream, lambda: PostgreSQLReader(connection.another(), known.described, visibility), self._resources
        )
        self._stream, self._reader = (
            stream,
            WalReader(
                stream,
                tables,
                publisher,
                progress=progress,
                connection=connection,
                names=names,
                known=known,
                follower=follower,
                polls=self._polls,
                copier=self._copier,
                visibility=visibility,
                hides=any(hiding_rules(parts.pipeline)),
            ),
        )
        self._reader.refresh()
        self._copier.resume()
        own(
            closing(
                InventoryPoller(connection.another(), partial(take_inventory, tables=globs), parts.inbox, publisher)
            )
        )
        log.info("reading %s from %s", connection.address, progress.position)

    def read(self) -> None:
        if self._drained:
            self._receive()
        self._drained = self._reader.read()
        self._publisher.backlog = not self._drained and self._stream.decoder.received > SMALL_READ * 16

    def _receive(self) -> None:
        """While no mark is due, let small transactions gather: waking for each would cost more than decoding it."""
        decoder, has_work = self._stream.decoder, self._tables.unsettled or self._polls.is_busy
        arrived = self._stream.receive(min(self._publisher.due_in(), 0.05 if has_work else 0.25), self._inbox.fileno())
        small, decoder.received = decoder.received < SMALL_READ, 0
        if arrived and small and not self._copier.waits_for_log and (gather := self._publisher.resting_for()) > 0:
            self._inbox.wait(min(gather, GATHER_SECONDS))

    def tend(self) -> None:
        self._polls.step()
        self._reader.refresh()
        self._copier.step(between_transactions=True)
        self._publisher.lag = self._lag.seconds(self.progress.position, self.progress.commit_time)

    def obey(self, request: Request) -> None:
        if request.kind == "resume":
            self._tables.held.clear()
        self._polls.hurry()
        self._copier.obey(request)

    def acknowledge(self) -> None:
        self._stream.confirm(self.progress.position)

    def watcher(self) -> WalWatcher:
        progress, connection = self._opening.progress, self._connection.another()
        return WalWatcher(connection, self._file, progress, self._lag, self._inbox, self._polls.hurry)

    def has_reached(self, end: End) -> bool:
        return self.progress.position.reached(end.position) and self._polls.covered >= end.asked

    def is_checked(self, seq: int) -> bool:
        return self._polls.settled

    def describe(self, tracked: Tracked) -> TableReport:
        return self._copier.describe(tracked, self._polls.delays.get(tracked))

    @property
    def lag(self) -> float:
        return self._lag.latest

    @property
    def trouble(self) -> Trouble | None:
        return self._polls.trouble
