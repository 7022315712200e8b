"""Gives Avro schemas their ids: our own, or those of the user's schema registry."""

import json
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError, Unavailable
from tailrace.net import http
from tailrace.net.urls import Address
from tailrace.runtime import liveness
from tailrace.topics.client import Kafka
from tailrace.topics.schema_history import AvroSchema, schema_key, subject_of, subjects_of
from tailrace.topics.state_topic import Part
from tailrace.wire import versioned_json
from tailrace.wire.avro import Schema, load_schema
from tailrace_capture.publish.publisher import Publisher


def _text(schema: Schema) -> str:
    return json.dumps(schema, separators=(",", ":"))


class SchemaRegistry:
    def __init__(self, pipeline: Pipeline, history: dict[str, bytes], publisher: Publisher) -> None:
        self._name, self._outside, self._publisher = pipeline.name, pipeline.schema_registry, publisher
        self._kafka, self._fragment = Kafka(pipeline), _text(load_schema("fragment"))
        self._registered: dict[tuple[str, bytes], int] = {}
        schemas = [versioned_json.load(AvroSchema, text) for key, text in history.items() if key.startswith("schema/")]
        self._ids = {sha256(schema.text.encode()).digest(): schema.id for schema in schemas}
        if schemas and not self._has_same_id(schemas[0]):
            cause = "the schema ids in the pipeline's topics are not those of the schema_registry that it has now"
            raise TailraceError("pipeline file", cause, "put the setting back, or begin a pipeline under a new name")
        if self._outside and schemas:
            self._add_topic_subjects([schema.text for schema in schemas])
        publisher.fragment_schema_id = self.id_of(load_schema("fragment"))
        if pipeline.topics.bundle_copies:
            publisher.bundle_schema_id = self.id_of(load_schema("bundle"))

    def _has_same_id(self, schema: AvroSchema) -> bool:
        return schema.outside == bool(self._outside) and (
            not schema.outside or self._register_under(subject_of(self._name, schema.text), schema.text) == schema.id
        )

    def _add_topic_subjects(self, texts: list[str]) -> None:
        """Register an earlier release's schemas under their topics' subjects too. The last one shows if it is done."""
        subject, last = subjects_of(self._kafka, self._name, texts[-1], self._fragment)[-1]
        if self._call("POST", f"subjects/{quote(subject, safe='')}", {"schema": last})[0] != 200:
            for text in texts:
                for subject, each in subjects_of(self._kafka, self._name, text, self._fragment)[1:]:
                    self._register_under(subject, each)

    def id_of(self, schema: Schema) -> int:
        """Return the schema's id, looked up by its whole text, since Avro's fingerprint leaves out scales and units."""
        text = _text(schema)
        digest = sha256(text.encode()).digest()
        if digest not in self._ids:
            id = self._ids[digest] = self._register(text) if self._outside else len(self._ids) + 1
            self._publisher.store(Part.HISTORY, schema_key(id), AvroSchema(id, text, bool(self._outside)))
        return self._ids[digest]

    def _register(self, text: str) -> int:
        """Register a schema under each of its subjects, and return its id, which is the same in all."""
        subjects = subjects_of(self._kafka, self._name, text, self._fragment)
        id, *_ = (self._register_under(subject, each) for subject, each in subjects)
        return id

    def _register_under(self, subject: str, text: str) -> int:
        """Register a schema under one subject, and return its id.

        The ALTER has happened whether or not it is compatible, so a subject that rejects the schema has its
        compatibility check turned off.
        """
        if (key := (subject, sha256(text.encode()).digest())) in self._registered:
            return self._registered[key]
        subject = quote(subject, safe="")
        status, answer = self._call("POST", f"subjects/{subject}/versions", {"schema": text})
        if status == 409:
            self._call("PUT", f"config/{subject}", {"compatibility": "NONE"})
            status, answer = self._call("POST", f"subjects/{subject}/versions", {"schema": text})
        if status != 200 or not isinstance(id := answer.get("id"), int) or not 0 <= id < 1 << 31:
            remedy = f"let this user register subjects that begin with {self._name}., and set their compatibility"
            raise Unavailable("schema registry", f"it answers {status} to the registration of {subject}", remedy)
        self._registered[key] = id
        return id

    def _call(self, method: str, path: str, document: object) -> tuple[int, dict[str, Any]]:
        assert self._outside is not None
        url = self._outside.url
        liveness.beat()  # there are two schemas for each table
        try:
            status, body = http.call(method, f"{url.rstrip('/')}/{path}", document, self._outside.ca_file)
            answer = json.loads(body) if status == 200 else {}
        except (OSError, ValueError) as error:
            raise Unavailable(
                "schema registry", f"{Address.parse(url)}: {error}", "check schema_registry.url"
            ) from None
        return status, answer if isinstance(answer, dict) else {}
