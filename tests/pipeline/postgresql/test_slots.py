"""The slot: what it keeps, and each way in which it can stop being the stream that capture was reading."""

import json
import shutil
import subprocess

import pytest

from support.postgresql import Scratch
from support.waiting import eventually
from tailrace.config.pipeline import Alerts
from tailrace_control.console.alerts import alerts_of
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
SLOT = "FROM pg_replication_slots WHERE database = current_database()"


def stop_capture(deployment):
    deployment.kill("capture")
    eventually(lambda: not deployment.source.value(f"SELECT active {SLOT}"))


def test_a_slot_that_was_dropped_or_advanced_or_lost_its_publication_costs_a_copy(deploy, source):
    source.run(TABLE)
    deployment = deploy().start().catch_up()
    mishaps = {
        f"SELECT pg_drop_replication_slot(slot_name) {SLOT}": "is gone",
        f"SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) {SLOT}": "has moved past",
        f"DROP PUBLICATION tailrace_{deployment.name}_inserts": "publications were altered",
    }
    for number, (mishap, said) in enumerate(mishaps.items(), 2):
        stop_capture(deployment)
        source.run(f"INSERT INTO t VALUES ({number})", mishap)
        deployment.start().assert_equal()
        assert said in deployment.log
        assert deployment.copies("public.t") == number


@pytest.mark.slow
def test_an_idle_database_keeps_no_log_and_a_stopped_capture_shows_what_it_keeps(deploy, source):
    source.run(TABLE)
    other, deployment = Scratch(source.server), deploy(scrub={}).start().catch_up()
    other.run("CREATE TABLE filler AS SELECT repeat('x', 1000) FROM generate_series(1, 30000)")
    end = source.value("SELECT pg_current_wal_lsn()::text")
    eventually(lambda: source.value(f"SELECT restart_lsn > '{end}' {SLOT}") or source.run("CHECKPOINT"), pause=1)

    stop_capture(deployment)
    other.run("INSERT INTO filler TABLE filler")
    eventually(lambda: (deployment.status().wal_retained_bytes or 0) > 30e6)
    assert "wal" in [alert.kind for alert in alerts_of(deployment.status(), Alerts(wal_retained_gb=0.02))]
    deployment.kill("scrub")
    other.run("INSERT INTO filler TABLE filler")
    eventually(lambda: json.loads(deployment.command("status", "--json").stdout)["wal_retained_bytes"] > 90e6)
    assert "MB of WAL in the source" in deployment.command("status").stdout


@pytest.fixture
def servers(tmp_path):
    """Makes servers of a test's own."""
    made = []

    def make(name, **settings):
        made.append(PostgreSQLServer(tmp_path / name, settings=AS_SOURCE | settings))
        return made[-1]

    yield make
    for server in made:
        server.kill()


def clone(server, into, *, standby):
    """Gives `into` a copy of the server's files, slots included unless it is a standby."""
    server.stop()
    into.folder.mkdir(exist_ok=True)
    shutil.rmtree(into.data, ignore_errors=True)
    subprocess.run(["cp", "-a", server.data, into.data], check=True)
    if standby:
        (into.data / "standby.signal").touch()
    server.start()


def standby_of(primary, source, servers):
    standby = servers(
        "standby",
        primary_conninfo=f"host=127.0.0.1 port={primary.port} user=postgres dbname=postgres",
        primary_slot_name="standby",
        hot_standby_feedback="on",
        sync_replication_slots="on",
    )
    clone(primary, standby, standby=True)
    source.connection = source.connect()
    source.run("SELECT pg_create_physical_replication_slot('standby')")
    return Scratch(standby.start(), source.name)


def await_synchronised(source, standby):
    """A standby keeps the slot only once the primary's has moved on past its own."""

    def is_synchronised():
        source.run("SELECT pg_current_xact_id()", "CHECKPOINT")
        return standby.run(f"SELECT 1 {SLOT} AND synced AND NOT temporary")

    eventually(is_synchronised, 120, pause=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("forked", [False, True])
def test_a_failover_goes_on_from_a_synchronised_slot_unless_capture_was_ahead(deploy, servers, forked):
    primary = servers("primary", **({} if forked else {"synchronized_standby_slots": "standby"})).start()
    source = Scratch(primary)
    source.run(TABLE)
    standby = standby_of(primary, source, servers)
    deployment = deploy(source, url=[source.url, standby.url]).start().catch_up()
    await_synchronised(source, standby)
    assert "does not have the slot" not in deployment.command("check").stdout
    if forked:
        standby.server.stop()
    source.run("INSERT INTO t VALUES (2)")
    deployment.catch_up()
    primary.kill()
    standby = Scratch(standby.server.start(), source.name)
    deployment.kill(*["capture"] * forked or ["router"])
    standby.run("SELECT pg_promote()", "INSERT INTO t SELECT generate_series(3, 5000)")
    deployment.source = standby
    deployment.start().assert_equal()
    assert deployment.copies("public.t") == 1 + forked


@pytest.mark.slow
def test_a_restart_of_the_source_costs_no_copy_but_a_restore_does(deploy, servers):
    server, backup = servers("source").start(), servers("backup")
    source = Scratch(server)
    source.run(TABLE)
    deployment = deploy(source).start().catch_up()
    clone(server, backup, standby=False)
    for number in (2, 3):
        source.connection = source.connect()
        source.run(f"INSERT INTO t VALUES ({number})")
        deployment.assert_equal()
        server.kill()
        server.start()
    assert deployment.catch_up().copies("public.t") == 1

    deployment.kill("capture")
    server.stop()
    shutil.rmtree(server.data)
    backup.data.rename(server.data)
    source.connection = Scratch(server.start(), source.name).connection
    source.run("INSERT INTO t SELECT generate_series(10, 5000)")  # so that the log is past the checkpoint again
    deployment.start().assert_equal()
    assert "lacks the last transaction" in deployment.log


@pytest.mark.slow
def test_a_slot_that_the_server_has_invalidated_costs_a_copy(deploy, servers):
    source = Scratch(servers("source", max_slot_wal_keep_size="1MB").start())
    source.run(TABLE)
    deployment = deploy(source).start().catch_up()
    stop_capture(deployment)
    for number in (2, 3, 4):
        source.run(f"INSERT INTO t VALUES ({number})", "SELECT pg_switch_wal()", "CHECKPOINT")
    assert source.value(f"SELECT wal_status {SLOT}") == "lost"
    deployment.start().assert_equal()
