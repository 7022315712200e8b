"""The `Source` for `postgresql://` URLs."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress

from tailrace.errors import TailraceError
from tailrace.model.position import LogPosition
from tailrace.model.table import TableName
from tailrace.net.urls import Address
from tailrace.runtime.reports import RetainedLog
from tailrace_capture import source
from tailrace_capture.sources.postgresql.catalog.reading import list_tables
from tailrace_capture.sources.postgresql.catalog.survey import Surveyor
from tailrace_capture.sources.postgresql.client.connection import Connection, literal, lsn, oid_array
from tailrace_capture.sources.postgresql.client.servers import answering, primary
from tailrace_capture.sources.postgresql.inventory import take_inventory
from tailrace_capture.sources.postgresql.log import WriteAheadLog
from tailrace_capture.sources.postgresql.progress import WalProgress
from tailrace_capture.sources.postgresql.setup import installation, preflight, slot
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.verify import PostgreSQLTables
from tailrace_capture.state.inventory import Inventory
from tailrace_capture.state.startup import Startup

_VOLUME = """
SELECT sum(greatest(reltuples, 0))::bigint,
    sum(relpages::bigint + coalesce((SELECT relpages FROM pg_class t WHERE t.oid = c.reltoastrelid), 0)) * 8192,
    (SELECT wal_bytes / greatest(extract(epoch FROM now() - stats_reset), 3600) FROM pg_stat_wal)
FROM pg_class c WHERE relkind = 'r' AND coalesce(pg_partition_root(oid), oid) = ANY ({})"""
_STATE = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('_tailrace', 'state')"
_WRITES = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables"


class PostgreSQLSource(source.Source):
    progress_type = WalProgress

    def check(self, *, first: bool) -> source.Checked:
        return preflight.check(self.pipeline, first=first)

    def open(self, startup: Startup, resources: ExitStack) -> WriteAheadLog:
        return WriteAheadLog(self.pipeline, startup, resources)

    def verifier(self) -> PostgreSQLTables:
        return PostgreSQLTables(self.pipeline)

    @classmethod
    def survey(cls, address: Address) -> tuple[list[TableName], str]:
        with closing(Connection(address)) as connection:
            names = [name for name in list_tables(connection).values() if not name.schema.startswith("_tailrace")]
            if not names:
                cause = f"the database {connection.server.database} has no tables"
                raise TailraceError("source", cause, "name the right database at the end of the URL")
            return names, connection.server.fingerprint

    def servers(self) -> list[source.Server]:
        """A standby has its primary's fingerprint, so no other server can be a successor."""
        return [source.Server(server.fingerprint, lambda _: False) for server in answering(self.pipeline).values()]

    def volume(self, names: Collection[TableName]) -> source.Volume:
        with closing(primary(self.pipeline)) as connection:
            wanted = set(names)
            oids = oid_array(oid for oid, name in list_tables(connection).items() if name in wanted)
            [(rows, size, rate)] = connection.query(_VOLUME.format(oids))
        return source.Volume(int(rows or 0), int(size or 0), float(rate or 0))

    def writer_entries(self, prefixes: Collection[str]) -> list[dict[str, str]]:
        """Return no entries if the source is not a pipeline's target, or if capture's user may not read them."""
        owners: defaultdict[str, dict[str, str]] = defaultdict(dict)
        wanted = " OR ".join(f"starts_with(key, {literal(prefix)})" for prefix in prefixes)
        with suppress(TailraceError), closing(primary(self.pipeline)) as connection:
            for owner, key, body in (
                connection.query(f"SELECT owner, key, body FROM _tailrace.state WHERE {wanted}")
                if connection.query(_STATE)
                else ()
            ):
                owners[owner][key] = body
        return list(owners.values())

    def position(self) -> LogPosition:
        with closing(primary(self.pipeline)) as connection:
            return lsn(connection.value("SELECT pg_current_wal_insert_lsn()"))

    def keep_log(self) -> str:
        """The tables are published before the slot is made, so that none of them needs a copy."""
        with closing(primary(self.pipeline)) as connection:
            names = self._names
            slot.seize(connection, names, "")
            slot.drop(connection, names)  # an old one would make every table count as changed since
            if not installation.find(connection, names):
                installation.install(connection, names)
            Surveyor(names, self.pipeline.source.tables).survey(connection)
            return str(slot.create(connection, names))

    def writes(self) -> object:
        """The log moves by itself, and with every other database."""
        with closing(primary(self.pipeline)) as connection:
            return connection.value(_WRITES)

    def inventory(self, patterns: list[str]) -> Inventory:
        with closing(primary(self.pipeline)) as connection:
            return take_inventory(connection, patterns)

    def retained(self) -> RetainedLog | None:
        with closing(primary(self.pipeline)) as connection:
            found = slot.find(connection, self._names)
        return found and found.retained

    def possessions(self) -> str:
        names = self._names
        publications = f"the publications {names.inserts} and {names.changes}"
        return f"the slot {names.slot}, {publications}, and the schema {names.schema} with its event triggers"

    def release(self, pipeline_id: str) -> None:
        with closing(primary(self.pipeline)) as connection:
            slot.seize(connection, self._names, pipeline_id)
            slot.drop(connection, self._names)
            installation.remove(connection, self._names)

    @property
    def _names(self) -> Names:
        return Names.of(self.pipeline.name)
