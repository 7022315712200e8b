"""Kafka: the pipeline's topics, and clients set up so that nothing is skipped or doubled."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import (
    OFFSET_INVALID,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions

from tailrace.config.pipeline import Pipeline
from tailrace.errors import Fenced, TailraceError, Unavailable
from tailrace.net import kafka_login
from tailrace.runtime import clock
from tailrace.topics import creation

TIMEOUT = 30.0
ASK_SECONDS = 5.0  # for a query, which can be sent again
STATE_PARTITIONS = 4
MANY_SCHEMAS = 100

_client_log = logging.getLogger("librdkafka")
T = TypeVar("T")

_TOO_EARLY = {
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.LEADER_NOT_AVAILABLE,
}
_FENCED = {KafkaError._FENCED, KafkaError.PRODUCER_FENCED, KafkaError.INVALID_PRODUCER_EPOCH}


class Kafka:
    def __init__(self, pipeline: Pipeline) -> None:
        assert pipeline.kafka is not None, "the command line fills in the private broker"
        self._pipeline = pipeline
        self.topics = pipeline.topics  # the settings for topics that are yet to be created
        self._settings: dict[str, Any] = {
            "client.id": f"tailrace-{pipeline.name}",
            "logger": _client_log,
            "reconnect.backoff.max.ms": 1000,
            "retry.backoff.ms": 10,
            "topic.metadata.refresh.fast.interval.ms": 10,
            "topic.metadata.propagation.max.ms": 5000,  # for so long a deleted topic is waited for
            "socket.keepalive.enable": True,
            "socket.timeout.ms": 10_000,  # a silent connection is replaced
            "socket.connection.setup.timeout.ms": 10_000,
            "enable.metrics.push": False,
            **kafka_login.client_settings(pipeline.kafka),
        }
        self._doubtful = kafka_login.is_secured(pipeline.kafka)  # until a login has been tried
        self._partitions: dict[str, int] = {}
        self.address = str(pipeline.kafka["bootstrap.servers"])
        self.marks = f"{pipeline.name}.marks"
        self.routed = f"{pipeline.name}.routed"
        self.state = f"{pipeline.name}.state"
        self.letters = f"{pipeline.name}.dead-letters"

    def changes(self, schema: str) -> str:
        """Return a schema's change topic.

        A character that a topic's name cannot hold becomes `-` and its UTF-8 in hex.
        """
        escaped = re.sub(r"[^A-Za-z0-9_]", lambda found: "-" + found[0].encode().hex("-"), schema)
        if len(escaped) > 180:
            escaped = f"{escaped[:160]}--{hashlib.sha256(schema.encode()).hexdigest()[:16]}"
        return f"{self._pipeline.name}.changes.{escaped}"

    def positions(self, target: str) -> str:
        """Return the topic for the positions of a target that cannot store them itself."""
        return f"{self._pipeline.name}.positions.{target}"

    def owns(self, topic: str) -> bool:
        """Whether the topic is this pipeline's. Neither a pipeline's name nor an escaped schema's holds a dot."""
        changes = re.fullmatch(re.escape(self._pipeline.name) + r"\.(changes|positions)\.[\w-]+", topic)
        return bool(changes) or topic in (self.state, self.marks, self.routed, self.letters)

    @cached_property
    def admin(self) -> AdminClient:
        with self.faults():
            return AdminClient(self._client_settings())

    def _client_settings(self) -> dict[str, Any]:
        """Return the settings, after trying the login once, since a refused client would show only a timeout."""
        if self._doubtful and (refused := kafka_login.refusal(self._settings)):
            raise refused
        self._doubtful = False
        return self._settings

    def ping(self) -> None:
        with self.faults():
            self.admin.list_topics(timeout=5)

    def create_own_topics(self) -> None:
        """Create the pipeline's own topics, unless another service has done so."""
        self._ensure({self.state: STATE_PARTITIONS, self.marks: 1, self.routed: self._pipeline.channels})

    def create_change_topics(self, schemas: Iterable[str], among: Iterable[str]) -> None:
        """Create these schemas' topics.

        `among` are all the selected schemas; if they are many, each gets one partition by default.
        """
        if missing := [topic for topic in map(self.changes, schemas) if topic not in self._partitions]:
            self._ensure(dict.fromkeys(missing, self.change_partitions(among)))

    def change_partitions(self, schemas: Iterable[str]) -> int:
        many = "partitions" not in self.topics.model_fields_set and len(set(schemas)) > MANY_SCHEMAS
        return 1 if many else self.topics.partitions

    def create_letters_topic(self) -> None:
        self._ensure({self.letters: 1})

    def create_compacted(self, topic: str) -> None:
        self._partitions.pop(topic, None)
        self._ensure({topic: 1}, creation.COMPACTED)

    def create_topic(
        self, topic: str, partitions: int, config: dict[str, str], tuning: dict[str, str] | None = None
    ) -> None:
        """Create a topic. One that exists stays as it is. `tuning` is left out if the cluster refuses it."""
        self._partitions.pop(topic, None)
        self._ensure({topic: partitions}, creation.Settings(config, tuning or {}))

    def grow(self, topic: str, partitions: int) -> None:
        """Add partitions until the topic has that many. Partitions cannot be removed."""
        self.create_own_topics()
        if self._partitions[topic] < partitions:
            with self.faults():
                self.admin.create_partitions([NewPartitions(topic, partitions)], request_timeout=TIMEOUT)[
                    topic
                ].result()
        self.await_partitions(topic, partitions)

    def await_partitions(self, topic: str, partitions: int) -> int:
        """Wait until the broker knows of at least that many partitions, and return their number."""
        deadline = clock.monotonic() + TIMEOUT
        while self._partitions[topic] < partitions:
            if clock.monotonic() > deadline:
                cause = f"{topic} has {self._partitions[topic]} partitions, and needs {partitions}"
                raise Unavailable("kafka", cause, "add them, or run: tailrace apply FILE")
            clock.sleep(0.05)
            del self._partitions[topic]
            self.create_own_topics()
        return self._partitions[topic]

    def partitions(self, topic: str) -> int:
        """Return the number of partitions of a topic that was created, or found, through this object."""
        return self._partitions[topic]

    def _ensure(self, wanted: dict[str, int], config: creation.Settings | None = None) -> None:
        deadline = clock.monotonic() + TIMEOUT
        asked: set[str] = set()
        while missing := {name for name in wanted if name not in self._partitions}:
            if clock.monotonic() > deadline:
                raise Unavailable("kafka", f"the topic {min(missing)} has no leader", "check the brokers")
            found = self._describe(missing, TIMEOUT)
            for name, topic in found.items():
                if topic.partitions and all(partition.leader for partition in topic.partitions):
                    self._partitions[name] = len(topic.partitions)
            if absent := missing - found.keys() - asked:
                self._create({name: wanted[name] for name in absent}, config)
                asked |= absent
            elif any(name not in self._partitions for name in missing):
                clock.sleep(0.02)
        # A leader that wakes between two batches takes the second for a producer's first, and the first is lost.
        if asked:
            self.true_ends([TopicPartition(name, number) for name in asked for number in range(self._partitions[name])])

    def true_ends(self, partitions: list[TopicPartition], *, committed: bool = False) -> list[int]:
        """Return the partitions' end offsets, which include open transactions unless `committed`."""
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        return [end.offset for end in self.offsets(partitions, OffsetSpec.latest(), level)]  # type: ignore[no-untyped-call]

    def offsets(
        self,
        partitions: list[TopicPartition],
        spec: OffsetSpec,
        level: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
    ) -> list[Any]:
        """Return an answer for each partition, with an `offset` and a `timestamp`."""

        def ask() -> list[Any]:
            wanted = dict.fromkeys(partitions, spec)
            answers = self.admin.list_offsets(wanted, isolation_level=level, request_timeout=ASK_SECONDS)
            found = [answers[partition].result() for partition in partitions]
            if any(each.offset == OFFSET_INVALID for each in found):
                # The client reports no error for a dead leader, and does not look for its successor.
                self.admin.list_topics(timeout=ASK_SECONDS)
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return found

        with self.faults():
            return _of_the_leader(ask) if partitions else []

    def topic_ids(self, topics: list[str]) -> dict[str, str | None]:
        """Return each topic's id, or None if it does not exist. A topic that is created again gets another id."""
        found = self._describe(topics, ASK_SECONDS)
        return {name: str(found[name].topic_id) if name in found else None for name in topics}

    def _describe(self, topics: Iterable[str], seconds: float) -> dict[str, Any]:
        """Describe those of the topics that exist.

        Listing every topic instead would cost more with each that is created.
        """
        described = {}
        with self.faults():
            for name, found in self.admin.describe_topics(TopicCollection([*topics]), request_timeout=seconds).items():
                try:
                    described[name] = found.result()
                except KafkaException as failure:
                    if failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                        raise
        return described

    def try_creating(self, wanted: dict[str, int]) -> None:
        """Raise what creating these topics of the pipeline's would raise, without creating them."""
        self._create(wanted, None, dry=True)

    def _create(self, wanted: dict[str, int], config: creation.Settings | None, *, dry: bool = False) -> None:
        with self.faults():
            brokers = self.admin.describe_cluster(request_timeout=TIMEOUT).result().nodes
        kept = creation.expiring(self.topics.retention)
        topics = {
            name: (partitions, config or (creation.COMPACTED if name in (self.state, self.letters) else kept))
            for name, partitions in wanted.items()
        }
        creation.create(self.admin, topics, TIMEOUT, copies=self.topics.replication or min(3, len(brokers)), dry=dry)

    def producer(self, transactional_id: str | None = None) -> Producer:
        """Return a producer. A transactional one has fenced its predecessor by the time that it is returned."""
        tuning = {
            "compression.type": "gzip" if kafka_login.is_event_hubs(self.address) else "lz4",
            "request.timeout.ms": 10_000,
            # Longer than idle marks are apart. Else each stage would find its dead links only once the last had.
            "connections.max.idle.ms": 12_000,
            "linger.ms": 20,
            "queue.buffering.max.kbytes": 64 << 10,
        }
        needed: dict[str, Any] = {"enable.idempotence": True, "queue.buffering.max.messages": 1_000_000}
        if transactional_id:
            needed["transactional.id"] = f"tailrace.{self._pipeline.name}.{transactional_id}"
        with self.faults():
            producer = Producer(tuning | self._client_settings() | needed)
            if transactional_id:
                producer.init_transactions(TIMEOUT)
        return producer

    def consumer(
        self, *, ends: bool = False, committed: bool = True, patience: float = 0.5, strict: bool = False
    ) -> Consumer:
        """Return a consumer for assigned partitions.

        Unless `strict`, it goes on from the earliest message after an expired offset, so the caller must count messages
        to notice a gap.
        """
        tuning = {"queued.max.messages.kbytes": 8 << 10, "fetch.max.bytes": 8 << 20, "fetch.queue.backoff.ms": 10}
        needed = {
            "group.id": f"tailrace.{self._pipeline.name}",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": ends,
            "fetch.wait.max.ms": round(patience * 1000),
            "auto.offset.reset": "error" if strict else "earliest",
            "isolation.level": "read_committed" if committed else "read_uncommitted",
        }
        with self.faults():
            return Consumer(tuning | self._client_settings() | needed)

    @contextmanager
    def faults(self) -> Iterator[None]:
        try:
            yield
        except (KafkaException, SystemError) as raised:
            # The client goes on to log after a fatal error, and Python then wraps that error in a SystemError.
            failure: BaseException | None = raised
            while isinstance(failure, SystemError):
                failure = failure.__cause__
            if not isinstance(failure, KafkaException):
                raise
            error: KafkaError = failure.args[0]
            if error.code() in _FENCED:
                raise Fenced("kafka", "another process has taken over") from None
            if error.code() == KafkaError._INVALID_ARG:
                raise TailraceError("pipeline file", f"kafka: {error.str()}", "correct the client settings") from None
            remedy = "check that the brokers are up"
            if error.code() == KafkaError._TRANSPORT:  # all that a client learns of a listener with another protocol
                remedy += ", and that security.protocol is their listener's"
                if kafka_login.is_secured(self._settings) and (refused := kafka_login.refusal(self._settings)):
                    raise refused from None
            raise Unavailable("kafka", f"{self.address}: {error.str()}", remedy) from None


def _of_the_leader(ask: Callable[[], T]) -> T:
    """Retry a request to a partition's leader, since a new topic is in the metadata a moment before its leader knows of
    it.
    """
    deadline = clock.monotonic() + 2 * ASK_SECONDS
    while True:
        try:
            return ask()
        except KafkaException as failure:
            if failure.args[0].code() not in _TOO_EARLY or clock.monotonic() > deadline:
                raise
            clock.sleep(0.02)
