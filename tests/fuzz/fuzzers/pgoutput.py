"""The decoder of a replication stream. Each part is a message of pgoutput, or with RAW, a packet as libpq gives it."""

from collections.abc import Iterator

from capture.postgresql import forgery
from capture.postgresql.forgery import UNCHANGED, change
from fuzz.fuzzers import SEPARATOR, join, split
from fuzz.postgresql_tables import CODECS, ROWS, VALUE_WORDS, check_events
from tailrace.errors import Corrupt
from tailrace.wire.envelope import Origin
from tailrace_capture.sources.postgresql.kernel import signals
from tailrace_capture.sources.postgresql.kernel.pgoutput import StreamDecoder
from tailrace_capture.sources.postgresql.kernel.rows import Binding

RAW, FULL, TRICKLED, RESUMED, LACKING = 1, 2, 4, 8, 16
PREFIX, LSN = b"secret", 100
WORDS = [SEPARATOR, PREFIX, b"t\0\0\0", b"K\0\2", b"O\0\2", b"N\0\2", *VALUE_WORDS]


def check(data: bytes) -> bool:
    choice, parts = split(data)
    packets = parts if choice & RAW else list(map(forgery.packet, parts))
    decoder, sound = StreamDecoder(1, PREFIX, *((LSN, 1) if choice & RESUMED else ())), True
    try:
        for arrived in ([each] for each in packets) if choice & TRICKLED else [packets]:
            fetch, position = forgery.fetching(arrived), decoder.position
            while signal := decoder.advance(fetch):
                sound &= not isinstance(signal, signals.Misfit)
                _attend(decoder, signal, choice)
            assert decoder.position >= position
    except Corrupt:
        sound = False
    check_events(decoder.take_committed())
    check_events(decoder.take_open())
    if committed := decoder.take_xids():
        Origin.decode(decoder.source())
    return sound and bool(committed)


def _attend(decoder: StreamDecoder, signal: signals.Signal, choice: int) -> None:
    match signal:
        case signals.Unbound(oid):
            decoder.bind(oid, _binding(oid, choice))
        case signals.Misfit(oid):
            decoder.bind(oid, None)
        case signals.Committed():
            check_events(decoder.take_committed())
        case signals.Spill() | signals.Truncate():
            check_events(decoder.take_open())
        case signals.Message():
            decoder.forget()


def _binding(oid: int, choice: int) -> Binding | None:
    """A table's id is its OID. With LACKING, its last column is not sent, as a generated one may not be."""
    if not (codec := CODECS.get(oid)):
        return None
    table = codec.definition.table
    places, key = range(len(table.columns) - bool(choice & LACKING)), {table.positions[id] for id in table.key}
    return Binding(codec, places, places if choice & FULL or not key else key, key)


def seeds() -> Iterator[bytes]:
    for oid, row in ROWS.items():
        yield join(0, _transaction(change(oid, False, row)))
    for messages in _histories():
        for choice in (0, TRICKLED | RESUMED):
            yield join(choice, messages)
        yield join(RAW, [forgery.keepalive(2), *map(forgery.packet, messages), forgery.keepalive(LSN * 2)])
    for oid in (1, *list(ROWS)[-2:]):
        row = ROWS[oid]
        moved = [b"2", UNCHANGED, *row[2:]]
        yield join(FULL, _transaction(change(oid, row, moved, full=True), change(oid, row, None, full=True)))
    yield join(LACKING, _transaction(change(1, False, [b"1"]), change(1, [b"1"], [b"2"])))


def _histories() -> Iterator[list[bytes]]:
    insert, key = change(1, False, ROWS[1]), [b"1", None]
    yield _transaction(forgery.relation(1, ["c1", "c2"], ["c1"]), insert, change(1, None, [b"1", UNCHANGED]))
    yield _transaction(change(1, key, [b"2", UNCHANGED]), change(1, key, [b"3", None]), change(1, key, None))
    yield _transaction(insert, forgery.truncate(1, 2), forgery.message(PREFIX, b"{}"), insert)
    yield [forgery.message(b"other", b"", transactional=False), *_transaction(b"O", b"Y", change(999, False, key))]
    yield [*_transaction(insert), forgery.begin(LSN + 9, 8), insert]


def _transaction(*messages: bytes) -> list[bytes]:
    return [forgery.begin(LSN, 7), *messages, forgery.commit(LSN, LSN + 1)]
