"""The parts of the `kafka://` target that need no broker."""

import tracemalloc
from io import BytesIO
from math import isnan

import fastavro
import pytest
from pydantic import ValidationError

from tailrace_writers.api import Column, Kind, Refused, Table, TableName, Type
from tailrace_writers.targets.kafka.avro_schemas import adjustment, avro_schema, without_logical_types
from tailrace_writers.targets.kafka.gone_keys import gone_keys
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.values.rows import RowFormat


def struct(*columns, engine="innodb"):
    table = Table(TableName("s", "t"), columns, engine=engine)
    return RowFormat(table, DebeziumOptions()).struct("a-b.s.t.Value", columns, defaults=True)


def test_a_key_is_gone_unless_one_of_its_spellings_is_fresh():
    old = [(key, True, False) for key in (b"a1", b"b1", b"c1", b"c2", b"d1", b"e1", b"?")]
    later = [(b"a2", True, True), (b"d1", False, False), (b"e2", True, True), (b"e2", False, True)]
    batches = gone_keys(old + later, lambda key: key[:1] if key != b"?" else None, 3)
    assert list(batches) == [[b"b1", b"c1", b"c2"], [b"e1"]]


def test_keys_are_not_held_in_python():
    tracemalloc.start()
    try:
        history = ((b"%100d" % number, True, number % 2 == 0) for number in range(40_000))
        assert sum(map(len, gone_keys(history, bytes, 100))) == 20_000
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_only_a_column_that_cannot_be_null_has_its_default():
    schema = struct(
        Column(1, "nullable", Type(Kind.INTEGER, 4), default="7"),
        Column(2, "required", Type(Kind.INTEGER, 4), nullable=False, default="7"),
        Column(3, "zero", Type(Kind.DATE), nullable=False, default="0000-00-00"),
        Column(4, "huge", Type(Kind.INTEGER, 8, unsigned=True), nullable=False, default=str(2**64 - 1)),
    )
    assert [field.get("default") for field in schema["fields"]] == [None, 7, None, None]


def test_avro_takes_postgresqls_values_and_names():
    natives = {"1 x": "real[]", "n": "numeric", "m": "numeric[]", "p": "point"}
    columns = (Column(id, name, Type(Kind.TEXT, native=natives[name])) for id, name in enumerate(natives))
    schema, number = struct(*columns, engine="postgresql"), {"scale": 1, "value": b"\x0f"}
    parsed, out = fastavro.parse_schema(without_logical_types(avro_schema(schema))), BytesIO()
    row = {"1 x": ["NaN", None, 0.5], "n": number, "m": [number], "p": None}
    fastavro.schemaless_writer(out, parsed, adjustment(schema)(row))
    read = fastavro.schemaless_reader(BytesIO(out.getvalue()), parsed)
    assert isnan(read["_1_x"].pop(0)) and read == {"_1_x": [None, 0.5], "n": number, "m": [number], "p": None}


def test_two_columns_never_share_a_name_in_avro():
    with pytest.raises(Refused, match="a_b"):
        avro_schema(struct(*(Column(id, name, Type(Kind.YEAR)) for id, name in enumerate(("a-b", "a b")))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"format": "avro"}, "needs schema_registry"),
        ({"flat_deletes": "rewrite"}, "needs flat"),
        ({"topics": {"*.*": "{db}"}}, "{schema}"),
    ],
)
def test_options_that_cannot_work(options, cause):
    with pytest.raises(ValidationError, match=cause):
        DebeziumOptions(**options)
