"""One lane's open transaction: the frames since its last commit, folded by table."""

import logging
from collections import Counter
from collections.abc import Callable, Collection

from tailrace.model.table import FEED_ENGINE, TEXTUAL, Table
from tailrace.runtime import clock
from tailrace.runtime.stalls import Stall
from tailrace.shaping.retyping import UnfitValue
from tailrace.topics.requests import Request
from tailrace.wire.routed import Frame
from tailrace_writers.api.abilities import BatchFailed
from tailrace_writers.api.changes import Drift
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.kernel.images import survey
from tailrace_writers.rows.backlog_batching import BacklogBatching
from tailrace_writers.rows.cascades import Cascades
from tailrace_writers.rows.clearing import clear
from tailrace_writers.rows.dead_letters import DeadLetters
from tailrace_writers.rows.parallel_copy import ParallelCopy
from tailrace_writers.rows.partial_batch import PartialBatch
from tailrace_writers.rows.partial_rows import NO_ROW
from tailrace_writers.state.context import Context, TableTrouble, blaming
from tailrace_writers.state.records import Changes, Physical, TableRecord

WRITE_BYTES = 8 << 20
SMALL_ROWS = 100  # for so few, the round trip to the target costs about as much as the rows
LEAST_TOGETHER = 3

log = logging.getLogger(__name__)


