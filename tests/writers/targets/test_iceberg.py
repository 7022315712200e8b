"""The Iceberg writer on a SQLite catalog in a folder, with no server."""

import random
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pyiceberg.exceptions import CommitStateUnknownException
from pyiceberg.types import StringType

from support.bags import BAG, Bag, spelled
from support.iceberg import NAME, Driver
from support.tables import BIGINT, EVERY_TYPE, INT, VARCHAR, table_of, values_of
from tailrace_writers.api import (
    Column,
    Fenced,
    Kind,
    Missing,
    Refused,
    RefusedRow,
    TableName,
    TailraceError,
    Type,
    Unavailable,
)
from tailrace_writers.targets.iceberg import expiry, key_index, keys, parquet, pending, scratch
from tailrace_writers.targets.iceberg.catalog import CatalogAddress
from tailrace_writers.targets.iceberg.options import IcebergOptions

TABLE = table_of({"id": INT, "v": VARCHAR})
FORGETFUL = {expiry.AGE: 0, expiry.FEWEST: 1}


@pytest.fixture
def driver(tmp_path):
    made = []

    def make(table=TABLE, name=NAME, **options):
        made.append(Driver(f"iceberg://{tmp_path}", table, name, **options))
        return made[-1]

    yield make
    for each in made:
        each.writer.close()


def files(folder, pattern="*"):
    return {path for path in Path(folder).rglob(pattern) if path.is_file() and path.name != "catalog.db"}


def test_a_snapshot_has_its_deletes_its_rows_and_its_position(driver):
    lake = driver().create()
    lake.commit([(1, "a"), (2, "b"), (3, "c")])
    lake.write([(1, "x"), (4, "brief")], [2])
    lake.write([(1, "y")], [4])
    assert lake.scanned() == [(1, "a"), (2, "b"), (3, "c")]
    assert sorted(lake.writer.read(NAME, TABLE, [(1,), (2,), (3,), (4,)])) == [(1, "y"), (3, "c")]
    lake.flush()
    assert lake.scanned() == lake.rows() == [(1, "y"), (3, "c")]
    summary = lake.stored.snapshots()[1].summary
    assert (summary["tailrace.seq"], summary["tailrace.position"]) == ("8", "binlog.000001:8")
    assert (summary["added-records"], summary["added-position-deletes"]) == ("1", "2")


def test_a_commit_neither_rewrites_nor_rereads_the_table(driver, tmp_path, monkeypatch):
    lake, read, real = driver().create(), [], parquet.read_rows
    monkeypatch.setattr(parquet, "read_rows", lambda io, file, *rest: read.append(file) or real(io, file, *rest))
    for first in range(0, 40_000, 10_000):
        lake.commit((id, random.randbytes(10).hex()) for id in range(first, first + 10_000))
    assert not read  # new keys need no index
    before = files(tmp_path, "*.parquet")
    lake.commit((id, "new") for id in range(0, 40_000, 999))
    assert len(read) == 4
    lake.commit((id, "newer") for id in range(1, 40_000, 999))
    assert len(read) == 5 and before < files(tmp_path, "*.parquet")
    written = sum(path.stat().st_size for path in files(tmp_path, "*.parquet") - before)
    assert written < sum(path.stat().st_size for path in before) / 50
    assert len(lake.scanned()) == 40_000


def test_an_idle_table_costs_nothing(driver, monkeypatch):
    lake = driver().create()
    lake.commit([(1, "a")])
    with monkeypatch.context() as patch:
        patch.setattr(lake.writer, "_lake", None)
        lake.flush()
    assert len(lake.stored.snapshots()) == 1


