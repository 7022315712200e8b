"""Decides which processes of a service are active. Leases only avoid contention: fences keep the data right."""

import os
import socket
from typing import NamedTuple

from tailrace.runtime import chance
from tailrace.runtime.status_store import StatusStore

LEASE_SECONDS = 8.0


class Slot(NamedTuple):
    """A process's place among the active ones."""

    number: int
    among: int

    def has(self, channel: int) -> bool:
        return channel % self.among == self.number


class Leases:
    """Processes become active in the order of their arrival, and the rest stand by.

    A writer has at most one active process for each channel.
    """

    def __init__(self, status_store: StatusStore, service: str, *, shared: bool) -> None:
        self._shared = shared
        self._most = 1
        self._status_store = status_store
        self._service = service
        self._holder = f"{socket.gethostname()} {os.getpid()} {chance.token_hex(4)}"

    def renew(self) -> Slot | None:
        members = self._status_store.join(self._service, self._holder, LEASE_SECONDS)
        if ended := [member for member in members if _has_ended(member)]:
            self._status_store.leave(self._service, *ended)
        if self._shared and len(members) > 1 and (plan := self._status_store.plan()):
            self._most = plan.channels
        seated = [member for member in members if member not in ended][: self._most]
        return Slot(seated.index(self._holder), len(seated)) if self._holder in seated else None

    def leave(self) -> None:
        self._status_store.leave(self._service, self._holder)


def at_work(status_store: StatusStore, only: str | None = None) -> list[str]:
    """Describe every process that holds a lease, or `only` those of one service."""
    living = [(service, holder.split()) for service, holder in status_store.leases() if not _has_ended(holder)]
    return [f"{service} (pid {pid} on {host})" for service, (host, pid, _) in living if only in (None, service)]


def _has_ended(holder: str) -> bool:
    """Whether the holder was a process of this machine that has ended, so that its lease need not run out first."""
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
