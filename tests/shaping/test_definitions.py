"""What rules make of a table's definition, and what they refuse."""

import re
from dataclasses import replace
from hashlib import sha256

import pytest

from support.tables import BIGINT, INT, VARCHAR, index, table_of, text
from tailrace.config.rules import TargetRule
from tailrace.errors import Refused
from tailrace.model.table import Column, ForeignKey, Kind, TableName, Type
from tailrace.shaping import ORIGIN_ID, Collation, Shape, needed_collations, parse_where, unknown_columns, with_key
from tailrace.shaping.collation import Run
from tailrace.shaping.definition import with_names

MONEY = Type(Kind.DECIMAL, 6, 3)
TABLE = replace(
    table_of(
        {
            "id": Column(1, "", INT, nullable=False, auto_increment=True),
            "Email": Column(2, "", text(size=200), default="none", fill=""),
            "amount": Column(3, "", MONEY, default="999.995", fill="-0.001"),
            "shop": INT,
            "day": Column(5, "", Type(Kind.DATE), nullable=False),
            "size": text(Kind.ENUM, 0, labels=("s", "m")),
            "doc": Type(Kind.JSON),
            "year": Type(Kind.YEAR),
            "loose": Type(Kind.FLOAT, 5, 2),
        },
        (1,),
        index("by_email", 2, kind="unique", prefix=100),
        index("by_both", 4, 3, kind="unique"),
        index("words", 2, kind="fulltext"),
    ),
    foreign_keys=(ForeignKey("to_shop", (4,), TableName("source", "shops"), ("id",)),),
)
ASCII = Collation.of("ascii_bin", [Run(0, 128, b"\0", 1)], pads=True)


def shape_of(table=TABLE, origin=None, **rule):
    return Shape(table, TargetRule.model_construct(**rule), lambda _: ASCII, origin=origin)


def indexes(shape):
    return {found.name: found.kind for found in shape.table.indexes}


def changed(id, /, **changes):
    return replace(TABLE, columns=tuple(replace(c, **changes) if c.id == id else c for c in TABLE.columns))


def test_renames_alone_are_plain():
    shape = shape_of(rename_columns={"EMAIL": "shop", "shop": "mail", "gone": "x"}, round={"amount": 3})
    assert shape.plain
    assert [column.name for column in shape.table.columns[:4]] == ["id", "shop", "amount", "mail"]


def test_the_last_matching_glob_decides():
    shape = shape_of(columns=["*", "!*o*", "AMOUNT"])
    assert [column.name for column in shape.table.columns] == ["id", "Email", "amount", "day", "size", "year"]
    assert (shape.hidden, shape.altered, shape.table.foreign_keys) == ({4, 7, 9}, {4, 7, 9}, ())
    assert list(indexes(shape)) == ["PRIMARY", "by_email", "words"]


def test_masks_and_rounding_reach_types_defaults_and_indexes():
    shape = shape_of(mask={"id": "hash", "email": "hash", "day": "null", "size": "redact"}, round={"*": 2})
    id, email, amount, _, day, size, *_ = shape.table.columns
    assert id.type == email.type == Type(Kind.CHAR, 64, charset="ascii", collation="ascii_bin")
    assert (email.default, email.fill) == (sha256(b"none").hexdigest(), sha256(b"").hexdigest())
    assert (amount.type, amount.default, amount.fill) == (Type(Kind.DECIMAL, 6, 2), "1000.00", "0.00")
    assert (id.auto_increment, day.nullable, size.type) == (False, True, text(size=3))
    assert indexes(shape) == {"PRIMARY": "primary", "by_email": "unique", "by_both": "plain"}
    assert shape.table.indexes[1].parts[0].prefix == 0
    assert (shape.hidden, shape.altered) == ({1, 2, 5, 6}, {1, 2, 3, 5, 6})


def test_a_masked_column_keeps_neither_its_labels_nor_its_default():
    table = changed(6, default="m", fill="m")
    for mask in ("null", "redact", "hash", "sha256"):
        size = shape_of(table, mask={"size": mask}).table.column(6)
        assert {"s", "m"}.isdisjoint({*size.type.labels, size.default, size.fill})


def test_sha256_is_stored_as_a_hash_without_a_secret_always_was():
    plain, mixed = TargetRule(mask={"a": "sha256"}), TargetRule(mask={"a": "sha256", "b": "hash"})
    assert (plain.spelled(), plain.secret_digest("pepper")) == ('{"mask":{"a":"hash"}}', "")
    assert TargetRule.model_validate_json(mixed.spelled()) == mixed and mixed.secret_digest("pepper")


def test_the_origin_leads_the_key_and_every_unique_index():
    table = shape_of(origin="shard1.t").table
    assert (table.key, table.key_index.name, table.columns[-1].name) == ((ORIGIN_ID, 1), "PRIMARY", "_tailrace_origin")
    assert [found.columns for found in table.indexes[1:]] == [(ORIGIN_ID, 2), (ORIGIN_ID, 4, 3), (2,)]
    assert not table.column(1).auto_increment
    assert shape_of(table_of({"a": INT}, ()), origin="shard1.t").table.key == ()


