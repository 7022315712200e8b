"""Round trips through `promote --way-back`."""

from contextlib import ExitStack, closing

import psycopg
import pytest
import yaml

from support.postgresql import Scratch
from support.waiting import eventually
from tailrace_control.conformance.rig import Rig

pytestmark = pytest.mark.slow


class Trip:
    def __init__(self, folder, source, servers, stack):
        self._folder, self._source, self._servers, self._stack = folder, source, servers, stack
        self.file = folder / "back.yaml"

    def there(self, tables, **target):
        source = {"url": self._source.url, "tables": tables}
        return self._started(Rig(self._folder, source=source, targets={"new": target}, **self._servers))

    def promote(self, rig, *options):
        return rig.command("promote", "new", "--yes", "--way-back", str(self.file), *options)

    def back(self, rig):
        """Promote, and return what was printed and the running reverse pipeline."""
        done = self.promote(rig)
        assert done.returncode == 0, done.stdout + done.stderr
        rig.kill()
        return done.stdout, self._started(Rig(self._folder, **yaml.safe_load(self.file.read_text())))

    def finish(self, rig):
        rig.catch_up()
        done = rig.command("promote", "old-primary", "--yes")
        assert done.returncode == 0, done.stdout + done.stderr

    def _started(self, rig):
        self._stack.callback(rig.kill)
        rig.start().catch_up()
        return rig


@pytest.fixture
def new(postgres_source_server):
    with closing((database := Scratch(postgres_source_server)).connection):
        yield database
        database.drop_slots()


@pytest.fixture
def trip(tmp_path, source, new, kafka_server, redis_server):
    with ExitStack() as stack:
        yield Trip(tmp_path, source, {"kafka": kafka_server.address, "redis": redis_server.url}, stack)


def test_the_old_primary_keeps_what_never_left_it(source, schema, new, trip):
    upper = "AAAAAAAA-0000-0000-0000-00000000000"
    source.run(
        "CREATE TABLE up (id CHAR(36) PRIMARY KEY, n INT)",
        f"INSERT INTO up VALUES ('{upper}1', 1), ('{upper}2', 1)",
        "CREATE TABLE big (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, s SET('a', 'b'))",
        "CREATE TABLE archive (id BIGINT UNSIGNED PRIMARY KEY, FOREIGN KEY (id) REFERENCES big (id))",
        "INSERT INTO big VALUES (1, 'a,b')",
        "INSERT INTO archive VALUES (1)",
    )
    rules = {f"{schema}.up": {"types": {"id": "uuid"}}}
    there = trip.there([f"{schema}.*", f"!{schema}.archive"], url=new.url, rules=rules)
    assert "pass only one" in " ".join(trip.promote(there, "--force").stderr.replace("│", "").split())
    printed, back = trip.back(there)
    assert f"{schema}.archive is not replicated" in printed
    new.run(f"""SET search_path = {schema}; CREATE TABLE archive (id int PRIMARY KEY);
        UPDATE up SET n = 2 WHERE id = '{upper}1'; DELETE FROM up WHERE n = 1;
        INSERT INTO big VALUES (DEFAULT), (DEFAULT); DELETE FROM big WHERE id > 1""")
    trip.finish(back)
    source.run("INSERT INTO big VALUES ()")
    assert source.run("SELECT id FROM big") == [(1,), (4,)]
    assert source.run("SELECT * FROM archive") == [(1,)]
    assert source.run("SELECT UPPER(id), n FROM up") == [(f"{upper}1", 2)]


def test_there_is_no_way_back_for_a_column_that_was_left_out(source, schema, new, trip):
    source.run("CREATE TABLE t (id INT PRIMARY KEY, ssn TEXT)")
    there = trip.there([f"{schema}.*"], url=new.url, rules={f"{schema}.t": {"columns": ["*", "!ssn"]}})
    assert "has a `columns` rule" in trip.promote(there).stderr
    assert not trip.file.exists()


def test_from_mysql_to_mysql_and_back(source, mysql, schema, trip):
    source.run(
        "CREATE TABLE p (id INT AUTO_INCREMENT PRIMARY KEY, n INT, twice INT AS (2 * n) STORED)",
        "CREATE TABLE audit (n INT)",
        "CREATE TRIGGER t AFTER INSERT ON p FOR EACH ROW INSERT INTO audit VALUES (NEW.n)",
        "CREATE EVENT tick ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 HOUR DO DELETE FROM audit",
        "INSERT INTO p (n) VALUES (1)",
    )
    printed, back = trip.back(trip.there([f"{schema}.*"], url=mysql.url))
    assert f"ALTER EVENT `{schema}`.`tick` DISABLE" in printed
    assert mysql.run(f"SHOW EVENTS FROM {schema}")
    mysql.run(f"INSERT INTO {schema}.p (n) VALUES (2)")
    trip.finish(back)
    source.run("INSERT INTO p (n) VALUES (3)")
    assert source.run("SELECT * FROM p") == [(1, 1, 2), (2, 2, 4), (3, 3, 6)]
    assert source.run("SELECT * FROM audit") == [(1,), (2,), (3,)]


def test_migrations_keep_the_old_columns_as_they_were(source, schema, new, trip):
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, k VARCHAR(9) DEFAULT 'd' COMMENT 'mine' UNIQUE, at DATETIME)",
        "CREATE TABLE spans (id INT PRIMARY KEY, took BIGINT, k VARCHAR(9) COLLATE utf8mb4_bin UNIQUE)",
        "INSERT INTO spans VALUES (1, 5000000, 'a')",
    )
    rules = {f"{schema}.spans": {"types": {"took": "interval"}}}
    printed, back = trip.back(trip.there([f"{schema}.*"], url=new.url, rules=rules))
    assert f"{schema}.t.at" in printed
    with pytest.raises(psycopg.errors.UniqueViolation):
        new.run(f"INSERT INTO {schema}.spans VALUES (2, NULL, 'a ')")
    new.run(f"ALTER TABLE {schema}.t ALTER k TYPE varchar(30); INSERT INTO {schema}.t VALUES (1, 'a longer value')")
    back.catch_up()
    assert source.run("SELECT id FROM t WHERE k = 'A LONGER VALUE'") == [(1,)]
    assert "DEFAULT 'd' COMMENT 'mine'" in source.run("SHOW CREATE TABLE t")[0][1]
    new.run(f"ALTER TABLE {schema}.spans RENAME took TO lasted")
    eventually(lambda: "add `lasted: bigint`" in back.log)
    assert source.run("SELECT * FROM spans") == [(1, 5000000, "a")]
