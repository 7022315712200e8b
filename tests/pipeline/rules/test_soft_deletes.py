"""`deletes: soft` and `synced_at` in MySQL and PostgreSQL. The conformance suite has the cases for every writer."""

from datetime import UTC, datetime

import pytest

from support.scrubbing import EAGER, await_proof
from support.waiting import eventually
from tailrace.crash_points import Point

SOFT = {"deletes": "soft", "synced_at": True}
GONE = "_tailrace_deleted_at IS NOT NULL"
TABLE = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9) UNIQUE)", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')"
slow = pytest.mark.slow


def assert_deleted(deployment, table, rows, columns="id, v"):
    """Check each target's deleted rows, and that its live ones are the source's."""
    verified = deployment.catch_up().command("verify")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    for name, target in deployment.targets.items():
        assert target.run(f"SELECT {columns} FROM {table} WHERE {GONE} ORDER BY {columns}") == rows, name
    tables = [table for target in deployment.status().targets.values() for table in target.tables.values()]
    assert not any(table.drifted for table in tables) and "has drifted" not in deployment.log


def times(deployment, table, column="_tailrace_deleted_at"):
    """Return each target's times by id, in UTC."""
    found = [dict(target.run(f"SELECT id, {column} FROM {table}")) for target in deployment.targets.values()]
    return [{id: at and at.replace(tzinfo=at.tzinfo or UTC) for id, at in each.items()} for each in found]


def held(deployment, name):
    return [deployment.await_state(name, "held", target) for target in deployment.targets]


def resume(deployment, statement):
    for name, target in deployment.targets.items():
        target.run(statement)
        assert deployment.command("resume", name).returncode == 0


def test_a_deleted_row_stays_with_the_time_of_its_commit_until_its_key_comes_back(source, schema, deploy):
    source.run(*TABLE)
    deployment = deploy(f"{schema}.*", rules={f"{schema}.*": SOFT}).start().catch_up()
    began = datetime.now(UTC).replace(microsecond=0)
    source.run("DELETE FROM t WHERE id < 3", "INSERT INTO t VALUES (4, 'a')")
    deployment.catch_up()
    source.run("INSERT INTO t VALUES (2, 'b')")
    assert_deleted(deployment, f"{schema}.t", [(1, "a")])
    ours, theirs = times(deployment, f"{schema}.t")
    assert ours == theirs and began <= ours[1] <= datetime.now(UTC)
    assert all(each[3] < each[4] < each[2] for each in times(deployment, f"{schema}.t", "_tailrace_synced_at"))


@slow
def test_cascades_mark_live_rows_and_leave_deleted_ones_as_they_were(source, schema, deploy):
    source.run(
        *TABLE,
        "CREATE TABLE c (id INT PRIMARY KEY, v INT, at TIMESTAMP(6) NULL ON UPDATE CURRENT_TIMESTAMP(6),"
        " FOREIGN KEY (v) REFERENCES t (id) ON DELETE CASCADE ON UPDATE CASCADE)",
        "CREATE TABLE g (id INT PRIMARY KEY, v INT, FOREIGN KEY (v) REFERENCES c (id) ON DELETE SET NULL)",
        "CREATE TABLE k (id INT, v INT, PRIMARY KEY (id, v), FOREIGN KEY (v) REFERENCES t (id)"
        " ON DELETE CASCADE ON UPDATE CASCADE)",
        "INSERT INTO c (id, v) VALUES (1, 1), (2, 1), (3, 2), (4, 2)",
        "INSERT INTO g VALUES (1, 1), (2, 1)",
        "INSERT INTO k VALUES (1, 1), (1, 2)",
    )
    deployment = deploy(f"{schema}.*", rules={f"{schema}.*": SOFT}).start().catch_up()
    source.run("DELETE FROM c WHERE id IN (2, 4)", "DELETE FROM g WHERE id = 2")
    first, synced = times(deployment.catch_up(), f"{schema}.c"), times(deployment, f"{schema}.g", "_tailrace_synced_at")
    source.run("DELETE FROM t WHERE id = 1", "UPDATE t SET id = 20 WHERE id = 2")
    assert_deleted(deployment, f"{schema}.c", [(1, 1, None), (2, 1, None), (4, 2, None)], "id, v, at")
    assert_deleted(deployment, f"{schema}.g", [(2, 1)])
    assert_deleted(deployment, f"{schema}.k", [(1, 1), (1, 2)])
    for before, after, parent in zip(first, *(times(deployment, f"{schema}.{t}") for t in "ct"), strict=True):
        assert after == before | {1: parent[1]}
    for before, after in zip(synced, times(deployment, f"{schema}.g", "_tailrace_synced_at"), strict=True):
        assert after[1] > before[1] and after[2] == before[2]
    assert f"{schema}.c will be copied again" not in deployment.log


