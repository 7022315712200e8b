"""A small table for each of PostgreSQL's types that the kernel parses, and two with them all."""

from collections.abc import Sequence

from fuzz.decoded import Checker
from tailrace.model.table import POSTGRESQL_ENGINE, Column, Definition, Table, TableName
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.sources.postgresql.catalog.reading import CHARSETS
from tailrace_capture.sources.postgresql.catalog.types import type_of

Sample = tuple[str, bytes]  # a type, and a value as the server prints it

KEY = "integer", b"1"
SAMPLES = [
    ("text", "a\t\\仓\n".encode()),
    ("character varying(9)", b""),
    ("smallint", b"-32768"),
    ("bigint", b"-9223372036854775808"),
    ("oid", b"4294967295"),
    ("boolean", b"t"),
    ("real", b"1.1754944e-38"),
    ("double precision", b"-Infinity"),
    ("numeric", b"1.500"),
    ("numeric(4,2)", b"NaN"),
    ("numeric(65,30)", b"-" + b"9" * 35 + b"." + b"9" * 30),
    ("money", b"-$1,234.50"),
    ("bytea", b"\\x00ff5c"),
    ("uuid", b"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    ("date", b"2020-02-29"),
    ("date", b"0044-03-15 BC"),
    ("time without time zone", b"24:00:00"),
    ("timestamp(3) without time zone", b"9999-12-31 23:59:59.999"),
    ("timestamp without time zone", b"-infinity"),
    ("timestamp with time zone", b"2020-02-03 04:05:06.000007+00"),
    ("timestamp with time zone", b"10000-01-01 00:00:00+00"),
]
VALUE_WORDS = [b"NaN", b"infinity", b" BC", b"+00", b"\\x", b"9" * 20, b"0" * 20, b"e308", b"e-324", b"-", b"$"]


def _codec(id: int, samples: Sequence[Sample], key: tuple[int, ...]) -> TableCodec:
    columns = tuple(Column(number, f"c{number}", type_of(name)) for number, (name, _) in enumerate(samples, 1))
    table = Table(TableName("s", f"t{id}"), columns, key, engine=POSTGRESQL_ENGINE)
    return TableCodec(Definition(id, 1, table), CHARSETS)


_SHAPES = [*(([KEY, sample], (1,)) for sample in SAMPLES), ([KEY, *SAMPLES], (2, 1)), ([KEY, *SAMPLES], ())]
CODECS = {id: _codec(id, *shape) for id, shape in enumerate(_SHAPES, 1)}
ROWS = {id: [printed for _, printed in samples] for id, (samples, _) in enumerate(_SHAPES, 1)}
check_events = Checker(CODECS)
