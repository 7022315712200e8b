"""`apply` changes a running pipeline."""

import copy

import pytest
import redis

from support.bank import open_accounts, transfer
from support.databases import differences
from support.deployment import TAILRACE
from support.load import busy
from support.waiting import eventually
from tailrace.runtime.status_store import StatusStore
from tailrace_control.local.process import Child


@pytest.fixture
def tables(source, schema):
    for table in "ab":
        source.run(
            f"CREATE TABLE {table} (id INT PRIMARY KEY, v TEXT)", f"INSERT INTO {table} VALUES (1, 'x'), (2, 'y')"
        )


@pytest.mark.slow
def test_tables_and_rules_come_and_go_and_an_old_file_undoes_nothing(
    source, mysql, schema, deploy, tables, redis_server
):
    deployment = deploy(f"{schema}.a", targets=["mysql"]).start().catch_up()
    pids, old = {name: child.pid for name, child in deployment.children.items()}, copy.deepcopy(deployment.settings)
    deployment.settings["source"]["tables"] = [f"{schema}.*"]
    deployment.settings["rules"] = {f"{schema}.a": {"where": "id > 1", "rename": f"{schema}.renamed"}}
    deployment.save()
    assert "The file differs" in deployment.command("status").stdout
    declined = deployment.command("apply")
    assert (declined.returncode, deployment.status().version) == (1, 1)
    assert f"re-copy {schema}.a to mysql\ncopy {schema}.b to mysql" in declined.stdout
    assert deployment.apply().endswith("version 2 is in effect\n")
    deployment.catch_up()
    assert set(mysql.tables(schema)) == {"renamed", "b"}
    assert mysql.run(f"SELECT * FROM {schema}.renamed") == [(2, "y")]
    assert {name: child.pid for name, child in deployment.children.items() if child.alive} == pids

    deployment.settings["source"]["tables"] = [f"{schema}.a"]
    assert f"stop writing {schema}.b to mysql; its rows stay" in deployment.apply()
    deployment.kill()
    deployment.settings = old
    deployment.save()
    redis.Redis.from_url(redis_server.url).flushall()
    source.run("INSERT INTO a VALUES (0, 'out'), (3, 'in')", "DELETE FROM b")
    deployment.start().catch_up()
    assert mysql.run(f"SELECT id FROM {schema}.renamed") == [(2,), (3,)]
    assert mysql.value(f"SELECT COUNT(*) FROM {schema}.b") == 2
    assert (deployment.status().version, deployment.status().file_differs) == (3, True)


@pytest.mark.slow
def test_a_targets_tables_narrow_and_widen_while_it_is_down(source, schema, deploy, tables):
    deployment = deploy(f"{schema}.*", targets=["postgres"]).start().catch_up()
    deployment.kill("postgres")
    deployment.settings["targets"]["postgres"]["tables"] = [f"{schema}.a"]
    deployment.apply()
    source.run("INSERT INTO b VALUES (3, 'missed')")
    eventually(lambda: StatusStore(deployment.pipeline).report("router").rows)
    deployment.settings["targets"]["postgres"]["tables"] = [f"{schema}.*"]
    deployment.apply()
    deployment.start().assert_equal(schema)


def test_a_table_that_is_renamed_into_a_targets_tables(source, postgres, schema, deploy, tables):
    deployment = deploy(f"{schema}.*", targets=["postgres"], each={"tables": [f"{schema}.a*"]}).start().catch_up()
    source.run("CREATE TABLE fresh (id INT PRIMARY KEY)", "RENAME TABLE fresh TO a2, b TO a3")
    deployment.assert_equal(schema)


@pytest.mark.slow
def test_run_starts_a_new_target_which_is_filled_alone(source, mysql, postgres, schema, deploy, tables):
    deployment = deploy(f"{schema}.*", targets=["mysql"], each={"tables": [f"{schema}.a"]})
    with Child([*TAILRACE, "run", deployment.file], log=deployment.folder / "log"):
        deployment.catch_up()
        stamp = f"SELECT table_comment FROM information_schema.tables WHERE table_schema = '{schema}'"
        before = mysql.run(stamp)
        deployment.settings["targets"]["postgres"] = {"url": postgres.url}
        assert f"copy {schema}.a to postgres" in deployment.apply()
        deployment.catch_up()
        assert differences(source, postgres, schema) == []
        assert mysql.run(stamp) == before


@pytest.mark.slow
def test_channels_and_the_rate_change_under_load(source, schema, deploy):
    open_accounts(source, 20_000)
    deployment = deploy(f"{schema}.*", channels=2, copy={"rows_per_second": 100}).start()
    deployment.await_state(f"{schema}.journal", "live")
    with busy(source, schema, transfer(100)):
        for channels, rules in [(6, {f"{schema}.journal": {"channel": 5}}), (1, {})]:
            deployment.settings |= {"channels": channels, "rules": rules, "copy": {}}
            assert "no table will be copied" in deployment.apply()
            deployment.catch_up()
            eventually(lambda last=channels - 1: deployment.table(f"{schema}.journal").channel == str(last))
    deployment.assert_equal(schema)
    assert {table.copies for table in deployment.status().targets["mysql"].tables.values()} == {1}
