"""The life cycle that every service shares: wait for a lease, work, report, and after any fault begin again.

Beginning again from stored state is the only recovery that there is, so every fault takes a path that is well trodden.
A new plan, or another process to share with, takes it too.
"""

import faulthandler
import logging
import os
import signal
import socket
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Protocol

from tailrace.config.pipeline import Pipeline
from tailrace.config.pipeline_file import LatestFile
from tailrace.config.plan import Plan, Replanned
from tailrace.errors import Fenced, TailraceError, Unavailable
from tailrace.runtime import clock, liveness, threads
from tailrace.runtime.leases import Leases, Slot
from tailrace.runtime.reports import ServiceReport, TableReport, Trouble
from tailrace.runtime.stalls import Stall
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import Kafka
from tailrace.topics.topic_watch import TopicWatch
from tailrace.wire import versioned_json

REPORT_SECONDS = 0.5

log = logging.getLogger(__name__)


class Work(Protocol):
    def run(self) -> None:
        """Work until the service's `interrupted` is set."""

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        """Return the service's and its tables' reports. This is called from another thread."""

    def close(self) -> None: ...


class Service:
    """`read` gives the pipeline as its file has it now. The processes of a `shared` service divide the channels.

    `fenced`: a successor shuts this process out, and so need not wait for it to close its connections. Otherwise
    it keeps its lease until it has, however long its last batch takes.
    """

    def __init__(
        self,
        read: Callable[[], Pipeline],
        name: str,
        *,
        shared: bool = False,
        fenced: bool = True,
        kafka: Callable[[Pipeline], Kafka] = Kafka,
        status_store: Callable[[Pipeline], StatusStore] = StatusStore,
    ) -> None:
        self._file = LatestFile(read)
        self._kafka = kafka
        self.name = name
        self.status_store = status_store(self.file)
        self.leases = Leases(self.status_store, name, shared=shared)
        self.slot: Slot | None = None
        self.plan: Plan | None = None  # posted to Redis, where the commands find it
        self.interrupted = threads.Event()  # told to stop, or the slot has changed
        self.has_joined = False  # whether it has reached Redis, if only as a standby
        self.faults = 0
        self.stall = Stall()  # for what the work waits for while it begins
        self._fenced = fenced
        self._stopping = threads.Event()
        self._leaving = threads.Event()
        self._report_now = threads.Event()
        self._work: Work | None = None
        self._trouble: Trouble | None = None
        self._posted: tuple[str, dict[int, TableReport], Plan | None] | None = None
        self._counts: deque[tuple[float, int]] = deque(maxlen=40)
        self._drift: dict[int, int] = {}
        self._drifted_at: dict[int, float] = {}

    def serve(self, begin: Callable[["Service"], Work], admit: Callable[[], None] = lambda: None) -> None:
        """Work until `stop` is called. `admit` may refuse each attempt, before it takes a lease."""
        self._reporting = threads.start(self._keep_reporting, "reports")
        pause = 0.0
        while not self._stopping.wait(pause):
            started = clock.monotonic()
            try:
                with liveness.turn():
                    admit()
                    self._attempt(begin)
                pause = 0
            except Replanned:
                pause = 0
            except TailraceError as error:
                if error.side == "pipeline file":
                    raise
                self._note(error)
                pause = 0.2 if clock.monotonic() - started > 10 or not self.slot else min(max(pause * 2, 0.2), 3)
        self._leave()

    def stop_on_signals(self) -> None:
        """Stop on SIGINT and SIGTERM. Call this on the main thread."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stop())
        faulthandler.register(signal.SIGUSR1)  # prints where each thread is, without any values

    def _leave(self) -> None:
        self._leaving.set()
        self._report_now.set()
        self._reporting.join(1)  # or it might renew the lease
        with suppress(Unavailable):
            self.leases.leave()

    def stop(self) -> None:
        self._stopping.set()
        if self._fenced:
            self._leaving.set()
        self._report_now.set()
        self.interrupted.set()

    def report_now(self) -> None:
        self._report_now.set()

    def latest(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        """Return the current reports without using Redis. Any thread may call this."""
        report, tables = work.report() if (work := self._work) else (ServiceReport(), {})
        report.trouble = self._trouble or report.trouble or self.stall.trouble()
        return report, tables

    @property
    def is_working(self) -> bool:
        return self._work is not None

    @property
    def file(self) -> Pipeline:
        """Return the pipeline as its file was last read."""
        return self._file.pipeline

    def read_again(self) -> Pipeline:
        return self._file.read_again()

    def kafka(self) -> Kafka:
        """Return new clients for the pipeline's Kafka."""
        return self._kafka(self.file)

    def _attempt(self, begin: Callable[["Service"], Work]) -> None:
        self.interrupted = threads.Event()  # a new one, since threads of the last attempt may still watch theirs
        self.slot, self.has_joined = self.leases.renew(), True
        if not self.slot:
            raise Fenced("tailrace", f"standing by: another {self.name} is active")
        if self._stopping.is_set():
            return
        with ExitStack() as attempt:
            attempt.callback(self.interrupted.set)
            TopicWatch(self.kafka(), self.interrupted)
            work = attempt.enter_context(closing(begin(self)))
            if self._trouble:
                log.info("working again")
            self._work, self._trouble = work, None
            self.report_now()
            try:
                work.run()
            finally:
                self._work = None
                self.interrupted.set()
                if self._stopping.is_set() and self._fenced:
                    self._leave()

    def _note(self, error: TailraceError) -> None:
        if self._trouble != Trouble.of(error):
            log.log(logging.INFO if isinstance(error, Fenced) else logging.WARNING, "%s", error)
        self._trouble = Trouble.of(error)
        self.faults += not isinstance(error, Fenced)
        self.report_now()

    def _keep_reporting(self) -> None:
        failure = ""
        while not self._leaving.wait(0.02):
            self._report_now.wait(REPORT_SECONDS)
            self._report_now.clear()
            try:
                interrupted, slot = self.interrupted, self.slot
                if slot and self.leases.renew() != slot:
                    self._posted = None
                    interrupted.set()
                elif slot and (self._work or not self._stopping.is_set()):
                    self._post(slot)
                    failure = ""
            except Unavailable as error:
                if not failure:
                    log.warning("could not report: %s", failure := str(error))
                self._posted = None
            except Exception:  # without reports the service would look dead, and lose its lease
                log.exception("could not report")

    def _post(self, slot: Slot) -> None:
        last, known, posted_plan = self._posted or (None, {}, None)
        report, tables = work.report() if (work := self._work) else (self._idle_report(), known)
        report.at, report.host, report.pid = clock.time(), socket.gethostname(), os.getpid()
        report.trouble = self._trouble or report.trouble or self.stall.trouble()
        report.rate, report.processes = self._rate(report.rows), slot.among
        report.drifted_at = self._date_drift(report.drift)
        keys = () if tables is known else known.keys() | tables.keys()
        changed = {key: tables.get(key) for key in keys if known.get(key) != tables.get(key)}
        if (plan := self.plan) and plan is not posted_plan:
            self.status_store.post_plan(plan)
        replaced = self.status_store.post(
            self.name, slot.number, report, changed, whole=last is None and work is not None
        )
        intact = replaced == last if last else work is not None  # else Redis has lost something: send it all again
        self._posted = (versioned_json.dump(report), tables, plan) if intact else None

    def _idle_report(self) -> ServiceReport:
        """Return a report for a service that is not working.

        It keeps the last progress, even if another process reported it. Its own `pipeline` and `channels` stay empty,
        so that nobody who waits for the service takes that progress for a sign of life.
        """
        earlier = self.status_store.report(self.name) or ServiceReport()
        return ServiceReport(
            read_to=earlier.read_to,
            retention=earlier.retention,
            stored=earlier.stored,
            epoch=earlier.epoch,
            last_working=earlier.facts if earlier.facts.pipeline else None,
        )

    def _date_drift(self, drift: dict[int, int]) -> dict[int, float]:
        """Return when each table last drifted. The counts begin again with each attempt, but these times stay."""
        risen = [table_id for table_id, count in drift.items() if count > self._drift.get(table_id, 0)]
        self._drift, self._drifted_at = drift, self._drifted_at | dict.fromkeys(risen, clock.time())
        return self._drifted_at

    def _rate(self, rows: int) -> int:
        now = clock.monotonic()
        self._counts.append((now, rows))
        then, before = next(count for count in self._counts if now - count[0] < 3)
        return round(max(0, rows - before) / max(now - then, 1))
