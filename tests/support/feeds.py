"""A pipeline whose source is a feed that the test writes."""

import json
import secrets

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic


class Feed:
    def __init__(self, address, partitions=1):
        self.topic = f"feed{secrets.token_hex(4)}"
        self.admin = AdminClient({"bootstrap.servers": address})
        self.admin.create_topics([NewTopic(self.topic, partitions)])[self.topic].result()
        self.partitions = partitions
        self.position = 0
        self._producer = Producer({"bootstrap.servers": address, "enable.idempotence": True, "linger.ms": 0})

    def send(self, *messages, partition=0, key=None, flush=True):
        """Each is a dict, or text that goes as it is."""
        for message in messages:
            text = json.dumps(message) if isinstance(message, dict) else message
            self._producer.produce(self.topic, text, key and json.dumps(key), partition)
        assert not flush or self._producer.flush(30) == 0

    def ogg(self, table, op, before=None, after=None, **more):
        """A GoldenGate message at the next position. A value such as "#1.5" becomes a bare number."""
        self.position += 1
        message = {"table": table, "op_type": op, "op_ts": "2026-01-02 03:04:05.000000", "pos": f"{self.position:020}"}
        message |= {name: image for name, image in (("before", before), ("after", after)) if image is not None}
        return bare(json.dumps(message | more))


def bare(text):
    pieces = text.split('"#')
    return pieces[0] + "".join(piece.replace('"', "", 1) for piece in pieces[1:])
