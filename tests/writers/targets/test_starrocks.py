"""The StarRocks writer meets each status and fault, from a stand-in."""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

import pytest

from support.starrocks import StandIn
from support.tables import BIGINT, INT, VARCHAR, table_of, text
from support.writing import put, remove, write
from tailrace.errors import Blocked, Fenced, Missing, Refused, RefusedRow, TailraceError, Unavailable
from tailrace.model.table import Column, Kind, TableName, Type
from tailrace_writers.connection.memory_store import MemoryStore
from tailrace_writers.connection.target import Target
from tailrace_writers.targets.starrocks import StarRocksWriter, stream_load
from tailrace_writers.targets.starrocks.options import LayoutOptions, StarRocksOptions

NAME, TABLE = TableName("shop", "t"), table_of({"id": INT, "v": VARCHAR})
MOMENT = Type(Kind.DATETIME, scale=6)


class Intents:
    def __init__(self, bodies):
        self.bodies, self.fenced = bodies, False

    def all(self):
        return {key: body for key, body in self.bodies.items() if body}

    def record(self, key, body):
        if self.fenced:
            raise Fenced("kafka", "another writer has taken over")
        self.bodies[key] = body


class Bench:
    def __init__(self, stack, table, version, layout, options):
        self.cluster, self.table = stack.enter_context(closing(StandIn(version))), table
        self.loads, self.catalog, target = self.cluster.loads, self.cluster.catalog, self.cluster.target
        self._stack, self._url, self._options = stack, target["url"], StarRocksOptions(**target["options"] | options)
        self._intents = Intents({})
        self.take_over()
        self.writer.create(NAME, table, LayoutOptions(**layout))

    def take_over(self):
        self.writer = self._stack.enter_context(closing(StarRocksWriter(self._url, self._options, "pipeline/target")))
        self._intents.fenced = True
        self.writer.intents = self._intents = Intents(self._intents.all())
        self.writer.start()

    def put(self, seq, *row):
        write(self.writer, NAME, self.table, put(self.table, seq, *row))

    def alter(self, new):
        old, self.table = self.table, new
        return self.writer.alter(NAME, old, new, LayoutOptions())

    def rows(self, name=NAME):
        return [tuple(row.values()) for row in self.catalog.tables[name].rows.values()]

    @property
    def statuses(self):
        return [transaction.state for transaction in self.loads.transactions.values()]


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda table=TABLE, version=(3, 5, 0), layout=(), **options: Bench(
            stack, table, version, dict(layout), options
        )


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stream_load, "RETRY_SECONDS", 0)


def test_one_load_upserts_and_deletes(start):
    bench = start()
    bench.put(1, 1, "one")
    write(bench.writer, NAME, TABLE, remove(TABLE, 2, 1, "one"), put(TABLE, 3, 2, "\\N"), put(TABLE, 4, 3, None))
    assert bench.rows() == [("2", "\\N"), ("3", None)]
    assert bench.statuses == ["VISIBLE"] * 2


@pytest.mark.parametrize(
    ("fault", "statuses"),
    [
        ("publish", ["VISIBLE"]),
        ("lost", ["VISIBLE"]),
        ("slow", ["ABORTED", "VISIBLE"]),
        ("unheard", ["ABORTED", "VISIBLE"]),
        ("Memory limit exceeded", ["ABORTED", "VISIBLE"]),
        ("Too many versions. tablet_id: 1", ["ABORTED", "VISIBLE"]),
    ],
)
def test_a_load_goes_in_once_and_is_visible_whatever_befalls_it(start, fault, statuses):
    bench = start()
    bench.loads.faults.append(fault)
    bench.put(1, 1, "one")
    assert (bench.rows(), bench.statuses, bench.catalog.tables[NAME].versions) == ([("1", "one")], statuses, 1)


@pytest.mark.parametrize("step", ["begin", "load", "prepare", "commit"])
@pytest.mark.parametrize("late", [put(TABLE, 2, 1, "old"), remove(TABLE, 2, 1, "old"), put(TABLE, 2, 2, "old")])
def test_a_late_load_takes_no_row_back(start, monkeypatch, step, late):
    """A writer is replaced while one of its requests is on the way, and the request arrives after newer loads."""
    bench = start()
    zombie, request = bench.writer, bench.loads.request

    def overtaken(*arguments):
        if arguments[0] == step and bench.writer is zombie:
            bench.cluster.lock.release()
            bench.take_over()
            write(bench.writer, NAME, TABLE, put(TABLE, 3, 1, "new"), remove(TABLE, 4, 2, "old"))
            bench.cluster.lock.acquire()
        return request(*arguments)

    monkeypatch.setattr(bench.loads, "request", overtaken)
    with pytest.raises(Fenced):
        write(zombie, NAME, TABLE, late)
    assert bench.rows() == [("1", "new")]


