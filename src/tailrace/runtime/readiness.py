"""Decides whether a process is ready. A standby must show that it can log in, or it would replace a pod that can."""

import logging
from collections.abc import Callable

from tailrace.errors import TailraceError
from tailrace.runtime import clock, threads
from tailrace.runtime.service import Service

LOOK_SECONDS = 0.5
RETRY_SECONDS = 5.0
RENEW_SECONDS = 60.0  # a password may be changed while a standby waits

log = logging.getLogger(__name__)


class Readiness:
    """`log_in` connects to the service's database, and closes the connection. Work shows the same without that."""

    def __init__(self, service: Service, log_in: Callable[[], object] | None) -> None:
        self._service = service
        self._tried = log_in is None
        self._failure = ""
        if log_in:
            threads.start(lambda: self._keep_trying(log_in), "readiness")

    def obstacle(self) -> str:
        """Return why the process is not ready, or nothing. It names no server, since anybody may ask."""
        if not self._service.has_joined:
            return "it has not reached Redis yet"
        if self._service.is_working or (self._tried and not self._failure):
            return ""
        return "it cannot log in to its database" if self._tried else "it has not logged in to its database yet"

    def _keep_trying(self, log_in: Callable[[], object]) -> None:
        service, tried_at, faults = self._service, float("-inf"), 0
        while True:
            in_doubt = self._failure or service.faults != faults
            if service.is_working:
                self._tried, self._failure, faults = True, "", service.faults
            elif clock.monotonic() - tried_at > (RETRY_SECONDS if in_doubt else RENEW_SECONDS):
                faults = service.faults
                self._try(log_in)
                tried_at = clock.monotonic()
            clock.sleep(LOOK_SECONDS)

    def _try(self, log_in: Callable[[], object]) -> None:
        try:
            log_in()
            self._failure = ""
        except Exception as error:  # a writer from outside may raise anything, and its text may hold a password
            failure = str(error) if isinstance(error, TailraceError) else type(error).__name__
            if failure != self._failure:
                log.warning("not ready: %s", failure)
            self._failure = failure
        self._tried = True
