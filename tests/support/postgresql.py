"""A PostgreSQL source for tests: a database of its own, a pipeline from it, and a comparison as text."""

import secrets
from collections import Counter

import psycopg

from support.databases import PostgreSQL
from tailrace_control.conformance.rig import Rig

PRINTING = "-c datestyle=ISO -c intervalstyle=postgres -c timezone=UTC -c extra_float_digits=3 -c lc_monetary=C"


class Scratch(PostgreSQL):
    """A new database on a server."""

    def __init__(self, server, name=None):
        self.server, self.name = server, name or f"d{secrets.token_hex(4)}"
        if not name:
            with server.connect() as connection:
                connection.execute(f"CREATE DATABASE {self.name}")
        self.url = f"{server.url.rpartition('/')[0]}/{self.name}"
        self.connection = self.connect()

    def connect(self, user="postgres", **options):
        return psycopg.connect(self.url, user=user, options=PRINTING, **{"autocommit": True, **options})

    def _execute(self, cursor, statement):
        cursor.execute(statement.encode())

    def user(self, attributes=""):
        """Creates a role, and returns its name and its URL."""
        name = f"u{secrets.token_hex(4)}"
        self.run(f"CREATE USER {name} {attributes}")
        return name, self.url.replace("postgres@", f"{name}@")

    def contents(self, schema="public"):
        """Each table's rows, as their printed values by column. A partition's rows count for its root."""
        found = {}
        for table, kind in self.run(
            "SELECT relname, relkind FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition"
            f" AND relnamespace = to_regnamespace('{schema}') AND NOT starts_with(relname, '_tailrace')"
        ):
            sql = f"SELECT * FROM {'ONLY' * (kind == 'r')} {schema}.{self.quote(table)}"
            result = self.connection.execute(sql.encode()).pgresult
            places = sorted(range(result.nfields), key=result.fname)
            rows = (tuple(result.get_value(row, place) for place in places) for row in range(result.ntuples))
            found[table] = [result.fname(place) for place in places], Counter(rows)
        return found

    def drop_slots(self):
        ours = "FROM pg_replication_slots WHERE database = current_database()"
        self.run(f"SELECT pg_terminate_backend(active_pid, 5000) {ours}")
        self.run(f"SELECT pg_drop_replication_slot(slot_name) {ours}")


def differences(source, target, schema="public"):
    """One line for each table that differs."""
    wanted, found = source.contents(schema), target.contents(schema)
    lines = [f"{table} is only in the {'source' if table in wanted else 'target'}" for table in wanted.keys() ^ found]
    for table in sorted(wanted.keys() & found):
        (names, ours), (their_names, theirs) = wanted[table], found[table]
        if names != their_names:
            lines.append(f"{table} has the columns {their_names}, not {names}")
        elif ours != theirs:
            missing, extra = (list((a - b).elements()) for a, b in ((ours, theirs), (theirs, ours)))
            lines.append(f"{table}: {len(missing)} missing {missing[:2]!s:.300}, {len(extra)} extra {extra[:2]!s:.300}")
    return lines


class FromPostgreSQL(Rig):
    """A pipeline into `target`, which is named `copy`, and into the targets that `others` has sections for."""

    def __init__(self, folder, source, target, tables=("public.*",), url=None, start="copy", others=None, **settings):
        self.source, self.target = source, target
        targets = ({"copy": {"url": target.url}} if target else {}) | (others or {})
        section = {"url": url or source.url, "tables": list(tables), "start": start}
        super().__init__(folder, source=section, targets=targets, **settings)

    def set_up(self, *, triggers=True):
        """Runs the set-up script as a superuser."""
        printed = self.command("check", "--script")
        assert printed.returncode == 0, printed.stderr
        self.source.run(printed.stdout)
        for (name,) in () if triggers else self.source.run("SELECT evtname FROM pg_event_trigger"):
            self.source.run(f"DROP EVENT TRIGGER {name}")
        return self

    def assert_equal(self, *schemas):
        self.catch_up()
        assert [line for each in schemas or ["public"] for line in differences(self.source, self.target, each)] == []

    def copies(self, table):
        return self.table(table).copies
