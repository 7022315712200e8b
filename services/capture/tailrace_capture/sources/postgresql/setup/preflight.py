"""Finds what would stop capture, without changing anything."""

from collections.abc import Iterator
from contextlib import closing

from tailrace.config.patterns import SYSTEM_SCHEMAS, Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace.findings import Finding, Severity
from tailrace.model.table import Table, TableName, double_quoted
from tailrace.net.urls import Address
from tailrace_capture.rules.rule_check import RuleCheck
from tailrace_capture.source import Checked
from tailrace_capture.sources.postgresql.catalog.definition import identity_remedy, obstacle, table_of
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.catalog.reading import describe, dialect_of, list_tables
from tailrace_capture.sources.postgresql.client.connection import Connection, oid_array
from tailrace_capture.sources.postgresql.client.errors import RUN_THE_SCRIPT
from tailrace_capture.sources.postgresql.client.servers import answering, primary
from tailrace_capture.sources.postgresql.setup import installation, slot
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.setup.resume import start_position
from tailrace_capture.sources.postgresql.setup.script import script

_USER = """
SELECT rolsuper, has_database_privilege(current_database(), 'CREATE'), rolsuper OR rolreplication OR EXISTS (
    SELECT FROM pg_roles WHERE rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))
FROM pg_roles WHERE rolname = current_user"""
_ACCESS = """
SELECT oid, has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(oid, 'SELECT'),
    row_security_active(oid), pg_has_role(relowner, 'USAGE')
FROM pg_class WHERE oid = ANY ({})"""
_SETTINGS = (
    "SELECT name, setting FROM pg_settings UNION ALL SELECT 'slots', count(*)::text FROM pg_replication_slots"
    " UNION ALL SELECT 'standbys', count(*)::text FROM pg_replication_slots WHERE slot_type = 'physical'"
)


def check(pipeline: Pipeline, *, first: bool) -> Checked:
    try:
        with closing(primary(pipeline)) as connection:
            return _Check(pipeline, connection).run(first=first)
    except TailraceError as error:
        return Checked([Finding(error)], [], {})


