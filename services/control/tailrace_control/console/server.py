"""The console's routes, and the thread that watches the pipeline."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from importlib.resources import files
from typing import Any

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace.net.http import Request, Response, WebServer, as_json, host_and_port
from tailrace.runtime.metrics import Exposition
from tailrace_control.console import access, registry
from tailrace_control.console.alerts import alerts_of
from tailrace_control.console.bottleneck import bottleneck
from tailrace_control.console.figures import figures
from tailrace_control.console.observer import SAMPLE_SECONDS, Observer
from tailrace_control.console.schemas import Schemas
from tailrace_control.console.webhook import Webhook
from tailrace_control.remedies import fill_in
from tailrace_control.status.model import Status

USUAL_ADDRESS = "127.0.0.1:8321"

_PAGE = {"index.html": "text/html", "console.css": "text/css", "console.js": "text/javascript"}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"

log = logging.getLogger(__name__)


class Console:
    """`listen` overrides the file's address. With neither, it takes the usual port, or else a free one."""

    def __init__(self, locate: Callable[[], Pipeline], listen: str | None = None) -> None:
        self._observer = Observer(locate)
        pipeline = self._observer.pipeline
        self._token = pipeline.console.token
        self._schemas = Schemas(lambda: self._observer.pipeline)
        self._metrics = Exposition(lambda: figures(pipeline.name, self._status()))
        self._webhook = Webhook(pipeline.name, pipeline.alerts) if pipeline.alerts.webhook else None
        self._closed = threading.Event()
        self._server = self._listen(listen or pipeline.console.listen)
        self.url = self._server.url
        threading.Thread(target=self._watch, name="observer", daemon=True).start()
        log.info("the console is at %s", self.url)

    def _listen(self, listen: str | None) -> WebServer:
        if not listen:
            with suppress(TailraceError):
                return WebServer(USUAL_ADDRESS, self._answer)
            return WebServer("127.0.0.1:0", self._answer)
        with suppress(ValueError):  # the server says what is wrong with it
            if not self._token and not access.is_loopback(host_and_port(listen)[0]):
                cause = f"the console would be open to others on {listen}, and has no token"
                raise TailraceError("pipeline file", cause, "set console.token: ${CONSOLE_TOKEN}")
        return WebServer(listen, self._answer)

    def close(self) -> None:
        self._closed.set()
        self._server.close()

    def _watch(self) -> None:
        while not self._closed.is_set():
            try:
                status = self._observer.sample()
                if self._webhook:
                    self._webhook.step(status)
            except Exception:  # alerts must not end for good
                log.exception("could not read the pipeline's status")
            self._closed.wait(SAMPLE_SECONDS)

    def _status(self) -> Status | None:
        return status if isinstance(status := self._observer.status(), Status) else None

    def _answer(self, request: Request) -> Response:
        if request.path in (["healthz"], ["readyz"]):
            return Response(200, b"ok\n")
        try:
            return access.refusal(request, self._token) or self._route(request)
        except TailraceError as error:
            return as_json({"error_code": 50001, "message": error.cause, "remedy": fill_in(error.remedy)}, 503)

    def _route(self, request: Request) -> Response:
        match request.path or ["index.html"]:
            case [root, *_] if root in registry.ROOTS:
                return registry.answer(request, self._schemas)
            case ["metrics"]:
                return self._metrics.response()
            case ["api", "state"]:
                return as_json(self._state())
            case ["api", "samples"]:
                return as_json([vars(sample) for sample in list(self._observer.samples)])
            case ["api", "schema-changes"]:
                return as_json(self._schema_changes())
            case [name] if name in _PAGE:
                body = (files(__package__) / "page" / name).read_bytes()
                return Response(200, body, f"{_PAGE[name]}; charset=utf-8", (("Content-Security-Policy", _POLICY),))
        return Response(404)

    def _state(self) -> dict[str, Any]:
        if isinstance(status := self._observer.status(), TailraceError):
            raise status.with_traceback(None)
        pipeline, verified = self._observer.pipeline, self._observer.status_store.last_verify()
        targets = {
            name: vars(target)
            | {"writer": vars(target.writer), "tables": {n: vars(t) for n, t in target.tables.items()}}
            for name, target in status.targets.items()
        }
        return vars(status) | {
            "now": time.time(),
            "source": pipeline.source.format or ("mysql" if status.wal_retained_bytes is None else "postgresql"),
            "capture": vars(status.capture),
            "router": vars(status.router),
            "scrub": status.scrub and vars(status.scrub),
            "targets": targets,
            "bottleneck": bottleneck(status)._asdict(),
            "alerts": [vars(alert) for alert in alerts_of(status, pipeline.alerts)],
            "verify": verified and asdict(verified),
            "verify_command": fill_in("tailrace verify FILE"),
        }

    def _schema_changes(self) -> list[dict[str, Any]]:
        changes = self._observer.status_store.schema_changes()
        if not all(map(self._schemas.has, changes)):
            with suppress(TailraceError):
                self._schemas.refresh()
        return [
            {"at": change.time / 1000, "kind": change.kind, "table": str(change.name), "what": what}
            for change in changes
            if (what := self._schemas.describe(change)) is not None
        ]
