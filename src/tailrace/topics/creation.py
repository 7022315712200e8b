"""Creates topics. Rented clusters limit the settings that only tune a topic, so a refused topic goes without them."""

from collections.abc import Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from tailrace.errors import Unavailable

# Services differ in which of these they answer a setting with.
REFUSED_SETTING = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST}


class Settings(NamedTuple):
    needed: Mapping[str, str]
    tuning: Mapping[str, str] = {}  # these only free the disk sooner


COMPACTED = Settings({"cleanup.policy": "compact"}, {"segment.bytes": str(4 << 20), "min.cleanable.dirty.ratio": "0.1"})


def expiry(seconds: int) -> Settings:
    """Return a topic's retention settings. Only whole segments expire, so each spans a seventh of the time."""
    return Settings({"retention.ms": str(seconds * 1000)}, {"segment.ms": str(seconds * 1000 // 7)})


def expiring(seconds: int) -> Settings:
    needed, tuning = expiry(seconds)
    return Settings({"cleanup.policy": "delete", **needed}, tuning)


def create(
    admin: AdminClient, topics: Mapping[str, tuple[int, Settings]], seconds: float, *, copies: int, dry: bool = False
) -> None:
    """Create the topics, each with its partitions and settings. If `dry`, only ask whether the brokers would."""
    new = [NewTopic(name, count, copies, config={**own.tuning, **own.needed}) for name, (count, own) in topics.items()]
    untuned = {}
    for name, created in admin.create_topics(new, request_timeout=seconds, validate_only=dry).items():
        try:
            created.result()
        except KafkaException as failure:
            error, (count, own) = failure.args[0], topics[name]
            if error.code() in REFUSED_SETTING and own.tuning:
                untuned[name] = count, Settings(own.needed)
            elif error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise Unavailable("kafka", f"cannot create {name}: {error.str()}", _remedy(error, count, own)) from None
    if untuned:
        create(admin, untuned, seconds, copies=copies, dry=dry)


def _remedy(error: KafkaError, partitions: int, settings: Settings) -> str:
    needed = "".join(f", {name}={value}" for name, value in settings.needed.items())
    by_hand = f"create it by hand (partitions={partitions}{needed})"
    if error.code() in (*REFUSED_SETTING, KafkaError.INVALID_REPLICATION_FACTOR, KafkaError.INVALID_PARTITIONS):
        return f"choose a retention, partitions and replication that the cluster allows, or {by_hand}"
    return f"allow this client to create topics, or {by_hand}"
