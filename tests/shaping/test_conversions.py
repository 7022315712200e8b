"""`types` and `add_columns`: a value is converted exactly, or it is refused."""

import ipaddress
import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.encoding import event, frame
from support.tables import BIGINT, EVERY_TYPE, INT, table_of, text
from tailrace.config.rules import TargetRule
from tailrace.errors import Refused, loggable
from tailrace.model.table import Column, Kind, Type
from tailrace.model.type_names import TEXT, parse_type
from tailrace.shaping import Shape
from tailrace.shaping.retyping import UNFIT, AdaptedRule, Retyping, StoredAs, UnfitValue
from tailrace.wire.envelope import decoder
from tailrace.wire.events import Op
from tailrace.wire.values import decode_event

HEX = "0123456789abcdef0123456789abcdef"
DASHED = str(UUID(HEX))
NOON = datetime(2026, 1, 2, 12)
INTERVAL = replace(TEXT, native="interval")
SET = text(Kind.SET, 0, labels=("a", "b", "c"))
quick = settings(max_examples=300, derandomize=True, deadline=None)


def retyping(old, new, in_key=False):
    old, new = (parse_type(each) if isinstance(each, str) else each for each in (old, new))
    return Retyping(Column(1, "c", old), new, required=False, in_key=in_key, adopted=False)


def shape_of(table, **rule):
    return Shape(table, (AdaptedRule if "stored_as" in rule else TargetRule)(**rule), {}.__getitem__)


def shaped(shape, row):
    payload = shape.payload(frame([event(shape.source, Op.INSERT, None, row)]))
    return tuple(decode_event(shape.table, decoder(payload).read_bytes())[1].values())


@pytest.mark.parametrize(
    ("old", "new", "value", "converted"),
    [
        ("tinyint", "boolean", 1, True),
        ("tinyint", "boolean", 0, False),
        ("tinyint", "boolean", 2, UNFIT),
        ("tinyint", "boolean", -1, UNFIT),
        (Type(Kind.BIT, 1), "boolean", 1, True),
        ("integer unsigned", "integer", 2**31 - 1, 2**31 - 1),
        ("integer unsigned", "integer", 2**31, UNFIT),
        ("bigint unsigned", "bigint", 2**63 - 1, 2**63 - 1),
        ("bigint unsigned", "bigint", 2**63, UNFIT),
        ("bigint", "bigint unsigned", -1, UNFIT),
        ("numeric(20,0)", "bigint unsigned", Decimal(2**64 - 1), 2**64 - 1),
        ("numeric(6,3)", "numeric(4,1)", Decimal("-1.500"), Decimal("-1.5")),
        ("numeric(6,3)", "numeric(4,1)", Decimal("1.550"), UNFIT),
        ("numeric", "numeric(4,2)", Decimal("1.5"), Decimal("1.50")),
        ("numeric", "numeric(4,2)", Decimal("NaN"), UNFIT),
        ("smallint", Type(Kind.YEAR), 1900, UNFIT),
        ("varchar(9)", "integer", "-12", -12),
        ("varchar(9)", "integer", "007", UNFIT),
        ("varchar(9)", "integer", " 7", UNFIT),
        ("integer", "text", -12, "-12"),
        ("double", "real", 0.5, 0.5),
        ("double", "real", 0.1, UNFIT),
        ("bigint", "interval", -90_061_000_001, -timedelta(days=1, seconds=3661, microseconds=1)),
        (INTERVAL, "bigint", "-1 days +02:00:00.5", -79_199_500_000),
        (INTERVAL, "bigint", "3 days", 259_200_000_000),
        (INTERVAL, "bigint", "1 mon", UNFIT),
        (INTERVAL, "bigint", "1 year 00:00:01", UNFIT),
        (INTERVAL, "bigint", "infinity", UNFIT),
        (INTERVAL, "bigint", "106751990 days 2562047787:00:00", UNFIT),
        ("interval", "time", timedelta(hours=24), timedelta(hours=24)),
        ("interval", "time", timedelta(seconds=-1), UNFIT),
        ("interval", "time(0)", timedelta(milliseconds=1), UNFIT),
        ("timestamp", "timestamptz", NOON, NOON.replace(tzinfo=UTC)),
        ("timestamp", "timestamptz(3)", NOON.replace(microsecond=1), UNFIT),
        ("timestamptz", Type(Kind.TIMESTAMP, scale=6), datetime(2039, 1, 1, tzinfo=UTC), UNFIT),
        ("timestamp", "date", NOON, UNFIT),
        ("date", "timestamp", date(1969, 1, 2), datetime(1969, 1, 2)),
        ("char(32)", "uuid", HEX, DASHED),
        ("char(36)", "uuid", DASHED, DASHED),
        ("binary(16)", "uuid", UUID(HEX).bytes, DASHED),
        ("char(32)", "uuid", HEX[1:], UNFIT),
        ("char(32)", "uuid", "", UNFIT),
        ("text", "inet", "10.0.0.1/8", "10.0.0.1/8"),
        ("text", "inet", "10.0.0.256", UNFIT),
        ("text", "varchar(2)", "待待", "待待"),
        ("text", "varchar(2)", "ab ", UNFIT),
        ("text", "char(3)", "a ", UNFIT),
        ("text", text(size=9, collation="utf8mb3_bin"), "😀", UNFIT),
        ("char(3)", replace(TEXT, kind=Kind.VARCHAR, size=3, native="character(3)"), "é", "é  "),
        ("text", "enum('a','it''s')", "it's", "it's"),
        ("text", "enum('a','b')", "A", UNFIT),
        ("text", SET, "a,c", "a,c"),
        ("text", SET, "c,a", UNFIT),
        ("bytea", "binary(2)", b"a", UNFIT),
    ],
)
def test_a_value_is_converted_exactly_and_comes_back(old, new, value, converted):
    conversion = retyping(old, new)
    assert repr(conversion.forward(value)) == repr(converted)
    assert conversion.forward(None) is None
    if converted is not UNFIT and old is not INTERVAL:
        assert conversion.back(converted) == value


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("char(36)", "uuid", HEX),
        ("char(32)", "uuid", HEX.upper()),
        ("text", "inet", "::0001"),
        ("text", "inet", "1.1.1.1/32"),
        ("text", "numeric(4,2)", "1.0"),
    ],
)
def test_a_key_has_one_spelling_so_that_two_rows_never_become_one(old, new, value):
    assert retyping(old, new).forward(value) is not UNFIT
    assert retyping(old, new, in_key=True).forward(value) is UNFIT


