"""`mode: history`, and a target's `flush` period."""

import json
import sqlite3
from contextlib import closing

import pytest

from support.bank import open_accounts, transfer
from support.load import busy, numbers
from support.topics import expire
from support.waiting import eventually
from tailrace.crash_points import Point


@pytest.fixture
def audit(tmp_path, deploy, schema, mysql, postgres):
    """A pipeline into three histories, and a function that reads one table's from all of them."""
    file = tmp_path / "audit.db"
    lite = {"lite": {"url": f"sqlite:///{file}", "mode": "history"}}
    deployment = deploy(f"{schema}.*", each={"mode": "history"}, others=lite, channels=2)

    def read(table, columns="op, row_before, row_after"):
        deployment.catch_up()
        query = f"SELECT {columns} FROM {{}} ORDER BY seq, recorded_at"
        with closing(sqlite3.connect(file, timeout=30)) as connection:
            found = [connection.execute(query.format(f"{schema}__{table}")).fetchall()]
        found += [target.run(query.format(f"{schema}.{table}")) for target in (mysql, postgres)]
        found = [
            [tuple(json.loads(v) if str(v)[0] == "{" and isinstance(v, str) else v for v in row) for row in rows]
            for rows in found
        ]
        assert found[0] == found[1] == found[2]
        return found[0]

    return deployment, read


def test_nothing_is_ever_removed_or_doubled(source, schema, audit):
    deployment, read = audit
    open_accounts(source, 20)
    source.run("CREATE TABLE t (id INT PRIMARY KEY, d DECIMAL(30,2), day DATE)", "INSERT INTO t VALUES (1, 1.5, NULL)")
    deployment.start().catch_up()
    with busy(source, schema, transfer(20), pause=0.01):
        for point in (Point.WRITER_AFTER_FLUSH, Point.WRITER_AFTER_COMMIT):
            deployment.arm(point)
            deployment.await_crash(point)
    deployment.arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    source.run("SET sql_mode = ''", "UPDATE t SET day = '0000-00-00'", "UPDATE t SET id = 2", "ALTER TABLE t DROP d")
    deployment.await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    source.run("DELETE FROM t", "INSERT INTO t VALUES (3, '2020-01-02')")
    assert deployment.catch_up().command("recopy", f"{schema}.t").returncode == 0
    deployment.catch_up()
    source.run("TRUNCATE t", "RENAME TABLE t TO u", "INSERT INTO u VALUES (4, NULL)", "DROP TABLE u")

    rows = read("t")
    assert [op for op, _, _ in rows] == [
        *["copy_begun", "copy", "copy_done", "update", "update", "alter", "delete", "insert"],
        *["recopy_begun", "copy", "copy_done", "truncate", "rename"],
    ]
    first, zero = {"id": 1, "d": "1.50", "day": None}, {"day": "0000-00-00"}
    assert rows[3:5] == [("update", first, first | zero), ("update", first | zero, first | zero | {"id": 2})]
    assert read("u", "op, row_key") == [("rename", None), ("insert", {"id": 4}), ("drop", None)]
    journal = [after["amount"] for op, _, after in read("journal") if op == "insert"]
    assert journal == [amount for (amount,) in source.run("SELECT amount FROM journal")]
    places = read("accounts", "op, source_position, committed_at IS NOT NULL")
    assert [(place.split(".")[0], timed) for op, place, timed in places if op == "update"] == [("binlog", 1)] * 2 * len(
        journal
    )


@pytest.mark.slow
def test_a_gap_is_a_row_and_a_strangers_table_is_left_alone(source, mysql, schema, audit):
    deployment, _ = audit
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment.start().catch_up().kill("mysql", "postgres", "lite")
    source.run("UPDATE t SET id = 2")
    eventually(lambda: "capture" not in deployment.wait(1).behind and deployment.status().transactions)
    deployment.kill()
    expire(deployment)
    deployment.start().catch_up()
    ops = [op for (op,) in mysql.run(f"SELECT op FROM {schema}.t ORDER BY seq, recorded_at")]
    assert ops[:3] == ["copy_begun", "copy", "copy_done"]
    assert ops[-4:] == ["recopy_begun", "copy", "delete", "copy_done"]

    mysql.run(f"CREATE TABLE {schema}.theirs (id INT)")
    source.run("CREATE TABLE theirs (id INT)")
    assert "not a history" in deployment.await_state(f"{schema}.theirs", "held", "mysql").cause
    assert "not a history" in deployment.command("check").stdout


@pytest.mark.slow
def test_rows_wait_for_the_flush_period_unless_somebody_waits(source, mysql, postgres, schema, deploy, tmp_path):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    lazy = {"lazy": {"url": f"sqlite:///{tmp_path}/lazy.db", "flush": "1h"}}
    deployment = deploy(f"{schema}.*", targets=["mysql"], others=lazy).start().catch_up()

    def count():
        with closing(sqlite3.connect(tmp_path / "lazy.db", timeout=30)) as connection:
            return connection.execute(f"SELECT COUNT(*) FROM {schema}__t").fetchone()[0]

    for id in range(3):
        source.run(f"INSERT INTO t VALUES ({id})")
        eventually(lambda id=id: mysql.run(f"SELECT 1 FROM {schema}.t WHERE id = {id}"))
    assert count() == 0
    deployment.catch_up()
    assert count() == 3


