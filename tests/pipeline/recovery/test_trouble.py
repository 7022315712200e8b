"""One table's trouble stays with that table, and says what to do."""

from contextlib import closing

import pytest

from support.waiting import eventually
from tailrace.runtime.status_store import StatusStore


@pytest.fixture
def two_tables(source, schema):
    for table in ("sick", "well"):
        source.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, v INT)", f"INSERT INTO {table} VALUES (1, 1), (2, 2)")


def arrives(source, target, schema, key):
    source.run(f"INSERT INTO well VALUES ({key}, 0)")
    eventually(lambda: target.run(f"SELECT 1 FROM {schema}.well WHERE id = {key}"), 15)


@pytest.mark.parametrize("name", ["mysql", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_refused_alter_holds_its_table_until_resume(source, schema, deploy, two_tables, name):
    deployment = deploy(f"{schema}.*", targets=[name], channels=1).start().catch_up()
    target = deployment.targets[name]
    target.run(f"ALTER TABLE {schema}.sick ADD extra TEXT")
    source.run("ALTER TABLE sick ADD extra INT DEFAULT 7", "INSERT INTO sick VALUES (3, 3, 3)")
    held = deployment.await_state(f"{schema}.sick", "held")
    assert "extra" in held.cause
    assert "resume" in held.remedy
    arrives(source, target, schema, 10)
    source.run("DELETE FROM sick WHERE id = 1", "ALTER TABLE sick DROP v")
    waited = deployment.command("wait")
    assert (waited.returncode, f"{schema}.sick is held" in waited.stderr) == (1, True)

    target.run(f"ALTER TABLE {schema}.sick DROP extra")
    assert deployment.command("resume", name).returncode == 0
    deployment.assert_equal(schema)
    assert deployment.table(f"{schema}.sick").copies == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mysql", "postgres"])
def test_a_users_lock_delays_no_other_table(source, schema, deploy, two_tables, name):
    deployment = deploy(f"{schema}.*", targets=[name], channels=1).start().catch_up()
    target = deployment.targets[name]
    changes = ["UPDATE sick SET v = v + 1", "ALTER TABLE sick ADD more INT DEFAULT 1"]
    for key, change in enumerate(changes, 10):
        with closing(target.connect(autocommit=False)) as user:
            user.cursor().execute(f"SELECT * FROM {schema}.sick FOR UPDATE")
            source.run(change)
            arrives(source, target, schema, key)
            assert "lock" in eventually(lambda: "lock" in (cause := deployment.table(f"{schema}.sick").cause) and cause)
            assert deployment.wait(1).behind
        deployment.assert_equal(schema)
    assert deployment.table(f"{schema}.sick").copies == 1


@pytest.mark.slow
def test_a_slow_alter_delays_no_other_table_and_outlives_its_writer(source, postgres, schema, deploy, two_tables):
    deployment = deploy(f"{schema}.*", targets=["postgres"], channels=1).start().catch_up()
    postgres.run(
        f"CREATE TABLE {schema}._tailrace_test_gate ()",
        f"CREATE FUNCTION {schema}.slow() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN"
        f" WHILE NOT EXISTS (SELECT FROM {schema}._tailrace_test_gate) LOOP PERFORM pg_sleep(0.05); END LOOP; END $$",
        f"CREATE EVENT TRIGGER {schema} ON ddl_command_end WHEN TAG IN ('ALTER TABLE')"
        f" EXECUTE FUNCTION {schema}.slow()",
    )
    try:
        source.run("ALTER TABLE sick ADD more INT DEFAULT 1", "INSERT INTO sick VALUES (3, 3, 3)")
        arrives(source, postgres, schema, 10)
        deployment.await_state(f"{schema}.sick", "stale")
        deployment.kill("postgres")
        deployment.start()
        arrives(source, postgres, schema, 11)
    finally:
        postgres.run(f"INSERT INTO {schema}._tailrace_test_gate DEFAULT VALUES", f"DROP EVENT TRIGGER {schema}")
    deployment.assert_equal(schema)


def test_a_refused_row_holds_one_target_and_a_new_copy_frees_it(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
    deployment = deploy(f"{schema}.*").start().catch_up()
    source.run("INSERT INTO t VALUES (1, 'top\\0secret')")
    assert "nul" in deployment.await_state(f"{schema}.t", "held", "postgres").remedy
    deployment.wait()
    assert deployment.table(f"{schema}.t", "mysql").state == "live"
    source.run("UPDATE t SET v = 'plain'")
    assert deployment.command("recopy", f"{schema}.t", "--target", "postgres").returncode == 0
    deployment.assert_equal(schema)
    assert "secret" not in deployment.log


def test_a_table_dropped_in_the_target_is_copied_again(source, schema, deploy, two_tables):
    deployment = deploy(f"{schema}.*").start().catch_up()
    for target in deployment.targets.values():
        target.run(f"DROP TABLE {schema}.sick", f"DROP TABLE {schema}.well")
    source.run("INSERT INTO sick VALUES (3, 3)")
    deployment.assert_equal(schema)


def test_somebody_elses_table_is_left_alone(source, mysql, schema, deploy, two_tables):
    mysql.run(f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.sick AS SELECT 'theirs' AS v")
    deployment = deploy(f"{schema}.*", targets=["mysql"], channels=1).start()
    assert deployment.wait().behind == []
    assert "on_existing" in deployment.table(f"{schema}.sick").remedy
    assert deployment.log.count("is held") == 1
    assert mysql.run(f"SELECT * FROM {schema}.sick") == [("theirs",)]

    deployment.settings["targets"]["mysql"]["on_existing"] = "replace"
    deployment.save()
    deployment.command("resume", "mysql")
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_a_copy_says_what_it_waits_for(source, schema, deploy, two_tables):
    with closing(source.connect()) as user:
        user.cursor().execute(f"LOCK TABLES {schema}.sick WRITE")
        deployment = deploy(f"{schema}.*", targets=["mysql"]).start()
        deployment.await_state(f"{schema}.well", "live")
        eventually(lambda: "metadata lock" in deployment.table(f"{schema}.sick").cause)
    deployment.assert_equal(schema)


def test_no_table_is_live_while_a_service_is_down(schema, deploy, two_tables):
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    deployment.kill("router")
    assert deployment.await_state(f"{schema}.well", "stale").cause == "router is not running"
    assert deployment.command("wait", "--timeout", "0.5").returncode == 1


@pytest.mark.slow
def test_a_table_that_a_user_put_in_place_of_ours_is_theirs(source, mysql, schema, deploy, two_tables):
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    mysql.run(f"DROP TABLE {schema}.sick", f"CREATE TABLE {schema}.sick AS SELECT 'theirs' AS v")
    source.run("TRUNCATE sick")
    deployment.await_state(f"{schema}.sick", "held")
    assert mysql.run(f"SELECT * FROM {schema}.sick") == [("theirs",)]


@pytest.mark.slow
def test_a_restored_target_rolls_forward(source, mysql, schema, deploy, two_tables):
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    deployment.kill("mysql")
    ours = f"_tailrace.state WHERE owner = '{deployment.name}/mysql'"
    mysql.run(f"CREATE TABLE {schema}._tailrace_backup AS SELECT * FROM {ours}")
    source.run("CREATE TABLE journal (v INT)", "INSERT INTO journal VALUES (1), (2)", "DELETE FROM well")
    deployment.start().assert_equal(schema)
    mysql.run("BEGIN", f"DELETE FROM {ours}", f"INSERT INTO _tailrace.state SELECT * FROM {schema}._tailrace_backup")
    mysql.run(f"INSERT INTO {schema}.well VALUES (1, 1), (2, 2)", "COMMIT")
    deployment.assert_equal(schema)


def test_a_mark_does_not_count_until_its_notices_are_carried_out(source, postgres, schema, deploy, two_tables):
    critical = {f"{schema}.well": {"channel": "critical"}}  # so that the channel waits inside the mark
    deployment = deploy(f"{schema}.*", targets=["postgres"], channels=1, rules=critical).start().catch_up()
    with closing(postgres.connect(autocommit=False)) as user:
        user.execute(f"SELECT * FROM {schema}.sick")
        deployment.kill("capture")
        source.run("UPDATE well SET v = 0", "ALTER TABLE sick ADD more INT")
        deployment.start()
        eventually(lambda: "holds up" in deployment.status().targets["postgres"].writer.cause)
        (channel,) = StatusStore(deployment.pipeline).report("writer:postgres").channels
        assert channel.stored < channel.mark
    deployment.assert_equal(schema)
