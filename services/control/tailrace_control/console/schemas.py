"""The schema history, as far as it has been read, for the page and for the registry's calls."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from tailrace.config.pipeline import Pipeline
from tailrace.model.table import Definition, Table
from tailrace.runtime.reports import CREATED, SchemaChange
from tailrace.topics.client import Kafka
from tailrace.topics.schema_history import AvroSchema, definition_key, subjects_of
from tailrace.topics.state_topic import Part, StateReader
from tailrace.wire import versioned_json
from tailrace_control.status.differences import columns_of, difference


class Schemas:
    def __init__(self, locate: Callable[[], Pipeline]) -> None:
        self.by_id: dict[int, str] = {}
        self.subjects: dict[str, list[int]] = {}  # the schema ids of each subject's versions
        self.refreshed_at = 0.0  # when the last refresh began
        self.lock = threading.Lock()  # held to read `by_id` and `subjects` together
        self._locate = locate
        self._fragment: AvroSchema | None = None
        self._definitions: dict[str, bytes] = {}
        self._place: tuple[str | None, int] = None, 0  # the topic's id, and the offset that it is read to

    def refresh(self) -> None:
        self.refreshed_at = time.monotonic()
        with self.lock:
            kafka = Kafka(pipeline := self._locate())
            if (topic := kafka.topic_ids([kafka.state])[kafka.state]) != self._place[0]:
                self.by_id, self.subjects, self._definitions, self._place = {}, {}, {}, (topic, 0)
                self._fragment = None
            if topic is None:
                return
            with closing(StateReader(kafka, Part.HISTORY, self._place[1], patience=0.01)) as reader:
                texts, end = reader.read_committed()
            self._place = topic, end
            self._definitions |= {key: text for key, text in texts.items() if key.startswith("definition/")}
            schemas = (
                versioned_json.load(AvroSchema, text) for key, text in texts.items() if key.startswith("schema/")
            )
            for schema in (each for each in schemas if each.id not in self.by_id):
                self.by_id[schema.id] = schema.text
                self._fragment = self._fragment or schema  # capture stores it first
                for subject, text in subjects_of(kafka, pipeline.name, schema.text, self._fragment.text):
                    id, ids = (
                        schema.id if text == schema.text else self._fragment.id,
                        self.subjects.setdefault(subject, []),
                    )
                    if id not in ids:
                        ids.append(id)

    def has(self, change: SchemaChange) -> bool:
        needed = change.previous or change.kind == CREATED
        return not needed or definition_key(change.table_id, change.version) in self._definitions

    def describe(self, change: SchemaChange) -> str | None:
        """Say what changed. Return None if nothing did, as when a definition was only read again."""
        old, new = (self._table(change.table_id, version) for version in (change.previous, change.version))
        if new and change.kind == CREATED:
            return columns_of(new)
        if not (old and new):
            return ""
        return None if old == new else difference(old, new)

    def _table(self, table_id: int, version: int) -> Table | None:
        text = self._definitions.get(definition_key(table_id, version))
        return versioned_json.load(Definition, text).table if text else None
