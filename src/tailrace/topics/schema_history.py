"""The schema history: every version of every table, and the Avro schemas of their events."""

import json
import re
from contextlib import closing
from dataclasses import dataclass

from tailrace.errors import Refused, TailraceError, Unavailable
from tailrace.model.table import Definition
from tailrace.runtime import clock, threads
from tailrace.shaping import Collation
from tailrace.topics.client import TIMEOUT, Kafka
from tailrace.topics.state_topic import Part, StateReader
from tailrace.wire import versioned_json


@dataclass(frozen=True)
class AvroSchema:
    id: int
    text: str
    outside: bool = False  # the id is that of the user's registry


@dataclass(frozen=True)
class Identity:
    pipeline: str  # random: names and offsets can come round again
    source: str = ""  # the server, as a target on it would name itself
    standbys: tuple[str, ...] = ()  # the other servers in `source.url`
    began: int = 0  # if it has begun again after a loss: the time, in milliseconds, before which no mark is its own


IDENTITY = "identity"


def definition_key(table_id: int, version: int) -> str:
    return f"definition/{table_id}/{version}"


def collation_key(name: str) -> str:
    return f"collation/{name}"


def schema_key(schema_id: int) -> str:
    return f"schema/{schema_id}"


def subject_of(pipeline: str, schema: str) -> str:
    """Return the subject under which a schema registry keeps the schema."""
    record = json.loads(schema)
    return ".".join(filter(None, [pipeline, record.get("namespace"), record["name"]]))


def topic_subject_of(kafka: Kafka, schema: str) -> str | None:
    """Return the subject that Connect's Avro converter looks a table's schema up in: TOPIC-key or TOPIC-value.

    The schema of fragments has none, since it is in every change topic.
    """
    record = json.loads(schema)
    match record.get("namespace", "").split("."):
        case [_, escaped, _]:
            topic = kafka.changes(re.sub(r"_x([0-9a-f]+)_", lambda found: chr(int(found[1], 16)), escaped))
            return f"{topic}-{'key' if record['name'] == 'Key' else 'value'}"
    return None


def subjects_of(kafka: Kafka, pipeline: str, schema: str, fragment: str) -> list[tuple[str, str]]:
    """Return the subjects that a schema brings, each with its text. The first is the schema's own."""
    subjects = [(subject_of(pipeline, schema), schema)]
    if shared := topic_subject_of(kafka, schema):
        subjects += [(shared, fragment)] * shared.endswith("-value") + [(shared, schema)]
    return subjects


class SchemaHistory:
    """Follows the history for its readers, on any thread. A definition commits with the first mark that names it."""

    def __init__(self, kafka: Kafka) -> None:
        with closing(StateReader(kafka, Part.HISTORY, patience=0.01)) as reader:  # an earlier identity may come first
            texts, end = reader.read_committed()
        self._texts = {key: text for key, text in texts.items() if not key.startswith("schema/")}
        self._reader = StateReader(kafka, Part.HISTORY, end, patience=5)
        self._lock = threads.Lock()
        self._definitions: dict[str, Definition] = {}
        self._collations: dict[str, Collation] = {}

    def definition(self, table_id: int, version: int) -> Definition:
        key = definition_key(table_id, version)
        if key not in self._definitions:
            lacking = Unavailable("kafka", f"the schema history lacks {key}", "check the state topic")
            self._definitions[key] = versioned_json.load(Definition, self._find(key, lacking, TIMEOUT))
        return self._definitions[key]

    def collation(self, name: str) -> Collation:
        """Return a stored collation.

        Capture stores those that a target's `where` needs, if it can compare as they do.
        """
        if name not in self._collations:
            remedy = "take the column out of the rule's where, then run: tailrace apply FILE"
            lacking = Refused("pipeline file", f"where cannot compare text under the collation {name}", remedy)
            self._collations[name] = versioned_json.load(Collation, self._find(collation_key(name), lacking, 15))
        return self._collations[name]

    def identity(self) -> Identity:
        with self._lock:
            self._read(0)
        waiting = Unavailable(
            "tailrace",
            "waiting for capture to begin",
            "start capture; if it is running, see why it waits: tailrace status FILE",
        )
        return versioned_json.load(Identity, self._find(IDENTITY, waiting, 5))

    def _find(self, wanted: str, failure: TailraceError, seconds: float) -> bytes:
        deadline = clock.monotonic() + seconds
        while wanted not in self._texts:
            if clock.monotonic() > deadline:
                raise failure
            with self._lock:
                self._read(0 if wanted in self._texts else 0.1)
        return self._texts[wanted]

    def _read(self, seconds: float) -> None:
        for key, value, _ in self._reader.poll(seconds):
            if value and not key.startswith("schema/"):
                self._texts[key] = value

    def close(self) -> None:
        with self._lock:
            self._reader.close()
