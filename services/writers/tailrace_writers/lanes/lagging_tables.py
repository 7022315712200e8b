"""The tables that have stepped aside: each catches up by itself, unless it was refused."""

import logging
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tailrace.errors import Blocked, RefusedRow, TailraceError
from tailrace.runtime import liveness, threads
from tailrace.runtime.reports import Trouble
from tailrace.shaping.retyping import UnfitValue
from tailrace.topics.requests import Request
from tailrace.wire.marks import Notice, NoticeKind
from tailrace_writers.connection.target import Target
from tailrace_writers.drivers import keeps_history
from tailrace_writers.lanes.catch_up_lane import CatchUpLane, CaughtUp
from tailrace_writers.lanes.release import may_be_fixed
from tailrace_writers.state.context import Context, TableTrouble
from tailrace_writers.state.records import TableRecord

MAX_LANES = 16
_LAST_COMMAND = re.compile(r"(?:^|(?<=run )|(?<=run: ))tailrace [a-z][^,;]*$")
_MAY_FIX = (NoticeKind.ALTERED, NoticeKind.RENAMED, NoticeKind.TRUNCATED)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LaggingTable:
    trouble: Trouble
    held: bool = False
    for_rows: bool = False  # the table is held because of a row's values
    unfit: bool = False  # one of them does not fit the type that it is converted to


class _Missed(NamedTuple):
    seq: int
    mark: int
    version: int


CATCHING_UP = LaggingTable(Trouble("catching up"))


def held_for(record: TableRecord, error: TailraceError, target: str = "TARGET") -> Trouble:
    """Log why a table is held, and return that with a remedy that ends in one command."""
    remedy = error.remedy or "remove the cause in the target"
    if command := _LAST_COMMAND.search(remedy):
        names = {"TABLE": shlex.quote(str(record.name)), "TARGET": target}
        remedy = remedy[: command.start()] + " ".join(names.get(word, word) for word in command[0].split())
    else:  # a change to the rules takes `apply`, which also resumes
        then = "apply FILE" if error.side == "pipeline file" else f"resume FILE {target}"
        remedy = f"{remedy.rstrip('.;')}, then run: tailrace {then}"
    log.warning("%s is held: %s\n  fix: %s", record.name, error.cause, remedy, extra={"table": record.name})
    return Trouble(error.cause, remedy)


