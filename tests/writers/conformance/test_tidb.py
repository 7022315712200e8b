"""The MySQL writer under the conformance suite, in the TiDB whose URL is TAILRACE_TEST_TIDB, or else in a stand-in."""

from contextlib import closing

import pymysql
import pytest

from support.tidb import REAL, TiDB
from tailrace.net.urls import Address
from tailrace_control.conformance import Conformance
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
