"""What the topics hold of one table: its events by key or by seq, and its notices."""

import json
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from confluent_kafka import Message, murmur2

from tailrace.errors import TailraceError
from tailrace.model.table import Definition
from tailrace.topics.scan import Head, Scanner, unbundled, whole_events
from tailrace.topics.schema_history import AvroSchema
from tailrace.topics.state_topic import Part
from tailrace.wire import versioned_json
from tailrace.wire.marks import Mark, Notice


class Archive:
    """Covers every table that has had the name, under all its names, up to the last mark at the time of creation."""

    def __init__(self, scanner: Scanner, name: str) -> None:
        self._scanner = scanner
        self._seqs, self._offsets = array("q"), array("q")  # of the marks that have events
        self._void: list[range] = []
        self.notices: list[Notice] = []
        self.since = 0  # the time of the oldest mark, if older ones have expired
        self.definitions = _definitions(history := scanner.state(Part.HISTORY), name)
        self._has_bundles = any(map(_is_bundle_schema, history.items()))
        self._read_marks()
        if any((s.table_id, s.version) not in self.definitions for n in self.notices for s in n.subjects):
            self.definitions = _definitions(scanner.state(Part.HISTORY), name)  # it was altered meanwhile

    def _read_marks(self) -> None:
        ids = {table_id for table_id, _ in self.definitions}
        unfinished: int | None = None  # the first seq of a source transaction that has yet to end
        for place, message in enumerate(self._scanner.messages(self._scanner.kafka.marks, 0)):
            mark = Mark.decode(message.value() or b"")
            first = mark.seq - mark.events - len(mark.notices) + 1
            if not place and mark.previous:
                self.since = mark.time
            if mark.abandons:
                self._void.append(range(unfinished or first, first))
                unfinished = None
            unfinished = None if mark.finished else unfinished or first
            if mark.events:
                self._seqs.append(mark.seq)
                self._offsets.append(message.offset() or 0)
            for notice in mark.notices:
                notice.subjects = [subject for subject in notice.subjects if subject.table_id in ids]
            self.notices += [notice for notice in mark.notices if notice.subjects]

    def under(self, keys: Collection[tuple[str, bytes]]) -> Iterator[bytes]:
        """Yield the events with these Kafka keys, each given with its table's schema."""
        scanner, places = self._scanner, dict[tuple[str, int], set[bytes]]()
        for schema, key in keys:
            if count := scanner.partitions.get(topic := scanner.kafka.changes(schema)):
                sizes = {count, 1, min(count, scanner.kafka.topics.partitions)}  # it may have been grown
                for partition in range(count) if self._has_bundles else (murmur2(key, among) for among in sizes):
                    places.setdefault((topic, partition), set()).add(key)
        for place, wanted in places.items():
            yield from whole_events(_values_under(wanted, scanner.messages(*place)), self._counts)

    def at(self, seq: int, schema: str) -> bytes | None:
        """Return the event with that seq. It is found through its mark, since its key is not known."""
        scanner, place = self._scanner, bisect_left(self._seqs, seq)
        for offset in self._offsets[place : place + 1]:
            for message in list(scanner.messages(scanner.kafka.marks, 0, offset, offset + 1)):
                for span in Mark.decode(message.value() or b"").spans:
                    if span.topic == scanner.kafka.changes(schema):
                        run = scanner.messages(span.topic, span.partition, span.first, span.first + span.count)
                        values = (each.value() or b"" for each in run)
                        if found := next(whole_events(values, lambda head: head.seq == seq), None):
                            return found
        return None

    def _counts(self, head: Head) -> bool:
        """Whether an event belongs to this table, is covered by a mark, and was not abandoned."""
        covered = bool(self._seqs) and head.seq <= self._seqs[-1] and not any(head.seq in void for void in self._void)
        return covered and (head.table_id, head.version) in self.definitions


def _values_under(keys: set[bytes], messages: Iterator[Message]) -> Iterator[bytes]:
    for message in messages:
        if (own := message.key()) in keys or (own is None and any(key in (message.value() or b"") for key in keys)):
            yield from (value for key, value in unbundled(message) if key in keys)


def _is_bundle_schema(entry: tuple[str, bytes]) -> bool:
    key, text = entry
    return key.startswith("schema/") and json.loads(versioned_json.load(AvroSchema, text).text)["name"] == "Bundle"


def _definitions(history: dict[str, bytes], name: str) -> dict[tuple[int, int], Definition]:
    every = [versioned_json.load(Definition, text) for key, text in history.items() if key.startswith("definition/")]
    if not (ids := {each.table_id for each in every if str(each.table.name) == name}):
        known = sorted({str(each.table.name) for each in every})
        close = [other for other in known if other.endswith(f".{name}")] or get_close_matches(name, known, 1)
        remedy = f"did you mean {close[0]}?" if close else "write schema.table, as the source names it"
        raise TailraceError("tailrace", f"the pipeline has never had a table {name}", remedy)
    return dict(sorted(((each.table_id, each.version), each) for each in every if each.table_id in ids))
