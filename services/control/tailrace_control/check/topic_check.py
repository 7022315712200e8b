"""Checks the pipeline's topics, since somebody else may have made them, and that the cluster allows what is needed."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from tailrace.config.pipeline import Pipeline
from tailrace.config.plan import PLAN, Plan
from tailrace.errors import Fenced, TailraceError
from tailrace.findings import Finding, Severity
from tailrace.net.kafka_login import is_event_hubs
from tailrace.topics.client import STATE_PARTITIONS, TIMEOUT, Kafka
from tailrace.topics.scan import Scanner
from tailrace.topics.state_topic import Part
from tailrace.units import duration, size
from tailrace.wire import versioned_json

BATCH_BYTES = 1_000_000  # the most that our producers send at once


class TopicCheck:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._kafka = Kafka(pipeline)
        with self._kafka.faults():
            cluster = self._kafka.admin.list_topics(timeout=5)
        self.brokers = len(cluster.brokers)
        self._partitions = {name: len(t.partitions) for name, t in cluster.topics.items() if self._kafka.owns(name)}

    def findings(self) -> Iterator[Finding]:
        if not self._partitions:
            return
        kafka, in_effect = self._kafka, self._in_effect()
        for name, needed in {kafka.state: STATE_PARTITIONS, kafka.routed: in_effect.channels}.items():
            if (count := self._partitions.get(name, needed)) < needed:
                remedy = f"kafka-topics.sh --alter --topic {name} --partitions {needed}"
                yield _finding(f"{name} has {count} partitions, and needs {needed}", remedy, Severity.PROBLEM)
        resources = [ConfigResource(ResourceType.TOPIC, name) for name in sorted(self._partitions)]
        for resource, answer in kafka.admin.describe_configs(resources, request_timeout=TIMEOUT).items():
            try:
                settings = {setting: entry.value for setting, entry in answer.result().items()}
            except KafkaException as failure:
                cause = f"cannot check the settings of {resource.name}: {failure.args[0].str()}"
                yield _finding(cause, "allow this client to describe the topics' configs", Severity.NOTE)
                continue
            for cause, setting, severity in self._faults(resource.name, settings, in_effect.topics.retention):
                remedy = f"kafka-configs.sh --alter --topic {resource.name} --add-config {setting}"
                yield _finding(f"{resource.name} {cause}", remedy, severity)

    def cluster_findings(self, schemas: Collection[str]) -> Iterator[Finding]:
        """Ask whether the missing topics could be created. `schemas` are those of the selected tables."""
        kafka, pipeline = self._kafka, self._pipeline
        client = pipeline.kafka or {}
        codec = client.get("compression.type", client.get("compression.codec", "gzip"))
        if is_event_hubs(kafka.address) and codec not in ("gzip", "none"):
            yield _finding(f"Event Hubs does not take {codec}", "remove compression.type from kafka", Severity.PROBLEM)
        wanted = {kafka.state: STATE_PARTITIONS, kafka.marks: 1, kafka.routed: pipeline.channels}
        wanted |= dict.fromkeys(map(kafka.changes, schemas), kafka.change_partitions(schemas))
        if any(target.on_error == "dead-letter" for target in pipeline.targets.values()):
            wanted[kafka.letters] = 1
        if missing := {name: count for name, count in wanted.items() if name not in self._partitions}:
            try:
                kafka.try_creating(missing)
            except TailraceError as error:
                yield Finding(error)

    def transaction_findings(self) -> Iterator[Finding]:
        """Take a transactional id that no service has, so that none is fenced."""
        try:
            self._kafka.producer("check")
        except Fenced:
            return  # by another `check`, so transactions work
        except TailraceError as error:
            remedy = (
                f"allow this client the transactional ids that begin with tailrace.{self._pipeline.name}., and check "
                "that there are as many brokers as transaction.state.log.replication.factor"
            )
            if is_event_hubs(self._kafka.address):
                remedy = "use the Premium or Dedicated tier of Event Hubs, since the others have no transactions"
            yield _finding(f"transactions do not work: {error.cause}", remedy, Severity.PROBLEM)

    def _in_effect(self) -> Pipeline:
        """Return the settings in effect. What the file changes is for `apply` to do, and is no fault of the topics."""
        if self._partitions.get(self._kafka.state, 0) < STATE_PARTITIONS or self._kafka.marks not in self._partitions:
            return self._pipeline
        with closing(Scanner(self._kafka)) as scanner:
            text = scanner.state(Part.REQUESTS).get(PLAN)
        return versioned_json.load(Plan, text).over(self._pipeline) if text else self._pipeline

    def _faults(self, name: str, settings: Mapping[str, str], retention: int) -> Iterator[tuple[str, str, Severity]]:
        """Yield each fault of a topic, with the setting that corrects it and its severity."""
        policy = settings.get("cleanup.policy", "delete")
        if settings.get("message.timestamp.type") == "LogAppendTime":
            cause = "has LogAppendTime, which replaces the times that marks are found by"
            yield cause, "message.timestamp.type=CreateTime", Severity.PROBLEM
        if (largest := int(settings.get("max.message.bytes", BATCH_BYTES))) < BATCH_BYTES:
            cause = f"takes messages of {largest:,} bytes, and needs {BATCH_BYTES:,}"
            yield cause, f"max.message.bytes={BATCH_BYTES}", Severity.PROBLEM
        if name in (self._kafka.state, self._kafka.letters) or name.startswith(self._kafka.positions("")):
            if policy != "compact":
                yield f"has cleanup.policy={policy}, so its entries expire", "cleanup.policy=compact", Severity.PROBLEM
            return
        if "compact" in policy:
            yield "is compacted, which removes events", "cleanup.policy=delete", Severity.PROBLEM
        if (limit := int(settings.get("retention.bytes", -1))) >= 0:
            cause = f"keeps only {size(limit)} a partition, so messages may expire before topics.retention"
            yield cause, "retention.bytes=-1", Severity.NOTE
        wanted, kept = self._pipeline.topics.retention, int(settings.get("retention.ms", -1)) // 1000
        if kept not in (wanted, retention):
            how_long = "for ever" if kept < 0 else f"for {duration(kept)}"
            cause = f"keeps messages {how_long}, and topics.retention is {duration(wanted)}"
            yield cause, f"retention.ms={wanted * 1000}", Severity.NOTE


def _finding(cause: str, remedy: str, severity: Severity) -> Finding:
    return Finding(TailraceError("kafka", cause, remedy), severity)
