"""Notices one key arriving on several partitions, and mends what their merge by position has missed. It does no I/O."""

from enum import Enum, auto
from typing import NamedTuple

from tailrace_capture.feeds.said import Position
from tailrace_capture.kernel.events import Row

REMEMBERED = 50_000  # at least, of the latest keys
SKEW_MICROSECONDS = 60 * 10**6  # by which a later position may have an earlier time


class Verdict(Enum):
    IN_ORDER = auto()
    SCATTERED = auto()  # and in order
    OUTDATED = auto()  # a later change has replaced the whole row
    MERGED = auto()  # the row has been given the later change's values
    UNKNOWN = auto()


class _Seen(NamedTuple):
    partition: int
    position: Position
    time: int
    row: Row | None
    before: Position  # of the change before it


class Scatter:
    def __init__(self) -> None:
        self._recent: dict[tuple[int, bytes], _Seen] = {}
        self._older: dict[tuple[int, bytes], _Seen] = {}

    def forget(self, key: tuple[int, bytes]) -> None:
        """A key change may be in the partition of either key."""
        self._recent.pop(key, None)
        self._older.pop(key, None)

    def judge(self, key: tuple[int, bytes], partition: int, position: Position, time: int, row: Row | None) -> Verdict:
        """`row` is None for a delete."""
        seen, verdict = self._recent.get(key) or self._older.get(key), Verdict.IN_ORDER
        if seen and (seen.partition != partition or seen.partition < 0):
            verdict = _compare(seen, position, time, row)
        if seen and verdict not in (Verdict.IN_ORDER, Verdict.SCATTERED):
            self._recent[key] = seen._replace(partition=-1, before=max(seen.before, position))
            return verdict
        scattered = verdict is Verdict.SCATTERED  # from then on, even its own partition's changes can be late
        self._recent[key] = _Seen(-1 if scattered else partition, position, time, row, seen.position if seen else ())
        if len(self._recent) >= REMEMBERED:
            self._older, self._recent = self._recent, {}
        return verdict


def _compare(seen: _Seen, position: Position, time: int, row: Row | None) -> Verdict:
    if not position or not seen.position:
        return Verdict.UNKNOWN
    if position > seen.position:
        return Verdict.UNKNOWN if time < seen.time - SKEW_MICROSECONDS else Verdict.SCATTERED
    if time > seen.time + SKEW_MICROSECONDS:  # the positions have started over
        return Verdict.SCATTERED
    if position == seen.position:
        return Verdict.UNKNOWN
    if seen.row is None or None not in seen.row:
        return Verdict.OUTDATED
    if row is None or position <= seen.before or len(row) != len(seen.row):
        return Verdict.UNKNOWN
    row[:] = [old if new is None else new for old, new in zip(row, seen.row, strict=True)]
    return Verdict.MERGED
