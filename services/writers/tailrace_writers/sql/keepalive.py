"""Tells a slow statement from a dead connection. Both are silent, and the drivers would wait for either without end."""

import logging
import os
import socket
import stat
import struct
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tailrace.runtime.threads import in_background

QUIET_SECONDS = 8.0
ASK_SECONDS = 10.0
LOOK_SECONDS = 1.0
SUSPECT_SECONDS = 30.0  # connections die together, so for this long after one dies the others are checked at once

_DESCRIPTORS = Path("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")
_TCP_INFO = struct.Struct("120x2Q")  # in Linux's tcp_info: the bytes acknowledged and received
_CONNECTION_INFO = struct.Struct("32xI28x2Q8xQ")  # in macOS's: the bytes buffered, sent, sent again and received
_TCP_CONNECTION_INFO = 0x106
_last_cut: dict[str, float] = {}

log = logging.getLogger(__name__)


class Socket(NamedTuple):
    """A socket that a driver owns. It may be closed, and its number reused, at any time."""

    number: int
    identity: object

    @classmethod
    def of(cls, number: int) -> "Socket":
        with _duplicate(number) as link:
            return cls(number, _identity(link))

    @contextmanager
    def borrowed(self) -> Iterator[socket.socket]:
        with _duplicate(self.number) as link:
            if _identity(link) != self.identity:
                raise OSError("it has been closed")
            yield link


@contextmanager
def _duplicate(number: int) -> Iterator[socket.socket]:
    if not stat.S_ISSOCK(os.fstat(number).st_mode):
        raise OSError("it is not a socket")
    copy = os.dup(number)
    try:
        link = socket.socket(fileno=copy)
        try:
            yield link
        finally:
            link.detach()
    finally:
        os.close(copy)


def _identity(link: socket.socket) -> object:
    """On macOS a TCP socket has no inode, so its own address tells it from a later one."""
    return os.fstat(link.fileno()).st_ino or link.getsockname()


def _bytes_moved(link: socket.socket) -> tuple[int, ...]:
    """Return counts that change when the peer takes or sends data, and not when data is only sent again."""
    if sys.platform == "darwin":
        info = link.getsockopt(socket.IPPROTO_TCP, _TCP_CONNECTION_INFO, _CONNECTION_INFO.size)
        buffered, sent, resent, received = _CONNECTION_INFO.unpack(info)
        return buffered, sent - resent, received
    return _TCP_INFO.unpack(link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size))


def sockets_to(port: int) -> set[Socket]:
    """Return this process's sockets to a port, for a driver that does not expose its own."""
    found = set()
    for entry in _DESCRIPTORS.iterdir():
        with suppress(OSError), (each := Socket.of(int(entry.name))).borrowed() as link:
            if link.family in (socket.AF_INET, socket.AF_INET6) and link.getpeername()[1] == port:
                found.add(each)
    return found


class Watchdog:
    """Shuts down a silent socket, if a new connection shows that the server is not running its statement.

    The driver then fails as it does for any lost connection.
    """

    def __init__(self, server: str, sockets: Callable[[], Collection[Socket]], is_working: Callable[[], bool]) -> None:
        self._server = server
        self._sockets = sockets
        self._is_working = is_working
        self._statement: object = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @contextmanager
    def awaiting(self) -> Iterator[None]:
        self._statement = object()
        try:
            yield
        finally:
            self._statement = None

    def _watch(self) -> None:
        since: dict[tuple[Socket, object], float] = {}
        while not self._closed.wait(LOOK_SECONDS):
            now = time.monotonic()
            since = {sign: since.get(sign, now) for sign in self._activity()}
            suspect = now < _last_cut.get(self._server, -SUSPECT_SECONDS) + SUSPECT_SECONDS
            if quiet := {sign for sign, then in since.items() if now - then > (0 if suspect else QUIET_SECONDS)}:
                if not self._ask() and not self._closed.wait(LOOK_SECONDS):
                    # The statement may have finished just as we asked.
                    for each, _ in quiet & self._activity():
                        self._cut(each)
                since = {}

    def _activity(self) -> set[tuple[Socket, object]]:
        """Return each socket's activity, which stays the same only while one statement waits and no byte moves."""
        signs: set[tuple[Socket, object]] = set()
        statement = self._statement
        for each in self._sockets() if statement else ():
            with suppress(OSError, struct.error), each.borrowed() as link:
                signs.add((each, (statement, _bytes_moved(link))))
        return signs

    def _ask(self) -> bool:
        with suppress(TimeoutError):
            return in_background(self._is_working).result(ASK_SECONDS)
        return False

    def _cut(self, dead: Socket) -> None:
        log.warning("a connection to %s has gone silent, so it is being closed", self._server)
        _last_cut[self._server] = time.monotonic()
        with suppress(OSError), dead.borrowed() as link:
            link.shutdown(socket.SHUT_RDWR)