@pytest.mark.parametrize("partition_by", [[], ["v"], ["bucket(2, id)", "truncate(1, v)"]])
def test_random_changes_keep_files_and_metadata_bounded(driver, tmp_path, monkeypatch, partition_by):
    monkeypatch.setattr(key_index, "RUN_BYTES", 1)
    monkeypatch.setattr(parquet, "READ_BYTES", 200)
    monkeypatch.setattr(pending, "HELD_BYTES", 40)
    monkeypatch.setattr(scratch, "SLACK_BYTES", 0)
    lake, dice = driver(properties=FORGETFUL).create(partition_by=partition_by), random.Random(1)
    lake.commit((model := dict.fromkeys(range(300), "a")).items())
    for turn in range(36):
        if turn % 13 == 0:  # a new process has no index
            lake, lake.seq = driver(), lake.seq
        for _ in range(2):
            deletes = dice.sample(range(320), 2)
            upserts = {id: dice.choice(["a", None]) for id in dice.sample(range(320), 3) if id not in deletes}
            lake.write(upserts.items(), deletes)
            model = {id: v for id, v in model.items() if id not in deletes} | upserts
        lake.flush()
        assert lake.rows() == sorted(model.items())
    assert lake.scanned() == sorted(model.items())
    stored, summary = lake.stored, lake.stored.current_snapshot().summary
    assert int(summary["total-records"]) - int(summary["total-position-deletes"]) == len(model)
    assert len(stored.snapshots()) <= 12 and len(stored.current_snapshot().manifests(stored.io)) <= 16
    assert int(summary["total-data-files"]) <= 10 * 2 ** len(partition_by) >= int(summary["total-delete-files"])
    assert files(tmp_path) == {Path(path.removeprefix("file://")) for path in expiry.all_files(stored)}


def test_rows_that_come_again_make_no_second_commit_and_others_are_not_lost(driver):
    first, second = driver().create(), driver()
    first.commit([(1, "a"), (2, "b")], [3])
    second.write([(1, "a")], [3])
    assert second.writer.ahead == 3
    second.write([(2, "b")])
    second.flush()
    assert len(second.stored.snapshots()) == 1
    second.seq = 0  # as for a dead letter
    second.commit([(5, "late")])
    assert second.stored.properties["tailrace.seq"] == "3"
    second.seq, second.pipeline = 0, "two"
    second.commit([], [1])
    assert second.scanned() == [(2, "b"), (5, "late")] and second.stored.properties["tailrace.seq"] == "1"


@pytest.mark.parametrize("arrives", [True, False])
def test_a_commit_with_an_unknown_outcome_is_made_once(driver, monkeypatch, arrives):
    lake = driver().create()
    real = (catalog := lake.writer._lake.catalog).commit_table

    def lost(*arguments):
        if arrives:
            real(*arguments)
        raise CommitStateUnknownException("secret")

    monkeypatch.setattr(catalog, "commit_table", lost)
    with pytest.raises(Unavailable) as raised:
        lake.commit([(1, "a")])
    assert "secret" not in str(raised.value)
    (again := driver()).commit([(1, "a")])
    assert again.scanned() == [(1, "a")] and len(again.stored.snapshots()) == 1


@pytest.mark.parametrize("later", [{"upserts": [(2, "new")]}, {"deletes": [2]}])
def test_a_zombie_cannot_take_a_row_back(driver, later):
    zombie, successor = driver().create(), driver()
    zombie.commit([(1, "a")])
    zombie.write([(2, "old")])
    zombie.writer.intents.replaced, successor.seq = True, zombie.seq
    successor.commit(**later)
    with pytest.raises(Fenced):
        zombie.flush()
    with pytest.raises(Fenced):
        zombie.writer.truncate(NAME)
    assert successor.scanned() == [(1, "a"), *later.get("upserts", ())]


def test_deletes_follow_rows_that_another_process_has_moved(driver):
    lake = driver().create()
    lake.commit((id, "a") for id in range(10))
    lake.commit([(9, "b")])
    lake.write([(1, "new")], [2])
    other = lake.stored
    other.overwrite(other.scan().to_arrow().sort_by([("id", "descending")]))
    lake.flush()
    assert lake.scanned() == [(0, "a"), (1, "new"), *((id, "a") for id in range(3, 9)), (9, "b")]


