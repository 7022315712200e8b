"""The writer service for one target: a Faust agent for each channel that this process has."""

import logging
from contextlib import ExitStack, closing, suppress
from functools import partial

from confluent_kafka import Message

from tailrace.config.pipeline import Pipeline
from tailrace.config.plan import Replanned
from tailrace.config.routing import Routing
from tailrace.errors import Blocked, Fenced, Refused, TailraceError, Unavailable
from tailrace.runtime import clock, liveness
from tailrace.runtime.reports import PAUSED, ServiceReport, TableReport
from tailrace.runtime.service import Service
from tailrace.topics.client import Kafka
from tailrace.topics.requests import Request, Requests, read_pause
from tailrace.topics.schema_history import SchemaHistory
from tailrace_writers.drivers import connect, is_the_source
from tailrace_writers.lanes.group import LaneGroup
from tailrace_writers.lanes.takeover import take_over
from tailrace_writers.schema import describe
from tailrace_writers.state.claims import namesake, stake_claim
from tailrace_writers.state.context import Context, is_ordered
from tailrace_writers.state.restores import check_not_restoring
from tailrace_writers.status import table_reports

TRASH_SECONDS = 7 * 86400

log = logging.getLogger(__name__)


def _concern(name: str, pipeline: Pipeline) -> object:
    return pipeline.channels, is_ordered(pipeline), name in pipeline.targets and Routing(pipeline, name).settings


