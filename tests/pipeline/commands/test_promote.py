"""`promote`, with the source up and with everything down."""

import subprocess
from contextlib import closing

import psycopg
import pymysql
import pytest

from support.databases import differences
from support.deployment import TAILRACE
from support.load import busy
from support.waiting import eventually
from tailrace.net.urls import Address
from tailrace.topics.client import Kafka
from tailrace.topics.state_topic import Part, read_state
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.inventory import take_inventory
from tailrace_capture.state.inventory import Inventory
from tailrace_control.local.server import free_port

SHOP = (
    "CREATE TABLE clients (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9) DEFAULT 'x', size INT AS (LENGTH(name)))",
    "CREATE TABLE regions (id INT PRIMARY KEY)",
    "CREATE TABLE unselected (id INT PRIMARY KEY)",
    "CREATE TABLE orders (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, client INT, payer INT, region INT, other INT,"
    " CONSTRAINT by_client FOREIGN KEY (client) REFERENCES clients (id) ON DELETE CASCADE ON UPDATE NO ACTION,"
    ' CONSTRAINT `by "payer"` FOREIGN KEY (payer) REFERENCES clients (id) ON DELETE RESTRICT ON UPDATE SET NULL,'
    " CONSTRAINT broken FOREIGN KEY (region) REFERENCES regions (id),"
    " CONSTRAINT outside FOREIGN KEY (other) REFERENCES unselected (id))",
    "CREATE VIEW totals AS SELECT COUNT(*) AS n FROM orders",
    "CREATE TRIGGER audit BEFORE INSERT ON clients FOR EACH ROW SET @seen = 1",
    "CREATE PROCEDURE tidy() DO 1",
    "INSERT INTO clients (id) VALUES (1), (2), (70)",
    "DELETE FROM clients WHERE id = 70",
    "SET foreign_key_checks = 0",
    "INSERT INTO orders VALUES (1, 1, 2, 404, NULL)",
    "SET foreign_key_checks = 1",
)


def promote(deployment, *arguments, code=0):
    done = deployment.command("promote", *arguments, "--yes")
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def test_promote_with_the_source_up_and_then_with_all_down(source, schema, deploy):
    source.run(*SHOP)
    rules = {f"{schema}.clients": {"rename": f"{schema}.people", "rename_columns": {"id": "no"}}}
    deployment = deploy(f"{schema}.*", f"!{schema}.unselected", rules=rules).start().catch_up()
    eventually(lambda: Inventory.load(read_state(Kafka(deployment.pipeline), Part.CAPTURE)))
    deployment.kill("postgres")
    source.run("INSERT INTO orders (id, client) VALUES (5, 1), (30, 2)", "DELETE FROM orders WHERE id = 30")
    with closing(Connection(Address.parse(source.url))) as connection:
        end = connection.position()

    printed = {"mysql": promote(deployment, "mysql", code=1)}
    assert "WARNING" not in printed["mysql"]
    eventually(lambda: deployment.status().targets["mysql"].writer.cause)
    deployment.kill()
    deployment.settings["source"]["url"] = f"mysql://cdc@127.0.0.1:{free_port()}"
    deployment.save()
    printed["postgres"] = promote(deployment, "postgres", code=1)
    assert "The source cannot be asked" in printed["postgres"]

    # The source's counter of orders was last stored before 30 came and went, and that of clients after 70 did.
    for name, target in deployment.targets.items():
        for expected in (
            f"complete up to {end}",
            f"foreign key {schema}.orders.broken: some of its rows have no parent",
            f"foreign key {schema}.orders.outside: its parent {schema}.unselected is not in the target",
            f"view {schema}.totals: the inventory has only its name",
            " cdc@127.0.0.1",
            "triggers that its user cannot see",
            "lacks 2 of the source's guards",
        ):
            assert printed[name].count(expected) == 1, printed[name]
        assert "ready" not in printed[name] and "may start" not in printed[name]
        assert (f"routine {schema}.tidy" in printed[name]) == (name == "postgres")
        target.run(
            f"INSERT INTO {schema}.people (no) VALUES (3)",
            f"INSERT INTO {schema}.people (name) VALUES ('new')",
            f"INSERT INTO {schema}.orders (client) VALUES (71)",
        )
        assert target.run(f"SELECT name, size FROM {schema}.people WHERE no > 2 ORDER BY no") == [("x", 1), ("new", 3)]
        assert target.value(f"SELECT id FROM {schema}.orders WHERE client = 71") == 31
        target.run(f"INSERT INTO {schema}.regions VALUES (404)")
        assert "lacks 1 of the source's guards" in promote(deployment, name, code=1)
        actions = "SELECT constraint_name, delete_rule, update_rule FROM information_schema.referential_constraints"
        assert sorted(target.run(f"{actions} WHERE constraint_schema = '{schema}' AND constraint_name LIKE 'by%'")) == [
            ('by "payer"', "RESTRICT" if name == "mysql" else "NO ACTION", "SET NULL"),
            ("by_client", "CASCADE", "NO ACTION"),
        ]
        with pytest.raises((pymysql.IntegrityError, psycopg.IntegrityError)):
            target.run(f"DELETE FROM {schema}.people WHERE no = 2")
        target.run(f"DELETE FROM {schema}.people WHERE no = 1")
        assert target.value(f"SELECT COUNT(*) FROM {schema}.orders") == 1


