"""What a real TiDB does unlike MySQL, without an error. These run in TAILRACE_TEST_TIDB, or else in the stand-in."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from decimal import Decimal

import pytest

from support.benches import MySQLBench
from support.encoding import delete, insert, update
from support.tables import INT, table_of, text
from support.tidb import REAL, RealTiDB, TiDB
from tailrace.errors import Refused, RefusedRow
from tailrace.model.table import Kind, TableName, Type
from tailrace_writers.targets.mysql import refill
from tailrace_writers.targets.mysql.adoption.fit import shortcomings
from tailrace_writers.targets.mysql.schema.json_columns import rounds
from tailrace_writers.targets.mysql.schema.misfits import misfits

DOCUMENTS = table_of({"id": INT, "j": Type(Kind.JSON)})
LONG = '{"n": -12345678901234567890.123456789}'
# Given to TiDB as JSON_ARRAY(4.50, JSON_UNQUOTE(...)), this would end the session.
SHORT = r'[4.50, 0.30000000000000004, "\ud83d\ude00 \"\\ 12345678901234567890.123"]'


@pytest.fixture
def bench(request):
    with ExitStack() as stack:
        server = REAL and RealTiDB(REAL)
        server = server or stack.enter_context(closing(TiDB(request.getfixturevalue("target_server"))))
        yield stack.enter_context(closing(MySQLBench(server)))


def parsed(document):
    return json.loads(document, parse_float=Decimal)


def documents(bench):
    return [parsed(document) for (document,) in bench.sql("SELECT CAST(j AS CHAR) FROM {t} ORDER BY id")]


def with_json_column(bench, table):
    bench.create(table)
    bench.sql("ALTER TABLE {t} DROP j")
    bench.sql("ALTER TABLE {t} ADD j JSON")


@pytest.mark.parametrize(
    ("number", "changed"),
    [
        *(
            (n, False)
            for n in ("4.50", "18446744073709551615", "-9223372036854775808", "1e300", "5e-324", "1" + "0" * 30)
        ),
        *((n, True) for n in ("18446744073709551617", "-9223372036854775809", "9007199254740993.0", "1e-400", "1e400")),
        ("0.1234567890123456789", True),
        ('"\\" 0.1234567890123456789"', False),
    ],
)
def test_which_numbers_a_double_changes(number, changed):
    assert rounds(f'["\\\\", {number}]'.encode()) is changed


@pytest.mark.slow
def test_json_keeps_every_digit(bench):
    bench.create(DOCUMENTS, [(1, LONG), (2, SHORT)])
    assert documents(bench) == [parsed(LONG), parsed(SHORT)]


@pytest.mark.slow
def test_an_existing_json_column_takes_only_what_it_keeps(bench):
    with_json_column(bench, DOCUMENTS)
    connection = bench.target.writer._connection
    assert shortcomings(connection, bench.name, DOCUMENTS) == misfits(connection, bench.name, DOCUMENTS) == []
    bench.write(DOCUMENTS, [insert(DOCUMENTS, (1, SHORT))])
    with pytest.raises(RefusedRow, match="column j holds a number with more digits"):
        bench.write(DOCUMENTS, [insert(DOCUMENTS, (2, r"""["\\'\\", 0.1234567890123456789]"""))])
    bench.create(DOCUMENTS, [(3, LONG), (4, SHORT)], shadow := bench.named("shadow"))
    with pytest.raises(Refused, match="more digits"):
        refill.refill(connection, bench.name, shadow, DOCUMENTS, None)
    assert documents(bench) == [parsed(SHORT)]
    bench.sql("UPDATE {s}.shadow SET j = '[7]' WHERE id = 3")
    refill.refill(connection, bench.name, shadow, DOCUMENTS, None)
    assert documents(bench) == [[7], parsed(SHORT)]


@pytest.mark.slow
@pytest.mark.parametrize("native", [False, True])
def test_a_row_without_a_key_is_found_by_its_document(bench, native):
    table, rows = table_of({"id": INT, "j": Type(Kind.JSON)}, ()), [(1, '{"b": 1, "aa": 4.50}'), (1, "[2]")]
    with_json_column(bench, table) if native else bench.create(table)
    bench.write(table, [insert(table, row) for row in rows])
    bench.write(table, [delete(table, rows[0])])
    assert documents(bench) == [[2]]


@pytest.mark.slow
@pytest.mark.parametrize("size", [56, 57, 64])
@pytest.mark.parametrize("key", [(1,), (2,)], ids=["value", "key"])
def test_a_wide_bit_keeps_the_order_of_its_bytes(bench, size, key):
    table, wide = table_of({"id": INT, "b": Type(Kind.BIT, size), "v": INT}, key), 0xFF << 48
    bench.create(table, [(1, wide, 0)])
    bench.write(table, [update(table, (1, wide, 0), (1, wide, 1))])
    assert bench.sql("SELECT HEX(b), v FROM {t}") == [("FF000000000000", 1)]


@pytest.mark.slow
def test_a_row_without_a_key_is_found_by_its_negative_zero(bench):
    bench.create(table := table_of({"f": Type(Kind.FLOAT), "d": Type(Kind.DOUBLE)}, ()), [(-0.0, -0.0), (1.0, 1.0)])
    bench.write(table, [delete(table, (-0.0, -0.0))])
    assert bench.sql("SELECT f, d FROM {t}") == [(1, 1)]


@pytest.mark.slow
def test_names_that_differ_only_in_case_clash(bench):
    tables = [replace(DOCUMENTS, name=bench.named(name)) for name in ("item", "Item", "other")]
    (problem,) = bench.target.problems(tables)
    assert "would have the same name" in problem.cause and bench.target.confuses_names


@pytest.mark.slow
def test_tables_of_many_schemas_are_each_found(bench):
    names = [TableName(f"{bench.name.schema}_{n % 7}", f"t{n}") for n in range(20)]
    for name in names:
        bench.target.tables.create(name, table_of({"id": INT}), str(name))
    found = bench.target.writer.incarnations(names)
    assert {name: each.comment for name, each in found.items()} == {name: str(name) for name in names}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Kind.ENUM, Kind.SET])
def test_a_backslash_in_a_label_is_no_misfit(bench, kind):
    labelled = replace(text(), kind=kind, size=0, labels=("back\\slash", "it's", "new\nline", "end\\"))
    bench.create(table := table_of({"id": INT, "e": labelled}))
    connection = bench.target.writer._connection
    assert misfits(connection, bench.name, table) == []
    assert misfits(connection, bench.name, table_of({"id": INT, "e": replace(labelled, labels=("other",))}))
