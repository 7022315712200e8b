"""The `Source` for `mysql://` URLs."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial

from tailrace.errors import TailraceError
from tailrace.model.position import LogPosition
from tailrace.model.table import TableName
from tailrace.net.urls import Address
from tailrace.runtime.threads import in_background
from tailrace_capture import source
from tailrace_capture.sources.mysql.binlog.server import Server
from tailrace_capture.sources.mysql.client import catalog
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.inventory import take_inventory
from tailrace_capture.sources.mysql.log import Binlog
from tailrace_capture.sources.mysql.progress import BinlogProgress
from tailrace_capture.sources.mysql.startup.choose_server import Candidate, source_address
from tailrace_capture.sources.mysql.startup.preflight import SourceCheck
from tailrace_capture.sources.mysql.startup.size_estimate import measure
from tailrace_capture.sources.mysql.verify import MySQLTables
from tailrace_capture.state.inventory import Inventory
from tailrace_capture.state.startup import Startup

_ENTRIES = "SELECT CONVERT(owner USING utf8mb4), CONVERT(`key` USING utf8mb4), body FROM _tailrace.state"


class MySQLSource(source.Source):
    progress_type = BinlogProgress

    def check(self, *, first: bool) -> source.Checked:
        check = SourceCheck(self.pipeline)
        findings = [*check.findings(), *filter(None, [check.start_problem()] if first else [])]
        return source.Checked(findings, check.tables, check.shaped, check.fingerprints)

    def open(self, startup: Startup, resources: ExitStack) -> Binlog:
        return Binlog(self.pipeline, startup, resources)

    def verifier(self) -> MySQLTables:
        return MySQLTables(self.pipeline)

    @classmethod
    def survey(cls, address: Address) -> tuple[list[TableName], str]:
        with closing(Connection(address)) as connection, connection.faults():
            names = [name for name in catalog.list_tables(connection.link) if address.database in ("", name.schema)]
            if not names:
                remedy = "correct the URL, or GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* to its user"
                raise TailraceError("source", f"{address} shows this user no tables", remedy)
            return names, Server.of(connection).fingerprint

    def servers(self) -> list[source.Server]:
        addresses = map(Address.parse, self.pipeline.source.urls)
        futures, found = [in_background(partial(Candidate.at, address)) for address in addresses], []
        for future in futures:
            with suppress(TailraceError):
                found.append(future.result())
        return [source.Server(each.server.fingerprint, each.has_any_of) for each in found or [futures[0].result()]]

    def volume(self, names: Collection[TableName]) -> source.Volume:
        with closing(self._connect()) as connection:
            return measure(connection, names)

    def writer_entries(self, prefixes: Collection[str]) -> list[dict[str, str]]:
        """Return no entries if the source is not a pipeline's target, or if capture's user may not read them."""
        owners: defaultdict[str, dict[str, str]] = defaultdict(dict)
        wanted = " OR ".join(["INSTR(`key`, %s) = 1"] * len(prefixes))
        with suppress(TailraceError), closing(self._connect()) as connection:
            for owner, key, body in connection.query(f"{_ENTRIES} WHERE {wanted}", *prefixes):
                owners[owner][key] = body
        return list(owners.values())

    def position(self) -> LogPosition:
        with closing(self._connect()) as connection:
            return connection.position()

    def inventory(self, patterns: list[str]) -> Inventory:
        with closing(self._connect()) as connection:
            return take_inventory(connection, patterns)

    def _connect(self) -> Connection:
        return Connection(self._address)

    @cached_property
    def _address(self) -> Address:
        """The server is chosen once, since the positions of two servers cannot be compared."""
        return source_address(self.pipeline)
