"""Encodes the events of one version of a table as Debezium's keys and envelopes."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.json import encode

from tailrace.model.table import POSTGRESQL_ENGINE
from tailrace.wire.envelope import Origin
from tailrace_writers.api import (
    UNCHANGED,
    Column,
    Convert,
    Event,
    Events,
    Kind,
    Op,
    RawText,
    Refused,
    RefusedRow,
    Table,
    TableName,
    irregular_for,
)
from tailrace_writers.api.writer import whole_rows_remedy
from tailrace_writers.targets.kafka import fields, postgresql_fields
from tailrace_writers.targets.kafka.fields import Schema, member
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.sources import MySQLSource, PostgreSQLSource, times
from tailrace_writers.targets.kafka.stand_ins import unchanged_value, unknown_value

_OPS = {Op.INSERT: "c", Op.UPDATE: "u", Op.DELETE: "d", Op.COPY: "r"}
_BLOCK = [member("id", "string"), member("total_order", "int64"), member("data_collection_order", "int64")]


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: dict[str, Any] | None = None


def topic_of(prefix: str, name: TableName) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", f"{prefix}.{name}")


class Messages:
    def __init__(self, prefix: str, name: TableName, table: Table, options: DebeziumOptions) -> None:
        self.table = table
        self._options = options
        self._postgresql = table.engine == POSTGRESQL_ENGINE
        field_of = postgresql_fields.field_of if self._postgresql else fields.field_of
        self._fields = {column.id: field_of(column, options) for column in table.columns}
        self._key_names = [column.name for column in table.key_columns]
        self._source = PostgreSQLSource(prefix, name, table) if self._postgresql else MySQLSource(prefix, name)
        topic = topic_of(prefix, name)
        self._key_schema = Raw(encode(self._struct(f"{topic}.Key", table.key_columns) | {"optional": False}))
        row = self._struct(f"{topic}.Value", table.columns)
        self._schema = Raw(encode(_envelope(topic, row, self._source.schema)))
        self._required = [(place, each) for place, each in enumerate(row["fields"]) if not each["optional"]]

    def _struct(self, name: str, columns: Sequence[Column]) -> Schema:
        nulled = (Kind.DATE, Kind.DATETIME, Kind.TIMESTAMP) if self._options.zero_dates == "null" else ()
        members = [
            member(c.name, self._fields[c.id].schema, optional=c.nullable or c.type.kind in nulled) for c in columns
        ]
        return {"type": "struct", "fields": members, "name": name}

    def _convert(self, column: Column) -> Convert | None:
        return self._fields[column.id].convert

    def _irregular(self, column: Column, value: RawText | str) -> Any:
        if not (far := self._fields[column.id].far):
            return irregular_for(self._options.zero_dates)(column, value)
        try:
            return far(value)
        except RefusedRow:
            if self._options.zero_dates == "hold":
                raise
            return None

    def of_events(self, events: Events) -> Iterator[Message]:
        """Yield the messages.

        A key change is a delete, its tombstone and an insert, whose headers name the other key.
        """
        read = events.read(
            named=True, avro=True, nan=self._postgresql, convert=self._convert, irregular=self._irregular
        )
        moved, now = {event.seq: event for event in read if event.link == -1}, times(time.time_ns() // 1000)
        for event in read:
            if self._postgresql:
                self._fill(event)
            key, before = self._key(event.after or event.before), None if event.link == -1 else event.before
            value = self._value(_OPS[event.op], event.seq, event.origin, before, event.after, now)
            yield Message(key, value, headers := self._headers(event, moved) if event.link else None)
            if event.op is Op.DELETE and key and self._options.tombstones:
                yield Message(key, None, headers)

    def _fill(self, event: Event) -> None:
        """Put Debezium's stand-ins in place of the values that the log lacks."""
        for place, field in self._required if event.unknown else ():
            if event.unknown >> place & 1:
                event.before[field["field"]] = unknown_value(self.table.columns[place], field)
        if event.after and UNCHANGED in event.after.values():
            for column in self.table.columns:
                if event.after[column.name] is UNCHANGED:
                    event.after[column.name] = self._placeholder(column)

    def _placeholder(self, column: Column) -> Any:
        if (value := unchanged_value(column, self._fields[column.id].schema)) is None:
            cause = f"an update leaves out {column.name}, and Debezium's format has no placeholder for its type"
            raise Refused("target", cause, whole_rows_remedy(self.table))
        return value

    def of_truncate(self, seq: int, origin: Origin) -> Message:
        return Message(None, self._value("t", seq, origin, None, None, times(time.time_ns() // 1000)))

    def _headers(self, event: Event, moved: dict[int, Event]) -> dict[str, Any] | None:
        """Return the headers of a key change. Connect's headers have no schemas."""
        if event.link == -1:
            return {"__debezium.oldkey": encode(self._key_of(event.before))} if event.before else None
        other = moved.get(event.seq + 1)
        return {"__debezium.newkey": encode(self._key_of(other.after))} if other else None

    def _key_of(self, row: dict[str, Any]) -> dict[str, Any]:
        return {name: row[name] for name in self._key_names}

    def _key(self, row: dict[str, Any]) -> bytes | None:
        return self._encoded(self._key_schema, self._key_of(row)) if self._key_names else None

    def _value(self, op: str, seq: int, origin: Origin, before: Any, after: Any, now: dict[str, int]) -> bytes:
        source = self._source.block(seq, origin)
        source["snapshot"] = "true" if op == "r" else "false"
        payload = {"before": before, "after": after, "source": source, "transaction": None, "op": op, **now}
        return self._encoded(self._schema, payload)

    def _encoded(self, schema: Raw, payload: dict[str, Any]) -> bytes:
        return encode({"schema": schema, "payload": payload} if self._options.schemas else payload)


def _envelope(topic: str, row: Schema, source: Schema) -> Schema:
    members = [
        member("before", row, optional=True),
        member("after", row, optional=True),
        member("source", source),
        member("transaction", {"type": "struct", "fields": _BLOCK, "name": "event.block", "version": 1}, optional=True),
        member("op", "string"),
        *(member(name, "int64", optional=True) for name in times(0)),
    ]
    return {"type": "struct", "fields": members, "optional": False, "name": f"{topic}.Envelope", "version": 2}
