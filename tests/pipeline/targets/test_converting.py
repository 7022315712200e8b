"""Filling tables whose types are not the source's: an application's own, and those of a `types` rule."""

from datetime import UTC, datetime, time, timedelta
from ipaddress import ip_address
from uuid import UUID

import pytest

from support.remedies import carry_out
from support.waiting import eventually
from tailrace.crash_points import Point

ANN, BOB, CY = (UUID(int=number << 100 | 0xABC) for number in (1, 2, 3))
SHOP = (
    "CREATE TABLE people (id CHAR(32) PRIMARY KEY, is_on TINYINT(1), seen DATETIME(6), opens TIME(6), ip CHAR(39),"
    " mood ENUM('sad', 'glad'), n INT UNSIGNED, twice BIGINT AS (2 * n), took BIGINT, note TEXT)",
    "CREATE TABLE pets (id BIGINT UNSIGNED PRIMARY KEY, owner CHAR(32) UNIQUE,"
    " FOREIGN KEY (owner) REFERENCES people (id) ON DELETE CASCADE ON UPDATE CASCADE)",
    "CREATE TABLE toys (id INT PRIMARY KEY, owner CHAR(32), FOREIGN KEY (owner) REFERENCES pets (owner)"
    " ON DELETE CASCADE ON UPDATE CASCADE)",
    "CREATE TABLE visits (is_first TINYINT(1))",
    "INSERT INTO people (id, is_on, seen, opens, ip, mood, n, took, note) VALUES"
    f" ('{ANN.hex}', 1, '2026-01-02 03:04:05.6', '09:30', '2001:DB8::1', 'glad', 7, 90000000001, 'a'),"
    f" ('{BOB.hex}', 0, NULL, NULL, NULL, NULL, 0, NULL, '')",
    f"INSERT INTO pets VALUES (1, '{ANN.hex}'), (2, '{BOB.hex}')",
    f"INSERT INTO toys VALUES (1, '{ANN.hex}'), (2, '{BOB.hex}')",
    "INSERT INTO visits VALUES (1), (1), (0)",
)
THEIRS = """
CREATE SCHEMA {0}; SET search_path = {0};
CREATE TYPE mood AS ENUM ('glad', 'sad'); CREATE DOMAIN count AS integer CHECK (VALUE >= 0);
CREATE TABLE people (id uuid PRIMARY KEY, is_on boolean NOT NULL, seen timestamptz, opens time, ip inet, mood mood,
    n count, twice bigint GENERATED ALWAYS AS (2 * n) STORED, took interval, note varchar(5), shop smallint NOT NULL);
CREATE TABLE pets (id integer PRIMARY KEY, owner uuid UNIQUE CONSTRAINT "its (owner)" REFERENCES people
    ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED);
COMMENT ON CONSTRAINT "its (owner)" ON pets IS 'it''s theirs';
CREATE TABLE toys (id smallint PRIMARY KEY, owner uuid REFERENCES pets (owner));
CREATE TABLE visits (is_first boolean);
CREATE FUNCTION visit() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO {0}.visits VALUES (true); RETURN NEW; END';
CREATE TRIGGER visit AFTER INSERT OR UPDATE ON people FOR EACH ROW EXECUTE FUNCTION visit();
CREATE TRIGGER off AFTER DELETE ON people FOR EACH ROW EXECUTE FUNCTION visit();
ALTER TABLE people DISABLE TRIGGER off"""
GUARDS = """
SELECT conname::text, pg_get_constraintdef(oid), obj_description(oid) FROM pg_constraint
WHERE contype = 'f' AND connamespace = '{0}'::regnamespace UNION ALL
SELECT tgname, tgenabled::text, '' FROM pg_trigger WHERE tgrelid = '{0}.people'::regclass AND NOT tgisinternal
ORDER BY 1"""


@pytest.fixture
def shop(source, postgres, schema, deploy):
    source.run(*SHOP)
    postgres.run(THEIRS.format(schema))
    rules = {f"{schema}.people": {"types": {"took": "interval"}, "add_columns": {"shop": 4}}}
    return deploy(f"{schema}.*", targets=["postgres"], each={"on_existing": "adopt", "rules": rules})


