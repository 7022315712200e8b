"""Apicurio's schema registry and its converter, with which Debezium writes Avro."""

import socket
import time
from pathlib import Path

from benchmarks.connect import unpacked
from tailrace_control.local.process import Child, log_tail
from tailrace_control.local.programs import jars, java_program
from tailrace_control.local.server import HOST, free_port

_CONVERTER = "io.apicurio.registry.utils.converter.AvroConverter"
_CONNECTS_OWN = ("connect-", "kafka-clients-", "slf4j-")


class Registry(Child):
    """A registry that keeps its schemas in memory. It answers by the time that the constructor returns."""

    def __init__(self, log: Path) -> None:
        self._port = free_port()
        application = next(unpacked("apicurio").glob("*-runner.jar"))
        options = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
        options += [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self._port}"]
        super().__init__([java_program(), *options, "-jar", application], log=log, cwd=log.parent)
        while not self._listens():
            if not self.alive:
                raise RuntimeError(log_tail(log))
            time.sleep(0.2)

    def worker_settings(self) -> dict[str, object]:
        settings = {
            "": _CONVERTER,
            ".apicurio.registry.url": f"http://{HOST}:{self._port}/apis/registry/v2",
            ".apicurio.registry.auto-register": "true",
            ".apicurio.registry.find-latest": "true",
        }
        return {f"{part}.converter{name}": value for part in ("key", "value") for name, value in settings.items()}

    @property
    def confluent_url(self) -> str:
        """Return where it speaks Confluent's API."""
        return f"http://{HOST}:{self._port}/apis/ccompat/v7"

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._port)) == 0


def converter_jars() -> list[Path]:
    return [jar for jar in jars("avro-converter") if not jar.name.startswith(_CONNECTS_OWN)]
