"""Finds the table whose message the broker refuses.

A refusal fails a whole transaction, which has many tables. So after a failed commit, each of its topics is a suspect
until a commit to it succeeds, and a suspect's messages are first sent in a transaction that is then aborted.
"""

from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException

from tailrace.runtime import threads
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import STUCK_SECONDS, flush, send
from tailrace_writers.api import Refused
from tailrace_writers.targets.kafka.messages import Message

_LARGER = "raise the topic's max.message.bytes to the client's message.max.bytes"
_REMEDIES = {
    KafkaError.MSG_SIZE_TOO_LARGE: _LARGER,
    KafkaError.RECORD_LIST_TOO_LARGE: "raise the topic's segment.bytes",
    KafkaError.INVALID_RECORD: "a compacted topic needs keys, so give the table a key, or set truncates: false",
    KafkaError.INVALID_TIMESTAMP: "correct this machine's clock, or the topic's limits on timestamps",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "allow this client to write to the topic",
    KafkaError.POLICY_VIOLATION: "correct the topic's settings",
    KafkaError.TOPIC_EXCEPTION: "give the table another topic",
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: "correct the topic's settings",
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: "set compression.type in this target's option `client`",
}

_suspects: dict[tuple[int, str, str], set[str]] = {}  # they outlive the connections, which a fault ends
_turn = threads.Lock()


class Probe:
    def __init__(self, kafka: Kafka, target: str) -> None:
        self._kafka, self._id = kafka, f"{kafka.positions(target)}.probe"
        self.suspects = _suspects.setdefault((threads.getpid(), kafka.address, self._id), set())

    def check(self, topic: str, messages: Iterable[Message]) -> None:
        """Raise Refused if the topic is a suspect, and the broker will not take these messages."""
        if topic not in self.suspects:
            return
        errors: list[KafkaError | None] = []
        with _turn, self._kafka.faults():
            producer = self._kafka.producer(self._id)
            producer.begin_transaction()
            try:
                for key, value, headers, *_ in messages:
                    send(producer, topic, value, key, headers=headers, on_delivery=lambda e, _: errors.append(e))
                flush(producer)
            except KafkaException as failure:  # an earlier message may have ended the transaction
                errors.append(failure.args[0])
                producer.poll(0)
            finally:
                with suppress(KafkaException):
                    producer.abort_transaction(STUCK_SECONDS)
            for error in filter(None, errors):
                if remedy := _REMEDIES.get(error.code()):
                    cause = f"the broker refuses a message for {topic}: {error.name()}"
                    raise Refused("target", cause, f"{remedy}; then run: tailrace resume FILE TARGET")
            if error_left := next(filter(None, errors), None):
                raise KafkaException(error_left)