def assert_verified(deployment, *options):
    deployment.catch_up()
    done = deployment.command("verify", *options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_applications_own_schema_is_filled_and_gets_its_guards_back(source, postgres, schema, shop):
    guards = postgres.run(GUARDS.format(schema))
    checked = shop.command("check")
    assert checked.returncode == 0, checked.stdout
    assert f"4 tables in the schema {schema}" in checked.stdout
    assert "2 foreign keys and 1 trigger will be set aside" in " ".join(checked.stdout.split())
    shop.arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    shop.start().await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    shop.catch_up()
    seen, took = datetime(2026, 1, 2, 3, 4, 5, 600000, UTC), timedelta(hours=25, microseconds=1)
    ann = (ANN, True, seen, time(9, 30), ip_address("2001:db8::1"), "glad", 7, 14, took, "a", 4)
    assert postgres.run("SELECT * FROM people ORDER BY id")[0] == ann

    source.run(f"UPDATE people SET id = '{CY.hex}', n = 8 WHERE id = '{ANN.hex}'", "DELETE FROM people WHERE n = 0")
    source.run("DELETE FROM visits WHERE is_first LIMIT 1", "ALTER TABLE toys RENAME COLUMN owner TO keeper")
    assert_verified(shop)
    assert postgres.run("SELECT id, twice FROM people") == [(CY, 16)]
    assert postgres.run("SELECT * FROM toys") == postgres.run("SELECT * FROM pets") == [(1, CY)]
    assert postgres.run("SELECT * FROM visits ORDER BY 1") == [(False,), (True,)]
    assert [shop.table(f"{schema}.{table}").copies for table in ("people", "pets")] == [1, 1]

    shop.kill()
    eventually(lambda: (done := shop.command("destroy", "--yes")).returncode == 0 and done)
    renamed = [
        (name, sql.replace("KEY (owner)", "KEY (keeper)") if "toys" in name else sql, c) for name, sql, c in guards
    ]
    assert postgres.run(GUARDS.format(schema)) == renamed


@pytest.mark.slow
def test_a_value_that_does_not_fit_holds_its_table_until_the_column_is_widened(source, postgres, schema, shop):
    shop.start().catch_up()
    source.run(f"UPDATE people SET note = 'too long' WHERE id = '{BOB.hex}'")
    why = shop.await_state(f"{schema}.people", "held").cause
    assert all(part in why for part in ("note", "text", "varchar(5)", f"id={BOB.hex}"))
    assert "too long" not in why + shop.log
    assert BOB.hex not in shop.log
    postgres.run("ALTER TABLE people ALTER note TYPE varchar(9)")
    carry_out(shop, f"{schema}.people", "postgres")
    eventually(lambda: shop.wait().equal)
    assert_verified(shop)
    assert postgres.run("SELECT note, twice FROM people ORDER BY id") == [("a", 14), ("too long", 0)]


@pytest.mark.slow
def test_verify_finds_and_repairs_rows_by_their_converted_keys(postgres, schema, shop):
    shop.start().catch_up()
    postgres.run("UPDATE people SET is_on = false", f"INSERT INTO people (id, is_on, shop) VALUES ('{CY}', true, 4)")
    found = shop.command("verify")
    assert found.returncode == 1
    assert str(ANN) in found.stdout
    repaired = shop.command("verify", "--repair")
    assert repaired.returncode == 0, repaired.stdout
    assert postgres.run("SELECT id, is_on FROM people ORDER BY id") == [(ANN, True), (BOB, False)]
    assert shop.table(f"{schema}.people").copies == 1


@pytest.mark.slow
def test_a_source_row_that_does_not_fit_is_never_taken_for_equal(source, postgres, schema, shop):
    shop.start().catch_up()
    source.run(
        "SET sql_log_bin = 0", f"UPDATE people SET opens = '-01:00' WHERE id = '{BOB.hex}'", "SET sql_log_bin = 1"
    )
    assert shop.command("verify").returncode == 1


@pytest.mark.slow
def test_the_types_outlast_alters_copies_and_an_online_schema_change(source, postgres, schema, shop):
    source.run("CREATE TABLE flags (id INT UNSIGNED PRIMARY KEY, is_on TINYINT(1), name VARCHAR(9))")
    source.run("INSERT INTO flags VALUES (1, 1, 'a')")
    postgres.run("CREATE TABLE flags (id integer PRIMARY KEY, is_on boolean, name varchar(5))")
    shop.start().catch_up()
    source.run(
        "ALTER TABLE flags MODIFY is_on SMALLINT, MODIFY name VARCHAR(20)", "UPDATE flags SET name = 'a long name'"
    )
    source.run("CREATE TABLE _flags_gho LIKE flags", "ALTER TABLE _flags_gho ADD more INT DEFAULT 3")
    source.run("INSERT INTO _flags_gho (id, is_on, name) SELECT * FROM flags")
    shop.catch_up()
    source.run("RENAME TABLE flags TO _flags_del, _flags_gho TO flags", "DROP TABLE _flags_del")
    source.run("INSERT INTO flags VALUES (2, 0, 'b', 4)")
    for table in ("flags", "people", "pets"):
        assert shop.command("recopy", f"{schema}.{table}").returncode == 0
    assert_verified(shop)
    assert postgres.run("SELECT * FROM flags ORDER BY id") == [(1, True, "a long name", 3), (2, False, "b", 4)]
    assert postgres.tables(schema)["flags"]["is_on"] == "boolean"
    assert postgres.value("SELECT max(twice) FROM people") == 14


@pytest.mark.slow
def test_check_finds_what_cannot_be_adopted_and_the_tables_in_public(source, postgres, schema, deploy):
    source.run(f"CREATE TABLE {schema} (id INT PRIMARY KEY, took BIGINT, day DATE)")
    postgres.run(f"CREATE TABLE public.{schema} (id int PRIMARY KEY, took interval, day boolean, own int NOT NULL)")
    deployment = deploy(f"{schema}.*", targets=["postgres"], each={"on_existing": "adopt"})
    assert '{rename: "public.*"}' in " ".join(deployment.command("check").stdout.split())
    deployment.settings["rules"] = {f"{schema}.*": {"rename": "public.*"}}
    deployment.save()
    checked = deployment.command("check")
    assert checked.returncode == 1
    for part in ("types: {took: interval}", "it is date in the source and boolean", "add_columns: {own: VALUE}"):
        assert part in " ".join(checked.stdout.split())


@pytest.mark.slow
def test_types_at_the_top_level_reach_every_target_and_a_misfit_may_be_a_dead_letter(
    source, mysql, postgres, schema, deploy
):
    source.run("CREATE TABLE t (id BINARY(16) PRIMARY KEY, is_on TINYINT, title VARCHAR(9) UNIQUE, doc TEXT)")
    source.run(f"INSERT INTO t VALUES (x'{ANN.hex}', 1, 'a', '{{\"a\": [1]}}')")
    rules = {f"{schema}.*": {"types": {"is_*": "boolean", "id": "uuid", "title": "text", "doc": "json"}}}
    deployment = deploy(f"{schema}.*", rules=rules, each={"on_error": "dead-letter"}).start().catch_up()
    source.run("ALTER TABLE t ADD is_new INT NOT NULL DEFAULT 1")
    source.run(f"INSERT INTO t VALUES (x'{BOB.hex}', 5, 'b', NULL, 0), (x'{CY.hex}', 0, 'c', NULL, 0)")
    for target in ("mysql", "postgres"):
        eventually(lambda target=target: deployment.table(f"{schema}.t", target).dead_letters == 1)
    assert postgres.run(f"SELECT * FROM {schema}.t ORDER BY id") == [
        (ANN, True, "a", {"a": [1]}, True),
        (CY, False, "c", None, False),
    ]
    assert deployment.command("dead-letters", "retry").returncode == 1  # it is refused again
    source.run("UPDATE t SET is_on = 1 WHERE is_on = 5")
    eventually(lambda: deployment.wait().equal)
    assert_verified(deployment)
    assert mysql.run(f"SELECT id, is_on FROM {schema}.t ORDER BY id") == [(str(ANN), 1), (str(BOB), 1), (str(CY), 0)]


@pytest.mark.slow
def test_mysql_triggers_are_set_aside_and_come_back_in_their_order(source, mysql, schema, deploy):
    tables = "CREATE TABLE t (id INT PRIMARY KEY, n INT)", "CREATE TABLE audit (n INT)"
    triggers = (
        "CREATE TRIGGER z BEFORE INSERT ON t FOR EACH ROW SET NEW.n = NEW.n * 10",
        "CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW"
        " BEGIN SET NEW.n = NEW.n + 1; INSERT INTO audit VALUES (1); END",
    )
    listing = (
        "SELECT trigger_name, action_order, action_statement, sql_mode, definer, collation_connection"
        f" FROM information_schema.triggers WHERE trigger_schema = '{schema}' ORDER BY 1"
    )
    source.run(*tables, *triggers, "INSERT INTO t VALUES (1, 1)")
    mysql.run(f"CREATE DATABASE {schema}", f"USE {schema}", *tables, "SET sql_mode = 'ANSI'", *triggers)
    before = mysql.run(listing)
    deployment = deploy(f"{schema}.*", targets=["mysql"], each={"on_existing": "adopt"}).start()
    source.run("INSERT INTO t VALUES (2, 2)")
    deployment.assert_equal(schema)
    deployment.kill()
    eventually(lambda: deployment.command("destroy", "--yes").returncode == 0)
    assert mysql.run(listing) == before