class LaggingTables:
    def __init__(self, context: Context, fail: Callable[[Exception], None]) -> None:
        self.tables: dict[int, LaggingTable] = {}
        self._context = context
        self._fail = fail
        self._lock = threads.RLock()
        self._running: set[int] = set()
        self._missed: dict[int, _Missed] = {}  # the latest DDL that each lagging table has yet to reach
        self._renewed: set[int] = set()
        self._lanes = threads.Semaphore(MAX_LANES)

    def add(self, record: TableRecord, error: TailraceError | None = None) -> None:
        """Start a table's catch-up lane, unless the error holds it. Call it once the table's own position is stored."""
        with self._lock:
            self.tables[record.id] = self._lagging_for(record, error) if error else CATCHING_UP
            if not self.tables[record.id].held and record.id not in self._running:
                self._running.add(record.id)
                threads.start(partial(self._catch_up, record.id), "catch-up")

    def note_missed(self, record: TableRecord, notice: Notice, mark: int) -> None:
        """Record a notice that the channel skips for a lagging table, since DDL may have removed what holds the table.

        The refused change still comes before that DDL, so only a new copy can get past it. That is not done for a
        history, which would lose changes, or for the shards of a merged table, which resume each other.
        """
        context = self._context
        subject = next(each for each in notice.subjects if each.table_id == record.id)
        copyable = context.can_copy and subject.name in context.wanted and not keeps_history(context.settings)
        if notice.kind in _MAY_FIX and copyable and not context.mappings.routing.merges(record.name):
            with self._lock:
                self._missed[record.id] = _Missed(notice.seq, mark, subject.version)
                self._copy_if_fixed(record, self.tables.get(record.id, CATCHING_UP))

    def _copy_if_fixed(self, record: TableRecord, aside: LaggingTable) -> None:
        """Ask for a copy of a held table that later DDL may have fixed, unless that same DDL is what holds it."""
        missed = self._missed.pop(record.id, None) if aside.held else None
        if not (missed and record.aside and record.aside.seq < missed.seq - 1):
            return
        if may_be_fixed(self._context, record, missed.version, for_rows=aside.for_rows):
            reason = "it was held, and has changed in the source"
            self._context.send(Request("recopy", self._context.name, record.id, missed.mark, reason))

    def _copy_if_rules_changed(self, record: TableRecord) -> None:
        """Ask once for a copy of a held table that has new rules, since it would catch up under its old ones."""
        context, latest = self._context, record.shadow or record.table
        copyable = context.can_copy and record.name in context.wanted and not keeps_history(context.settings)
        if not (latest and copyable) or record.id in self._renewed:
            return
        if latest.contents != context.mappings.wanted(record.name, latest.version).contents:
            self._renewed.add(record.id)
            context.send(Request("recopy", context.name, record.id, reason="it was held, and its rules have changed"))

    def resume(self) -> None:
        """Try the held tables again. Only a new copy finds out that a column of an adopted table has been widened."""
        context = self._context
        with self._lock:
            for table_id, aside in [each for each in self.tables.items() if each[1].held]:
                record = context.state_store.tables[table_id]
                if aside.unfit and any(physical.adapted for physical in record.physicals):
                    context.send(Request("recopy", context.name, table_id, reason="its columns may have been widened"))
                else:
                    self.add(record)

    @contextmanager
    def releasing(self, record: TableRecord) -> Iterator[bool]:
        """Yield whether a channel may take the table back, as it may if the table is held or with another process."""
        with self._lock:
            held = self.tables.get(record.id, CATCHING_UP).held
            yield held or record.channel not in self._context.own_channels
            if held:
                del self.tables[record.id]

    def exchange(self, target: Target) -> None:
        """Take in the tables that other processes have handed over, and let go of those that they have taken back."""
        state_store = self._context.state_store
        for table_id in [record.id for record in list(state_store.tables.values()) if record.aside]:
            with self._lock:
                if table_id not in self._running:
                    state_store.refresh(target, table_id)
                    self.take_in(table_id)

    def take_in(self, table_id: int) -> None:
        with self._lock:
            if not self._is_ours(table_id):
                self.tables.pop(table_id, None)
            elif table_id not in self.tables:
                self.add(self._context.state_store.tables[table_id])

    def _is_ours(self, table_id: int) -> bool:
        record = self._context.state_store.tables.get(table_id)
        return record is not None and record.aside is not None and record.channel in self._context.own_channels

    def _lagging_for(self, record: TableRecord, error: TailraceError) -> LaggingTable:
        self._context.report_now()
        if not isinstance(error, Blocked):
            trouble, unfit = held_for(record, error, self._context.name), isinstance(error, UnfitValue)
            held = LaggingTable(trouble, held=True, for_rows=isinstance(error, RefusedRow), unfit=unfit)
            self._copy_if_fixed(record, held)
            self._copy_if_rules_changed(record)
            return held
        if self.tables.get(record.id) != LaggingTable(Trouble.of(error)):
            log.info("%s has stepped aside: %s", record.name, error.cause)
        return LaggingTable(Trouble.of(error))

    def _catch_up(self, table_id: int) -> None:
        context, pause = self._context, 0.0
        try:
            while not context.interrupted.wait(pause) and self._is_lagging(table_id):
                try:
                    with (
                        self._lanes,
                        suppress(CaughtUp),
                        closing(CatchUpLane(context, context.state_store.tables[table_id])) as lane,
                    ):
                        while not context.interrupted.is_set():
                            with liveness.turn():
                                lane.handle(lane.poll())
                    pause = 0
                except TableTrouble as trouble:
                    with self._lock:
                        self.tables[table_id] = self._lagging_for(context.state_store.tables[table_id], trouble.error)
                    pause = min(pause * 2 + 0.05, 2)
        except Exception as error:
            self._fail(error)
        context.report_now()

    def _is_lagging(self, table_id: int) -> bool:
        """Whether the table still has to catch up. One that has rejoined may already have stepped aside again."""
        with self._lock:
            if not self._is_ours(table_id):
                self.tables.pop(table_id, None)
            elif not self.tables.setdefault(table_id, CATCHING_UP).held:
                return True
            self._running.discard(table_id)
            return False
