"""The topics that belong to no table: schema changes, heartbeats and transactions."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from tailrace_writers.api import Notice
from tailrace_writers.targets.kafka import schema_changes, transactions
from tailrace_writers.targets.kafka.converter import Converter, Encode
from tailrace_writers.targets.kafka.messages import Message
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.sources import source_of
from tailrace_writers.targets.kafka.topics import TopicNames
from tailrace_writers.targets.kafka.values.fields import Schema, member, struct_of

_SERVER = struct_of("io.debezium.connector.common.ServerNameKey", member("serverName", "string"))
_HEARTBEAT = struct_of("io.debezium.connector.common.Heartbeat", member("ts_ms", "int64"))


class SideTopics:
    def __init__(
        self, names: TopicNames, options: DebeziumOptions, converter: Converter, create: Callable[[str], None]
    ) -> None:
        self.schema_changes = names.own("{prefix}")
        self.heartbeats = names.own("__debezium-heartbeat.{prefix}")
        self.transactions = names.own("{prefix}.transaction")
        wanted = options.schema_changes, options.heartbeats, options.transactions
        topics = self.schema_changes, self.heartbeats, self.transactions
        self.in_use = [topic for topic, on in zip(topics, wanted, strict=True) if on]
        self._prefix, self._converter, self._create = names.prefix, converter, create
        self._encoders: dict[str, tuple[Encode, Encode]] = {}

    def schema_change(self, notice: Notice) -> Iterator[Message]:
        if payload := schema_changes.payload_of(self._prefix, notice):
            schemas = schema_changes.schemas(source_of(self._prefix, notice.name, notice.table).schema)
            yield self._message(self.schema_changes, schemas, {"databaseName": payload["databaseName"]}, payload)

    def heartbeat(self) -> Message:
        now = {"ts_ms": time.time_ns() // 10**6}
        return self._message(self.heartbeats, (_SERVER, _HEARTBEAT), {"serverName": self._prefix}, now)

    def boundary(self, payload: dict[str, Any]) -> Message:
        return self._message(self.transactions, (transactions.KEY, transactions.VALUE), {"id": payload["id"]}, payload)

    def _message(self, topic: str, schemas: tuple[Schema, Schema], key: Any, value: Any) -> Message:
        if topic not in self._encoders:
            self._create(topic)
            encoder = self._converter.encoder
            self._encoders[topic] = encoder(topic, "key", schemas[0]), encoder(topic, "value", schemas[1])
        encode_key, encode_value = self._encoders[topic]
        return Message(encode_key(key), encode_value(value))
