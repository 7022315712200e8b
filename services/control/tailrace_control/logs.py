"""Log lines, on standard error. With TAILRACE_LOG=json, each is a JSON object."""

import json
import logging
import os
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from tailrace.errors import loggable
from tailrace_control.remedies import fill_in
from tailrace_control.terminal import paragraph

WINDOW_SECONDS = 60.0
MOST_ALIKE = 20  # warnings from one line of code, in a window


class _RateLimit(logging.Filter):
    """Limits repeated warnings, so that a fault in row after row cannot fill the log."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[tuple[str, int]] = Counter()
        self._until = 0.0
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        with self._lock:
            if (now := time.monotonic()) > self._until:
                self._counts, self._until = Counter(), now + WINDOW_SECONDS
            self._counts[place := (record.pathname, record.lineno)] += 1
            count = self._counts[place]
        if count == MOST_ALIKE:
            record.msg = f"{record.msg} (more like this are left out for a minute; run: tailrace status FILE)"
        return count <= MOST_ALIKE


def _filled_in(text: str, record: logging.LogRecord) -> str:
    """Fill in the text's commands, and take out any key. A call can name its table, with `extra={"table": name}`."""
    return fill_in(loggable(text), table=str(getattr(record, "table", "")))


class _AsText(logging.Formatter):
    """Escapes control characters, so that a user's name cannot move the cursor or pass for a line of its own."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return paragraph(_filled_in(super().formatMessage(record), record))


class _AsJson(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": at, "level": record.levelname.lower(), "service": self._service}
        return json.dumps(line | {"message": _filled_in(super().format(record), record)})


class _ToCurrentStderr(logging.Handler):
    """Looks up `sys.stderr` for each line, because a live view replaces it with one that prints above the view."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a full disk or a closed pipe must not stop the work that is being logged
            print(f"{self.format(record)}\n", end="", file=sys.stderr, flush=True)


def wants_json() -> bool:
    return os.environ.get("TAILRACE_LOG", "").lower() == "json"


def start_logging(service: str) -> None:
    handler, layout = _ToCurrentStderr(), f"%(asctime)s {service.replace('%', '%%')}: %(message)s"
    handler.setFormatter(_AsJson(service) if wants_json() else _AsText(layout, "%F %T"))
    handler.addFilter(_RateLimit())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    # These repeat, at length, the faults that the services report with a remedy.
    for library in ("faust", "mode", "librdkafka", "mysql.connector", "alembic"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
