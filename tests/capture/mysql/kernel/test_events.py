from dataclasses import replace
from io import BytesIO
from typing import Any

import fastavro
import pytest
from confluent_kafka import murmur2
from hypothesis import given, settings
from hypothesis import strategies as st

from capture.mysql.kernel.decoding import FRAGMENT_SCHEMA_ID, messages_of, read_avro, records_of
from capture.mysql.kernel.forgery import INTEGER, TEXT, codec_of
from tailrace.errors import Corrupt
from tailrace.wire.avro import load_schema
from tailrace.wire.events import MAX_KEY_BYTES, MAX_MESSAGE_BYTES, Op, key_schema, value_schema
from tailrace_capture.kernel.charset import Charset
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Change, Events, encode_source
from tailrace_router.kernel import in_order

SOURCE = encode_source("gtid", 1_000_000, "binlog.000001", 2**40)
CODECS = {1: codec_of(INTEGER, TEXT), 2: codec_of(INTEGER, TEXT, name="u", table_id=2, key=(2, 1))}


def avro(value: int | str | None) -> bytes:
    out = BytesIO()
    fastavro.schemaless_writer(out, ["null", "string" if isinstance(value, str) else "long"], value)
    return out.getvalue()


def inserted(key: int, text: str = "", table_id: int = 1) -> Change:
    return Change(table_id, Op.INSERT, None, [avro(key), avro(text)], SOURCE)


def events_of(*changes: Change, copy: int = 0) -> Events:
    events = Events()
    for change in changes:
        events.append(CODECS[change.table_id], change, copy=copy)
    return events


a_row = st.none() | st.tuples(st.none() | st.integers(-9, 9).map(avro), st.none() | st.text().map(avro)).map(list)
a_change = st.builds(
    Change, st.sampled_from([1, 2]), st.integers(0, 4), a_row, a_row, st.just(SOURCE), st.integers(-1, 1), st.booleans()
)


@settings(derandomize=True, deadline=None)
@given(st.lists(a_change))
def test_changes_survive_every_way_of_moving_them(changes: list[Change]) -> None:
    events = Events.load(events_of(*changes).dump())
    assert (events.changes(CODECS), len(events)) == (changes, len(changes))
    assert events.tables() == {change.table_id for change in changes}
    assert events.flagged == any(None in (row or ()) for change in changes for row in (change.before, change.after))
    assert events.rewrite(CODECS, {1, 2}, lambda change: [change]).dump() == events.dump()
    events.extend(events)
    removed = events.remove({2})
    for table_id, part in ((1, events), (2, removed)):
        assert part.changes(CODECS) == [change for change in changes * 2 if change.table_id == table_id]
        assert len(records_of(part, CODECS[table_id])) == len(part)


def test_keys() -> None:
    cascade = Change(2, Op.CASCADE, [avro(1), None], None, SOURCE)
    deleted = Change(2, Op.DELETE, [avro(2), avro("b")], None, SOURCE)
    events = events_of(inserted(1, "a", 2), cascade, deleted, Change(2, Op.INSERT, None, [avro(3), None], SOURCE))
    assert events.keys(2) == [avro("a") + avro(1), avro("b") + avro(2), b""]
    assert CODECS[2].split_key(events.keys(2)[0]) == [avro("a"), avro(1)]
    assert (CODECS[2].key([avro(1), avro("a")]), CODECS[2].key([avro(1), None])) == (events.keys(2)[0], None)
    assert events.without([avro("a") + avro(1), b""]).changes(CODECS) == [deleted]
    events.extend(events_of(inserted(1, "k" * MAX_KEY_BYTES, 2)))
    keys = [key for _, key, _ in messages_of(events)]
    assert [read_avro(key, key_schema(CODECS[2].definition.table))["key"] for key in keys] == [
        *({"c2": "a", "c1": 1}, None, {"c2": "b", "c1": 2}, None, None)
    ]
    assert {key[:5] for key in keys} == {(70).to_bytes(5)}


def test_rewrite_keeps_order_and_the_copy() -> None:
    events = events_of(inserted(1), inserted(2, table_id=2), inserted(3), copy=8)
    rewritten = events.rewrite(CODECS, {2}, lambda change: [inserted(4), inserted(5)])
    assert [(r["after"]["c1"], r["copy"]) for r in records_of(rewritten, CODECS[1])] == [(1, 8), (4, 8), (5, 8), (3, 8)]


def test_what_does_not_fit_is_refused() -> None:
    with pytest.raises(Corrupt):
        events_of(Change(1, Op.INSERT, None, [avro(1), b"\2\x08ab"], SOURCE))
    with pytest.raises(ValueError, match="2 columns"):
        events_of(Change(1, Op.INSERT, None, [avro(1)], SOURCE))
    with pytest.raises(Corrupt):
        Events.load(events_of(inserted(1)).dump()[:-1])
    with pytest.raises(Corrupt):
        CODECS[2].split_key(avro("a"))
    later = TableCodec(replace(CODECS[1].definition, version=4), {"utf8mb4": Charset("utf8mb4", 4)})
    with pytest.raises(Corrupt):
        events_of(inserted(1)).changes({1: later})


