"""Finds where to read: where the checkpoint left off if the slot's stream goes on from there, or else in a new slot."""

import logging
from contextlib import closing
from dataclasses import dataclass

from tailrace.config.pipeline import Pipeline
from tailrace.errors import TailraceError
from tailrace.model.position import WAL, LogPosition
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.catalog.survey import Surveyor
from tailrace_capture.sources.postgresql.client.connection import Connection, lsn, oid_array
from tailrace_capture.sources.postgresql.progress import Published, WalProgress
from tailrace_capture.sources.postgresql.setup import installation, slot
from tailrace_capture.sources.postgresql.setup.installation import Installation
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.wal.stream import Stream
from tailrace_capture.state.checkpoint import new_pipeline_id
from tailrace_capture.state.startup import Startup

_CHANGED_SINCE = """
SELECT c.oid FROM pg_class c, pg_replication_slots s WHERE c.oid = ANY ({oids}) AND slot_name = '{slot}' AND EXISTS (
    SELECT FROM (SELECT c.xmin UNION ALL SELECT xmin FROM pg_attribute WHERE attrelid = c.oid
        UNION ALL SELECT xmin FROM pg_publication_rel WHERE prrelid = c.oid) written (xid)
    WHERE age(xid) BETWEEN 0 AND age(catalog_xmin))"""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Opening:
    progress: WalProgress
    installation: Installation
    gap: str = ""  # why changes may have been missed since the checkpoint
    kept: tuple[tuple[Description, str], ...] = ()  # the tables that `source.start` spares a copy, and their counters


def resume(connection: Connection, pipeline: Pipeline, startup: Startup) -> Opening:
    names, old = Names.of(pipeline.name), startup.found.progress if startup.found else None
    assert old is None or isinstance(old, WalProgress)
    found = slot.seize(connection, names, old.pipeline if old else startup.identity.pipeline)
    installed = installation.find(connection, names) or installation.install(connection, names)
    if not (old and startup.resumed):
        return _begin(connection, pipeline, installed, "copy" if startup.loss else pipeline.source.start)
    confirmed = found and found.confirmed
    if gap := _gap(connection, names, old, installed, confirmed):
        log.warning("%s: every table will be copied again", gap)
        old.position = slot.create(connection, names)
        old.installation, old.last = installed.fingerprint, Published(end=old.position.offset)
    else:  # past the last transaction, only the confirmed position is known to be in this server's history
        assert confirmed
        old.position = LogPosition(WAL, max(confirmed.offset, old.last.end or old.last.lsn))
    old.server = connection.server.identity
    return Opening(old, installed, gap)


def _gap(
    connection: Connection, names: Names, old: WalProgress, installed: Installation, confirmed: LogPosition | None
) -> str:
    """The server would not say: it starts a stream at the confirmed position if that is later, and on any timeline."""
    if old.server.rpartition(":")[0] != connection.server.fingerprint:
        return "the source is another server now"
    if confirmed is None:
        return f"the replication slot {names.slot} is gone, or the server has invalidated it"
    if old.installation != installed.fingerprint:
        return "the pipeline's publications were altered, or made anew"
    if not old.position.reached(confirmed):
        return f"the replication slot {names.slot} has moved past changes that capture had not published"
    if not (0 < old.last.end <= confirmed.offset or _has_transaction(connection, names, old, installed)):
        return "the source lacks the last transaction that capture published, as after a failover or a restore"
    return ""


def _has_transaction(connection: Connection, names: Names, old: WalProgress, installed: Installation) -> bool:
    if not 0 < old.last.lsn < connection.fence().offset:
        return False
    with closing(Stream(connection, names, old.pipeline, old.last.lsn, installed.secret)) as stream:
        return stream.first_transaction() == old.last[:2]


def _begin(connection: Connection, pipeline: Pipeline, installed: Installation, start: str) -> Opening:
    """Begin the pipeline. A table keeps its rows only if it has been published, and unchanged, since the start."""
    names, kept = Names.of(pipeline.name), []
    surveyor, position = Surveyor(names, pipeline.source.tables), start_position(connection, names, start)
    before = None if start == "copy" else surveyor.survey(connection)
    position = position or slot.create(connection, names)
    if before:
        after = surveyor.survey(connection)
        changed = set() if start == "now" else _changed_since_slot(connection, names, list(after.tables.values()))
        for oid, table in after.tables.items():
            if table == before.tables.get(oid) and oid not in changed | after.held.keys() | after.unpublished:
                kept.append((table, before.counters.get(oid, "")))
    progress = WalProgress(new_pipeline_id(), connection.server.identity, position, installation=installed.fingerprint)
    progress.last = Published(end=position.offset)
    return Opening(progress, installed, kept=tuple(kept))


def start_position(connection: Connection, names: Names, start: str) -> LogPosition | None:
    """Return the position that `source.start` names, or None if it asks for a new slot."""
    if start in ("copy", "now"):
        return None
    position, found = LogPosition.parse(start), slot.find(connection, names)
    if not position or position.file != WAL:
        cause = "for PostgreSQL it is copy, now, or an LSN such as 16/B374D848"
    elif not (found and found.confirmed):
        cause = f"only a slot keeps the log from there, and the source has none named {names.slot}"
    elif not position.reached(found.confirmed):
        cause = f"the slot {names.slot} has only what comes after {found.confirmed}"
    elif not lsn(connection.value("SELECT pg_current_wal_insert_lsn()")).reached(position):
        cause = "the source's log has not come that far"
    else:
        return position
    raise TailraceError("source", f"source.start: {cause}", "correct it, or remove it to copy the tables")


def _changed_since_slot(connection: Connection, names: Names, tables: list[Description]) -> set[int]:
    relations = {oid: table.oid for table in tables for oid in (table.oid, *table.by_oid)}
    found = connection.query(_CHANGED_SINCE.format(oids=oid_array(relations), slot=names.slot))
    return {relations[int(oid)] for (oid,) in found}
