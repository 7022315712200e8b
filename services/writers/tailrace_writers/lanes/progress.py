"""What a lane has applied and what it has committed: its position, its tables' records, and the copies it needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace

from tailrace.model.position import LogPosition
from tailrace.runtime import clock
from tailrace.topics.requests import Request
from tailrace.wire.marks import Mark
from tailrace_writers.api.changes import Progress
from tailrace_writers.lanes.commit_timer import CommitTimer
from tailrace_writers.rows.transaction import Transaction
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Changes, Position, TableRecord, table_key

STORE_SECONDS = 30.0  # a position is stored this often even with no rows, so that it never expires
SHARED_STORE_SECONDS = 1.0  # other processes read it from the target


class LaneProgress(ABC):
    def __init__(self, context: Context, position: Position) -> None:
        self.context = context
        self.position = position  # includes what is not yet committed
        self.safe = position  # the last committed position
        self.mark: Mark | None = None  # the one that `position` lies in
        self.rows = 0
        self.target = context.connect()
        self.transaction = Transaction(context, self.target, lambda r: self.has(r, self.position.seq), self.recopy)
        self.transaction.letters.mark = position.number
        self.timer = CommitTimer(context, self.target, self.transaction)
        self._stored = position
        self._changes: Changes = {}
        self._requests: dict[object, Request] = {}
        self._store_at = 0.0
        self._inside_mark = True

    @abstractmethod
    def has(self, record: TableRecord, seq: int) -> bool:
        """Whether it is for this lane to apply that seq to the table."""

    @abstractmethod
    def with_position(self, changes: Changes) -> Changes:
        """Return the changes, together with the entry that stores `position`."""

    @abstractmethod
    def reached(self, *, stored: bool) -> None:
        """React to a new safe position. `stored` means that its whole mark is applied, and the target records that."""

    def progress(self, seq: int) -> Progress:
        mark = self.mark if self.mark and self.mark.id == self.position.mark_id else None
        place = str(LogPosition(mark.log, mark.offset)) if mark and mark.log else ""
        return Progress(self.position.pipeline, seq, place, mark.gtids if mark else "")

    def record(self, table_id: int) -> TableRecord | None:
        """Return the table's record, including staged changes."""
        staged = self._changes.get(table_key(table_id))
        return staged if isinstance(staged, TableRecord) else self.context.state_store.tables.get(table_id)

    def own(self, table_ids: Iterable[int]) -> list[TableRecord]:
        """Return the records of those of the tables that only this lane may change."""
        records = filter(None, map(self.record, list(table_ids)))
        return [
            r for r in records if r.channel == self.position.channel and self.has(r, max(r.seq, self.position.seq) + 1)
        ]

    def renew(self, records: Iterable[TableRecord], reason: str) -> None:
        """Ask for a copy of each table that needs one, now that all of this mark is applied."""
        for record in filter(self.context.mappings.is_outdated, records):
            self.recopy(record.id, reason, after=max(self.position.number, record.copy_mark))

    def recopy(self, table_id: int, reason: str, *, after: int | None = None) -> None:
        """Ask for a copy of the table.

        By default one begun by this same mark will do, since notices follow a mark's rows.
        """
        record, since = self.record(table_id), self.position.number - 1 if after is None else after
        if record is None or record.name in self.context.wanted:
            self.position = replace(self.position, awaiting=self.position.awaiting | {table_id: since})
            self._requests[table_id] = Request("recopy", self.context.name, table_id, since, reason)

    def stage(self, changes: Changes) -> None:
        self._changes |= changes

    def commit(self, *, store: bool = False, end: Callable[[], None] | None = None) -> None:
        began = clock.monotonic()
        self.transaction.write()
        due = clock.monotonic() > self._store_at and self.position != self._stored
        if store := bool(
            store or due or self.transaction.size or self.transaction.letters or self._changes or self._requests
        ):
            if self._requests:  # requests must be durable before the position that depends on them
                self.context.send(*self._requests.values())
            self.position = self.context.state_store.pruned(self.position)
            rows, self.target.writer.progress = self.transaction.rows, self.progress(self.position.seq)
            self.transaction.commit(self.with_position(self._changes), end)
            self.rows += rows
            self._changes, self._requests, self._stored = {}, {}, self.position
            self._store_at = clock.monotonic() + (SHARED_STORE_SECONDS if self.context.shared else STORE_SECONDS)
        self.safe = self.position
        self.timer.note_commit(began)
        self.reached(stored=self.safe == self._stored and not self._inside_mark)

    def roll_back(self) -> None:
        self.transaction.roll_back()
        self.position, self._changes, self._requests = self.safe, {}, {}
        self._inside_mark = True
