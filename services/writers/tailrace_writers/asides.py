"""The tables that have stepped aside: each catches up by itself, unless it was refused."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from tailrace.errors import Blocked, TailraceError
from tailrace.reports import Trouble
from tailrace_writers.context import Context, TableTrouble
from tailrace_writers.ledger import TableRecord
from tailrace_writers.side_lane import Rejoined, SideLane

MOST_LANES = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Aside:
    trouble: Trouble
    held: bool = False


CATCHING_UP = Aside(Trouble("catching up"))


class Asides:
    def __init__(self, context: Context, fail: Callable[[Exception], None]) -> None:
        self.tables: dict[int, Aside] = {}
        self._context = context
        self._fail = fail
        self._lock = threading.Lock()
        self._lanes = threading.Semaphore(MOST_LANES)

    def add(self, record: TableRecord, error: TailraceError | None = None) -> None:
        if error is None or self._note(record, error):
            self.tables.setdefault(record.id, CATCHING_UP)
            threading.Thread(target=self._catch_up, args=[record.id], name="aside", daemon=True).start()

    def resume(self) -> None:
        with self._lock:
            for table_id in [table_id for table_id, aside in list(self.tables.items()) if aside.held]:
                self.tables[table_id] = CATCHING_UP
                self.add(self._context.ledger.tables[table_id])

    def give_up(self, table_id: int) -> bool:
        """Let go of a held table, whose channel takes it back."""
        with self._lock:
            if held := self.tables.get(table_id, CATCHING_UP).held:
                del self.tables[table_id]
            return held

    def _note(self, record: TableRecord, error: TailraceError) -> bool:
        """Returns whether it will pass by itself."""
        if isinstance(error, Blocked):
            aside = Aside(Trouble.of(error))
            if self.tables.get(record.id) != aside:
                log.info("%s has stepped aside: %s", record.name, error.cause)
        else:
            remedy = f"{error.remedy or 'remove the cause in the target'}. `tailrace resume` tries again"
            aside = Aside(Trouble(error.cause, remedy), held=True)
            log.warning("%s is held: %s\n  fix: %s", record.name, error.cause, remedy)
        self.tables[record.id] = aside
        self._context.report_now()
        return not aside.held

    def _catch_up(self, table_id: int) -> None:
        context, pause = self._context, 0.0
        try:
            while not context.interrupted.wait(pause):
                try:
                    with self._lanes, suppress(Rejoined):
                        self._run_lane(table_id)
                except TableTrouble as trouble:
                    if self._note(context.ledger.tables[table_id], trouble.error):
                        pause = min(pause * 2 + 0.05, 2)
                        continue
                    return
                self._forget(table_id)
                break
        except Exception as error:
            self._fail(error)
        context.report_now()

    def _forget(self, table_id: int) -> None:
        with self._lock:
            record = self._context.ledger.tables.get(table_id)
            if record is None or record.aside is None:  # else it has stepped aside again already
                self.tables.pop(table_id, None)

    def _run_lane(self, table_id: int) -> None:
        with closing(SideLane(self._context, self._context.ledger.tables[table_id])) as lane:
            while not self._context.interrupted.is_set():
                lane.handle(lane.poll())
