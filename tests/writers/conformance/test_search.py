"""The search writer under the conformance suite, against a real OpenSearch."""

import pytest

from support.search import searched
from tailrace_control.conformance import Conformance


@pytest.mark.slow
class TestOpenSearch(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, opensearch_server):
        cls.server = opensearch_server
        return {"url": opensearch_server.url}

    def read(self, target, name):
        """With no refresh, since `wait` has seen to that."""
        found = searched(self.server, name)
        return None if found is None else found.values()
