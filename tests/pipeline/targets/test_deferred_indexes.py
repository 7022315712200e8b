"""A large table is copied without its plain indexes, and has them once it is live."""

import re

import pytest

from support.databases import MySQL
from support.load import numbers
from support.waiting import eventually
from tailrace.crash_points import Point

pytestmark = pytest.mark.slow

ROWS = 70_000
SLOWLY = {"rows_per_second": 7_000}


def indexed(target, schema, table):
    """The columns of each index, for the tables whose names are like `table`."""
    if isinstance(target, MySQL):
        where = f"table_schema = '{schema}' AND table_name LIKE '{table}' GROUP BY table_name, index_name"
        sql = f"SELECT GROUP_CONCAT(column_name ORDER BY seq_in_index) FROM information_schema.statistics WHERE {where}"
        return sorted(columns for (columns,) in target.run(sql))
    rows = target.run(f"SELECT indexdef FROM pg_indexes WHERE schemaname = '{schema}' AND tablename LIKE '{table}'")
    return sorted(re.sub(r'.*\(|[)" ]', "", sql) for (sql,) in rows)


def fill(source):
    """The statistics read every page, since by default InnoDB's estimate of this table can be off by half."""
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, code INT UNIQUE, a INT, b INT, c INT, KEY a (a), KEY b (b), KEY c (c))",
        "ALTER TABLE t STATS_SAMPLE_PAGES = 10000",
        f"INSERT INTO t SELECT i, i, i, i, i FROM {numbers(ROWS)}",
        "CREATE TABLE small (id INT PRIMARY KEY, a INT, KEY (a))",
        "ANALYZE TABLE t",
    )


@pytest.mark.parametrize("name", ["mysql", "postgres"])
def test_indexes_follow_changes_during_a_copy_and_survive_a_kill_after_their_build(source, schema, deploy, name):
    fill(source)
    deployment = deploy(f"{schema}.*", targets=[name], copy=SLOWLY).start()
    target = deployment.targets[name]
    assert eventually(lambda: indexed(target, schema, "t")) == ["code", "id"]
    assert eventually(lambda: indexed(target, schema, "small")) == ["a", "id"]
    target.run(f"CREATE INDEX a ON {schema}.t (code, id)")
    source.run(
        "ALTER TABLE t DROP COLUMN c, ADD COLUMN d INT, ADD KEY (d)",
        "ALTER TABLE t RENAME COLUMN b TO e, RENAME INDEX b TO by_e",
        "RENAME TABLE t TO u",
    )
    assert eventually(lambda: indexed(target, schema, "u")) == ["code", "code,id", "id"]
    deployment.arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    deployment.await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    deployment.assert_equal(schema)
    whole = ["a", "code", "code,id", "d", "e", "id"]
    assert indexed(target, schema, "u") == whole
    assert deployment.table(f"{schema}.u").copies == 1

    assert deployment.command("recopy", f"{schema}.u").returncode == 0
    assert eventually(lambda: indexed(target, schema, "_tailrace_shadow%")) == ["code", "id"]
    assert indexed(target, schema, "u") == whole
    source.run("TRUNCATE u", "INSERT INTO u VALUES (1, 1, 1, 1, 1)")
    deployment.assert_equal(schema)
    assert indexed(target, schema, "u") == whole
    assert deployment.table(f"{schema}.u").copies == 2


def test_a_first_copy_that_begins_again_ends_with_every_index(source, schema, deploy):
    fill(source)
    deployment = deploy(f"{schema}.*", copy=SLOWLY).start()
    for target in deployment.targets.values():
        assert eventually(lambda target=target: indexed(target, schema, "t")) == ["code", "id"]
    source.run("ALTER TABLE t MODIFY a VARCHAR(20)")
    for target in deployment.targets.values():
        assert eventually(lambda target=target: indexed(target, schema, "_tailrace_shadow%")) == ["code", "id"]
    deployment.assert_equal(schema)
    for target in deployment.targets.values():
        assert indexed(target, schema, "t") == ["a", "b", "c", "code", "id"]
