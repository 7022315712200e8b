"""Real servers on loopback, each started when a test first asks for it and shared by the whole run."""

import os
from pathlib import Path

import pytest

from tailrace_control import remedies
from tailrace_control.conformance.servers import kafka_server, redis_server, serve, source_server
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.opensearch import OpenSearchServer
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer

__all__ = ["kafka_server", "redis_server", "source_server"]

pytest.register_assert_rewrite("support")

# The tests in these folders start servers or services of their own, or choose a server's fixture as they run.
_WITH_SERVERS = (
    "chaos",
    "console",
    "docs/test_tutorial",
    "local",
    "pipeline",
    "security",
    "writers/conformance",
    "writers/targets",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        place = item.path.relative_to(Path(__file__).parent).as_posix()
        if place.startswith(_WITH_SERVERS) or any(name.endswith("_server") for name in item.fixturenames):
            item.add_marker("server")


@pytest.fixture(autouse=True)
def new_invocation(monkeypatch):
    """A command remembers its pipeline file for the whole process, which must not carry over to the next test."""
    monkeypatch.setattr(remedies, "_invocation", remedies._Invocation())


@pytest.fixture(scope="session")
def target_server(tmp_path_factory):
    yield from serve(MySQLServer(tmp_path_factory.mktemp("target")))


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    yield from serve(PostgreSQLServer(tmp_path_factory.mktemp("postgres")))


@pytest.fixture(scope="session")
def postgres_source_server(tmp_path_factory):
    """PostgreSQL 18, or the version that TAILRACE_TEST_POSTGRESQL names."""
    version = os.environ.get("TAILRACE_TEST_POSTGRESQL") or "18"
    yield from serve(PostgreSQLServer(tmp_path_factory.mktemp("postgres-source"), version, AS_SOURCE))


@pytest.fixture(scope="session")
def opensearch_server(tmp_path_factory):
    yield from serve(OpenSearchServer(tmp_path_factory.mktemp("opensearch")))
