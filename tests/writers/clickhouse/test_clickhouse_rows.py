"""What a plain SELECT gives, whatever the sort order, the merges and the zombies."""

import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from support.clickhouse.driving import Driver
from support.tables import INT, VARCHAR, table_of, text
from tailrace.wire.values import RawText
from tailrace_writers.api import (
    Blocked,
    Column,
    Fenced,
    Kind,
    Missing,
    Refused,
    RefusedRow,
    TableName,
    Type,
    Unavailable,
)
from tailrace_writers.targets.clickhouse.client import Client
from tailrace_writers.targets.clickhouse.types import years_of

pytestmark = pytest.mark.slow

DATE, MOMENT = Type(Kind.DATE), Type(Kind.DATETIME, scale=6)
PLAIN = table_of({"id": INT, "v": VARCHAR})
ORDERS = table_of({"id": INT, "state": text(Kind.ENUM, 0, labels=("a", "b")), "n": INT, "day": DATE})
DAYS = (date(1900, 1, 1), date(2020, 1, 1), date(2020, 2, 1), date(2299, 12, 31), None)
FILTERS = {
    "1": lambda row: True,
    "state = 'a'": lambda row: row[1] == "a",
    "n > 1": lambda row: (row[2] or 0) > 1,
    "n IS NULL": lambda row: row[2] is None,
    "day = '2020-01-01'": lambda row: row[3] == DAYS[1],
    "day < '2020-01-15' AND id < 9": lambda row: row[3] in DAYS[:2] and row[0] < 9,
    "day > '2020-01-15'": lambda row: row[3] in DAYS[2:4],
}
LAYOUTS = [
    {},
    {"order_by": ["state", "n"]},
    {"partition": {"column": "day", "by": "month"}},
    {"order_by": ["day", "id", "n"], "partition": {"column": "state"}},
    {"order_by": ["day"], "partition": {"column": "day", "by": "day"}},
]
EITHER_ORDER = pytest.mark.parametrize("layout", [{}, {"order_by": ["v"]}], ids=["by key", "by value"])


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_a_plain_select_is_right_after_every_write(driver, layout):
    """Rows move away and back with no old image, all seqs are equal, and some batches come again in other parts."""
    driver.create(ORDERS, settings={"index_granularity": 2}, **layout)
    driver.reader.run(f"ALTER TABLE {driver.data} ADD INDEX by_n n TYPE minmax GRANULARITY 1")
    driver.reader.run(f"SYSTEM STOP MERGES {driver.data}")
    chance, rows, last = random.Random(1), {}, []

    def apply(changes):
        net = dict(changes)
        driver.write(filter(None, net.values()), [id for id, row in net.items() if not row])
        rows.update(net)

    for turn in range(12):
        ids = [chance.randrange(16) for _ in range(10)]
        values = [(id, *map(chance.choice, (("a", "b", None), (1, 2, 3, None), DAYS))) for id in ids]
        changes = [(row[0], row if chance.random() < 0.75 else None) for row in values]
        if turn % 4 == 3:
            driver = driver.successor()
            apply(last[:4])
            changes = last[4:] + changes
        apply(last := changes)
        if turn == 8:
            driver.reader.run(f"SYSTEM START MERGES {driver.data}")
            driver.reader.run(f"OPTIMIZE TABLE {driver.data} FINAL")
        for where, wanted in FILTERS.items():
            assert driver.select(where) == sorted(filter(wanted, filter(None, rows.values())), key=repr), (turn, where)
        assert driver.select(columns="count()") == [(sum(map(bool, rows.values())),)]


def test_a_row_that_moves_within_a_partition_is_one_part_with_its_tombstone(driver):
    driver.create(PLAIN, [(1, "a")], order_by=["v"])
    driver.reader.run(f"SYSTEM STOP MERGES {driver.data}")
    driver.write([(1, "b")])
    parts = f"SELECT groupArray((v, _tailrace_deleted)) FROM {driver.data} GROUP BY _part ORDER BY _part"
    assert driver.reader.query(parts) == [([("a", 0)],), ([("a", 1), ("b", 0)],)]


