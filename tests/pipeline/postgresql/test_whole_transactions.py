"""A transaction that empties and reloads tables reaches a target's readers all at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import pytest

from support.databases import MySQL
from support.waiting import eventually

pytestmark = pytest.mark.slow

TABLES = (
    "CREATE TABLE prices (id int PRIMARY KEY, n int, pad text); CREATE TABLE loads (id int PRIMARY KEY, n int);"
    " CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO loads VALUES (1, 0)"
)
STATE = (
    "SELECT (SELECT n FROM public.loads), (SELECT count(*) FROM public.bag), count(*), min(n), max(n)"
    " FROM public.prices WHERE {}"
)


def reload(number, rows=3, before=0):
    """Return a transaction that replaces every row, after inserting `before` rows that it never shows."""
    fill = "INSERT INTO prices SELECT g, {}, repeat('x', 500) FROM generate_series({}, {}) g"
    return (
        f"BEGIN; UPDATE loads SET n = {number}; {fill.format(-1, -before, -1)}; TRUNCATE prices, bag;"
        f" {fill.format(number, 1, rows)}; INSERT INTO bag VALUES (1), (1); COMMIT"
    )


@contextmanager
def watching(database, live="true"):
    """Yield the set of states that a reader sees, which is complete once the block ends."""
    seen, done = set(), Event()

    def watch(cursor):
        while not done.wait(0.001):
            cursor.execute(STATE.format(live))
            seen.add(tuple(cursor.fetchone()))

    with closing(database.connect()) as connection, ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch, connection.cursor())
        try:
            yield seen
        finally:
            done.set()
            watcher.result()


@pytest.fixture
def mysql(target_server):
    with closing((database := MySQL(target_server)).connection):
        database.run("DROP DATABASE IF EXISTS public")
        yield database


@pytest.mark.parametrize("case", ["postgresql", "mysql", "soft deletes", "two-phase"])
def test_a_reloaded_table_is_never_seen_empty(request, deploy, source, target, target_server, case):
    source.run(TABLES, reload(0))
    settings, live = {}, "true"
    if case == "soft deletes":
        settings, live = {"rules": {"public.prices": {"deletes": "soft"}}}, "_tailrace_deleted_at IS NULL"
    elif case != "postgresql":
        target = request.getfixturevalue("mysql")
        commit = {"commit": "two-phase"} if case == "two-phase" else {}
        settings = {"target": None, "others": {"copy": {"url": target_server.url, **commit}}}
    deployment = deploy(**settings).start().catch_up()
    with watching(target, live) as seen:
        for number in range(1, 16):
            source.run(reload(number))
            eventually(lambda n=number: (n, 2, 3, n, n) in seen)
        source.run("BEGIN; UPDATE loads SET n = 16; TRUNCATE prices, bag; COMMIT")
        eventually(lambda: (16, 0, 0, None, None) in seen)
    assert seen - {(0, 2, 3, 0, 0), (16, 0, 0, None, None)} == {(n, 2, 3, n, n) for n in range(1, 16)}
    assert deployment.catch_up().command("verify").returncode == 0
    assert deployment.copies("public.prices") == 1
    assert "has drifted" not in deployment.log


@pytest.mark.parametrize("before", [0, 10_000])
def test_a_large_reload_stays_whole_through_crashes(deploy, source, target, before):
    source.run(TABLES, reload(0))
    deployment = deploy().start().catch_up()
    with watching(target) as seen:
        eventually(lambda: seen)
        deployment.arm("capture-inside-transaction")
        source.run(reload(1, 30_000, before))
        deployment.await_crash("capture-inside-transaction")
        deployment.kill("copy")
        deployment.start("copy")
        eventually(lambda: (1, 2, 30_000, 1, 1) in seen)
    assert seen == {(0, 2, 3, 0, 0), (1, 2, 30_000, 1, 1)}
    deployment.assert_equal()
    assert deployment.copies("public.prices") == 1


def test_a_truncate_by_itself_frees_the_table_s_files(deploy, source, target):
    source.run(TABLES, reload(0))
    deployment = deploy().start().catch_up()
    source.run("TRUNCATE prices")
    deployment.assert_equal()
    assert target.value("SELECT pg_relation_size('prices')") == 0


def test_a_replay_stops_before_or_after_a_reload_but_not_inside_it(deploy, source, target):
    source.run(TABLES, reload(0))
    deployment = deploy().start().catch_up()
    places = []
    for number in (1, 2, 3):
        source.run(reload(number))
        places.append(source.value("SELECT pg_current_wal_insert_lsn()::text"))
    deployment.catch_up()
    for number in (2, 1):
        replayed = deployment.command("replay", "copy", "--until", places[number - 1], "--yes")
        assert replayed.returncode == 0, replayed.stderr
        assert target.run(STATE.format("true")) == [(number, 2, 3, number, number)]


@pytest.mark.parametrize("change", ["TRUNCATE loads", "ALTER TABLE loads ADD extra int"])
def test_a_spread_table_keeps_the_rows_that_follow_a_notice_in_its_transaction(deploy, source, target, change):
    source.run(TABLES, reload(0))
    deployment = deploy(rules={"public.loads": {"channel": "spread"}}).set_up().start().catch_up()
    source.run("UPDATE loads SET n = 1")
    eventually(lambda: deployment.table("public.loads").channel == "spread")
    with closing(target.connect()) as reader:  # its lock delays the notice, but not the rows of other channels
        reader.execute("BEGIN; SELECT FROM loads")
        source.run(f"BEGIN; {change}; INSERT INTO loads SELECT g, 2 FROM generate_series(10, 200) g; COMMIT")
        reader.execute("SELECT pg_sleep(5)")
    deployment.assert_equal()
    assert deployment.copies("public.loads") == 1


def test_a_copy_that_is_asked_for_while_capture_is_down_inside_a_reload_waits_for_its_end(deploy, source, target):
    source.run(TABLES, reload(0))
    deployment = deploy().start().catch_up()
    with watching(target) as seen:
        eventually(lambda: seen)
        deployment.arm("capture-inside-transaction")
        source.run(reload(1, 30_000))
        eventually(lambda: not deployment.children["capture"].alive)
        assert deployment.command("recopy", "public.bag").returncode == 0
        deployment.start("capture")
        deployment.assert_equal()
    assert {state[2:] for state in seen} <= {(3, 0, 0), (30_000, 1, 1)}


@pytest.mark.xfail(reason="the TRUNCATE ends the copy, and a writer commits at the end of a copy")
def test_a_reload_stays_whole_when_it_truncates_a_table_that_is_being_copied(deploy, source, target):
    source.run(TABLES, reload(0), "CREATE TABLE slow (id int PRIMARY KEY)")
    deployment = deploy(copy={"rows_per_second": 100}).start().catch_up()
    source.run("INSERT INTO slow SELECT generate_series(1, 20000)")
    assert deployment.catch_up().command("recopy", "public.slow").returncode == 0
    eventually(lambda: "will be copied again" in deployment.log)
    with watching(target) as seen:
        source.run(reload(1).replace("TRUNCATE", "TRUNCATE slow,"))
        deployment.assert_equal()
    assert seen <= {(0, 2, 3, 0, 0), (1, 2, 3, 1, 1)}
