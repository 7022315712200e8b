"""Registers and looks up Avro schemas, through Confluent's API."""

import json
from typing import Any
from urllib.parse import quote

from tailrace.config.pipeline import Endpoint
from tailrace.net import http
from tailrace.net.urls import Address
from tailrace_writers.api import Refused, Unavailable

_REMEDIES = {
    403: "let this user write that subject",
    409: "lower the subject's compatibility level, if its consumers can take the change",
}


class Registry:
    def __init__(self, settings: Endpoint) -> None:
        self._settings = settings

    def ping(self) -> None:
        if (status := self._call("GET", "schemas/types")[0]) == 401 or status >= 500:
            raise self._unavailable(f"it answers {status}")

    def register(self, subject: str, schema: Any) -> int:
        """Return the schema's id. The subject's compatibility level is its owner's promise, so it is left alone."""
        path = f"subjects/{quote(subject, safe='')}/versions"
        status, answer = self._call("POST", path, {"schema": json.dumps(schema, separators=(",", ":"))})
        if status in (403, 409, 422):
            remedy = f"{_REMEDIES.get(status, 'see the log of the registry')}, then run: tailrace resume FILE TARGET"
            how = "as incompatible" if status == 409 else f"with the status {status}"
            raise Refused("schema registry", f"it refuses a new schema for {subject} {how}", remedy)
        if status != 200 or not isinstance(id := answer.get("id"), int) or not 0 <= id < 1 << 31:
            raise self._unavailable(f"it answers {status} to the registration of {subject}")
        return id

    def schema(self, id: int) -> Any:
        """Return the schema, or None if the registry has none of that id."""
        status, answer = self._call("GET", f"schemas/ids/{id}")
        if status not in (200, 404):
            raise self._unavailable(f"it answers {status} to the request for the schema {id}")
        return json.loads(answer["schema"]) if "schema" in answer else None

    def _call(self, method: str, path: str, document: object = None) -> tuple[int, dict[str, Any]]:
        url = f"{self._settings.url.rstrip('/')}/{path}"
        try:
            status, body = http.call(method, url, document, self._settings.ca_file)
            answer = json.loads(body) if status == 200 else {}
        except (OSError, ValueError) as error:
            raise self._unavailable(str(error)) from None
        return status, answer if isinstance(answer, dict) else {}

    def _unavailable(self, cause: str) -> Unavailable:
        remedy = "check this target's option schema_registry"
        return Unavailable("schema registry", f"{Address.parse(self._settings.url)}: {cause}", remedy)
