"""The search writer under the conformance suite, against a real OpenSearch and a real Elasticsearch."""

import pytest

from support.search import searched
from tailrace_control.conformance import Conformance, cases
from tailrace_control.conformance.servers import serve
from tailrace_control.local.elasticsearch import ElasticsearchServer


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


class TestElasticsearch(TestOpenSearch):
    """The writer logs in with only the privileges that the docs list.

    This distribution has no scripts, so every schema change that rewrites documents falls back on a re-copy.
    """

    @pytest.fixture(scope="class")
    @classmethod
    def elasticsearch_server(cls, tmp_path_factory, origin):
        indexes = {"names": ["tailrace-*", f"{origin.schema}*"], "privileges": ["manage", "read", "write"]}
        roles = {"writer": {"cluster": ["monitor"], "indices": [indexes]}}
        yield from serve(ElasticsearchServer(tmp_path_factory.mktemp("elasticsearch"), roles))

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, elasticsearch_server, origin):
        server = cls.server = elasticsearch_server
        unsigned = [f"c{place}" for place, type in enumerate(cases.TYPES) if type in ("BIGINT UNSIGNED", "BIT(64)")]
        mappings = {column: {"type": "keyword"} for column in unsigned}  # it has no `unsigned_long` either
        rules = {f"{origin.schema}.types": {"options": {"mappings": mappings}, "future": True}}
        return {"url": server.url, "options": {"user": "writer", "password": server.password}, "rules": rules}