def test_a_compaction_that_is_overtaken_brings_no_row_back(driver, monkeypatch):
    lake, other, real = driver().create(), driver(compact=False), parquet.write_rows
    lake.commit([(1, "a"), (2, "b"), (3, "c")])
    calls, other.seq, other.writer.owner = [], 100, "another"

    def overtaken(*arguments):
        calls.append(written := real(*arguments))
        if len(calls) == 2:
            other.commit([], [3])
        return written

    monkeypatch.setattr(parquet, "write_rows", overtaken)
    lake.commit([], [1, 2])
    assert calls[1] and lake.scanned() == []


def test_expiry_spares_tags_branches_and_foreign_files(driver, tmp_path):
    lake = driver(properties=FORGETFUL).create()
    lake.commit([(1, "tagged")])
    lake.stored.manage_snapshots().create_tag(lake.stored.metadata.current_snapshot_id, "tag").commit()
    lake.commit([(1, "branched")])
    lake.stored.manage_snapshots().create_branch(lake.stored.metadata.current_snapshot_id, "branch").commit()
    with lake.stored.transaction() as change:
        change.set_properties({"write.data.path": f"file://{tmp_path}/elsewhere"})
    for turn in range(12):
        lake.commit([(1, str(turn))])
    stored = lake.stored
    assert len(stored.snapshots()) < 15 and len(files(tmp_path / "elsewhere")) == 24
    for ref, value in (("tag", "tagged"), ("branch", "branched")):
        assert stored.scan(snapshot_id=stored.refs()[ref].snapshot_id).to_arrow()["v"].to_pylist() == [value]


@pytest.mark.parametrize("options", [{"properties": FORGETFUL | {"gc.enabled": False}}, {}])
def test_nothing_expires_early_or_without_gc(driver, options):
    lake = driver(compact=False, **options).create()
    for id in range(22):
        lake.commit([(id, "a")])
    assert len(lake.stored.snapshots()) == 22


@settings(max_examples=8, phases=[Phase.generate], deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(*(st.none() | values_of(type) for type in EVERY_TYPE.values())), min_size=1, max_size=3))
def test_every_type_comes_back(driver, values):
    table = table_of({"id": INT, **EVERY_TYPE})
    lake = driver(table, TableName("shop", uuid4().hex)).create()
    lake.commit(rows := [(id, *row) for id, row in enumerate(values)])
    assert lake.rows() == rows


EDGES = [
    (Type(Kind.INTEGER, 8, unsigned=True), [0, 2**63, 2**64 - 1]),
    (Type(Kind.DECIMAL, 38, 10), [Decimal("-" + "9" * 28 + "." + "9" * 10), Decimal("1e-10"), Decimal(1)]),
    (Type(Kind.DECIMAL, 5, 2), [Decimal("-999.99"), Decimal("0.00"), Decimal("1.28")]),
    (Type(Kind.DECIMAL, 65, 30), [Decimal("-" + "9" * 35 + "." + "9" * 30), Decimal("-1e-30"), Decimal("0e-30")]),
    (Type(Kind.DATE), [date.min, date(1582, 10, 10), date.max]),
    (Type(Kind.DATETIME, scale=6), [datetime.min, datetime(1969, 12, 31), datetime.max]),
    (Type(Kind.TIMESTAMP, scale=6), [datetime(year, 1, 1, tzinfo=UTC) for year in (1971, 2000, 2038)]),
    (Type(Kind.TIME, scale=6), [timedelta(hours=-838), timedelta(0), timedelta(hours=838)]),
    (Type(Kind.DOUBLE), [float("-inf"), 5e-324, 1.5]),
    (VARCHAR, ["", "é" * 5000, "\U0010ffff" * 70]),
    (Type(Kind.VARBINARY, 99), [b"", b"\0", b"\xff" * 70]),
]


