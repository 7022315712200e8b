"""The Kafka and Redis of a pipeline whose file names none. Their data is in `.tailrace/NAME/` beside the file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.redis import RedisServer
from tailrace_control.local.server import Server, start_together, stop_together


def data_folder(file: Path, name: str) -> Path:
    """Return the folder for capture's files. It is that of the private servers, unless TAILRACE_DATA names another."""
    return Path(os.environ.get("TAILRACE_DATA") or file.absolute().parent / ".tailrace") / name


class PrivateServers:
    def __init__(self, file: Path, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.folder = file.absolute().parent / ".tailrace" / pipeline.name
        self._kafka = None if pipeline.kafka else KafkaServer(self.folder / "kafka", protected=True)
        self._redis = None if pipeline.redis else RedisServer(self.folder / "redis")
        self.servers: list[Server] = [server for server in (self._kafka, self._redis) if server]

    @property
    def have_data(self) -> bool:
        return any(server.data.exists() for server in self.servers)

    @contextmanager
    def serving(self) -> Iterator[Pipeline]:
        """Start the servers that no other process runs, and stop them afterwards."""
        if self.servers and not self.have_data:
            raise TailraceError("tailrace", f"{self._pipeline.name} has not run here", "start it: tailrace run FILE")
        idle = [server for server in self.servers if not server.owned]
        try:
            for started in start_together(idle):
                started.result()
            yield self.located()
        finally:
            stop_together(idle)

    def located(self) -> Pipeline:
        """Return the pipeline with its private servers' addresses, whether or not they run.

        A server whose port is taken picks another when it starts.
        """
        try:
            kafka = self._kafka.client_settings if self._kafka else self._pipeline.kafka
            redis = self._redis.url if self._redis else self._pipeline.redis
        except OSError as error:
            remedy = "run as the user who owns it, or name your own kafka and redis in the file"
            raise TailraceError("pipeline file", f"cannot use {self.folder}: {error.strerror}", remedy) from None
        return self._pipeline.model_copy(update={"kafka": kafka, "redis": redis})