@pytest.mark.slow
def test_a_held_table_that_is_dropped_and_made_again_loses_nothing(source, mysql, schema, deploy):
    create = "CREATE TABLE t (id INT PRIMARY KEY)"
    source.run(create)
    deployment = deploy(f"{schema}.*", targets=["mysql"], each={"mode": "history"}).start().catch_up()
    mysql.run(f"ALTER TABLE {schema}.t ADD CONSTRAINT no_inserts CHECK (op <> 'insert')")
    source.run("INSERT INTO t VALUES (1)")
    deployment.await_state(f"{schema}.t", "held")
    source.run("ALTER TABLE t ADD v INT", "DROP TABLE t", create, "INSERT INTO t VALUES (2)")
    eventually(lambda: "waiting for the table that had the name" in deployment.log)
    mysql.run(f"ALTER TABLE {schema}.t DROP CHECK no_inserts")
    assert deployment.command("resume", "mysql").returncode == 0
    deployment.catch_up()
    ops = [op for (op,) in mysql.run(f"SELECT op FROM {schema}.t ORDER BY recorded_at, seq")]
    assert ops[:6] == ["copy_begun", "copy_done", "insert", "alter", "drop", "copy_begun"] and len(ops) == 8


@pytest.mark.slow
def test_a_feeds_misfit_holds_its_history_even_if_the_next_change_mends_it(fed, schema):
    name = f"{schema}.t"
    rules = {name: {"key": ["id"], "types": {"id": "int", "n": "int"}}}
    feed, deployment = fed("ogg", name, targets=["mysql"], each={"mode": "history"}, rules=rules)
    feed.send(feed.ogg(name, "I", None, {"id": 1, "n": "many"}), feed.ogg(name, "U", None, {"id": 1, "n": 2}))
    assert deployment.start().wait().held


@pytest.mark.slow
def test_a_flush_period_leaves_no_transaction_open_and_no_table_aside(source, postgres, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, v LONGTEXT)", "CREATE TABLE u LIKE t")
    lazy = {"url": postgres.url.replace("postgresql", "postgresql+psycopg", 1), "flush": "1h"}
    deployment = deploy(f"{schema}.*", targets=[], others={"lazy": lazy}, channels=1).start().catch_up()
    large = "INSERT INTO t (v) VALUES " + ", ".join(["(REPEAT('x', 1000000))"] * 10)
    source.run(large)
    eventually(lambda: postgres.value(f"SELECT COUNT(*) FROM {schema}.t") == 10)

    def write(cursor, _):
        for table in "tu":
            cursor.execute(f"INSERT INTO {table} (v) VALUES ('')")

    with busy(source, schema, write, pause=0.01):
        postgres.run("BEGIN", f"LOCK TABLE {schema}.t")
        source.run(large)
        deployment.await_state(f"{schema}.t", "stale")
        postgres.run("COMMIT")
        deployment.await_state(f"{schema}.t", "live")


@pytest.mark.slow
def test_a_recopy_deletes_the_rows_that_it_finds_gone(source, schema, audit):
    deployment, read = audit
    source.run("CREATE TABLE t (a INT, b VARCHAR(9), n INT, PRIMARY KEY (b, a))", "INSERT INTO t VALUES (0, 'x', 0)")
    deployment.start().catch_up()
    source.run("TRUNCATE t", f"INSERT INTO t SELECT i, 'x', 0 FROM {numbers(1300)}")
    source.run("UPDATE t SET a = -a WHERE a = 1", "UPDATE t SET n = 1 WHERE a = 2", "DELETE FROM t WHERE a = 3")
    deployment.catch_up()
    source.run("SET sql_log_bin = 0", "DELETE FROM t WHERE a <= 1200", "SET sql_log_bin = 1")
    for _ in range(2):
        assert deployment.command("recopy", f"{schema}.t").returncode == 0
        deployment.catch_up()
    deleted = [before for op, before, _ in read("t") if op == "delete"]
    expected = [{"a": a, "b": "x", "n": int(a == 2)} for a in (-1, *range(2, 1201))]
    assert sorted(deleted, key=lambda row: row["a"]) == expected


@pytest.mark.slow
def test_a_pipeline_that_starts_without_a_copy_deletes_nothing(source, schema, audit):
    deployment, read = audit
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment.start().catch_up().kill()
    eventually(lambda: deployment.command("destroy", "--yes").returncode == 0)
    deployment.settings["source"]["start"] = "now"
    deployment.save()
    deployment.start()
    assert sorted(op for op, _, _ in read("t")) == ["copy", *["copy_begun"] * 2, *["copy_done"] * 2]
