"""The first copies of many small tables, which go in waves, and copies whose rows go in bundles."""

from contextlib import closing, contextmanager

import pytest

from support.databases import PostgreSQL, differences
from support.load import numbers
from support.topics import read_topic
from support.waiting import eventually
from tailrace.crash_points import Point
from tailrace_control.trace.story import trace

pytestmark = pytest.mark.slow

TABLES = 40


def create_tables(source, count=TABLES):
    for number in range(count):
        source.run(
            f"CREATE TABLE t{number} (id INT PRIMARY KEY, n INT, KEY (n))",
            f"INSERT INTO t{number} SELECT i, {number} FROM {numbers(3)}",
        )


@pytest.mark.parametrize("name", ["mysql", "postgres"])
def test_a_batch_of_notices_survives_a_kill_and_a_table_that_is_refused(source, schema, deploy, name):
    create_tables(source)
    deployment = deploy(f"{schema}.*", targets=[name])
    target = deployment.targets[name]
    target.run(f"CREATE SCHEMA {schema}", f"CREATE TABLE {schema}.t20 (a INT)", f"INSERT INTO {schema}.t20 VALUES (1)")
    deployment.arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    deployment.start().await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    assert len(deployment.wait().held) == 1
    states = {n: deployment.table(f"{schema}.t{n}", name).state for n in range(TABLES)}
    assert states == dict.fromkeys(range(TABLES), "live") | {20: "held"}

    target.run(f"DROP TABLE {schema}.t20")
    assert deployment.command("resume", name).returncode == 0
    deployment.assert_equal(schema)
    assert {deployment.table(f"{schema}.t{n}").copies for n in range(TABLES) if n != 20} == {1}


@contextmanager
def blocking_creation(postgres, name):
    """Create the table in an open transaction, which another CREATE TABLE waits for. Yield whether one does."""
    other = PostgreSQL(postgres.server)
    with closing(other.connection):
        other.run("BEGIN", f"CREATE TABLE {name} (a INT)")
        yield lambda: postgres.value("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid'")


def test_a_table_that_cannot_be_created_yet_holds_up_no_other(source, postgres, schema, deploy):
    create_tables(source)
    postgres.run(f"CREATE SCHEMA {schema}")
    with blocking_creation(postgres, f"{schema}.t15") as is_blocked:
        deployment = deploy(f"{schema}.*", targets=["postgres"], channels=2).start()
        eventually(is_blocked, 120)
        for number in set(range(TABLES)) - {15}:
            deployment.await_state(f"{schema}.t{number}", "live")
    deployment.assert_equal(schema)


def test_a_table_that_is_restored_while_its_batch_waits_is_copied_again(source, postgres, schema, deploy):
    """With one reader, the first eight tables' copies end in the mark in which the next eight begin."""
    create_tables(source, 10)
    postgres.run(f"CREATE SCHEMA {schema}")
    with blocking_creation(postgres, f"{schema}.t8") as is_blocked:
        deployment = deploy(f"{schema}.*", targets=["postgres"], channels=1, copy={"readers": 1}).start()
        eventually(is_blocked, 120, 0.01)
        stamp = postgres.value(f"SELECT obj_description('{schema}.t7'::regclass, 'pg_class')")
        postgres.run(
            f"CREATE TABLE {schema}.dumped (LIKE {schema}.t7 INCLUDING ALL); DROP TABLE {schema}.t7;"
            f" ALTER TABLE {schema}.dumped RENAME TO t7; COMMENT ON TABLE {schema}.t7 IS '{stamp}'"
        )
    deployment.assert_equal(schema)


def test_a_new_table_that_is_restored_while_its_batch_waits_is_copied_again(source, postgres, schema, deploy):
    """The dump is from before the target was emptied, and has a row that the source has since deleted."""
    create_tables(source, 8)
    postgres.run(f"CREATE SCHEMA {schema}")
    with blocking_creation(postgres, f"{schema}.t4") as is_blocked:
        deployment = deploy(f"{schema}.*", targets=["postgres"], channels=1).start()
        eventually(is_blocked, 120, 0.01)
        stamp = postgres.value(f"SELECT obj_description('{schema}.t3'::regclass, 'pg_class')")
        postgres.run(
            f"CREATE TABLE {schema}.dumped (LIKE {schema}.t3 INCLUDING ALL); DROP TABLE {schema}.t3;"
            f" ALTER TABLE {schema}.dumped RENAME TO t3; COMMENT ON TABLE {schema}.t3 IS '{stamp}';"
            f" INSERT INTO {schema}.t3 VALUES (99, 99)"
        )
    deployment.assert_equal(schema)


def test_bundled_rows_reach_the_targets_and_can_be_traced_and_replayed(source, mysql, schema, deploy):
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, note LONGTEXT)",
        f"INSERT INTO t SELECT i, REPEAT('x', IF(i = 9, 2000000, 50)) FROM {numbers(20_000)}",
        "CREATE TABLE heap (a INT)",
        f"INSERT INTO heap SELECT i MOD 7 FROM {numbers(100)}",
    )
    deployment = deploy(f"{schema}.*", topics={"bundle_copies": True}).start()
    deployment.assert_equal(schema)
    source.run("UPDATE t SET note = 'changed' WHERE id = 12345")
    deployment.assert_equal(schema)
    assert len(list(read_topic(deployment.settings["kafka"], f"{deployment.name}.changes.{schema}"))) < 100
    story = trace(deployment.pipeline, f"{schema}.t", "12345")
    assert [entry.op for entry in story.entries] == ["copy", "update"]

    deployment.kill()
    mysql.run(f"DROP SCHEMA {schema}", f"DELETE FROM _tailrace.state WHERE owner LIKE '{deployment.name}/%'")
    replayed = deployment.command("replay", "mysql", "--yes")
    assert replayed.returncode == 0, replayed.stderr
    assert differences(source, mysql, schema) == []
