"""Rules, at the top level and for one target."""

from decimal import Decimal
from hashlib import sha256

import pytest

from support.databases import differences
from support.load import busy, numbers
from support.topics import published

PEOPLE = "CREATE TABLE people (id INT PRIMARY KEY, region VARCHAR(8), email VARCHAR(40), card TEXT, amt DECIMAL(9, 4))"


def digest(text):
    return sha256(text.encode()).hexdigest()


def test_an_exact_standby_and_a_masked_warehouse(source, mysql, postgres, schema, deploy):
    source.run(PEOPLE, "CREATE TABLE other (id INT)")
    source.run(
        "INSERT INTO people VALUES (1, 'EU', 'a@x', '4111', 1.005), (2, 'US', 'b@x', '4222', 2)",
        "INSERT INTO people VALUES (3, 'éu', NULL, '', -1.005)",
    )
    deployment = deploy(f"{schema}.*")
    rule = {
        "where": "region = 'eu'",
        "columns": ["*", "!card"],
        "mask": {"email": "sha256"},
        "rename_columns": {"amt": "amount"},
        "round": {"amt": 2},
    }
    rules = {f"{schema}.*": {"rename": f"ods_{schema}.*"}, f"{schema}.people": rule}
    deployment.settings["targets"]["postgres"] |= {"tables": [f"{schema}.people"], "rules": rules}
    deployment.save()
    deployment.start().catch_up()
    shown = f"SELECT id, region, email, amount FROM ods_{schema}.people ORDER BY id"
    assert postgres.run(shown) == [(1, "EU", digest("a@x"), Decimal("1.01")), (3, "éu", None, Decimal("-1.01"))]

    source.run("UPDATE people SET region = IF(id = 2, 'EU', 'US')", "ALTER TABLE people ADD score INT DEFAULT 5")
    deployment.catch_up()
    assert postgres.run(shown) == [(2, "EU", digest("b@x"), Decimal("2.00"))]
    tables = postgres.tables(f"ods_{schema}")
    assert {table: set(columns) for table, columns in tables.items()} == {
        "people": {"id", "region", "email", "amount", "score"}
    }
    assert differences(source, mysql, schema) == []
    assert deployment.table(f"{schema}.people").copies == 1


def test_what_the_top_level_hides_never_reaches_kafka(source, mysql, schema, deploy):
    source.run("CREATE TABLE t (email VARCHAR(40) PRIMARY KEY, region INT, card TEXT, n INT)")
    source.run(f"INSERT INTO t SELECT CONCAT('secret', i), i MOD 2, 'secret', 0 FROM {numbers(2000)}")
    rule = {"where": "region = 1", "columns": ["!card"], "mask": {"email": "sha256"}}
    deployment = deploy(f"{schema}.*", targets=["mysql"], rules={f"{schema}.t": rule}, copy={"rows_per_second": 1000})

    def move(cursor, chance):
        cursor.execute(f"SET binlog_row_image = {chance.choice(['FULL', 'MINIMAL'])}")
        cursor.execute(
            "UPDATE t SET region = 1 - region, n = n + 1 WHERE email = %s", [f"secret{chance.randint(1, 2000)}"]
        )

    with busy(source, schema, move, pause=0.01):
        deployment.start().catch_up()
    source.run(
        "CREATE TABLE _t_new LIKE t", "INSERT INTO _t_new SELECT * FROM t", "RENAME TABLE t TO _t_old, _t_new TO t"
    )
    source.run("DROP TABLE _t_old", "UPDATE t SET email = 'secret0' WHERE region = 1 LIMIT 1")
    deployment.catch_up()
    expected = source.run("SELECT SHA2(email, 256), region, n FROM t WHERE region = 1 ORDER BY 1")
    assert mysql.run(f"SELECT * FROM {schema}.t ORDER BY 1") == expected
    assert b"secret" not in published(deployment, schema)


@pytest.mark.slow
@pytest.mark.parametrize("rename", ["ALTER TABLE people CHANGE card pan TEXT", "RENAME TABLE people TO folk"])
def test_a_rename_does_not_lay_a_column_bare(source, mysql, schema, deploy, rename):
    source.run(PEOPLE, "INSERT INTO people (id, card) VALUES (1, 'secret')")
    deployment = deploy(f"{schema}.*", targets=["mysql"], rules={f"{schema}.people": {"columns": ["!card"]}})
    deployment.start().catch_up()
    source.run(rename)
    (table,) = source.tables(schema)
    source.run(f"UPDATE {table} SET amt = 1")
    assert "no rule hides" in deployment.await_state(f"{schema}.{table}", "held").cause
    deployment.kill("capture")
    assert len(deployment.start().wait().held) == 1

    deployment.settings["rules"] = {f"{schema}.{table}": {"columns": ["id", "amt"]}}
    deployment.apply()
    deployment.catch_up()
    assert mysql.run(f"SELECT * FROM {schema}.{table}") == [(1, 1)]
    assert b"secret" not in published(deployment, schema)