@EITHER_ORDER
def test_a_later_write_wins_over_a_higher_seq_and_over_a_foreign_row(driver, layout):
    driver.create(PLAIN, **layout).write([(1, "wrong"), (2, "wrong")], seq=1000)
    insert = f"INSERT INTO {driver.data} (id, v, _tailrace_version) VALUES"
    driver.reader.run(f"{insert} (2, 'foreign', 1800000000000000000), (3, 'foreign', 999999)")
    driver.write([(1, "right"), (2, "right")], [3], seq=1)
    assert driver.select() == [(1, "right"), (2, "right")]
    driver.reader.run(f"{insert} (2, 'unbeatable', {2**64 - 1})")
    with pytest.raises(Missing, match="a version that Tailrace did not give it"):
        driver.write([(2, "right")])


@EITHER_ORDER
def test_a_zombie_neither_takes_a_row_back_nor_revives_one(driver, layout):
    driver.create(PLAIN, [(1, "a"), (2, "a"), (3, "a")], **layout)
    late = driver.frozen_in([(1, "late"), (2, "late")], [3])
    (heir := driver.successor()).write([(1, "new"), (3, "back")], [2])
    driver.reader.run(f"OPTIMIZE TABLE {driver.data} FINAL")
    with suppress(RefusedRow):
        late()
    with pytest.raises(Fenced):
        driver.write([(1, "later")])
    assert heir.select() == [(1, "new"), (3, "back")]


@EITHER_ORDER
@pytest.mark.parametrize("change", ["truncate", "swap"])
def test_a_zombie_puts_no_row_into_an_emptied_table(driver, layout, change):
    late = driver.create(PLAIN, [(1, "a")], **layout).frozen_in([(1, "late")])
    heir = driver.successor()
    heir.writer.truncate(heir.name) if change == "truncate" else heir.recopy([], **layout)
    with suppress(Missing):
        late()
    with pytest.raises(Fenced):
        driver.write([(2, "later")])
    assert heir.select() == []
    heir.write([(1, "new")])
    assert heir.select() == [(1, "new")]


def test_a_late_insert_of_the_same_writer_leaves_no_row_behind(driver, monkeypatch):
    driver.create(PLAIN, [(1, "a")], order_by=["v"])
    sent, client = [], driver.writer._client
    with monkeypatch.context() as patches, pytest.raises(TimeoutError):

        def time_out(*given):
            sent.append(given)
            raise TimeoutError

        patches.setattr(client, "insert", time_out)
        driver.write([(1, "late")])
    driver.write([(1, "new")])
    with pytest.raises(RefusedRow):
        client.insert(*sent[0])
    assert driver.select() == [(1, "new")]


@EITHER_ORDER
def test_changes_that_come_again_wait_until_they_have_passed_the_table(driver, layout):
    driver.create(PLAIN, **layout).write([(1, "b")], [2], seq=20)
    (heir := driver.successor()).write([(1, "a"), (2, "a"), (3, "a")], seq=10)
    assert heir.select() == [(1, "b")] and heir.writer.ahead == 20
    heir.write([(1, "b")], [2], seq=20)
    assert heir.select() == [(1, "b"), (3, "a")] and not heir.writer.ahead


@EITHER_ORDER
def test_seqs_that_have_gone_back_are_written_by_a_flush_or_before_a_read(driver, layout):
    driver.create(PLAIN, **layout).write([(1, "old")], seq=1000)
    (heir := driver.successor()).write([(1, "new")], seq=20)
    heir.writer.flush()
    assert heir.select() == [(1, "new")] and not heir.writer.ahead
    (heir := heir.successor()).write([(1, "newer")], seq=10)
    assert heir.writer.read(heir.name, PLAIN, [(1,)]) == [(1, "newer")]


def test_a_refusal_of_rows_that_have_waited_comes_from_their_next_write(driver):
    driver.create(PLAIN).write([(1, "a")], seq=20)
    driver.reader.run(f"ALTER TABLE {driver.data} ADD CONSTRAINT small CHECK id < 2")
    (heir := driver.successor()).write([(2, "a")], seq=10)
    with pytest.raises(Unavailable):
        heir.writer.flush()
    with pytest.raises(RefusedRow):
        heir.successor().write([(2, "a")], seq=10)


