"""The ClickHouse reader finds what the writer wrote."""

from contextlib import closing

import pytest

from support.clickhouse import server
from support.mirrors import Mirror, ReaderChecks

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with server(tmp_path_factory.mktemp("clickhouse")) as target:
        yield target


class TestClickHouseReader(ReaderChecks):
    @pytest.fixture
    def mirror(self, target):
        with closing(Mirror(target | {"options": target.get("options", {}) | {"zero_dates": "null"}})) as mirror:
            yield mirror
