"""Foreign-key cascades, which InnoDB keeps out of the binlog."""

from contextlib import closing

import pytest

from support.load import busy, numbers
from support.waiting import eventually


def family(source, parents):
    cascade = "ON DELETE CASCADE ON UPDATE CASCADE"
    source.run(
        "CREATE TABLE a (id INT PRIMARY KEY)",
        f"CREATE TABLE b (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES a (id) {cascade})",
        f"CREATE TABLE c (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES b (id) {cascade})",
        "CREATE TABLE d (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES c (id) ON DELETE SET NULL)",
        f"INSERT INTO a SELECT i FROM {numbers(parents)}",
        *(f"INSERT INTO {name} SELECT i, 1 + (i * 7) MOD {parents} FROM {numbers(2 * parents)}" for name in "bcd"),
    )


def prune(cursor, chance):
    cursor.execute("DELETE FROM a WHERE id = %s", [chance.randint(1, 3000)])
    cursor.execute("UPDATE a SET id = -id WHERE id = %s", [chance.randint(1, 3000)])


def test_cascades_during_a_copy_and_after_it(source, schema, deploy):
    family(source, 3000)
    deployment = deploy(f"{schema}.*", copy={"rows_per_second": 5000})
    with busy(source, schema, prune, pause=0.03):
        deployment.start().catch_up()
    source.run("DELETE FROM a WHERE id < 100", "SET foreign_key_checks = 0", "DELETE FROM a WHERE id < 200")
    deployment.assert_equal(schema)
    assert {table.copies for table in deployment.status().targets["mysql"].tables.values()} == {1}


@pytest.mark.slow
@pytest.mark.parametrize("selected", ["[bcd]", "[cd]"])
def test_cascades_from_a_parent_that_is_not_selected(source, schema, deploy, selected):
    family(source, 100)
    deployment = deploy(f"{schema}.{selected}").start().catch_up()
    source.run("DELETE FROM a WHERE id < 10", "UPDATE a SET id = -id WHERE id < 20")
    source.run("SET foreign_key_checks = 0", *(f"DROP TABLE {name}" for name in "ab" if name not in selected))
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_cascades_through_a_table_that_is_held(source, schema, deploy):
    family(source, 10)
    source.run("ALTER TABLE b ADD note TEXT")
    deployment = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up()
    source.run("UPDATE b SET note = 'a\\0b' WHERE id = 2")
    deployment.await_state(f"{schema}.b", "held")
    source.run("DELETE FROM a WHERE id = 1", "UPDATE b SET note = 'fine'")
    assert deployment.command("recopy", f"{schema}.b").returncode == 0
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_a_key_that_is_added_while_its_table_has_stepped_aside(source, postgres, schema, deploy):
    family(source, 10)
    source.run("CREATE TABLE late AS SELECT * FROM c")
    deployment = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up()
    with closing(postgres.connect(autocommit=False)) as user:
        user.execute(f"LOCK TABLE {schema}.late")
        source.run("ALTER TABLE late ADD FOREIGN KEY (up) REFERENCES b (id) ON DELETE CASCADE", "DELETE FROM a LIMIT 5")
        eventually(lambda: postgres.value(f"SELECT COUNT(*) FROM {schema}.b") == 10)
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_a_key_that_came_and_went_while_capture_was_behind(source, schema, deploy):
    source.run(
        f"CREATE DATABASE {schema}x", f"CREATE TABLE {schema}x.p (id INT PRIMARY KEY) SELECT 1 id UNION SELECT 2"
    )
    source.run("CREATE TABLE c (id INT PRIMARY KEY, up INT)", "INSERT INTO c VALUES (1, 1), (2, 2)")
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    deployment.kill("capture")
    source.run(
        f"ALTER TABLE c ADD CONSTRAINT brief FOREIGN KEY (up) REFERENCES {schema}x.p (id) ON DELETE CASCADE",
        f"DELETE FROM {schema}x.p WHERE id = 1",
        "ALTER TABLE c DROP FOREIGN KEY brief",
    )
    deployment.start().assert_equal(schema)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["top", "target"])
def test_cascades_through_a_filtered_table(source, mysql, schema, deploy, level):
    family(source, 20)
    rules = {"rules": {f"{schema}.b": {"where": "id < 10"}, f"{schema}.d": {"where": "up IS NOT NULL"}}}
    deployment = deploy(f"{schema}.*", targets=["mysql"], **(rules if level == "top" else {"each": rules}))
    deployment.start().catch_up()
    source.run("DELETE FROM a WHERE id < 10")
    deployment.catch_up()
    for table, where in [("b", "id < 10"), ("c", "TRUE"), ("d", "up IS NOT NULL")]:
        expected = source.run(f"SELECT * FROM {table} WHERE {where} ORDER BY id")
        assert mysql.run(f"SELECT * FROM {schema}.{table} ORDER BY id") == expected
