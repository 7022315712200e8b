"""Threads, and what they wait on. Services use them through this module, so that a simulation can schedule them."""

import os
import select
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from os import getpid
from queue import SimpleQueue as Queue
from threading import Condition, Event, Lock, RLock, Semaphore
from typing import TypeVar

__all__ = [
    "Condition", "Event", "Lock", "Queue", "RLock", "Semaphore", "Wakeup", "getpid", "in_background",
    "start", "wait",
]  # fmt: skip

T = TypeVar("T")

_PIPE_READ = 4096


def start(work: Callable[[], object], name: str) -> threading.Thread:
    """Start a thread that does not keep the process from ending."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    thread.start()
    return thread


class Wakeup:
    """An event that `select` can wait for, beside a socket."""

    def __init__(self) -> None:
        self._descriptor, self._writer = os.pipe()
        os.set_blocking(self._descriptor, False)
        os.set_blocking(self._writer, False)

    def __del__(self) -> None:  # not before the last thread has let go, since the number may be given to a socket
        os.close(self._descriptor)
        os.close(self._writer)

    def fileno(self) -> int:
        return self._descriptor

    def set(self) -> None:
        with suppress(BlockingIOError):  # a full pipe is readable already
            os.write(self._writer, b"\0")

    def clear(self) -> None:
        with suppress(BlockingIOError):
            while len(os.read(self._descriptor, _PIPE_READ)) == _PIPE_READ:
                pass

    def wait(self, seconds: float) -> None:
        select.select([self._descriptor], [], [], seconds)


def in_background(work: Callable[[], T]) -> Future[T]:
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    start(run, "background")
    return outcome
