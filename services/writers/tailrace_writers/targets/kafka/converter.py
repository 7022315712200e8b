"""Writes keys and values as Connect's JSON and Avro converters do, and reads back what either has written."""

from collections.abc import Callable
from io import BytesIO
from typing import Any, Literal

import fastavro
from msgspec import DecodeError, Raw
from msgspec.json import decode, encode

from tailrace_writers.api import Refused
from tailrace_writers.targets.kafka.avro_schemas import adjustment, avro_schema, without_logical_types
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.registry import Registry
from tailrace_writers.targets.kafka.values.fields import Schema

Encode = Callable[[Any], bytes]


class Converter:
    def __init__(self, options: DebeziumOptions) -> None:
        self.registry = Registry(options.schema_registry) if options.schema_registry else None
        self.writes_avro = options.format == "avro"
        self._with_schemas = options.schemas
        self._read_schemas: dict[bytes, Any] = {}

    def encoder(self, topic: str, part: Literal["key", "value"], schema: Schema) -> Encode:
        """Return a function that encodes payloads of that schema. An Avro schema is registered now."""
        if self.writes_avro:
            return self._avro_encoder(f"{topic}-{part}", schema)
        spelled = Raw(encode(schema))
        return (lambda payload: encode({"schema": spelled, "payload": payload})) if self._with_schemas else encode

    def key_head(self, topic: str, schema: Schema) -> bytes:
        """Return the bytes that come before the payload in a key of that schema."""
        if self.writes_avro:
            return self._avro_head(f"{topic}-key", avro_schema(schema))
        return b'{"schema":%b,"payload":' % encode(schema) if self._with_schemas else b""

    def _avro_head(self, subject: str, avro: Any) -> bytes:
        assert self.registry is not None
        return b"\0" + self.registry.register(subject, avro).to_bytes(4)

    def _avro_encoder(self, subject: str, schema: Schema) -> Encode:
        avro, adjust = avro_schema(schema | {"optional": False}), adjustment(schema)
        head = self._avro_head(subject, avro)
        parsed = fastavro.parse_schema(without_logical_types(avro))

        def encode_avro(payload: Any) -> bytes:
            out = BytesIO()
            try:
                fastavro.schemaless_writer(out, parsed, adjust(payload) if adjust else payload)
            except (TypeError, ValueError, OverflowError):  # its text would quote the row
                cause = f"a row does not fit the Avro schema of {subject}, as with a NULL in a NOT NULL column"
                raise Refused("target", cause, "correct the row, then run: tailrace recopy FILE TABLE") from None
            return head + out.getvalue()

        return encode_avro

    def record_in(self, data: bytes, topic: str) -> dict[str, Any] | None:
        """Return the payload of a key or value in either format, or None if it is no record, and so nobody's row."""
        try:
            payload = self._read_avro(data, topic) if data[:1] == b"\0" and len(data) > 5 else _read_json(data)
        except (DecodeError, EOFError, ValueError, IndexError):
            return None
        return payload if isinstance(payload, dict) else None

    def _read_avro(self, data: bytes, topic: str) -> Any:
        if (id := data[1:5]) not in self._read_schemas:
            if (schema := self.registry and self.registry.schema(int.from_bytes(id))) is None:
                cause = f"{topic} has Avro messages whose schema is unknown, so the rows that are gone cannot be told"
                remedy = "give this target the option schema_registry that they were written with, or another topic"
                raise Refused("target", cause, remedy)
            self._read_schemas[id] = fastavro.parse_schema(without_logical_types(schema))
        return fastavro.schemaless_reader(BytesIO(data[5:]), self._read_schemas[id])


def _read_json(data: bytes) -> Any:
    parts = decode(data, type=dict[str, Raw])
    wrapped = parts.keys() == {"schema", "payload"} and bytes(parts["schema"]).startswith(b"{")
    return decode(parts["payload"] if wrapped else data)