@pytest.mark.slow
def test_promote_refuses_a_held_table_unless_forced_and_warns_of_writes(source, postgres, schema, deploy):
    source.run("SET sql_mode = ''", "CREATE TABLE t (id INT PRIMARY KEY, day DATE)", "CREATE TABLE fine (id INT)")
    deployment = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up()
    source.run("INSERT INTO t VALUES (1, '0000-00-00')", "INSERT INTO fine VALUES (1)")
    assert f"{schema}.t is held" in promote(deployment, "postgres", code=1)
    assert deployment.command("resume", "postgres").returncode == 0
    source.run("INSERT INTO fine VALUES (2)")
    eventually(lambda: postgres.value(f"SELECT COUNT(*) FROM {schema}.fine") == 2)

    with busy(source, schema, lambda cursor, _: cursor.execute("INSERT INTO fine VALUES (0)"), pause=0.02):
        printed = promote(deployment, "postgres", "--force")
    for expected in ("STILL TAKING WRITES", f"except that {schema}.t is held", "THE SOURCE HAS GONE ON"):
        assert expected in printed
    source.run("INSERT INTO fine VALUES (3)")
    deployment.command("resume", "postgres")
    eventually(lambda: "promoted" in deployment.status().targets["postgres"].writer.cause)
    assert [line.split(":")[0] for line in differences(source, postgres, schema)] == ["fine", "t"]


@pytest.mark.slow
def test_promote_waits_for_writes_to_stop_only_in_the_selected_tables(source, postgres, schema, deploy):
    source.run("CREATE TABLE t (id INT)", "CREATE TABLE other (id INT)")
    deployment = deploy(f"{schema}.t", targets=["postgres"]).start().catch_up()
    with busy(source, schema, lambda cursor, _: cursor.execute("INSERT INTO other VALUES (0)"), pause=0.02):
        with busy(source, schema, lambda cursor, _: cursor.execute("INSERT INTO t VALUES (0)"), pause=0.02):
            assert "the source has changes that it lacks" in promote(deployment, "postgres", code=1)
            rows = source.value("SELECT COUNT(*) FROM t")
            eventually(lambda: postgres.value(f"SELECT COUNT(*) FROM {schema}.t") > rows)  # its writer goes on
        promote(deployment, "postgres")
    assert postgres.value(f"SELECT COUNT(*) FROM {schema}.t") == source.value("SELECT COUNT(*) FROM t")


@pytest.mark.slow
def test_the_commands_work_after_run_has_stopped_its_private_servers(source, postgres, schema, deploy):
    source.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    deployment = deploy(f"{schema}.*", targets=["postgres"])
    del deployment.settings["kafka"], deployment.settings["redis"]
    deployment.save()
    with subprocess.Popen([*TAILRACE, "run", deployment.file]) as run:
        try:
            assert deployment.command("wait", "--timeout", "200").returncode == 0
            assert "its private Kafka" in deployment.command("destroy", "--yes").stderr
        finally:
            run.terminate()
    source.run("INSERT INTO t VALUES (8)")
    assert "id=1" in deployment.command("trace", f"{schema}.t", "1").stdout
    assert "the source has changes that it lacks" in promote(deployment, "postgres", code=1)
    printed = promote(deployment, "postgres", "--force")
    for expected in ("capture is not running", "THE SOURCE HAS GONE ON"):
        assert expected in printed
    assert deployment.command("destroy", "--yes").returncode == 0
    assert list((deployment.folder / ".tailrace").iterdir()) == []
    assert postgres.run(f"SELECT key FROM _tailrace.state WHERE owner LIKE '{deployment.name}/%'") == [("promoted",)]
    assert postgres.value(f"INSERT INTO {schema}.t DEFAULT VALUES RETURNING id") == 9


def test_the_inventory_has_all_that_the_grants_show(source, schema):
    source.run(*SHOP, "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DO 1")
    expected = {
        "counter": ("clients", "71"),
        "trigger": ("clients.audit", "SET @seen = 1"),
        "view": ("totals", "select count(0)"),
        "event": ("nightly", "CREATE EVENT `nightly`"),
        "routine": ("tidy", "CREATE PROCEDURE `tidy`()"),
    }
    if not source.value("SELECT VERSION()").startswith("5."):
        source.run(
            "CREATE TABLE u (a INT DEFAULT (1 + RAND()), b DATETIME DEFAULT NOW(), t TEXT,"
            " CONSTRAINT c CHECK (t <> 'it''s é'))"
        )
        expected |= {"check constraint": ("u.c", "'it''s é'"), "default expression": ("u.a", "1+rand()")}
    with closing(Connection(Address.parse(source.url))) as connection:
        inventory = take_inventory(connection, [f"{schema}.*", f"!{schema}.orders"])
    found = [item for item in inventory.items if item.kind != "user"]
    assert (sorted(item.kind for item in found), inventory.hidden) == (sorted(expected), [])
    for item in found:
        name, part = expected[item.kind]
        assert str(item) == f"{schema}.{name}" and part in item.value
