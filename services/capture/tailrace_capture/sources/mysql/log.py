"""The binlog as capture's `Log`: one dump, with copies and checks running beside it."""

import logging
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from tailrace.config.pipeline import Pipeline
from tailrace.model.position import LogPosition
from tailrace.net.urls import Address
from tailrace.runtime.reports import TableReport, Trouble
from tailrace.topics.requests import Request
from tailrace.topics.state_topic import Part
from tailrace_capture.copying.copier import Copier
from tailrace_capture.copying.pool import ReaderPool
from tailrace_capture.monitor.inventory_poller import InventoryPoller
from tailrace_capture.monitor.lag import Lag
from tailrace_capture.source import Log, Parts
from tailrace_capture.sources.mysql.binlog.cascade_checks import CascadeChecks
from tailrace_capture.sources.mysql.binlog.cascades import Cascades
from tailrace_capture.sources.mysql.binlog.ddl_follower import DdlFollower
from tailrace_capture.sources.mysql.binlog.discovery import Discovery
from tailrace_capture.sources.mysql.binlog.merge_tables import MergeTables
from tailrace_capture.sources.mysql.binlog.reader import BinlogReader
from tailrace_capture.sources.mysql.binlog.schema_collations import SchemaCollations
from tailrace_capture.sources.mysql.binlog.statement_parser import StatementParser
from tailrace_capture.sources.mysql.binlog.statement_writes import StatementWrites
from tailrace_capture.sources.mysql.binlog.stream import READ_BYTES, Stream
from tailrace_capture.sources.mysql.binlog.watcher import BinlogWatcher
from tailrace_capture.sources.mysql.client.charsets import Charsets
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.client.dialect import dialect_of
from tailrace_capture.sources.mysql.client.reader import MySQLReader
from tailrace_capture.sources.mysql.inventory import take_inventory
from tailrace_capture.sources.mysql.startup.binlog_filters import binlog_filters
from tailrace_capture.sources.mysql.startup.failover import FailoverPoller
from tailrace_capture.sources.mysql.startup.resume import resume
from tailrace_capture.sources.mysql.startup.start_position import keep_rows
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.state.startup import Startup

GATHER_SECONDS = 0.01
SMALL_READ = 64 << 10

log = logging.getLogger(__name__)