@pytest.mark.parametrize(("type", "values"), EDGES)
def test_the_ends_of_each_range_work_as_keys_and_as_partitions(driver, type, values):
    if type.kind is Kind.DECIMAL:
        values = [Decimal(f"{value:.{type.scale}f}") for value in values]
    lake = driver(table_of({"k": type, "v": INT}), compact=False)
    lake.create(partition_by=[] if type.kind is Kind.DOUBLE else ["k"])
    lake.commit((value, 0) for value in values)
    for value in values:
        lake.commit([(value, 1)])
    lake.commit([], values[:1])
    assert lake.rows() == [(value, 1) for value in values[1:]]
    assert lake.writer.read(NAME, lake.table, [(values[1],)]) == [(values[1], 1)]


def test_a_zero_date_is_refused_unless_it_may_be_null(driver):
    table = table_of({"k": Type(Kind.DATE), "v": Type(Kind.DATE)})
    with pytest.raises(RefusedRow, match="zero_dates: null"):
        driver(table).create().write([(date.min, "0000-00-00")])
    (lake := driver(table, zero_dates="null")).commit([(date.min, "0000-00-00")], ["0000-00-00"])
    assert lake.rows() == [(date.min, None)]
    with pytest.raises(RefusedRow):
        lake.write([("0000-00-00", None)])


@given(st.lists(st.integers(0, 400), min_size=100), st.sets(st.integers(-1, 401), max_size=8))
def test_a_search_finds_every_equal_key(stored, wanted):
    found = keys.search(pa.array(stored := sorted(stored)), pa.array(wanted, pa.int64())).to_pylist()
    assert sorted(found) == [place for place, key in enumerate(stored) if key in wanted]


def test_the_parts_of_a_key_do_not_run_together():
    parts = pa.table({"a": ["1:a", "", "1", "a"], "b": ["", "1:a", ":a", ""]})
    assert len(set(keys.encoded(parts).to_pylist())) == 4


def test_columns_are_added_dropped_renamed_and_widened_without_new_files(driver, tmp_path):
    lake = driver(table_of({"id": INT, "a": VARCHAR, "b": VARCHAR, "gone": INT})).create(partition_by=["id"])
    lake.commit([(1, "a", "b", 0), (2, "a", "b", 0)])
    before, (id, a, b, _) = files(tmp_path, "*.parquet"), lake.table.columns
    columns = (replace(id, type=BIGINT), Column(5, "gone", INT), replace(a, name="b"), replace(b, name="a"))
    assert lake.alter(replace(lake.table, columns=columns)) and files(tmp_path, "*.parquet") == before
    lake.commit([(2, 7, "c", "d"), (2**40, None, None, None)])
    assert lake.rows() == [(1, None, "a", "b"), (2, 7, "c", "d"), (2**40, None, None, None)]


def test_a_default_and_a_new_scale_rewrite_the_rows_in_one_commit(driver):
    lake = driver(table_of({"id": INT, "n": BIGINT}), compact=False).create()
    lake.commit([(1, 5), (2, 6)])
    lake.commit([], [2])
    id, n = lake.table.columns
    columns = (id, replace(n, type=Type(Kind.DECIMAL, 25, 2)), Column(3, "v", VARCHAR, fill="x"))
    assert lake.alter(replace(lake.table, columns=columns))
    assert lake.scanned() == [(1, Decimal(5), "x")] and len(lake.stored.snapshots()) == 3
    assert not lake.alter(replace(lake.table, columns=(*columns, Column(4, "d", Type(Kind.DATE), fill="0000-00-00"))))
    assert not lake.alter(replace(lake.table, key=(1, 2)))


def test_a_swap_is_one_commit_on_the_same_table(driver, tmp_path):
    lake = driver().create(partition_by=["v"])
    shadow = driver(table_of({"v": INT, "id": INT}, (2,)), TableName("shop", "_tailrace_new"))
    shadow.create(partition_by=["v"], properties={"comment": "new"}).commit([(7, 2)])
    lake.commit([(1, "old")])
    before = lake.stored
    lake.writer.swap(shadow.name, NAME)
    after, lake.table = lake.stored, shadow.table
    assert after.metadata.table_uuid == before.metadata.table_uuid and after.properties["comment"] == "new"
    assert after.metadata.metadata_log[-1].metadata_file == before.metadata_location
    assert lake.scanned() == [(7, 2)] and not lake.writer.exists(shadow.name)
    lake.commit([(8, 2)])
    assert lake.rows() == [(8, 2)] and len(list((tmp_path / "shop").iterdir())) == 1


