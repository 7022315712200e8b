"""Cascades reach a target that cannot carry them out as the rows that they change."""

import json
import random
import shutil
from contextlib import suppress

import pymysql
import pytest

from support.load import busy, numbers
from support.waiting import eventually
from tailrace.crash_points import Point

CASCADE = "ON DELETE CASCADE ON UPDATE CASCADE"


def shops(source, count):
    """Text keys that ignore case, keys that move, a table with no key, SET NULL, and a table that refers to itself."""
    each, many = numbers(count), numbers(3 * count)
    source.run(
        "CREATE TABLE shop (code VARCHAR(20) PRIMARY KEY)",
        "CREATE TABLE shelf (shop VARCHAR(20), n INT, label TEXT, PRIMARY KEY (shop, n),"
        f" FOREIGN KEY (shop) REFERENCES shop (code) {CASCADE})",
        "CREATE TABLE item (id INT PRIMARY KEY, n INT, shop VARCHAR(20), secret TEXT,"
        f" FOREIGN KEY (shop, n) REFERENCES shelf (shop, n) {CASCADE})",
        f"CREATE TABLE tag (item INT, word VARCHAR(9), FOREIGN KEY (item) REFERENCES item (id) {CASCADE})",
        "CREATE TABLE note (id INT PRIMARY KEY, item INT, FOREIGN KEY (item) REFERENCES item (id) ON DELETE SET NULL)",
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
        f"INSERT INTO shop SELECT CONCAT('sé', i) FROM {each}",
        f"INSERT INTO shelf SELECT CONCAT('SE', 1 + i MOD {count}), i, 'x' FROM {many}",
        "INSERT INTO item SELECT n, n, LOWER(shop), 'hush' FROM shelf",
        *["INSERT INTO tag SELECT id, 'twice' FROM item"] * 2,
        "INSERT INTO note SELECT id, id FROM item",
        f"INSERT INTO tree SELECT i, NULLIF(i DIV 2, 0) FROM {many} ORDER BY i",
    )


def change(count):
    def one(cursor, chance):
        n = chance.randint(1, 3 * count)
        with suppress(pymysql.IntegrityError):
            cursor.execute(
                chance.choice(
                    [
                        f"DELETE FROM shop WHERE code = 'se{n}'",
                        f"UPDATE shop SET code = 'moved{n}' WHERE code = 'se{n}'",
                        f"UPDATE shop SET code = UPPER(code) WHERE code = 'se{n}'",
                        f"UPDATE shelf SET n = -n WHERE n = {n}",
                        f"DELETE FROM shelf WHERE n = {n}",
                        f"UPDATE note SET item = {chance.randint(1, count)} WHERE id = {n}",
                        f"DELETE FROM tree WHERE id = {n + count // 4}",
                    ]
                )
            )

    return one


@pytest.fixture
def both(tmp_path, deploy, schema, postgres):
    """A pipeline into a mirror that cannot carry out cascades, and into a history."""
    others = {"lite": {"url": f"sqlite:///{tmp_path}/lite.db"}, "log": {"url": postgres.url, "mode": "history"}}
    return lambda **settings: deploy(f"{schema}.*", targets=["mysql"], others=others, **settings)


def assert_equal(deployment, schema, *, copies=None):
    deployment.assert_equal(schema)
    assert (done := deployment.command("verify", "--target", "lite")).returncode == 0, done.stdout + done.stderr
    if copies:
        assert {table.copies for table in deployment.status().targets["lite"].tables.values()} == {copies}


def last_rows(postgres, schema, table):
    """Return what a reader has that keeps the last row of each key."""
    rows = {}
    for op, key, before, after in postgres.run(
        f"SELECT op, row_key, row_before, row_after FROM {schema}.{table} WHERE row_key IS NOT NULL ORDER BY seq"
    ):
        rows.pop(json.dumps({name: before[name] for name in key} if op == "update" else key), None)
        rows |= {json.dumps(key): after} if after else {}
    return list(rows.values())


