"""Real pipelines from a real source into the writer under test."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import pytest

from tailrace.config.pipeline import Target
from tailrace.crash_points import Point
from tailrace.model.table import TableName
from tailrace.topics.client import Kafka
from tailrace_control.conformance import cases, soft_deletes
from tailrace_control.conformance.rig import PATIENCE, Rig
from tailrace_control.conformance.source import Source, plain
from tailrace_control.local.kafka import KafkaServer
from tailrace_control.local.mysql import MySQLServer
from tailrace_control.local.redis import RedisServer
from tailrace_control.verify.target_state import TargetState
from tailrace_writers import drivers
from tailrace_writers.api import Writer
from tailrace_writers.api.soft_deletes import lacks_for_soft_deletes

Settings = dict[str, Any]
Row = dict[str, Any]


class Conformance(ABC):
    """Subclass it under a name that pytest collects, with `read` and a class-scoped fixture `target`.

    That fixture gives the target's section of a pipeline file.
    """

    patience = PATIENCE  # seconds for the target to catch up

    @abstractmethod
    def read(self, target: Settings, name: TableName) -> Iterable[Row] | None:
        """Return the table's rows, read by a client other than the writer's, or None if there is no such table."""

    def parse(self, type: str, value: Any) -> Any:
        """Convert a value that `read` gave for a source column of that type, such as "date".

        Override it for odd formats.
        """
        return plain(type, value)

    def column(self, name: str) -> str:
        """Return the name under which `read` gives a source column."""
        return name

    @pytest.fixture(scope="class")
    @classmethod
    def origin(cls, source_server: MySQLServer) -> Iterator[Source]:
        with closing((source := Source(source_server)).connection):
            yield source

    @pytest.fixture(scope="class")
    @classmethod
    def rig(
        cls,
        tmp_path_factory: pytest.TempPathFactory,
        origin: Source,
        target: Settings,
        source_server: MySQLServer,
        kafka_server: KafkaServer,
        redis_server: RedisServer,
    ) -> Iterator[Rig]:
        if _keeps_deleted(target):
            rule = {"deletes": "soft", "synced_at": True, "future": True}
            target = target | {"rules": {**target.get("rules", {}), f"{origin.schema}.soft_*": rule}}
        rig = Rig(
            tmp_path_factory.mktemp("conformance"),
            source={"url": source_server.url, "tables": [f"{origin.schema}.*"]},
            targets={"target": {"on_error": "dead-letter", **target}},
            channels=2,
            kafka=kafka_server.address,
            redis=redis_server.url,
        )
        with cls._running(rig):
            yield rig.catch_up()

    @pytest.fixture(autouse=True)
    def _show_log(self, rig: Rig) -> Iterator[None]:
        known = len(rig.start().log)
        yield
        rig.disarm()
        print(rig.log[known:][-20_000:])

    @classmethod
    @contextmanager
    def _running(cls, rig: Rig) -> Iterator[None]:
        rig.patience = cls.patience
        try:
            rig.start()
            yield
        finally:
            rig.kill()
            print(rig.log[-5_000:])
        assert "Traceback" not in rig.log

    def _read(self, rig: Rig, name: TableName, types: dict[str, str]) -> list[tuple[Any, ...]]:
        rows = self.read(rig.settings["targets"]["target"], name)
        assert rows is not None, f"{name} is not in the target"
        found, columns = [], {self.column(column): type for column, type in types.items()}
        for row in rows:
            assert {column for column, value in row.items() if value is not None and column[0] != "_"} <= {*columns}
            found.append(tuple(self.parse(type, row.get(column)) for column, type in columns.items()))
        return found

    def _differences(self, rig: Rig, origin: Source, table: str) -> tuple[list[Any], list[Any]]:
        """Return the rows that the target lacks, and those that it should not have."""
        types = origin.types(table)
        wanted = Counter(tuple(map(plain, types.values(), row.values())) for row in origin.rows(table))
        found = Counter(self._read(rig, TableName(origin.schema, table), types))
        return list((wanted - found).elements()), list((found - wanted).elements())

    def assert_equal(self, rig: Rig, origin: Source, *tables: str) -> None:
        rig.catch_up()
        for table in tables:
            missing, extra = self._differences(rig, origin, table)
            cells = [
                (a, b) for one, other in zip(missing, extra, strict=False) for a, b in zip(one, other, strict=True)
            ]
            assert not (missing or extra), f"{table}: {[(a, b) for a, b in cells if a != b] or (missing, extra)!s:.900}"

    def test_every_type_by_stream_and_by_copy(self, rig: Rig, origin: Source) -> None:
        columns = ", ".join(f"c{place} {type}" for place, type in enumerate(cases.TYPES))
        rows = (f"({id}, {', '.join(values[id] for values in cases.TYPES.values())})" for id in (0, 1))
        origin.run(
            f"CREATE TABLE types (id INT PRIMARY KEY, {columns})",
            f"INSERT INTO types VALUES {', '.join(rows)}",
            "INSERT INTO types (id) VALUES (2)",
        )
        self.assert_equal(rig, origin, "types")
        origin.run("SET sql_log_bin = 0", "UPDATE types SET id = id + 10", "SET sql_log_bin = 1")
        assert rig.command("recopy", f"{origin.schema}.types").returncode == 0
        self.assert_equal(rig, origin, "types")

    def test_changes_to_rows_and_awkward_names(self, rig: Rig, origin: Source) -> None:
        table, value = 'Odd "name"; é', "`Va l'ue;`"
        origin.run(
            f"CREATE TABLE `{table}` (a VARCHAR(9) COLLATE utf8mb4_bin, b VARCHAR(9), u INT UNIQUE, {value} TEXT,"
            " PRIMARY KEY (a, b))",
            f"INSERT INTO `{table}` VALUES ('x,b:', 'y', 1, 'one'), ('x', ',b:y', 2, 'two'), ('X', ',b:y', 3, '3')",
            f"INSERT INTO `{table}` VALUES ('gone', '/..', 4, NULL), ('back', '\"', 5, NULL)",
        )
        self.assert_equal(rig, origin, table)
        origin.run(
            "BEGIN",
            *(f"UPDATE `{table}` SET u = {new} WHERE u = {old}" for old, new in ((1, 0), (2, 1), (0, 2))),
            f"UPDATE `{table}` SET a = 'moved', {value} = NULL WHERE u = 3",
            f"DELETE FROM `{table}` WHERE u > 3",
            f"INSERT INTO `{table}` VALUES ('back', '\"', 4, 'again'), ('brief', 'z', 6, NULL)",
            f"DELETE FROM `{table}` WHERE u = 6",
            "COMMIT",
            "BEGIN",
            f"DELETE FROM `{table}`",
            "ROLLBACK",
        )
        self.assert_equal(rig, origin, table)

    def test_schema_changes(self, rig: Rig, origin: Source) -> None:
        origin.run("CREATE TABLE shifting (id INT PRIMARY KEY, n INT, a VARCHAR(20) NOT NULL, b VARCHAR(20) NOT NULL)")
        origin.run("INSERT INTO shifting VALUES (-1, 1, 'never', 'touched'), (0, 1, 'a', 'b')")
        for id, change in enumerate(cases.ALTERS, 1):
            origin.run(
                f"ALTER TABLE shifting {change}",
                f"INSERT INTO shifting (id, n, a, b) VALUES ({id}, {id << 32 * (id > 1)}, 'a{id}', 'b{id}')",
                "UPDATE shifting SET added = 7 WHERE id = 1" if "ADD added" in change else "DO 0",
                "UPDATE shifting SET n = n + 1 WHERE id = 0",
            )
            self.assert_equal(rig, origin, "shifting")

    def test_renames_truncates_and_drops(self, rig: Rig, origin: Source) -> None:
        for table, type in (("one", "INT"), ("two", "TEXT")):
            origin.run(f"CREATE TABLE {table} (id INT PRIMARY KEY, v {type})", f"INSERT INTO {table} VALUES (1, 1)")
        origin.run("RENAME TABLE one TO spare, two TO one, spare TO two", "INSERT INTO one VALUES (2, 'text')")
        self.assert_equal(rig, origin, "one", "two")
        origin.run("TRUNCATE one", "INSERT INTO one VALUES (3, 'after')", "DROP TABLE two")
        self.assert_equal(rig, origin, "one")
        assert self.read(rig.settings["targets"]["target"], TableName(origin.schema, "two")) is None
        origin.run("CREATE TABLE two (other INT PRIMARY KEY)", "INSERT INTO two VALUES (4)")
        self.assert_equal(rig, origin, "two")

    def test_kills_and_a_replay(self, rig: Rig, origin: Source) -> None:
        origin.run("CREATE TABLE killed (id INT PRIMARY KEY, a INT, b INT)", "INSERT INTO killed VALUES (0, 1, 2)")
        rig.catch_up()
        for id, point in enumerate((Point.WRITER_AFTER_FLUSH, Point.WRITER_AFTER_SCHEMA_CHANGE), 1):
            rig.arm(point)
            origin.run(
                f"INSERT INTO killed VALUES ({id}, 3, 4), ({-id}, 5, 6)",
                f"DELETE FROM killed WHERE id = {-id}",
                "UPDATE killed SET a = a + 10",
                "ALTER TABLE killed CHANGE a b INT, CHANGE b a INT",
            )
            rig.await_crash(point)
            self.assert_equal(rig, origin, "killed")
        replayed = rig.command("replay", "target", "--table", f"{origin.schema}.killed", "--yes")
        assert replayed.returncode == 0, replayed.stdout + replayed.stderr
        assert self._differences(rig, origin, "killed") == ([], [])
        origin.run("DELETE FROM killed WHERE id = 1")
        self.assert_equal(rig, origin, "killed")

    def test_a_table_with_no_key_takes_each_change_once(self, rig: Rig, origin: Source) -> None:
        if not _takes_keyless(rig.settings["targets"]["target"]):
            pytest.skip("`check` refuses a table with no key")
        rows = ", ".join(["(1, 'a', 0.5)"] * 3 + ["(1, NULL, NULL)"] * 2 + ["(1, '', NULL)", "(NULL, NULL, NULL)"])
        origin.run("CREATE TABLE bag (n INT, t VARCHAR(9), d DOUBLE)", f"INSERT INTO bag VALUES {rows}")
        self.assert_equal(rig, origin, "bag")
        origin.run(
            "DELETE FROM bag WHERE t = 'a' LIMIT 2",
            "UPDATE bag SET n = 2 WHERE n = 1 AND t IS NULL LIMIT 1",
            "DELETE FROM bag WHERE n IS NULL",
        )
        self.assert_equal(rig, origin, "bag")
        assert f"{origin.schema}.bag will be copied again" not in rig.log
        rig.arm(Point.WRITER_AFTER_FLUSH)
        origin.run("BEGIN", f"INSERT INTO bag VALUES {rows}", "DELETE FROM bag WHERE n = 2", "COMMIT")
        origin.run("ALTER TABLE bag ADD later INT")  # it ends a flush period
        rig.await_crash(Point.WRITER_AFTER_FLUSH)
        self.assert_equal(rig, origin, "bag")

    def test_a_row_is_exact_or_a_dead_letter(self, rig: Rig, origin: Source) -> None:
        _create_awkward(origin, "awkward")
        rig.catch_up()
        missing, extra = self._differences(rig, origin, "awkward")
        assert not extra and 99 not in [row[0] for row in missing]
        letters = json.loads(rig.command("dead-letters", "list", "--json").stdout)
        assert len(letters) == len(missing)
        origin.run("DELETE FROM awkward WHERE id = 1", "REPLACE INTO awkward (id) SELECT id FROM awkward")
        self.assert_equal(rig, origin, "awkward")
        rig.await_state(f"{origin.schema}.awkward", "live")

    def test_an_odd_key_works_or_check_refuses_it(self, rig: Rig, origin: Source) -> None:
        for name, (type, *values) in cases.ODD_KEYS.items():
            rows = ", ".join(f"({value}, 0)" for value in values)
            origin.run(f"CREATE TABLE key_{name} (k {type}, v INT)", f"INSERT INTO key_{name} VALUES {rows}")
        assert not rig.wait().behind
        for name, (_, first, _, last) in cases.ODD_KEYS.items():
            origin.run(
                f"UPDATE key_{name} SET v = 1 WHERE k = {first} LIMIT 1", f"DELETE FROM key_{name} WHERE k = {last}"
            )
        outcome, checked = rig.wait(), rig.command("check")
        assert not outcome.behind
        for table in (f"key_{name}" for name in cases.ODD_KEYS):
            if any(table in held for held in outcome.held):
                assert table in checked.stdout and checked.returncode == 1
                origin.run(f"DROP TABLE {table}")
            else:
                assert self._differences(rig, origin, table) == ([], []), table
        rig.catch_up()

    @pytest.mark.parametrize("scenario", soft_deletes.SCENARIOS)
    def test_soft_deletes(self, rig: Rig, origin: Source, scenario: soft_deletes.Scenario) -> None:
        if not _keeps_deleted(target := rig.settings["targets"]["target"]):
            pytest.skip("the writer cannot read its rows back, so `check` refuses `deletes: soft`")

        def read(table: str, types: dict[str, str]) -> list[tuple[Any, ...]]:
            rows = self.read(target, TableName(origin.schema, table)) or ()
            return [tuple(self.parse(type, row.get(self.column(c))) for c, type in types.items()) for row in rows]

        scenario(soft_deletes.Mirror(rig, origin, read))

    def test_verify_finds_only_what_differs(self, rig: Rig, origin: Source) -> None:
        """The tables of the tests above are compared too, so every type, name and key is."""
        if obstacle := TargetState(rig.pipeline, "target", None).obstacle:
            pytest.skip(obstacle)
        name, rows = f"{origin.schema}.planted", ", ".join(f"({id}, 'same')" for id in range(9))
        origin.run("CREATE TABLE planted (id INT PRIMARY KEY, v VARCHAR(9))", f"INSERT INTO planted VALUES {rows}")
        _create_awkward(origin, "accepted")
        for refused, *_ in self._differences(rig.catch_up(), origin, "accepted")[0]:
            origin.run(f"DELETE FROM accepted WHERE id = {refused}")
        rig.catch_up().await_state(f"{origin.schema}.accepted", "live")
        status, tables = _verify(rig)
        assert status == 0 and tables[name]["target_rows"] == 9, tables
        origin.run(
            "SET sql_log_bin = 0",
            "UPDATE planted SET v = 'other' WHERE id = 1",
            "UPDATE planted SET id = 20 WHERE id = 2",
            "SET sql_log_bin = 1",
        )
        status, tables = _verify(rig, "--table", name)
        found = {each["key"]["id"]: each["fault"] for each in tables[name]["keys"]}
        assert status == 1 and found == {1: "changed", 2: "extra", 20: "missing"}, tables
        status, tables = _verify(rig, "--table", name, "--repair")
        assert tables[name]["verdict"] == "equal", tables
        self.assert_equal(rig, origin, "planted")

    def test_a_sparse_update_is_merged_or_refused(self, rig: Rig, origin: Source) -> None:
        name, topic = TableName(f"{origin.schema}_feed", "sparse"), f"{rig.name}-feed"
        kafka = Kafka(rig.pipeline)
        kafka.create_topic(topic, 1, {})
        producer = kafka.producer()

        def send(*changes: tuple[int, str, int | None, dict[str, Any]]) -> None:
            """Send the changes in one message.

            Each change has its position, its op, the key that its row had, and its new values.
            """
            messages = [
                {"table": str(name), "op_type": op, "pos": position, "before": old and {"id": old}, "after": after}
                for position, op, old, after in changes
            ]
            producer.produce(topic, json.dumps(messages))
            assert producer.flush(30) == 0

        source = {"format": "ogg", "topics": [topic], "tables": [f"{name.schema}.*"]}
        rules = {str(name): {"key": ["id"], "types": {"id": "int", "a": "varchar(9)", "b": "varchar(9)"}}}
        settings = {key: value for key, value in rig.settings.items() if key != "name"}
        fed = Rig(rig.folder, **settings | {"source": source, "rules": rules, "channels": 1})
        send((1, "I", None, {"id": 1, "a": "old", "b": "kept"}))
        with self._running(fed):
            fed.catch_up()
            send((2, "U", None, {"id": 1, "a": "new"}))
            outcome = fed.wait()
            found = self._read(fed, name, {"id": "int", "a": "varchar", "b": "varchar"})
            assert not outcome.behind and found == [(1, "old" if outcome.held else "new", "kept")]
            if outcome.held:
                return
            # A sparse change of key comes again after a crash, when another row has taken the old key.
            fed.arm(Point.WRITER_AFTER_FLUSH)
            send((3, "U", 1, {"id": 2}), (4, "I", None, {"id": 1, "a": "other", "b": "other"}))
            fed.await_crash(Point.WRITER_AFTER_FLUSH)
            fed.catch_up()
            found = self._read(fed, name, {"id": "int", "a": "varchar", "b": "varchar"})
            assert sorted(found) == [(1, "other", "other"), (2, "new", "kept")]

    def test_check_refuses_an_unknown_option_and_another_pipelines_table(self, rig: Rig, origin: Source) -> None:
        origin.run("CREATE TABLE taken (id INT PRIMARY KEY)", "INSERT INTO taken VALUES (1)")
        assert (own := rig.catch_up().command("check")).returncode == 0, own.stdout + own.stderr
        settings = {key: value for key, value in rig.settings.items() if key != "name"}
        other = Rig(rig.folder, **settings).command("check")
        assert other.returncode == 1 and f"{origin.schema}.taken in the target" in other.stdout
        target = settings["targets"]["target"]
        misspelt = target | {"options": {**target.get("options", {}), "no_such_option": 1}}
        checked = Rig(rig.folder, **settings | {"targets": {"target": misspelt}}).command("check")
        assert checked.returncode != 0 and "no_such_option" in checked.stdout + checked.stderr


def _create_awkward(origin: Source, table: str) -> None:
    columns = ", ".join(f"c{id} {type}" for id, (type, _) in enumerate(cases.AWKWARD))
    origin.run(
        f"CREATE TABLE {table} (id INT PRIMARY KEY, {columns})",
        "BEGIN",
        *(f"INSERT INTO {table} (id, c{id}) VALUES ({id}, {value})" for id, (_, value) in enumerate(cases.AWKWARD)),
        f"INSERT INTO {table} (id) VALUES (99)",
        "COMMIT",
    )


def _keeps_deleted(target: Settings) -> bool:
    writer = drivers.writer_type(Target.model_validate(target))
    return issubclass(writer, Writer) and not lacks_for_soft_deletes(writer)


def _takes_keyless(target: Settings) -> bool:
    writer = drivers.writer_type(Target.model_validate(target))
    return issubclass(writer, Writer) and writer.keyless


def _verify(rig: Rig, *arguments: str) -> tuple[int, dict[str, Any]]:
    """Run `verify`, and return its exit status and its result for each table."""
    ran = rig.command("verify", "--json", "--timeout", str(rig.patience), *arguments)
    assert ran.stdout, ran.stderr
    return ran.returncode, json.loads(ran.stdout)["targets"]["target"]
