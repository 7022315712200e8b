"""One poll of the source: it describes the selected tables, and keeps them, and only them, in the publications."""

import logging
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from tailrace.config.patterns import Patterns
from tailrace.errors import TailraceError
from tailrace.model.table import double_quoted
from tailrace.runtime.reports import Trouble
from tailrace_capture.sources.postgresql.catalog.definition import obstacle
from tailrace_capture.sources.postgresql.catalog.description import Description, Leaf
from tailrace_capture.sources.postgresql.catalog.reading import describe, list_tables
from tailrace_capture.sources.postgresql.client.connection import APPLICATION, Connection, Row, oid_array
from tailrace_capture.sources.postgresql.client.errors import Denied
from tailrace_capture.sources.postgresql.client.visibility import Writers, waiting_for
from tailrace_capture.sources.postgresql.setup import installation
from tailrace_capture.sources.postgresql.setup.names import Names

RETRY_SECONDS = 3.0
WRITER_SECONDS = 0.2
REPORT_SECONDS = 11.0
LONG_SECONDS = 20.0

# A session reports its counts when it goes idle, unless it did in the last second: then within ten more.
_COUNTERS_AGE = f"""
SELECT coalesce(max(CASE WHEN state IS DISTINCT FROM 'idle' THEN 11 WHEN idle < 10.5 THEN idle + 1.1 END), 0)
    + (current_setting('server_version_num')::int < 150000)::int
FROM pg_stat_activity, LATERAL (SELECT extract(epoch FROM clock_timestamp() - state_change)) since (idle)
WHERE datname = current_database() AND usesysid IS NOT NULL AND application_name NOT LIKE '{APPLICATION}%'"""
# It reports nothing while it stays in one transaction, or in one statement that commits as it goes.
_BUSY = f"""
WITH sessions AS (SELECT * FROM pg_stat_activity
    WHERE datname = current_database() AND usesysid IS NOT NULL AND application_name NOT LIKE '{APPLICATION}%')
SELECT pid, virtualxid FROM sessions JOIN pg_locks USING (pid) WHERE virtualxid = virtualtransaction
UNION ALL SELECT pid, state_change::text FROM sessions WHERE state = 'active' AND backend_type = 'client backend'"""
# A crash, a failover or a reset starts the counters again, and moves one of the two times.
_COUNTERS = """
SELECT leaf, concat_ws(' ', pg_stat_get_tuples_updated(leaf) + pg_stat_get_tuples_deleted(leaf),
    pg_stat_get_bgwriter_stat_reset_time(),
    (SELECT stats_reset FROM pg_stat_database WHERE datname = current_database()))
FROM unnest({}) leaf WHERE current_setting('track_counts')::boolean"""
_UNCOUNTED = Trouble(
    "it has no replica identity and track_counts is off, so nothing would show an update or a delete",
    "give it a primary key, or set track_counts = on",
)

log = logging.getLogger(__name__)


@dataclass
class Survey:
    covers: float  # it reflects all that had committed by this time of our monotonic clock
    installation: str = ""
    tables: dict[int, Description] = field(default_factory=dict)
    counters: dict[int, str] = field(default_factory=dict)  # of updates and deletes, where those are not published
    held: dict[int, Trouble] = field(default_factory=dict)
    waiting: dict[int, Trouble] = field(default_factory=dict)  # the stream may yet lack some of their changes
    published: set[int] = field(default_factory=set)

    @property
    def unpublished(self) -> set[int]:
        return {oid for oid, table in self.tables.items() if any(map(_is_amiss, table.leaves))}


