"""Turns the rows of an outbox table into the messages that Debezium's event router writes."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal

from msgspec.json import encode

from tailrace_writers.api import Column, Events, Op, Refused, TableName
from tailrace_writers.targets.kafka.converter import Converter
from tailrace_writers.targets.kafka.messages import Message
from tailrace_writers.targets.kafka.options import OutboxOptions
from tailrace_writers.targets.kafka.transactions import Transactions
from tailrace_writers.targets.kafka.values.rows import RowFormat

_Encode = Callable[[Any], bytes | None]


class Outbox:
    def __init__(
        self,
        name: TableName,
        rows: RowFormat,
        options: OutboxOptions,
        converter: Converter,
        create: Callable[[str], None],
    ) -> None:
        self.rows = rows
        self._name, self._options, self._converter, self._create = name, options, converter, create
        self._topic, self._key, self._payload = map(self._column, (options.topic, options.key, options.payload))
        self._headers = {
            header: self._column(own).name for header, own in {"id": options.id, **options.headers}.items()
        }
        self._encoders: dict[str, tuple[_Encode, _Encode]] = {}

    def _column(self, name: str) -> Column:
        if (column := self.rows.table.find(name)) is None:
            remedy = "name its columns in the rule's options.outbox: topic, key, payload and id"
            raise Refused("pipeline file", f"the outbox {self._name} has no column {name}", remedy)
        return column

    def of_events(self, events: Events, transactions: Transactions | None) -> dict[str, list[Message]]:
        """Return each topic's messages. Updates and deletes are the outbox's housekeeping, and give none."""
        routed = defaultdict(list)
        for event in self.rows.read(events):
            if transactions is not None:
                transactions.count(event, self._name, self.rows.table)
            if event.op in (Op.INSERT, Op.COPY) and not event.link:
                row = event.after
                encode_key, encode_value = self._encoders_of(topic := self._route(row[self._topic.name]))
                headers = {header: _header(row[column]) for header, column in self._headers.items()}
                key, value = encode_key(row[self._key.name]), encode_value(row[self._payload.name])
                routed[topic].append(Message(key, value, headers))
        return routed

    def _route(self, value: Any) -> str:
        if not isinstance(value, str):
            cause = f"a row of the outbox {self._name} has no text in {self._topic.name}, which names its topic"
            raise Refused("target", cause, "correct or delete the row, then run: tailrace recopy FILE TABLE")
        return self._options.route.format(topic=value)

    def _encoders_of(self, topic: str) -> tuple[_Encode, _Encode]:
        if topic not in self._encoders:
            self._create(topic)
            self._encoders[topic] = self._encoder(topic, "key", self._key), self._encoder(topic, "value", self._payload)
        return self._encoders[topic]

    def _encoder(self, topic: str, part: Literal["key", "value"], column: Column) -> _Encode:
        if self._options.raw:
            return lambda value: value if isinstance(value, bytes) else _header(value)
        member = self.rows.member(column)
        # A key's bytes choose its partition, so they are in the order of Connect's JSON converter.
        schema: dict[str, Any] = {
            each: member[each] for each in ("type", "optional", "name", "version", "parameters") if each in member
        }
        schema |= {each: member[each] for each in ("fields", "items") if each in member}
        encoded = self._converter.encoder(topic, part, schema)
        return (lambda value: None if value is None else encoded(value)) if self._converter.writes_avro else encoded


def _header(value: Any) -> bytes | None:
    """Spell a value as Connect's default converter of headers does."""
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else b64encode(value)
    return None if value is None else encode(value)
