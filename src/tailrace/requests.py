"""What people and writers ask of the services. Requests go through the state topic, so none is lost."""

from dataclasses import dataclass
from typing import Literal

from confluent_kafka import KafkaError, KafkaException, Message

from tailrace import stored
from tailrace.errors import Unavailable
from tailrace.kafka import TIMEOUT, Kafka
from tailrace.state import Part, StateReader


@dataclass(frozen=True)
class Request:
    kind: Literal["recopy", "resume"]
    target: str | None = None  # None: all
    table_id: int | None = None  # None: all
    since: int | None = None  # a copy begun after the mark with this number will do, so asking twice is harmless
    reason: str = ""


class Requester:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._producer = kafka.producer()

    def send(self, request: Request) -> int:
        """Returns its offset, once it is durable."""
        reports: list[tuple[KafkaError | None, Message]] = []
        key = f"{request.kind}/{request.target or ''}/{request.table_id or ''}/{request.since is None}"
        with self._kafka.faults():
            value, part = stored.dump(request).encode(), int(Part.REQUESTS)
            self._producer.produce(self._kafka.state, value, key, part, on_delivery=lambda *got: reports.append(got))
            self._producer.flush(TIMEOUT)
            if not reports:
                raise Unavailable("kafka", f"{self._kafka.address} did not take the request", "check the brokers")
            error, message = reports[0]
            if error:
                raise KafkaException(error)
        return message.offset() or 0


class Requests(StateReader):
    def __init__(self, kafka: Kafka, offset: int | None) -> None:
        super().__init__(kafka, Part.REQUESTS, offset)

    def take(self, seconds: float = 0) -> list[tuple[Request, int]]:
        """Each with the offset of the one after it."""
        return [(stored.load(Request, value), offset + 1) for _, value, offset in self.poll(seconds) if value]
