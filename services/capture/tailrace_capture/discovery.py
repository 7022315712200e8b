"""Finds tables and reads their definitions, between watermarks: today's catalog would mislabel yesterday's rows."""

import time
from dataclasses import dataclass, field
from functools import partial

from tailrace.errors import Refused, TailraceError
from tailrace.position import LogPosition
from tailrace.reports import Trouble
from tailrace.state import Part
from tailrace.table import Table, TableName
from tailrace_capture import catalog
from tailrace_capture.connection import Connection
from tailrace_capture.ddl import keep_ids
from tailrace_capture.definitions import read_table
from tailrace_capture.publisher import Publisher
from tailrace_capture.readers import Readers
from tailrace_capture.state import SCHEMAS, Schemas, Tracked
from tailrace_capture.stream import Stream
from tailrace_capture.tables import Tables
from tailrace_capture.watermarks import Passed, await_visible

BATCH = 100
RETRY_SECONDS = 1.0
HELD_SECONDS = 15.0

Found = Table | TailraceError | None


@dataclass
class _Reading:
    tables: dict[TableName, Tracked]
    named: set[TableName] = field(default_factory=set)  # by DDL since the window opened
    found: dict[TableName, Found] = field(default_factory=dict)
    high: LogPosition | None = None


class Discovery:
    def __init__(
        self, tables: Tables, schemas: Schemas, stream: Stream, readers: Readers, publisher: Publisher
    ) -> None:
        self.listed = False
        self.delays: dict[Tracked, Trouble] = {}
        self._tables = tables
        self._schemas = schemas
        self._stream = stream
        self._readers = readers
        self._publisher = publisher
        self._reading: _Reading | None = None
        self._retry_at: dict[Tracked, float] = {}
        self._listings = 0
        self.list_again()

    @property
    def settled(self) -> bool:
        tables = self._tables
        return self.listed and all(table.defined or table in tables.held for table in tables.unsettled)

    def list_again(self) -> None:
        self.listed = False
        self._listings += 1
        self._readers.submit(partial(_list, self._stream.passed()), partial(self._listed, self._listings), _give_up)

    def retry_now(self) -> None:
        self._retry_at.clear()
        self._tables.held.clear()

    def note(self, *names: TableName) -> None:
        """DDL has named these."""
        self._tables.may_exist(names)
        if self._reading:
            self._reading.named.update(names)

    def step(self) -> None:
        """Between transactions only."""
        if (reading := self._reading) and reading.high and self._stream.position.reached(reading.high):
            self._reading = None
            for name, found in reading.found.items():
                parents = {key.parent for key in found.foreign_keys} if isinstance(found, Table) else set()
                tracked = reading.tables[name]
                if not reading.named & {name, *parents} and self._tables.by_name.get(name) is tracked:
                    self._accept(tracked, found)
        if self._reading is None and self._tables.unsettled:
            self._read_next()

    def _listed(self, listing: int, found: tuple[list[TableName], dict[str, str]]) -> None:
        names, collations = found
        for name in names:
            if name in self._tables.patterns and name not in self._tables.by_name:
                self._tables.track(name)
        if not self._schemas.collations:  # from here on the stream tells
            self._schemas.collations = collations
            self._publisher.store(Part.CAPTURE, SCHEMAS, self._schemas)
        self.listed = listing == self._listings

    def _read_next(self) -> None:
        now = time.monotonic()
        due = [table for table in self._tables.unsettled if not table.defined and self._retry_at.get(table, 0) <= now]
        if not due:
            return
        reading = self._reading = _Reading({table.name: table for table in due[:BATCH]})

        def done(result: tuple[dict[TableName, Found], LogPosition]) -> None:
            reading.found, reading.high = result

        def failed(error: TailraceError) -> None:
            done((dict.fromkeys(reading.tables, error), self._stream.position))

        self._readers.submit(partial(_read, self._stream.passed(), list(reading.tables)), done, failed)

    def _accept(self, tracked: Tracked, found: Found) -> None:
        self.delays.pop(tracked, None)
        self._retry_at.pop(tracked, None)
        if isinstance(found, Table):
            self._define(tracked, found)
        elif isinstance(found, Refused):
            self._tables.hold(tracked, Trouble.of(found))
            self._retry_at[tracked] = time.monotonic() + HELD_SECONDS
        elif found:
            self.delays[tracked] = Trouble.of(found)
            self._retry_at[tracked] = time.monotonic() + RETRY_SECONDS
        else:
            self._tables.drop(tracked)

    def _define(self, tracked: Tracked, table: Table) -> None:
        tables = self._tables
        if tracked.version:
            old = tables.ruling(tracked).raw
            table = keep_ids(old, table)
            if tracked.hidden & (old.positions.keys() - table.positions):  # it may have been renamed unseen
                tracked.hidden |= table.positions.keys() - old.positions
        tables.define(tracked, table)
        if tracked in tables.blind:
            tables.go_blind(tracked)  # it may have gained descendants since
            tables.blind.discard(tracked)


def _list(passed: Passed, connection: Connection) -> tuple[list[TableName], dict[str, str]]:
    await_visible(connection, passed, 60)
    with connection.faults():
        return catalog.list_tables(connection.link), catalog.schema_collations(connection.link)


def _give_up(error: TailraceError) -> None:
    raise error


def _read(passed: Passed, names: list[TableName], connection: Connection) -> tuple[dict[TableName, Found], LogPosition]:
    await_visible(connection, passed)
    found: dict[TableName, Found] = {}
    for name in names:
        try:
            found[name] = read_table(connection, name)
        except TailraceError as error:
            found[name] = error
            if not isinstance(error, Refused):
                break  # deliver what there is, and keep the rest from queueing behind a lock
    return found, connection.position()
