"""Drives the kernel, and reads what it makes with fastavro."""

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import fastavro

from tailrace.wire.events import value_schema
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Events
from tailrace_capture.sources.mysql.binlog_events import ServerError, Signal
from tailrace_capture.sources.mysql.kernel.binlog import BinlogDecoder

FRAGMENT_SCHEMA_ID = 99


def signals_of(decoder: BinlogDecoder, data: bytes, step: int = 1 << 20) -> Iterator[Signal]:
    """Decode until the bytes or the stream end."""
    with suppress(EOFError):
        for start in range(0, len(data), step):
            decoder.feed(data[start : start + step])
            yield from iter(lambda: _advance(decoder), None)


def _advance(decoder: BinlogDecoder) -> Signal | None:
    try:
        return decoder.advance()
    except ServerError as error:
        raise EOFError if error.code == 0 else error from None


def messages_of(
    events: Events, partitions: int = 1, first_seq: int = 1, **options: int
) -> list[tuple[bytes, bytes, int]]:
    """Return each message's value, key and partition."""
    sent = []
    events.produce(
        lambda topic, value, key, partition, on_delivery=None: sent.append((value, key, partition)),
        first_seq,
        dict.fromkeys(events.tables(), ("topic", partitions)),
        print,
        print,
        fragment_schema_id=FRAGMENT_SCHEMA_ID,
        **options,
    )
    return sent


def read_avro(message: bytes, schema: Any) -> Any:
    body = BytesIO(message[5:])
    record = fastavro.schemaless_reader(body, schema)
    assert message[0] == 0
    assert not body.read()
    return record


def records_of(events: Events, codec: TableCodec) -> list[Any]:
    schema = fastavro.parse_schema(value_schema(codec.definition.table))
    return [read_avro(value, schema) for value, _, _ in messages_of(events)]


def rows_of(events: Events, codec: TableCodec) -> list[tuple[Any, ...]]:
    """Return each event's op, and its images as tuples."""
    return [
        (record["op"], *(record[side] and tuple(record[side].values()) for side in ("before", "after")))
        for record in records_of(events, codec)
    ]