def test_each_changed_row_is_sent_in_its_parents_transaction(source, postgres, schema, both):
    shops(source, 40)
    deployment = both()
    assert f"keeps the rows of {schema}.item and of 4 more on its disk" in deployment.command("check").stdout
    deployment.start().catch_up()
    source.run("DELETE FROM shop WHERE code = 'se1'")
    deployment.catch_up()
    changed = "SELECT op, row_before, row_after, source_position FROM {} WHERE op IN ('delete', 'update') ORDER BY seq"
    ((*_, place),) = postgres.run(changed.format(f"{schema}.shop"))
    assert postgres.run(changed.format(f"{schema}.item")) == [
        ("delete", {"id": n, "n": n, "shop": "se1", "secret": "hush"}, None, place) for n in (40, 80, 120)
    ]
    assert postgres.run(changed.format(f"{schema}.note")) == [
        ("update", {"id": n, "item": n}, {"id": n, "item": None}, place) for n in (40, 80, 120)
    ]
    chance = random.Random(1)
    with source.connection.cursor() as cursor:
        for _ in range(150):
            change(40)(cursor, chance)
    assert_equal(deployment, schema, copies=1)


@pytest.mark.slow
def test_through_a_copy_crashes_and_schema_changes(source, schema, both):
    shops(source, 300)
    deployment = both(copy={"rows_per_second": 1000})
    with busy(source, schema, change(300), pause=0.03):
        deployment.start()
        eventually(lambda: f"{schema}.note is copied" in deployment.log, 300)
    assert_equal(deployment, schema)
    copies = {name: table.copies for name, table in deployment.status().targets["lite"].tables.items()}
    with busy(source, schema, change(300), pause=0.01):
        for point in (Point.CAPTURE_BEFORE_MARK, Point.CAPTURE_BEFORE_MARK):
            deployment.arm(point)
            deployment.await_crash(point)
        source.run(
            "ALTER TABLE note ADD more VARCHAR(9) NOT NULL DEFAULT 'filled' FIRST", "ALTER TABLE item DROP secret"
        )
    source.run("DELETE FROM shop LIMIT 50")
    assert_equal(deployment, schema)
    assert {name: table.copies for name, table in deployment.status().targets["lite"].tables.items()} == copies


@pytest.mark.slow
def test_a_cascade_that_is_larger_than_a_mark_is_sent_once(source, postgres, schema, both):
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY) SELECT 1 id UNION SELECT 2 UNION SELECT 3",
        f"CREATE TABLE c (id INT PRIMARY KEY, p INT, filler TEXT, FOREIGN KEY (p) REFERENCES p (id) {CASCADE})",
        f"INSERT INTO c SELECT i, 1 + i MOD 3, REPEAT('x', 5000) FROM {numbers(6000)}",
    )
    deployment = both().start().catch_up(120)
    source.run("DELETE FROM p WHERE id = 1")
    assert_equal(deployment, schema, copies=1)
    deployment.arm(Point.CAPTURE_INSIDE_TRANSACTION)
    source.run("INSERT INTO p VALUES (4)", "DELETE FROM p WHERE id = 2")
    deployment.await_crash(Point.CAPTURE_INSIDE_TRANSACTION)
    assert_equal(deployment, schema)
    assert postgres.value(f"SELECT COUNT(*) FROM {schema}.c WHERE op = 'delete'") == 4000
    assert postgres.value(f"SELECT COUNT(*) FROM {schema}.p WHERE op = 'insert'") == 1


