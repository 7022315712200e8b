"""The router's kernel. Each part is a message of a change topic."""

from collections.abc import Iterator
from io import BytesIO

import fastavro

from fuzz.fuzzers import SEPARATOR, join, split
from support.encoding import avro, event
from support.tables import INT, table_of
from tailrace.errors import Corrupt
from tailrace.wire.avro import load_schema
from tailrace.wire.events import Op
from tailrace_router.kernel import in_order, pack

WORDS = [SEPARATOR, b"\xff" * 9 + b"\1", b"\xfe" + b"\xff" * 8 + b"\1"]
_FIRST_SEQS = [1, 0, 2**62, 2**63 - 8]
_UNWANTED, _FOLLOWERS = {3}, {1, 2, 3}


def check(data: bytes) -> bool:
    choice, messages = split(data)
    packed = _packs(messages)
    try:
        events = in_order(messages, _FIRST_SEQS[choice >> 6], choice & 63)
    except Corrupt:
        return False
    assert len(events) == choice & 63 and None not in events
    return _packs(events) and packed


def _packs(events: list[bytes]) -> bool:
    """No event is lost or repeated."""
    try:
        frames, _ = pack(events, (), _FOLLOWERS)
    except Corrupt:
        return False
    found = []
    for frame in frames:
        payload = BytesIO(frame.payload)
        found += [fastavro.schemaless_reader(payload, "bytes") for _ in range(frame.events)]
        assert not payload.read()
    assert sorted(found) == sorted(events)
    assert all(frame.cascades or frame.table_id not in _UNWANTED for frame in pack(events, _UNWANTED, _FOLLOWERS)[0])
    return True


def seeds() -> Iterator[bytes]:
    table = table_of({"id": INT})
    steps = [(1, Op.INSERT), (2, Op.UPDATE), (3, Op.CASCADE), (1, Op.DELETE), (3, Op.INSERT), (4, Op.COPY)]
    for place, first in enumerate(_FIRST_SEQS):
        events = [
            event(table, op, (1,), (2,), seq=seq, table_id=id, copy=int(op is Op.COPY))
            for seq, (id, op) in enumerate(steps, first)
        ]
        yield join(place << 6 | len(events), reversed(events))
        yield join(place << 6 | 2, [*_fragments(events[1], first + 1), events[0]])
        yield join(place << 6 | len(events), [*events[:-1], _bundle(events[-1], first + len(events) - 1)])


def _bundle(whole: bytes, seq: int) -> bytes:
    head = {"seq": seq, "table_id": 4, "version": 1, "op": "bundle", "copy": 1}
    return b"\0\0\0\0\3" + avro(load_schema("bundle"), {**head, "messages": [{"key": b"key", "value": whole}]})


def _fragments(whole: bytes, seq: int) -> Iterator[bytes]:
    head = {"seq": seq, "table_id": 2, "version": 1, "op": "fragment", "copy": 0, "count": 2}
    for index, piece in enumerate([whole[:9], whole[9:]]):
        yield b"\0\0\0\0\2" + avro(load_schema("fragment"), {**head, "index": index, "piece": piece})
