"""The scrub against real servers: it proves, repairs and holds, and raises no false alarm."""

from datetime import datetime

import pytest

from support.databases import differences
from support.load import busy, numbers
from support.scrubbing import EAGER, await_proof
from support.waiting import eventually
from tailrace.runtime.status_store import StatusStore


def test_it_mends_what_no_log_shows_and_leaves_hot_rows_alone(deploy, source, mysql, postgres, schema):
    source.run(
        "CREATE TABLE items (id INT PRIMARY KEY, n INT, note VARCHAR(20))",
        f"INSERT INTO items SELECT i, 0, 'secret' FROM {numbers(5000)}",
        "CREATE TABLE words (word VARCHAR(40) PRIMARY KEY, n INT)",
        f"INSERT INTO words SELECT CONCAT(IF(i % 2, 'a', 'B'), i), i FROM {numbers(5000)}",
        "CREATE TABLE hot (id INT PRIMARY KEY, n INT)",
        "INSERT INTO hot VALUES (1, 0), (2, 0)",
        "CREATE TABLE log (n INT)",
        "INSERT INTO log VALUES (1), (1)",
    )
    deployment = deploy(f"{schema}.*", scrub=EAGER, channels=1).start().catch_up()
    postgres.run(f"ALTER TABLE {schema}.items ADD own INT", f"UPDATE {schema}.items SET own = id")

    def churn(cursor, _):
        cursor.execute("UPDATE hot SET n = n + 1 WHERE id = 1")
        cursor.execute("UPDATE hot SET n = (n + 1) % 3 WHERE id = 2")

    with busy(source, schema, churn, pause=0.02):
        assert not any(table.repairs for table in await_proof(deployment, 8).values())
        source.run(
            "SET sql_log_bin = 0",
            "UPDATE items SET n = 7 WHERE id = 4000",
            "DELETE FROM words WHERE n = 10",
            "CREATE TABLE unlogged (id INT PRIMARY KEY) SELECT 1 id",
            "SET sql_log_bin = 1",
        )
        for target in (mysql, postgres):
            target.run(
                f"UPDATE {schema}.items SET note = 'stray' WHERE id = 11",
                f"INSERT INTO {schema}.words VALUES ('zz', 0)",
                f"INSERT INTO {schema}.log VALUES (2)",
            )
        found = await_proof(deployment, 10)
    assert postgres.value(f"SELECT COUNT(*) FROM {schema}.items WHERE own = id") == 5000
    postgres.run(f"ALTER TABLE {schema}.items DROP own")
    deployment.assert_equal(schema)
    for target in deployment.targets:
        assert [found[target, name].copies for name in ("items", "words", "hot")] == [1, 1, 1]
    # A key that is read again goes to every target, so one target's repair can mend the other before that is compared.
    repaired = {name for (_, name), table in found.items() if table.repairs}
    assert repaired == {"items", "words", "log"}
    assert "secret" not in deployment.log and "stray" not in deployment.log


def test_drift_keeps_a_table_from_being_live_until_it_is_equal(deploy, source, postgres, schema):
    name = f"{schema}.t"
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)", f"INSERT INTO t SELECT i, 0 FROM {numbers(1000)}")
    deployment = deploy(name, targets=["postgres"], scrub={"share": 0.5}, channels=1).start().catch_up()
    eventually(lambda: deployment.table(name).verified_at)

    deployment.kill("scrub")
    postgres.run(f"TRUNCATE {name}")
    source.run("UPDATE t SET n = 1 WHERE id <= 10")
    assert "--repair" in deployment.await_state(name, "differs").remedy
    deployment.kill("postgres")
    StatusStore(deployment.pipeline).clear()
    assert "differs" in deployment.start("postgres").wait().held[0]
    deployment.start("scrub")
    eventually(lambda: deployment.status().scrub.up)
    deployment.assert_equal(schema)
    table = deployment.await_state(name, "live")
    assert (table.repairs, table.repaired_rows, table.copies) == (1, 990, 1)


@pytest.mark.slow
def test_a_table_that_keeps_differing_is_held(deploy, source, postgres, schema):
    name = f"{schema}.t"
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)", f"INSERT INTO t SELECT i, 0 FROM {numbers(10)}")
    deployment = deploy(name, targets=["postgres"], scrub=EAGER, channels=1).start().catch_up()
    postgres.run(
        f"CREATE FUNCTION {schema}.spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = -1; RETURN NEW; END'",
        f"CREATE TRIGGER spoil BEFORE INSERT OR UPDATE ON {name} FOR EACH ROW EXECUTE FUNCTION {schema}.spoil()",
        f"ALTER TABLE {name} ENABLE ALWAYS TRIGGER spoil",
    )
    with busy(source, schema, lambda cursor, _: cursor.execute("UPDATE t SET n = n + 1 WHERE id = 5"), pause=0.5):
        held = eventually(lambda: (table := deployment.table(name)).state == "held" and table, 120)
    assert "trigger" in held.cause
    postgres.run(f"DROP TRIGGER spoil ON {name}")
    assert deployment.command("resume", "postgres").returncode == 0
    deployment.await_state(name, "live")
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_it_only_reports_without_repair_and_never_touches_a_paused_target(deploy, source, mysql, postgres, schema):
    name = f"{schema}.t"
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    deployment = deploy(name, scrub=EAGER | {"repair": False}, channels=1).start().catch_up()
    await_proof(deployment, 2)
    assert deployment.command("pause", "mysql").returncode == 0
    for target in (mysql, postgres):
        target.run(f"UPDATE {name} SET n = 9 WHERE id = 1")
    assert "1 row differs" in deployment.await_state(name, "differs", "postgres").cause
    assert deployment.status().scrub.waiting == {"mysql": "it is paused"}
    assert differences(source, postgres, schema) != []

    deployment.settings["scrub"] = EAGER
    deployment.save()
    deployment.await_state(name, "live", "postgres")
    assert differences(source, postgres, schema) == []
    assert (mysql.value(f"SELECT n FROM {name} WHERE id = 1"), deployment.table(name, "mysql").repairs) == (9, 0)


@pytest.mark.slow
@pytest.mark.parametrize("key", ["INT", "VARCHAR(9)"])
def test_it_goes_on_after_a_restart_and_says_when_it_is_late(deploy, source, postgres, schema, key):
    name = f"{schema}.t"
    source.run(f"CREATE TABLE t (id {key} PRIMARY KEY, n INT)", f"INSERT INTO t SELECT i, i FROM {numbers(60_000)}")
    deployment = deploy(name, targets=["postgres"], scrub={"every": "1s", "share": 0.001}, channels=1)
    deployment.start().catch_up()
    status_store = StatusStore(deployment.pipeline)
    [record] = eventually(lambda: [r for r in status_store.scrub_records("postgres").values() if r.cursor.source], 120)
    assert "scrub.share" in eventually(lambda: deployment.status().scrub.remedy)

    deployment.kill("scrub")
    deployment.settings["scrub"] = {"share": 1}
    deployment.save()
    deployment.start()
    verified_at = eventually(lambda: deployment.table(name).verified_at)
    assert datetime.fromisoformat(verified_at).timestamp() == pytest.approx(record.began, abs=0.002)
    eventually(lambda: not deployment.status().scrub.cause)