class Surveyor:
    """It is used by one thread at a time."""

    def __init__(self, names: Names, tables: list[str]) -> None:
        self._names, self._patterns = names, Patterns(tables)
        self._failures: dict[int, tuple[float, TailraceError]] = {}  # by leaf, with when to try again
        self._writers = Writers()
        self._noted: set[int] = set()  # the entries of the publications whose writers were noted,
        self._cleared: set[int] = set()  # and of those, the ones whose writers have ended
        self._busy: dict[Row, tuple[float, float]] = {}  # when each piece of work was last absent, and first seen
        self._looked = 0.0

    def survey(self, connection: Connection, trusted: Collection[int] = ()) -> Survey:
        """The stream is known to have every change of the `trusted` entries of the publications."""
        survey = self._read(connection)
        if survey.installation and self._publish(connection, survey):
            survey = self._read(connection)
        for oid in survey.unpublished - survey.held.keys():
            errors = (self._failures[leaf][1] for leaf in survey.tables[oid].by_oid if leaf in self._failures)
            if isinstance(error := next(errors, None), Denied):
                survey.held[oid] = self._cannot_publish(connection, survey.tables[oid])
            else:
                survey.waiting[oid] = Trouble.of(error) if error else Trouble("it is being published")
        if survey.installation:
            self._await_writers(connection, survey, trusted)
        return survey

    def _read(self, connection: Connection) -> Survey:
        survey, names = Survey(time.monotonic()), self._names
        connection.query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        survey.installation = installation.fingerprint(connection, names)
        selected = [oid for oid, name in list_tables(connection).items() if name in self._patterns]
        survey.tables = describe(connection, names, selected)
        survey.held = {oid: trouble for oid, table in survey.tables.items() if (trouble := obstacle(table))}
        listed = f"JOIN pg_publication p ON p.oid = prpubid WHERE pubname IN ('{names.inserts}', '{names.changes}')"
        survey.published = {int(oid) for (oid,) in connection.query(f"SELECT prrelid FROM pg_publication_rel {listed}")}
        self._count(connection, survey)
        connection.query("COMMIT")
        return survey

    def _count(self, connection: Connection, survey: Survey) -> None:
        tables = {oid: table for oid, table in survey.tables.items() if oid not in survey.held}
        if owners := {leaf.oid: oid for oid, table in tables.items() for leaf in table.leaves if not leaf.changes}:
            self._allow_for_late_counts(connection, survey)
            counts: dict[int, set[str]] = {oid: set() for oid in owners.values()}
            for leaf, count in connection.query(_COUNTERS.format(oid_array(owners))):
                counts[owners[int(leaf)]].add(f"{leaf} {count}" if not count.startswith("0 ") else count)
            survey.counters = {oid: ", ".join(sorted(found)) for oid, found in counts.items()}
            identified = {oid for oid in counts if all(leaf.identity for leaf in tables[oid].leaves)}
            survey.held |= {oid: _UNCOUNTED for oid, found in counts.items() if not found and oid not in identified}

    def _allow_for_late_counts(self, connection: Connection, survey: Survey) -> None:
        """Take the survey to cover only the time for which every session has reported its counts."""
        now = survey.covers
        survey.covers -= float(connection.value(_COUNTERS_AGE))
        looked, self._looked = self._looked, now
        self._busy = {work: self._busy.get(work, (looked, now)) for work in connection.query(_BUSY)}
        survey.covers = min([survey.covers, *(before - REPORT_SECONDS for before, _ in self._busy.values())])
        for pid in {pid for (pid, _), (_, seen) in self._busy.items() if looked <= seen + LONG_SECONDS < now}:
            log.info("a table has no replica identity, so `wait` lasts until process %s ends its transaction", pid)

    def _publish(self, connection: Connection, survey: Survey) -> bool:
        """Correct the publications, and first where they make updates fail. Return whether anything has changed."""
        leaves = [leaf for table in survey.tables.values() for leaf in table.leaves]
        work = {leaf.oid: True for leaf in leaves if leaf.changes and not leaf.identity}
        work |= {leaf.oid: True for leaf in leaves if leaf.logged and _is_amiss(leaf)}
        work |= dict.fromkeys(survey.published - {leaf.oid for leaf in leaves}, False)
        self._failures = {oid: failure for oid, failure in self._failures.items() if oid in work}
        changed = False
        for oid, wanted in work.items():
            if oid in self._failures and self._failures[oid][0] > time.monotonic():
                continue
            try:
                connection.query(f"SELECT {self._names.schema}.publish({oid}::oid, {wanted})")
                changed = True
            except TailraceError as error:
                connection.open()  # which fails if the fault is the server's, and not this table's
                self._failures[oid] = time.monotonic() + RETRY_SECONDS, error
        return changed

    def _await_writers(self, connection: Connection, survey: Survey, trusted: Collection[int]) -> None:
        """A transaction that was open when its table was published arrives without its earlier rows."""
        entries = {
            entry: (oid, leaf.oid)
            for oid, table in survey.tables.items()
            for leaf in table.leaves
            for entry in (leaf.inserts, leaf.changes)
            if entry and entry not in trusted
        }
        self._noted &= entries.keys()
        self._cleared &= entries.keys()
        if new := entries.keys() - self._noted:
            self._writers.note(connection, {entries[entry][1] for entry in new})
            self._noted |= new
        doubtful = {entry: entries[entry] for entry in self._noted - self._cleared}
        remaining = self._writers.await_end(connection, {leaf for _, leaf in doubtful.values()}, WRITER_SECONDS)
        survey.waiting |= {
            oid: Trouble.of(waiting_for(remaining[leaf])) for oid, leaf in doubtful.values() if leaf in remaining
        }
        if cleared := {entry for entry, (_, leaf) in doubtful.items() if leaf not in remaining}:
            connection.query(f"SELECT {self._names.schema}.invalidate()")
            self._cleared |= cleared

    def _cannot_publish(self, connection: Connection, table: Description) -> Trouble:
        name, names = double_quoted(*table.name), self._names
        [(user, readable, definer, owner)] = connection.query(
            f"SELECT quote_ident(session_user), has_table_privilege({table.oid}::oid, 'SELECT'), nspowner::regrole,"
            f" (SELECT relowner::regrole FROM pg_class WHERE oid = {table.oid})"
            f" FROM pg_namespace WHERE nspname = '{names.schema}'"
        )
        if readable != "t":
            remedy = (
                f"GRANT USAGE ON SCHEMA {double_quoted(table.name.schema)} TO {user}; GRANT SELECT ON {name} TO {user};"
            )
            return Trouble("capture's user may not read it", remedy)
        remedy = f"GRANT {owner} TO {definer}; or have a superuser run the script of: tailrace check FILE --script"
        return Trouble(f"only its owner can publish it, and the pipeline's functions run as {definer}", remedy)


def _is_amiss(leaf: Leaf) -> bool:
    return not leaf.inserts or bool(leaf.changes) != bool(leaf.identity)