class _Check:
    def __init__(self, pipeline: Pipeline, connection: Connection) -> None:
        self._pipeline, self._connection, self._names = pipeline, connection, Names.of(pipeline.name)
        self._patterns, self._listed = Patterns(pipeline.source.tables), list_tables(connection)
        selected = [oid for oid, name in self._listed.items() if name in self._patterns]
        self._selected = sorted(describe(connection, self._names, selected).values(), key=lambda table: table.name)
        self._installed = installation.find(connection, self._names)
        self._settings: dict[str, str] = dict(connection.query(_SETTINGS))
        self._superuser, self._may_create, self._may_replicate = (each == "t" for each in connection.query(_USER)[0])

    def run(self, *, first: bool) -> Checked:
        connection, server = self._connection, self._connection.server
        tables = [table_of(each, server.database) for each in self._selected if not obstacle(each)]
        rules, privileges = RuleCheck(self._pipeline, tables, dialect_of(connection)), list(self._privileges())
        findings = [*self._server(), *privileges, *self._patterns_of(tables), *self._tables(), *rules.findings()]
        findings += [*self._standbys(), *(self._start() if first else ())]
        complete = bool(self._installed and self._installed.has_triggers)
        text = script(connection, self._names, self._selected, installed=complete if first else bool(self._installed))
        return Checked(findings, tables, rules.shaped, {server.fingerprint}, text, needs_script=bool(privileges))

    def _server(self) -> Iterator[Finding]:
        settings = self._settings
        if settings["wal_level"] != "logical":
            remedy = (
                "ALTER SYSTEM SET wal_level = logical; and restart the server. On RDS set rds.logical_replication = 1,"
                " and on Cloud SQL cloudsql.logical_decoding = on"
            )
            yield _finding(f"wal_level is {settings['wal_level']}", remedy, Severity.UNSAFE)
        if not slot.find(self._connection, self._names) and int(settings["slots"]) >= int(
            settings["max_replication_slots"]
        ):
            yield _finding("all replication slots are taken", "raise max_replication_slots, and restart the server")
        if settings["max_wal_senders"] == "0":
            yield _finding("max_wal_senders is 0", "raise it, and restart the server")
        if settings["max_slot_wal_keep_size"] == "-1":
            cause = (
                "max_slot_wal_keep_size sets no limit, so the log can fill the source's disk while capture is stopped"
            )
            remedy = "set it to what the disk can spare; past that, the tables are copied again"
            yield _finding(cause, remedy, Severity.NOTE)

    def _privileges(self) -> Iterator[Finding]:
        names = {table.oid: table.name for table in self._selected}
        access = [(names[int(oid)], *rest) for oid, *rest in self._connection.query(_ACCESS.format(oid_array(names)))]
        lacks = {
            "cannot read": [name for name, readable, _, _ in access if readable != "t"],
            "sees only what row security shows of": [name for name, _, secured, _ in access if secured == "t"],
            "cannot publish": [name for name, *_, owned in access if owned != "t" and not self._installed],
        }
        if not self._may_replicate:
            yield _finding("this user lacks REPLICATION", RUN_THE_SCRIPT)
        if not (self._installed or self._may_create):
            yield _finding("this user cannot create the pipeline's publications", RUN_THE_SCRIPT)
        for what, tables in lacks.items():
            if tables:
                yield _finding(f"this user {what} {_some(tables)}", RUN_THE_SCRIPT)
        if not (self._installed.has_triggers if self._installed else self._superuser):
            cause = (
                "the pipeline has no event triggers, so it finds schema changes a moment late, and a table's updates"
                " fail for that moment if its primary key is dropped"
            )
            yield _finding(cause, f"before the first run, {RUN_THE_SCRIPT}", Severity.NOTE)

    def _patterns_of(self, tables: list[Table]) -> Iterator[Finding]:
        for glob in self._patterns.unused(self._listed.values()):
            cause = f'the pattern "{glob}" matches no table of the database {self._connection.server.database}'
            yield _finding(cause, "correct it in source.tables; it is schema.table, as in public.*", Severity.IDLE)
        unread = {name.schema for name in self._listed.values() if self._patterns.match(name)} & SYSTEM_SCHEMAS
        for schema in sorted(unread):
            yield _finding(f"a schema named {schema} is never read", "rename it, or exclude it in source.tables")
        for target, settings in self._pipeline.targets.items() if tables else ():
            for glob in Patterns(settings.tables).unused(table.name for table in tables):
                remedy = f"correct it in targets.{target}.tables"
                yield _finding(f'the pattern "{glob}" matches no selected table', remedy, Severity.IDLE)

    def _tables(self) -> Iterator[Finding]:
        for table in self._selected:
            if trouble := obstacle(table):
                yield _finding(f"{table.name} will be held: {trouble.cause}", trouble.remedy, Severity.IDLE)
            else:
                yield from _notes(table)

    def _standbys(self) -> Iterator[Finding]:
        urls, server = self._pipeline.source.urls, self._connection.server
        if len(urls) == 1 and self._settings["standbys"] == "0":
            return
        if server.version < 17:
            cause = "before PostgreSQL 17 a standby cannot keep the slot, so a failover copies every table again"
            yield _finding(cause, "upgrade to 17 or later", Severity.NOTE)
        elif not self._settings["synchronized_standby_slots"]:
            cause = "capture can read ahead of the standbys, and after a failover to one it must then copy every table"
            yield _finding(cause, "name their slots in synchronized_standby_slots", Severity.NOTE)
        others = answering(self._pipeline)
        for place, address in enumerate(map(Address.parse, urls)):
            if place not in others:
                yield _finding(f"{address} does not answer", "check its URL, and that it is up", Severity.NOTE)
            elif others[place].fingerprint != server.fingerprint:
                yield _finding(f"{address} is no standby of the source", "remove it from source.url")
            elif others[place].is_standby and server.version >= 17 and not self._keeps_slot(address):
                remedy = (
                    "set sync_replication_slots and hot_standby_feedback there, and a dbname in its primary_conninfo"
                )
                yield _finding(f"the standby {address} does not have the slot", remedy, Severity.NOTE)

    def _keeps_slot(self, address: Address) -> bool:
        """Whether the standby has the slot, or will once there is one."""
        kept = f"slot_name = '{self._names.slot}' AND synced AND NOT temporary"
        has = f"EXISTS (SELECT FROM pg_replication_slots WHERE {kept})"
        sql = has if slot.find(self._connection, self._names) else "current_setting('sync_replication_slots')::boolean"
        with closing(Connection(address)) as standby:
            return bool(standby.value(f"SELECT {sql}") == "t")

    def _start(self) -> Iterator[Finding]:
        try:
            start_position(self._connection, self._names, self._pipeline.source.start)
        except TailraceError as error:
            yield Finding(error)


def _notes(table: Description) -> Iterator[Finding]:
    if not all(leaf.identity for leaf in table.leaves):
        cause = f"{table.name} has no replica identity, so each update or delete of it costs a new copy"
        yield _finding(cause, identity_remedy(table), Severity.NOTE)
    if unsent := [double_quoted(column.name) for column in table.columns if not column.sent]:
        cause = f"the log lacks the generated column {unsent[0]} of {table.name}, so each changed row is read back"
        yield _finding(cause, "on PostgreSQL 18, make it STORED", Severity.NOTE)


def _some(names: list[TableName]) -> str:
    return f"{min(names)}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")


def _finding(cause: str, remedy: str, severity: Severity = Severity.PROBLEM) -> Finding:
    return Finding(TailraceError("source", cause, remedy), severity)
