"""The capture service: one loop that reads a source's log, publishes marks, and answers requests."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from tailrace.config.patterns import Patterns
from tailrace.config.plan import Plan, Replanned
from tailrace.config.rules import digest_of_secret
from tailrace.runtime import liveness
from tailrace.runtime.reports import ServiceReport, TableReport
from tailrace.runtime.service import Service
from tailrace.topics.requests import Request, Requester, Requests
from tailrace.topics.state_topic import Part
from tailrace_capture.cascading.cascade_rows import CascadeRows
from tailrace_capture.copying.pool import Inbox
from tailrace_capture.copying.throttle import Throttle
from tailrace_capture.monitor.poller import Poll, Poller
from tailrace_capture.monitor.requests import concern
from tailrace_capture.monitor.retention import RetentionPoller
from tailrace_capture.monitor.status import Status
from tailrace_capture.monitor.wait import Waits
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.publish.schema_registry import SchemaRegistry
from tailrace_capture.rules.rulebook import Rulebook
from tailrace_capture.rules.unmatched_rules import refuse_misspellings
from tailrace_capture.source import Log, Parts, source_of
from tailrace_capture.state.checkpoint import PROGRESS
from tailrace_capture.state.startup import Startup
from tailrace_capture.tables.tracker import TableTracker
from tailrace_capture.tables.versions import Versions


class Capture:
    """`folder` is where it may keep files, all of which it can rebuild."""

    def __init__(self, service: Service, folder: Path | None = None) -> None:
        self._service, self._folder = service, folder
        with ExitStack() as resources:
            self._open(resources)
            self._resources = resources.pop_all()

    def _open(self, resources: ExitStack) -> None:
        service, own = self._service, resources.enter_context
        source = source_of(service.read_again() if source_of(service.file).reloads_settings else service.file)
        kafka = service.kafka()
        kafka.create_own_topics()
        producer = kafka.producer("capture")  # this fences the process before us, so it comes before any reading
        startup = self._startup = Startup(kafka, producer, service.status_store, source.progress_type)
        log: Log[Any] = source.open(startup, resources)
        entries = startup.begin(log.progress, log.servers)

        requests = self._requests = own(closing(Requests(kafka, log.progress.requests, service.file, concern)))
        pipeline, dialect, history = requests.pipeline, log.dialect, startup.history
        kafka.topics = pipeline.topics
        patterns = Patterns(pipeline.source.tables, ignore_case=dialect.ignores_case)
        if dialect.list_columns:
            refuse_misspellings(pipeline, patterns, history, dialect.list_columns)
        if not requests.plan.version:
            Requester(kafka).put_into_effect(Plan.of(service.file))

        publisher = self._publisher = Publisher(kafka, producer, log.progress, log.prepare_mark, log.acknowledge)
        for (part, key), value in entries.items():
            publisher.store(part, key, value)
        rulebook = Rulebook(pipeline, dialect, history, partial(publisher.store, Part.HISTORY))
        registry = SchemaRegistry(service.file, history, publisher)
        versions = Versions(publisher, registry, history, startup.tables, rulebook)
        tables = self._tables = TableTracker(startup.tables, patterns, versions, publisher, dialect)
        self._log, self._inbox, self._throttle = log, Inbox(), Throttle(pipeline, publisher)
        rows = None
        if self._folder and dialect.hides_cascades:
            rows = CascadeRows.open(self._folder / "rows", pipeline, tables, rulebook, publisher)
        if rows:
            resources.callback(rows.close)
        else:
            log.progress.row_index = ""
        log.start(Parts(pipeline, tables, rulebook, publisher, self._throttle, self._inbox, service.status_store, rows))

        self._waits = Waits(tables, log, publisher)
        self._status = Status(tables, publisher, log.describe)
        self._retention = own(closing(RetentionPoller(kafka, log.watcher())))
        poller = Poller(requests, service.status_store, log.watcher(), log.progress.pipeline, self._inbox, self._take)
        self._poller = own(closing(poller))

    def run(self) -> None:
        can_copy = self._requests.pipeline.source.can_copy
        while not self._service.interrupted.is_set():
            liveness.beat()
            self._log.read()
            self._inbox.drain()
            self._log.tend()
            self._poller.copying = can_copy and bool(self._tables.unsettled)
            if self._publisher.due_in() <= 0:
                self._publisher.publish()
            self._answer_waits()

    def _answer_waits(self) -> None:
        answers = list(self._waits.step())
        self._status.note(now=bool(answers))
        for token, mark in answers:
            self._poller.answer(token, mark)
            self._service.report_now()

    def _take(self, poll: Poll) -> None:
        """Act on what the poller has found."""
        progress, throttle = self._publisher.progress, self._throttle
        for request, progress.requests in poll.requests:
            if request:
                self._obey(request)
            self._publisher.store(Part.CAPTURE, PROGRESS, progress)
        throttle.rate = self._requests.pipeline.copying.rows_per_second
        if poll.applied is not None:
            throttle.applied, throttle.absent = poll.applied, poll.absent
        for token, goal in poll.waits.items():
            self._waits.add(token, goal)

    def _obey(self, request: Request) -> None:
        progress = self._publisher.progress
        if request.reached and self._startup.starts.disown(request.reached, progress):
            # The cause is stored first, so that whichever process comes next begins the pipeline again.
            progress.lost = f"Kafka has lost marks that the target {request.target} has applied"
            self._publisher.publish()
            raise Replanned
        if request.table_id and request.name:
            self._tables.repeat_end(request.table_id, request.name, request.version)
        self._log.obey(request)

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        report, tables = self._status.report(self._requests.plan.version, self._retention.latest, self._log.lag)
        report.trouble = report.trouble or self._log.trouble
        report.secret = digest_of_secret(self._requests.pipeline.mask_secret)
        self._service.plan = self._requests.plan
        return report, tables

    def close(self) -> None:
        self._resources.close()
