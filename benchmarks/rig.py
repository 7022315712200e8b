"""The servers, and a pipeline between them whose services start one by one."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.meter import Meter
from tailrace.board import Board
from tailrace.pipeline_file import read_pipeline
from tailrace.reports import writer_service
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.process import Child, log_tail
from tailrace_control.local.redis import RedisServer
from tailrace_control.supervisor import start_together
from tailrace_control.waiting import wait

PATIENCE_SECONDS = 1800
OURS = ("capture", "router", "writer", "broker")


@dataclass(frozen=True)
class Rig:
    folder: Path
    source: MySQLServer
    target: MySQLServer
    kafka: KafkaServer
    redis: RedisServer


@contextmanager
def rig_in(folder: Path) -> Iterator[Rig]:
    source, target = MySQLServer(folder / "source"), MySQLServer(folder / "target")
    rig = Rig(folder, source, target, KafkaServer(folder / "kafka"), RedisServer(folder / "redis"))
    servers = [source, target, rig.kafka, rig.redis]
    with ExitStack() as cleanup:
        for server in servers:
            cleanup.callback(server.kill)
        for started in start_together(servers):
            started.result()
        yield rig


class Replication:
    """Of one schema, with default settings."""

    def __init__(self, rig: Rig, schema: str) -> None:
        self._rig = rig
        self._file, self._log = rig.folder / f"{schema}.yaml", rig.folder / f"{schema}.log"
        described = {
            "name": schema,
            "source": {"url": rig.source.url, "tables": [f"{schema}.*"]},
            "targets": {"replica": {"url": rig.target.url}},
            "kafka": rig.kafka.address,
            "redis": rig.redis.url,
        }
        self._file.write_text(json.dumps(described))
        self._pipeline = read_pipeline(self._file)
        self._children: dict[str, Child] = {}
        self._start("router", "router")
        self._start("writer", writer_service("replica"), "replica")

    def start_capture(self) -> Meter:
        """The clock starts once it has loaded its code and is about to connect."""
        self._start("capture", "capture")
        servers = {"broker": self._rig.kafka, "source": self._rig.source, "target": self._rig.target}
        pids = {name: server.pid for name, server in servers.items()}
        return Meter(pids | {name: child.pid for name, child in self._children.items()})

    def stop_capture(self) -> None:
        self._children.pop("capture").stop()

    def catch_up(self) -> None:
        if not wait(lambda: self._pipeline, PATIENCE_SECONDS).equal:
            raise RuntimeError(f"the target did not catch up. {log_tail(self._log)}")

    def close(self) -> None:
        for child in self._children.values():
            child.stop()

    def _start(self, command: str, service: str, *arguments: str) -> None:
        argv = [sys.executable, "-m", "tailrace_control", command, str(self._file), *arguments]
        child, board = Child(argv, log=self._log), Board(self._pipeline)
        self._children[command] = child
        while not ((report := board.report(service)) and report.pid == child.pid):
            if not child.alive:
                raise RuntimeError(f"{command} did not start. {log_tail(self._log)}")
            time.sleep(0.01)
