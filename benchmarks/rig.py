"""The servers, and a pipeline between them whose services start one by one."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.apicurio import Registry, converter_jars
from benchmarks.connect import Connect
from benchmarks.meter import Meter
from tailrace.config.pipeline_file import read_pipeline
from tailrace.runtime.reports import writer_service
from tailrace.runtime.status_store import StatusStore
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.process import Child, log_tail, run
from tailrace_control.local.redis import RedisServer
from tailrace_control.local.server import start_together
from tailrace_control.status.wait import wait

PATIENCE_SECONDS = 1800
SERVICES = ("capture", "router", "writer")
OURS = (*SERVICES, "broker")

_TAILRACE = [sys.executable, "-m", "tailrace_control"]
# So that backlogs are quick to make, and a steady load keeps its rate.
_QUICK_SOURCE = {
    "sync_binlog": 0,
    "innodb_flush_log_at_trx_commit": 2,
    "innodb_file_per_table": 0,
    "innodb_buffer_pool_size": 1 << 30,
}
_ROOMY_TARGET = {"innodb_buffer_pool_size": 2 << 30}  # so that the tables fit; its other settings are stock


@dataclass(frozen=True)
class Rig:
    folder: Path
    source: MySQLServer
    target: MySQLServer
    kafka: KafkaServer
    redis: RedisServer
    cleanup: ExitStack

    @cached_property
    def registry(self) -> Registry:
        return self.cleanup.enter_context(Registry(self.folder / "registry.log"))

    @cached_property
    def connect(self) -> Connect:
        """The one worker for all of Debezium's runs, so that its JVM stays warm."""
        worker, jars = self.registry.worker_settings(), converter_jars()
        made = Connect(self.folder / "connect", self.kafka.address, [], worker, ["-Xmx3g"], jars)
        self.cleanup.callback(made.kill)
        return made


@contextmanager
def rig_in(folder: Path) -> Iterator[Rig]:
    source = MySQLServer(folder / "source", settings=_QUICK_SOURCE)
    target = MySQLServer(folder / "target", settings=_ROOMY_TARGET)
    with ExitStack() as cleanup:
        rig = Rig(folder, source, target, KafkaServer(folder / "kafka"), RedisServer(folder / "redis"), cleanup)
        servers = [source, target, rig.kafka, rig.redis]
        for server in servers:
            cleanup.callback(server.kill)
        for started in start_together(servers):
            started.result()
        yield rig


class Replication:
    """A pipeline with default settings, apart from those given."""

    def __init__(self, rig: Rig, name: str, tables: list[str], target_url: str = "", **settings: Any) -> None:
        self.described: dict[str, Any] = {
            "name": name,
            "source": {"url": rig.source.url, "tables": tables},
            "targets": {"replica": {"url": target_url or rig.target.url}},
            "kafka": rig.kafka.address,
            "redis": rig.redis.url,
            **settings,
        }
        self._rig = rig
        self._file, self._log = rig.folder / f"{name}.yaml", rig.folder / f"{name}.log"
        self._file.write_text(json.dumps(self.described))
        self._pipeline = read_pipeline(self._file)
        self._children: dict[str, Child] = {}
        self.status_store = StatusStore(self._pipeline)

    def start(self, *services: str) -> Meter:
        """Start these services, or all that `run` would, with capture last.

        The clock starts once capture has loaded its code and is about to connect.
        """
        if not services and self._pipeline.scrubs:
            self._start("scrub")
        for service in reversed(services or SERVICES):
            self._start(service)
        return self.meter()

    def meter(self) -> Meter:
        servers = {"broker": self._rig.kafka, "source": self._rig.source, "target": self._rig.target}
        pids = {name: server.pid for name, server in servers.items()}
        return Meter(pids | self.pids())

    def pids(self) -> dict[str, int]:
        return {name: child.pid for name, child in self._children.items()}

    def prepare(self) -> "Replication":
        """Copy the tables and stop, so that a backlog can pile up."""
        self.start(*SERVICES)
        self.catch_up()
        self.close()
        return self

    def apply(self) -> None:
        self._file.write_text(json.dumps(self.described))
        run([*_TAILRACE, "apply", "--yes", self._file], log=self._log)

    def verify(self) -> None:
        run([*_TAILRACE, "verify", self._file], log=self._log)

    def catch_up(self) -> None:
        if not wait(lambda: self._pipeline, PATIENCE_SECONDS).equal:
            raise RuntimeError(f"the target did not catch up. {log_tail(self._log)}")

    def await_rest(self) -> None:
        """Wait until capture and the router have worked the backlog off, which shows in the CPU that they use."""
        while True:
            meter = self.meter()
            time.sleep(2)
            used = meter.read(1).microseconds
            if used["capture"] + used["router"] < 200_000:
                return

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if not all(child.alive for child in self._children.values()):
                raise RuntimeError(f"a service has ended. {log_tail(self._log)}")
            time.sleep(0.01)

    def close(self) -> None:
        for child in self._children.values():
            child.terminate()
        while self._children:
            self._children.popitem()[1].stop()

    def _start(self, service: str) -> None:
        if service != "writer":
            self._launch(service, service, [service, self._file])
            return
        for number, target in enumerate(self._pipeline.targets):
            self._launch(f"writer{number or ''}", writer_service(target), [service, self._file, target])

    def _launch(self, process: str, name: str, arguments: list[str | Path]) -> None:
        child = self._children[process] = Child([*_TAILRACE, *arguments], log=self._log)
        self.until(lambda: (report := self.status_store.report(name)) and report.pid == child.pid)