def test_a_key_rule_and_a_null_in_it(source, schema, deploy):
    source.run("CREATE TABLE t (code INT UNIQUE, v INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
    deployment = deploy(f"{schema}.*", rules={f"{schema}.t": {"key": "code"}}).start().catch_up()
    source.run("UPDATE t SET code = code + 10")
    deployment.assert_equal(schema)
    assert deployment.table(f"{schema}.t").key == "code"
    source.run("INSERT INTO t VALUES (NULL, 3)")
    assert "NULL" in deployment.await_state(f"{schema}.t", "held").cause
    source.run("UPDATE t SET code = 3 WHERE code IS NULL")
    deployment.await_state(f"{schema}.t", "live")
    deployment.assert_equal(schema)


def test_check_refuses_rules_that_do_not_fit(source, schema, deploy):
    source.run(PEOPLE, "CREATE TABLE twice (id INT PRIMARY KEY, code INT UNIQUE)", "CREATE TABLE third (id INT)")
    rules = {
        f"{schema}.people": {"mask": {"emial": "sha256"}, "key": "region"},
        f"{schema}.twice": {"channel": "spread"},
        f"{schema}.third": {"rename": f"{schema}.twice"},
    }
    checked = deploy(f"{schema}.*", targets=["mysql"], rules=rules).command("check")
    assert checked.returncode == 1
    for expected in ("names emial", "no unique index on exactly (region)", "second unique key", "would both be"):
        assert expected in checked.stdout


@pytest.mark.slow
@pytest.mark.parametrize("form", ["now", "position", "gtids"])
def test_starting_at_a_given_place(source, mysql, schema, deploy, form):
    mariadb = source.server.version == "mariadb"
    if form == "gtids" and not (source.server.gtid or mariadb):
        pytest.skip("this source logs no GTIDs")
    source.run("CREATE TABLE t (id INT)", "CREATE TABLE altered (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    file, size, *_ = source.run("SHOW BINARY LOGS")[-1]
    gtids = source.value(f"SELECT @@global.{'gtid_binlog_pos' if mariadb else 'gtid_executed'}")
    source.run("INSERT INTO t VALUES (2)", "INSERT INTO altered VALUES (1)", "ALTER TABLE altered ADD v INT FIRST")
    deployment = deploy(f"{schema}.*", targets=["mysql"])
    if form == "position":
        deployment.settings["source"]["start"] = f"{file}:{size + 1}"
        deployment.save()
        assert "inside the transaction" in deployment.command("check").stdout
    deployment.settings["source"]["start"] = {"now": "now", "position": f"{file}:{size}", "gtids": gtids}[form]
    deployment.save()
    deployment.start().catch_up()
    source.run("INSERT INTO t VALUES (3)")
    deployment.catch_up()
    assert mysql.run(f"SELECT * FROM {schema}.t ORDER BY id") == ([(3,)] if form == "now" else [(2,), (3,)])
    assert mysql.run(f"SELECT * FROM {schema}.altered") == ([] if form == "now" else [(None, 1)])


def test_partial_images_take_rows_out_of_a_targets_filter(source, mysql, schema, deploy):
    source.run(PEOPLE, f"INSERT INTO people (id, region, card) SELECT i, 'EU', '' FROM {numbers(3)}")
    deployment = deploy(f"{schema}.*", targets=["mysql"], each={"rules": {"*.*": {"where": "region = 'EU'"}}})
    deployment.start().catch_up()
    source.run("SET binlog_row_image = NOBLOB", "BEGIN", "UPDATE people SET region = 'US' WHERE id < 3")
    source.run("DELETE FROM people WHERE id = 1", "COMMIT")
    deployment.catch_up()
    assert mysql.run(f"SELECT id FROM {schema}.people") == [(3,)]


def test_no_copy_lays_bare_what_a_target_hides(source, mysql, schema, deploy):
    source.run(PEOPLE, "INSERT INTO people (id, email) VALUES (1, 'secret')")
    deployment = deploy(f"{schema}.*", targets=["mysql"], each={"rules": {"*.*": {"mask": {"email": "sha256"}}}})
    deployment.start().catch_up()
    source.run("ALTER TABLE people CHANGE email mail BLOB")
    assert "no rule hides" in deployment.wait().held[0]
    deployment.settings["targets"]["mysql"]["rules"] = {"*.*": {"mask": {"mail": "sha256"}}}
    deployment.apply()
    deployment.catch_up()
    assert mysql.run(f"SELECT mail FROM {schema}.people") == [(digest("secret"),)]
