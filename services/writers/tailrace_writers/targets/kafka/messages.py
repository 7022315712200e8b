"""Encodes the events of one version of a table as Debezium's keys, and as its envelopes or flat rows."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.json import encode

from tailrace.wire.envelope import Origin
from tailrace_writers.api import Event, Events, Op, Refused, TableName
from tailrace_writers.targets.kafka.converter import Converter
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.sources import source_of, times
from tailrace_writers.targets.kafka.topics import DEFAULT, TopicNames
from tailrace_writers.targets.kafka.transactions import BLOCK, Step, Transactions
from tailrace_writers.targets.kafka.values.fields import Schema, member
from tailrace_writers.targets.kafka.values.rows import RowFormat

_OPS = {Op.INSERT: "c", Op.UPDATE: "u", Op.DELETE: "d", Op.COPY: "r"}
_DELETED = "__deleted"


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None
    live: bool = True  # whether its key has a row afterwards
    step: Step | None = None  # if so, the value is encoded again once the whole source transaction is known


def is_delete(payload: dict[str, Any]) -> bool:
    return payload.get(_DELETED) == "true" or (payload.get("op") == "d" and payload.keys() >= {"before", "source"})


class Messages:
    def __init__(
        self, names: TopicNames, name: TableName, rows: RowFormat, options: DebeziumOptions, converter: Converter
    ) -> None:
        self.topic, self.rows = names.of(name), rows
        self._name, self._options = name, options
        table, stem = rows.table, names.filled(DEFAULT, name)
        self._key_names = [column.name for column in table.key_columns]
        self._source = source_of(names.prefix, name, table)
        self.key_head = b""
        if self._key_names:  # its schema has no defaults, since a key's bytes choose its partition
            key = rows.struct(f"{stem}.Key", table.key_columns) | {"optional": False}
            self._encode_key = converter.encoder(self.topic, "key", key)
            self.key_head = converter.key_head(self.topic, key)
        row = rows.struct(f"{stem}.Value", table.columns, defaults=True)
        if options.flat_deletes == "rewrite":
            row["fields"].append(member(_DELETED, "string", optional=True))
        schema = row | {"optional": False} if options.flat else _envelope(stem, row, self._source.schema)
        self._encode = converter.encoder(self.topic, "value", schema)

    def of_events(self, events: Events, transactions: Transactions | None) -> Iterator[Message]:
        """Yield the messages.

        A key change is a delete, its tombstone and an insert, whose headers name the other key.
        """
        read = self.rows.read(events)
        moved, now = {event.seq: event for event in read if event.link == -1}, times(time.time_ns() // 1000)
        for event in read:
            self.rows.fill(event)
            key, before = self._key(event.after or event.before), None if event.link == -1 else event.before
            payload = self._payload(_OPS[event.op], event.seq, event.origin, before, event.after, now)
            headers, step = self._headers(event, moved) if event.link else None, None
            if transactions is not None and (id := transactions.count(event, self._name, self.rows.table)):
                step = None if self._options.flat else transactions.step(id, event, self._name, self._encode, payload)
            if event.op is Op.DELETE:
                yield from self._deletion(key, payload, headers, step)
            else:
                yield Message(key, self._encode(payload), headers, True, step)

    def of_gone(self, key: bytes, values: dict[str, Any], seq: int, origin: Origin) -> Iterator[Message]:
        """Yield the delete of a row of which only the key is known: as it was written, and as `values`.

        A key that the table no longer has in that form gives no old row.
        """
        try:
            fits = values.keys() == set(self._key_names) and self._key(values) == key
        except Refused:  # by Avro, for a value of another type
            fits = False
        before, now = self.rows.blank | values if fits else None, times(time.time_ns() // 1000)
        origin = origin if origin.commit_time else origin._replace(commit_time=now["ts_us"])
        return self._deletion(key, self._payload("d", seq, origin, before, None, now))

    def _deletion(
        self, key: bytes | None, payload: Any, headers: dict[str, Any] | None = None, step: Step | None = None
    ) -> Iterator[Message]:
        if payload is not None:
            yield Message(key, self._encode(payload), headers, False, step)
        if key and (self._options.tombstones or payload is None):
            yield Message(key, None, headers, False)

    def of_truncate(self, seq: int, origin: Origin) -> Message:
        return Message(None, self._encode(self._payload("t", seq, origin, None, None, times(time.time_ns() // 1000))))

    def _headers(self, event: Event, moved: dict[int, Event]) -> dict[str, Any] | None:
        """Return the headers of a key change. Connect's headers have no schemas."""
        if event.link == -1:
            return {"__debezium.oldkey": encode(self._key_of(event.before))} if event.before else None
        other = moved.get(event.seq + 1)
        return {"__debezium.newkey": encode(self._key_of(other.after))} if other else None

    def _key_of(self, row: dict[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in self._key_names}

    def _key(self, row: dict[str, Any]) -> bytes | None:
        return self._encode_key(self._key_of(row)) if self._key_names else None

    def _payload(self, op: str, seq: int, origin: Origin, before: Any, after: Any, now: dict[str, int]) -> Any:
        if self._options.flat_deletes == "rewrite":
            return (row := after or before) and row | {_DELETED: "false" if after else "true"}
        if self._options.flat:
            return after
        source = self._source.block(seq, origin)
        source["snapshot"] = "true" if op == "r" else "false"
        return {"before": before, "after": after, "source": source, "transaction": None, "op": op, **now}


def _envelope(stem: str, row: Schema, source: Schema) -> Schema:
    members = [
        member("before", row, optional=True),
        member("after", row, optional=True),
        member("source", source),
        member("transaction", BLOCK, optional=True),
        member("op", "string"),
        *(member(name, "int64", optional=True) for name in times(0)),
    ]
    return {"type": "struct", "fields": members, "optional": False, "name": f"{stem}.Envelope", "version": 2}