def test_a_column_that_a_user_added_takes_rows_and_is_not_replaced(driver):
    lake = driver().create()
    lake.stored.update_schema().add_column("mine", StringType()).commit()
    lake.commit([(1, "a"), (2, "b")])
    lake.commit([], [2])
    assert lake.scanned() == [(1, "a", None)]
    assert list(map(str, lake.writer.additions(NAME, TABLE))) == ["column mine"]
    assert not lake.alter(replace(TABLE, columns=TABLE.columns[:1]))


def test_odd_names_stay_apart_and_a_renamed_table_shares_no_folder(driver, tmp_path):
    table = table_of({"a.b": INT, "é ?": VARCHAR})
    names = [TableName(*parts) for parts in (("a.b", "c"), ("a", "b.c"), ("a", "B.c"), ("..", "../x#"), ("a ", "c"))]
    for number, name in enumerate(names):
        driver(table, name).create(partition_by=["é ?"]).commit([(number, "x/y")])
    (lake := driver(table, names[0])).writer.rename(names[0], NAME)
    lake.create().writer.drop(names[0])
    assert [driver(table, name).rows() for name in (NAME, *names[1:])] == [[(n, "x/y")] for n in range(5)]
    assert len(list(tmp_path.glob("*/*"))) == 5
    with pytest.raises(Missing):
        lake.write([(1, "a")])


@pytest.mark.parametrize("text", ["nothing", "day(v)", "bucket(0, id)"])
def test_a_bad_partition_is_refused_before_any_change(driver, text):
    with pytest.raises(Refused, match="correct partition_by"):
        driver().create(partition_by=[text])
    assert not driver().writer.exists(NAME)


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("no Parquet")])
def test_a_removed_or_damaged_file_holds_only_its_table(driver, tmp_path, harm):
    driver().create().commit([(1, "a")])
    harm(files(tmp_path, "*.parquet").pop())
    with pytest.raises(Unavailable):
        driver().commit([(1, "b")])
    with pytest.raises(Refused, match="tailrace recopy"):
        driver().write([(1, "b")])


def test_a_table_without_its_metadata_is_held_and_can_be_dropped(driver, tmp_path):
    lake = driver().create()
    files(tmp_path, "*.json").pop().unlink()
    assert lake.writer.exists(NAME)
    with pytest.raises(Refused, match="drop the table in the catalog"):
        lake.write([(1, "a")])
    lake.writer.drop(NAME)
    assert not lake.writer.exists(NAME)


@pytest.mark.parametrize(("type", "values"), [*EDGES, (INT, [-(2**31) + 8, 0, 2**31 - 1])])
@pytest.mark.parametrize("transform", ["bucket(4, v)", "truncate(2, v)", "year(v)", "day(v)", "hour(v)"])
def test_a_partition_is_what_the_specification_says_or_is_refused(driver, type, values, transform):
    lake = driver(table_of({"id": INT, "v": type}))
    try:
        lake.create(partition_by=[transform])
    except Refused as refusal:
        assert "does not apply" in refusal.cause
        return
    if type.kind is Kind.DECIMAL:
        values = [Decimal(f"{value:.{type.scale}f}") for value in values]
    lake.commit(enumerate([*values, None]))
    stored = lake.stored
    source = stored.schema().find_type("v")
    divide = stored.spec().fields[0].transform.transform(source)
    for task in stored.scan().plan_files():
        found = pq.read_table(task.file.file_path.removeprefix("file://"))["v"]
        if pa.types.is_temporal(found.type):
            found = found.cast(pa.int32() if type.kind is Kind.DATE else pa.int64())
        assert set(map(divide, found.to_pylist())) == {task.file.partition[0]}


