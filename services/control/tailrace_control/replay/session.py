"""A writer in this process, which goes up to a cut and asks nothing of the source."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Self

from confluent_kafka import Message

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing
from tailrace.errors import Fenced, Unavailable
from tailrace.runtime.reports import TableReport
from tailrace.runtime.service import Service
from tailrace.runtime.status_store import StatusStore
from tailrace.runtime.threads import in_background
from tailrace.topics.client import Kafka
from tailrace.topics.schema_history import SchemaHistory
from tailrace.wire.marks import Mark
from tailrace_router.service import Router
from tailrace_writers.drivers import connect
from tailrace_writers.lanes.group import LaneGroup
from tailrace_writers.lanes.takeover import check_unsealed, take_over
from tailrace_writers.state.channel_sync import ChannelSync
from tailrace_writers.state.claims import namesake
from tailrace_writers.state.context import Context
from tailrace_writers.state.replay_limits import Cut, Pace
from tailrace_writers.state.store import StateStore
from tailrace_writers.state.table_mapping import TableMappings
from tailrace_writers.status import table_reports

FENCING_SECONDS = 30.0
PROGRESS_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replayed:
    mark: Mark  # the mark in which the replay ended
    tables: dict[int, TableReport]


class Session:
    """A session only reads the target until `fence` is called."""

    def __init__(self, pipeline: Pipeline, name: str, kafka: Kafka, routing: Routing) -> None:
        self._pipeline, self._name, self._kafka, self._routing = pipeline, name, kafka, routing

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self.target = resources.enter_context(closing(connect(self._pipeline, self._name)))
            check_unsealed(self.target)
            history = resources.enter_context(closing(SchemaHistory(self._kafka)))
            self._kafka.create_own_topics()
            if other := namesake(self.target, self._pipeline, self._name, history.identity()):
                raise other
            identity = history.identity().pipeline
            context = Context.of(
                self._pipeline, self._name, self._kafka, history, identity, StateStore(self.target), ()
            )
            mappings = TableMappings(self._routing, history, self._pipeline.mask_secret, context.settings)
            self.context = replace(context, mappings=mappings, send=lambda *_: None)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def fence(self) -> None:
        """Take the target over. The live writer may commit once or twice more before it has stopped."""
        context, deadline = self.context, time.monotonic() + FENCING_SECONDS
        while True:
            try:
                self.target.prepare()  # which, for positions in Kafka, is what fences
                context.state_store, _ = take_over(
                    self.target, context.pipeline_id, range(context.channels), context.wanted
                )
                return
            except (Fenced, Unavailable):
                self.target.rollback()
                check_unsealed(self.target)
                if time.monotonic() > deadline:
                    raise

    def run(self, cut: Cut, mark: Mark, rows_per_second: int | None = None) -> Replayed:
        state_store, pace = self.context.state_store, Pace(rows_per_second) if rows_per_second else None
        own_channels = {channel: ChannelSync(state_store.channels[channel]) for channel in range(self.context.channels)}
        context = replace(self.context, own_channels=own_channels, cut=cut, pace=pace, interrupted=threading.Event())
        with _routing_up_to(self._pipeline, cut), closing(LaneGroup(context)) as group:
            group.run(_ProgressWatcher(group, cut))
            return Replayed(mark, table_reports(context, group.lagging.tables))


class _ProgressWatcher:
    def __init__(self, group: LaneGroup, cut: Cut) -> None:
        self._group = group
        self._cut = cut
        self._due = time.monotonic() + PROGRESS_SECONDS

    def poll(self) -> list[Message]:
        self._group.context.interrupted.wait(0.05)
        return []

    def handle(self, batch: list[Message]) -> None:
        group = self._group
        ended = all(lane.ended and lane.safe is lane.position for lane in group.lanes)
        lagging = [group.lagging.tables.get(r.id) for r in list(group.context.state_store.tables.values()) if r.aside]
        if ended and all(aside and aside.held for aside in lagging):
            group.context.interrupted.set()
        elif time.monotonic() > self._due:
            self._due = time.monotonic() + PROGRESS_SECONDS
            troubles = [lane.waiting or lane.transaction.stall.trouble() for lane in group.lanes]
            trouble = next(filter(None, [*troubles, *(aside and aside.trouble for aside in lagging)]), None)
            at = min(lane.safe.number for lane in group.lanes)
            log.info(
                "%d rows, at mark %d of %d%s", group.rows, at, self._cut.number, f"; {trouble.cause}" if trouble else ""
            )


@contextmanager
def _routing_up_to(pipeline: Pipeline, cut: Cut) -> Iterator[None]:
    """Run a router in this process if marks before the cut are still unrouted. It stands by if another is active."""
    report = None
    with suppress(Unavailable):
        report = StatusStore(pipeline).report("router")
    if report and report.mark >= cut.number:
        yield
        return
    service = Service(lambda: pipeline, "router")
    running = in_background(lambda: service.serve(Router))
    try:
        yield
    finally:
        service.stop()
        running.result()
