"""With default settings, a reader of a target never sees a state that the source did not have."""

from contextlib import closing

import pytest

from support.load import busy
from support.waiting import eventually

TABLES = [f"t{number}" for number in range(8)]


@pytest.mark.parametrize("name", ["mysql", pytest.param("postgres", marks=pytest.mark.slow)])
def test_money_that_moves_between_unrelated_tables_keeps_its_total(source, schema, deploy, name):
    for table in TABLES:
        source.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)", f"INSERT INTO {table} VALUES (1, 0)")
    source.run("CREATE TABLE moves (id INT PRIMARY KEY, n INT)", "INSERT INTO moves VALUES (1, 0)")
    deployment = deploy(f"{schema}.*", targets=[name]).start(f"{name}#2").start().catch_up()
    total = " + ".join(f"(SELECT n FROM {schema}.{table})" for table in TABLES)

    def move(cursor, chance):
        for table, amount in zip((*chance.sample(TABLES, 2), "moves"), (5, -5, 1), strict=True):
            cursor.execute(f"UPDATE {table} SET n = n + {amount}")

    def watch(states):
        """Read until the target has shown that many states."""
        seen = set()

        def look():
            cursor.execute(f"SELECT {total}, (SELECT n FROM {schema}.moves)")
            found, moves = cursor.fetchone()
            assert found == 0
            seen.add(moves)
            return len(seen) >= states

        eventually(look, pause=0.001)

    with busy(source, schema, move, pause=0.005), closing(deployment.targets[name].connect()) as reader:
        cursor = reader.cursor()
        watch(30)
        source.run("CREATE TABLE later (id INT PRIMARY KEY)", "INSERT INTO later VALUES (1)")
        deployment.kill(name)
        watch(30)
    deployment.assert_equal(schema)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mysql", "postgres"])
def test_of_tables_that_are_written_together_only_the_locked_one_steps_aside(source, schema, deploy, name):
    tables = TABLES[:4]
    for table in tables:
        source.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)", f"INSERT INTO {table} VALUES (1, 0)")
    deployment = deploy(f"{schema}.*", targets=[name]).start().catch_up()
    with closing(deployment.targets[name].connect()) as other:
        cursor = other.cursor()
        cursor.execute("BEGIN")
        cursor.execute(f"SELECT * FROM {schema}.t2 FOR UPDATE")
        source.run("BEGIN", *(f"UPDATE {table} SET n = 1" for table in tables), "COMMIT")
        deployment.await_state(f"{schema}.t2", "stale")
        eventually(lambda: deployment.targets[name].run(f"SELECT n FROM {schema}.t3")[0][0] == 1)
        assert [deployment.table(f"{schema}.{table}").state for table in tables] == ["live", "live", "stale", "live"]
    deployment.assert_equal(schema)
