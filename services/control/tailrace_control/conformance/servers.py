"""Fixtures for real servers on loopback, each started when a test first asks for it and shared by the whole run."""

import os
import shutil
from collections.abc import Iterator
from typing import TypeVar

import pytest

from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.redis import RedisServer
from tailrace_control.local.server import Server

AnyServer = TypeVar("AnyServer", bound=Server)


def serve(server: AnyServer) -> Iterator[AnyServer]:
    """Its data is thrown away, so it needs no clean shutdown. Its log stays."""
    try:
        yield server.start()
    finally:
        server.kill()
        shutil.rmtree(server.data, ignore_errors=True)


@pytest.fixture(scope="session")
def source_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[MySQLServer]:
    """MySQL 8.4, or what TAILRACE_TEST_SOURCE names, such as `5.7` or `mariadb+gtid`."""
    choice = os.environ.get("TAILRACE_TEST_SOURCE") or "8.4"
    version = choice.removesuffix("+gtid")
    yield from serve(MySQLServer(tmp_path_factory.mktemp("source"), version=version, gtid=version != choice))


@pytest.fixture(scope="session")
def kafka_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KafkaServer]:
    yield from serve(KafkaServer(tmp_path_factory.mktemp("kafka")))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[RedisServer]:
    yield from serve(RedisServer(tmp_path_factory.mktemp("redis")))
