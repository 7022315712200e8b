"""Takes the stream's transactions to the publisher, in commit order."""

import json

from tailrace.model.table import TableName
from tailrace.wire.envelope import Origin
from tailrace_capture.copying.copier import Copier
from tailrace_capture.kernel.events import Events
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.sources.postgresql.catalog.description import parse_descriptions
from tailrace_capture.sources.postgresql.catalog.follower import Follower
from tailrace_capture.sources.postgresql.catalog.known import KnownTables
from tailrace_capture.sources.postgresql.catalog.polls import Polls
from tailrace_capture.sources.postgresql.client.connection import Connection
from tailrace_capture.sources.postgresql.client.visibility import Visibility
from tailrace_capture.sources.postgresql.kernel import signals
from tailrace_capture.sources.postgresql.kernel.rows import Binding
from tailrace_capture.sources.postgresql.progress import Published, WalProgress
from tailrace_capture.sources.postgresql.setup.names import Names
from tailrace_capture.sources.postgresql.wal.bindings import (
    binding_of,
    description_for,
    fits,
    may_be_renumbered,
    names_of,
)
from tailrace_capture.sources.postgresql.wal.stream import Stream
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker


class WalReader:
    def __init__(
        self,
        stream: Stream,
        tables: TableTracker,
        publisher: Publisher,
        *,
        progress: WalProgress,
        connection: Connection,
        names: Names,
        known: KnownTables,
        follower: Follower,
        polls: Polls,
        copier: Copier,
        visibility: Visibility,
        hides: bool,
    ) -> None:
        self._stream, self._decoder, self._tables, self._publisher = stream, stream.decoder, tables, publisher
        self._progress, self._connection, self._names, self._visibility = progress, connection, names, visibility
        self._known, self._follower, self._polls, self._copier = known, follower, polls, copier
        self._relations: dict[int, signals.Relation] = {}
        self._hides = hides  # some rule does, so rows must not be read under a name that they no longer have
        self._unchecked: set[int] = set()  # the relations that the stream has described since their last row
        self._revision = known.revision
        self._held = Events()  # of the open transaction
        self._spans = False  # the open transaction has had a mark
        if progress.last.changes:
            publisher.begin_split(has_begun=True)

    def read(self) -> bool:
        """Process what has arrived, up to the end of a transaction. Return False if more may have arrived.

        After a restart inside a transaction, wait for the rest of it. Otherwise a copy could begin in its middle, and
        writers would commit at that notice.
        """
        while True:
            signal = self._stream.advance()
            if not self._decoder.in_transaction:
                self._publish(self._held)
                self._held, self._spans = Events(), False
            self._take_committed()
            if signal:
                self._handle(signal)
            if not (self._decoder.in_transaction or self._publisher.is_split):
                return signal is None
            if signal is None:
                self._stream.receive(1)

    def refresh(self) -> None:
        if self._tables.refresh() or self._revision != self._known.revision:
            self._revision = self._known.revision
            self._decoder.forget()

    def _take_committed(self) -> None:
        decoder, progress = self._decoder, self._progress
        self._publish(decoder.take_committed())
        progress.position = self._stream.position
        if xids := decoder.take_xids():
            self._visibility.add(progress.position, xids)
            progress.last = Published(decoder.committed_lsn, decoder.committed_time, decoder.committed_end)
            progress.commit_time = decoder.committed_time
            self._publisher.end_split()

    def _publish(self, events: Events) -> None:
        if self._hides and self._connection.server.version < 15 and len(events):
            self._check_schemas(events)
        self._copier.publish(events)

    def _handle(self, signal: signals.Signal) -> None:
        match signal:
            case signals.Spill():
                self._spill()
            case signals.Relation(oid):
                if oid in self._relations:  # the server sends it again after any change to the table's catalog rows
                    self._polls.hurry()
                self._relations[oid] = signal
                self._unchecked.add(oid)
            case signals.Committed():
                pass
            case _:
                with self._publisher.caused_by(Origin.decode(self._decoder.source())):
                    self._follow(signal)
                self.refresh()

    def _follow(self, signal: signals.Signal) -> None:
        match signal:
            case signals.Unbound(oid):
                self._decoder.bind(oid, self._binding(oid))
            case signals.Misfit(oid, null_at) if tracked := self._known.holder(oid):
                self._prepare(tracked, repeatable=True)
                if null_at is None:
                    self._tables.undefine(tracked, "its rows do not fit its definition")
                else:
                    self._follower.allow_null(tracked, null_at)
            case signals.Truncate(oids):
                self._truncate(set(oids))
            case signals.Message(content):
                self._record(content)

    def _spill(self) -> None:
        """Publish part of a transaction that is too big for one mark.

        After a crash its unfinished marks are abandoned, and it is read again. Once a notice has split it, the
        checkpoint says instead how many of its changes to skip.
        """
        decoder, publisher = self._decoder, self._publisher
        self._held.extend(decoder.take_open())
        if not len(self._held):
            return
        if not (self._spans or publisher.is_split):
            publisher.publish()
        self._publish(self._held)
        if publisher.is_split:
            self._progress.last = Published(decoder.begun_lsn, decoder.begun_time, changes=decoder.changes)
        if publisher.full:
            publisher.publish(provisional=not publisher.is_split)
        self._held, self._spans = Events(), True

    def _prepare(self, tracked: Tracked, *, repeatable: bool = False) -> None:
        """Publish the table's rows so far, before it changes. Those of other tables wait, and stay together.

        A change that a row reveals is `repeatable`: if the transaction is read again, the row fits. So unless some of
        the transaction has to come before it, the change is published first, and the transaction stays whole.
        """
        self._held.extend(self._decoder.take_open())
        earlier = self._held.remove({tracked.id})
        if self._spans or len(earlier) or not repeatable:
            self._publisher.begin_split(has_begun=self._spans)
        self._publish(earlier)
        self._polls.note(self._known[tracked].description.oid)

    def _binding(self, oid: int) -> Binding | None:
        if self._hides and oid in self._unchecked and (tracked := self._known.holder(oid)):
            self._check_names(tracked, self._relations[oid])
            self.refresh()
        self._unchecked.discard(oid)
        if not (tracked := self._known.holder(oid)):
            return None
        relation, description = self._relations.get(oid), self._known[tracked].description
        if not (relation and fits(description, relation)):
            self._prepare(tracked, repeatable=True)
            if found := relation and description_for(self._connection, self._names, description.oid, relation):
                self._follower.follow(tracked, found)
            else:
                self._tables.undefine(tracked, "its definition changed, and has changed again since")
            self.refresh()
        if not (tracked.defined and relation):
            return None
        return binding_of(self._tables, tracked, self._known[tracked].description, relation)

    def _check_names(self, tracked: Tracked, relation: signals.Relation) -> None:
        """Rules go by names, and a poll would find an unrecorded rename only after the rows that follow it."""
        description, name = self._known[tracked].description, TableName(*relation.name)
        xid = self._xid()
        if description.partitioned:  # the relation is a partition, so only the catalog can tell
            if names_of(self._connection, [description.oid], xid) != {description.oid: tracked.name}:
                self._prepare(tracked)
                self._tables.undefine(tracked, "it may have been renamed")
        elif name != tracked.name:
            self._prepare(tracked)
            if name in self._tables.by_name:
                self._tables.undefine(tracked, "it has taken the name of another table")
            else:
                self._follower.rename({tracked: name})
        guarded = self._known.holder(relation.oid) and self._tables.ruling(tracked).lineage
        if guarded and may_be_renumbered(self._connection, self._names, description, xid):
            self._prepare(tracked)
            self._tables.undefine(tracked, "columns may have been both dropped and added")

    def _check_schemas(self, events: Events) -> None:
        """Withhold the rows of tables whose schema has been renamed, of which the stream says nothing before 15."""
        tables = filter(None, map(self._tables.by_id.get, events.tables()))
        by_oid = {self._known[tracked].description.oid: tracked for tracked in tables if tracked in self._known}
        names = names_of(self._connection, by_oid, self._xid()) if by_oid else {}
        for oid, tracked in by_oid.items():
            if names is None or names.get(oid, tracked.name).schema != tracked.name.schema:
                events.remove({tracked.id})
                self._publisher.begin_split(has_begun=self._spans)
                if tracked.defined:
                    self._tables.undefine(tracked, "its schema may have been renamed")
                    self.refresh()

    def _xid(self) -> int:
        return int(Origin.decode(self._decoder.source()).transaction)

    def _truncate(self, oids: set[int]) -> None:
        for tracked in sorted(set(filter(None, map(self._known.holder, oids))), key=lambda tracked: tracked.id):
            self._prepare(tracked)
            if self._known[tracked].description.by_oid.keys() <= oids:
                self._tables.truncate(tracked)
            else:
                self._tables.interrupt(tracked, "one of its partitions was truncated")

    def _record(self, content: bytes) -> None:
        """Follow what an event trigger has recorded. What is new is left to a poll."""
        record, known = json.loads(content), self._known
        self._polls.hurry()
        for oid in record["dropped"] or ():
            self._polls.note(oid)
            if tracked := known.by_oid.get(oid):
                self._prepare(tracked)
                self._follower.drop(tracked)
            elif tracked := known.holder(oid):
                self._prepare(tracked)
                self._tables.undefine(tracked, "one of its partitions was dropped")
        for oid, description in parse_descriptions(record["found"]).items():
            self._polls.note(oid)
            if not (tracked := known.by_oid.get(oid)) or description == known[tracked].description:
                continue
            self._prepare(tracked)
            if tracked.defined:
                self._follower.follow(tracked, description, exact=True, created=record["created"] or ())
            if description.name not in self._tables.by_name:
                self._follower.rename({tracked: description.name})