class Binlog(Log[LogPosition]):
    def __init__(self, file: Pipeline, startup: Startup, resources: ExitStack) -> None:
        self._addresses = [Address.parse(url) for url in file.source.urls]
        opening = self._opening = resume(self._addresses, file.source.start, startup)
        self.progress, self.servers = opening.progress, opening.fingerprints
        self._entries, self._resources = startup.entries, resources
        connection = self._connection = resources.enter_context(closing(Connection(opening.address)))
        charsets = Charsets(connection.query)
        self._parser = StatementParser(connection, charsets.decode)
        self.dialect = replace(
            dialect_of(connection),
            charsets=charsets,
            ignores_case=self._parser.server.lower_case_names,
            hides_cascades=opening.server.hides_cascades,
        )
        self._lag = Lag()
        self._drained = True  # all that was received has been decoded

    def start(self, parts: Parts) -> None:
        opening, connection, own = self._opening, self._connection, self._resources.enter_context
        address, progress, tables, publisher = opening.address, opening.progress, parts.tables, parts.publisher
        self._tables, self._publisher, self._inbox = tables, publisher, parts.inbox
        if problem := next(binlog_filters(connection, tables.patterns), None):  # `check` may not have been run
            raise problem
        if opening.keeps_rows:
            keep_rows(tables, progress.position, connection, self._parser.meaning)

        gtids = opening.server.parse_gtids(progress.gtids)
        skipped = gtids if progress.overlapping else None
        stream = self._stream = own(closing(Stream(address, progress.position, tables.lookup, skipped)))
        catalog_reader = own(closing(ReaderPool(partial(Connection, address), 1, parts.inbox)))
        schemas = SchemaCollations(self._entries, partial(publisher.store, Part.CAPTURE))
        self._discovery = Discovery(tables, schemas, progress, stream, catalog_reader)
        follower = DdlFollower(tables, schemas, self._discovery)
        self._cascade_checks = CascadeChecks(tables, progress, stream, catalog_reader)
        self._writes = StatementWrites(tables, progress, stream, connection)
        self._merges = MergeTables(tables, progress, stream, connection)
        self._copier = Copier(parts, stream, partial(MySQLReader, address), self._resources)
        self._reader = BinlogReader(
            stream,
            tables,
            publisher,
            progress=progress,
            connection=connection,
            gtids=gtids,
            parser=self._parser,
            follower=follower,
            copier=self._copier,
            cascades=Cascades(tables, stream, self._cascade_checks),
            writes=self._writes,
            merges=self._merges,
        )
        if opening.purged:
            follower.distrust_all("the source's binlog was purged, reset or restored")
        follower.review_engines()
        self._reader.refresh()
        self._copier.resume()
        take = partial(take_inventory, tables=parts.pipeline.source.tables)
        own(closing(InventoryPoller(Connection(address), take, parts.inbox, publisher)))
        self._failover = own(closing(FailoverPoller(self._addresses, address, progress, parts.inbox)))
        log.info("reading %s from %s", address, progress.position)

    def read(self) -> None:
        if self._drained:
            self._receive()
        self._drained = self._reader.read()

    def _receive(self) -> None:
        """While no mark is due, let small transactions gather: waking for each would cost more than decoding it."""
        has_work = self._tables.unsettled or self._tables.checks or self._cascade_checks
        size = self._stream.receive(min(self._publisher.due_in(), 0.05 if has_work else 0.5), self._inbox.fileno())
        self._publisher.backlog = size == READ_BYTES
        if 0 < size < SMALL_READ and not self._copier.waits_for_log and (gather := self._publisher.resting_for()) > 0:
            self._inbox.wait(min(gather, GATHER_SECONDS))
            self._stream.receive(0)

    def tend(self) -> None:
        decoder = self._stream.decoder
        if between := not decoder.in_transaction:
            self._discovery.step()
            self._reader.refresh()
        elif self._tables.unsettled or self._tables.checks:
            decoder.stop_at(self._stream.position.file, self._stream.position.offset + 1)
        self._cascade_checks.step()
        self._copier.step(between_transactions=between)
        self._publisher.lag = self._lag.seconds(self.progress.position, self.progress.commit_time)

    def obey(self, request: Request) -> None:
        if request.kind == "resume":
            self._discovery.retry_now()
        elif request.kind == "relist":
            self._discovery.list_again()
        elif request.kind == "recopy" and request.since is None:
            self._doubt_definition(request.table_id)
        self._copier.obey(request)

    def _doubt_definition(self, table_id: int | None) -> None:
        """Check the definition of a table that is to be repaired, since a copy would not undo an unlogged ALTER."""
        if (tracked := self._tables.by_id.get(table_id or 0)) and tracked.defined:
            self._tables.doubt(tracked)

    def watcher(self) -> BinlogWatcher:
        opening = self._opening
        return BinlogWatcher(opening.address, self._addresses, opening.progress, self._lag, self._inbox)

    def has_reached(self, end: LogPosition) -> bool:
        return self.progress.position.reached(end)

    def is_checked(self, seq: int) -> bool:
        checks = self._tables.checks, self._cascade_checks, self._writes, self._merges
        return self._discovery.settled and not any(each.has_pending(seq) for each in checks)

    def describe(self, tracked: Tracked) -> TableReport:
        return self._copier.describe(tracked, self._discovery.delays.get(tracked))

    @property
    def lag(self) -> float:
        return self._lag.latest

    @property
    def trouble(self) -> Trouble | None:
        return self._failover.trouble
