"""A small table for each type, and one with them all, as the binlog and a query's reply encode them."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from fuzz.decoded import Checker
from fuzz.documents import DOCUMENTS, binary, counted
from tailrace.model.table import Column, Definition, Kind, Table, TableName, Type
from tailrace_capture.kernel.charset import UNICODE_WIDTHS, Charset
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.sources.mysql.kernel.tablemap import Code


class Sample(NamedTuple):
    type: Type
    code: Code
    metadata: bytes
    stored: bytes  # in a rows event
    printed: bytes  # in a reply


def deflated(data: bytes) -> bytes:
    """Compress data as MariaDB compresses events and columns."""
    return b"\x82" + len(data).to_bytes(2) + zlib.compress(data)


def _characters(encoding: str) -> Iterator[tuple[int, int, bool]]:
    for point in chain(range(0x400), range(0x4E00, 0x5000)):
        if code := chr(point).encode(encoding, "ignore"):
            yield int.from_bytes(code), point, True


def _varchar(charset: str, encoding: str, text: str = "aé仓😀") -> Sample:
    data, size = text.encode(encoding, "ignore"), struct.pack("<H", 20 * _CHARSETS[charset].width)
    return Sample(Type(Kind.VARCHAR, 20, charset=charset), Code.VARCHAR, size, counted(data), data)


def _blob(type: Type, code: Code, data: bytes, printed: bytes = b"") -> Sample:
    return Sample(type, code, b"\4", struct.pack("<I", len(data)) + data, printed or data)


_MAPPED = {"latin1": ("cp1252", 1), "gbk": ("gbk", 2), "ujis": ("euc_jp", 3), "gb18030": ("gb18030", 4)}
_CHARSETS = {
    **{name: Charset(name, width) for name, width in UNICODE_WIDTHS.items()},
    **{name: Charset(name, width, _characters(encoding)) for name, (encoding, width) in _MAPPED.items()},
}
_LABELS = {"charset": "utf8mb4", "labels": ("a", "b", "待")}
_LONGBLOB = Type(Kind.BLOB, 2**32 - 1)
_PACKED_MOMENT = (1 << 39 | (2020 * 13 + 2) << 22 | 3 << 17 | 4 << 12).to_bytes(5)

KEY = Sample(Type(Kind.INTEGER, 4), Code.LONG, b"", b"\1\0\0\0", b"1")
JSON = _blob(Type(Kind.JSON), Code.JSON, binary(DOCUMENTS[0]), b'{"a": "\x1f\n"}')
SAMPLES = [
    JSON,
    Sample(Type(Kind.INTEGER, 1), Code.TINY, b"", b"\xff", b"-1"),
    Sample(Type(Kind.INTEGER, 3, unsigned=True), Code.INT24, b"", b"\xff\0\0", b"255"),
    Sample(Type(Kind.INTEGER, 8), Code.LONGLONG, b"", bytes(7) + b"\x80", b"-9223372036854775808"),
    Sample(Type(Kind.INTEGER, 8, unsigned=True), Code.LONGLONG, b"", b"\xff" * 8, b"18446744073709551615"),
    Sample(Type(Kind.DECIMAL, 4, 2), Code.DECIMAL, b"\4\2", b"\x7b\xcd", b"-4.50"),
    Sample(Type(Kind.DECIMAL, 65, 30), Code.DECIMAL, b"\x41\x1e", b"\x80" + b"\1" * 29, b"9" * 35 + b"." + b"9" * 30),
    Sample(Type(Kind.FLOAT), Code.FLOAT, b"\4", struct.pack("<f", 0.1), b"0.10000000149011612"),
    Sample(Type(Kind.DOUBLE), Code.DOUBLE, b"\x08", struct.pack("<d", -1.5e-20), b"-1.5e-20"),
    Sample(Type(Kind.BIT, 9), Code.BIT, b"\1\1", b"\1\1", b"\1\1"),
    Sample(Type(Kind.YEAR), Code.YEAR, b"", b"\x78", b"2020"),
    Sample(Type(Kind.DATE), Code.DATE, b"", (2020 << 9 | 2 << 5 | 30).to_bytes(3, "little"), b"2020-02-30"),
    Sample(Type(Kind.DATETIME, scale=3), Code.DATETIME, b"\3", _PACKED_MOMENT + b"\0\x0a", b"2020-02-03 04:00:00.001"),
    Sample(Type(Kind.TIMESTAMP, scale=6), Code.TIMESTAMP, b"\6", bytes(7), b"0000-00-00 00:00:00.000000"),
    Sample(Type(Kind.TIME, scale=2), Code.TIME, b"\2", b"\x7f\xef\x7c\xd8", b"-01:02:03.40"),
    Sample(Type(Kind.DATETIME), Code.OLD_DATETIME, b"", struct.pack("<Q", 20200203040506), b"2020-02-03 04:05:06"),
    Sample(Type(Kind.TIMESTAMP), Code.OLD_TIMESTAMP, b"", b"\1\0\0\0", b"1970-01-01 00:00:01"),
    Sample(Type(Kind.TIME), Code.OLD_TIME, b"", (10203).to_bytes(3, "little"), b"01:02:03"),
    Sample(Type(Kind.CHAR, 5, charset="utf8mb4"), Code.STRING, b"\xfe\x14", b"\2a ", b"a"),
    Sample(Type(Kind.BINARY, 4), Code.STRING, b"\xfe\4", b"\1a", b"a\0\0\0"),
    Sample(Type(Kind.ENUM, **_LABELS), Code.STRING, b"\xf7\1", b"\3", b"3"),
    Sample(Type(Kind.SET, **_LABELS), Code.STRING, b"\xf8\1", b"\5", b"5"),
    _blob(_LONGBLOB, Code.BLOB, b"\0\xff"),
    _blob(_LONGBLOB, Code.COMPRESSED_BLOB, deflated(b"a" * 99)),
    _blob(Type(Kind.GEOMETRY), Code.GEOMETRY, struct.pack("<IBIdd", 0, 1, 1, 2, 3)),
    _blob(Type(Kind.VECTOR, 2), Code.VECTOR, struct.pack("<ff", 1, 2)),
    *(_varchar(name, encoding) for name, (encoding, _) in _MAPPED.items()),
    *(_varchar(name, encoding) for name, encoding in [("utf8mb4", "utf-8"), ("utf32", "utf-32-be")]),
    *(_varchar(name, encoding) for name, encoding in [("utf16", "utf-16-be"), ("utf16le", "utf-16-le")]),
    *(_varchar(name, encoding, "a仓") for name, encoding in [("utf8mb3", "utf-8"), ("ucs2", "utf-16-be")]),
]


class SourceTable:
    def __init__(self, id: int, samples: Sequence[Sample], key: tuple[int, ...]) -> None:
        self.id, self.name, self.samples = id, f"t{id}", samples
        columns = tuple(Column(number, f"c{number}", sample.type) for number, sample in enumerate(samples, 1))
        table = Table(TableName("s", self.name), columns, key)
        self.codec = TableCodec(Definition(id, 1, table), _CHARSETS, referenced=[2] if id % 2 else [])

    def bitmap(self, bits: int = -1) -> bytes:
        """Return a bit for each column, by default all set."""
        count = len(self.samples)
        return (bits % 2**count).to_bytes((count + 7) // 8, "little")

    def mapped(self) -> bytes:
        """Return the columns of the table's TABLE_MAP event."""
        codes = bytes(sample.code for sample in self.samples)
        return counted(codes) + counted(b"".join(sample.metadata for sample in self.samples)) + self.bitmap()

    def image(self) -> bytes:
        return self.bitmap(0) + b"".join(sample.stored for sample in self.samples)


_SHAPES = [*(([KEY, sample], (1,)) for sample in SAMPLES), ([KEY, *SAMPLES], (7, 1)), ([KEY, *SAMPLES], ())]
TABLES = [SourceTable(id, *shape) for id, shape in enumerate(_SHAPES, 1)]
CODECS = {table.id: table.codec for table in TABLES}
BY_NAME = {table.name: table.codec for table in TABLES}
check_events = Checker(CODECS)