def test_a_replay_takes_rows_back_on_purpose(start):
    bench = start()
    for seq, value in ((2, "new"), (1, "old"), (2, "new")):
        bench.put(seq, 1, value)
        assert bench.rows() == [("1", value)]


def test_a_new_copy_keeps_what_users_added_or_is_refused(start):
    bench, shadow = start(), TableName("shop", "_tailrace_shadow")
    table, target = bench.catalog.tables[NAME], Target(bench.writer, MemoryStore(), lambda _: LayoutOptions())
    table.columns["note"], table.added, table.indexes, table.grants = "INT", {"note"}, {"i": "v"}, [("SELECT", "ann")]
    bench.put(1, 1, "old")
    target.tables.create(shadow, TABLE, "stamp")
    write(bench.writer, shadow, TABLE, put(TABLE, 2, 2, "new"))
    target.tables.swap(shadow, NAME, TABLE, TABLE, "stamp")
    assert bench.catalog.tables == {NAME: table} and bench.rows() == [("2", "new", None)]

    target.tables.create(shadow, wider := table_of({"id": BIGINT, "v": VARCHAR}), "stamp")
    with pytest.raises(Refused, match="the column note and the index i and the grant of SELECT to ann"):
        target.tables.swap(shadow, NAME, TABLE, wider, "stamp")
    assert bench.catalog.tables[NAME] is table


def test_too_many_versions_make_the_table_step_aside_until_compaction(start, impatient):
    bench = start()
    bench.loads.most_versions = 1
    bench.put(1, 1, "one")
    with pytest.raises(Blocked, match="compaction"):
        bench.put(2, 1, "two")
    bench.catalog.tables[NAME].versions = 0
    bench.put(2, 1, "two")
    assert bench.rows() == [("1", "two")]


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("short", Refused),
        ("Access denied; secret", Refused),
        ("Data quality error: secret", RefusedRow),
        ("unheard of: secret", Blocked),
        ("unheard", Unavailable),
    ],
)
def test_a_failure_has_its_kind_and_quotes_no_row(start, impatient, fault, error):
    bench = start()
    bench.loads.faults.append(fault)
    with pytest.raises(TailraceError) as raised:
        bench.put(1, 1, "secret")
    assert raised.type is error and "secret" not in str(raised.value)


def test_a_frontend_without_backends_is_unavailable(start, impatient):
    bench = start()
    bench.cluster.backends_alive = False
    with pytest.raises(Unavailable, match="FAILED"):
        bench.put(1, 1, "one")


def test_strict_mode_refuses_what_would_be_null(start):
    bench = start()
    bench.catalog.tables[NAME].columns["v"] = "INT"
    with pytest.raises(RefusedRow):
        bench.put(1, 1, "one")
    assert bench.rows() == []


def test_a_dropped_table_or_database_is_missing(start):
    bench = start()
    for gone in (bench.catalog.tables, bench.catalog.databases):
        gone.clear()
        with pytest.raises(Missing):
            bench.put(1, 1, "one")


def test_redirects_lead_only_to_the_clusters_hosts(start):
    bench, named = start(), start(backends=["local*"])
    for each in (bench, named):
        each.cluster.backend_host, each.catalog.listed_backends = "localhost", None
    with pytest.raises(Refused, match="backends"):
        bench.put(1, 1, "one")
    assert bench.statuses == []
    bench.catalog.listed_backends = ["localhost"]
    for each in (bench, named):
        each.put(1, 1, "one")
        assert each.rows() == [("1", "one")]


