"""A thread that takes the source's inventory now and then, and has it stored with the next mark."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial

from tailrace.errors import TailraceError
from tailrace.runtime import clock, threads
from tailrace.topics.state_topic import Part
from tailrace_capture.copying.pool import C, Inbox
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.state.inventory import Inventory

FIRST_SECONDS = 1.0  # a capture that keeps restarting takes no inventory
REST_SECONDS = 60.0
REST_FACTOR = 200  # so the source spends at most half a percent of one core on it

log = logging.getLogger(__name__)


class InventoryPoller:
    def __init__(self, connection: C, take: Callable[[C], Inventory], inbox: Inbox, publisher: Publisher) -> None:
        self._publisher = publisher
        self._closed = threads.Event()
        threads.start(partial(self._watch, connection, take, inbox), "inventory")

    def close(self) -> None:
        self._closed.set()

    def _watch(self, connection: C, take: Callable[[C], Inventory], inbox: Inbox) -> None:
        rest, sent = FIRST_SECONDS, dict[str, Inventory | None]()
        while not self._closed.wait(rest):
            began = clock.monotonic()
            try:
                with closing(connection):
                    entries = take(connection).entries()
            except TailraceError as error:
                log.debug("could not take the source's inventory: %s", error.cause)
            else:
                changed = {key: entry for key, entry in entries.items() if key not in sent or sent[key] != entry}
                inbox.post(partial(self._store, changed))
                sent = entries
            rest = max(REST_SECONDS, REST_FACTOR * (clock.monotonic() - began))

    def _store(self, entries: dict[str, Inventory | None]) -> None:
        for key, entry in entries.items():
            self._publisher.store(Part.CAPTURE, key, entry)
