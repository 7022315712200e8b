import os
from collections.abc import Iterator
from contextlib import closing

import pytest

from support.benches import Bench, MySQLBench, PostgreSQLBench
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.postgresql import PostgreSQLServer


@pytest.fixture(scope="session")
def mysql_server(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[MySQLServer]:
    """MySQL 8.4, or what TAILRACE_TEST_TARGET names, such as `5.7` or `mariadb`."""
    if version := os.environ.get("TAILRACE_TEST_TARGET"):
        with MySQLServer(tmp_path_factory.mktemp("other-target"), version=version) as server:
            yield server
    else:
        yield request.getfixturevalue("target_server")


@pytest.fixture
def mysql(mysql_server: MySQLServer) -> Iterator[Bench]:
    with closing(MySQLBench(mysql_server)) as bench:
        yield bench


@pytest.fixture
def postgresql(postgres_server: PostgreSQLServer) -> Iterator[Bench]:
    with closing(PostgreSQLBench(postgres_server)) as bench:
        yield bench


@pytest.fixture(params=["mysql", "postgresql"])
def bench(request: pytest.FixtureRequest) -> Bench:
    return request.getfixturevalue(request.param)