class WriterService:
    def __init__(self, service: Service, name: str) -> None:
        self._service = service
        self._name = name
        self._reported: tuple[object, dict[int, TableReport]] = None, {}
        self._purge_at = 0.0
        with ExitStack() as resources:
            self._assemble(resources)
            self._resources = resources.pop_all()

    def _assemble(self, resources: ExitStack) -> None:
        service, name, own = self._service, self._name, resources.enter_context
        file, kafka = service.read_again(), service.kafka()
        self._file = file
        self._describes = bool(file.source.format) and file.targets[name].on_existing == "adopt"
        kafka.create_own_topics()
        self._check_pause(kafka)
        with service.stall.waiting_for("the target to connect"):
            target = self._target = own(closing(connect(file, name, kafka)))
        history = own(closing(SchemaHistory(kafka)))
        identity = history.identity()
        if target.identity() in (identity.source, *identity.standbys):
            raise is_the_source(name)
        self._requests = own(closing(Requests(kafka, None, file, partial(_concern, name))))
        self._obeyed, pipeline = self._requests.start, self._requests.pipeline
        if name not in pipeline.targets:
            raise Unavailable("tailrace", f"the target {name} is not in effect", "tailrace apply FILE")
        channels = kafka.await_partitions(kafka.routed, pipeline.channels)
        two_phase = pipeline.targets[name].commit == "two-phase"
        if two_phase and service.slot and service.slot.among > 1:
            raise TailraceError("pipeline file", f"targets.{name}.commit has changed", f"restart the writers of {name}")
        if not service.slot or not (ours := list(filter(service.slot.has, range(channels)))):
            raise Fenced("tailrace", "standing by: every channel has a process")
        wanted = Routing(pipeline, name).wanted
        with service.stall.waiting_for("the target to get ready"):
            if other := namesake(target, pipeline, name, identity):
                raise other
            check_not_restoring(target)
            target.prepare()
            state_store, commit_log = take_over(
                target,
                identity.pipeline,
                ours,
                wanted,
                start=max(self._start_time(), identity.began),
                two_phase=two_phase,
                check=partial(self._check_pause, kafka),
            )
            if 0 in ours:
                stake_claim(target, identity)
        context = self._context = Context.of(pipeline, name, kafka, history, identity.pipeline, state_store, ours)
        context.interrupted, context.report_now = service.interrupted, service.report_now
        context.doubts, self._epoch = self._requests.doubts, self._find_epoch(context)
        self._group = own(closing(LaneGroup(context, commit_log if two_phase else None)))
        reason = "the target has missed some of its changes"
        context.send(*(Request("recopy", name, i, since, reason) for i, since in state_store.awaited(ours).items()))

    def _find_epoch(self, context: Context) -> str:
        """Return the reported epoch, or a new one if the target has gone back, as by a restore or a failover."""
        earlier = self._service.status_store.report(self._service.name) or ServiceReport()
        reached = min(sync.position.number for sync in context.own_channels.values())
        return str(clock.time_ns()) if reached < earlier.stored else earlier.epoch

    def _check_pause(self, kafka: Kafka) -> None:
        if reason := read_pause(kafka, self._name):
            raise Fenced("tailrace", f"{PAUSED} {reason}", f"tailrace resume FILE {self._name}")

    def _start_time(self) -> int:
        """Return the time to read from.

        A target that was added later gets copies of its own, and skips what the topics hold.
        """
        if self._name not in self._requests.plan.latecomers:
            return 0
        capture = self._service.status_store.report("capture")
        return capture.recent_marks[-1][1] if capture and capture.recent_marks else clock.time_ns() // 10**6

    def run(self) -> None:
        self._group.run(self)

    def poll(self) -> list[Message]:
        for request, offset in self._requests.take(0.05 if self._describes else 0.5):
            if request and request.kind == "resume" and request.target in (None, self._name):
                self._resume()
            if request and request.kind in ("pause", "reload") and request.target == self._name:
                raise Replanned
            self._obeyed = offset
            self._service.report_now()
        return []

    def _resume(self) -> None:
        """Retry the held tables. Restart if the target's settings have changed, since that may have been the remedy."""
        settings, now = self._file.targets[self._name], self._service.read_again().targets.get(self._name)
        others = {"tables", "rules", "deploy"}
        if now and now.model_dump(exclude=others) != settings.model_dump(exclude=others):
            raise Replanned
        self._group.lagging.resume()
        for lane in self._group.lanes:
            lane.resuming = bool(lane.safe.held)

    def handle(self, batch: list[Message]) -> None:
        if self._describes:
            describe.answer(self._service.status_store, self._name, self._target, self._context.mappings.routing)
        if (context := self._context).shared:
            self._group.lagging.exchange(self._target)
            for table_id in context.state_store.awaited(context.own_channels).keys() | {
                i for lane in self._group.lanes for i in lane.safe.held
            }:
                context.record(self._target, table_id)  # another process may finish the copy that the table waits for
        if clock.monotonic() > self._purge_at and 0 in self._context.own_channels:
            self._purge_at = clock.monotonic() + 3600
            self._empty_trash()

    def _empty_trash(self) -> None:
        state_store, target = self._context.state_store, self._target
        for key, trash in list(state_store.trash.items()):
            if clock.time() - trash.time > TRASH_SECONDS:
                with suppress(Blocked, Refused), liveness.excused():
                    target.tables.drop(trash.name)
                    target.begin()
                    state_store.commit(target, {key: None})

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        """Return the reports. Positions are read before tables, so that no table's state is older than they are."""
        context, lanes = self._context, self._group.lanes
        obeyed = 0 if any(lane.resuming for lane in lanes) else self._obeyed
        report = ServiceReport(context.pipeline_id, plan=self._requests.plan.version, requests=obeyed)
        report.trouble = next(filter(None, (lane.waiting or lane.transaction.stall.trouble() for lane in lanes)), None)
        report.channels = [sync.report() for sync in context.own_channels.values()]
        report.mark, report.rows = min(channel.mark for channel in report.channels), self._group.rows
        report.read_to = min(channel.time for channel in report.channels)
        report.stored = min(channel.stored for channel in report.channels)
        report.drift, report.epoch = self._group.drift, self._epoch
        revision, lagging = context.state_store.revision, dict(self._group.lagging.tables)
        ahead = [record.id for record in list(context.state_store.tables.values()) if context.is_ahead(record)]
        version = revision, lagging, ahead, self._requests.doubts.revision
        if version != self._reported[0]:
            self._reported = version, table_reports(context, lagging)
        return report, self._reported[1]

    def close(self) -> None:
        self._resources.close()
