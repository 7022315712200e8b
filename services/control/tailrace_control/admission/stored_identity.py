"""What Kafka and Redis have stored about the pipeline of a given name. Reading it changes nothing."""

import os
import socket
from contextlib import closing, suppress
from functools import cached_property

from tailrace.config.pipeline import Pipeline
from tailrace.config.plan import PLAN, Plan
from tailrace.errors import TailraceError, Unavailable
from tailrace.runtime.bindings import SOURCE, Binding
from tailrace.runtime.leases import at_work
from tailrace.runtime.reports import ServiceReport, writer_service
from tailrace.runtime.status_store import StatusStore
from tailrace.topics.client import STATE_PARTITIONS, Kafka
from tailrace.topics.requests import BINDING, Requester
from tailrace.topics.scan import Scanner
from tailrace.topics.schema_history import IDENTITY, Identity
from tailrace.topics.state_topic import Part
from tailrace.wire import versioned_json


class StoredIdentity:
    """A file's `kafka` or `redis` may be None, for a private server that is not running."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.read_error: TailraceError | None = None  # why Kafka or Redis could not be read
        self._kafka = Kafka(pipeline) if pipeline.kafka else None
        self._status_store = StatusStore(pipeline) if pipeline.redis else None
        requests = {}
        try:
            requests = self.state(Part.REQUESTS)
        except Unavailable as error:
            self.read_error, self._kafka = error, None
        self.plan = versioned_json.load(Plan, requests[PLAN]) if PLAN in requests else None
        self._durable = {
            key.removeprefix(BINDING): versioned_json.load(Binding, text)
            for key, text in requests.items()
            if key.startswith(BINDING)
        }
        try:
            self._copies = self._status_store.bindings() if self._status_store else {}
        except Unavailable as error:
            self._copies, self._status_store, self.read_error = {}, None, self.read_error or error
        self.bindings = self._copies | self._durable

    def state(self, part: Part) -> dict[str, bytes]:
        if not (kafka := self._kafka):
            return {}
        with kafka.faults():
            topics = kafka.admin.list_topics(timeout=5).topics
        if not {kafka.state, kafka.marks} <= topics.keys() or len(topics[kafka.state].partitions) < STATE_PARTITIONS:
            return {}
        with closing(Scanner(kafka)) as scanner:
            return scanner.state(part)

    @cached_property
    def identity(self) -> Identity | None:
        text = self.state(Part.HISTORY).get(IDENTITY) if self.plan else None
        return versioned_json.load(Identity, text) if text else None

    def report(self, part: str) -> ServiceReport | None:
        """Return the report of the service that uses the source, or that target."""
        return self._status_store.report(_service_of(part)) if self._status_store else None

    def is_in_use(self, part: str) -> bool:
        """Whether another process is using the server that the pipeline knows.

        A report looks fresh for some seconds after its process has ended, so the service must also hold a lease.
        """
        report = self.report(part)
        if not self._status_store or report is None or report.silent or report.trouble:
            return False
        is_ours = (report.host, report.pid) == (socket.gethostname(), os.getpid())
        return not is_ours and bool(at_work(self._status_store, _service_of(part)))

    def bind(self, part: str, binding: Binding) -> None:
        if self._kafka and self._durable.get(part) != binding:
            self._kafka.create_own_topics()
            Requester(self._kafka).put([(BINDING + part, binding)])
        if self._status_store and self._copies.get(part) != binding:
            with suppress(Unavailable):
                self._status_store.post_binding(part, binding)


def _service_of(part: str) -> str:
    return "capture" if part == SOURCE else writer_service(part)
