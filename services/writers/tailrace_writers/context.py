"""What a writer's lanes share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tailrace.errors import Blocked, Corrupt, Missing, Refused, TailraceError
from tailrace.history import History
from tailrace.kafka import Kafka
from tailrace.patterns import Patterns
from tailrace.pipeline import Target as TargetSettings
from tailrace.requests import Requester
from tailrace.table import Table
from tailrace_writers.gate import Gate
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.ledger import Ledger
from tailrace_writers.target import Target


class TableTrouble(Exception):
    """It concerns these tables, and must not stop the others."""

    def __init__(self, table_ids: list[int], error: TailraceError) -> None:
        super().__init__(table_ids, error)
        self.table_ids = table_ids
        self.error = error


@contextmanager
def blaming(*table_ids: int) -> Iterator[None]:
    try:
        yield
    except (Blocked, Corrupt, Missing, Refused) as error:
        raise TableTrouble(list(table_ids), error) from None


class Interrupted(Exception):
    """The writer is stopping."""


@dataclass
class Context:
    name: str
    owner: str
    pipeline_id: str
    settings: TargetSettings
    wanted: Patterns
    connect: Callable[[], Target]
    kafka: Kafka
    history: History
    requester: Requester
    ledger: Ledger
    gates: list[Gate]
    interrupted: threading.Event
    report_now: Callable[[], None]
    _layouts: dict[int, tuple[int, Layout]] = field(default_factory=dict)

    def table(self, table_id: int, version: int) -> Table:
        return self.history.definition(table_id, version).table

    def layout(self, table_id: int, version: int) -> Layout:
        cached = self._layouts.get(table_id)
        if cached is None or cached[0] != version:
            cached = self._layouts[table_id] = version, Layout(self.table(table_id, version))
        return cached[1]
