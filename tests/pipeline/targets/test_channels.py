"""Spread and critical tables, moves, and several processes of one writer."""

import signal
from contextlib import closing

import pytest

from support.bank import open_accounts, transfer
from support.load import busy, numbers
from support.waiting import eventually
from tailrace.runtime.status_store import StatusStore


def processes(deployment, count):
    def seated():
        report = StatusStore(deployment.pipeline).report(f"writer:{next(iter(deployment.targets))}")
        return report and report.processes == count and len(report.channels) == deployment.pipeline.channels

    eventually(seated)


@pytest.mark.slow
def test_status_names_the_tables_to_pin_together(source, schema, deploy):
    open_accounts(source, 10)
    deployment = deploy(f"{schema}.*", targets=["mysql"], transactions="by-channel").start().catch_up()
    source.run(
        "BEGIN", "DELETE FROM accounts LIMIT 2", "INSERT INTO journal VALUES (1)", "COMMIT", "DELETE FROM journal"
    )
    status = eventually(lambda: (status := deployment.status()).transactions == 2 and status)
    assert (status.spanning_transactions, status.pin_together) == (1, [[f"{schema}.accounts", f"{schema}.journal"]])


@pytest.mark.slow
def test_busy_tables_are_moved_apart_even_when_one_has_stepped_aside(source, mysql, schema, deploy):
    for table in "abcd":
        source.run(f"CREATE TABLE {table} (n INT)")
    deployment = deploy(f"{schema}.*", targets=["mysql"], channels=2, transactions="by-channel")
    deployment.start("mysql#2").start().catch_up()
    processes(deployment, 2)
    hot = [table for table in "abcd" if deployment.table(f"{schema}.{table}").channel == "0"]

    def fill(cursor, _):
        for table in hot:
            cursor.execute(f"INSERT INTO {table} SELECT i FROM {numbers(10)}")

    with busy(source, schema, fill, pause=0.02), closing(mysql.connect()) as user:
        user.query("LOCK TABLES " + ", ".join(f"{schema}.{table} WRITE" for table in hot))
        eventually(lambda: {deployment.table(f"{schema}.{table}").channel for table in hot} == {"0", "1"})
        for table in hot:
            deployment.await_state(f"{schema}.{table}", "stale")
    deployment.assert_equal(schema)
    assert {table.copies for table in deployment.status().targets["mysql"].tables.values()} == {1}


@pytest.mark.slow
def test_processes_share_the_channels_and_take_over(source, schema, deploy):
    open_accounts(source, 1000)
    deployment = deploy(f"{schema}.*", targets=["postgres"], transactions="by-channel").start().catch_up()
    with busy(source, schema, transfer(1000)):
        deployment.start("postgres#2", "postgres#3")
        processes(deployment, 3)
        source.run("CREATE TABLE other (amount INT)", "RENAME TABLE journal TO x, other TO journal, x TO other")
        deployment.catch_up().kill("postgres")
        processes(deployment, 2)
        deployment.children["postgres#2"].send_signal(signal.SIGSTOP)
        processes(deployment, 1)
        deployment.catch_up().children["postgres#2"].send_signal(signal.SIGCONT)
        processes(deployment, 2)
    deployment.assert_equal(schema)
    assert {table.copies for table in deployment.status().targets["postgres"].tables.values()} == {1}


@pytest.mark.slow
def test_a_spread_table_through_changes_and_trouble(source, postgres, schema, deploy):
    open_accounts(source, 1000)
    deployment = deploy(f"{schema}.*", targets=["postgres"], rules={f"{schema}.accounts": {"channel": "spread"}})
    deployment.start("postgres#2").start()
    name = f"{schema}.accounts"
    with busy(source, schema, transfer(1000)):
        eventually(lambda: getattr(deployment.table(name), "channel", "") == "spread")
        source.run("ALTER TABLE accounts ADD note TEXT FIRST", "UPDATE accounts SET id = -id WHERE id MOD 3 = 0")
        deployment.catch_up().kill("router")
        deployment.start().catch_up()
    deployment.assert_equal(schema)
    assert deployment.table(name).copies == 1

    source.run("UPDATE accounts SET note = 'a\\0b'")
    deployment.await_state(name, "held")
    source.run("UPDATE accounts SET note = 'fine'", "INSERT INTO journal VALUES (0)")
    assert deployment.wait().behind == []
    deployment.command("resume", "postgres")
    deployment.assert_equal(schema)

    source.run(
        "ALTER TABLE accounts ADD code INT UNIQUE", "UPDATE accounts SET code = id", "UPDATE accounts SET code = -code"
    )
    deployment.assert_equal(schema)
    eventually(lambda: "second unique key" in deployment.table(name).channel)


@pytest.mark.parametrize("name", ["mysql", pytest.param("postgres", marks=pytest.mark.slow)])
def test_nothing_overtakes_a_critical_change_nor_it_anything(source, schema, deploy, name):
    for table in ("early", "gate", "late"):
        source.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT)", f"INSERT INTO {table} VALUES (1, 0)")
    rules = {
        f"{schema}.gate": {"channel": "critical"},
        f"{schema}.early": {"channel": 1},
        f"{schema}.late": {"channel": 2},
    }
    deployment = deploy(f"{schema}.*", targets=[name], rules=rules).start().catch_up()
    target, turn = deployment.targets[name], [0]
    counters = "SELECT " + ", ".join(f"(SELECT n FROM {schema}.{table})" for table in ("early", "gate", "late"))

    with closing(target.connect(autocommit=False)) as user:
        user.cursor().execute(f"SELECT * FROM {schema}.early FOR UPDATE")
        source.run("UPDATE early SET n = 1")
        eventually(lambda: "early holds up channel" in deployment.status().targets[name].writer.cause)
        source.run("UPDATE gate SET n = 1", "UPDATE late SET n = 1")
        assert deployment.wait(2).behind
        assert target.run(counters) == [(0, 0, 0)]

    def step(cursor, _):
        cursor.execute(f"UPDATE {('early', 'gate', 'late')[turn[0] % 3]} SET n = n + 1")
        turn[0] += 1

    with busy(source, schema, step):
        while (seen := target.run(counters)[0])[2] < 200:
            assert seen[0] >= seen[1] >= seen[2] >= seen[1] - 1 >= seen[0] - 2
    deployment.assert_equal(schema)