@EITHER_ORDER
def test_large_batches_are_written_in_order_behind_the_lane_and_a_refusal_comes_again(driver, layout):
    table, large = table_of({"id": INT, "v": VARCHAR, "body": text(Kind.TEXT, 1 << 24)}), "." * (3 << 20)
    driver.create(table, [(1, "a", large)], **layout).write([(1, "b", large)])
    assert driver.writer.read(driver.name, table, [(1,)]) == [(1, "b", large)]
    driver.reader.run(f"ALTER TABLE {driver.data} ADD CONSTRAINT small CHECK id < 2")
    driver.write([(2, "a", large)])
    with pytest.raises(Unavailable):
        driver.writer.flush()
    with pytest.raises(RefusedRow):
        driver.successor().write([(2, "a", large)])
    assert driver.select(columns="id, v") == [(1, "b")]


def test_the_deduplication_of_blocks_drops_no_row_that_returns_to_an_earlier_value(driver):
    """The setting gives a plain table the deduplication that a replicated one has."""
    driver.create(PLAIN, settings={"non_replicated_deduplication_window": 100})
    for value in "abab":
        driver.write([(1, value)])
        assert driver.select() == [(1, value)]


def test_too_many_parts_block_the_table_until_it_is_merged(driver):
    driver.create(PLAIN, settings={"parts_to_throw_insert": 2})
    driver.reader.run(f"SYSTEM STOP MERGES {driver.data}")
    with pytest.raises(Blocked, match="too many parts"):
        for id in range(3):
            driver.write([(id, "a")])
    driver.reader.run(f"SYSTEM START MERGES {driver.data}")
    driver.reader.run(f"OPTIMIZE TABLE {driver.data} FINAL")
    driver.write([(2, "a")])
    assert len(driver.select()) == 3


def test_one_write_may_reach_any_number_of_partitions(driver):
    rows = [(n, "a", n, DAYS[1] + timedelta(n)) for n in range(120)]
    driver.create(ORDERS, rows, partition={"column": "day", "by": "day"}, settings={"fsync_after_insert": False})
    assert len(driver.select()) == 120


def test_the_first_and_last_dates_of_the_server_are_exact(driver):
    first, last = years_of(Client(driver.target["url"], driver.writer.options))
    rows = [(1, date(first, 1, 1), datetime(first, 1, 1)), (2, date(last, 12, 31), datetime.max.replace(year=last))]
    driver.create(table_of({"id": INT, "day": DATE, "at": MOMENT}), rows, order_by=["at"])
    wanted = [(day.isoformat(), at.isoformat(" ", "microseconds")) for _, day, at in rows]
    assert driver.select(columns="toString(day), toString(at)") == wanted


@pytest.mark.parametrize("by", ["day", "month", "year", "value"])
def test_pruning_loses_no_row_with_a_remote_date(driver, by):
    first, last = years_of(Client(driver.target["url"], driver.writer.options))
    years = sorted({first, 1900, 1969, 2020, 2150, 2299, last})
    rows = [(year, date(year, 6, 1), datetime(year, 6, 1)) for year in years]
    for column in ("day", "at"):
        driver.create(table_of({"id": INT, "day": DATE, "at": MOMENT}), rows, partition={"column": column, "by": by})
        for sign, wanted in ((">", years[years.index(2020) :]), ("<", years[: years.index(2020)])):
            assert {id for (id,) in driver.select(f"{column} {sign} '2000-01-01'", "id")} == set(wanted)


@pytest.mark.parametrize(
    ("type", "outside", "inside"),
    [
        (DATE, date(1899, 12, 31), date(1900, 1, 1)),
        (DATE, date(2300, 1, 1), date(2299, 12, 31)),
        (MOMENT, datetime(1899, 12, 31, 23, 59, 59, 999999), datetime(1900, 1, 1)),
        (Type(Kind.TIMESTAMP), datetime(2300, 1, 1, tzinfo=UTC), datetime(2299, 12, 31, 23, 59, 59, tzinfo=UTC)),
    ],
)
def test_a_date_that_an_older_server_would_clamp_is_refused(driver, type, outside, inside):
    driver.writer._years = (1900, 2299)
    driver.create(table_of({"at": type}), [(inside,)])
    with pytest.raises(RefusedRow, match="at holds a date outside this ClickHouse's years, 1900 to 2299") as refused:
        driver.write([(outside,)])
    assert "`types` rule" in refused.value.remedy
    driver.write(deletes=[outside])
    assert driver.writer.read(driver.name, driver.table, [(inside,), (outside,)]) == [(inside,)]


