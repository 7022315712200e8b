"""The life of a service, against a real Redis and Kafka."""

import secrets

import pytest

from tailrace.background import in_background
from tailrace.pipeline import Pipeline
from tailrace.reports import ServiceReport
from tailrace.service import Service


@pytest.mark.parametrize("fenced", [True, False])
def test_a_stopped_service_hands_over_before_it_closes_only_if_it_is_fenced(kafka_server, redis_server, fenced):
    sections = {"source": {"url": "mysql://db", "tables": "a.*"}, "targets": {"a": {"url": "mysql://a"}}}
    pipeline = Pipeline(name=f"t{secrets.token_hex(4)}", kafka=kafka_server.address, redis=redis_server.url, **sections)
    service, leases = Service(lambda: pipeline, "router", fenced=fenced), []

    class Work:
        def run(self):
            service.stop()

        def report(self):
            return ServiceReport(), {}

        def close(self):
            leases.extend(service.board.leases())

    in_background(lambda: service.serve(lambda _: Work())).result(60)
    assert len(leases) == (0 if fenced else 1)
    assert service.board.leases() == []
