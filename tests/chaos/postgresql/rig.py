"""A rig whose source is PostgreSQL. Its first copy is slow, so that faults strike during it."""

import re
from contextlib import closing, suppress

import psycopg
import pymysql

from chaos.faults import shared_kinds
from chaos.postgresql.faults import FILL_BULK, own_kinds
from chaos.postgresql.workload import SUMS_AND_SEALS, TABLES, PostgreSQLWorkload, connect
from chaos.rig import Rig
from chaos.workload import SCHEMA
from support.databases import PostgreSQL
from support.postgresql import FromPostgreSQL
from support.waiting import eventually
from tailrace_control.local.postgresql import AS_SOURCE, PostgreSQLServer

FIRST_ROWS_PER_SECOND = 8
LATER_ROWS_PER_SECOND = 400  # a copy of the accounts still overlaps many transactions
# Only a session that asks for it waits for a synchronous standby.
_SETTINGS = AS_SOURCE | {"synchronous_commit": "local"}

# A TRUNCATE and an ALTER with no poll between them change the catalog just as a rewrite does.
_TAKEN_FOR_A_REWRITE = re.compile(rf"{SCHEMA}\.(shifting|bulk) will be copied again: an ALTER has rewritten its rows")


class _Source(PostgreSQL):
    def _columns(self, schema):
        """Partitions are left out, and the types have the names by which a MySQL target is read."""
        partitions = {name for (name,) in self.run("SELECT relname FROM pg_class WHERE relispartition")}
        columns = (each for each in super()._columns(schema) if each[0] not in partitions)
        return [(table, column, "int" if kind == "integer" else kind) for table, column, kind in columns]


class PostgreSQLRig(Rig):
    version = "18"
    sums = SUMS_AND_SEALS
    copying = True

    def __init__(self, folder, shape, seed):
        super().__init__(folder, shape, seed, {"source": PostgreSQLServer(folder / "source", self.version, _SETTINGS)})

    @staticmethod
    def kinds(shape):
        return [*shared_kinds(shape), *own_kinds()]

    @property
    def primary(self):
        return self.sources["source"]

    def run(self, *statements):
        """Run them in the source, on a connection of their own, and return the last one's rows."""
        with connect(self.primary) as connection:
            *_, last = (connection.execute(statement) for statement in statements)
            return last.fetchall() if last.description else []

    def commit_large_transaction(self):
        self.run(FILL_BULK.format(first=1), "TRUNCATE bulk")

    def catch_up(self, seconds=None):
        """`wait` would wait for the first copy, so during that a beat must reach both targets instead."""
        if not self.copying:
            return super().catch_up(seconds)
        [(number,)] = self.run("UPDATE beats SET number = number + 1 RETURNING number")
        return eventually(lambda: all(_beat(each) == number for each in self.targets.values()), seconds or 120, 0.2)

    def is_in_first_copy(self):
        def is_live(target):
            return (table := self.deployment.table(f"{SCHEMA}.accounts", target)) and table.state == "live"

        return not any(map(is_live, self.targets))

    def finish_first_copy(self):
        """Capture restarts too: after Kafka loses the plan, it goes back to the file as it first read it."""
        self.deployment.settings["copy"]["rows_per_second"] = LATER_ROWS_PER_SECOND
        self.deployment.apply()
        self.deployment.kill(*self.processes("capture"))
        self.deployment.start()
        self.copying = False
        self.catch_up()

    def _is_unasked(self, line, after_copy):
        return super()._is_unasked(line, after_copy) and not _TAKEN_FOR_A_REWRITE.search(line)

    def _source_database(self):
        return _Source(self.primary)

    def _fill_source(self):
        self.run(*TABLES)

    def _deployment(self, folder, each, **settings):
        return FromPostgreSQL(
            folder,
            None,
            None,
            [f"{SCHEMA}.*"],
            self._through("source", self.primary.url),
            others={name: {"url": server.url, **each} for name, server in self.targets.items()},
            copy={"readers": 8, "chunk_rows": 32, "rows_per_second": FIRST_ROWS_PER_SECOND},
            **settings,
        )

    def _workload(self, seed):
        return PostgreSQLWorkload(self.primary, seed)


class PostgreSQL14Rig(PostgreSQLRig):
    version = "14"


def _beat(server):
    """Return the target's latest beat, or None if it has yet to get that table."""
    with suppress(pymysql.Error, psycopg.Error), closing(server.connect()) as connection:
        (cursor := connection.cursor()).execute(f"SELECT MAX(number) FROM {SCHEMA}.beats")
        return cursor.fetchone()[0]
    return None
