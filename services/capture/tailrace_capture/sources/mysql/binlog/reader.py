"""Takes the stream's transactions to the publisher, in commit order."""

import logging
from collections.abc import Callable

from tailrace.model.gtids import Gtids, before
from tailrace.model.position import LogPosition
from tailrace.wire.envelope import Origin
from tailrace_capture.copying.copier import Copier
from tailrace_capture.kernel.events import Events
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.sources.mysql import binlog_events
from tailrace_capture.sources.mysql.binlog.cascades import Cascades
from tailrace_capture.sources.mysql.binlog.ddl_follower import DdlFollower
from tailrace_capture.sources.mysql.binlog.merge_tables import MergeTables
from tailrace_capture.sources.mysql.binlog.server import is_retained, refuse_a_jump
from tailrace_capture.sources.mysql.binlog.statement_parser import StatementParser
from tailrace_capture.sources.mysql.binlog.statement_writes import StatementWrites
from tailrace_capture.sources.mysql.binlog.stream import Stream, birth_of
from tailrace_capture.sources.mysql.binlog.transactions import OpenTransaction, read_prepared
from tailrace_capture.sources.mysql.client.connection import Connection
from tailrace_capture.sources.mysql.client.hosting import Hosting, hosting_of
from tailrace_capture.sources.mysql.ddl import statements
from tailrace_capture.sources.mysql.progress import BinlogProgress
from tailrace_capture.tables.tracker import TableTracker

log = logging.getLogger(__name__)


