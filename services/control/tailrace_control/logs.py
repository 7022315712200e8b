"""Log lines, on standard error. With TAILRACE_LOG=json, each is a JSON object."""

import json
import logging
import os
import sys
import threading
import time
from collections import Counter
from datetime import UTC, datetime

from tailrace_control.terminal import paragraph

WINDOW_SECONDS = 60.0
MOST_ALIKE = 20  # of one kind of warning, in a window


class _Thinning(logging.Filter):
    """Whatever goes wrong row after row must not fill the log."""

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
            record.msg = f"{record.msg} (more like this are left out for a minute: see tailrace status)"
        return count <= MOST_ALIKE


class _AsText(logging.Formatter):
    """Names are users' text, and must not move the cursor or pass for a line of their own."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return paragraph(super().formatMessage(record))


class _AsJson(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": at, "level": record.levelname.lower(), "service": self._service}
        return json.dumps(line | {"message": super().format(record)})


class _ToCurrentStderr(logging.Handler):
    """A live view swaps `sys.stderr` for one that prints above it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"{self.format(record)}\n", end="", file=sys.stderr, flush=True)


def wants_json() -> bool:
    return os.environ.get("TAILRACE_LOG", "").lower() == "json"


def start_logging(service: str) -> None:
    handler, layout = _ToCurrentStderr(), f"%(asctime)s {service.replace('%', '%%')}: %(message)s"
    handler.setFormatter(_AsJson(service) if wants_json() else _AsText(layout, "%F %T"))
    handler.addFilter(_Thinning())
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    # These repeat, at length, the faults that the services report with a remedy.
    for library in ("faust", "mode", "librdkafka", "mysql.connector", "alembic"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
