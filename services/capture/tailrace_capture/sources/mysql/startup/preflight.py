"""Finds what would stop capture, without changing anything."""

from collections.abc import Iterator
from contextlib import closing, suppress

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.errors import Missing, Refused, TailraceError
from tailrace.findings import Finding, Severity
from tailrace.model.table import Table, TableName
from tailrace.net.urls import Address
from tailrace_capture.rules.rule_check import RuleCheck
from tailrace_capture.sources.mysql.binlog.server import Server
from tailrace_capture.sources.mysql.binlog.stream import Stream
from tailrace_capture.sources.mysql.client import catalog
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.client.definitions import read_table
from tailrace_capture.sources.mysql.client.dialect import dialect_of
from tailrace_capture.sources.mysql.client.hosting import Hosting, hosting_of
from tailrace_capture.sources.mysql.client.select_sql import qualified
from tailrace_capture.sources.mysql.ddl.limits import NotCarried
from tailrace_capture.sources.mysql.startup.binlog_filters import binlog_filters
from tailrace_capture.sources.mysql.startup.choose_server import Candidate, source_address
from tailrace_capture.sources.mysql.startup.start_position import find_start

_SETTINGS = (
    "log_bin",
    "server_id",
    "binlog_format",
    "binlog_row_image",
    "lower_case_table_names",
)
_TURN_ON = {
    Hosting.RDS: "turn the instance's automated backups on",
    Hosting.AURORA: "set binlog_format to ROW in the cluster's parameter group, reboot, and use the writer's endpoint",
}


class SourceCheck:
    """Checks a MySQL source against the pipeline file.

    After `findings` has run, `tables` are the selected tables, `shaped` is what each target gets of them, and
    `fingerprints` identify the source's servers.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self.tables: list[Table] = []
        self.shaped: dict[str, list[Table]] = {}
        self.fingerprints: set[str] = set()
        self._pipeline = pipeline
        self._connection = Connection(Address.parse(pipeline.source.url))

    def findings(self) -> Iterator[Finding]:
        try:
            self._connection = Connection(source_address(self._pipeline))
        except TailraceError as error:
            yield Finding(error)
            return
        with closing(self._connection):
            try:
                settings = self._connection.variables(*_SETTINGS)
                self.fingerprints.add(Server.of(self._connection).fingerprint)
                yield from self._settings(settings)
                patterns = Patterns(self._pipeline.source.tables, ignore_case=settings["lower_case_table_names"] != "0")
                yield from self._tables(patterns)
                rules = RuleCheck(self._pipeline, self.tables, dialect_of(self._connection))
                yield from rules.findings()
                self.shaped = rules.shaped
                if settings["log_bin"] == "ON":
                    yield from self._binlog(patterns)
                yield from self._standbys()
            except TailraceError as error:
                yield Finding(error)

    def _settings(self, settings: dict[str, str]) -> Iterator[Finding]:
        hosting = hosting_of(self._connection)

        def set_it(name: str, value: str, more: str = "") -> str:
            if hosting is Hosting.OWN:
                return f"SET GLOBAL {name} = '{value}'{more}"
            return f"set {name} to {value} in the server's parameters, and reconnect the applications"

        if settings["log_bin"] != "ON" or settings["server_id"] == "0":
            remedy = "put log_bin = binlog and server_id = 1 under [mysqld] in my.cnf, and restart the server"
            yield _finding(
                "the binlog is off, or the server has no server_id", _TURN_ON.get(hosting, remedy), Severity.UNSAFE
            )
        if (logged := settings["binlog_format"]) != "ROW":
            remedy = set_it("binlog_format", "ROW", "; put it in my.cnf too, and reconnect the applications")
            yield _finding(f"binlog_format is {logged}", remedy)
        if (image := settings["binlog_row_image"]) not in ("FULL", "FULL_NODUP"):
            cause = f"binlog_row_image is {image}, so each row that is logged in part must be read from its table"
            yield _finding(cause, set_it("binlog_row_image", "FULL"), Severity.NOTE)

    def _tables(self, patterns: Patterns) -> Iterator[Finding]:
        with self._connection.faults():
            names = catalog.list_tables(self._connection.link)
        for glob in patterns.unused(names):
            remedy = f"correct it in source.tables, or GRANT SELECT on those tables TO {self._connection.account()}"
            yield _finding(f'the pattern "{glob}" matches no table that this user can see', remedy, Severity.IDLE)
        for name in (name for name in names if name in patterns):
            try:
                if table := self._readable(name):
                    self.tables.append(table)
            except NotCarried as error:
                yield _finding(f"{name} will be held: {error.cause}", error.remedy, Severity.IDLE)
            except Refused as error:
                yield _finding(f"{name}: {error.cause}", error.remedy)
            except TailraceError as error:
                yield _finding(f"{name}: {error.cause}", error.remedy, Severity.NOTE)
        for target, settings in self._pipeline.targets.items() if self.tables else ():
            for glob in Patterns(settings.tables).unused(table.name for table in self.tables):
                cause, remedy = (
                    f'the pattern "{glob}" matches no selected table',
                    f"correct it in targets.{target}.tables",
                )
                yield _finding(cause, remedy, Severity.IDLE)
        yield from self._cascades(patterns)

    def _readable(self, name: TableName) -> Table | None:
        with suppress(Missing):
            self._connection.query(f"SELECT * FROM {qualified(name)} LIMIT 0")
        return read_table(self._connection, name)

    def _cascades(self, patterns: Patterns) -> Iterator[Finding]:
        for table in self.tables:
            for parent in {key.parent for key in table.foreign_keys if key.cascades and key.parent not in patterns}:
                try:
                    found = self._readable(parent)
                except Refused as error:
                    severity = Severity.IDLE if isinstance(error, NotCarried) else Severity.PROBLEM
                    cause = f"changes to {parent} cascade into {table.name}: {error.cause}"
                    yield _finding(cause, error.remedy, severity)
                    continue
                if found and any(key.cascades for key in found.foreign_keys):
                    cause = f"each cascade that passes through {parent}, which is not selected, re-copies {table.name}"
                    yield _finding(cause, f"add {parent} to source.tables", Severity.NOTE)

    def _binlog(self, patterns: Patterns) -> Iterator[Finding]:
        connection = self._connection
        yield from (Finding(error, Severity.UNSAFE) for error in binlog_filters(connection, patterns))
        with closing(Stream(connection.address, connection.position(), lambda *_: None)) as stream:
            while not stream.receive(1):
                pass
            stream.advance()

    def start_problem(self) -> Finding | None:
        """Return what is wrong with `source.start`, which matters only to a pipeline that has yet to run."""
        with closing(self._connection):
            try:
                if self.fingerprints and self._pipeline.source.start not in ("copy", "now"):
                    find_start(self._connection, Server.of(self._connection), self._pipeline.source.start)
            except TailraceError as error:
                return Finding(error)
        return None

    def _standbys(self) -> Iterator[Finding]:
        urls = self._pipeline.source.urls
        for address in map(Address.parse, urls if len(urls) > 1 else ()):
            try:
                candidate = Candidate.at(address)
            except TailraceError as error:
                yield Finding(error, Severity.NOTE)
                continue
            self.fingerprints.add(candidate.server.fingerprint)
            if obstacle := candidate.obstacle:
                yield Finding(obstacle)


def _finding(cause: str, remedy: str, severity: Severity = Severity.PROBLEM) -> Finding:
    return Finding(TailraceError("source", cause, remedy), severity)
