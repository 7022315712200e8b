"""The decoder of COPY's text format. Each part is a line.

The stream's decoder is given each line's values too, and must accept the same rows and make the same bytes of them.
"""

import re
from collections.abc import Iterator

from capture.postgresql import forgery
from fuzz.fuzzers import SEPARATOR, join, split
from fuzz.postgresql_tables import CODECS, ROWS, VALUE_WORDS, check_events
from tailrace.errors import Corrupt
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Row, encode_source
from tailrace_capture.sources.postgresql.kernel.copy import CopyDecoder
from tailrace_capture.sources.postgresql.kernel.pgoutput import StreamDecoder
from tailrace_capture.sources.postgresql.kernel.rows import Binding

IN_PIECES = 128
NULL = b"\\N"
WORDS = [SEPARATOR, NULL, b"\t", b"\n", b"\\\\", b"\\\\x", *VALUE_WORDS]
_ESCAPED = {b"b": b"\b", b"t": b"\t", b"n": b"\n", b"v": b"\v", b"f": b"\f", b"r": b"\r"}


def check(data: bytes) -> bool:
    choice, lines = split(data)
    codec, lines = CODECS[choice % IN_PIECES % len(CODECS) + 1], list(filter(None, lines))
    decoder, fetch = CopyDecoder(codec, 1, encode_source("", 0, "", 0)), forgery.fetching(lines, -1)
    outcome, rows = 1, []
    while outcome > 0:
        try:
            outcome = decoder.feed(fetch, 1 if choice & IN_PIECES else 1 << 20)
        except Corrupt:
            outcome = 0
        check_events(events := decoder.take())
        rows += [change.after for change in events.changes(CODECS)]
    assert rows == [_streamed(codec, line) for line in lines[: len(rows)]]
    assert len(rows) == len(lines) or _streamed(codec, lines[len(rows)]) is None
    assert decoder.last_key == (codec.key(rows[-1]) if rows else None)
    return outcome < 0 and bool(rows)


def _streamed(codec: TableCodec, line: bytes) -> Row | None:
    """Return the row that the stream's decoder makes of the line's values, or None if they are not a row."""
    fields = line.removesuffix(b"\n").split(b"\t")
    if not line.endswith(b"\n") or b"\n" in fields[-1] or any(_ends_in_escape(field) for field in fields):
        return None
    values = [None if field == NULL else _unescaped(field) for field in fields]
    decoder = StreamDecoder(0, b"")
    decoder.bind(1, Binding(codec, range(len(codec.definition.table.columns)), (), ()))
    signal = decoder.advance(
        forgery.fetching(map(forgery.packet, [forgery.begin(1, 1), forgery.change(1, False, values)]))
    )
    return None if signal else decoder.take_open().changes(CODECS)[0].after


def _ends_in_escape(field: bytes) -> bool:
    return (len(field) - len(field.rstrip(b"\\"))) % 2 == 1


def _unescaped(field: bytes) -> bytes:
    return re.sub(rb"(?s)\\(.)", lambda found: _ESCAPED.get(found[1], found[1]), field)


def seeds() -> Iterator[bytes]:
    for id, row in ROWS.items():
        escaped = (value.replace(b"\\", b"\\\\").replace(b"\t", b"\\t").replace(b"\n", b"\\n") for value in row)
        line = b"\t".join(escaped) + b"\n"
        yield join(id - 1, [line])
        yield join(id - 1 | IN_PIECES, [line, line])
    yield join(0, [b"1\t" + NULL + b"\n"])
