"""The life that every service shares: stand by for the lease, work, report, and after any fault begin again.

Beginning again from stored state is the only recovery that there is, so every fault takes a path that is well trodden.
"""

import faulthandler
import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Protocol

from tailrace import stored
from tailrace.board import Board
from tailrace.errors import Fenced, TailraceError, Unavailable
from tailrace.pipeline import Pipeline
from tailrace.reports import ServiceReport, TableReport, Trouble

LEASE_SECONDS = 8.0
REPORT_SECONDS = 0.5

log = logging.getLogger(__name__)


class Work(Protocol):
    def run(self) -> None:
        """Until the service's `interrupted` is set."""

    def report(self) -> tuple[ServiceReport, dict[int, TableReport]]:
        """Called from another thread."""

    def close(self) -> None: ...


class Service:
    def __init__(self, pipeline: Pipeline, name: str) -> None:
        self.pipeline = pipeline
        self.name = name
        self.board = Board(pipeline)
        self.interrupted = threading.Event()  # told to stop, or the lease is lost
        self._stopping = threading.Event()
        self._report_now = threading.Event()
        self._holder = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(4)}"
        self._active = False
        self._work: Work | None = None
        self._trouble: Trouble | None = None
        self._posted: tuple[str, dict[int, TableReport]] | None = None
        self._counts: deque[tuple[float, int]] = deque(maxlen=40)

    def serve(self, begin: Callable[["Service"], Work]) -> None:
        """Until SIGINT or SIGTERM."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self.stop())
        faulthandler.register(signal.SIGUSR1)  # prints where each thread is, without any values
        threading.Thread(target=self._keep_reporting, name="reports", daemon=True).start()
        pause = 0.0
        while not self._stopping.wait(pause):
            started = time.monotonic()
            try:
                self._attempt(begin)
            except TailraceError as error:
                if error.side == "pipeline file":
                    raise
                self._note(error)
            pause = 0.2 if time.monotonic() - started > 10 or not self._active else min(max(pause * 2, 0.2), 3)
        self._active = False
        with suppress(Unavailable):
            self.board.take_lease(self.name, self._holder, 0)

    def stop(self) -> None:
        self._stopping.set()
        self.interrupted.set()

    def report_now(self) -> None:
        self._report_now.set()

    def _attempt(self, begin: Callable[["Service"], Work]) -> None:
        self.interrupted = threading.Event()  # a new one, since threads of the last attempt may still watch theirs
        self._active = self._take_lease()
        if not self._active:
            raise Fenced("tailrace", f"standing by: another {self.name} is active")
        if self._stopping.is_set():
            return
        with closing(begin(self)) as work:
            if self._trouble:
                log.info("working again")
            self._work, self._trouble = work, None
            self.report_now()
            try:
                work.run()
            finally:
                self._work = None
                self.interrupted.set()

    def _note(self, error: TailraceError) -> None:
        if self._trouble != Trouble.of(error):
            log.log(logging.INFO if isinstance(error, Fenced) else logging.WARNING, "%s", error)
        self._trouble = Trouble.of(error)
        self.report_now()

    def _take_lease(self) -> bool:
        holder = self.board.take_lease(self.name, self._holder, LEASE_SECONDS)
        if holder != self._holder and _has_ended(holder):
            holder = self.board.take_lease(self.name, self._holder, LEASE_SECONDS, instead_of=holder)
        return holder == self._holder

    def _keep_reporting(self) -> None:
        while not self._stopping.wait(0.02):
            self._report_now.wait(REPORT_SECONDS)
            self._report_now.clear()
            try:
                if self._active and not self._take_lease():
                    self._active = False
                    self.interrupted.set()
                if self._active:
                    self._post()
            except Unavailable:
                self._posted = None
            except Exception:  # without reports the service would look dead, and lose its lease
                log.exception("could not report")

    def _post(self) -> None:
        last, known = self._posted or (None, {})
        report, tables = work.report() if (work := self._work) else (ServiceReport(), known)
        report.at, report.host, report.pid = time.time(), socket.gethostname(), os.getpid()
        report.trouble = self._trouble or report.trouble
        report.rate = self._rate(report.rows)
        keys = () if tables is known else known.keys() | tables.keys()
        changed = {key: tables.get(key) for key in keys if known.get(key) != tables.get(key)}
        replaced = self.board.post(self.name, report, changed, whole=last is None and work is not None)
        intact = replaced == last if last else work is not None  # else Redis has lost something: send it all again
        self._posted = (stored.dump(report), tables) if intact else None

    def _rate(self, rows: int) -> int:
        now = time.monotonic()
        self._counts.append((now, rows))
        then, before = next(count for count in self._counts if now - count[0] < 3)
        return round(max(0, rows - before) / max(now - then, 1))


def _has_ended(holder: str) -> bool:
    """Whether it was a process of this machine that is gone, whose lease need not run out first."""
    host, pid, _ = holder.split()
    if host != socket.gethostname():
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return False
