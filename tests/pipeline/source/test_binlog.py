"""What real sessions leave in the binlog, and what they keep out of it."""

import os
from contextlib import closing

import pytest

from support.load import busy, numbers
from support.waiting import eventually


@pytest.mark.slow
def test_xa_transactions_outlive_capture(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    with closing(source.connect()) as early, closing(source.connect()) as kept, closing(source.connect()) as undone:

        def prepare(session, key):
            for step in ("XA START '{0}'", "INSERT INTO {1}.t VALUES ({0})", "XA END '{0}'", "XA PREPARE '{0}'"):
                session.query(step.format(key, schema))

        prepare(early, 1)
        deployment = deploy(f"{schema}.*").start().catch_up()
        prepare(kept, 2)
        prepare(undone, 3)
        deployment.assert_equal(schema)
        deployment.kill("capture")
        deployment.start()
        kept.query("XA COMMIT '2'")
        undone.query("XA ROLLBACK '3'")
        deployment.assert_equal(schema)
        assert deployment.table(f"{schema}.t").copies == 1
        early.query("XA COMMIT '1'")
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_myisam_tables_and_their_rollbacks(source, schema, deploy):
    source.run(
        "CREATE TABLE keyed (id INT PRIMARY KEY) ENGINE = MyISAM",
        "CREATE TABLE heap (id INT) ENGINE = MyISAM",
        "INSERT INTO keyed VALUES (1)",
        "INSERT INTO heap VALUES (1), (1)",
    )
    deployment = deploy(f"{schema}.*").start().catch_up()
    source.run("BEGIN", "INSERT INTO keyed VALUES (2)", "DELETE FROM heap LIMIT 1", "ROLLBACK", "FLUSH BINARY LOGS")
    with pytest.raises(Exception, match="1062"):
        source.run("INSERT INTO keyed VALUES (3), (1), (4)")
    deployment.assert_equal(schema)


@pytest.mark.parametrize("image", ["MINIMAL", pytest.param("NOBLOB", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_hot_row_that_is_logged_in_part_keeps_moving(source, mysql, schema, deploy, image):
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, body TEXT, doc JSON)", "INSERT INTO t VALUES (1, 0, 'long', '[]')"
    )
    deployment = deploy(f"{schema}.*").start().catch_up()

    def bump(cursor, _):
        cursor.execute("UPDATE t SET n = n + 1")

    source.run(f"SET GLOBAL binlog_row_image = {image}")
    try:
        with busy(source, schema, bump, pause=0):
            eventually(lambda: mysql.value(f"SELECT n FROM {schema}.t") > 500)
            deployment.catch_up()
    finally:
        source.run("SET GLOBAL binlog_row_image = FULL")
    deployment.assert_equal(schema)
    assert deployment.table(f"{schema}.t").copies == 1


def test_a_table_without_a_key_is_copied_under_load(source, schema, deploy):
    source.run("CREATE TABLE t (n INT)", f"INSERT INTO t SELECT i MOD 50 FROM {numbers(5000)}")

    def shuffle(cursor, chance):
        cursor.execute("UPDATE t SET n = %s WHERE n = %s LIMIT 2", [chance.randrange(50), chance.randrange(50)])

    with busy(source, schema, shuffle, pause=0.01):
        deployment = deploy(f"{schema}.*").start().catch_up()
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_tagged_gtids(source, schema, deploy):
    if source.server.version not in ("8.4", "9") or not source.server.gtid:
        pytest.skip("tags need MySQL 8.3 with GTIDs on")
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    deployment = deploy(f"{schema}.*").start().catch_up()
    source.run("SET gtid_next = 'AUTOMATIC:batch'", "INSERT INTO t VALUES (1)", "FLUSH BINARY LOGS")
    deployment.assert_equal(schema)
    deployment.kill("capture")
    source.run("INSERT INTO t VALUES (2)")
    deployment.start().assert_equal(schema)


@pytest.mark.slow
def test_rows_of_64_megabytes(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY, v LONGBLOB)")
    fill = f"REPEAT(x'{os.urandom(1024).hex()}', 65536)"
    source.run(f"INSERT INTO t VALUES (1, {fill})")
    deployment = deploy(f"{schema}.*").start().catch_up()
    source.run(f"INSERT INTO t VALUES (2, {fill})", "UPDATE t SET v = REVERSE(v) WHERE id = 1")
    deployment.catch_up()
    digests = f"SELECT id, MD5(v) FROM {schema}.t ORDER BY id"
    assert [target.run(digests) for target in deployment.targets.values()] == [source.run(digests)] * 2


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_positions_past_four_gibibytes(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    source.run("CREATE TABLE ballast (id INT PRIMARY KEY, n INT, v LONGBLOB)")
    source.run("INSERT INTO ballast VALUES (1, 0, REPEAT('x', 16 << 20))")
    deployment = deploy(f"{schema}.t", targets=["mysql"]).start().catch_up()
    source.run("BEGIN", "INSERT INTO t VALUES (1)", *["UPDATE ballast SET n = n + 1"] * 135)
    source.run("INSERT INTO t VALUES (2)", "COMMIT", "INSERT INTO t VALUES (3)")
    assert max(size for _, size, *_ in source.run("SHOW BINARY LOGS")) > 2**32
    deployment.catch_up(600).kill("capture")
    source.run("DELETE FROM t WHERE id = 1", "DROP TABLE ballast")
    deployment.start().assert_equal(schema, seconds=600)
    assert deployment.table(f"{schema}.t").copies == 1


def test_a_reset_binlog_is_not_taken_for_the_old_one(source, schema, deploy):
    old = source.server.version in ("5.7", "8.0", "mariadb")
    reset = "RESET MASTER" if old else "RESET BINARY LOGS AND GTIDS"
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", reset, "INSERT INTO t VALUES (1)")
    began = source.value("SELECT NOW()")
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    deployment.kill("capture")
    eventually(lambda: source.value("SELECT NOW()") > began)
    source.run("INSERT INTO t VALUES (2)", reset, *(f"INSERT INTO t VALUES ({key})" for key in range(3, 60)))
    deployment.start().assert_equal(schema)
