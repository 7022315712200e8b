"""Pipelines from MySQL into ClickHouse."""

import signal
from contextlib import closing

import pytest

from support.clickhouse import Reader
from tailrace.crash_points import Point
from tailrace.model.table import TableName
from tailrace_control.conformance.rig import Rig, eventually
from tailrace_control.conformance.source import Source

SORTED = {"options": {"order_by": ["v"]}}


@pytest.fixture
def source(source_server):
    with closing((source := Source(source_server)).connection):
        source.run("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9))", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
        yield source


@pytest.fixture
def reader(clickhouse):
    return Reader(clickhouse)


@pytest.fixture
def start(tmp_path, source, source_server, kafka_server, redis_server, clickhouse):
    rigs = []

    def start(rule, target=None, **settings):
        rig = Rig(
            tmp_path,
            source={"url": source_server.url, "tables": [f"{source.schema}.*"]},
            targets={"house": clickhouse | {"rules": {f"{source.schema}.t": rule}} | (target or {})},
            channels=1,
            kafka=kafka_server.address,
            redis=redis_server.url,
            **settings,
        )
        rigs.append(rig)
        return rig.start().catch_up()

    yield start
    for rig in rigs:
        rig.kill()
        print(rig.log)
        assert "Traceback" not in rig.log


def rows(reader, source, columns="*"):
    return reader.query(f"SELECT {columns} FROM {source.schema}.t ORDER BY id")


@pytest.mark.smoke
def test_a_select_finds_a_copy_and_its_changes_once_wait_returns(start, source, reader):
    rig = start(SORTED)
    assert rows(reader, source) == [(1, "a"), (2, "b")]
    source.run("ALTER TABLE t ADD n INT", "UPDATE t SET n = 5, v = 'z'", "DELETE FROM t WHERE id = 2")
    rig.catch_up()
    assert rows(reader, source) == [(1, "z", 5)]


@pytest.mark.slow
def test_moved_rows_end_equal_after_kills_and_with_minimal_images(start, source, reader):
    rig = start(SORTED)
    source.run("SET binlog_row_image = MINIMAL")
    for turn, point in enumerate((Point.WRITER_AFTER_FLUSH, Point.WRITER_AFTER_SCHEMA_CHANGE)):
        rig.arm(point)
        source.run("UPDATE t SET v = 'away'", f"INSERT INTO t (id, v) VALUES ({turn + 3}, 'new')")
        source.run(f"ALTER TABLE t ADD n{turn} INT", "UPDATE t SET v = 'a' WHERE id = 1")
        rig.await_crash(point)
        source.run("UPDATE t SET v = 'last' WHERE id = 2")
        eventually(lambda: rig.wait().equal)
        assert rows(reader, source) == source.run("SELECT * FROM t ORDER BY id")


@pytest.mark.slow
def test_a_frozen_writer_that_wakes_takes_no_row_back(start, source, reader):
    rig = start(SORTED)
    source.run("UPDATE t SET v = 'old'")
    (zombie := rig.children["house"]).send_signal(signal.SIGSTOP)
    source.run("UPDATE t SET v = 'new'", "DELETE FROM t WHERE id = 2")
    rig.start("house#2").catch_up()
    zombie.send_signal(signal.SIGCONT)
    source.run("INSERT INTO t VALUES (3, 'later')")
    rig.catch_up()
    assert rows(reader, source) == [(1, "new"), (3, "later")] and rig.command("verify").returncode == 0


@pytest.mark.slow
def test_the_scrub_mends_stray_writes_and_a_dropped_table(start, source, reader):
    start(SORTED, scrub={"every": "2s", "share": 0.5})
    data = reader.data_table(TableName(source.schema, "t"))
    reader.run(f"INSERT INTO {data} (id, v, _tailrace_version) VALUES (1, 'twin', {1 << 50}), (3, 'stray', {1 << 50})")
    eventually(lambda: rows(reader, source) == [(1, "a"), (2, "b")])
    reader.run(f"DROP TABLE {data}")
    eventually(lambda: reader.data_table(TableName(source.schema, "t")) != data)
    assert rows(reader, source) == [(1, "a"), (2, "b")]


@pytest.mark.slow
def test_soft_deletes_and_a_retried_dead_letter_in_a_table_that_is_sorted_by_what_changes(start, source, reader):
    rule = {"deletes": "soft", "options": {"order_by": ["_tailrace_deleted_at", "v"]}}
    rig, shown = start(rule, {"on_error": "dead-letter"}), "id, v, isNotNull(_tailrace_deleted_at)"
    data = reader.data_table(TableName(source.schema, "t"))
    reader.run(f"ALTER TABLE {data} ADD CONSTRAINT mine CHECK ifNull(v, '') != 'refused'")
    source.run("UPDATE t SET v = 'refused' WHERE id = 1", "DELETE FROM t WHERE id = 2")
    rig.wait()
    assert rows(reader, source, shown) == [(1, "a", 0), (2, "b", 1)]
    reader.run(f"ALTER TABLE {data} DROP CONSTRAINT mine")
    assert rig.command("dead-letters", "retry").returncode == 0
    eventually(lambda: rows(reader, source, shown) == [(1, "refused", 0), (2, "b", 1)])
    source.run("TRUNCATE t", "INSERT INTO t VALUES (2, 'back')")
    rig.catch_up()
    assert rows(reader, source, shown) == [(1, "refused", 1), (2, "back", 0)]


@pytest.mark.slow
def test_a_table_with_too_many_parts_catches_up_by_itself_and_an_idle_one_gets_none(start, source, reader):
    source.run("CREATE TABLE idle (id INT PRIMARY KEY)", "INSERT INTO idle VALUES (1)")
    rig = start({"options": {"settings": {"parts_to_throw_insert": 2}}})
    data, idle = (reader.data_table(TableName(source.schema, table)) for table in ("t", "idle"))
    before = reader.query(f"SELECT _part FROM {idle}")
    reader.run(f"SYSTEM STOP MERGES {data}")
    source.run("UPDATE t SET v = 'c'")
    rig.catch_up()
    source.run("UPDATE t SET v = 'd'")
    eventually(lambda: "too many parts" in rig.log)
    reader.run(f"SYSTEM START MERGES {data}")
    reader.run(f"OPTIMIZE TABLE {data} FINAL")
    rig.catch_up()
    assert rows(reader, source) == [(1, "d"), (2, "d")] and reader.query(f"SELECT _part FROM {idle}") == before


@pytest.mark.slow
def test_check_finds_an_option_that_names_no_column(tmp_path, source, source_server, clickhouse):
    rules = {f"{source.schema}.t": {"rename": "other.name", "options": {"order_by": ["misspelt"]}}}
    origin = {"url": source_server.url, "tables": [f"{source.schema}.*"]}
    checked = Rig(tmp_path, source=origin, targets={"house": clickhouse | {"rules": rules}}).command("check")
    assert checked.returncode and "order_by names the column misspelt" in checked.stdout
