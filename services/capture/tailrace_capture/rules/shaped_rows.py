"""A source's rows as the rules leave them for one target."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping

from tailrace.compare.readers import Checksum, Row, Wanted
from tailrace.compare.sql import checksum_of
from tailrace.errors import Refused
from tailrace.model.table import Table
from tailrace.shaping import Shape
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.comparable import ComparableRows
from tailrace_capture.kernel.events import Events, encode_source
from tailrace_capture.kernel.shaping import EventShaper, shape_events
from tailrace_capture.rules.rulebook import Ruling

ID = 1  # the id of every table here, since these events are never published
NOWHERE = encode_source("", 0, "", 0)


class ShapedRows:
    def __init__(self, ruling: Ruling, shape: Shape, codec: Callable[[Table], TableCodec]) -> None:
        self.shapes = [each for each in (ruling.shape, shape) if each and not each.plain]
        self._shapers = [EventShaper(each, codec(each.source), codec(each.table)) for each in self.shapes]
        self._comparable = ComparableRows(shape.table)

    def shaped(self, events: Events) -> Events:
        for shaper in self._shapers:
            events = shape_events(events, {ID: shaper})
            if shaper.null_keys:
                raise Refused("source", "a row has NULL in the key that its rule names", "give that row a value")
        return events

    def rows(self, shaped: Events) -> list[Row]:
        return self._comparable.values(shaped)

    def spooled(self, pieces: Iterable[Events]) -> Iterator[Row]:
        """Yield the rows through a spool, since a paused query's lock would block an ALTER in the source."""
        with tempfile.SpooledTemporaryFile(16 << 20) as spool:
            count = 0
            for events in pieces:
                pickle.dump(self.shaped(events).dump(), spool)
                count += 1
            spool.seek(0)
            for _ in range(count):
                yield from self.rows(Events.load(pickle.load(spool)))

    def checksum(self, shaped: Events) -> Checksum:
        return checksum_of(self._comparable.texts(shaped))


def checksums_of(pieces: Iterable[Events], rules: Mapping[Wanted, ShapedRows]) -> dict[Wanted, Checksum]:
    """Sum one read of a table for each of several rules."""
    checksums = dict.fromkeys(rules, Checksum(0, 0))
    for events in pieces if rules else ():
        for each, ruled in rules.items():
            more = ruled.checksum(ruled.shaped(events))
            checksums[each] = Checksum(checksums[each].rows + more.rows, checksums[each].total + more.total)
    return checksums
