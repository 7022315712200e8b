"""How long the topics keep messages. Those made beforehand may differ from the file, so the brokers are asked."""

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)

from tailrace.errors import TailraceError
from tailrace.runtime import clock
from tailrace.topics.client import TIMEOUT, Kafka
from tailrace.topics.creation import REFUSED_SETTING, Settings, expiry


def shortest(kafka: Kafka) -> int | None:
    """Return the shortest retention in seconds, or None if no topic's messages expire."""
    with kafka.faults():
        resources = [ConfigResource(ResourceType.TOPIC, name) for name in _expiring(kafka)]
        answers = kafka.admin.describe_configs(resources, request_timeout=TIMEOUT) if resources else {}
        limits = [int(answer.result()["retention.ms"].value) for answer in answers.values()]
    return min((limit // 1000 for limit in limits if limit >= 0), default=None)


def reach(kafka: Kafka) -> int:
    """Return the time, in milliseconds, since which nothing that a replay reads has expired, or 0 if nothing has."""
    with kafka.faults():
        topics = {name: count for name, count in _expiring(kafka).items() if name in (kafka.marks, kafka.routed)}
        partitions = [TopicPartition(name, number) for name, count in topics.items() for number in range(count)]
        starts = kafka.offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        cut = [partition for partition, start in zip(partitions, starts, strict=True) if start.offset > 0]
        oldest = kafka.offsets(cut, OffsetSpec.for_timestamp(0))
    return max((first.timestamp if first.offset >= 0 else clock.time_ns() // 10**6 for first in oldest), default=0)


def change(kafka: Kafka, seconds: int) -> None:
    with kafka.faults():
        names = list(_expiring(kafka))
    _alter(kafka, names, expiry(seconds))


def _alter(kafka: Kafka, names: list[str], settings: Settings) -> None:
    def entries() -> list[ConfigEntry]:
        values = {**settings.tuning, **settings.needed}
        return [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in values.items()]

    resources = [ConfigResource(ResourceType.TOPIC, name, incremental_configs=entries()) for name in names]
    untuned = []
    for resource, altered in kafka.admin.incremental_alter_configs(resources, request_timeout=TIMEOUT).items():
        try:
            altered.result()
        except KafkaException as failure:
            refused = failure.args[0].code() in REFUSED_SETTING
            if refused and settings.tuning:
                untuned.append(resource.name)
                continue
            cause = f"cannot change the retention of {resource.name}: {failure.args[0].str()}"
            remedy = (
                "choose one that the cluster allows" if refused else "allow this client to alter the topics' configs"
            )
            raise TailraceError("kafka", cause, remedy) from None
    if untuned:
        _alter(kafka, untuned, Settings(settings.needed))


def _expiring(kafka: Kafka) -> dict[str, int]:
    """Return the topics whose messages expire, with their numbers of partitions."""
    topics = kafka.admin.list_topics(timeout=TIMEOUT).topics
    return {
        name: len(topic.partitions)
        for name, topic in topics.items()
        if name in (kafka.marks, kafka.routed) or name.startswith(kafka.changes(""))
    }
