"""Schema changes, as a reader sees them between any two statements."""

from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import ValidationError

from support.tables import BIGINT, INT, VARCHAR, table_of, text
from tailrace_writers.api import Column, Handover, Kind, Refused, TableName, Type
from tailrace_writers.targets.clickhouse import ClickHouseWriter

pytestmark = pytest.mark.slow

PRICE = Type(Kind.DECIMAL, 5, 2)
TABLE = table_of({"id": INT, "a": VARCHAR, "b": Column(3, "b", INT, nullable=False), "price": PRICE})
ID, A, B, P = TABLE.columns
ROW = (1, "a", 2, Decimal("1.50"))


class Killed(BaseException):
    pass


def having(*columns):
    return replace(TABLE, columns=columns)


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ((ID, B, P), (1, 2, ROW[3])),
        ((replace(ID, name="key"), replace(A, name="b"), replace(B, name="a"), P), ROW),
        ((P, B, A, ID), ROW[::-1]),
        ((ID, replace(A, type=text(Kind.TEXT, 65535)), replace(B, type=BIGINT, nullable=True), P), ROW),
        ((ID, A, B, replace(P, type=Type(Kind.DECIMAL, 40, 4))), (*ROW[:3], Decimal("1.5000"))),
        ((ID, Column(5, "a", INT), B, P), (1, None, 2, ROW[3])),
    ],
    ids=["drop", "rename", "move", "widen", "widen a decimal", "drop and add"],
)
def test_an_alter_is_in_place_and_readers_see_the_old_or_the_new(driver, columns, row):
    driver.create(TABLE, [ROW])
    data, seen = driver.data, []
    with driver.after_each_statement(lambda: seen.append(driver.select())):
        assert driver.alter(having(*columns))
    assert all(rows in ([ROW], [row]) for rows in seen) and seen[-1] == [row]
    assert list(driver.reader.dicts(driver.name)[0]) == [column.name for column in columns]
    driver.write([row])
    assert driver.select() == [row] and driver.data == data and not driver.writer.additions(driver.name, driver.table)


def test_old_rows_get_an_added_columns_fill_and_new_ones_keep_their_null(driver):
    fills = {
        VARCHAR: ("it's \\", "it's \\"),
        text(Kind.ENUM, 0, labels=("x",)): ("x", "x"),
        Type(Kind.DOUBLE): ("0.1", 0.1),
        PRICE: ("-1.50", Decimal("-1.50")),
        Type(Kind.DATE): ("1900-01-02", date(1900, 1, 2)),
        Type(Kind.DATETIME, scale=6): ("1960-01-01 00:00:00.000001", datetime(1960, 1, 1, 0, 0, 0, 1)),
        Type(Kind.TIME): ("-01:00:00", timedelta(hours=-1)),
        Type(Kind.VARBINARY, 4): ("ff00", b"\xff\0"),
        Type(Kind.BOOLEAN): ("1", True),
    }
    added = [Column(id, f"c{id}", type, fill=fill) for id, (type, (fill, _)) in enumerate(fills.items(), 5)]
    assert driver.create(TABLE, [ROW]).alter(having(*TABLE.columns, *added))
    driver.write([new := (2, *ROW[1:], *[None] * len(added))])
    for _ in range(2):
        found = sorted(driver.writer.read_back(driver.name, driver.table, None))
        assert found == [(*ROW, *(value for _, value in fills.values())), new]
        driver.reader.run(f"OPTIMIZE TABLE {driver.data} FINAL")


@pytest.mark.parametrize(
    "table",
    [
        having(replace(ID, type=BIGINT), A, B, P),
        having(ID, B, P),
        having(ID, A, replace(B, type=VARCHAR), P),
        having(ID, A, B, replace(P, type=Type(Kind.DECIMAL, 5, 1))),
        having(ID, A, B, P, Column(5, "day", Type(Kind.DATE), fill="0000-00-00")),
        replace(TABLE, key=(1, 3)),
    ],
)
def test_any_other_change_needs_a_copy_and_changes_nothing(driver, table):
    assert not driver.create(TABLE, [ROW], order_by=["a"]).alter(table)
    assert driver.select() == [ROW]


def test_a_renamed_sort_column_still_leaves_no_row_behind(driver):
    assert driver.create(TABLE, [ROW], order_by=["a"]).alter(having(ID, replace(A, name="z"), B, P))
    driver.write([moved := (1, "moved", *ROW[2:])])
    assert driver.select() == [moved]


def test_a_swap_is_at_once_and_leaves_nothing_over(driver):
    name, seen = driver.create(TABLE, [ROW]).name, []
    with driver.after_each_statement(lambda: seen.append(driver.reader.query(f"SELECT * FROM {name}"))):
        driver.recopy([("x",), ("y",)], table_of({"other": VARCHAR}))
    assert {frozenset(rows) for rows in seen} == {frozenset([ROW]), frozenset([("x",), ("y",)])}
    assert len(driver.tables()) == 2


