"""The first copies of many small tables, which go in waves, and copies whose rows go in bundles."""

import pytest

from support.databases import differences
from support.load import numbers
from support.topics import read_topic
from tailrace.crash_points import Point
from tailrace_control.trace.story import trace

TABLES = 40


def create_tables(source):
    for number in range(TABLES):
        source.run(
            f"CREATE TABLE t{number} (id INT PRIMARY KEY, n INT, KEY (n))",
            f"INSERT INTO t{number} SELECT i, {number} FROM {numbers(3)}",
        )


@pytest.mark.slow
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


@pytest.mark.slow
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
