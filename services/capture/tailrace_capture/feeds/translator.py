"""Turns what a feed says into events, in the order that it says it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tailrace.envelope import Origin
from tailrace.errors import Refused
from tailrace.events import Op
from tailrace.pipeline import Pipeline
from tailrace.reports import Trouble
from tailrace.routing import Routing
from tailrace.table import Kind, TableName
from tailrace_capture.feeds import types
from tailrace_capture.feeds.conversion import Conversion
from tailrace_capture.feeds.intake import Partition
from tailrace_capture.feeds.roster import Roster, Unanswered
from tailrace_capture.feeds.said import DDL, TRUNCATE, Malformed, Said
from tailrace_capture.feeds.scatter import Scatter, Verdict
from tailrace_capture.feeds.spelling import NULL, Spelling
from tailrace_capture.feeds.state import FeedProgress, FeedTable
from tailrace_capture.feeds.statements import Statement
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Change, Events, Row, encode_source
from tailrace_capture.kernel.shaping import shape_events
from tailrace_capture.outlet import let_out
from tailrace_capture.publisher import Publisher
from tailrace_capture.state import Tracked

MOST_KEPT = 64 << 10  # of a malformed message, in its event

_INSERT, _UPDATE, _DELETE = int(Op.INSERT), int(Op.UPDATE), int(Op.DELETE)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Open:
    tracked: Tracked
    fed: FeedTable
    codec: TableCodec
    spelling: Spelling
    types: object = None  # as the feed declared them last
    key: object = None


class Translator:
    """`read_again` is given the keys whose rows a feed cannot tell, if there is a database to read them from."""

    def __init__(
        self, pipeline: Pipeline, roster: Roster, publisher: Publisher, progress: FeedProgress, conversion: Conversion
    ) -> None:
        self.uneven = True  # some messages are not for every table
        self.scattered: set[Tracked] = set()
        self.read_again: Callable[[Tracked, list[bytes]], None] | None = None
        self._source, self._roster, self._tables = pipeline.source, roster, roster.tables
        self._publisher, self._progress, self._conversion = publisher, progress, conversion
        self._routings = [Routing(pipeline, name) for name in pipeline.targets]
        self._secretive = any(rule.columns or rule.mask or rule.where for rule in pipeline.rules.values())
        self._sparse = pipeline.source.format == "ogg"
        self._events = Events()
        self._open: dict[TableName, _Open | None] = {}
        self._spellings: WeakKeyDictionary[Tracked, Spelling] = WeakKeyDictionary()
        self._scatter = Scatter()

    def flush(self) -> None:
        """Before anything changes a table."""
        events, self._events = self._events, Events()
        let_out(self._tables, self._publisher, events)

    def forget(self) -> None:
        """After something has."""
        self._open.clear()

    def take(self, partition: Partition, offset: int, saids: list[Said], sent: int) -> None:
        """`sent` is when, in milliseconds. The partition's offset has yet to move past this message."""
        for said in saids:
            source = encode_source("", said.time or sent * 1000, partition.name, offset)
            table = self._open.get(said.name)
            usual = table and said.op >= 0 and said.types == table.types and said.key == table.key and not self.uneven
            if not (usual and table and self._row(table, said, source, partition)):
                self._with_care(said, source, partition, offset, saids)

    def malformed(self, partition: Partition, offset: int, error: Malformed, message: bytes, sent: int) -> None:
        tracked = self._tables.by_name.get(error.name) if error.name else None
        if (error.name and error.name not in self._tables.patterns) or not self._is_due(tracked, partition, offset):
            return
        self.flush()
        source = encode_source("", sent * 1000, partition.name, offset)
        self._spoil(
            tracked,
            Change(0, _INSERT, None, None, source),
            error.cause,
            b"" if self._secretive else message[:MOST_KEPT],
        )

    def copy(self, tracked: Tracked, said: Said, source: bytes, copy: int) -> bool:
        """A row that was read from the database. False if it has a column that the table lacks."""
        return self._row(self.opened(tracked), said, source, None, copy)

    def opened(self, tracked: Tracked) -> _Open:
        if not (table := self._open.get(tracked.name)) or table.codec.definition.version != tracked.version:
            self._tables.refresh()
            spelling = self._spellings.get(tracked)
            if not spelling or spelling.table is not self._tables.ruling(tracked).keyed:
                rules = [routing.rule(tracked.name) for routing in self._routings if tracked.name in routing.wanted]
                spelling = self._spellings[tracked] = Spelling(self._tables.ruling(tracked), self._conversion, rules)
            table = self._open[tracked.name] = _Open(
                tracked, self._roster.fed[tracked], self._tables.codecs[tracked.id], spelling
            )
        return table

    # The unusual

    def _is_due(self, tracked: Tracked | None, partition: Partition, offset: int, *, ddl: bool = False) -> bool:
        fed = self._roster.fed[tracked] if tracked else FeedTable()
        floor = self._progress.floor.get(partition.name, 0)
        start = floor if fed.since is None else fed.since.get(partition.name, floor)
        return not fed.trouble and offset >= (max(start, floor) if ddl and not fed.behind else start)

    def _with_care(self, said: Said, source: bytes, partition: Partition, offset: int, others: list[Said]) -> None:
        tracked = self._tables.by_name.get(said.name)
        if said.op != DDL and (
            (said.name in self._open and tracked is None) or not self._is_due(tracked, partition, offset)
        ):
            return
        if said.op != DDL and said.name not in self._tables.patterns:
            self._open[said.name] = None
            return
        try:
            if said.op < 0:
                self._statement(said, source, partition, offset)
            elif table := self._fitted(tracked or self._roster.track(said.name, partition.topic), said, others):
                table.fed.topic = table.fed.topic or partition.topic
                table.types, table.key = said.types, said.key
                self._row(table, said, source, partition)
        except (Unanswered, Refused) as error:
            trouble = (
                Trouble.of(error)
                if isinstance(error, Refused)
                else Trouble(str(error), "start its writer, or resume it")
            )
            for held in [
                each for each in self._tables.unsettled if not each.announced and each not in self._tables.held
            ]:
                self._hold(held, trouble)
            if tracked and tracked.announced:
                self._hold(tracked, trouble)

    def _hold(self, tracked: Tracked, trouble: Trouble, new_column: str = "") -> None:
        self._roster.hold(tracked, trouble, dict(self._progress.offsets), new_column)
        self._open.pop(tracked.name, None)

    def _statement(self, said: Said, source: bytes, partition: Partition, offset: int) -> None:
        self.flush()
        self.forget()
        with self._publisher.caused_by(Origin.decode(source)):
            if said.op == TRUNCATE:
                tracked = self._tables.by_name.get(said.name) or self._roster.track(said.name, partition.topic)
                if tracked.announced or self._roster.introduce(tracked, said):
                    self._tables.truncate(tracked)
                return
            statement = Statement(self._roster, said, self._source.timezone)
            known = list(filter(None, map(self._tables.by_name.get, statement.names)))
            due = [t for t in known if t.announced and self._is_due(t, partition, offset, ddl=not statement.empties)]
            if due or self._is_due(known[0] if known else None, partition, offset, ddl=True):
                statement.follow(partition.topic, due)

    def _fitted(self, tracked: Tracked, said: Said, others: list[Said]) -> _Open | None:
        """The table, changed as far as it takes for the message to fit. None if it does not flow."""
        roster, fed = self._roster, self._roster.fed[tracked]
        if not tracked.announced:
            self.flush()
            if (self._source.copy_from and tracked.defined) or not roster.introduce(tracked, said):
                return None
        deriving, table = roster.deriving(tracked), roster.raw(tracked)
        if (unknown := deriving.unknown(table, said)) and self._source.on_new_column == "hold" and said is others[0]:
            remedy = "give it a type in the rules and run tailrace apply, or set source.on_new_column: add and resume"
            self._hold(tracked, Trouble(f"the feed has a new column, {unknown[0]}", remedy), unknown[0])
            return None
        declared = dict(fed.declared)
        if (fitting := deriving.next(table, said)) != table or fed.declared != declared:
            self.flush()
            roster.alter(tracked, fitting)
        return self.opened(tracked) if tracked.flowing and not fed.trouble else None

    # Rows

    def _row(self, table: _Open, said: Said, source: bytes, partition: Partition | None, copy: int = 0) -> bool:
        """False if the table must change first."""
        spelling, op, codec = table.spelling, said.op, table.codec
        before = after = None
        spelling.misfits, spelling.unchanged = {}, False
        if said.before and op != _INSERT:
            whole = partition and not self._sparse and (self._source.format == "maxwell" or not spelling.key)
            before = spelling.row(said.before, spelling.nulls if whole else spelling.absent)
            if before is None:
                return False
            spelling.misfits, spelling.unchanged = {}, False
        if op != _DELETE and said.after is not None:
            blank = (
                spelling.defaults if op != _UPDATE else (before or spelling.absent) if self._sparse else spelling.nulls
            )
            if (after := spelling.row(said.after, blank)) is None:
                return False
        change = Change(codec.definition.table_id, op, before, after, source)
        row = before if op == _DELETE else after
        key, old = codec.key(row) if row else None, codec.key(before) if before and after else None
        if spelling.misfits or spelling.unchanged or not (key and row) or _has_null(row, spelling.key):
            if not self._is_sound(table, change, said):
                return self._row(self.opened(table.tracked), said, source, partition, copy)
            if change.op == Op.UNREADABLE:
                return True
        if old and old != key:
            self._move(table, change, old, key or b"")
        elif not (key and partition and partition.siblings) or self._is_in_order(table, change, key, said, partition):
            self._append(table, change, copy)
        return True

    def _is_sound(self, table: _Open, change: Change, said: Said) -> bool:
        """False if the table has changed for it. One that cannot be applied is passed on, and marked unreadable."""
        spelling, row = table.spelling, change.after if change.op != _DELETE else change.before
        loose = [c for c in spelling.misfits if c.id in table.fed.inferred and c.type.kind is not Kind.TEXT]
        if loose := [column for column in loose if column.type.kind is not Kind.VARCHAR]:
            self.flush()
            self._roster.alter(table.tracked, types.with_type(self._roster.raw(table.tracked), loose[0], types.TEXT))
            return False
        images = [row, change.before] if change.op == _UPDATE else [row]
        if spelling.key and (row is None or any(row[place] in (None, NULL) for place in spelling.key)):
            cause = spelling.problem(change.op)[0] if spelling.misfits else f"it lacks the key of {said.name}"
        elif not spelling.key and any(image is None or None in image for image in images):
            cause = (
                spelling.problem(change.op)[0]
                if spelling.misfits
                else f"{said.name} has no key, and it is not a whole row"
            )
        elif spelling.unchanged and change.op == _INSERT and not self.read_again:
            cause = "it inserts a row of which Debezium did not have every value"
        else:
            if spelling.unchanged and change.op == _INSERT and self.read_again and change.after:
                change.after = [cell or NULL for cell in change.after]
                self.read_again(table.tracked, [table.codec.key(change.after) or b""])
            return True
        change.op = Op.UNREADABLE
        self.flush()
        self._spoil(table.tracked, Change(0, _INSERT, None, None, change.source), cause, b"")
        return True

    def _is_in_order(self, table: _Open, change: Change, key: bytes, said: Said, partition: Partition) -> bool:
        verdict = self._scatter.judge((change.table_id, key), partition.number, said.position, said.time, change.after)
        if verdict is Verdict.IN_ORDER:
            return True
        if table.tracked not in self.scattered:
            log.warning("one key of %s comes on several partitions, which are merged by source position", said.name)
            self.scattered.add(table.tracked)
        if verdict is Verdict.UNKNOWN and self.read_again:
            self.read_again(table.tracked, [key])
        elif verdict is Verdict.UNKNOWN:
            self._roster.lose(
                table.tracked, "changes of one key came on several partitions, in an order that cannot be told"
            )
            self._open.pop(said.name, None)
        return verdict in (Verdict.SCATTERED, Verdict.MERGED)

    def _move(self, table: _Open, change: Change, old: bytes, new: bytes) -> None:
        """The writer completes a sparse row from the old one, which may be newer than the feed if it was copied."""
        for key in (old, new):
            self._scatter.forget((change.table_id, key))
        if self.read_again and change.after and None in change.after:
            self.read_again(table.tracked, [new])
        leaving = Change(change.table_id, _DELETE, change.before, None, change.source, 1)
        self._append(
            table, Change(change.table_id, _INSERT, change.before, change.after, change.source, -1), 0, leaving
        )

    def _append(self, table: _Open, change: Change, copy: int, leaving: Change | None = None) -> None:
        spelling = table.spelling
        if spelling.misfits:
            self.flush()
        if leaving:
            self._events.append(table.codec, leaving)
        self._events.append(table.codec, change, copy)
        if spelling.misfits:
            events, self._events = shape_events(self._events, self._tables.codecs.shapers), Events()
            self._publisher.add(events.spoilt(*spelling.problem(change.op)))

    def _spoil(self, tracked: Tracked | None, change: Change, cause: str, message: bytes) -> None:
        """A message that has no row to apply. It names no column, so the rules have nothing to do."""
        tracked = tracked if tracked and tracked.flowing else self._roster.unreadable()
        self._tables.refresh()
        events, codecs = Events(), self._tables.codecs
        events.append(codecs.of(self._tables.published(tracked)), change)
        self._publisher.add(events.spoilt(cause, message))


def _has_null(row: Row, places: list[int]) -> bool:
    return row[places[0]] == NULL if len(places) == 1 else any(row[place] == NULL for place in places)
