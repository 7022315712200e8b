import secrets
from contextlib import closing

import pytest

from support.waiting import eventually
from tailrace.config.pipeline import Pipeline
from tailrace.topics.client import Kafka
from tailrace.topics.messaging import send, transaction
from tailrace.wire.marks import Mark, Span
from tailrace_router.intake import Intake


@pytest.mark.slow
def test_an_event_is_lost_if_the_end_of_a_transaction_has_its_offset(kafka_server):
    """That happens after a broker has lost the tail of a partition that then stays quiet."""
    servers = {"source": {"url": "mysql://source", "tables": ["shop.*"]}, "targets": {"a": {"url": "mysql://target"}}}
    kafka = Kafka(
        Pipeline.model_validate({"name": f"t{secrets.token_hex(4)}", "kafka": kafka_server.address, **servers})
    )
    kafka.create_own_topics()
    kafka.create_change_topics(["shop"], ["shop"])
    mark = Mark("pipeline", 1, 0, 1, 2, 0)
    mark.events, mark.spans = 2, [Span(kafka.changes("shop"), 0, 0, 2)]
    with transaction(producer := kafka.producer("capture")):
        send(producer, kafka.changes("shop"), b"the first event", None, 0)
        send(producer, kafka.marks, mark.encode(), None, 0)

    with closing(Intake(kafka, 0)) as intake:
        assert eventually(lambda: intake.add(intake.poll()) or intake.take(), 30) == (mark, None, 1)
