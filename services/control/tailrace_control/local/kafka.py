"""A private Apache Kafka: one node, set up to start quickly and to use little memory and CPU."""

import logging
import os
import secrets
import sys
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tailrace_control.local.process import Child, run
from tailrace_control.local.programs import jars, java_program
from tailrace_control.local.server import HOST, Server

_USER = "tailrace"
_JAVA_OPTIONS = [
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # the optimising compiler would compete with the pipeline for minutes
    "-XX:CompileThresholdScaling=0.2",  # few requests come, so their code would stay interpreted for long
    *(["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []),  # elsewhere Java refuses the option
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSZ",
]
_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.coordinator.threads": 1,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "background.threads": 2,
    "metadata.max.idle.interval.ms": 0,  # else an idle controller syncs an empty record twice a second
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.retention.check.interval.ms": 30_000,
}

# The client reports every refused connection, and those are expected while the broker starts.
_QUIET = logging.Logger("kafka readiness", logging.CRITICAL + 1)


class KafkaServer(Server):
    """`settings` are broker properties, which override the defaults."""

    name = "Kafka"
    side = "kafka"
    port_files = ("port", "controller-port")

    def __init__(
        self, folder: Path | str, settings: Mapping[str, object] | None = None, *, protected: bool = False
    ) -> None:
        super().__init__(folder, protected=protected)
        self.settings = dict(settings or {})

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def client_settings(self) -> dict[str, Any]:
        """Return a client's settings. They hold the password, so do not print them."""
        login = {
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": _USER,
            "sasl.password": self.password,
        }
        return {"bootstrap.servers": self.address, **(login if self.protected else {})}

    @property
    def _cluster_id(self) -> str:
        # 16 bytes in base64. The first is fixed, as an id that begins with a dash would be read as an option.
        return self._remembered("cluster-id", lambda: urlsafe_b64encode(b"T" + secrets.token_bytes(15))[:22].decode())

    def _initialise(self, data: Path) -> None:
        arguments = ["format", "--cluster-id", self._cluster_id, "--config", self._configure(data)]
        run([*self._java(), "kafka.tools.StorageTool", *arguments], log=self.log, cwd=self.folder)

    def _spawn(self) -> Child:
        return Child([*self._java(), "kafka.Kafka", self._configure(self.data)], log=self.log, cwd=self.folder)

    def _java(self) -> list[str]:
        return [str(java_program()), *_JAVA_OPTIONS, "-cp", os.pathsep.join(map(str, jars("kafka")))]

    def _configure(self, data: Path) -> str:
        """Write the broker's settings, and return the file's name.

        Paths are relative to the folder, since Kafka would split an absolute one at its commas, and read it as Latin-1.
        """
        controller = f"{HOST}:{self._port('controller-port')}"
        settings = {
            **_SETTINGS,
            "log.dirs": data.name,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            **(self._logins() if self.protected else {}),
            **self.settings,
        }
        text = "".join(f"{name}={value}\n" for name, value in settings.items())
        return self._write("server.properties", text).replace(self.folder / "server.properties").name

    def _logins(self) -> dict[str, str]:
        """Return the settings that require a login.

        The controller's listener needs one too, since it takes requests that change the broker's settings.

        A listener's name is only a label. The names stay those that a folder created without a login has stored.
        """
        accounts = f'username="{_USER}" password="{self.password}" user_{_USER}="{self.password}"'
        module = f"org.apache.kafka.common.security.plain.PlainLoginModule required {accounts};"
        return {
            "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
            "inter.broker.listener.name": "PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "sasl.mechanism.inter.broker.protocol": "PLAIN",
            "sasl.mechanism.controller.protocol": "PLAIN",
            "listener.name.plaintext.plain.sasl.jaas.config": module,
            "listener.name.controller.plain.sasl.jaas.config": module,
        }

    def _answers(self) -> bool:
        client = AdminClient(self.client_settings, logger=_QUIET)
        try:
            cluster = client.list_topics(timeout=1)
        except KafkaException:
            return False
        return cluster.cluster_id == self._cluster_id and bool(cluster.brokers)
