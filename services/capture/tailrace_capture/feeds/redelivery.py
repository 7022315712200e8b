"""Knows a message that a feed sends again. It does no I/O.

A position alone cannot tell, since positions start over with a new trail or server. So only a message that was seen
before, with the same position and values, is dropped. An older one is applied again, and so must all that follows it.
"""

from tailrace_capture.feeds.said import Position, Said

REMEMBERED = 200_000  # at least, of a topic's latest messages


class Redeliveries:
    """Of one topic."""

    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._older: set[int] = set()
        self._last: dict[int, Position] = {}  # by partition, of the last message that was new
        self._batch: dict[int, int | None] = {}  # of that message
        self._edge: dict[int, Position] = {}  # `_last`, as it was when `_recent` began
        self._forgotten: dict[int, Position] = {}  # messages up to here may have been seen and not remembered

    def begins_at(self, partition: int, position: Position) -> None:
        """What came before it in that partition will not be shown."""
        self._forgotten[partition] = position

    def is_repeat(self, partition: int, saids: list[Said]) -> bool:
        first = saids[0]
        if not (position := first.position):
            return False
        values: tuple[object, ...] = _values(first) if len(saids) == 1 else tuple(map(_values, saids))
        try:
            mark = hash(values)
        except TypeError:  # a document among them
            try:
                mark = hash(repr(values))
            except RecursionError:
                return False
        seen = mark in self._recent or mark in self._older
        if seen and (first.unique or self._has_gone_back(partition, first)):
            return True
        if not seen and position <= self._forgotten.get(partition, ()):
            self._recent, self._older = set(), set()
            self._forgotten = self._last | {partition: position}
        self._last[partition], self._batch[partition] = position, first.batch
        self._recent.add(mark)
        if len(self._recent) >= REMEMBERED:
            self._forgotten |= self._edge
            self._older, self._recent, self._edge = self._recent, set(), dict(self._last)
        return False

    def _has_gone_back(self, partition: int, said: Said) -> bool:
        in_one_batch = said.batch is not None and said.batch == self._batch.get(partition)
        return said.position < self._last.get(partition, ()) and not in_one_batch


def _values(said: Said) -> tuple[object, ...]:
    return said.position, said.time, said.op, said.name, said.sql, *(said.after or said.before or {}).values()