@slow
def test_keys_that_differ_only_in_case_are_one_row_where_they_are_in_the_source(source, schema, deploy, mysql):
    source.run("CREATE TABLE t (id VARCHAR(9) PRIMARY KEY, v INT)", "INSERT INTO t VALUES ('a', 1), ('b', 2), ('c', 3)")
    deployment = deploy(f"{schema}.*", rules={f"{schema}.*": SOFT}).start().catch_up()
    changes = ["UPDATE t SET id = UPPER(id)", "UPDATE t SET id = 'b' WHERE id = 'B'", "DELETE FROM t WHERE id = 'c'"]
    source.run("BEGIN", *changes, "COMMIT")
    assert deployment.catch_up().command("verify").returncode == 0 and "has drifted" not in deployment.log
    assert mysql.run(f"SELECT id, {GONE} FROM {schema}.t ORDER BY id") == [("A", 0), ("b", 0), ("C", 1)]


@slow
def test_apply_turns_it_on_and_off_and_a_new_rule_hides_in_deleted_rows_too(source, schema, deploy):
    source.run("CREATE TABLE t (id INT PRIMARY KEY, v TEXT, w TEXT, x TEXT)")
    source.run("INSERT INTO t VALUES " + ", ".join(f"({id}, 'v', 'w', 'x')" for id in range(1, 6)))
    deployment, table = deploy(f"{schema}.*").start().catch_up(), f"{schema}.t"

    def apply(top, own=None):
        deployment.settings["rules"] = {table: top}
        for target in deployment.settings["targets"].values():
            target["rules"] = {table: own or {}}
        printed = deployment.apply()
        deployment.catch_up()
        return printed

    assert "remove the deleted" not in apply(SOFT)
    source.run("DELETE FROM t WHERE id = 1")
    deleted = times(deployment.catch_up(), table)
    apply(SOFT | {"mask": {"v": "redact"}}, {"rename_columns": {"x": "y"}, "add_columns": {"n": 7}})
    assert_deleted(deployment, table, [(1, None, "w", "x", 7)], "id, v, w, y, n")
    source.run("DELETE FROM t WHERE id = 2")
    apply(SOFT | {"mask": {"v": "redact"}}, {"mask": {"w": "redact"}, "types": {"id": "bigint"}})
    assert_deleted(deployment, table, [(1, None, None, "x"), (2, "***", None, "x")], "id, v, w, x")
    assert [each[1] for each in times(deployment, table)] == [each[1] for each in deleted]
    assert f"remove the deleted rows of {table} from mysql, postgres" in apply(SOFT | {"where": "id > 3"})
    assert_deleted(deployment, table, [])
    source.run("UPDATE t SET id = 0, v = 'hidden' WHERE id = 4")
    assert_deleted(deployment, table, [(4, "v")])
    assert "remove the deleted rows" in apply({})
    deployment.assert_equal(schema)
    assert all(len(target.run(f"SELECT * FROM {table}")[0]) == 4 for target in deployment.targets.values())


@slow
def test_deleted_rows_that_do_not_fit_a_new_definition_hold_their_table(source, schema, deploy):
    source.run(*TABLE, "INSERT INTO t VALUES (4, 'too long')")
    deployment, table = deploy(f"{schema}.*", rules={f"{schema}.*": SOFT}).start().catch_up(), f"{schema}.t"
    source.run("DELETE FROM t WHERE id IN (1, 4)", "ALTER TABLE t MODIFY v VARCHAR(2)", "INSERT INTO t VALUES (5, 'e')")
    assert all("deleted rows" in each.cause and GONE[:20] in each.remedy for each in held(deployment, table))
    resume(deployment, f"DELETE FROM {table} WHERE id = 4")
    assert_deleted(deployment, table, [(1, "a")])
    source.run("ALTER TABLE t DROP PRIMARY KEY, ADD serial INT AUTO_INCREMENT PRIMARY KEY")
    assert all("deleted rows" in each.cause and GONE[:20] in each.remedy for each in held(deployment, table))
    resume(deployment, f"DELETE FROM {table} WHERE {GONE}")
    assert_deleted(deployment, table, [])


