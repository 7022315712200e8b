"""The capture service: one binlog reader, with copies running beside it."""

import logging
import secrets
import time
from contextlib import ExitStack, closing
from functools import partial

from tailrace.history import IDENTITY, Identity
from tailrace.kafka import Kafka
from tailrace.patterns import Patterns
from tailrace.pipeline import Pipeline
from tailrace.plan import Plan
from tailrace.reports import ServiceReport, TableReport
from tailrace.requests import Request, Requester, Requests
from tailrace.service import Service
from tailrace.state import Part, read_state
from tailrace.table import Table
from tailrace.urls import Address
from tailrace_capture.binlog_reader import BinlogReader
from tailrace_capture.charsets import Charsets
from tailrace_capture.collations import read_collation
from tailrace_capture.connection import Connection
from tailrace_capture.copying.job import Surroundings
from tailrace_capture.copying.schedule import Copies
from tailrace_capture.copying.throttle import Throttle
from tailrace_capture.definitions import Definitions
from tailrace_capture.discovery import Discovery
from tailrace_capture.follower import Follower
from tailrace_capture.interpreter import Interpreter
from tailrace_capture.kernel.events import Events
from tailrace_capture.kernel.shaping import shape_events
from tailrace_capture.lag import Lag
from tailrace_capture.lookout import Lookout, Sighting
from tailrace_capture.origin import Server, can_go_on
from tailrace_capture.probes import Probes
from tailrace_capture.publisher import Publisher
from tailrace_capture.readers import Inbox, Readers
from tailrace_capture.reads import Reads
from tailrace_capture.rereads import Rereads
from tailrace_capture.rulebook import Rulebook
from tailrace_capture.start import find_start, unchanged_since
from tailrace_capture.state import PROGRESS, Progress, State
from tailrace_capture.status import table_report
from tailrace_capture.stream import Stream
from tailrace_capture.tables import Tables

GATHER_SECONDS = 0.01
SMALL_READ = 64 << 10

log = logging.getLogger(__name__)


def _concern(pipeline: Pipeline) -> object:
    """All but the channels, which are not its business, and the rate, which it changes as it runs."""
    rules = {glob: rule.spelled(without=["channel"]) for glob, rule in pipeline.rules.items()}
    targets = {name: (target.tables, target.rules) for name, target in pipeline.targets.items()}
    copying = pipeline.copying.model_dump(exclude={"rows_per_second"})
    return pipeline.source.tables, [rule for rule in rules.items() if rule[1]], targets, copying


