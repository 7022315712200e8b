"""The kernel that gives verify its rows, against the plain Python that defines their values."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from tailrace.compare.values import plain
from tailrace.errors import Corrupt
from tailrace.model.table import Column, Definition, Kind, Table, TableName, Type
from tailrace.wire.events import Op
from tailrace.wire.values import RawText, decode, encode
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.comparable import ComparableRows
from tailrace_capture.kernel.events import Change, Events
from tailrace_capture.rules.shaped_rows import ID, NOWHERE
from tailrace_capture.sources.feed.values.row_encoder import UNICODE

TEXT = Type(Kind.VARCHAR, 9, charset="utf8mb4")


def one_row(type, value, *, deleted=False):
    table = Table(TableName("s", "t"), (Column(1, "c", type),))
    events, row = Events(), [encode(table.columns, [value])]
    change = Change(ID, Op.DELETE, row, None, NOWHERE) if deleted else Change(ID, Op.COPY, None, row, NOWHERE)
    events.append(TableCodec(Definition(ID, 1, table), UNICODE), change)
    return table, events


@pytest.mark.parametrize(
    ("type", "value", "text"),
    [
        (TEXT, None, "N"),
        (TEXT, "é,", "3:é,"),
        (TEXT, RawText(b"\xff", None), "?"),
        (Type(Kind.INTEGER, 8), -(2**63), str(-(2**63))),
        (Type(Kind.INTEGER, 8, unsigned=True), 2**64 - 1, str(2**64 - 1)),
        (Type(Kind.DECIMAL, 65, 30), Decimal("-" + "9" * 35 + "." + "9" * 30), "-" + "9" * 35 + "." + "9" * 30),
        (Type(Kind.DECIMAL, 5, 2), Decimal("100"), "100.00"),
        (Type(Kind.DECIMAL, 5, 2), Decimal("0.10"), "0.10"),
        (Type(Kind.DOUBLE), -0.0, "-0"),
        (Type(Kind.FLOAT), 0.1, "0.10000000149011612"),
        (Type(Kind.BIT, 10), 5, "0000000101"),
        (Type(Kind.BOOLEAN), True, "1"),
        (Type(Kind.NUMBER), Decimal("1.50"), "1.50"),
        (Type(Kind.DATE), date(1, 1, 10), "0001-01-10"),
        (Type(Kind.DATETIME), datetime(9999, 12, 31, 23, 59, 50), "9999-12-31 23:59:50"),
        (Type(Kind.DATETIME, scale=2), "0000-00-00 00:00:00.00", "0000-00-00 00:00:00"),
        (Type(Kind.TIMESTAMP, scale=6), datetime(1969, 1, 1, 0, 0, 0, 10, UTC), "1969-01-01 00:00:00.00001+00"),
        (Type(Kind.TIME, scale=1), timedelta(seconds=-0.5), "-00:00:00.5"),
        (Type(Kind.BLOB, 9), b"", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
    ],
)
def test_a_value_and_its_text(type, value, text):
    table, events = one_row(type, value)
    column, rows = table.columns[0], ComparableRows(table)
    assert repr(rows.values(events)) == repr([(plain(column, decode(column, encode([column], [value]))),)])
    assert rows.texts(events) == [text.encode()]


def test_other_events_are_refused():
    table, deletion = one_row(TEXT, "a", deleted=True)
    for events in (deletion, one_row(Type(Kind.INTEGER, 4), 50)[1]):
        with pytest.raises(Corrupt):
            ComparableRows(table).texts(events)
