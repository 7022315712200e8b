"""The router: reads what each mark names, restores its order, and sends frames and marks down the channels."""

import logging
from dataclasses import dataclass, replace

from confluent_kafka import Message

from tailrace import routed, state, stored
from tailrace.agents import run_agents
from tailrace.crash_points import Point, reach
from tailrace.kafka import Kafka, send, transaction
from tailrace.marks import Mark
from tailrace.patterns import Patterns
from tailrace.reports import ServiceReport, TableReport
from tailrace.routed import ChannelMark, Frame
from tailrace.service import Service
from tailrace.stalls import Stall
from tailrace.state import Part, read_state
from tailrace_router.intake import Intake
from tailrace_router.kernel import pack
from tailrace_router.placement import Placed, Placement

EVENTS_A_TRANSACTION = 50_000

log = logging.getLogger(__name__)


@dataclass
class Progress:
    pipeline: str = ""
    offset: int = 0  # in the marks topic
    mark: int = 0


class Router:
    def __init__(self, service: Service) -> None:
        self._service = service
        kafka = self._kafka = Kafka(service.pipeline)
        kafka.create_own_topics()
        self._producer = kafka.producer("router")
        entries = read_state(kafka, Part.ROUTER)
        self._progress = stored.load(Progress, entries.pop("progress")) if "progress" in entries else Progress()
        self._channels = kafka.partitions(kafka.routed)
        placed = {int(key.removeprefix("table/")): stored.load(Placed, text) for key, text in entries.items()}
        self._placement = Placement(self._channels, placed)
        self._wants = [Patterns(target.tables) for target in service.pipeline.targets.values()]
        self._unwanted: set[int] = set()
        self._followers: set[int] = set()
        for table_id in placed:
            self._classify(table_id)
        self._rows = 0
        self._stall = Stall()
        self._intake = Intake(kafka, self._progress.offset)

    def run(self) -> None:
        run_agents("router", [self], self._service.interrupted)

    def poll(self) -> list[Message]:
        with self._kafka.faults():
            return self._intake.poll()

    def handle(self, batch: list[Message]) -> None:
        with self._kafka.faults():
            self._intake.add(batch)
            while ready := self._intake.take():
                with self._stall.waiting_for("Kafka"), transaction(self._producer):
                    most = self._rows + EVENTS_A_TRANSACTION
                    while ready:
                        self._route(*ready)
                        ready = self._intake.take() if self._rows < most else None
                    self._store()
                    reach(Point.ROUTER_BEFORE_COMMIT)

    def _route(self, mark: Mark, events: list[bytes] | None, offset: int) -> None:
        if mark.pipeline != self._progress.pipeline:
            self._placement.changed.update(self._placement.tables)
            self._placement.tables.clear()
            self._unwanted, self._followers = set(), set()
        self._progress = Progress(mark.pipeline, offset, mark.number)
        if events is None:  # without this mark, each writer finds its chain broken and asks for new copies
            log.warning("the events of mark %d have expired or are lost", mark.number)
            return
        bare = replace(mark, spans=[], notices=[])
        marks = [ChannelMark(bare) for _ in range(self._channels)]
        for frame in pack(events, self._unwanted, self._followers):
            channel = self._placement.channel(frame.table_id)
            marks[channel].frames += 1
            self._send(channel, frame, mark)
        for notice in mark.notices:
            for channel, step in self._placement.steps(notice):
                marks[channel].steps.append(step)
            for subject in notice.subjects:
                self._classify(subject.table_id)
        for channel, channel_mark in enumerate(marks):
            self._send(channel, channel_mark, mark)
        self._rows += len(events)

    def _send(self, channel: int, item: Frame | ChannelMark, mark: Mark) -> None:
        """Stamped with the mark's time, by which a reader finds that mark in any channel."""
        for message in routed.encode(item):
            send(self._producer, self._kafka.routed, message, None, channel, timestamp=mark.time)

    def _classify(self, table_id: int) -> None:
        placed = self._placement.tables.get(table_id)
        self._unwanted.discard(table_id)
        self._followers.discard(table_id)
        if placed and placed.name and not any(placed.name in wanted for wanted in self._wants):
            self._unwanted.add(table_id)
        if placed and placed.follows:
            self._followers.add(table_id)

    def _store(self) -> None:
        placement = self._placement
        entries = {f"table/{table_id}": placement.tables.get(table_id) for table_id in placement.changed}
        for key, value in {**entries, "progress": self._progress}.items():
            state.put(self._kafka, self._producer, Part.ROUTER, key, value)
        placement.changed.clear()

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        progress = self._progress
        return ServiceReport(progress.pipeline, trouble=self._stall.trouble(), mark=progress.mark, rows=self._rows), {}

    def close(self) -> None:
        self._intake.close()
