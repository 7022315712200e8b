"""The router: reads what each mark names, restores its order, and sends frames and marks down the channels."""

import logging
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property

from confluent_kafka import Message

from tailrace.config.pipeline import Pipeline
from tailrace.crash_points import Point, reach
from tailrace.errors import Unavailable
from tailrace.model.table import Table
from tailrace.runtime import agents, liveness
from tailrace.runtime.reports import SchemaChange, ServiceReport, TableReport
from tailrace.runtime.service import Service
from tailrace.runtime.stalls import Stall
from tailrace.topics import state_topic
from tailrace.topics.messaging import send, transaction
from tailrace.topics.requests import Requests
from tailrace.topics.schema_history import SchemaHistory
from tailrace.topics.state_topic import Part, read_own_state
from tailrace.wire import routed, versioned_json
from tailrace.wire.marks import Mark
from tailrace.wire.routed import ChannelMark, Frame
from tailrace_router.dispatch import Dispatch, Order
from tailrace_router.intake import Intake
from tailrace_router.placement import Placed
from tailrace_router.schema_changes import schema_changes

EVENTS_PER_TRANSACTION = 50_000

log = logging.getLogger(__name__)


@dataclass
class Progress:
    pipeline: str = ""
    offset: int = 0  # in the marks topic
    order: Order = field(default_factory=Order)


def _concern(pipeline: Pipeline) -> object:
    targets = [(target.tables, target.rules) for target in pipeline.targets.values()]
    return pipeline.channels, pipeline.keeps_transactions_whole, pipeline.rules, targets


class Router:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._rows = 0
        self._skipping = False
        self._stall = Stall()
        self._changes: list[SchemaChange] = []  # for the console, once they are routed
        self._reports: dict[int, TableReport] = {}
        with ExitStack() as self._resources:
            self._assemble()
            self._resources = self._resources.pop_all()

    def _assemble(self) -> None:
        kafka = self._kafka = self._service.kafka()
        kafka.create_own_topics()
        self._producer = kafka.producer("router")
        self._requests = self._resources.enter_context(closing(Requests(kafka, None, self._service.file, _concern)))
        entries = read_own_state(kafka, self._producer, Part.ROUTER)
        self._progress = versioned_json.load(Progress, entries.pop("progress")) if "progress" in entries else Progress()
        self._since = 0 if self._progress.pipeline else self._beginning()
        needed = max(
            self._progress.order.channels, self._requests.pipeline.channels if self._requests.plan.version else 1
        )
        self._partitions = kafka.await_partitions(kafka.routed, needed)
        placed = {int(key.removeprefix("table/")): versioned_json.load(Placed, text) for key, text in entries.items()}
        self._dispatch = self._new_dispatch(placed)
        self._intake = self._resources.enter_context(closing(Intake(kafka, self._progress.offset)))
        if (last := self._progress.order.last) and self._progress.order.channels < self._partitions:
            with kafka.faults(), transaction(self._producer):
                self._send(self._dispatch.openings(), last)
                self._store()
        self._progress.order.channels = self._partitions
        self._describe(placed)

    def _beginning(self) -> int:
        """Return when the pipeline last began again.

        If the router's state is lost, older marks must not be routed twice.
        """
        with closing(SchemaHistory(self._kafka)) as history:
            return history.identity().began

    def _new_dispatch(self, placed: dict[int, Placed]) -> Dispatch:
        return Dispatch(self._requests.pipeline, self._partitions, placed, self._progress.order, self._table)

    @cached_property
    def _history(self) -> SchemaHistory:
        """The schema history, opened on first use because only spread tables need it."""
        return self._resources.enter_context(closing(SchemaHistory(self._kafka)))

    def _table(self, table_id: int, version: int) -> Table:
        return self._history.definition(table_id, version).table

    def run(self) -> None:
        agents.run_agents("router", [self], self._service.interrupted)

    def poll(self) -> list[Message]:
        with self._kafka.faults():
            return self._intake.poll()

    def handle(self, batch: list[Message]) -> None:
        for _ in self._requests.take():
            self._service.report_now()
        with self._kafka.faults():
            self._intake.add(batch)
            while ready := self._intake.take():
                with self._stall.waiting_for("Kafka"), transaction(self._producer):
                    most = self._rows + EVENTS_PER_TRANSACTION
                    while ready:
                        with liveness.turn():  # this is our own work
                            self._route(*ready)
                            ready = self._intake.take() if self._rows < most else None
                    self._store()
                    reach(Point.ROUTER_BEFORE_COMMIT)
        if changes := self._changes:
            self._changes = []
            with suppress(Unavailable):
                self._service.status_store.post_schema_changes(changes)

    def _route(self, mark: Mark, events: list[bytes] | None, offset: int) -> None:
        if self._has_passed(mark):
            self._progress.offset = offset
            return
        if mark.pipeline != self._progress.pipeline:
            self.__dict__.pop("_history", None)
            forgotten = set(self._dispatch.placement.tables)
            self._progress = Progress(mark.pipeline, order=Order(channels=self._partitions))
            self._dispatch = self._new_dispatch({})
            self._dispatch.placement.changed = forgotten
        self._progress.offset = offset
        if events is None:  # without this mark, each writer finds its chain broken and asks for new copies
            if not self._skipping:
                log.warning("from mark %d on, events have expired or are lost", mark.number)
            self._skipping = True
            return
        self._skipping = False
        self._changes += schema_changes(mark, self._dispatch.placement.tables)
        self._send(self._dispatch.route(mark, events), mark)
        self._rows += len(events)

    def _has_passed(self, mark: Mark) -> bool:
        """Whether the mark has been routed already. A consumer whose offset is gone starts at the earliest one."""
        last = self._progress.order.last
        if last is None or last.pipeline != mark.pipeline:
            return mark.time < max(self._since, last.time if last else 0)
        return mark.number <= last.number and mark.time <= last.time

    def _send(self, items: Iterable[tuple[int, Frame | ChannelMark]], mark: Mark) -> None:
        """Send the items with the mark's time as their timestamp, by which a reader finds that mark in any channel."""
        for channel, item in items:
            for message in routed.encode(item):
                send(self._producer, self._kafka.routed, message, None, channel, timestamp=mark.time)

    def _store(self) -> None:
        placement = self._dispatch.placement
        entries = {f"table/{table_id}": placement.tables.get(table_id) for table_id in placement.changed}
        for key, value in {**entries, "progress": self._progress}.items():
            state_topic.put(self._kafka, self._producer, Part.ROUTER, key, value)
        self._describe([*placement.changed, *self._dispatch.to_spread])
        if placement.changed:
            self._service.report_now()
        placement.changed.clear()

    def _describe(self, table_ids: Iterable[int]) -> None:
        reports = dict(self._reports) if (table_ids := list(table_ids)) else self._reports
        for table_id in table_ids:
            if (placed := self._dispatch.placement.tables.get(table_id)) and placed.name:
                reports[table_id] = TableReport(placed.name, "live", channel=self._dispatch.describe(table_id, placed))
            else:
                reports.pop(table_id, None)
        self._reports = reports

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        progress, spanning = self._progress, self._dispatch.spanning
        report = ServiceReport(progress.pipeline, plan=self._requests.plan.version, trouble=self._stall.trouble())
        report.mark, report.rows = progress.order.last.number if progress.order.last else 0, self._rows
        report.read_to = progress.order.last.time if progress.order.last else 0
        report.transactions, report.spanning = spanning.transactions, spanning.spanning
        report.together = spanning.together(self._dispatch.placement.tables)
        return report, self._reports

    def close(self) -> None:
        self._resources.close()
