"""One lane's open transaction: the frames since its last commit, folded by table."""

import logging
from collections import Counter
from collections.abc import Callable, Collection

from tailrace.routed import Frame
from tailrace.stalls import Stall
from tailrace.table import TEXTUAL, Table
from tailrace_writers.cascades import Cascades
from tailrace_writers.context import Context, blaming
from tailrace_writers.entries import Changes, Physical, TableRecord
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.letters import Letters
from tailrace_writers.target import Drift, Target

WRITE_BYTES = 8 << 20

log = logging.getLogger(__name__)


class Pending:
    def __init__(
        self,
        context: Context,
        target: Target,
        is_here: Callable[[TableRecord], bool],
        recopy: Callable[[int, str], None],
    ) -> None:
        self.two_phase = False
        self.drift: Counter[int] = Counter()  # by table, of all that this lane has committed
        self.letters = Letters(context, target)
        self.size = 0  # of all the frames in this transaction
        self.rows = 0
        self.stall = Stall()
        self.cascades = Cascades(context, target, is_here, recopy, self.letters.has_any)
        self._context = context
        self._target = target
        self._recopy = recopy
        self._batches: dict[tuple[int, Physical], Batch] = {}
        self._unwritten = 0
        self._stale: set[int] = set()
        self._drift: Counter[int] = Counter()
        self._begun = False

    def note_stale(self, table_ids: Collection[int]) -> None:
        self._stale.update(table_ids)

    def add(self, record: TableRecord, frame: Frame) -> None:
        if physicals := self._takers(record, frame):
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
                    form = self._context.forms.of(record.id, physical)
                    if (record.id, physical) not in self._batches:
                        self._batches[record.id, physical] = Batch(form.layout)
                    self._batches[record.id, physical].add(form.rows(frame.payload))
            self.rows += frame.events
        if physicals or frame.cascades:
            self._unwritten += len(frame.payload)
        if self._unwritten > WRITE_BYTES:
            self.write()

    def _keep_pace(self, frame: Frame) -> None:
        if self._context.pace:
            self._context.interrupted.wait(self._context.pace.delay(frame.events))

    def _takers(self, record: TableRecord, frame: Frame) -> list[Physical]:
        """A copy's rows go to what it is filling, and the stream's to all that has their version."""
        filling = record.shadow or record.table if record.copy else None
        if frame.copy:
            offered = [filling] if filling and frame.copy == record.copy else []
        else:
            offered = [physical for physical in record.physicals if not (record.snapshot and physical == filling)]
        takers = [physical for physical in offered if physical.version == frame.version]
        if not (takers or frame.copy or record.copy):
            self._recopy(record.id, "the target lacks the table, or a change to its definition")
        return takers

    def write(self) -> None:
        self._run_cascades()
        self._write(None)
        self._unwritten = 0

    def _run_cascades(self) -> None:
        if self.cascades:
            self._begin()
            self.cascades.run()

    def _write(self, table_ids: Collection[int] | None) -> None:
        for table_id, physical in [key for key in self._batches if table_ids is None or key[0] in table_ids]:
            record, batch = self._context.ledger.tables[table_id], self._batches.pop((table_id, physical))
            outdated = table_id in self._stale or record.snapshot or (record.shadow and physical != record.shadow)
            if len(batch):
                self._begin()
                with blaming(table_id), self.stall.waiting_for(f"the target to take rows of {record.name}"):
                    drift = self.letters.write(record, physical, batch, stale=bool(outdated))
                if any(drift) and batch.certain and not (outdated or record.copy):
                    self._note(record, batch.layout.table, drift)

    def _note(self, record: TableRecord, table: Table, drift: Drift) -> None:
        """Whole rows are written, so one with a key is right again. Under a collation, two keys may be one row."""
        textual = any(column.type.kind in TEXTUAL for column in table.key_columns)
        self._drift[record.id] += abs(drift.missing - drift.surplus) if textual else sum(drift)
        if not table.key:
            self._recopy(record.id, "the target lacked a row that the source changed")

    def put_back(self, record: TableRecord, physical: Physical, batch: Batch) -> None:
        """The rows of dead letters."""
        self._batches[record.id, physical] = batch
        self.write()

    def commit(self, changes: Changes, end: Callable[[], None] | None) -> None:
        """After `write`."""
        outdated, changes = self.letters.outdated(), changes | self.letters.post()
        self._begin()
        with self.stall.waiting_for("the target to commit"):
            self._context.ledger.commit(self._target, changes, end)
        self._context.letterbox.withdraw(outdated)
        for table_id in (+self._drift).keys() - self.drift.keys():
            if record := self._context.ledger.tables.get(table_id):
                log.warning(
                    "%s has drifted: something else has changed it. `tailrace verify` tells how far", record.name
                )
        self.drift = self.drift + self._drift
        self._reset()

    def roll_back(self) -> None:
        if self._begun:
            self._target.rollback()
        self._reset()

    def _begin(self) -> None:
        if not self._begun:
            self._target.begin(two_phase=self.two_phase and self.size > 0)
            self._begun = True

    def _reset(self) -> None:
        self.size = self.rows = self._unwritten = 0
        self._begun = False
        self._batches.clear()
        self._stale.clear()
        self._drift.clear()
        self.letters.clear()
        self.cascades.clear()