@pytest.mark.parametrize("statements", range(1, 13))
def test_a_kill_after_any_statement_leaves_a_table_that_a_copy_can_replace(driver, statements):
    name, left = driver.create(TABLE, [ROW]).name, iter(range(statements - 1))

    def count():
        if next(left, None) is None:
            raise Killed

    with pytest.raises(Killed), driver.after_each_statement(count):
        driver.alter(having(ID, B, P, Column(5, "added", INT)))
        driver.recopy([ROW], TABLE)
        driver.writer.truncate(name)
    heir, shadow = driver.successor(), TableName(name.schema, "_tailrace_shadow")
    heir.name = name
    assert len(heir.select()) <= 1 and not heir.writer.additions(name, None)
    heir.writer.drop(shadow)
    heir.recopy([ROW], TABLE)
    assert heir.select() == [ROW] and len(heir.tables()) == 2


def test_a_table_can_move_to_another_database(driver):
    old = driver.create(TABLE, [ROW]).name
    driver.name = TableName(f"{old.schema}_other", "u")
    driver.writer.rename(old, driver.name)
    driver.write(deletes=[7])
    assert driver.select() == [ROW] and not driver.writer.exists(old)


@pytest.mark.parametrize(
    ("sql", "addition"),
    [
        ("ALTER TABLE {data} ADD INDEX `by b` b TYPE minmax", "index by b"),
        ("ALTER TABLE {data} ADD COLUMN mine UInt8 COMMENT ', INDEX none'", "column mine"),
        ("ALTER TABLE {data} ADD PROJECTION sorted (SELECT * ORDER BY b)", "projection sorted"),
        ("ALTER TABLE {data} ADD CONSTRAINT small CHECK b < 9", "constraint small"),
        ("ALTER TABLE {data} MODIFY TTL toDateTime('2100-01-01') + b", "TTL"),
        (
            "CREATE MATERIALIZED VIEW {s}.m ENGINE MergeTree ORDER BY id AS SELECT id FROM {data}",
            "materialized view {s}.m",
        ),
    ],
)
def test_what_a_user_has_added_outlives_a_truncate_and_stops_a_swap(driver, sql, addition):
    settings = {"deduplicate_merge_projection_mode": "rebuild"}
    name = driver.create(TABLE, [ROW], order_by=["a"], settings=settings).name
    driver.reader.run(sql.format(data=driver.data, s=name.schema))
    driver.writer.truncate(name)
    driver.write([ROW])
    found = driver.writer.additions(name, TABLE)
    assert list(map(str, found)) == [addition.format(s=name.schema)]
    driver.create(TABLE, name=TableName(name.schema, "heir"))
    with pytest.raises(Refused, match="would lose"):
        driver.writer.inherit(Handover(name, driver.name, TABLE, TABLE, found))


def test_a_users_view_follows_a_swap(driver):
    name = driver.create(TABLE, [ROW]).name
    driver.reader.run(f"CREATE VIEW {name.schema}.mine AS SELECT id FROM {name}")
    assert not driver.writer.additions(name, TABLE)
    driver.recopy([(5, *ROW[1:])])
    assert driver.reader.query(f"SELECT * FROM {name.schema}.mine") == [(5,)]


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ({"order_by": ["id) --"]}, "which source.t lacks"),
        ({"order_by": ["f"]}, "a float"),
        ({"partition": {"column": "id", "by": "month"}}, "which is no date"),
        ({"settings": {"no_such_setting": 1}}, "UNKNOWN_SETTING"),
        ({"settings": {"storage_policy": "default', index_granularity = '1"}}, "UNKNOWN_POLICY"),
    ],
)
def test_an_unusable_option_is_refused_and_creates_nothing(driver, layout, cause):
    with pytest.raises(Refused, match=cause):
        driver.create(table_of({"id": INT, "f": Type(Kind.DOUBLE)}), **layout)
    assert not driver.reader.query(f"SELECT name FROM system.tables WHERE database = '{driver.name.schema}'")
    with pytest.raises(ValidationError):
        ClickHouseWriter.TableOptions(settings={"a = 1, b": 1})


def test_a_view_of_a_later_format_is_left_alone(driver):
    name = driver.create(TABLE).name
    driver.reader.run(f"ALTER TABLE {name} MODIFY COMMENT 'tailrace:2 unknown'")
    with pytest.raises(Refused, match="a newer Tailrace"):
        driver.write([ROW])


def test_a_small_numeric_has_one_spelling_as_a_key_and_as_a_fill(driver):
    small, numeric = "0.0000001", Type(Kind.NUMBER, native="numeric")
    driver.create(table_of({"id": numeric}), [(small,)])
    assert driver.writer.read(driver.name, driver.table, [(Decimal(small),)]) == [(Decimal(small),)]
    assert driver.alter(replace(driver.table, columns=(*driver.table.columns, Column(2, "n", numeric, fill=small))))
    assert len(driver.select(f"id = '{small}' AND n = id")) == 1


def test_a_table_may_have_a_thousand_long_names(driver):
    table = table_of({"id": INT} | {f"é{number:060}": INT for number in range(1000)})
    assert driver.create(table, [row := (1,) * 1001]).select() == [row]
