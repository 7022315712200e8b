"""The pipeline's replication slot."""

import logging
from typing import NamedTuple

from tailrace.errors import TailraceError, Unavailable
from tailrace.model.position import LogPosition
from tailrace.runtime.reports import RetainedLog
from tailrace_capture.copying.reader import TooSlow
from tailrace_capture.sources.postgresql.client.connection import APPLICATION, Connection, lsn
from tailrace_capture.sources.postgresql.setup.names import Names

CREATE_SECONDS = 120

log = logging.getLogger(__name__)


class Slot(NamedTuple):
    confirmed: LogPosition | None  # None if it is of no use, as when the server has invalidated it
    retained: RetainedLog
    reader: int  # the process that has it, or 0
    reader_name: str


def reader_name(pipeline_id: str) -> str:
    return f"{APPLICATION} {pipeline_id}"


def find(connection: Connection, names: Names) -> Slot | None:
    found = connection.query(f"""
        SELECT database = current_database(), CASE WHEN plugin = 'pgoutput' AND wal_status <> 'lost' AND NOT two_phase
                AND NOT temporary AND to_json(s) ->> 'invalidation_reason' IS NULL THEN confirmed_flush_lsn END,
            pg_current_wal_lsn() - restart_lsn, safe_wal_size, active_pid,
            (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid)
        FROM pg_replication_slots s WHERE slot_name = '{names.slot}'""")
    if not found:
        return None
    [(ours, confirmed, retained, left, reader, name)] = found
    if ours != "t":
        cause = f"the server has a replication slot named {names.slot} already, which is not for this database"
        raise TailraceError("source", cause, "give the pipeline another name")
    kept = RetainedLog(max(0, int(retained or 0)), left and max(0, int(left)))
    return Slot(confirmed and lsn(confirmed), kept, int(reader or 0), name or "")


def seize(connection: Connection, names: Names, pipeline_id: str) -> Slot | None:
    """Return the slot, once no earlier process of this pipeline has it."""
    slot = find(connection, names)
    if slot and slot.reader_name == reader_name(pipeline_id):
        connection.query(f"SELECT pg_terminate_backend({slot.reader}, 5000)")
        slot = find(connection, names)
    if slot and slot.reader:
        cause = f"the replication slot {names.slot} is in use by the server's process {slot.reader}"
        raise Unavailable("source", cause, "if another pipeline of this name reads this database, rename one of them")
    return slot


def drop(connection: Connection, names: Names) -> None:
    connection.query(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
        f" WHERE slot_name = '{names.slot}' AND database = current_database()"
    )


def create(connection: Connection, names: Names) -> LogPosition:
    """Make the slot anew, and return where its stream begins. Where it can, it is one that standbys may keep too."""
    drop(connection, names)
    log.info("creating the replication slot %s, which waits for the transactions that are open", names.slot)
    failover = ", failover => true" if connection.server.version >= 17 else ""
    sql = f"SELECT lsn FROM pg_create_logical_replication_slot('{names.slot}', 'pgoutput'{failover})"
    limits = f"SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = '{CREATE_SECONDS}s'"
    try:
        return lsn(connection.query(f"{limits}; {sql}", patience=CREATE_SECONDS + 10)[0][0])
    except TooSlow:
        cause = "a replication slot cannot be made until the transactions that are open have ended"
        raise Unavailable("source", cause, "end the oldest in pg_stat_activity and pg_prepared_xacts") from None