class Capture:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._inbox = Inbox()
        self._lag = Lag()
        self._reported: tuple[float, int, int, dict[int, TableReport]] = (0.0, -1, 0, {})
        with ExitStack() as resources:
            self._assemble(resources)
            self._resources = resources.pop_all()

    def _assemble(self, resources: ExitStack) -> None:
        file, own = self._service.file, resources.enter_context
        address, kafka = Address.parse(file.source.url), Kafka(file)
        connection = own(closing(Connection(address)))
        server = Server.of(connection)
        kafka.create_own_topics()
        producer = kafka.producer("capture")  # fence first, then read
        state = State.load(read_state(kafka, Part.CAPTURE))
        state = state or State(
            Progress(secrets.token_hex(8), server.identity, *find_start(connection, server, file.source.start))
        )
        server.check_same(progress := state.progress, connection)
        if purged := not can_go_on(connection, progress):
            log.warning(
                "the source no longer has its binlog from %s: every table will be copied again", progress.position
            )
            (progress.position, progress.gtids), progress.log_birth = server.present(connection), ("", 0)
        requests = self._requests = own(closing(Requests(kafka, progress.requests, file, _concern)))
        if not requests.plan.version:
            Requester(kafka).put_into_effect(Plan.of(file))
        pipeline = requests.pipeline

        charsets = Charsets(connection.query)
        interpreter = Interpreter(connection, charsets.decode)
        publisher = self._publisher = Publisher(kafka, producer, progress)
        history, keep = read_state(kafka, Part.HISTORY), partial(publisher.store, Part.HISTORY)
        self._rulebook = Rulebook(pipeline, history, partial(read_collation, connection.query), keep)
        definitions = Definitions(publisher, history, state.tables, self._rulebook)
        patterns = Patterns(pipeline.source.tables, ignore_case=interpreter.server.lower_case_names)
        is_new = not progress.mark_number
        tables = self._tables = Tables(
            state.tables, patterns, definitions, publisher, charsets, hidden_cascades=server.hides_cascades
        )
        if is_new:
            keep(IDENTITY, Identity(progress.pipeline, server.fingerprint))
        if is_new and file.source.start != "copy":
            self._keep_rows(unchanged_since(progress.position, connection, patterns, interpreter.meaning))

        stream = self._stream = own(closing(Stream(address, progress.position, tables.lookup)))
        catalog_reader = own(closing(Readers(address, 1, self._inbox, raw=False)))
        self._discovery = Discovery(tables, state.schemas, stream, catalog_reader, publisher)
        follower = Follower(tables, state.schemas, self._discovery, publisher)
        # One more than copies may use, so that rows logged in part never queue behind chunks.
        row_readers = own(closing(Readers(address, pipeline.copying.readers + 1, self._inbox, raw=True)))
        self._reads = Reads(stream, tables.windows, row_readers, own(closing(Connection(address, raw=True))))
        self._rereads = Rereads(tables, self._reads, progress, self._emit)
        self._reader = BinlogReader(
            stream,
            tables,
            publisher,
            connection=connection,
            gtids=server.parse_gtids(progress.gtids),
            interpreter=interpreter,
            follower=follower,
            rereads=self._rereads,
            emit=self._emit,
        )
        if purged:
            follower.distrust_all("the binlog was purged before it had been read")
        self._reader.refresh()
        self._throttle = Throttle(pipeline, publisher)
        around = Surroundings(
            pipeline.copying, tables, self._reads, self._rereads, self._throttle, self._inbox, self._publish
        )
        self._copies = own(closing(Copies(around)))
        self._probes = Probes(tables, self._discovery, publisher)
        board = self._service.board
        self._lookout = own(
            closing(Lookout(pipeline, requests, board, Connection(address), progress, self._inbox, self._see))
        )
        log.info("reading %s from %s", address, progress.position)

    def _keep_rows(self, unchanged: list[Table]) -> None:
        tracked = [self._tables.track(table.name) for table in unchanged]
        for each, table in zip(tracked, unchanged, strict=True):
            self._tables.define(each, table)
        for each in tracked:
            if each.selected and not self._tables.ruling(each).trouble:
                self._tables.skip_copy(each, kept=True)

    def run(self) -> None:
        drained = True
        while not self._service.interrupted.is_set():
            if drained:
                self._receive()
            drained = self._reader.read()
            self._inbox.drain()
            self._tend_tables()
            progress = self._publisher.progress
            self._publisher.lag = self._lag.seconds(progress.position, progress.commit_time)
            if self._publisher.due_in() <= 0:
                self._publisher.publish()
            for token, mark in self._probes.step():
                self._lookout.answer(token, mark)
                self._reported = (0.0, -1, *self._reported[2:])
            self._note_status()

    def _receive(self) -> None:
        """While no mark is due, let small transactions gather: waking for each would cost more than decoding it."""
        due_in = self._publisher.due_in()
        patience = min(due_in, 0.05 if self._tables.unsettled else 0.5)
        size = self._stream.receive(patience, self._inbox.descriptor)
        if 0 < size < SMALL_READ and not self._reads.waiting and (gather := self._publisher.resting_for()) > 0:
            self._inbox.wait(min(gather, GATHER_SECONDS))
            self._stream.receive(0)

    def _tend_tables(self) -> None:
        decoder = self._stream.decoder
        if between := not decoder.in_transaction:
            self._discovery.step()
            self._reader.refresh()
        elif self._tables.unsettled:
            decoder.stop_at(self._stream.position.file, self._stream.position.offset + 1)
        self._reads.step()
        self._rereads.step()
        self._copies.step(may_begin=between)
        self._lookout.copying = bool(self._copies.jobs)

    def _emit(self, events: Events) -> None:
        self._copies.tap(events)
        self._publish(events)

    def _publish(self, events: Events) -> None:
        tables = self._tables
        shaped = tables.codecs.shapers and tables.codecs.shapers.keys() & events.tables()
        self._publisher.add(shape_events(events, tables.codecs.shapers) if shaped else events)
        for table_id in shaped or ():
            shaper = tables.codecs.shapers[table_id]
            if shaper.null_keys or shaper.undecided:
                shaper.null_keys = shaper.undecided = 0
                tables.interrupt(tables.by_id[table_id], "a row does not fit its rules")

    def _see(self, sighting: Sighting) -> None:
        for request, self._publisher.progress.requests in sighting.requests:
            if request:
                self._obey(request)
            self._throttle.rate = self._requests.pipeline.copying.rows_per_second
            self._publisher.store(Part.CAPTURE, PROGRESS, self._publisher.progress)
        if sighting.applied is not None:
            self._throttle.applied = sighting.applied
        if sighting.end:
            self._lag.sample(sighting.time, sighting.end)
            for token in sighting.probes:
                self._probes.add(token, sighting.end, sighting.requests_end)

    def _obey(self, request: Request) -> None:
        if request.kind == "resume":
            self._discovery.retry_now()
            return
        tables, routing = self._tables, self._rulebook.routings.get(request.target or "")
        if request.target and not routing:
            return
        for tracked in filter(
            None, map(tables.by_id.get, [request.table_id] if request.table_id else list(tables.by_id))
        ):
            last = max(tracked.copied_at.get("", 0), tracked.copied_at.get(request.target or "", 0))
            if routing and tracked.name not in routing.wanted:
                tables.describe(tracked)
            elif request.since is None or last <= request.since:
                tables.want_copy(tracked, request.reason, request.target, urgent=request.since is None)

    def _note_status(self) -> None:
        """Made on this thread, and only of what is published."""
        when, revision, _, reports = self._reported
        tables, published = self._tables, self._publisher.recent[-1].number
        if self._publisher.progress.mark_number != published and revision >= 0:
            return
        if revision != tables.revision or tables.unsettled:
            if time.monotonic() - when < 0.4:
                return
            when, reports = time.monotonic(), {}
            for tracked in (table for table in tables.by_id.values() if table.selected):
                delay = self._discovery.delays.get(tracked) or self._rereads.delays.get(tracked)
                job = self._copies.jobs.get(tracked)
                reports[tracked.id] = table_report(tables, tracked, job, delay or self._copies.delay(tracked))
        self._reported = when, tables.revision, published, reports
        if revision < 0:
            self._service.report_now()

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        publisher, (_, _, mark, tables) = self._publisher, self._reported
        progress, recent = publisher.progress, list(publisher.recent)[-64:]
        report = ServiceReport(progress.pipeline, mark=mark, rows=recent[-1].rows, requests=progress.requests)
        report.listed, report.position, report.lag = self._discovery.listed, str(progress.position), self._lag.latest
        self._service.plan = self._requests.plan
        report.plan = self._requests.plan.version
        report.trouble = publisher.stall.trouble()
        report.recent_marks = [(published.number, published.source_time) for published in recent]
        return report, tables

    def close(self) -> None:
        self._resources.close()
