"""The suite's scenarios for tables with `deletes: soft` and `synced_at: true`. Their names begin with `soft_`."""

import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from tailrace.crash_points import Point
from tailrace.shaping.soft_deletes import DELETED_AT, SYNCED_AT
from tailrace_control.conformance.rig import Rig
from tailrace_control.conformance.source import Source

Read = Callable[[str, dict[str, str]], list[tuple[Any, ...]]]


class Mirror:
    """`read` gives some columns of a table in the target, each parsed as one of the source's types."""

    def __init__(self, rig: Rig, origin: Source, read: Read) -> None:
        self.rig, self.origin, self._read = rig, origin, read
        self._began = datetime.now(UTC).replace(tzinfo=None) - timedelta(seconds=2)
        self._deleted_at: dict[tuple[str, int], datetime] = {}

    def run(self, *statements: str) -> None:
        self.origin.run(*statements)

    def unlogged(self, *statements: str) -> None:
        self.rig.catch_up()
        self.run("SET sql_log_bin = 0", *statements, "SET sql_log_bin = 1")

    def recopy(self, table: str) -> None:
        assert self.rig.command("recopy", f"{self.origin.schema}.{table}").returncode == 0

    def expect(self, table: str, deleted: dict[int, str], column: str = "v") -> None:
        """Check that the live rows are the source's, that these are the deleted ones, and that no time has moved."""
        self.rig.catch_up()
        types = {"id": "int", column: "varchar", DELETED_AT.name: "timestamp", SYNCED_AT.name: "timestamp"}
        rows = self._read(table, types)
        live = {row["id"]: row[column] for row in self.origin.rows(table)}
        assert len(rows) == len(live) + len(deleted), rows
        assert {id: value for id, value, at, _ in rows if at is None} == live
        assert {id: value for id, value, at, _ in rows if at is not None} == deleted
        for id, _, at, synced in rows:
            assert self._began <= (at or synced) <= synced <= datetime.now(UTC).replace(tzinfo=None)
            if at is None:
                self._deleted_at.pop((table, id), None)
            else:
                assert self._deleted_at.setdefault((table, id), at) == at, f"the time of row {id} has moved"
        status = self.rig.await_state(f"{self.origin.schema}.{table}", "live")
        assert not status.drifted, status

    def faults(self, table: str, *arguments: str) -> dict[int, str]:
        """Run `verify`, and return what it finds wrong with each key."""
        name = f"{self.origin.schema}.{table}"
        ran = self.rig.command("verify", "--json", "--timeout", str(self.rig.patience), "--table", name, *arguments)
        result = json.loads(ran.stdout)["targets"]["target"][name]
        assert result["verdict"] == "equal" or result["keys"], result
        return {each["key"]["id"]: each["fault"] for each in result["keys"]}


def _create(mirror: Mirror, table: str, more: str = "") -> None:
    mirror.run(
        f"CREATE TABLE {table} (id INT PRIMARY KEY, v VARCHAR(9) NOT NULL UNIQUE{more})",
        f"INSERT INTO {table} (id, v) VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')",
    )
    mirror.expect(table, {})


def changes_to_rows(mirror: Mirror) -> None:
    _create(mirror, "soft_rows")
    mirror.run(
        "BEGIN",
        "DELETE FROM soft_rows WHERE id = 1",
        "UPDATE soft_rows SET id = 20 WHERE id = 2",
        "INSERT INTO soft_rows VALUES (5, 'a'), (6, 'brief')",
        "UPDATE soft_rows SET v = 'last' WHERE id = 3",
        "DELETE FROM soft_rows WHERE id IN (3, 6)",
        "COMMIT",
    )
    mirror.expect("soft_rows", deleted := {1: "a", 2: "b", 3: "last", 6: "brief"})
    mirror.rig.arm(Point.WRITER_AFTER_FLUSH)
    mirror.run("SET binlog_row_image = MINIMAL", "DELETE FROM soft_rows WHERE id = 4", "SET binlog_row_image = FULL")
    mirror.rig.await_crash(Point.WRITER_AFTER_FLUSH)
    mirror.run("INSERT INTO soft_rows VALUES (1, 'back')")
    del deleted[1]
    mirror.expect("soft_rows", deleted | {4: "d"})
    mirror.rig.arm(Point.WRITER_AFTER_SCHEMA_CHANGE)
    mirror.run("TRUNCATE soft_rows", "INSERT INTO soft_rows VALUES (5, 'anew')")
    mirror.rig.await_crash(Point.WRITER_AFTER_SCHEMA_CHANGE)
    mirror.expect("soft_rows", deleted | {1: "back", 4: "d", 20: "b"})


