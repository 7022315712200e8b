"""`commit: two-phase`: all lanes apply the same marks side by side, and commit them together."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from confluent_kafka import Message

from tailrace.crash_points import Point, reach
from tailrace.errors import TailraceError
from tailrace.runtime import liveness
from tailrace_writers.api.abilities import TwoPhase
from tailrace_writers.lanes.channel_lane import ChannelLane
from tailrace_writers.lanes.channel_reader import Delivery
from tailrace_writers.lanes.commit_timer import COMMIT_BYTES
from tailrace_writers.state.commit_log import CommitLog
from tailrace_writers.state.context import Context, Interrupted, TableTrouble

Round = dict[ChannelLane, list[Delivery]]


class TwoPhaseCommit:
    """Commits the lanes in rounds.

    A lane commits alone at a barrier or a notice, so a round ends before a barrier, or with a notice.
    """

    def __init__(self, context: Context, lanes: list[ChannelLane], commit_log: CommitLog) -> None:
        self._context = context
        self._commit_log = commit_log
        self._queues: dict[ChannelLane, deque[Delivery]] = {lane: deque() for lane in lanes}
        self._threads = ThreadPoolExecutor(len(lanes), "lane")
        for lane in lanes:
            lane.transaction.two_phase = True

    def poll(self) -> list[Message]:
        for lane, queue in self._queues.items():
            if not queue:
                queue.extend(lane.deliveries(lane.poll()))
            if not queue:
                break
        return []

    def handle(self, batch: list[Message]) -> None:
        lanes = list(self._queues)
        if all(lane.finished for lane in lanes) and not self._attempt({lane: lane.between_marks for lane in lanes}):
            return
        if not (round := self._next_round()):
            return
        if not self._attempt({lane: partial(_take_rows, lane, marks) for lane, marks in round.items()}):
            return
        noticed = any(lane.steps_left(marks[-1].item.steps) for lane, marks in round.items())
        if commits := noticed or all(lane.finished for lane in lanes):
            if not self._attempt({lane: lane.transaction.write for lane in lanes if not lane.finished}):
                return
            self._commit([lane for lane in lanes if lane.transaction.size])
        self._together(partial(_take_notices, lane, marks[-1], commits) for lane, marks in round.items())

    def close(self) -> None:
        self._threads.shutdown()

    def _next_round(self) -> Round:
        """Return each lane's next marks.

        Lanes that are behind, as after a change of the setting, go alone until they catch up.
        """
        round: Round = {}
        size, finished = 0, True
        while all(self._queues.values()) and size < COMMIT_BYTES:
            mark = min((queue[0].item.mark for queue in self._queues.values()), key=lambda m: (m.time, m.number))
            heads = {lane: queue[0] for lane, queue in self._queues.items() if queue[0].item.mark.id == mark.id}
            begins = mark.abandons or (finished and not mark.finished)
            if round and (begins or any(head.item.barrier for head in heads.values())):
                break
            for lane, head in heads.items():
                round.setdefault(lane, []).append(self._queues[lane].popleft())
                size += sum(len(frame.payload) for frame in head.frames)
            finished = mark.finished
            if mark.awaited or any(head.item.steps for head in heads.values()):
                break
        return round

    def _attempt(self, tasks: Mapping[ChannelLane, Callable[[], None]]) -> bool:
        """Run the tasks, and return whether all succeeded.

        One table's error rolls the round back in every lane. The table steps aside, and the round is read again.
        """
        troubles: dict[ChannelLane, TableTrouble] = {}

        def run(lane: ChannelLane) -> None:
            try:
                tasks[lane]()
            except TableTrouble as trouble:
                troubles[lane] = trouble

        self._together(partial(run, lane) for lane in tasks)
        for lane, queue in self._queues.items() if troubles else ():
            lane.roll_back()
            if lane in troubles:
                lane.recover(troubles[lane])
            lane.rewind()
            queue.clear()
        return not troubles

    def _commit(self, lanes: list[ChannelLane]) -> None:
        if len(lanes) < 2:
            self._together(lane.commit for lane in lanes)
            return
        prepared: list[str] = []

        def decide() -> None:
            reach(Point.WRITER_BEFORE_DECISION)
            self._commit_log.record(prepared)
            reach(Point.WRITER_AFTER_DECISION)

        def end(lane: ChannelLane) -> None:
            writer = lane.target.need(TwoPhase)
            prepared.append(name := writer.prepare_commit())
            try:
                all_prepared.wait()
            except (TailraceError, threading.BrokenBarrierError):
                # A restore that waits for this transaction's locks would keep the next writer from the decision.
                if not self._commit_log.may_commit(name):
                    with suppress(TailraceError):
                        writer.settle(name, commit=False)
                raise
            lane.target.commit()
            reach(Point.WRITER_BETWEEN_COMMITS)

        all_prepared = threading.Barrier(len(lanes), decide)
        self._together((partial(lane.commit, end=partial(end, lane)) for lane in lanes), all_prepared.abort)

    @liveness.excused()  # each task takes a turn of its own, and may wait for the target
    def _together(self, tasks: Iterable[Callable[[], None]], abort: Callable[[], None] = lambda: None) -> None:
        """Run the tasks in parallel. The first failure releases the tasks that wait for it, and is raised."""
        futures = [self._threads.submit(liveness.turn()(task)) for task in tasks]
        done, _ = wait(futures, return_when="FIRST_EXCEPTION")
        if any(future.exception() for future in done):
            abort()
            self._context.interrupted.set()
            errors = [error for future in futures if (error := future.exception())]
            raise min(errors, key=lambda error: isinstance(error, threading.BrokenBarrierError | Interrupted))


def _take_rows(lane: ChannelLane, marks: list[Delivery]) -> None:
    for delivery in marks[:-1]:
        lane.enter(delivery)
        lane.leave(delivery.item)
    lane.enter(marks[-1])
    if lane.finished:
        lane.transaction.write()


def _take_notices(lane: ChannelLane, delivery: Delivery, commits: bool) -> None:
    """Apply the mark's notices. Other lanes may be waiting for this one, so it recovers from its own errors."""
    if commits:
        lane.commit()
    while not lane.context.interrupted.is_set():
        try:
            lane.leave(delivery.item)
            return lane.commit() if commits else None
        except TableTrouble as trouble:
            lane.roll_back()
            lane.recover(trouble)
    raise Interrupted
