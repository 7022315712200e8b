"""What `promote` gives a target besides rows: the application's statements do there what they did in the source."""

import subprocess

import psycopg
import pymysql
import pytest

from support.deployment import TAILRACE, least_privileged
from support.waiting import eventually

pytestmark = pytest.mark.slow

REFUSED = (pymysql.DatabaseError, psycopg.IntegrityError)
SHOP = (
    "CREATE TABLE users (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, name VARCHAR(30) NOT NULL, email VARCHAR(99),"
    " is_staff TINYINT(1) NOT NULL DEFAULT 0, role ENUM('guest', 'it''s me') NOT NULL,"
    " tags SET('a', 'b') DEFAULT 'a,b',"
    " uid CHAR(32) DEFAULT (REPLACE(UUID(), '-', '')), secret VARCHAR(20) DEFAULT 'hunter2', bio TEXT,"
    " created DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP,"
    " touched TIMESTAMP(6) NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6),"
    " UNIQUE KEY name (name), UNIQUE KEY bio_start (bio(4)), KEY by_role (role, created DESC),"
    " CONSTRAINT flag CHECK (is_staff IN (0, 1)), CONSTRAINT not_that CHECK (secret <> 'hunter3'))",
    "CREATE TABLE lines_ (id BIGINT AUTO_INCREMENT PRIMARY KEY, buyer INT UNSIGNED, name VARCHAR(30), place INT,"
    " price DECIMAL(8, 2) NOT NULL DEFAULT 1.50, quantity INT UNSIGNED NOT NULL DEFAULT 1,"
    " state VARCHAR(9) DEFAULT 'new',"
    " total DECIMAL(10, 2) AS (price * quantity) STORED, half DECIMAL(12, 3) AS (total / 4) VIRTUAL,"
    " KEY name (name), KEY twice (name), CONSTRAINT one_place UNIQUE (buyer, place, name),"
    " CONSTRAINT priced CHECK (price >= 0), CONSTRAINT known CHECK (state IN ('new', 'paid')),"
    " CONSTRAINT bought FOREIGN KEY (buyer) REFERENCES users (id))",
    "CREATE VIEW spent AS SELECT u.name, l.state, SUM(l.total) AS total, AVG(l.quantity) AS mean, COUNT(*) > 1 AS many"
    " FROM users u JOIN lines_ l ON l.buyer = u.id GROUP BY u.name, l.state",
    "CREATE VIEW big (who) AS SELECT name FROM spent WHERE total > 5",
    "INSERT INTO users (name, email, bio) VALUES ('Admin', 'A@example.org', 'abcd'), ('bob', 'b@example.org', NULL)",
    "INSERT INTO lines_ (buyer, name, place, quantity, state) VALUES (1, 'pen', 1, 3, 'new'), (1, 'ink', 2, 2, 'NEW')",
)
BREAKING = (
    "INSERT INTO {}.users (name) VALUES ('ADMIN')",
    "INSERT INTO {}.users (name, bio) VALUES ('carl', 'ABCDEF')",
    "INSERT INTO {}.users (name, role) VALUES ('carl', 'king')",
    "INSERT INTO {}.users (name, tags) VALUES ('carl', 'a,c')",
    "INSERT INTO {}.lines_ (price) VALUES (-1)",
    "INSERT INTO {}.lines_ (quantity) VALUES (-1)",
    "INSERT INTO {}.lines_ (state) VALUES ('lost')",
    "INSERT INTO {}.lines_ (buyer) VALUES (404)",
    "INSERT INTO {}.lines_ (buyer, name, place) VALUES (1, 'PEN', 1)",
)


def promote(deployment, *arguments, code=0):
    done = deployment.command("promote", *arguments, "--yes")
    print(done.stdout)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def shop(source, schema):
    """Return whether the server has indexes on expressions. Capture's user may read the schema's views and triggers."""
    if (version := source.value("SELECT VERSION()")).startswith("5."):
        pytest.skip("MySQL 5.7 has no checks")
    least_privileged(source)
    source.run(*SHOP, f"GRANT SHOW VIEW, TRIGGER, EVENT ON {schema}.* TO cdc@'127.0.0.1'")
    if "MariaDB" not in version:
        source.run("CREATE UNIQUE INDEX one_email ON users ((LOWER(email)))")
    return "MariaDB" not in version