def test_options_shape_the_table(start):
    table = table_of({"v": INT, "at": Type(Kind.DATE), "id": INT}, (3, 2))
    layout = {"buckets": 4, "partition": {"column": "at", "by": "month"}}
    bench = start(table, layout=layout, buckets=9, replicas=1, properties={"enable_persistent_index": True})
    assert bench.catalog.tables[NAME].sql == (
        "CREATE TABLE `shop`.`t` (`id` INT NOT NULL, `at` DATE NOT NULL, `v` INT NULL) PRIMARY KEY (`id`, `at`)"
        " PARTITION BY date_trunc('month', `at`) DISTRIBUTED BY HASH (`id`, `at`) BUCKETS 4"
        " PROPERTIES ('enable_persistent_index' = 'true', 'replication_num' = '1')"
    )
    with pytest.raises(Refused, match="not in its key"):
        start(table, layout={"partition": {"column": "v"}})


@pytest.mark.parametrize("version", [(3, 2, 16), (3, 5, 0)])
@pytest.mark.parametrize(
    ("type", "key"),
    [
        (MOMENT, datetime(2020, 1, 2, 3, 4, 5, 6)),
        (Type(Kind.DECIMAL, 5, 2), Decimal("1.50")),
        (text(size=200), "é'" * 99),
    ],
)
def test_any_key_finds_its_row_again(start, version, type, key):
    bench = start(table := table_of({"k": type, "名 *": MOMENT}), version)
    row = key, datetime(1999, 1, 1, microsecond=1)
    bench.put(1, *row)
    assert bench.writer.read(NAME, table, [(key,)]) == [row]
    write(bench.writer, NAME, table, remove(table, 2, *row))
    assert bench.rows() == []


def test_alters_are_waited_for_one_at_a_time(start):
    bench = start(table_of({"id": INT, "gone": INT, "n": INT}))
    bench.put(1, 1, 2, 3)
    assert bench.alter(table_of({"id": INT, "n": Column(3, "", BIGINT), "gone": Column(4, "", VARCHAR, fill="it's")}))
    bench.put(2, 2, 1 << 40, None)
    assert bench.rows() == [("1", "3", "it's"), ("2", str(1 << 40), None)]
    bench.catalog.cancel_alters = True
    assert not bench.alter(replace(bench.table, columns=bench.table.columns[:2]))


@pytest.mark.parametrize(("version", "in_place"), [((3, 2, 16), False), ((3, 3, 2), True)])
def test_only_later_versions_rename_a_column(start, version, in_place):
    bench = start(version=version)
    assert bench.alter(table_of({"id": INT, "w": VARCHAR})) is in_place
    assert any("RENAME" in sql for sql in bench.catalog.statements) is in_place
    assert not bench.alter(table_of({"id": BIGINT, "w": VARCHAR}))


def test_a_table_moves_to_another_database(start):
    bench, new = start(), TableName("other", "u")
    bench.put(1, 1, "one")
    bench.writer.rename(NAME, new)
    assert list(bench.catalog.tables) == [new] and bench.rows(new) == [("1", "one")]


def test_an_old_server_and_a_wrong_password_are_named(start):
    with pytest.raises(TailraceError, match=r"older than StarRocks 3\.2"):
        start(version=(3, 1, 9))
    with pytest.raises(TailraceError, match="user and password") as raised:
        start(password="secret").put(1, 1, "one")
    assert "secret" not in str(raised.value)


def test_check_follows_a_loads_redirect_and_begins_nothing(start):
    bench, named = start(), start(backends=["local*"])
    for each in (bench, named):
        each.cluster.backend_host, each.catalog.listed_backends = "localhost", None
    with pytest.raises(Refused, match="redirected to localhost"):
        bench.writer.problems([TABLE])
    assert named.writer.problems([TABLE]) == [] and named.statuses == []


@pytest.mark.parametrize("by_frontend", [False, True])
def test_a_missing_grant_holds_the_table_and_is_named(start, by_frontend):
    bench = start()
    bench.loads.may_insert, bench.cluster.frontend_denies = False, by_frontend
    with pytest.raises(Refused, match="grant INSERT"):
        bench.put(1, 1, "one")


@pytest.mark.parametrize("fill", ["it's", ""])
def test_a_column_that_was_added_with_a_default_is_widened_in_place(start, fill):
    bench = start()
    bench.put(1, 1, "one")
    assert bench.alter(table_of({"id": INT, "v": VARCHAR, "a": Column(3, "", text(size=5), fill=fill)}))
    assert bench.alter(table_of({"id": INT, "v": VARCHAR, "b": Column(3, "", text(size=9))}))
    assert bench.catalog.tables[NAME].columns["b"] == "VARCHAR(36)" and bench.rows() == [("1", "one", fill)]
