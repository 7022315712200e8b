"""The schema history: every version of every table, and the Avro schemas of their events."""

import threading
import time
from dataclasses import dataclass

from tailrace import stored
from tailrace.errors import Unavailable
from tailrace.kafka import TIMEOUT, Kafka
from tailrace.state import Part, StateReader
from tailrace.table import Definition


@dataclass(frozen=True)
class AvroSchema:
    id: int
    text: str


def definition_key(table_id: int, version: int) -> str:
    return f"definition/{table_id}/{version}"


def schema_key(schema_id: int) -> str:
    return f"schema/{schema_id}"


class History:
    """Follows the history for its readers, on any thread. A definition commits with the first mark that names it."""

    def __init__(self, kafka: Kafka) -> None:
        self._reader = StateReader(kafka, Part.HISTORY)
        self._lock = threading.Lock()
        self._texts: dict[str, bytes] = {}
        self._definitions: dict[str, Definition] = {}

    def definition(self, table_id: int, version: int) -> Definition:
        key = definition_key(table_id, version)
        if key not in self._definitions:
            self._definitions[key] = stored.load(Definition, self._find(key))
        return self._definitions[key]

    def _find(self, wanted: str) -> bytes:
        deadline = time.monotonic() + TIMEOUT
        with self._lock:
            while wanted not in self._texts:
                if time.monotonic() > deadline:
                    raise Unavailable("kafka", f"the schema history lacks {wanted}", "check the state topic")
                for key, value, _ in self._reader.poll(0.2):
                    if value and key.startswith("definition/"):
                        self._texts[key] = value
            return self._texts[wanted]

    def close(self) -> None:
        with self._lock:
            self._reader.close()
