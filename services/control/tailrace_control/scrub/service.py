"""The scrub service. It only reads the source and the targets: its repairs are requests to capture."""

import logging
import time
from contextlib import ExitStack, closing
from functools import partial

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.config.plan import Plan, Replanned
from tailrace.errors import Fenced, TailraceError
from tailrace.model.table import TableName
from tailrace.runtime import liveness
from tailrace.runtime.reports import Retention, ScrubReport, ServiceReport, TableReport
from tailrace.runtime.service import Service
from tailrace.topics.requests import Request, Requests
from tailrace_capture.source import source_of
from tailrace_control.scrub.budget import Budgets
from tailrace_control.scrub.catching_up import StrictCatchingUp
from tailrace_control.scrub.rounds import Rounds
from tailrace_control.scrub.summary import summary
from tailrace_control.scrub.survey import survey
from tailrace_control.scrub.verdicts import Verdicts
from tailrace_control.status.retained_wal import WalPoller
from tailrace_control.verify.comparer import Comparer
from tailrace_control.verify.ledger import Ledger

IDLE_SECONDS = 0.25
LOOK_SECONDS = 1.0
LOOK_FACTOR = 100  # times what a survey took, so that thousands of tables are surveyed less often
FIRST_LIST_SECONDS, LIST_SECONDS = 60.0, 600.0

log = logging.getLogger(__name__)


class Scrubber:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._file = service.read_again()
        if not (self._file.scrub and self._file.scrubs):
            raise Fenced("tailrace", "the scrub is off", "remove `scrub: off`, or give a feed source.copy_from")
        self._settings = self._file.scrub
        self._look_at, self._list_at = 0.0, time.monotonic() + min(FIRST_LIST_SECONDS, self._settings.every)
        self._server, self._revision = "", 0
        self._unlisted: set[TableName] = set()
        with ExitStack() as resources:
            self._assemble(resources)
            self._resources = resources.pop_all()

    def _assemble(self, resources: ExitStack) -> None:
        service, own, settings = self._service, resources.enter_context, self._settings
        kafka, status_store = service.kafka(), service.status_store
        kafka.create_own_topics()
        self._requests = own(closing(Requests(kafka, None, self._file, _concern)))
        pipeline = self._pipeline = self._requests.pipeline
        self._catching_up = StrictCatchingUp(status_store, service.interrupted, fed=bool(pipeline.source.format))
        self._wal = own(closing(WalPoller(pipeline, status_store)))
        source = source_of(pipeline).verifier()
        comparer = self._comparer = own(closing(Comparer(pipeline, kafka, source, self._catching_up)))
        unverifiable = {name: state.obstacle for name, state in comparer.targets.items() if state.obstacle}
        targets = [name for name in pipeline.targets if name not in unverifiable]
        paces = {name: (pipeline.targets[name].url, state.pace) for name, state in comparer.targets.items()}
        self._budgets = Budgets(settings.share, comparer.source_pace, paces)
        self._ledger = Ledger(kafka, status_store, self._requests.doubts, "scrub")
        self._verdicts = Verdicts(settings, self._ledger, status_store)
        look = partial(survey, pipeline, targets, status_store)
        self._rounds = Rounds(settings, comparer, self._catching_up, self._ledger, self._verdicts, self._budgets, look)
        self._report = ScrubReport(settings.repair, unverifiable=unverifiable)

    def run(self) -> None:
        while not self._service.interrupted.is_set():
            liveness.beat()
            self._obey()
            if time.monotonic() > self._look_at:
                self._look()
            with liveness.excused():
                worked = self._look_for_unlogged_tables() or self._rounds.work()
            if not worked:
                self._service.interrupted.wait(min(self._budgets.rest() or IDLE_SECONDS, IDLE_SECONDS))

    def _obey(self) -> None:
        for request, _ in self._requests.take():
            if request and request.kind == "resume":
                for subject in self._rounds.survey.subjects.values():
                    if request.target in (None, subject.target):
                        self._verdicts.release(subject)
        if self._revision != self._requests.doubts.revision:  # a doubt must not wait for a rare survey
            self._revision = self._requests.doubts.revision
            self._look_at = min(self._look_at, time.monotonic() + LOOK_SECONDS)

    def _look(self) -> None:
        began = time.thread_time()
        if self._service.read_again() != self._file:
            raise Replanned
        self._rounds.look()
        if self._rounds.survey.server and not self._server:
            self._rounds.check_server()
            self._server = self._rounds.survey.server
        if self._rounds.survey.server not in ("", self._server):
            raise Replanned  # capture has moved to another server, which the source's reader must choose too
        self._report = summary(self._rounds, self._settings, self._report.unverifiable)
        self._look_at = time.monotonic() + max(LOOK_SECONDS, LOOK_FACTOR * (time.thread_time() - began))

    def _look_for_unlogged_tables(self) -> bool:
        """Have capture list the tables again if it still does not know one after it has caught up."""
        found = self._rounds.survey
        working = self._pipeline.targets.keys() - self._report.unverifiable.keys() - found.waiting.keys()
        if time.monotonic() < self._list_at or not working or self._budgets.rest():
            return False
        self._list_at = time.monotonic() + min(LIST_SECONDS, self._settings.every)
        selected = Patterns(self._pipeline.source.tables)
        try:
            with self._comparer.source_pace.timed():
                unlisted = {name for name in self._comparer.source.tables() if name in selected} - found.captured
        except TailraceError:
            self._comparer.source.close()
            return False
        if lasting := unlisted & self._unlisted:
            if self._settings.repair and not self._catching_up.wait(working):
                self._rounds.look()
                self._ask_to_list(lasting - self._rounds.survey.captured)
        elif unlisted:
            self._list_at = time.monotonic() + min(10, self._settings.every)
        self._unlisted = unlisted
        self._list_at += 2 * self._budgets.rest()  # or a small share might all be spent on lists
        return True

    def _ask_to_list(self, names: set[TableName]) -> None:
        if names:
            log.warning("%s is in the source, but its log never showed it; capture will list the tables", min(names))
            self._ledger.send(Request("relist"))

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        report = ServiceReport(plan=self._requests.plan.version, rows=self._rounds.rows, scrub=self._report)
        report.retention = Retention(wal=self._wal.latest)
        return report, {}

    def close(self) -> None:
        self._resources.close()


def _concern(pipeline: Pipeline) -> object:
    return Plan.of(pipeline).spelled()