@slow
def test_a_table_with_no_key_is_refused_and_held(source, schema, deploy):
    source.run("CREATE TABLE t (v INT)", "INSERT INTO t VALUES (1)")
    deployment = deploy(f"{schema}.*", rules={f"{schema}.*": SOFT})
    checked = deployment.command("check")
    assert checked.returncode == 1 and "has no key, so `deletes: soft`" in checked.stdout
    assert all("deletes: hard" in each.remedy for each in held(deployment.start(), f"{schema}.t"))
    deployment.settings["rules"][f"{schema}.t"] = {"deletes": "hard", "synced_at": False}
    deployment.apply()
    deployment.assert_equal(schema)


@slow
def test_each_shard_of_a_merged_table_keeps_its_own_deleted_rows(source, schema, deploy):
    for shard in "ab":
        source.run(*(statement.replace(" t ", f" t_{shard} ") for statement in TABLE))
    rules, table = {f"{schema}.t_*": SOFT | {"rename": f"{schema}.t"}}, f"{schema}.t"
    deployment, columns = deploy(f"{schema}.*", rules=rules).start().catch_up(), "_tailrace_origin, id, v"
    source.run("DELETE FROM t_a WHERE id = 1", "TRUNCATE t_b", "INSERT INTO t_b VALUES (3, 'a')")
    source.run(
        "ALTER TABLE t_a ADD w INT", "SET sql_log_bin = 0", "DELETE FROM t_a WHERE id = 2", "SET sql_log_bin = 1"
    )
    deployment.catch_up().arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    assert deployment.command("recopy", f"{schema}.t_a").returncode == 0
    deployment.await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    rows = [(f"{schema}.t_{shard}", id, v) for shard in "ab" for id, v in ((1, "a"), (2, "b"))]
    assert_deleted(deployment, table, rows, columns)


@slow
def test_an_adopted_table_needs_the_columns_and_no_other_unique_index(source, schema, deploy, mysql, postgres):
    source.run(*TABLE, "ALTER TABLE t MODIFY v VARCHAR(9) NOT NULL")
    table = f"{schema}.t"
    for target, type in ((mysql, "DATETIME(6)"), (postgres, "timestamptz")):
        target.run(
            f"CREATE SCHEMA {schema}",
            f"CREATE TABLE {table} (id INT PRIMARY KEY, v VARCHAR(9) NOT NULL, own INT, _tailrace_synced_at {type},"
            " CONSTRAINT once UNIQUE (v))",
            f"INSERT INTO {table} (id, v, own) VALUES (1, 'old', 1), (9, 'z', 9)",
        )
    deployment = deploy(f"{schema}.*", rules={table: SOFT}, each={"on_existing": "adopt"})
    checked = deployment.command("check").stdout
    assert checked.count("unique index once") == checked.count("no column _tailrace_deleted_at") == 2, checked
    assert all("unique index once" in each.cause for each in held(deployment.start(), table))
    mysql.run(f"ALTER TABLE {table} ADD _tailrace_deleted_at DATETIME(6)")
    postgres.run(f"ALTER TABLE {table} ADD _tailrace_deleted_at timestamptz")
    resume(deployment, f"ALTER TABLE {table} DROP CONSTRAINT once")
    deployment.catch_up()
    source.run("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (4, 'a')")
    assert_deleted(deployment, table, [(1, "a", 1), (9, "z", 9)], "id, v, own")
    assert deployment.command("recopy", table).returncode == 0
    assert_deleted(deployment, table, [(1, "a", 1), (9, "z", 9)], "id, v, own")


@slow
def test_the_scrub_mends_wrong_marks_and_a_writer_counts_real_drift(source, schema, deploy, postgres):
    source.run(*TABLE)
    deployment, table = (
        deploy(f"{schema}.*", rules={f"{schema}.*": SOFT}, scrub=EAGER).start().catch_up(),
        f"{schema}.t",
    )
    source.run("DELETE FROM t WHERE id = 1")
    before = times(deployment.catch_up(), table)[0]
    postgres.run(f"UPDATE {table} SET _tailrace_deleted_at = CASE WHEN id = 2 THEN now() END")
    eventually(lambda: postgres.run(f"SELECT id FROM {table} WHERE {GONE}") == [(1,)])
    await_proof(deployment, 2)
    assert times(deployment, table)[0] == before  # the repair has reached MySQL too
    deployment.kill("scrub")
    postgres.run(f"INSERT INTO {table} (id) VALUES (4)")
    source.run("INSERT INTO t VALUES (4, 'd'), (1, 'a')")
    eventually(lambda: deployment.table(table, "postgres").drifted)
    assert not deployment.table(table, "mysql").drifted


