"""The MySQL writer in a stand-in for TiDB."""

import struct
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from support.benches import MySQLBench
from support.encoding import insert
from support.tables import BIGINT, INT, VARCHAR, index, table_of, text
from support.tidb import TiDB
from tailrace.errors import Blocked, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace.model.table import Column, Kind, Type
from tailrace_writers.api.abilities import TwoPhase
from tailrace_writers.api.table_comment import Stamp

TABLE = table_of({"id": INT, "a": VARCHAR, "b": VARCHAR}, (1,), index("ab", 2, 3))
STAMP = Stamp("p/t", "abc", 1, 1, 7)


@pytest.fixture
def start(target_server):
    with ExitStack() as stack:

        def start(version="8.5.0"):
            server = stack.enter_context(closing(TiDB(target_server, version)))
            return stack.enter_context(closing(MySQLBench(server)))

        yield start


@pytest.fixture
def tidb(start):
    bench = start()
    bench.create(TABLE, [(1, "a", "b")])
    return bench


@pytest.mark.parametrize("version", ["6.5.12", "8.5.0"])
def test_it_gets_only_types_and_indexes_that_it_has(start, version):
    columns = {
        "id": VARCHAR,
        "latin": text(collation="latin1_swedish_ci"),
        "wide": text(collation="utf16_general_ci"),
        "at": Column(4, "", Type(Kind.GEOMETRY, subtype="point"), nullable=False),
        "note": Column(5, "", text(Kind.TEXT, 65535), default="none", invisible=True),
    }
    table = table_of(columns, (1,), index("words", 5, kind="fulltext"), index("place", 4, kind="spatial"))
    rows = [(key, "é€", "😀", struct.pack("<IBIdd", 0, 1, 1, 1.5, 2), "x") for key in ("k", "k ")]
    (bench := start(version)).create(table, rows)
    bench.holds(table, rows)
    assert bench.indexes() == {"PRIMARY"} and not bench.server.refused


def test_an_old_one_is_refused(start):
    with pytest.raises(TailraceError, match=r"older than TiDB 6\.5"):
        start("5.4.3")


def test_an_alter_is_taken_apart(tidb):
    columns = {"x": Column(4, "", INT, fill="5"), "y": Column(5, "", INT), "id": Column(1, "", BIGINT, nullable=False)}
    new = table_of(columns | {"c": Column(2, "", text(size=99))}, (1,), index("ab", 2), index("xy", 4, 5))
    tidb.target.tables.alter(tidb.name, TABLE, new, str(STAMP))
    tidb.holds(new, [(5, None, 1, "a")])
    assert tidb.indexes() == {"PRIMARY", "ab", "xy"} and tidb.target.stamp(tidb.name) == str(STAMP)
    assert not tidb.server.refused


@pytest.mark.parametrize(
    "new",
    [
        table_of({"id": INT, "a": VARCHAR, "b": VARCHAR}, (1, 2)),
        table_of({"id": INT, "b": VARCHAR, "a": VARCHAR}),
        table_of({"id": VARCHAR, "a": VARCHAR, "b": VARCHAR}),
        table_of({"id": INT, "a": VARCHAR, "b": VARCHAR, "c": Column(4, "", text(Kind.TEXT, 255), fill="x")}),
    ],
    ids=["key", "traded names", "key's type", "text default"],
)
def test_what_it_cannot_alter_is_copied_again_unless_adopted(tidb, new):
    with pytest.raises(Refused):
        tidb.target.tables.alter(tidb.name, TABLE, new, str(replace(STAMP, adopted=True)), adopted=True)
    assert tidb.target.stamp(tidb.name) == "first"
    with pytest.raises(Missing):
        tidb.target.tables.alter(tidb.name, TABLE, new, str(STAMP))
    assert Stamp.parse(tidb.target.stamp(tidb.name)) == replace(STAMP, pipeline="unfinished")
    tidb.holds(TABLE, [(1, "a", "b")])


def test_passing_faults_are_retried(tidb):
    for code in (1213, 8002, 8005, 8022, 8027, 8028, 8176, 8229, 8252, *range(9001, 9012)):
        tidb.server.faults.append(("INSERT", code))
        with pytest.raises(Unavailable, match=str(code)):
            tidb.write(TABLE, [insert(TABLE, (2, "", ""))])


@pytest.mark.parametrize(
    ("statement", "code", "error"),
    [("INSERT", 8004, Blocked), ("INSERT", 8175, Blocked), ("COMMIT", 8004, Unavailable)],
)
def test_an_oversized_transaction_halves_the_next(tidb, statement, code, error):
    before = tidb.target.writer.most_bytes()
    tidb.server.faults.append((statement, code))
    with pytest.raises(error, match="tidb_mem_quota_query"):
        tidb.write(TABLE, [insert(TABLE, (2, "", ""))])
    assert tidb.open().writer.most_bytes() == before // 2 > 0


@pytest.mark.slow
def test_a_duplicate_is_recognised_though_its_message_is_not_text(tidb):
    tidb.server.faults.append(("INSERT", 1062))
    tidb.write(TABLE, [insert(TABLE, (1, "c", "d"))])
    tidb.holds(TABLE, [(1, "c", "d")])
    assert tidb.server.refused == [1062]


def test_an_oversized_row_is_refused_as_a_row(start):
    (bench := start()).create(table := table_of({"id": INT, "v": Type(Kind.BLOB, 2**24 - 1)}))
    with pytest.raises(RefusedRow, match="txn-entry-size-limit"):
        bench.write(table, [insert(table, (1, b"." * (7 << 20)))])


def test_it_needs_no_xa_and_kills_no_session(tidb):
    tidb.target.label("badge")
    tidb.open().writer.end_session("badge")
    assert tidb.target.need(TwoPhase).in_doubt() == [] and tidb.target.problems([replace(TABLE, name=tidb.name)]) == []
    assert "no XA" in tidb.target.need(TwoPhase).two_phase_problems(2)[0].cause
    with pytest.raises(TailraceError, match="no XA"):
        tidb.target.begin(two_phase=True)
    assert not tidb.server.refused
