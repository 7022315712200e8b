"""The MySQL writer under the conformance suite, in the TiDB whose URL is TAILRACE_TEST_TIDB, or else in a stand-in."""

from contextlib import closing

import pymysql
import pytest

from support.tidb import REAL, RealTiDB, TiDB
from tailrace.net.urls import Address
from tailrace_control.conformance import Conformance
from tailrace_control.conformance.rig import Rig, eventually
from tailrace_writers.targets.mysql.names import qualified, quoted


@pytest.mark.slow
class TestTiDB(Conformance):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, request):
        if REAL:
            yield {"url": REAL}
            return
        with closing(TiDB(request.getfixturevalue("target_server"))) as cls.stand_in:
            yield {"url": cls.stand_in.url}

    def read(self, target, name):
        at = Address.parse(target["url"])
        login = {"host": at.host, "port": at.port, "user": at.user, "password": at.password}
        with pymysql.connect(**login, init_command="SET time_zone = '+00:00'") as link, link.cursor() as cursor:
            listing = "SELECT column_name, data_type FROM information_schema.columns"
            if not cursor.execute(f"{listing} WHERE table_schema = %s AND table_name = %s", tuple(name)):
                return None
            types = dict(cursor.fetchall())
            selected = (quoted(column) + {"bit": "+0", "float": "+0e0"}.get(type, "") for column, type in types.items())
            cursor.execute(f"SELECT {', '.join(selected)} FROM {qualified(name)}")
            return [dict(zip(types, row, strict=True)) for row in cursor.fetchall()]

    def test_a_huge_transaction_goes_in_parts_exactly_once(self, rig, origin):
        """Without a key, a part that came twice would show. The stand-in's limit is below the whole."""
        origin.run("CREATE TABLE huge (n INT, v MEDIUMTEXT)")
        rig.catch_up()
        if not REAL:
            self.stand_in.transaction_bytes, self.stand_in.committed[:] = 20 << 20, []
            write = "INSERT INTO .*huge"
            self.stand_in.faults += [(write, 9005), (write, None), (write, 8004), ("COMMIT", 9007)]
            self.stand_in.faults += [(write, "passes"), ("COMMIT", None)]
        inserts = [f"INSERT INTO huge VALUES ({n % 7}, REPEAT('.', 200000))" for n in range(170)]
        origin.run("BEGIN", *inserts, "DELETE FROM huge WHERE n = 3", "COMMIT")
        self.assert_equal(rig, origin, "huge")
        if not REAL:
            assert not self.stand_in.faults
            assert sum(size > 1 << 20 for size in self.stand_in.committed) > 2

    def test_the_scrub_repairs_and_promote_takes_over(self, rig, origin):
        schema = f"{origin.schema}_shop"
        origin.run(
            f"CREATE DATABASE {schema}",
            f"CREATE TABLE {schema}.clients (id INT AUTO_INCREMENT PRIMARY KEY, flags BIT(64), about JSON)",
            f"CREATE TABLE {schema}.orders (id INT PRIMARY KEY, client INT, n INT CHECK (n > 0),"
            " FOREIGN KEY (client) REFERENCES clients (id) ON DELETE CASCADE)",
            f"CREATE VIEW {schema}.totals AS SELECT COUNT(*) AS n FROM {schema}.orders",
            f"CREATE TRIGGER {schema}.audit BEFORE INSERT ON {schema}.orders FOR EACH ROW SET @seen = 1",
            f"CREATE PROCEDURE {schema}.tidy() DO 1",
            f"INSERT INTO {schema}.clients VALUES (1, ~0, JSON_ARRAY(1.50)), (2, 1, NULL), (70, 0, NULL)",
            f"DELETE FROM {schema}.clients WHERE id = 70",
            f"INSERT INTO {schema}.orders VALUES (1, 1, 1), (2, 2, 1)",
        )
        target = {"url": rig.settings["targets"]["target"]["url"]}
        source = rig.settings["source"] | {"tables": [f"{schema}.*"]}
        settings = {key: value for key, value in rig.settings.items() if key != "name"}
        settings |= {"source": source, "targets": {"target": target}, "scrub": {"every": "2s", "share": 0.5}}
        shop = Rig(rig.folder, **settings)
        with self._running(shop), closing(RealTiDB(target["url"]).connect()) as link, link.cursor() as cursor:

            def rows(sql):
                cursor.execute(sql)
                return list(cursor.fetchall())

            shop.catch_up()
            rows(f"USE {schema}")
            rows("UPDATE clients SET flags = 7 WHERE id = 1")
            eventually(lambda: rows("SELECT HEX(flags) FROM clients WHERE id = 1") == [("F" * 16,)], self.patience, 0.5)
            shop.catch_up()
            promoted = shop.command("promote", "target", "--yes")
            assert promoted.returncode == 1, promoted.stdout + promoted.stderr  # it lacks the trigger and the check
            for said in ("audit: TiDB has no triggers", "accept the check", f"{schema}.clients.about", "is promoted"):
                assert said in promoted.stdout
            rows("INSERT INTO clients () VALUES ()")
            assert cursor.lastrowid > 70
            rows("DELETE FROM clients WHERE id = 1")
            assert rows("SELECT n FROM totals") == [(1,)]
