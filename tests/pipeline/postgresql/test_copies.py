"""Copies beside the stream, where what is logged and what is visible part ways."""

import threading
from contextlib import closing

import pytest

from support.postgresql import differences
from support.topics import read_topic
from support.waiting import eventually
from tailrace.wire.marks import Mark

LARGE = "repeat(md5({}::text), 100)"


def keep_running(source, statement, stop):
    with closing(source.connect()) as connection:
        while not stop.wait(0.002):
            connection.execute(statement.encode())


@pytest.fixture
def load(source):
    """Runs statements over and over, until its `stop` is called."""
    stop, threads = threading.Event(), []

    def start(*statements):
        threads.extend(threading.Thread(target=keep_running, args=(source, each, stop)) for each in statements)
        for thread in threads:
            thread.start()

    def end():
        stop.set()
        for thread in threads:
            thread.join()

    start.stop = end
    yield start
    end()


def test_busy_tables_are_copied_whole_with_large_values_moving_keys_and_no_key(deploy, source, load):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        f"INSERT INTO t SELECT g, 0, {LARGE.format('g')} FROM generate_series(1, 1500) g",
        "CREATE TABLE bag AS SELECT g % 10 AS n FROM generate_series(1, 1000) g; ALTER TABLE bag REPLICA IDENTITY FULL",
    )
    some = "(SELECT (random() * 1500)::int)"
    load(
        f"UPDATE t SET n = n + 1 WHERE id = {some}; UPDATE t SET id = -id WHERE id IN ({some}, -{some})",
        "INSERT INTO bag VALUES (1); UPDATE bag SET n = n + 1 WHERE ctid = (SELECT min(ctid) FROM bag)",
    )
    deployment = deploy(copy={"chunk_rows": 100}).start().catch_up()
    load.stop()
    deployment.assert_equal()
    assert deployment.copies("public.t") == deployment.copies("public.bag") == 1


@pytest.mark.slow
def test_a_table_is_not_copied_before_a_transaction_from_before_its_publication_ends(deploy, source):
    source.run("CREATE TABLE first (id int PRIMARY KEY); CREATE TABLE later (id int PRIMARY KEY)")
    deployment = deploy(tables=["public.first"]).start().catch_up()
    with closing(source.connect(autocommit=False)) as open_one:
        open_one.execute("INSERT INTO later VALUES (1)")
        deployment.settings["source"]["tables"] = ["public.*"]
        deployment.apply()
        eventually(lambda: (table := deployment.table("public.later")) and "end of transaction" in table.cause)
        open_one.execute("INSERT INTO later VALUES (2)")
        open_one.commit()
    source.run("INSERT INTO later VALUES (3)")
    deployment.assert_equal()

    deployment.settings["source"]["tables"] = ["public.later"]
    deployment.apply()
    eventually(lambda: source.run("SELECT DISTINCT tablename FROM pg_publication_tables") == [("later",)])


@pytest.mark.slow
@pytest.mark.parametrize("restarted", [False, True])
def test_a_copy_waits_for_a_commit_that_is_streamed_but_not_visible(deploy, source, target, restarted):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')")
    deployment = deploy().start().catch_up()
    source.run("SET synchronous_commit = local", "ALTER SYSTEM SET synchronous_standby_names = 'absent'")
    try:
        source.run("SELECT pg_reload_conf()")
        with closing(source.connect()) as waiting:
            eventually(lambda: waiting.execute("SHOW synchronous_standby_names").fetchone() == ("absent",))
            commit = threading.Thread(target=waiting.execute, args=["UPDATE t SET v = 'new'"])
            commit.start()
            eventually(lambda: target.value("SELECT v FROM t") == "new")
            if restarted:
                deployment.kill("capture")
                deployment.start()
            assert deployment.command("recopy", "public.t").returncode == 0
            eventually(lambda: "visible" in (cause := deployment.table("public.t").cause) or "transaction" in cause)
            assert source.value("SELECT v FROM t") == "old"
            waiting.cancel()
            commit.join()
    finally:
        source.run("ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
    deployment.assert_equal()


@pytest.mark.slow
def test_a_large_transaction_with_ddl_is_applied_once_after_a_crash_inside_it(deploy, source):
    source.run("CREATE TABLE bag (n int, pad text); ALTER TABLE bag REPLICA IDENTITY FULL")
    deployment = deploy().start().catch_up()
    deployment.arm("capture-inside-transaction")
    fill = "INSERT INTO bag SELECT g, repeat('x', 500) FROM generate_series(1, {}) g"
    source.run(f"BEGIN; {fill.format(100)}; ALTER TABLE bag ADD c int DEFAULT 1; {fill.format(30_000)}; COMMIT")
    deployment.await_crash("capture-inside-transaction")
    deployment.assert_equal()
    assert deployment.copies("public.bag") == 1


@pytest.mark.slow
@pytest.mark.parametrize("change", ["ADD c int DEFAULT 1", "ALTER n DROP NOT NULL"])
def test_a_large_transaction_that_reveals_an_earlier_change_of_its_table_stays_whole(deploy, source, change):
    source.run("CREATE TABLE bag (n int NOT NULL, pad text); ALTER TABLE bag REPLICA IDENTITY FULL")
    deployment = deploy().set_up(triggers=False).start().catch_up()
    deployment.kill("capture")
    source.run(f"ALTER TABLE bag {change}")
    value = "NULL" if "NULL" in change else "g"
    source.run(f"INSERT INTO bag SELECT {value}, repeat('x', 500) FROM generate_series(1, 30000) g")
    deployment.arm("capture-inside-transaction")
    deployment.start("capture").await_crash("capture-inside-transaction")
    deployment.assert_equal()
    assert deployment.copies("public.bag") == 1
    marks = [Mark.decode(m.value()) for m in read_topic(deployment.settings["kafka"], f"{deployment.name}.marks")]
    *parts, _ = (mark for mark in marks if mark.events)
    assert parts
    assert not any(mark.finished for mark in parts)


@pytest.mark.slow
def test_a_table_that_policies_filter_is_held_until_its_rows_can_be_read(deploy, source, target):
    source.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    user, url = source.user()
    deployment = deploy(url=url).set_up()
    source.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id = 1)")
    assert "row-level security" in deployment.start().await_state("public.t", "held").cause
    assert f'ALTER ROLE "{user}" WITH BYPASSRLS' in deployment.command("check").stdout
    deployment.set_up()
    eventually(lambda: deployment.table("public.t").state == "live")
    assert differences(source, target) == []


@pytest.mark.slow
def test_a_large_table_gets_its_plain_indexes_when_its_copy_ends(deploy, source, target):
    source.run(
        "CREATE TABLE t (id int PRIMARY KEY, a int)",
        "CREATE INDEX ON t (a)",
        "INSERT INTO t SELECT i, i FROM generate_series(1, 60000) i",
        "ANALYZE t",
    )
    count = "SELECT count(*) FROM pg_indexes WHERE tablename = 't'"
    deployment = deploy(copy={"rows_per_second": 15_000}).start()
    assert eventually(lambda: target.value(count)) == 1
    deployment.catch_up()
    assert target.value(count) == 2
