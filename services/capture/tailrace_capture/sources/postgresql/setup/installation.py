"""Finds, creates and removes the objects of `objects.py`."""

import logging
from typing import NamedTuple

from tailrace.errors import TailraceError
from tailrace.wire.versioned_json import check_format
from tailrace_capture.sources.postgresql.client.connection import Connection
from tailrace_capture.sources.postgresql.client.errors import RUN_THE_SCRIPT, Denied
from tailrace_capture.sources.postgresql.setup import objects
from tailrace_capture.sources.postgresql.setup.names import Names

log = logging.getLogger(__name__)


class Installation(NamedTuple):
    fingerprint: str
    secret: str
    has_triggers: bool


def fingerprint(connection: Connection, names: Names) -> str:
    """Return a text that changes whenever the publications may have had a gap, or "" if any object is lacking.

    A superuser must not call functions that another role may have put there.
    """
    found = connection.query(f"""
        SELECT concat_ws(' ', i.oid, i.xmin, c.oid, c.xmin, v.relfilenode)
        FROM pg_publication i, pg_publication c, pg_class v JOIN pg_namespace n ON n.oid = v.relnamespace
        WHERE (i.pubname, i.pubinsert, i.pubupdate, i.pubdelete, i.pubtruncate, i.pubviaroot)
                = ('{names.inserts}', true, false, false, true, false)
            AND (c.pubname, c.pubinsert, c.pubupdate, c.pubdelete, c.pubtruncate, c.pubviaroot)
                = ('{names.changes}', false, true, true, false, false)
            AND (n.nspname, v.relname, v.relispopulated) = ('{names.schema}', 'installation', true)
            AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(v.oid, 'SELECT')
            AND (current_setting('is_superuser') = 'off' OR (SELECT rolsuper FROM pg_roles WHERE oid = n.nspowner))""")
    return found[0][0] if found else ""


def find(connection: Connection, names: Names) -> Installation | None:
    if not (found := fingerprint(connection, names)):
        return None
    triggers = (
        "SELECT count(*) FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid"
        f" WHERE evtenabled = 'A' AND pronamespace = '{names.schema}'::regnamespace"
    )
    [(format, secret, count)] = connection.query(
        f"SELECT format, secret, ({triggers}) FROM {names.schema}.installation"
    )
    check_format(int(format), objects.FORMAT, f"schema {names.schema}")
    return Installation(found, secret, count == "3")


def install(connection: Connection, names: Names) -> Installation:
    try:
        connection.query(objects.creation(names, connection.value("SELECT session_user"), connection.server.version))
    except Denied as error:
        raise TailraceError("source", f"this user cannot set up the pipeline: {error.cause}", RUN_THE_SCRIPT) from None
    log.info("created the publications %s and %s, and the schema %s", names.inserts, names.changes, names.schema)
    installation = find(connection, names)
    assert installation
    return installation


def remove(connection: Connection, names: Names) -> None:
    connection.query(f"SELECT {names.schema}.remove()" if fingerprint(connection, names) else objects.removal(names))
