"""Keeps a pipeline's services, and its private servers, running on this machine."""

import logging
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tailrace.background import in_background
from tailrace.errors import TailraceError
from tailrace.pipeline import Pipeline
from tailrace_control.local.process import Child
from tailrace_control.local.server import Server
from tailrace_control.private import PrivateServers

STOP_SECONDS = 10.0
STEADY_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclass
class _Supervised:
    name: str
    start: Callable[[], Callable[[], bool]]  # returns a test of whether it lives
    alive: Callable[[], bool] | None = None
    started: float = 0.0
    pause: float = 0.0

    def tend(self) -> None:
        now = time.monotonic()
        if self.alive and not self.alive():
            log.warning("%s has ended, and will be started again", self.name)
            self.alive = None
            self.pause = 0 if now - self.started > STEADY_SECONDS else min(self.pause + 0.25, STEADY_SECONDS)
        if self.alive is None and now >= self.started + self.pause:
            self.started = now
            try:
                self.alive = self.start()
            except TailraceError as error:
                self.pause = STEADY_SECONDS
                log.error("%s", error)


class Supervisor:
    """`output` is a descriptor for the services' logs; by default they share ours."""

    def __init__(self, file: Path, pipeline: Pipeline, output: int | None = None) -> None:
        self._file = file.absolute()
        self._output = output
        self._private = PrivateServers(file, pipeline)
        self._commands = {"capture": ["capture"], "router": ["router"]}
        self._commands |= {f"writer {name}": ["writer", name] for name in pipeline.targets}
        self._children: dict[str, Child] = {}
        self._supervised: list[_Supervised] = []
        self.pipeline = self._private.located()

    def __enter__(self) -> Self:
        self._starting = start_together(self._private.servers)
        return self

    def await_servers(self) -> None:
        for started in self._starting:
            started.result()
        self.pipeline = self._private.located()

    def start_services(self) -> None:
        self.await_servers()
        self._supervised = [_Supervised(server.name, self._server(server)) for server in self._private.servers]
        self._supervised += [_Supervised(name, self._service(name)) for name in self._commands]
        self.tend()

    def tend(self) -> None:
        for supervised in self._supervised:
            supervised.tend()
        if (moved := self._private.located()) != self.pipeline:
            self.pipeline = moved
            self._stop_services()

    def __exit__(self, *_: object) -> None:
        try:
            self._stop_services()
        finally:
            stop_together(self._private.servers)

    def _server(self, server: Server) -> Callable[[], Callable[[], bool]]:
        def start() -> Callable[[], bool]:
            server.launch()
            return lambda: server.alive

        return start

    def _service(self, name: str) -> Callable[[], Callable[[], bool]]:
        command, *arguments = self._commands[name]

        def start() -> Callable[[], bool]:
            argv = [sys.executable, "-P", "-m", "tailrace_control", command, str(self._file), *arguments]
            child = self._children[name] = Child(argv, output=self._output)
            return lambda: child.alive

        return start

    def _stop_services(self) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for child in self._children.values():
            child.terminate()
        for child in self._children.values():
            child.stop(max(0, deadline - time.monotonic()))


def start_together(servers: Iterable[Server]) -> list[Future[Server]]:
    return [in_background(server.start) for server in servers]


def stop_together(servers: Iterable[Server]) -> None:
    for stopped in [in_background(server.stop) for server in servers]:
        stopped.result()
