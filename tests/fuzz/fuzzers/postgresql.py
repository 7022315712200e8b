"""The PostgreSQL writer's kernel. Each part is an Avro row. Whatever it holds, no value may get out of its field."""

import re
from collections.abc import Iterator
from functools import cache

from fuzz.fuzzers import SEPARATOR, join, split
from fuzz.target_tables import images, rows_of
from tailrace.errors import Corrupt, Refused
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.kernel.postgresql import Encoder

WORDS = [SEPARATOR, b"\\u0000", b"\\\\", b"\n\\.\n", b"\xff" * 9 + b"\1"]
_OPTIONS = [{"zero_dates": "null", "nul": "replace"}, {"zero_dates": "null", "nul": "strip"}, {"matching": True}, {}]
_FIELD = re.compile(rb"\\N|(?:[^\\\r\0]|\\[\\tnr])*+")
_ELEMENT = re.compile(rb'NULL|"(?:[^"\\\0]|\\["\\])*+"')


def check(data: bytes) -> bool:
    choice, parts = split(data)
    rows = rows_of(choice % 64, parts)
    encoder, width = _encoder(rows.layout, choice // 64), len(rows.layout.table.columns)
    try:
        *lines, rest = b"".join(encoder.lines(rows, 50)).split(b"\n")
    except (Corrupt, Refused):
        return False
    assert (len(lines), rest) == (sum(rows.counts()), b"")
    for fields in (line.split(b"\t") for line in lines):
        assert len(fields) == width and all(map(_FIELD.fullmatch, fields))
    for run, arrays in encoder.arrays(rows, 50):
        assert [_ELEMENT.sub(b"v", array) for array in arrays] == [b"{%s}" % b",".join([b"v"] * len(run))] * width
    return True


@cache
def _encoder(layout: Layout, options: int) -> Encoder:
    return Encoder(layout, list(layout.table.positions), **_OPTIONS[options])


def seeds() -> Iterator[bytes]:
    for place, rows in images():
        for options in range(3):
            yield join(place | options * 64, rows)
