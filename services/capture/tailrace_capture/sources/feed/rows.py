"""Turns a feed's rows into events. One that cannot be applied is passed on too, marked unreadable."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing
from tailrace.model.table import TableName
from tailrace.wire.events import Op
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Change, Events, Row
from tailrace_capture.kernel.shaping import shape_events
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.sources.feed.consumer import Partition
from tailrace_capture.sources.feed.key_order import KeyOrderCheck, Verdict
from tailrace_capture.sources.feed.message import DDL, TRUNCATE, FeedMessage
from tailrace_capture.sources.feed.schema import types
from tailrace_capture.sources.feed.schema.tables import FeedTables
from tailrace_capture.sources.feed.state import FeedTable
from tailrace_capture.sources.feed.values.ambiguity import Unclear
from tailrace_capture.sources.feed.values.conversion import Conversion
from tailrace_capture.sources.feed.values.row_encoder import NULL, RowEncoder
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.emit import emit

_INSERT, _UPDATE, _DELETE = int(Op.INSERT), int(Op.UPDATE), int(Op.DELETE)

log = logging.getLogger(__name__)


@dataclass(slots=True)
class OpenTable:
    tracked: Tracked
    fed: FeedTable
    codec: TableCodec
    encoder: RowEncoder
    declared: object = None  # what the feed declared last: its types, key and origin, and whether it was a snapshot
    columns: tuple[str, ...] | None = None  # the columns of the last message that had them all


class Rows:
    """Turns a feed's rows into events.

    If there is a database behind the feed, `read_again` is given the keys whose rows the feed does not determine.
    """

    def __init__(self, pipeline: Pipeline, feed_tables: FeedTables, publisher: Publisher) -> None:
        self.open: dict[TableName, OpenTable | None] = {}  # None: not selected
        self.read_again: Callable[[Tracked, list[bytes]], None] | None = None
        self._feed_tables, self._tables, self._publisher = feed_tables, feed_tables.tables, publisher
        self._source, self._conversion = pipeline.source, Conversion.of(pipeline.source)
        self._finite = not all(target.url.startswith(("mysql", "postgres")) for target in pipeline.targets.values())
        self._routings = [Routing(pipeline, name) for name in pipeline.targets]
        self._events = Events()
        self._encoders: WeakKeyDictionary[Tracked, RowEncoder] = WeakKeyDictionary()
        self._key_order, self._scattered = KeyOrderCheck(batched=self._source.format == "canal"), set[Tracked]()

    def flush(self) -> None:
        """Publish the events collected so far. Call it before anything changes a table."""
        events, self._events = self._events, Events()
        emit(self._tables, self._publisher.add, events)

    def forget(self) -> None:
        """Forget the open tables. Call it after anything has changed a table."""
        self.open.clear()

    def opened(self, tracked: Tracked) -> OpenTable:
        if not (table := self.open.get(tracked.name)) or table.codec.definition.version != tracked.version:
            self._tables.refresh()
            encoder, ruling = self._encoders.get(tracked), self._tables.ruling(tracked)
            if not encoder or encoder.table is not ruling.keyed:
                rules = [routing.rule(tracked.name) for routing in self._routings if tracked.name in routing.wanted]
                provenance = self._feed_tables.inference(tracked).provenance
                encoder = RowEncoder(ruling, self._conversion, rules, provenance, finite=self._finite)
                self._encoders[tracked] = encoder
            fed, codec = self._feed_tables.fed[tracked], self._tables.codecs[tracked.id]
            table = self.open[tracked.name] = OpenTable(tracked, fed, codec, encoder)
        return table

    def add(
        self, table: OpenTable, message: FeedMessage, source: bytes, partition: Partition | None = None, copy: int = 0
    ) -> bool:
        """Add a change, or return False if a field has no column.

        It may raise Unclear. A change without a partition was read from the database.
        """
        encoder, codec = table.encoder, table.codec
        if (images := encoder.images(message, fed=partition is not None)) is None:
            return False
        before, after = images
        change, row = (
            Change(table.tracked.id, message.op, before, after, source),
            before if message.op == _DELETE else after,
        )
        key = codec.key(row) if row else None
        irregular = encoder.misfits or encoder.outgrown or encoder.unchanged
        if irregular or not (key and row) or _has_null(row, encoder.key):
            if self._widened(table):
                return self.add(self.opened(table.tracked), message, source, partition, copy)
            if cause := self._why_unusable(table, change):
                self.spoil(table.tracked, source, cause)
                return True
            if message.doubtful and not encoder.key and self._is_repeat("it has no key"):
                return True
        if before and after and key and (old := codec.key(before)) and old != key:
            if self._completed(table):
                return self.add(self.opened(table.tracked), message, source, partition, copy)
            is_risky = message.doubtful and None in after and not self.read_again
            if not (is_risky and self._is_repeat("it changes a key without the whole row")):
                self._move(table, change, (old, key), message, partition)
        elif not (partition and partition.siblings) or self._is_in_order(table, key, after, message, partition):
            self._append(table, change, copy)
        return True

    def truncate(self, tracked: Tracked, message: FeedMessage, partition: Partition) -> None:
        verdict = self._key_order.empty(tracked.id, partition.place, message.position, message.time)
        if verdict is Verdict.UNKNOWN:
            self._feed_tables.lose(tracked, "a TRUNCATE came after rows of another partition that may be newer")
        elif verdict is Verdict.IN_ORDER:
            self._tables.truncate(tracked)

    def is_overtaken(self, tracked: Tracked, message: FeedMessage, partition: Partition) -> bool:
        """Whether another partition has brought the table a change that is newer than this statement."""
        return self._key_order.is_overtaken(tracked.id, partition.place, message.position, message.time)

    def recall_from(self, partition: Partition, message: FeedMessage) -> None:
        """Note that the partition's changes before this one are not remembered."""
        for tracked, fed in self._feed_tables.fed.items():
            if partition.name in fed.partitions or (not fed.partitions and partition.topic in fed.topics):
                self._key_order.forget(tracked.id, partition.place, message.position, message.time)

    def remember(self, partition: Partition, messages: list[FeedMessage]) -> None:
        """Remember changes that were applied before this start, so that a late change is still recognized."""
        for message in messages:
            if not (tracked := self._tables.by_name.get(message.name)) or not tracked.flowing:
                continue
            if message.op == TRUNCATE:
                self._key_order.empty(tracked.id, partition.place, message.position, message.time)
            elif message.op >= 0:
                with suppress(Unclear):
                    self._remember(self.opened(tracked), message, partition)

    def _remember(self, table: OpenTable, message: FeedMessage, partition: Partition) -> None:
        if not (images := table.encoder.images(message)):
            self._key_order.forget(table.tracked.id, partition.place, message.position, message.time)
            return
        id, (old, new) = table.tracked.id, (image and table.codec.key(image) for image in images)
        if old and new and old != new:
            self._key_order.move(id, (old, new), partition.place, message.position, message.time, images[1], again=True)
        else:
            self._key_order.judge(
                (id, new or old or None), partition.place, message.position, message.time, images[1], again=True
            )

    def spoil(self, tracked: Tracked | None, source: bytes, cause: str, message: bytes = b"") -> None:
        """Publish an unreadable event for a message with no row to apply. It names no column, so no rule applies."""
        self.flush()
        tracked = tracked if tracked and tracked.flowing else self._feed_tables.unreadable()
        self._tables.refresh()
        events = Events()
        events.append(self._tables.codecs.of(self._tables.published(tracked)), Change(0, _INSERT, None, None, source))
        self._publisher.add(events.spoilt(cause, message))

    def _widened(self, table: OpenTable) -> bool:
        """Widen the columns that the last row did not fit, and return whether any changed.

        An inferred type becomes text, and one whose range was not declared becomes a wider one.
        """
        encoder, feed_tables = table.encoder, self._feed_tables
        if not (encoder.misfits or encoder.outgrown):
            return False
        wider = {column: feed_tables.inference(table.tracked).wider(column) for column in encoder.misfits}
        wider |= {encoder.outgrown: types.of_any_year(encoder.outgrown.type)} if encoder.outgrown else {}
        raw = widened = feed_tables.raw(table.tracked)
        for column, type in wider.items():
            widened = types.with_type(widened, raw.column(column.id), type) if type else widened
        if widened != raw:
            self.flush()
            feed_tables.alter(table.tracked, widened)
        return widened != raw

    def _completed(self, table: OpenTable) -> bool:
        """Add an adopted table's columns that no message has named, so that a key change keeps their values."""
        if not table.fed.described or self._source.format not in ("canal", "maxwell") or table.fed.columns:
            return False
        inference, raw = self._feed_tables.inference(table.tracked), self._feed_tables.raw(table.tracked)
        if unseen := inference.unseen(raw):
            self.flush()
            self._feed_tables.alter(
                table.tracked, inference.with_columns(raw, FeedMessage(raw.name, DDL), unseen, new=False)
            )
        return bool(unseen)

    def _is_repeat(self, why: str) -> bool:
        """Whether to drop a change that may have been applied before, and that must not be applied twice."""
        if self._source.on_repeat == "hold":
            remedy = "set source.on_repeat to drop if the feed's tool has sent it again, or else to apply"
            raise Unclear(f"it may be a redelivery or a new change, and {why}", remedy)
        return self._source.on_repeat == "drop"

    def _why_unusable(self, table: OpenTable, change: Change) -> str:
        """Return why the change names no row that a target could find, or ""."""
        encoder, name = table.encoder, table.tracked.name
        row = change.before if change.op == _DELETE else change.after
        images = [row, change.before] if change.op == _UPDATE else [row]
        if encoder.key and (row is None or any(row[place] in (None, NULL) for place in encoder.key)):
            return encoder.problem(change.op)[0] if encoder.misfits else f"it lacks the key of {name}"
        if not encoder.key and any(image is None or None in image for image in images):
            return encoder.problem(change.op)[0] if encoder.misfits else f"{name} has no key, and it is not a whole row"
        if encoder.unchanged and change.op == _INSERT and row:
            if not self.read_again:
                return "it inserts a row of which Debezium did not have every value"
            row[:] = [cell or NULL for cell in row]
            self.read_again(table.tracked, [table.codec.key(row) or b""])
        return ""

    def _is_in_order(
        self, table: OpenTable, key: bytes | None, row: Row | None, message: FeedMessage, partition: Partition
    ) -> bool:
        tracked = table.tracked
        verdict = self._key_order.judge((tracked.id, key or None), partition.place, message.position, message.time, row)
        if verdict is Verdict.IN_ORDER:
            return True
        if tracked not in self._scattered:
            log.warning("one key of %s comes on several partitions, which are merged by source position", message.name)
            self._scattered.add(tracked)
        if verdict is Verdict.UNKNOWN:
            self._give_up(tracked, [key] if key else [])
        return verdict in (Verdict.SCATTERED, Verdict.MERGED)

    def _give_up(self, tracked: Tracked, keys: list[bytes]) -> None:
        if self.read_again and keys:
            self.read_again(tracked, keys)
        else:
            self._feed_tables.lose(
                tracked, "changes of one key came on several partitions, in an order that cannot be told"
            )
            self.open.pop(tracked.name, None)

    def _move(
        self,
        table: OpenTable,
        change: Change,
        keys: tuple[bytes, bytes],
        message: FeedMessage,
        partition: Partition | None,
    ) -> None:
        """Add a key change. The writer completes a partial row from the old one, which a copy may have made too new."""
        tracked, before, after = table.tracked, change.before, change.after
        if partition and partition.siblings:
            verdict = self._key_order.move(tracked.id, keys, partition.place, message.position, message.time, after)
            if verdict is not Verdict.IN_ORDER:
                self._give_up(tracked, list(keys))
                return
        if self.read_again and after and None in after:
            self.read_again(tracked, [keys[1]])
        leaving = Change(tracked.id, _DELETE, before, None, change.source, 1)
        self._append(table, Change(tracked.id, _INSERT, before, after, change.source, -1), 0, leaving)

    def _append(self, table: OpenTable, change: Change, copy: int, leaving: Change | None = None) -> None:
        encoder = table.encoder
        if encoder.misfits:
            self.flush()
        if leaving:
            self._events.append(table.codec, leaving)
        self._events.append(table.codec, change, copy)
        if encoder.misfits:
            events, self._events = shape_events(self._events, self._tables.codecs.shapers), Events()
            self._publisher.add(events.spoilt(*encoder.problem(change.op)))


def _has_null(row: Row, places: list[int]) -> bool:
    return row[places[0]] == NULL if len(places) == 1 else any(row[place] == NULL for place in places)
