"""Rows as Arrow, compared with the same rows as Python objects."""

from contextlib import suppress
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.encoding import batch_of, delete, event, insert
from support.tables import EVERY_TYPE, INT, VARCHAR, table_of, values_of
from tailrace.errors import Corrupt, RefusedRow
from tailrace.model.table import Kind, Type
from tailrace.wire.events import Op
from tailrace_writers.api import RawText, Rows, irregular_for
from tailrace_writers.api.arrow import python_rows

EVERY = table_of({"id": INT, **EVERY_TYPE})
VALUES = st.tuples(*(st.none() | values_of(type) for type in EVERY_TYPE.values()))
quick = settings(derandomize=True, max_examples=40, deadline=None)


def upserts(table, *rows):
    return Rows(batch_of(table, [insert(table, row) for row in rows]), removed=False, present=True)


@quick
@given(st.lists(VALUES, max_size=10))
def test_every_type_comes_back_as_it_was(values):
    rows = [(id, *row) for id, row in enumerate(values)]
    found = upserts(EVERY, *rows).arrow()
    assert python_rows(EVERY, found) == rows
    assert [tuple(row.values()) for row in found.to_pylist()] == rows


def test_keys_come_in_the_keys_order_with_their_seqs():
    table = table_of({"a": INT, "b": VARCHAR, "c": INT, "d": Type(Kind.DATE)}, (3, 2))
    events = [
        event(table, Op.DELETE, (1, "x", 7, "0000-00-00"), seq=2**40),
        event(table, Op.INSERT, None, (2, "y", 8, None), seq=2**40 + 1),
    ]
    deletes = Rows(batch_of(table, events), removed=True, present=False)
    assert deletes.arrow_keys().to_pylist() == [{"c": 7, "b": "x"}]
    assert deletes.arrow_seqs().to_pylist() == deletes.seqs == [2**40]


def test_a_row_without_a_key_comes_as_often_as_it_changed():
    table = table_of({"a": INT}, ())
    batch = batch_of(table, [insert(table, (1,))] * 3 + [delete(table, (2,))] * 2)
    assert Rows(batch, removed=False, present=True).arrow()["a"].to_pylist() == [1, 1, 1]
    assert Rows(batch, removed=True, present=False).arrow_keys()["a"].to_pylist() == [2, 2]


def test_a_zero_date_is_refused_or_replaced_and_python_is_asked_once():
    table = table_of({"id": INT, "day": Type(Kind.DATE)})
    rows = upserts(table, (0, date(2020, 1, 1)), *((id, "0000-00-00") for id in range(1, 20)))
    with pytest.raises(RefusedRow, match="day holds a zero or impossible date"):
        rows.arrow()
    assert rows.arrow(irregular_for("null"))["day"].to_pylist() == [date(2020, 1, 1)] + [None] * 19
    asked = []
    assert rows.arrow(lambda _, value: asked.append(value) or date.min)["day"][19].as_py() == date.min
    assert asked == ["0000-00-00"]


def test_text_with_two_codes_is_refused_only_in_a_key():
    twin = RawText(b"\xed\x40", "纊")
    assert upserts(table_of({"id": INT, "t": VARCHAR}), (1, twin)).arrow()["t"] == pa.chunked_array([["纊"]])
    with pytest.raises(RefusedRow, match="two rows could become one"):
        upserts(table_of({"t": VARCHAR}), (twin,)).arrow()


def test_a_decimals_nan_is_refused():
    table = table_of({"id": INT, "n": Type(Kind.DECIMAL, 5, 2, native="numeric(5,2)")})
    with pytest.raises(RefusedRow, match="n holds NaN"):
        upserts(table, (1, RawText(b"NaN", None))).arrow()


@pytest.mark.parametrize(("unsigned", "number"), [(False, 128), (False, -129), (True, 256), (True, -1)])
def test_a_number_beyond_its_type_never_wraps(unsigned, number):
    with pytest.raises(Corrupt):
        upserts(table_of({"id": INT, "n": Type(Kind.INTEGER, 1, unsigned=unsigned)}), (1, number)).arrow()


@quick
@given(VALUES, st.randoms(use_true_random=False))
def test_a_damaged_event_gives_an_error_or_a_valid_table(values, random):
    for _ in range(50):
        damaged = bytearray(insert(EVERY, (1, *values)))
        damaged[random.randrange(len(damaged))] = random.randrange(256)
        with suppress(Corrupt, RefusedRow):
            rows = Rows(batch_of(EVERY, [bytes(damaged)]), removed=True, present=True)
            assert len(rows.arrow()) == len(rows)