def assert_behaves(source, target, schema, functional):
    for sql in (*BREAKING, *["INSERT INTO {}.users (name, email) VALUES ('carl', 'a@EXAMPLE.org')"] * functional):
        with pytest.raises(REFUSED):
            target.run(sql.format(schema))
    before = target.value(f"SELECT touched FROM {schema}.users WHERE id = 2")
    target.run(f"UPDATE {schema}.users SET name = 'bob' WHERE id = 2")
    assert target.value(f"SELECT touched FROM {schema}.users WHERE id = 2") == before
    target.run(f"UPDATE {schema}.users SET name = 'Bob' WHERE id = 2")
    assert target.value(f"SELECT touched FROM {schema}.users WHERE id = 2") > before
    for database in (source, target):
        database.run(
            f"INSERT INTO {schema}.users (name) VALUES ('dora')",
            f"INSERT INTO {schema}.lines_ (buyer, state) VALUES (1, 'Paid')",
            f"UPDATE {schema}.lines_ SET quantity = 7 WHERE id = 1",
        )
    for sql in (
        f"SELECT role, tags, uid IS NULL, created IS NULL FROM {schema}.users WHERE name = 'dora'",
        f"SELECT price, quantity, total, half FROM {schema}.lines_ ORDER BY id",
        f"SELECT name, LOWER(state), total, mean, many FROM {schema}.spent ORDER BY total",
        f"SELECT who FROM {schema}.big",
    ):
        assert target.run(sql) == source.run(sql)


def test_from_mysql_into_postgresql(source, postgres, schema, deploy, shop, tmp_path):
    types = {"is_*": "boolean", "uid": "uuid", "created": "timestamptz"}
    deployment = deploy(
        f"{schema}.*",
        targets=["postgres"],
        rules={f"{schema}.users": {"mask": {"secret": "null"}}},
        each={"rules": {f"{schema}.users": {"types": types}}},
    )
    deployment.start().catch_up()
    indexes = f"SELECT indexname FROM pg_indexes WHERE schemaname = '{schema}' ORDER BY 1"
    files = (
        f"SELECT relfilenode FROM pg_class WHERE relnamespace = '{schema}'::regnamespace AND relkind = 'r' ORDER BY 1"
    )
    untouched, stored, script = postgres.run(indexes), postgres.run(files), tmp_path / "left.sql"
    printed = promote(deployment, "postgres", "--dry-run", "--script", str(script))
    assert printed.startswith("Not carried over:") and f"{schema}.users.not_that: a rule hides" in printed
    assert f"    {schema}.lines_ (name, state)" in printed
    assert "hunter" not in printed + script.read_text() and postgres.run(indexes) == untouched

    promote(deployment, "postgres", "--prepare")
    source.run(  # values change places, which the writer applies in one statement
        "BEGIN",
        "UPDATE users SET email = NULL, name = 'x' WHERE id = 1",
        "UPDATE users SET email = 'a@example.org' WHERE id = 2",
        "UPDATE users SET email = 'B@example.org', name = 'Admin' WHERE id = 1",
        "COMMIT",
    )
    deployment.catch_up()
    command = [*TAILRACE, "promote", deployment.file, "postgres"]
    printed = subprocess.run(command, input="y\ny\n", capture_output=True, text=True, check=True).stdout
    assert "Stop the application's writes now" in printed
    assert "built first" not in printed and printed.index("may start") < printed.index("checking the existing rows")
    assert "postgres is ready" in printed and postgres.run(files) == stored
    assert "It will get: counter (2)." in promote(deployment, "postgres")

    constraints = f"SELECT conname, contype FROM pg_constraint WHERE connamespace = '{schema}'::regnamespace"
    assert dict(postgres.run(f"{constraints} AND contype <> 'n' AND convalidated")).items() >= {
        ("users_pkey", "p"),
        ("users_name_key", "u"),
        ("one_place", "u"),
        ("priced", "c"),
        ("bought", "f"),
    }
    assert {"by_role", "twice", "lines__name_idx"} <= {name for (name,) in postgres.run(indexes)}
    assert not postgres.run("SELECT FROM pg_attrdef WHERE pg_get_expr(adbin, adrelid) LIKE '%hunter%'")
    assert_behaves(source, postgres, schema, shop)
    postgres.run(
        "BEGIN",
        f"INSERT INTO {schema}.lines_ (buyer) VALUES (900)",
        f"INSERT INTO {schema}.users (id, name) VALUES (900, 'late')",
        "COMMIT",
        f"ALTER TABLE {schema}.lines_ DROP CONSTRAINT one_place",
        f"INSERT INTO {schema}.lines_ (buyer, name, place) VALUES (1, 'PEN', 1)",
    )
    with pytest.raises(REFUSED):
        postgres.run(BREAKING[0].format(schema))