@slow
def test_deleted_rows_outlast_an_online_schema_change_whose_shadow_is_not_selected(source, schema, deploy):
    source.run(*TABLE)
    deployment = deploy(f"{schema}.t", rules={f"{schema}.t": SOFT}).start().catch_up()
    source.run(
        "DELETE FROM t WHERE id = 1",
        "CREATE TABLE _t_new (id INT PRIMARY KEY, w INT, v VARCHAR(20)) SELECT * FROM t",
        "RENAME TABLE t TO _t_old, _t_new TO t",
        "DROP TABLE _t_old",
    )
    assert_deleted(deployment, f"{schema}.t", [(1, "a")])


@slow
def test_a_feeds_delete_takes_its_values_from_the_target(schema, fed):
    table, types = f"{schema}.t", {"id": "int", "v": "varchar(9)", "w": "int"}
    feed, deployment = fed("debezium", table, rules={table: SOFT | {"types": types}})
    for id in (1, 2, 3):
        feed.debezium(table, "c", {"id": id, "v": "first", "w": id})
    deployment.start().catch_up().kill("capture")
    feed.debezium(table, "u", {"id": 2, "v": "last", "w": 2})
    feed.debezium(table, "c", {"id": 4, "v": "brief", "w": 4})
    for id in (1, 2, 4, 5):
        feed.debezium(table, "d", before={"id": id, "v": "", "w": 0})  # as Debezium fills NOT NULL columns
    first = times(deployment.start().catch_up(), table)
    feed.debezium(table, "d", before={"id": 1, "v": "", "w": 0})
    assert times(deployment.catch_up(), table) == first
    for target in deployment.targets.values():
        rows = target.run(f"SELECT id, v, w FROM {table} WHERE {GONE} ORDER BY id")
        assert rows == [(1, "first", 1), (2, "last", 2), (4, "brief", 4)]
    feed.debezium(table, "u", {"id": 1, "v": "sparse", "w": "__debezium_unavailable_value"})
    assert all("found no row" in each.cause for each in held(deployment, table))


@slow
def test_synced_at_alone_deletes_rows_and_a_refused_row_is_a_dead_letter(source, schema, deploy, postgres):
    source.run(
        *TABLE,
        "CREATE TABLE c (id INT PRIMARY KEY, v INT, FOREIGN KEY (v) REFERENCES t (id) ON DELETE CASCADE"
        " ON UPDATE CASCADE)",
        "INSERT INTO c VALUES (1, 1), (2, 2)",
    )
    rules = {f"{schema}.*": {"synced_at": True}, f"{schema}.t": {"deletes": "soft", "types": {"v": "varchar(2)"}}}
    deployment = deploy(f"{schema}.*", rules=rules, each={"on_error": "dead-letter"}).start().catch_up()
    before = times(deployment, f"{schema}.c", "_tailrace_synced_at")
    source.run(
        "DELETE FROM t WHERE id = 1", "UPDATE t SET id = 20 WHERE id = 2", "UPDATE t SET v = 'long' WHERE id = 3"
    )
    eventually(lambda: all(deployment.table(f"{schema}.t", name).dead_letters for name in deployment.targets))
    source.run("DELETE FROM t WHERE id = 3")
    assert_deleted(deployment, f"{schema}.t", [(1, "a"), (2, "b"), (3, "c")])
    after = times(deployment, f"{schema}.c", "_tailrace_synced_at")
    assert all(now.keys() == {2} and now[2] > then[2] for then, now in zip(before, after, strict=True))


@slow
def test_a_history_beside_a_mirror_records_deletes_as_ever(source, schema, deploy, postgres):
    source.run(*TABLE)
    history = {"audit": {"url": postgres.url, "mode": "history"}}
    deployment = deploy(f"{schema}.*", targets=["mysql"], others=history, rules={f"{schema}.*": SOFT})
    assert deployment.command("check").returncode == 0
    deployment.start().catch_up()
    source.run("DELETE FROM t WHERE id = 1")
    deployment.catch_up()
    assert postgres.run(f"SELECT row_before FROM {schema}.t WHERE op = 'delete'") == [({"id": 1, "v": "a"},)]
