"""The writer service for one target: a Faust agent for each channel."""

import logging
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

from confluent_kafka import Message

from tailrace.agents import run_agents
from tailrace.errors import Blocked, Refused
from tailrace.history import History
from tailrace.kafka import Kafka
from tailrace.patterns import Patterns
from tailrace.reports import ServiceReport, TableReport
from tailrace.requests import Request, Requester, Requests
from tailrace.service import Service
from tailrace_writers.asides import CATCHING_UP, Aside, Asides
from tailrace_writers.channel_lane import ChannelLane, channel_report
from tailrace_writers.context import Context, Interrupted
from tailrace_writers.drivers import connect, is_the_source, owner_of
from tailrace_writers.gate import Gate
from tailrace_writers.ledger import Changes, Ledger, Position, TableRecord, channel_key, table_key
from tailrace_writers.target import Target

TRASH_SECONDS = 7 * 86400

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, service: Service, name: str) -> None:
        self._service = service
        self._interrupted = service.interrupted
        self._failure: Exception | None = None
        self._reported: tuple[object, dict[int, TableReport]] = None, {}
        self._purge_at = 0.0
        with ExitStack() as resources:
            self._assemble(name, resources)
            self._resources = resources.pop_all()

    def _assemble(self, name: str, resources: ExitStack) -> None:
        pipeline, own = self._service.pipeline, resources.enter_context
        kafka, settings = Kafka(pipeline), pipeline.targets[name]
        with closing(connect(pipeline, name)) as target:
            kafka.create_own_topics()
            history = own(closing(History(kafka)))
            pipeline_id = history.identity().pipeline
            if target.identity() == history.identity().source:
                raise is_the_source(name)
            target.prepare()
            ledger = _take_over(target, pipeline_id, kafka.partitions(kafka.routed))
        positions = [position for _, position in sorted(ledger.channels.items())]
        context = self._context = Context(
            name=name,
            owner=owner_of(pipeline, name),
            pipeline_id=pipeline_id,
            settings=settings,
            wanted=Patterns(settings.tables),
            connect=partial(connect, pipeline, name),
            kafka=kafka,
            history=history,
            requester=Requester(kafka),
            ledger=ledger,
            gates=[Gate(channel_report(position, position.number)) for position in positions],
            interrupted=self._interrupted,
            report_now=self._service.report_now,
        )
        self._requests = own(closing(Requests(kafka, None)))
        self._obeyed = self._requests.start
        self._asides = Asides(context, self._fail)
        self._lanes = [own(closing(ChannelLane(context, position, self._asides))) for position in positions]
        for table_id, since in ledger.awaited().items():
            context.requester.send(
                Request("recopy", name, table_id, since, "the target has missed some of its changes")
            )

    def run(self) -> None:
        for record in list(self._context.ledger.tables.values()):
            if record.aside:  # held ones too: what refused them may have changed
                self._asides.add(record)
        with suppress(Interrupted):
            run_agents("writer", [*self._lanes, self], self._interrupted)
        if self._failure:
            raise self._failure

    def _fail(self, error: Exception) -> None:
        if not self._interrupted.is_set():
            self._failure = error
            self._interrupted.set()

    def poll(self) -> list[Message]:
        for request, offset in self._requests.take(0.5):
            if request.kind == "resume" and request.target in (None, self._context.name):
                self._asides.resume()
            self._obeyed = offset
        return []

    def handle(self, batch: list[Message]) -> None:
        if time.monotonic() > self._purge_at:
            self._purge_at = time.monotonic() + 3600
            self._empty_trash()

    def _empty_trash(self) -> None:
        ledger = self._context.ledger
        for key, trash in list(ledger.trash.items()):
            if time.time() - trash.time > TRASH_SECONDS:
                with closing(self._context.connect()) as target, suppress(Blocked, Refused):
                    if target.stamp(trash.name) is not None:
                        target.drop(trash.name)
                    target.begin()
                    ledger.commit(target, {key: None})

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        """Positions are read before tables, so that no table's state is older than they are."""
        context = self._context
        report = ServiceReport(context.pipeline_id, requests=self._obeyed, rows=sum(lane.rows for lane in self._lanes))
        report.trouble = next(filter(None, (lane.stall.trouble() for lane in self._lanes)), None)
        report.channels = [gate.report for gate in context.gates]
        report.mark = min(channel.mark for channel in report.channels)
        version = context.ledger.revision, dict(self._asides.tables)
        if version != self._reported[0]:
            awaited = context.ledger.awaited()
            records = [r for r in list(context.ledger.tables.values()) if r.name in context.wanted or r.aside]
            self._reported = version, {r.id: _table_report(r, version[1].get(r.id), r.id in awaited) for r in records}
        return report, self._reported[1]

    def close(self) -> None:
        self._resources.close()


def _take_over(target: Target, pipeline_id: str, channels: int) -> Ledger:
    """Store every position afresh, which fences the writer before us."""
    ledger = Ledger(target)
    changes: Changes = {channel_key(number): position for number, position in ledger.channels.items()}
    changes |= {table_key(record.id): record for record in ledger.tables.values() if record.aside}
    if any(position.pipeline != pipeline_id for position in ledger.channels.values()):
        log.warning("the target was written from topics that no longer exist, so its tables will be copied again")
        changes = dict.fromkeys([*changes, *map(table_key, ledger.tables)])
    for number in range(channels):
        changes[channel_key(number)] = changes.get(channel_key(number)) or Position(pipeline_id, number)
    target.begin()
    ledger.commit(target, changes)
    return Ledger(target)


def _table_report(record: TableRecord, aside: Aside | None, awaited: bool) -> TableReport:
    report = partial(TableReport, record.name, version=record.known, aside=bool(record.aside))
    if record.aside:
        aside = aside or CATCHING_UP
        return report("held" if aside.held else "stale", aside.trouble.cause, aside.trouble.remedy)
    if not record.copied_since:
        return report("copying")
    whole = bool(record.table) and not awaited
    if record.copy or not whole:
        return report("stale", "being copied again" if record.copy else "waiting for a new copy", whole=whole)
    return report("live", whole=True)