def test_decimals_floats_and_bytes_are_exact(driver):
    widest = Decimal(f"-{'9' * 46}.{'9' * 30}")
    columns = {"id": INT, "d": Type(Kind.DECIMAL, 76, 30), "f": Type(Kind.DOUBLE), "b": Type(Kind.BLOB, 99)}
    rows = [(1, widest, float("nan"), b"\xff\0"), (2, None, -0.0, b""), (3, None, float("-inf"), None)]
    driver.create(table_of(columns), rows)
    found = driver.select(columns="id, toString(d), toString(f), hex(b)")
    assert found == [(1, f"{widest:f}", "nan", "FF00"), (2, None, "-0", ""), (3, None, "-inf", None)]
    with pytest.raises(Refused, match="more than ClickHouse's 76 digits"):
        driver.create(table_of({"id": Type(Kind.DECIMAL, 77)}))


@pytest.mark.parametrize(
    ("type", "value", "cause"),
    [(INT, None, "holds NULL"), (DATE, "0000-00-00", "zero or impossible"), (VARCHAR, RawText(b"\xff", None), "bytes")],
)
def test_a_value_is_never_replaced_by_a_default(driver, type, value, cause):
    driver.create(table_of({"id": INT, "v": Column(2, "v", type, nullable=False)}))
    with pytest.raises(RefusedRow, match=cause):
        driver.write([(1, value)])
    assert driver.select() == []


def test_zero_dates_become_null_on_request_even_in_a_table_that_was_made_without(driver):
    driver.create(table := table_of({"id": INT, "v": Column(2, "v", DATE, nullable=False)}))
    nulling = Driver(driver.target, driver.writer.intents.stored, zero_dates="null")
    nulling.name, nulling.table, nulling.layout = driver.name, table, driver.layout
    with pytest.raises(Missing, match=r"should be Nullable\(Date32\)"):
        nulling.write([(1, "0000-00-00")])
    nulling.recopy([(1, "0000-00-00")])
    assert nulling.select() == [(1, None)]


def test_a_column_that_a_user_has_narrowed_takes_no_rows(driver):
    driver.create(ORDERS).reader.run(f"ALTER TABLE {driver.data} MODIFY COLUMN n Nullable(Int8)")
    with pytest.raises(Missing, match="the column n of"):
        driver.write([(1, "a", 300, None)])


def test_a_refusal_quotes_no_value(driver, caplog):
    driver.create(PLAIN).reader.run(f"ALTER TABLE {driver.data} ADD CONSTRAINT short CHECK length(ifNull(v, '')) < 3")
    with pytest.raises(RefusedRow, match="error 469, VIOLATED_CONSTRAINT") as refused:
        driver.write([(1, "a secret")])
    assert "secret" not in f"{refused.value} {caplog.text}" and not refused.value.__cause__


def test_names_may_have_any_characters(driver):
    names = ["id", "ID", "a.b", "a_b", "_part", "_tailrace_version", "`\\'; --", "{x:UInt8} %s", "待\n", "1", "select"]
    name = TableName("s`\\ 待" + driver.create(PLAIN).name.schema, "待" * 64)
    driver.create(table_of(dict.fromkeys(names, INT)), [row := tuple(range(len(names)))], name, order_by=names[2:])
    assert driver.reader.dicts(name) == [dict(zip(names, row, strict=True))]
    assert driver.writer.read(name, driver.table, [(0,)]) == [row]
    driver.writer.drop(name)
    assert not driver.writer.exists(name)


def test_keys_that_differ_in_case_or_padding_are_other_rows(driver):
    driver.create(table_of({"id": VARCHAR}), [("a",), ("b",)]).write([("A",), ("b ",)], ["a"])
    assert driver.select() == [("A",), ("b ",), ("b",)]