def test_from_mysql_into_mysql(source, mysql, schema, deploy, shop):
    source.run(
        "CREATE TABLE log (what VARCHAR(99))",
        "CREATE FUNCTION shout(words TEXT) RETURNS TEXT DETERMINISTIC RETURN CONCAT(UPPER(words), '\\'!')",
        f"CREATE TRIGGER z_first AFTER INSERT ON users FOR EACH ROW INSERT INTO {schema}.log VALUES (shout(NEW.name))",
        "CREATE TRIGGER a_second AFTER INSERT ON users FOR EACH ROW BEGIN DO 1; INSERT INTO log VALUES ('second'); END",
        "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DELETE FROM log",
    )
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    promote(deployment, "mysql", "--prepare")
    source.run("UPDATE lines_ SET quantity = 4 WHERE id = 2")
    deployment.assert_equal(schema)
    assert deployment.table(f"{schema}.lines_").copies == 1
    printed = promote(deployment, "mysql")
    assert "Not carried over" not in printed and "mysql is ready" in printed
    assert "It will get: foreign key (1)." in promote(deployment, "mysql")
    assert_behaves(source, mysql, schema, shop)
    assert mysql.run(f"SELECT * FROM {schema}.log") == source.run("SELECT * FROM log") == [("DORA'!",), ("second",)]
    assert mysql.run(f"SELECT event_name FROM information_schema.events WHERE event_schema = '{schema}'") == [
        ("nightly",)
    ]


def test_a_missing_guard_is_listed_once_until_it_is_added(source, postgres, schema, deploy, tmp_path):
    if source.value("SELECT VERSION()").startswith("5."):
        pytest.skip("MySQL 5.7 has no checks")
    source.run("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9), CONSTRAINT odd CHECK (CRC32(v) > 0))")
    deployment, script = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up(), tmp_path / "left.sql"
    assert promote(deployment, "postgres", "--dry-run", code=1).startswith("Missing guards")
    printed = promote(deployment, "postgres", "--script", str(script), code=1)
    assert printed.count(f"{schema}.t.odd") == 1 and "CRC32" in printed and "ready" not in printed
    assert f'-- ALTER TABLE "{schema}"."t" ADD CONSTRAINT "odd" CHECK' in script.read_text()
    postgres.run(script.read_text(), f"ALTER TABLE {schema}.t ADD CONSTRAINT odd CHECK (v <> '')")
    assert "is ready" in promote(deployment, "postgres")


def test_an_adopted_table_gets_only_its_counters_and_defaults(source, postgres, schema, deploy, tmp_path):
    if source.value("SELECT VERSION()").startswith("5."):
        pytest.skip("MySQL 5.7 has no checks")
    source.run(
        "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT UNSIGNED CHECK (n >= 0), code VARCHAR(9) UNIQUE,"
        " label VARCHAR(9) DEFAULT 'x', parent INT, KEY (label), FOREIGN KEY (parent) REFERENCES t (id),"
        " CONSTRAINT small CHECK (n < 100), CONSTRAINT one_label UNIQUE (label, n))",
        "INSERT INTO t (id, n, parent) VALUES (7, 1, 7)",
    )
    postgres.run(
        f"CREATE SCHEMA {schema}",
        f"CREATE TABLE {schema}.t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, n int CHECK (n >= 0),"
        f" code varchar(9) UNIQUE, label varchar(9), parent int REFERENCES {schema}.t)",
    )
    deployment = deploy(f"{schema}.*", targets=["postgres"], each={"on_existing": "adopt"}).start().catch_up()
    printed = promote(deployment, "postgres", "--script", str(script := tmp_path / "left.sql"), code=1)
    listed = [
        line.split(":")[0].strip()
        for line in printed.splitlines()
        if line.startswith("  ") and schema in line.split(":")[0] and line[2] != " "
    ]
    assert listed == [f"check constraint {schema}.t.small", f"unique key {schema}.t.one_label"]
    assert "set aside: foreign key (1)" in printed
    assert postgres.run(f"INSERT INTO {schema}.t (n) VALUES (2) RETURNING id, label") == [(8, "x")]
    with pytest.raises(REFUSED):
        postgres.run(f"INSERT INTO {schema}.t (parent) VALUES (404)")
    postgres.run(*script.read_text().split(";\n"))
    assert "is ready" in promote(deployment, "postgres")


def test_a_target_with_soft_deletes_is_refused(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)")
    deployment = deploy(f"{schema}.*", targets=["postgres"], each={"rules": {f"{schema}.*": {"deletes": "soft"}}})
    deployment.start().catch_up()
    done = deployment.command("promote", "postgres", "--yes")
    assert done.returncode and "keeps the deleted rows" in done.stderr
    source.run("INSERT INTO t VALUES (1)")
    eventually(lambda: deployment.targets["postgres"].value(f"SELECT COUNT(*) FROM {schema}.t"))