def test_urls(tmp_path):
    def properties(url, **options):
        return CatalogAddress(url, IcebergOptions(**options)).properties

    assert properties("iceberg://catalog.internal:8181/api")["uri"] == "https://catalog.internal:8181/api"
    assert properties("iceberg://id:pw@127.0.0.1:8181").items() >= {
        ("uri", "http://127.0.0.1:8181"),
        ("credential", "id:pw"),
    }
    assert properties("iceberg://", catalog={"type": "sql", "s3.endpoint": "http://127.0.0.1:1"})["s3.region"]
    assert "hush" not in repr(IcebergOptions(catalog={"token": "hush"}, password="hush"))
    for url, options in (("iceberg://", {}), (f"iceberg://{tmp_path}", {"type": "glue"})):
        with pytest.raises(TailraceError, match="exactly one catalog"):
            properties(url, catalog=options)
    lake = Driver(f"iceberg://{tmp_path}/new", TABLE)
    assert not (lake.writer.problems([TABLE]) or lake.writer.exists(NAME) or (tmp_path / "new").exists())


@pytest.mark.parametrize("seed", range(3))
def test_without_a_key_each_delete_removes_one_equal_row(driver, seed):
    bag, lake = Bag(seed), driver(BAG).create()
    for writes in (1, 3, 1, 2, 4, 1, 1, 3):
        for _ in range(writes):
            lake.writer.write(bag.changes(NAME, None))
        lake.writer.flush()
        assert spelled(lake.writer.read_back(NAME, BAG, None)) == spelled(bag.rows)
    assert spelled(tuple(row.values()) for row in lake.stored.scan().to_arrow().to_pylist()) == spelled(bag.rows)


def test_without_a_key_a_zombie_cannot_commit_once_its_successor_has_asked_for_the_last_seq(driver):
    bag, zombie = Bag(2), driver(BAG).create()
    zombie.writer.write(bag.changes(NAME, None))
    zombie.writer.flush()
    rows = spelled(bag.rows)
    zombie.writer.write(bag.changes(NAME, None))
    zombie.writer.intents.replaced = True
    assert 0 < driver(BAG).writer.last_seq(NAME) < bag.seq
    with pytest.raises(Fenced):
        zombie.writer.flush()
    assert spelled(zombie.writer.read_back(NAME, BAG, None)) == rows


@pytest.mark.parametrize(
    ("old", "value", "digits", "in_place"),
    [
        (Type(Kind.INTEGER, 1), -128, (5, 2), True),
        (Type(Kind.INTEGER, 4, unsigned=True), 2**32 - 1, (12, 2), True),
        (BIGINT, -(2**63), (19, 0), True),
        (INT, 2**31 - 1, (9, 0), False),
        (Type(Kind.DECIMAL, 5, 2), Decimal("999.99"), (5, 4), False),
    ],
)
def test_a_column_becomes_a_decimal_in_place_if_that_has_room(driver, old, value, digits, in_place):
    lake = driver(table_of({"id": INT, "v": old})).create()
    lake.commit([(1, value)])
    assert lake.alter(table_of({"id": INT, "v": Type(Kind.DECIMAL, *digits)})) == in_place
    assert lake.scanned() == [(1, value)]


def test_a_small_numeric_has_one_spelling_as_a_key_and_as_a_fill(driver):
    small, numeric = "0.0000001", Type(Kind.NUMBER, native="numeric")
    lake = driver(table_of({"id": numeric})).create()
    lake.commit([(small,)])
    assert lake.writer.read(NAME, lake.table, [(Decimal(small),)]) == [(Decimal(small),)]
    assert lake.alter(replace(lake.table, columns=(*lake.table.columns, Column(2, "n", numeric, fill=small))))
    assert lake.scanned() == [(small, small)]


def test_an_unknown_codec_is_refused():
    with pytest.raises(ValueError, match="must be one of zstd"):
        IcebergOptions(properties={"write.parquet.compression-codec": "zip"})
