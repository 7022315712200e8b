"""`check`, `run`, `wait` and `status`, as a user calls them."""

import json
import os
import pty
import signal
import subprocess

import psutil
import pytest

from support.databases import MySQL, differences
from support.deployment import TAILRACE
from support.load import numbers
from support.waiting import eventually
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.server import free_port


@pytest.fixture
def table(source, schema):
    source.run("CREATE TABLE t (id INT PRIMARY KEY)", f"INSERT INTO t SELECT i FROM {numbers(3000)}")


def check(deployment):
    deployment.save()
    checked = deployment.command("check")
    assert checked.stderr == ""
    return checked.returncode, checked.stdout


def test_check_passes_and_changes_nothing(mysql, schema, deploy, table):
    deployment = deploy(f"{schema}.*")
    code, printed = check(deployment)
    *places, size, verdict = printed.splitlines()
    assert (code, verdict) == (0, f"{deployment.name} is ready: 1 tables to mysql, postgres")
    assert places == [
        f"note: target: {name}: it will have 1 table in the schema {schema}" for name in deployment.targets
    ]
    assert size.startswith("note: kafka: 7d of topics take roughly ")
    assert mysql.tables(schema) == {}


def test_check_prints_every_fix_at_once(source, mysql, schema, deploy, table):
    mysql.run(f"CREATE DATABASE {schema}", f"CREATE TABLE {schema}.t AS SELECT 1 AS id")
    deployment = deploy(f"{schema}.*", "shpo.*", redis=f"redis://:hunter2@127.0.0.1:{free_port()}")
    deployment.settings["targets"]["loop"] = {"url": source.url}
    deployment.settings["targets"]["postgres"]["url"] = f"postgresql://app:hunter2@127.0.0.1:{free_port()}/db"
    code, printed = check(deployment)
    assert code == 1
    for expected in (
        '"shpo.*" matches no table',
        "on_existing: replace",
        "source's own server",
        "postgres: ",
        "redis: ",
    ):
        assert expected in printed
    assert printed.count("  fix: ") == 5
    assert "hunter2" not in printed


@pytest.mark.parametrize("lacking", ["SELECT", "REPLICATION CLIENT", "REPLICATION SLAVE"])
def test_check_names_the_grant(source, schema, deploy, table, lacking):
    granted = {"SELECT", "INSERT", "REPLICATION CLIENT", "REPLICATION SLAVE"} - {lacking}
    source.run(f"CREATE USER {schema}@'127.0.0.1'", f"GRANT {', '.join(granted)} ON *.* TO {schema}@'127.0.0.1'")
    deployment = deploy(f"{schema}.*")
    deployment.settings["source"]["url"] = source.url.replace("root", schema)
    code, printed = check(deployment)
    assert code == 1
    source.run(next(line for line in printed.splitlines() if "fix: GRANT" in line).removeprefix("  fix: "))
    assert check(deployment)[0] == 0


def test_run_refuses_a_source_without_a_row_binlog(tmp_path, deploy):
    with MySQLServer(tmp_path / "off", settings={"skip-log-bin": None, "binlog_format": "MIXED"}) as server:
        MySQL(server).run("CREATE DATABASE shop", "CREATE TABLE shop.t (id INT)")
        deployment = deploy("shop.*")
        deployment.settings["source"]["url"] = server.url
        deployment.save()
        ran = deployment.command("run")
    assert ran.returncode == 2
    assert "log_bin" in ran.stderr
    assert "SET GLOBAL binlog_format" in ran.stderr


def test_a_writer_alone_never_writes_onto_the_source(source, schema, deploy, table):
    deployment = deploy(f"{schema}.*", targets=["mysql"], each={"on_existing": "replace"})
    deployment.settings["targets"]["mysql"]["url"] = source.url
    deployment.save()
    deployment.start()
    eventually(lambda: "source's own server" in deployment.status().targets["mysql"].writer.cause)
    assert source.run("SHOW TABLES") == [("t",)]


def gone(processes):
    return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)


@pytest.mark.slow
@pytest.mark.parametrize("last", [signal.SIGKILL, signal.SIGINT], ids=lambda last: last.name)
def test_run_with_private_servers_comes_back_and_leaves_nothing(source, mysql, schema, deploy, table, last):
    deployment = deploy(f"{schema}.*", targets=["mysql"])
    del deployment.settings["kafka"], deployment.settings["redis"]
    deployment.save()
    assert deployment.command("status").returncode == 2
    for key, ending in enumerate([signal.SIGTERM, last]):
        source.run(f"DELETE FROM t WHERE id = {key + 1}")
        with subprocess.Popen([*TAILRACE, "run", deployment.file]) as run:
            try:
                assert deployment.command("wait", "--timeout", "120").returncode == 0
                status = json.loads(deployment.command("status", "--json").stdout)
                if ending == signal.SIGTERM:
                    os.kill(status["capture"]["pid"], signal.SIGKILL)
                    source.run("INSERT INTO t VALUES (-1)")
                    assert deployment.command("wait", "--timeout", "120").returncode == 0
                family = psutil.Process(run.pid).children(recursive=True)
            finally:
                run.send_signal(ending)
            assert run.wait(45) == (-9 if ending == signal.SIGKILL else 0)
        eventually(lambda family=family: gone(family), 10)
        assert status["targets"]["mysql"]["tables"][f"{schema}.t"]["copies"] == 1
        assert differences(source, mysql, schema) == []


@pytest.mark.slow
def test_a_terminal_shows_progress_and_then_lag(schema, deploy, table):
    deployment = deploy(f"{schema}.*", targets=["mysql"], copy={"rows_per_second": 700})
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "140"}
    shown = []

    def shows(*words):
        shown.append(os.read(ours, 1 << 16).decode(errors="replace"))
        return all(word in "".join(shown[-20:]) for word in words)

    with subprocess.Popen([*TAILRACE, "run", deployment.file], stderr=theirs, env=environment) as run:
        try:
            eventually(lambda: shows(f"{schema}.t", "copying", " id ", " rows, ", "/s"), pause=0)
            eventually(lambda: shows("1 live", "0.0 s"), pause=0)
        finally:
            run.terminate()


@pytest.mark.slow
def test_mistakes_in_arguments_name_the_remedy(schema, deploy, table):
    deployment = deploy(f"{schema}.*", targets=["mysql"]).start().catch_up()
    for arguments, remedy in [(("recopy", "t"), f"did you mean {schema}.t?"), (("writer", "x"), "name one of mysql")]:
        failed = deployment.command(*arguments)
        assert (failed.returncode, remedy in failed.stderr) == (2, True)
    assert f"{schema}.t" in deployment.command("status").stdout