def test_a_key_rule_takes_a_unique_index():
    table = with_key(TABLE, ["AMOUNT", "shop"])
    assert (table.key, table.key_index.name) == ((4, 3), "by_both")
    assert not any(column.nullable for column in table.key_columns)
    assert indexes(shape_of(table, mask={"id": "null"}))["_tailrace_primary"] == "plain"
    for names in (["shop"], ["id", "gone"], ["id", "id"]):
        with pytest.raises(Refused, match="no unique index"):
            with_key(TABLE, names)


def test_what_a_rule_needs_and_lacks():
    rule = TargetRule(where="a = 1 OR size = 's'", columns=["*", "!b*"], mask={"EMAIL": "hash"}, round={"c": 1})
    assert unknown_columns(TABLE, rule) == ["a", "b*", "c"]
    assert needed_collations(TABLE, rule) == {VARCHAR.collation}


def test_the_condition_holds_none_of_the_users_text():
    shape = shape_of(where="email = '\\'; --' and not shop % 2")
    assert shape.condition == "((`Email` = _utf8mb4 X'273b202d2d') AND (NOT (MOD(`shop`, 2) <> 0)))"
    assert shape.filtered_by == {2, 4}


@pytest.mark.parametrize(
    ("rule", "later", "follows"),
    [
        ({"where": "shop = 1"}, changed(4, type=BIGINT), True),
        ({"where": "shop = 1"}, changed(4, type=MONEY), False),
        ({"where": "shop = 1"}, changed(4, id=10), False),
        ({"where": "shop = 1"}, changed(3, type=INT), True),
        ({"where": "email = 'a'"}, changed(2, type=text(size=200, collation="utf8mb4_bin")), False),
        ({"mask": {"amount": "hash"}}, changed(3, type=Type(Kind.DECIMAL, 7, 4)), False),
        ({"mask": {"size": "hash"}}, changed(6, type=text(Kind.ENUM, 0, labels=("s", "m", "l"))), True),
        ({"mask": {"email": "hash"}}, changed(2, name="mail"), False),
        ({"round": {"amount": 1}}, changed(3, type=Type(Kind.DECIMAL, 6, 2)), False),
        ({"columns": ["!doc"]}, changed(7, name="paper"), False),
        ({"columns": ["!paper"]}, changed(7, name="paper"), True),
    ],
)
def test_follows(rule, later, follows):
    later = replace(later, indexes=())
    assert shape_of(later, **rule).follows(shape_of(**rule)) is follows


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"columns": ["email"]}, "id is part of the key, so it cannot be left out"),
        ({"mask": {"*": "null"}}, "cannot be masked with `null`"),
        ({"mask": {"doc": "redact"}}, "`redact` is for text"),
        ({"round": {"shop": 1}}, "`round` is for decimals"),
        ({"rename_columns": {"shop": "EMAIL"}}, "taken or reserved"),
        ({"where": "gone = 1"}, "there is no column gone"),
        ({"where": "shop = '1'"}, "without quotes"),
        ({"where": "shop = 1e3"}, "exponent"),
        ({"where": "email = 1"}, "a string in quotes"),
        ({"where": "email = 'é'"}, "characters that"),
        ({"where": "email = size"}, "both must be numbers"),
        ({"where": "size > 's'"}, "equality"),
        ({"where": "amount % 2 = 0"}, "MOD is for integers"),
        ({"where": "day = '2024-02-30'"}, "a real date"),
        ({"where": "day > '2024-1-1'"}, "a date such as"),
        ({"where": "day IS NULL"}, "zero date"),
        ({"where": "year = 24"}, "1901"),
        ({"where": "doc = '1'"}, "IS NULL"),
        ({"where": "loose = 1.5"}, "IS NULL"),
        ({"where": "shop +"}, "is not accepted"),
    ],
)
def test_refusals(rule, cause):
    with pytest.raises(Refused, match=re.escape(cause)) as refusal:
        shape_of(**rule)
    assert refusal.value.side == "pipeline file"


@pytest.mark.parametrize(
    "where",
    [
        *("", "a =", "a = 1;", "a = 1 -- b", "a = 1 /*!50000 OR 1 */", "a == 1", "a = 1 = 1", "a || b", "!a", "1 = 1"),
        *("a LIKE 'x%'", "a + 1 = 2", "a % 0", "t.a = 1", "a = NOW()", "a < CURRENT_DATE", "a = @b", "a = 'x' 'y'"),
        *("a IN ()", "a IN (SELECT 1)", "a = _latin1'x'", "a = 'x' COLLATE b", "a = 1x", "a = 'x", "a = 1e999"),
        *("a XOR b", "a BETWEEN 1 AND NULL", "a BETWEEN b AND c", "(" * 99 + "a = 1" + ")" * 99),
    ],
)
def test_what_does_not_parse(where):
    with pytest.raises(ValueError, match=r"expected|not accepted|needs a column|too large|nested"):
        parse_where(where)


def test_of_two_columns_that_differ_only_in_case_a_rename_takes_the_one_that_it_spells():
    twins = table_of({"Id": INT, "id": INT, "v": INT}, (1,))
    assert [column.name for column in with_names(twins, {"id": "other"}).columns] == ["Id", "other", "v"]
    assert [column.name for column in with_names(twins, {"V": "w"}).columns] == ["Id", "id", "w"]
