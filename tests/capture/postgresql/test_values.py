"""COPY and the stream must give the same bytes for a value, and those must decode to the value that the server has."""

from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from capture.postgresql.literals import LITERALS, USER_TYPES
from support.postgresql import Scratch
from tailrace.model.table import Definition
from tailrace.net.urls import Address
from tailrace.wire import values
from tailrace_capture.copying.reader import Query
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.sources.postgresql.catalog.definition import table_of
from tailrace_capture.sources.postgresql.catalog.reading import CHARSETS, describe
from tailrace_capture.sources.postgresql.client.connection import Connection
from tailrace_capture.sources.postgresql.client.reader import PostgreSQLReader
from tailrace_capture.sources.postgresql.client.visibility import Visibility
from tailrace_capture.sources.postgresql.kernel import signals
from tailrace_capture.sources.postgresql.kernel.rows import Binding
from tailrace_capture.sources.postgresql.setup import slot
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.wal.stream import Stream

SEED, ROWS = 1, 200
# A reader that did not pin its own settings would print values by these.
UNHELPFUL = {"datestyle": "German", "timezone": "'Asia/Kathmandu'", "extra_float_digits": -3, "bytea_output": "escape"}


@pytest.fixture
def source(postgres_source_server):
    with closing((database := Scratch(postgres_source_server)).connection):
        database.run(*(f"ALTER DATABASE {database.name} SET {name} = {value}" for name, value in UNHELPFUL.items()))
        columns = ", ".join(f"c{number} {type}" for number, type in enumerate(LITERALS))
        database.run(*USER_TYPES, f"CREATE TABLE t (id int PRIMARY KEY, {columns})")
        yield database
        database.drop_slots()


def test_every_type_that_a_user_would_store_has_generated_values(source):
    """The server's statistics and parse trees accept no input, and the other `reg` types print as regclass does."""
    missing = source.run("""
        SELECT typname FROM pg_type t WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
            AND typname !~ '^(_|reg|gtsvector|pg_(node_tree|ndistinct|dependencies|mcv_list|brin_))'
            AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 AND atttypid = t.oid)
        """)
    assert missing == []


def test_a_copy_and_the_stream_give_the_same_bytes_which_decode_to_the_servers_value(source):
    names = Names.of(source.name)
    source.run(f"CREATE PUBLICATION {names.inserts} FOR TABLE t", f"CREATE PUBLICATION {names.changes}")
    with closing(Connection(Address.parse(source.url))) as connection:
        start = slot.create(connection, names)
        _insert_rows(source)
        [description] = describe(connection, names, [source.value("SELECT 't'::regclass::oid")]).values()
        codec = TableCodec(Definition(1, 1, table_of(description, source.name)), CHARSETS)
        with closing(Stream(connection, names, "test", start.offset, "")) as stream:
            streamed, query = _streamed(stream, codec, connection.fence()), Query(codec, stream.source_here())
        reader = PostgreSQLReader(connection, lambda _: description, Visibility())
        copied = query.by_key(query.read(reader).events)

    assert len(streamed) == len(copied) == ROWS
    for place, (type, column) in enumerate(zip(LITERALS, codec.definition.table.columns[1:], strict=True), 1):
        cells = [row[place] for row in streamed]
        assert cells == [copied[codec.key(row)][place] for row in streamed], type
        decoded = [values.decode(column, cell) for cell in cells]
        assert _printed(source, type, map(_literal, decoded)) == _column(source, column.name), type


def _insert_rows(source):
    chance = Random(SEED)
    with source.connection.cursor().copy("COPY t FROM STDIN") as copy:
        for id in range(ROWS):
            copy.write_row([id, *(None if chance.random() < 0.1 else str(make(chance)) for make in LITERALS.values())])


def _streamed(stream, codec, end):
    while not stream.position.reached(end):
        signal = stream.advance()
        assert not isinstance(signal, signals.Misfit)
        if isinstance(signal, signals.Unbound):
            stream.decoder.bind(signal.oid, Binding(codec, range(len(LITERALS) + 1), {0}, {0}))
        elif signal is None:
            stream.receive(0.05)
    return [change.after for change in stream.decoder.take_committed().changes({1: codec})]


def _literal(value):
    match value:
        case None:
            return None
        case bytes():
            return f"\\x{value.hex()}"
        case timedelta():
            return values.time_text(value)
        case Decimal():
            return f"{value:f}"
    return str(value)


def _printed(source, type, literals):
    """Return how the server prints each literal, once it has read it as a value of that type."""
    unsized = {"bit(9)": "varbit"}.get(type, "bpchar" if type.startswith("character(") else type.partition("(")[0])
    sql = f"SELECT value::{unsized} FROM unnest(%s::text[]) WITH ORDINALITY u (value, place) ORDER BY place"
    return _texts(source.connection.execute(sql, [list(literals)]))


def _column(source, name):
    return _texts(source.connection.execute(f"SELECT {name} FROM t ORDER BY id"))


def _texts(cursor):
    return [cursor.pgresult.get_value(row, 0) for row in range(cursor.pgresult.ntuples)]