class BinlogReader:
    def __init__(
        self,
        stream: Stream,
        tables: TableTracker,
        publisher: Publisher,
        *,
        progress: BinlogProgress,
        connection: Connection,
        gtids: Gtids,
        parser: StatementParser,
        follower: DdlFollower,
        copier: Copier,
        cascades: Cascades,
        writes: StatementWrites,
        merges: MergeTables,
    ) -> None:
        self._stream = stream
        self._decoder = stream.decoder
        if hosting_of(connection) is Hosting.ALIBABA:
            self._decoder.expect_row_ids()
        self._tables = tables
        self._publisher = publisher
        self._progress = progress
        self._connection = connection
        self._first_end = connection.position()
        self._gtids = gtids
        self._parser = parser
        self._follower = follower
        self._copier = copier
        self._cascades = cascades
        self._writes = writes
        self._merges = merges
        self._open: OpenTransaction | None = None
        self._prepared: dict[str, OpenTransaction] = {}

    def read(self) -> bool:
        """Process what has been received. Return False after stopping early, at a point where there is other work."""
        while signal := self._stream.advance():
            self._absorb(self._decoder.take_committed())
            self._handle(signal)
            self._checkpoint()
            if isinstance(signal, binlog_events.Reached) or self._publisher.full:
                return False
        self._absorb(self._decoder.take_committed())
        self._checkpoint()
        return True

    def refresh(self) -> None:
        if self._tables.refresh():
            self._decoder.forget()
            self._decoder.watches_merges = bool(self._tables.myisam)

    def _checkpoint(self) -> None:
        if (file := self._stream.position.file) != self._progress.log_birth[0]:
            birth = birth_of(self._connection.address, file)
            expected = self._decoder.announced_file == file or self._first_end.reached(LogPosition(file, 0))
            refuse_a_jump(self._connection, self._progress, expected=expected)
            self._progress.log_birth = file, birth
        self._progress.position = self._stream.position
        self._writes.confirm()
        self._merges.confirm()
        self._progress.commit_time = self._decoder.commit_time or self._progress.commit_time
        self._gtids.add(self._decoder.take_gtids())
        self._progress.gtids = str(self._gtids)

    def _handle(self, signal: binlog_events.Signal) -> None:
        match signal:
            case binlog_events.Statement():
                self._statement(signal)
            case binlog_events.Spill():
                self._hold()
            case binlog_events.Commit():
                self._commit(self._release())
            case binlog_events.Prepare(xid, file, offset):
                self._prepared[xid] = self._release()
                self._progress.prepared[xid] = LogPosition(file, offset)
                self._progress.prepared_by[xid] = Origin.decode(self._decoder.source()).transaction
            case binlog_events.Mismatch(name, cause):
                self._follower.distrust([name], f"its rows do not fit its definition ({cause})")
            case binlog_events.MaybeMerged():
                self._merges.written(signal)
            case binlog_events.Unknown(kind):
                log.warning("the binlog has an event of type %d, which may hide changes", kind)
                self._follower.distrust_all(f"the binlog had an incident or an event that is not understood ({kind})")

    def _statement(self, statement: binlog_events.Statement) -> None:
        match meaning := self._parser.meaning(statement):
            case statements.Rollback(None):
                self._roll_back(self._release())
            case statements.WriteRows() if statement.ends_transaction:
                self._writes.apply(meaning)
            case statements.Savepoint() | statements.Rollback() | statements.WriteRows():
                self._hold(meaning)
            case statements.EndXa(xid, commit):
                self._end_xa(xid, commit=commit)
            case None:
                pass
            case _:
                self._ddl(meaning, statement)

    def _ddl(self, meaning: statements.Meaning, statement: binlog_events.Statement) -> None:
        self._writes.note(meaning)
        self._merges.note(meaning)
        match meaning:
            case statements.CreateTable(query=statements.WriteRows() as query):
                self._writes.apply(query)
            case statements.TruncateTable(name):
                self._merges.truncated(name)
        with self._publisher.caused_by(Origin.decode(self._decoder.source())):
            self._follower.follow(meaning, statement)
        self.refresh()

    def _hold(self, meaning: statements.Meaning | None = None) -> OpenTransaction:
        self._open = self._open or OpenTransaction(self._tables.epoch)
        self._open.note(self._decoder.take_open(), meaning)
        return self._open

    def _release(self) -> OpenTransaction:
        transaction, self._open = self._hold(), None
        return transaction

    def _commit(self, transaction: OpenTransaction) -> None:
        """Publish a transaction.

        One that is too big for a mark spans unfinished marks. After a crash those are abandoned, and the transaction is
        read again.
        """
        if len(transaction.rows) > 1 and transaction.rows.nbytes > 1 << 20:
            self._finish_what_came_before()
            while transaction.rows:
                self._absorb(transaction.rows.pop(), finish_earlier=lambda: None)
                if transaction.rows and self._publisher.full:
                    self._publisher.publish(provisional=True)
        elif transaction.rows:
            events = transaction.rows.pop()
            while transaction.rows:
                events.extend(transaction.rows.pop())
            self._absorb(events, self._finish_what_came_before)
        for write in transaction.writes:
            self._writes.apply(write)
        transaction.rows.close()

    def _finish_what_came_before(self) -> None:
        origin = Origin.decode(self._decoder.source())
        self._gtids.add(before(runs := self._decoder.take_gtids(), origin.transaction))
        self._checkpoint()
        self._progress.position = origin.position
        self._publisher.publish()
        self._gtids.add(runs)

    def _roll_back(self, transaction: OpenTransaction) -> None:
        """Handle a rollback, which is logged only when something in the transaction could not be undone."""
        touched: set[int] = set()
        while transaction.rows:
            touched |= transaction.rows.pop().tables()
        for tracked in filter(None, map(self._tables.by_id.get, touched)):
            if self._tables.table(tracked).engine != "innodb":
                self._tables.want_copy(tracked, "a transaction that changed it was rolled back only in part")
        self._commit(transaction)

    def _end_xa(self, xid: str, *, commit: bool) -> None:
        transaction, start = self._prepared.pop(xid, None), self._progress.prepared.get(xid)
        if commit and not (transaction and transaction.epoch == self._tables.epoch):
            retained = start and is_retained(self._connection, start)
            address, meaning = self._connection.address, self._parser.meaning
            transaction = read_prepared(address, xid, start, self._tables, meaning) if start and retained else None
        if commit and transaction:
            self._commit(transaction)
        elif commit:
            for tracked in [table for table in self._tables.by_id.values() if table.flowing]:
                self._tables.want_copy(tracked, "an XA transaction was committed whose rows are not in our binlog")
        self._progress.prepared.pop(xid, None)
        self._progress.prepared_by.pop(xid, None)

    def _absorb(self, events: Events, finish_earlier: Callable[[], None] | None = None) -> None:
        self._copier.publish(events, self._cascades.of, finish_earlier)
