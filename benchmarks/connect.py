"""A real Debezium in a standalone Kafka Connect, with its MySQL source and its JDBC sink. The tests use it too."""

import json
import os
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from tailrace.fetching.cache import built, fingerprint, user_cache
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.process import Child, log_tail
from tailrace_control.local.programs import jars, java_program
from tailrace_control.local.server import HOST, free_port

MYSQL_SOURCE = "io.debezium.connector.mysql.MySqlConnector"
JDBC_SINK = "io.debezium.connector.jdbc.JdbcSinkConnector"
SMALL_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")

_JSON = "org.apache.kafka.connect.json.JsonConverter"

Settings = Mapping[str, object]


class Connect(Child):
    """A Kafka Connect worker, which starts without waiting.

    Its offsets stay in `folder`, so another in the same folder goes on from there.
    """

    def __init__(
        self,
        folder: Path,
        kafka_address: str,
        connectors: Sequence[Settings],
        worker: Settings | None = None,
        java: Sequence[str] = SMALL_JVM,
        libraries: Sequence[Path] = (),
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.log, self._url = folder / "connect.log", f"http://{HOST}:{free_port()}"
        settings = {
            "bootstrap.servers": kafka_address,
            "listeners": self._url,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "value.converter.replace.null.with.default": "false",
            "offset.storage.file.filename": "offsets",
            "offset.flush.interval.ms": 1000,
            "plugin.path": unpacked("debezium"),
            "plugin.discovery": "service_load",  # a scan of every class takes many seconds
            **(worker or {}),
        }
        (folder / "worker.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        files = []
        for number, connector in enumerate(connectors):
            config = {"name": f"connector{number}"} | {name: _text(value) for name, value in connector.items()}
            files.append(folder / f"connector{number}.json")
            files[-1].write_text(json.dumps(config))
        argv = [str(java_program()), *java, "-Djava.net.preferIPv4Stack=true"]
        class_path = os.pathsep.join(map(str, [*jars("connect"), *libraries]))
        argv += ["-cp", class_path, "org.apache.kafka.connect.cli.ConnectStandalone"]
        super().__init__([*argv, "worker.properties", *files], log=self.log, cwd=folder)

    def add(self, connector: Settings, tasks: int) -> None:
        """Start a connector, and wait until the worker has that many running tasks in all."""
        while not self._is_up():
            self.running_tasks()
            time.sleep(0.2)
        self._ask("PUT", f"/{connector['name']}/config", {name: _text(value) for name, value in connector.items()})
        while self.running_tasks() < tasks:
            time.sleep(0.05)

    def remove_all(self) -> None:
        """Stop the connectors. Their offsets stay."""
        for name in self._ask("GET", ""):
            self._ask("DELETE", f"/{name}")

    def has_offsets(self, name: str) -> bool:
        return bool(self._ask("GET", f"/{name}/offsets")["offsets"])

    def _is_up(self) -> bool:
        try:
            self._ask("GET", "")
        except OSError:
            return False
        return True

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"{self._url}/connectors{path}", data, {"Content-Type": "application/json"}, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return json.loads(answer.read() or "null")

    def running_tasks(self) -> int:
        """Count the running tasks.

        It raises if the worker has ended or a task has failed, so call it in the condition of a wait.
        """
        if not self.alive:
            raise RuntimeError(log_tail(self.log, 40))
        try:
            statuses = [each["status"] for each in self._ask("GET", "?expand=status").values()]
        except OSError:  # it is starting
            return 0
        for part in (part for status in statuses for part in (status["connector"], *status["tasks"])):
            if part["state"] == "FAILED":
                raise RuntimeError(part.get("trace"))
        return sum(task["state"] == "RUNNING" for status in statuses for task in status["tasks"])


def mysql_source(server: MySQLServer, kafka_address: str, prefix: str) -> dict[str, object]:
    """Return a connector whose changes go to `PREFIX.SCHEMA.TABLE`, and whose DDL goes to `PREFIX`."""
    return {
        "name": f"{prefix}-source",
        "connector.class": MYSQL_SOURCE,
        "database.hostname": HOST,
        "database.port": server.port,
        "database.user": "root",
        "database.password": "",
        "database.server.id": 5400,
        "driver.connectionTimeZone": "UTC",
        "skipped.operations": "none",  # by default it leaves truncates out
        "topic.prefix": prefix,
        "topic.creation.default.partitions": 1,
        "topic.creation.default.replication.factor": 1,
        "schema.history.internal.kafka.bootstrap.servers": kafka_address,
        "schema.history.internal.kafka.topic": f"{prefix}-history",
        "schema.history.internal.store.only.captured.databases.ddl": True,  # it cannot parse all that other tests leave
    }


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def unpacked(name: str) -> Path:
    """Return a folder with the contents of those pinned archives."""
    archives = jars(name)

    def unpack(_: Path) -> None:
        for archive in archives:
            with tarfile.open(archive) as opened:
                opened.extractall(folder, filter="data")

    return built(folder := user_cache() / f"{name}-unpacked-{fingerprint(str(archives))}", unpack)