@quick
@given(st.ip_addresses(v=6))
def test_an_address_keeps_its_value(address):
    assert ipaddress.ip_address(retyping("text", "inet").forward(address.exploded)) == address


@quick
@given(st.lists(st.sampled_from([*'{}[]:,"\\ 01-.eu', '"a"', "true", "null", "\n"]), max_size=9).map("".join))
def test_text_becomes_json_only_if_it_is_json(text):
    try:
        json.loads(text)
    except ValueError:
        assert retyping("text", "json").forward(text) is UNFIT
    else:
        assert retyping("text", "json").forward(text) == text


@pytest.mark.parametrize("name", ["boolean", "integer", "numeric(9,2)", "numeric", "text", "uuid", "json", "time"])
def test_a_glob_converts_the_columns_that_it_can(name):
    table = table_of({"id": INT, **EVERY_TYPE})
    shape = shape_of(table, types={"*": name})
    assert shape.retyped
    assert len(shape.table.columns) == len(table.columns)
    assert all(each.forward(None) is None for each in shape.retyped.values())


def test_a_column_that_is_named_must_be_convertible():
    with pytest.raises(Refused, match=r"source.t.at is date, so it cannot become boolean"):
        shape_of(table_of({"id": INT, "at": Type(Kind.DATE)}), types={"at": "boolean"})
    with pytest.raises(Refused, match="bolean is not a type"):
        shape_of(table_of({"id": INT}), types={"id": "bolean"})


def test_a_refusal_names_the_column_both_types_and_the_key_but_not_the_value():
    shape = shape_of(table_of({"id": INT, "is_on": Type(Kind.INTEGER, 1)}), types={"is_*": "boolean"})
    assert shaped(shape, (17, 1)) == (17, True)
    with pytest.raises(UnfitValue) as refusal:
        shaped(shape, (17, 99))
    cause = "column is_on is tinyint in the source, and holds a value that does not fit the target's boolean"
    assert refusal.value.cause == f"{cause}, in the row with the key id=17"
    assert loggable(refusal.value.cause) == cause


def test_a_refusal_does_not_show_a_masked_key():
    shape = shape_of(table_of({"id": text(), "n": BIGINT}), types={"n": "smallint"}, mask={"id": "sha256"})
    with pytest.raises(UnfitValue, match=r"id=\(masked\)"):
        shaped(shape, ("secret", 2**20))


def test_conversions_follow_masks_and_reach_defaults():
    columns = {"id": INT, "n": Column(2, "", Type(Kind.DECIMAL, 9, 4), default="1.0000", fill="70000.0000")}
    shape = shape_of(table_of(columns), round={"n": 0}, types={"n": "smallint"})
    assert shaped(shape, (1, Decimal("2.5000"))) == (1, 3)
    assert (shape.table.column(2).default, shape.table.column(2).fill) == ("1", None)
    earlier = shape_of(table_of({"id": INT}), round={"n": 0}, types={"n": "smallint"})
    assert not shape.follows(earlier)  # the rows that were there have a value that does not fit


def test_an_adopted_table_computes_requires_and_types_its_own_columns():
    stored = {"total": StoredAs(None), "n": StoredAs(INT, required=True), "since": StoredAs(parse_type("timestamptz"))}
    values = {"since": "2026-01-02 13:00+01:00", "shop": 7, "open": True}
    shape = shape_of(table_of({"id": INT, "total": INT, "n": INT}), stored_as=stored, add_columns=values)
    assert shaped(shape, (1, 2, 3)) == (1, 3, NOON.replace(tzinfo=UTC), 7, True)
    assert not shape.hidden
    with pytest.raises(UnfitValue, match="holds NULL that does not fit the target's integer NOT NULL"):
        shaped(shape, (1, 2, None))
    with pytest.raises(Refused, match="does not fit smallint"):
        shape_of(table_of({"id": INT}), add_columns={"n": 2**20}, types={"n": "smallint"})
