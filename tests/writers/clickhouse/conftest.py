import pytest

from support.clickhouse import server
from support.clickhouse.driving import Driver


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with server(tmp_path_factory.mktemp("clickhouse")) as target:
        yield target


@pytest.fixture
def driver(clickhouse):
    return Driver(clickhouse)