def test_partitions_are_javas() -> None:
    messages = messages_of(events_of(*(inserted(n, "é" * (n % 9) + "x" * (n % 2), 2) for n in range(99))), partitions=7)
    assert [partition for _, _, partition in messages] == [murmur2(key, 7) for _, key, _ in messages]


def test_only_each_partitions_last_message_reports_and_a_full_queue_is_retried() -> None:
    sent: list[tuple[str, int, Any]] = []
    waits: list[int] = []

    def produce(topic: str, value: bytes, key: bytes, partition: int, on_delivery: Any = None) -> None:
        if len(sent) == 5 and len(waits) < 2:
            raise BufferError
        sent.append((topic, partition, on_delivery))

    events = events_of(*(inserted(n, table_id=1 + n % 2) for n in range(40)))
    topics = {1: ("one", 3), 2: ("one", 3)}
    counts = events.produce(produce, 1, topics, print, lambda: waits.append(1), fragment_schema_id=1)
    assert (sum(counts.values()), len(waits)) == (40, 2)
    for place, count in counts.items():
        assert [report for *where, report in sent if tuple(where) == place] == [None] * (count - 1) + [print]


@pytest.mark.parametrize("size", [MAX_MESSAGE_BYTES - 100, MAX_MESSAGE_BYTES, 3 * MAX_MESSAGE_BYTES])
def test_a_big_event_goes_as_fragments(size: int) -> None:
    messages = messages_of(events_of(inserted(1, "x" * size), copy=6), partitions=4, first_seq=2**40)
    assert max(len(value) for value, _, _ in messages) <= MAX_MESSAGE_BYTES
    assert len({(key, partition) for _, key, partition in messages}) == 1
    whole = messages[0][0]
    if size >= MAX_MESSAGE_BYTES:
        assert {value[:5] for value, _, _ in messages} == {FRAGMENT_SCHEMA_ID.to_bytes(5)}
        fragments = [read_avro(value, load_schema("fragment")) for value, _, _ in messages]
        whole = b"".join(fragment.pop("piece") for fragment in fragments)
        head = {"seq": 2**40, "table_id": 1, "version": 3, "op": "fragment", "copy": 6, "count": len(messages)}
        assert fragments == [head | {"index": index} for index in range(len(messages))]
    record = read_avro(whole, value_schema(CODECS[1].definition.table))
    assert (whole[:5], record["seq"], record["after"]) == ((71).to_bytes(5), 2**40, {"c1": 1, "c2": "x" * size})


def copied(keys, text="", table_id=1, copy=7):
    return events_of(*(Change(table_id, Op.COPY, None, [avro(key), avro(text)], SOURCE) for key in keys), copy=copy)


def test_bundles_hold_exactly_the_messages_of_copied_rows() -> None:
    events = copied(range(3000), "x" * 100)
    alone = [
        events_of(inserted(1)),
        copied([2], copy=0),  # a row that was read again
        events_of(inserted(3), copy=7),  # a change that follows a snapshot
        copied([4], "x" * 200_000),
        copied([5], "x" * 2 * MAX_MESSAGE_BYTES),
    ]
    for part in alone:
        events.extend(part)
        events.extend(copied([8, 9]))
        events.extend(copied([8], "key", table_id=2, copy=8))
    keyed = messages_of(events, partitions=4, first_seq=50)
    mixed = messages_of(events, partitions=4, first_seq=50, bundle_schema_id=9)
    bundles = [read_avro(value, load_schema("bundle")) for value, key, _ in mixed if key is None]
    opened = [(each["value"], each["key"]) for bundle in bundles for each in bundle["messages"]]
    assert len(opened) == 3000 + 3 * len(alone)
    assert len(bundles) < 20
    assert {partition for _, key, partition in mixed if key is None} == {0, 1, 2, 3}
    assert sorted(opened + [(v, k) for v, k, _ in mixed if k]) == sorted((v, k) for v, k, _ in keyed)
    assert {(each["table_id"], each["op"], each["copy"]) for each in bundles} == {(1, "bundle", 7), (2, "bundle", 8)}
    in_seq_order = [in_order([value for value, _, _ in sent], 50, len(events)) for sent in (keyed, mixed)]
    assert in_seq_order[0] == in_seq_order[1]


def test_a_damaged_or_repeated_bundle_is_refused() -> None:
    ((bundle, _, _),) = messages_of(copied(range(5)), bundle_schema_id=9)
    for values, first_seq, count in (([bundle[:-9]], 1, 5), ([bundle] * 2, 1, 10), ([bundle], 2, 5), ([bundle], 1, 6)):
        with pytest.raises(Corrupt):
            in_order(values, first_seq, count)