class Transaction:
    def __init__(
        self,
        context: Context,
        target: Target,
        is_here: Callable[[TableRecord], bool],
        recopy: Callable[[int, str], None],
    ) -> None:
        self.two_phase = False
        self.parallel_copy: ParallelCopy | None = None
        self.batching: BacklogBatching | None = None
        self.drift: Counter[int] = Counter()  # counted by table, over all that this lane has committed
        self.requests: list[Request] = []  # to be sent before the commit
        # Called with the written tables, and whether any drifted.
        self.check: Callable[[set[int], bool], None] = lambda *_: None
        self.letters = DeadLetters(context, target)
        self.size = 0  # the bytes of all frames in this transaction
        self.copied = 0  # the bytes of the frames that a copy read
        self.rows = 0
        self.stall = Stall()
        self.cascades = Cascades(context, target, is_here, recopy, self.letters.has_any)
        self._context = context
        self._target = target
        self._recopy = recopy
        self._batches: dict[tuple[int, Physical], Batch | PartialBatch] = {}
        self._unwritten = 0
        self._touched: set[int] = set()
        self._stale: set[int] = set()
        self._written: set[tuple[int, Physical]] = set()
        self._drift: Counter[int] = Counter()
        self._doubted: dict[int, TableRecord] = {}
        self._begun = False

    @property
    def begun(self) -> bool:
        return self._begun

    @property
    def wants_more(self) -> bool:
        """Whether to gather more before writing.

        Never with a transaction open, which would hold its locks, or with cascades queued.
        """
        return bool(self.batching and self.batching.has_room) and not (self._begun or self.copied or self.cascades)

    def note_stale(self, table_ids: Collection[int]) -> None:
        self._stale.update(table_ids)

    def add(self, record: TableRecord, frame: Frame) -> None:
        if physicals := self._destinations(record, frame):
            self._keep_pace(frame)
        self.size += len(frame.payload) if physicals or frame.cascades else 0
        if frame.cascades:
            if physicals or not frame.copy:
                self._write({record.id, *self.cascades.descendants(record)})
                self.cascades.add(record, physicals, frame)
        elif physicals:
            if self.cascades and any(
                key.cascades for key in self._context.table(record.id, frame.version).foreign_keys
            ):
                self._run_cascades()
            with blaming(record.id):
                for physical in physicals:
                    self._fold(record, physical, frame)
            self.rows += frame.events
            self.copied += len(frame.payload) if frame.copy else 0
        if physicals or frame.cascades:
            self._unwritten += len(frame.payload)
            self._touched |= {record.id, *self.cascades.descendants(record)} if frame.cascades else {record.id}
        if self._unwritten > WRITE_BYTES and not (self.wants_more or self._is_halved()):
            self.write()

    def truncate(self, record: TableRecord, time: int) -> None:
        """Empty the table after the rows so far. `time` is that of the source's commit."""
        self.size += 1  # it now has something to commit
        self.write()
        self._begin()
        with blaming(record.id), self.stall.waiting_for(f"the target to empty {record.name}"):
            clear(self._context, self._target, record, time)
        self._touched.add(record.id)

    def _is_halved(self) -> bool:
        return any(isinstance(batch, PartialBatch) and batch.halved for batch in self._batches.values())

    def _fold(self, record: TableRecord, physical: Physical, frame: Frame, *, unfit: bool = False) -> None:
        mapping = self._context.mappings.of(record.id, physical)
        fed = mapping.table.engine == FEED_ENGINE
        as_it_is = self._target.takes_sparse_events and not fed
        partial = fed or unfit or (mapping.table.may_be_sparse and not as_it_is and any(survey(frame.payload)))
        if partial and isinstance(self._batches.get((record.id, physical)), Batch):
            self._write({record.id})  # the rows that it completes from must be in the target
        if (batch := self._batches.get((record.id, physical))) is None:
            batch = self._batches[record.id, physical] = (
                PartialBatch(self._context, record, physical) if partial else Batch(mapping.layout, sparse=as_it_is)
            )
        if isinstance(batch, PartialBatch):
            batch.add(frame.payload)
            return
        before = batch.rewrites
        try:
            batch.add(mapping.rows(frame.payload))
        except UnfitValue:
            if self._context.settings.on_error == "hold" or self._target.keeps_history:
                raise
            self._fold(record, physical, frame, unfit=True)
            return
        if self.batching:
            self.batching.add(len(frame.payload), frame.events, batch.rewrites - before)

    def _keep_pace(self, frame: Frame) -> None:
        if self._context.pace:
            self._context.interrupted.wait(self._context.pace.delay(frame.events))

    def _destinations(self, record: TableRecord, frame: Frame) -> list[Physical]:
        """Return the tables that get the frame.

        A copy's rows go to the table being filled, and others to all that have their version.
        """
        filling = record.shadow or record.table if record.copy else None
        if frame.copy:
            offered = [filling] if filling and frame.copy == record.copy else []
        else:
            offered = [physical for physical in record.physicals if not (record.snapshot and physical == filling)]
        takers = [physical for physical in offered if physical.version == frame.version]
        if record.restored:  # a restore may still be loading the table, and would fail on our rows
            return [physical for physical in takers if physical == filling]
        if record.misfit:
            return [physical for physical in takers if physical in record.writable]
        if not (takers or frame.copy or record.copy):
            self._recopy(record.id, "the target lacks the table, or a change to its definition")
        return takers

    def write(self) -> None:
        began = clock.monotonic()
        self._run_cascades()
        self._write_small_batches()
        self._write(None)
        self._unwritten = 0
        if self._touched:
            touched, self._touched = self._touched, set()
            self.check(touched, bool(self._drift))
        if self.batching:
            self.batching.note_written(clock.monotonic() - began)

    def _run_cascades(self) -> None:
        if self.cascades:
            self._begin()
            with self.stall.waiting_for("the target to carry out a cascade"):
                self.cascades.run()

    def _is_outdated(self, record: TableRecord, physical: Physical) -> bool:
        return record.id in self._stale or record.snapshot or bool(record.shadow and physical != record.shadow)

    def _write_small_batches(self) -> None:
        """Offer the target the small, plain batches together. Any that it leaves are written one at a time."""
        tables = self._context.state_store.tables
        small = [
            (tables[table_id], physical, batch)
            for (table_id, physical), batch in self._batches.items()
            if isinstance(batch, Batch) and 0 < len(batch) <= SMALL_ROWS and batch.layout.table.key
            if not (batch.layout.keeps_deleted or self.letters.has_any(table_id) or tables[table_id].copy)
            if not self._is_outdated(tables[table_id], physical)
        ]
        if len(small) < LEAST_TOGETHER:
            return
        self._begin()
        try:
            with self.stall.waiting_for(f"the target to take rows of {len(small)} tables"):
                written = self._target.write_together([(physical.name, batch) for _, physical, batch in small])
        except BatchFailed as failure:
            raise TableTrouble([small[failure.index][0].id], failure.error) from None
        for index, drift in written.items():
            record, physical, batch = small[index]
            del self._batches[record.id, physical]
            self._written.add((record.id, physical))
            if any(drift) and batch.certain:
                self._note(record, batch.layout.table, drift)

    def _write(self, table_ids: Collection[int] | None) -> None:
        for table_id, physical in [key for key in self._batches if table_ids is None or key[0] in table_ids]:
            record, batch = self._context.state_store.tables[table_id], self._batches.pop((table_id, physical))
            outdated = self._is_outdated(record, physical)
            if isinstance(batch, Batch) and not len(batch):
                continue
            self._begin()
            with blaming(table_id), self.stall.waiting_for(f"the target to take rows of {record.name}"):
                if isinstance(batch, PartialBatch):
                    self._written.add((table_id, physical))
                    batch, drift = batch.write(self._target, self.letters, record, self.ask, stale=outdated)
                else:
                    drift = self._write_batch(record, physical, batch, stale=outdated)
            if any(drift) and batch.certain and not (outdated or record.copy):
                self._note(record, batch.layout.table, drift)

    def _write_batch(self, record: TableRecord, physical: Physical, batch: Batch, *, stale: bool) -> Drift:
        plain = not (self.two_phase or self.letters.has_any(record.id) or (record.id, physical) in self._written)
        self._written.add((record.id, physical))
        if (
            plain
            and self.parallel_copy
            and self.parallel_copy.write(self._target, record, physical, batch, stale=stale)
        ):
            return Drift()
        return self.letters.write(record, physical, batch, stale=stale)

    def _note(self, record: TableRecord, table: Table, drift: Drift) -> None:
        """Count drift.

        Whole rows are written, so a row with a key is now correct, but others may be wrong. Under a collation, two keys
        may be one row. A feed repeats changes and overlaps its copies, so its drift proves nothing.
        """
        textual = any(column.type.kind in TEXTUAL for column in table.key_columns)
        self._drift[record.id] += abs(drift.missing - drift.surplus) if textual else sum(drift)
        if self._drift[record.id] and table.engine != FEED_ENGINE:
            self._doubted[record.id] = record
        if not self.drift[record.id] and self._drift[record.id]:
            fed = table.engine == FEED_ENGINE and drift.missing
            log.warning("%s has drifted: %s", record.name, NO_ROW if fed else "something else has changed it")
        if not table.key and self._context.can_copy:
            self._recopy(record.id, "the target lacked a row that the source changed")

    def ask(self, request: Request) -> None:
        self.requests.append(request)

    def put_back(self, record: TableRecord, physical: Physical, batch: Batch | PartialBatch) -> None:
        """Write the rows of dead letters again."""
        self._batches[record.id, physical] = batch
        self._touched.add(record.id)
        self.write()

    def commit(self, changes: Changes, end: Callable[[], None] | None) -> None:
        """Commit the rows with these changes. Call it after `write`."""
        outdated, changes = self.letters.outdated(), changes | self.letters.post()
        if self.requests:
            self._context.send(*self.requests)
        self._context.doubt(self._doubted.values())
        self._begin()
        with self.stall.waiting_for("the target to commit"):
            self._context.state_store.commit(self._target, changes, end)
        self._context.dead_letter_topic.withdraw(outdated)
        self.drift = self.drift + self._drift
        self._reset()

    def roll_back(self) -> None:
        if self._begun:
            with self.stall.waiting_for("the target to roll back"):
                self._target.rollback()
        if self.batching:
            self.batching.note_failed()
        self._reset()

    def _begin(self) -> None:
        if not self._begun:
            self._target.begin(two_phase=self.two_phase and self.size > 0)
            self._begun = True

    def _reset(self) -> None:
        self.size = self.copied = self.rows = self._unwritten = 0
        self._begun = False
        self._batches.clear()
        self._touched.clear()
        self._stale.clear()
        self._written.clear()
        self._drift.clear()
        self._doubted.clear()
        self.requests.clear()
        self.letters.clear()
        self.cascades.clear()
        if self.batching:
            self.batching.clear()
