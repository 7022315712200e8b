"""A user drops, renames or narrows a column of a live table in the target."""

import pytest

from support.databases import differences
from support.load import numbers
from support.waiting import eventually

COLUMNS = "(id INT PRIMARY KEY, price DECIMAL(10,4) NOT NULL, note VARCHAR(20), KEY (price))"


def create(source, *tables):
    for table in tables:
        source.run(f"CREATE TABLE {table} {COLUMNS}", f"INSERT INTO {table} SELECT i, i + 0.1234, i FROM {numbers(20)}")


def narrow(mysql, postgres, table):
    mysql.run(f"ALTER TABLE {table} MODIFY price DECIMAL(10,0) NOT NULL")
    postgres.run(f"ALTER TABLE {table} ALTER price TYPE numeric(10,0)")


def drop_key(mysql, postgres, table):
    mysql.run(f"ALTER TABLE {table} DROP PRIMARY KEY")
    key = postgres.value(f"SELECT conname FROM pg_constraint WHERE conrelid = '{table}'::regclass AND contype = 'p'")
    postgres.run(f'ALTER TABLE {table} DROP CONSTRAINT "{key}"')


def prices(database, table):
    return sorted(database.run(f"SELECT id, price FROM {table}"))


def test_a_table_mends_itself_and_keeps_what_the_user_added(deploy, source, mysql, postgres, schema):
    changed = ["narrowed", "idle", "dropped", "renamed", "rekeyed", "keyless", "altered"]
    create(source, *changed, "widened")
    deployment = deploy(f"{schema}.*", channels=1).start().catch_up()
    for target in (mysql, postgres):
        target.run(
            f"ALTER TABLE {schema}.narrowed ADD own INT",
            f"UPDATE {schema}.narrowed SET own = id",
            f"ALTER TABLE {schema}.dropped DROP COLUMN price",
            f"ALTER TABLE {schema}.renamed RENAME COLUMN price TO cost",
            f"ALTER TABLE {schema}.rekeyed RENAME COLUMN id TO number",
            f"CREATE INDEX mine ON {schema}.widened (note)",
        )
    mysql.run(f"ALTER TABLE {schema}.widened MODIFY price DECIMAL(20,4) NOT NULL")
    postgres.run(f"ALTER TABLE {schema}.widened ALTER price TYPE numeric(20,4)")
    drop_key(mysql, postgres, f"{schema}.keyless")
    deployment.kill("capture")  # so that no copy can begin before the view is there
    for table in ("narrowed", "idle", "altered"):
        narrow(mysql, postgres, f"{schema}.{table}")
    postgres.run(
        f"CREATE VIEW {schema}.cheap AS SELECT id, price FROM {schema}.narrowed WHERE id = 1",
        f"GRANT SELECT ON {schema}.narrowed TO PUBLIC",
        f"CREATE SCHEMA seen_{schema} CREATE TABLE prices (price numeric)",
        f"CREATE FUNCTION {schema}.note() RETURNS trigger LANGUAGE plpgsql"
        f" AS 'BEGIN INSERT INTO seen_{schema}.prices VALUES (NEW.price); RETURN NEW; END'",
        f"CREATE TRIGGER note AFTER INSERT ON {schema}.narrowed FOR EACH ROW EXECUTE FUNCTION {schema}.note()",
    )
    source.run("ALTER TABLE altered MODIFY price DECIMAL(12,4) NOT NULL")
    for table in {*changed, "widened"} - {"idle"}:
        source.run(f"INSERT INTO {table} VALUES (100, 5.4321, 'new')", f"UPDATE {table} SET note = 'b' WHERE id = 2")
    deployment.start("capture").catch_up()

    assert [str(price) for (price,) in postgres.run(f"SELECT price FROM seen_{schema}.prices")] == ["5.4321"]
    assert str(postgres.value(f"SELECT price FROM {schema}.cheap")) == "1.1234"
    assert postgres.value(f"SELECT has_table_privilege('public', '{schema}.narrowed', 'SELECT')")
    for name, target in deployment.targets.items():
        assert target.value(f"SELECT COUNT(*) FROM {schema}.narrowed WHERE own = id") == 20
        target.run(f"ALTER TABLE {schema}.narrowed DROP own", f"ALTER TABLE {schema}.renamed DROP cost")
        assert deployment.table(f"{schema}.widened", name).copies == 1
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_no_rounded_value_is_committed_and_an_idle_table_is_noticed(deploy, source, mysql, postgres, schema):
    postgres.connection.prepare_threshold = None  # a prepared query fails once its column has another type
    create(source, "hot", "spread", "idle")
    deployment = deploy(f"{schema}.*", rules={f"{schema}.spread": {"channel": "spread"}}).start().catch_up()
    narrow(mysql, postgres, f"{schema}.idle")
    for target in (mysql, postgres):
        eventually(lambda target=target: "1.1234" in str(prices(target, f"{schema}.idle")))
    deployment.catch_up()

    for table in ("hot", "spread"):
        narrow(mysql, postgres, f"{schema}.{table}")
        source.run(f"INSERT INTO {table} SELECT 100 + i, 0.4321, 'new' FROM {numbers(50)}")

        def arrived(table=table):
            found = [target.run(f"SELECT price FROM {schema}.{table} WHERE id > 100") for target in (mysql, postgres)]
            assert {str(price) for rows in found for (price,) in rows} <= {"0.4321"}
            return all(len(rows) == 50 for rows in found)

        eventually(arrived, pause=0.01)
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_an_adopted_table_is_held_until_the_user_corrects_it(deploy, source, mysql, postgres, schema):
    name = f"{schema}.t"
    create(source, "t")
    for target in (mysql, postgres):
        target.run(
            f"CREATE SCHEMA {schema}", f"CREATE TABLE {name} (id BIGINT PRIMARY KEY, price DECIMAL(12,4), note TEXT)"
        )
    deployment = deploy(name, channels=1).start().catch_up()
    narrow(mysql, postgres, name)
    source.run("INSERT INTO t VALUES (100, 5.4321, 'new')")
    fixes = {"mysql": "MODIFY price decimal(10,4)", "postgres": "ALTER price TYPE numeric(10,4)"}
    for called, target in deployment.targets.items():
        held = deployment.await_state(name, "held", called)
        assert "(10,0)" in held.cause and "widen the column" in held.remedy
        assert target.value(f"SELECT COUNT(*) FROM {name}") == 20
        target.run(f"ALTER TABLE {name} {fixes[called]}")
        assert deployment.command("resume", called).returncode == 0
    eventually(lambda: deployment.wait().equal)
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_every_shard_of_a_merged_table_is_mended(deploy, source, mysql, postgres, schema):
    create(source, "t_1", "t_2", "t_3")
    source.run("ALTER TABLE t_2 ADD extra INT")
    merged = f"all_{schema}.t"
    deployment = deploy(f"{schema}.*", rules={f"{schema}.t_*": {"rename": merged}}).start().catch_up()

    def assert_mended():
        deployment.catch_up()
        wanted = sorted(row for shard in ("t_1", "t_2", "t_3") for row in prices(source, shard))
        assert prices(mysql, merged) == prices(postgres, merged) == wanted
        assert deployment.command("verify").returncode == 0

    narrow(mysql, postgres, merged)
    source.run("INSERT INTO t_1 VALUES (100, 5.4321, 'new')")
    assert_mended()
    for target in (mysql, postgres):
        target.run(f"ALTER TABLE {merged} DROP COLUMN price")
    drop_key(mysql, postgres, merged)
    assert_mended()
    for target in (mysql, postgres):
        where = f"table_schema = 'all_{schema}' AND table_name = 't' AND column_name = 'price'"
        assert target.value(f"SELECT is_nullable FROM information_schema.columns WHERE {where}") == "NO"
        target.run(f"UPDATE {merged} SET extra = 1 WHERE id = 3")
    repaired = deployment.command("verify", "--repair")
    assert repaired.returncode == 0, repaired.stdout
    assert_mended()


@pytest.mark.slow
def test_repair_brings_back_a_dropped_column(deploy, source, mysql, postgres, schema):
    create(source, "t")
    deployment = deploy(f"{schema}.*", channels=1).start().catch_up()
    for target in (mysql, postgres):
        target.run(f"ALTER TABLE {schema}.t DROP COLUMN note")
    repaired = deployment.command("verify", "--repair")
    assert repaired.returncode == 0, repaired.stdout
    assert differences(source, mysql, schema) == differences(source, postgres, schema) == []