def copies_and_repairs(mirror: Mirror) -> None:
    _create(mirror, "soft_copied")
    mirror.run("DELETE FROM soft_copied WHERE id = 1")
    mirror.expect("soft_copied", {1: "a"})
    mirror.unlogged("DELETE FROM soft_copied WHERE id = 2")
    mirror.recopy("soft_copied")
    mirror.expect("soft_copied", {1: "a", 2: "b"})
    assert mirror.faults("soft_copied") == {}
    mirror.unlogged("DELETE FROM soft_copied WHERE id = 3", "INSERT INTO soft_copied VALUES (1, 'a')")
    assert mirror.faults("soft_copied") == {1: "missing", 3: "extra"}
    mirror.faults("soft_copied", "--repair")
    mirror.expect("soft_copied", {2: "b", 3: "c"})
    mirror.run("INSERT INTO soft_copied VALUES (5, 'e'), (6, 'f')", "DELETE FROM soft_copied WHERE id = 5")
    mirror.expect("soft_copied", {2: "b", 3: "c", 5: "e"})
    replayed = mirror.rig.command("replay", "target", "--table", f"{mirror.origin.schema}.soft_copied", "--yes")
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
    mirror.expect("soft_copied", {2: "b", 3: "c", 5: "e"})


def schema_changes(mirror: Mirror) -> None:
    _create(mirror, "soft_altered", ", n INT")
    mirror.run("DELETE FROM soft_altered WHERE id = 1", "UPDATE soft_altered SET n = 0")
    mirror.expect("soft_altered", {1: "a"})
    mirror.run(
        "ALTER TABLE soft_altered MODIFY n INT NOT NULL, ADD added INT NOT NULL DEFAULT 7, CHANGE v w VARCHAR(20)"
    )
    mirror.expect("soft_altered", {1: "a"}, "w")
    mirror.run("DELETE FROM soft_altered WHERE id = 2", "ALTER TABLE soft_altered MODIFY id BIGINT, MODIFY n TEXT")
    mirror.expect("soft_altered", {1: "a", 2: "b"}, "w")
    mirror.run(
        "CREATE TABLE _soft_altered_gho LIKE soft_altered",
        "ALTER TABLE _soft_altered_gho DROP added",
        "INSERT INTO _soft_altered_gho SELECT id, w, n FROM soft_altered",
        "RENAME TABLE soft_altered TO _soft_altered_del, _soft_altered_gho TO soft_altered",
        "DROP TABLE _soft_altered_del",
    )
    mirror.expect("soft_altered", {1: "a", 2: "b"}, "w")


def cascades(mirror: Mirror) -> None:
    _create(mirror, "soft_parent")
    for table, parent in (("soft_child", "soft_parent"), ("soft_grandchild", "soft_child")):
        _create(
            mirror, table, f", up INT, FOREIGN KEY (up) REFERENCES {parent} (id) ON DELETE CASCADE ON UPDATE CASCADE"
        )
        mirror.run(f"UPDATE {table} SET up = id")
    mirror.run("DELETE FROM soft_parent WHERE id = 1", "UPDATE soft_parent SET id = 20 WHERE id = 2")
    mirror.expect("soft_child", {1: "a"})
    mirror.expect("soft_grandchild", {1: "a"})
    mirror.run("INSERT INTO soft_parent VALUES (1, 'a')", "DELETE FROM soft_parent WHERE id IN (1, 20)")
    mirror.expect("soft_parent", {1: "a", 2: "b", 20: "b"})
    mirror.expect("soft_child", {1: "a", 2: "b"})
    mirror.expect("soft_grandchild", {1: "a", 2: "b"})


Scenario = Callable[[Mirror], None]
SCENARIOS: list[Scenario] = [changes_to_rows, copies_and_repairs, schema_changes, cascades]