@pytest.mark.slow
def test_a_lost_index_is_rebuilt_and_a_copy_stands_in_meanwhile(tmp_path, source, postgres, schema, both):
    shops(source, 20)
    deployment = both().start().catch_up()
    deployment.kill("capture")
    shutil.rmtree(deployment.file.parent / ".tailrace")
    source.run("DELETE FROM shop WHERE code = 'se1'", "UPDATE shop SET code = 'other' WHERE code = 'se2'")
    assert_equal(deployment.start(), schema)
    for table in ("shelf", "item", "note"):
        assert len(last_rows(postgres, schema, table)) == source.value(f"SELECT COUNT(*) FROM {table}")

    shop = iter(range(3, 21))

    def cascades_need_no_copy():
        before = [table.copies for table in deployment.status().targets["lite"].tables.values()]
        source.run(f"DELETE FROM shop WHERE code = 'se{next(shop)}'")
        return before == [table.copies for table in deployment.catch_up().status().targets["lite"].tables.values()]

    eventually(cascades_need_no_copy)
    assert_equal(deployment, schema)


@pytest.mark.slow
def test_what_a_rule_hides_is_not_in_the_index(source, schema, deploy, tmp_path):
    shops(source, 10)
    others = {"lite": {"url": f"sqlite:///{tmp_path}/lite.db"}}
    rules = {f"{schema}.item": {"mask": {"secret": "sha256"}}}
    deployment = deploy(f"{schema}.*", targets=[], others=others, rules=rules).start().catch_up()
    source.run("DELETE FROM shop WHERE code = 'se1'", "UPDATE shop SET code = 'other' WHERE code = 'se2'")
    assert_equal(deployment, schema, copies=1)
    files = [*(deployment.file.parent / ".tailrace").glob("*/rows/*")]
    assert b"twice" in (kept := b"".join(file.read_bytes() for file in files)) and b"hush" not in kept


@pytest.mark.slow
def test_a_key_that_returns_and_a_cascade_that_updates_its_own_rows(source, schema, both):
    key = "ALTER TABLE c ADD CONSTRAINT f FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL"
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY) SELECT 1 id UNION SELECT 2",
        "CREATE TABLE c (id INT PRIMARY KEY, p INT) SELECT 1 id, 1 p UNION SELECT 2, 2",
        key,
        "CREATE TABLE reply (id INT PRIMARY KEY, p INT, up INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE,"
        " FOREIGN KEY (up) REFERENCES reply (id) ON DELETE SET NULL)",
        f"INSERT INTO reply SELECT i, 1, NULLIF(1, i) FROM {numbers(1500)} ORDER BY i",
    )
    deployment = both().start().catch_up()
    source.run("ALTER TABLE c DROP FOREIGN KEY f", "UPDATE c SET p = 3 - p", key, "DELETE FROM p WHERE id = 1")
    assert_equal(deployment, schema)


@pytest.mark.slow
def test_a_row_that_has_moved_by_a_partial_image_is_not_deleted(source, postgres, schema, both):
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY) SELECT 1 id UNION SELECT 2",
        f"CREATE TABLE c (id INT PRIMARY KEY, p INT, n INT, FOREIGN KEY (p) REFERENCES p (id) {CASCADE})",
        "INSERT INTO c VALUES (1, 1, 0), (2, 1, 0)",
    )
    deployment = both().start().catch_up()
    source.run("SET binlog_row_image = MINIMAL", "BEGIN", "UPDATE c SET p = 2 WHERE id = 1")
    source.run("DELETE FROM p WHERE id = 1", "COMMIT")
    assert_equal(deployment, schema, copies=1)
    assert postgres.run(f"SELECT row_key FROM {schema}.c WHERE op = 'delete'") == [({"id": 2},)]


@pytest.mark.slow
def test_a_cascade_that_sets_a_rules_key_to_null_holds_the_table(source, schema, both):
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY) SELECT 1 id",
        "CREATE TABLE c (p INT, n INT, UNIQUE (p, n), FOREIGN KEY (p) REFERENCES p (id) ON DELETE SET NULL)",
        "INSERT INTO c VALUES (1, 1)",
    )
    deployment = both(rules={f"{schema}.c": {"key": ["p", "n"]}}).start().catch_up()
    source.run("DELETE FROM p")
    eventually(lambda: "a row has NULL in the key" in deployment.log)
