"""The SQL writers under the conformance suite."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from psycopg import sql
from psycopg.rows import dict_row

from support.databases import MySQL
from tailrace.model.table import TableName
from tailrace_control.conformance import Conformance


@pytest.mark.slow
class TestSQLite(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, tmp_path_factory):
        return {"url": f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/target.db"}

    def read(self, target, name):
        table = f"{name.schema}__{name.table}"
        with closing(sqlite3.connect(target["url"].removeprefix("sqlite:///"), timeout=30)) as connection:
            connection.row_factory = sqlite3.Row
            if connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
                return list(map(dict, connection.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))))
        return None

    def test_deleted_rows_outlast_the_rename_of_a_table_that_could_not_be_altered(self, rig, origin, target):
        for table in ("soft_moved", "soft_swapped"):
            origin.run(
                f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT NOT NULL)",
                f"INSERT INTO {table} VALUES (1, 2), (3, 4)",
                f"DELETE FROM {table} WHERE id = 1",
            )
        origin.run("CREATE TABLE _soft_swapped_gho LIKE soft_swapped")
        rig.catch_up().kill("capture")
        origin.run(
            *(
                f"ALTER TABLE {t} DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)"
                for t in ("soft_moved", "_soft_swapped_gho")
            ),
            "INSERT INTO _soft_swapped_gho SELECT * FROM soft_swapped",
            "RENAME TABLE soft_moved TO soft_anew",
            "RENAME TABLE soft_swapped TO _soft_swapped_del, _soft_swapped_gho TO soft_swapped",
            "DROP TABLE _soft_swapped_del",
        )
        rig.start().catch_up()
        for table in ("soft_anew", "soft_swapped"):
            rows = self.read(target, TableName(origin.schema, table))
            assert sorted((row["id"], bool(row["_tailrace_deleted_at"])) for row in rows) == [(1, True), (3, False)]

    def test_a_table_that_cannot_be_altered_does_not_outlive_its_name(self, rig, origin, target):
        for table in ("dropped", "renamed"):
            origin.run(
                f"CREATE TABLE {table} (id INT PRIMARY KEY, n INT NOT NULL)", f"INSERT INTO {table} VALUES (1, 2)"
            )
        rig.catch_up().kill("capture")
        for table in ("dropped", "renamed"):
            origin.run(f"ALTER TABLE {table} DROP PRIMARY KEY, ADD PRIMARY KEY (id, n)")
        origin.run("DROP TABLE dropped", "RENAME TABLE renamed TO anew")
        self.assert_equal(rig.start(), origin, "anew")
        assert [self.read(target, TableName(origin.schema, table)) for table in ("dropped", "renamed")] == [None, None]


@pytest.mark.slow
class TestPostgreSQLBySQLAlchemy(Conformance):
    scheme = "postgresql+psycopg"

    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, postgres_server):
        return {"url": postgres_server.url.replace("postgresql", cls.scheme, 1)}

    def read(self, target, name):
        with psycopg.connect(target["url"].replace("+psycopg", ""), row_factory=dict_row) as connection:
            try:
                return connection.execute(sql.SQL("SELECT * FROM {}").format(sql.Identifier(*name))).fetchall()
            except psycopg.errors.UndefinedTable:
                return None


class TestPostgreSQL(TestPostgreSQLBySQLAlchemy):
    scheme = "postgresql"

    def parse(self, type, value):
        return int(value, 2) if type == "bit" and value else super().parse(type, value)


@pytest.mark.slow
class TestMySQL(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, target_server):
        with closing((database := MySQL(target_server)).connection):
            cls.database = database
            yield {"url": target_server.url}

    def read(self, target, name):
        if not (columns := self.database.tables(name.schema).get(name.table)):
            return None
        columns |= dict.fromkeys(("_tailrace_deleted_at", "_tailrace_synced_at") * name.table.startswith("soft_"))
        selected = (self.database.quote(c) + {"bit": "+0", "float": "+0e0"}.get(t, "") for c, t in columns.items())
        rows = self.database.run(f"SELECT {', '.join(selected)} FROM {'.'.join(map(self.database.quote, name))}")
        return [dict(zip(columns, row, strict=True)) for row in rows]
