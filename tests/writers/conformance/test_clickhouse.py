"""The ClickHouse writer under the conformance suite."""

from datetime import timedelta

import pytest

from support.clickhouse import Reader, server
from tailrace_control.conformance import Conformance


@pytest.mark.slow
class TestClickHouse(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        with server(tmp_path_factory.mktemp("clickhouse")) as target:
            yield target

    def read(self, target, name):
        return Reader(target).dicts(name)

    def parse(self, type, value):
        if type == "time" and value is not None:
            return timedelta(microseconds=value)
        is_text = isinstance(value, bytes) and not type.endswith(("point", "binary", "blob"))
        return super().parse(type, value.decode() if is_text else value)
