"""Matches the stream's Relation messages to the tracked tables' definitions."""

import time
from collections.abc import Iterable

from tailrace.model.table import TableName
from tailrace_capture.sources.postgresql.catalog.description import Description
from tailrace_capture.sources.postgresql.catalog.queries import TABLES
from tailrace_capture.sources.postgresql.catalog.reading import describe
from tailrace_capture.sources.postgresql.client.connection import Connection, oid_array
from tailrace_capture.sources.postgresql.client.visibility import Seen
from tailrace_capture.sources.postgresql.kernel.rows import Binding
from tailrace_capture.sources.postgresql.kernel.signals import Field, Relation
from tailrace_capture.sources.postgresql.setup import installation
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

ATTEMPTS = 3
VISIBLE_SECONDS = 5.0


def fits(description: Description, relation: Relation) -> bool:
    if (leaf := description.by_oid.get(relation.oid)) is None:
        return False
    sent = description.sent_by(leaf)
    if tuple(Field(column.name, column.type, column.modifier) for column in sent) != relation.fields:
        return False
    return not leaf.identity or relation.identity == {column.name for column in sent if column.number in leaf.identity}


def description_for(connection: Connection, names: Names, oid: int, relation: Relation) -> Description | None:
    """Return the table's present description, if the relation fits it. A commit is streamed just before it is seen."""
    for attempt in range(ATTEMPTS):
        time.sleep(0.02 * attempt)
        if (found := describe(connection, names, [oid]).get(oid)) and fits(found, relation):
            return found
    return None


def may_be_renumbered(connection: Connection, names: Names, description: Description, xid: int) -> bool:
    """Whether other columns may have the described names in that transaction, which takes a drop and an addition.

    Of a table that is gone, only the event triggers can have told.
    """
    if not _becomes_visible(connection, xid):
        return True
    if found := describe(connection, names, [description.oid]).get(description.oid):
        return found.width > description.width and not description.by_number.keys() <= found.by_number.keys()
    installed = installation.find(connection, names)
    return not (installed and installed.has_triggers)


def names_of(connection: Connection, oids: Iterable[int], xid: int) -> dict[int, TableName] | None:
    """Return the names of those tables that exist at some time after that transaction, or None if it stays unseen."""
    if not _becomes_visible(connection, xid):
        return None
    found = connection.query(f"{TABLES} AND c.oid = ANY ({oid_array(oids)})")
    return {int(oid): TableName(schema, name) for oid, schema, name in found}


def _becomes_visible(connection: Connection, xid: int) -> bool:
    deadline = time.monotonic() + VISIBLE_SECONDS
    while not Seen.now(connection).shows(xid):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def binding_of(tables: TableTracker, tracked: Tracked, description: Description, relation: Relation) -> Binding:
    table = tables.ruling(tracked).raw
    places = {
        column.name: table.positions[column.number] for column in description.sent_by(description.by_oid[relation.oid])
    }
    required = {place for place, column in enumerate(table.columns) if not column.nullable}
    identity = {places[name] for name in relation.identity}
    return Binding(tables.codecs[tracked.id], list(places.values()), identity, required)
