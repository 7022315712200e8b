"""One table in one target, as it is compared with its source: the suspect keys, and the verdicts on them."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tailrace.compare.readers import Expected, Key, Row, SourceTable, TargetTable
from tailrace.compare.values import digest, is_regular, plain
from tailrace.errors import TailraceError
from tailrace.model.table import TEXTUAL, Kind
from tailrace.runtime.proofs import Cursor
from tailrace_control.verify.pace import Pace
from tailrace_control.verify.results import MOST_SHOWN, Fault, ShownKey, TableResult, shown
from tailrace_writers.state.records import TableRecord

KEYS_A_QUERY = 500
MOST_DIFFERING = 10_000  # past these the table is not read further

States = defaultdict[Key, int]  # the sum of the digests of each key's rows, so 0 where there is none


@dataclass(eq=False)
class Comparison:
    target: str
    record: TableRecord
    expected: Expected
    ours: SourceTable
    theirs: TargetTable
    source_pace: Pace
    target_pace: Pace
    began: float = field(default_factory=time.time)
    cursor: Cursor = field(default_factory=Cursor)  # all before it is compared, but for the suspects
    result: TableResult = field(default_factory=TableResult)
    suspects: set[Key] = field(default_factory=set)
    wrong: list[Key] = field(default_factory=list)
    unsettled: list[Key] = field(default_factory=list)
    error: TailraceError | None = None

    @property
    def keyed(self) -> bool:
        return bool(self.expected.table.key)

    @cached_property
    def _key_places(self) -> list[int]:
        return [self.expected.table.positions[id] for id in self.expected.table.key]

    @cached_property
    def _texts_in_key(self) -> list[tuple[int, int]]:
        """Return the place of each text in the key and in the row."""
        columns = self.expected.table.columns
        return [(place, at) for place, at in enumerate(self._key_places) if columns[at].type.kind in TEXTUAL]

    @cached_property
    def key_is_masked(self) -> bool:
        """Whether the source's rows cannot be found by the target's keys."""
        key = self.expected.table.key
        return not (self.ours.masked.isdisjoint(key) and self.ours.shape.is_reversible(key))

    @cached_property
    def key_is_converted(self) -> bool:
        return any(id in self.ours.shape.retyped for id in self.expected.table.key)

    @cached_property
    def key_keeps_order(self) -> bool:
        """Whether a span of the source's keys means the same in the target, as far as the rules decide."""
        retyped = (each for id, each in self.ours.shape.retyped.items() if id in self.expected.table.key)
        return not self.key_is_masked and all(it.old.type.kind is it.type.kind is Kind.INTEGER for it in retyped)

    def source_keys(self, keys: list[Key]) -> list[Key]:
        """Return the target's keys as the source has them, less those that stand for none of the source's."""
        if not self.key_is_converted:
            return keys
        shape = self.ours.shape
        found = filter(None, (shape.unconverted(shape.table.key, key) for key in keys))
        return [tuple(map(plain, shape.source.key_columns, key)) for key in found]

    def find_in_source(self, keys: list[Key]) -> Iterator[Row]:
        return self.ours.find(found) if (found := self.source_keys(keys)) else iter(())

    def can_look_up(self, keys: Iterable[Key], *, in_source: bool = True) -> bool:
        if not self.keyed or (in_source and self.key_is_masked):
            return False
        return all(is_regular(self.expected.table.key_columns, key) for key in keys)

    def entry(self, row: Row) -> tuple[Key, int]:
        """Return the key and digest that a row of the source's should have in the target.

        No target stores a row under another of the source's keys. So where it would, the row keeps its own key, by
        which the source still finds it, and counts as missing.
        """
        key, amount = self.target_entry(self.theirs.held_as(row) + (None,) * len(self.expected.empty))
        for place, at in self._texts_in_key:
            if key[place] != row[at] and self.can_look_up([key], in_source=False):
                return tuple([row[each] for each in self._key_places]), amount
        return key, amount

    def target_entry(self, row: Row) -> tuple[Key, int]:
        return tuple([row[place] for place in self._key_places]), digest(row)

    def from_source(self, rows: Iterable[Row]) -> Iterator[tuple[Key, int]]:
        for row in rows:
            self.result.source_rows += 1
            yield self.entry(row)

    def from_target(self, rows: Iterable[Row]) -> Iterator[tuple[Key, int]]:
        for row in self.target_pace.over(rows):
            self.result.target_rows += 1
            yield self.target_entry(row)

    # Reading the suspect keys again

    def in_source(self) -> States:
        with self.source_pace.timed():
            if not self.keyed:
                self.result.source_rows = 0
                return _states(self.from_source(self.source_pace.over(self.ours.rows())), self.suspects)
            find = self.find_in_source if self.can_look_up(self.suspects) else None
            return self._look_up(self.ours, self.entry, self.source_pace, find)

    def in_target(self) -> States:
        with self.target_pace.timed():
            if not self.keyed:
                self.result.target_rows = 0
                return _states(self.from_target(self.theirs.rows()), self.suspects)
            find = self.theirs.find if self.can_look_up(self.suspects, in_source=False) else None
            return self._look_up(self.theirs, self.target_entry, self.target_pace, find)

    def _look_up(
        self,
        side: SourceTable | TargetTable,
        entry: Callable[[Row], tuple[Key, int]],
        pace: Pace,
        find: Callable[[list[Key]], Iterator[Row]] | None,
    ) -> States:
        if find is None:
            return _states(map(entry, pace.over(side.rows())), self.suspects)
        states: States = defaultdict(int)
        for some in batches(list(self.suspects)):
            states |= _states(map(entry, pace.over(find(some))), set(some))
        return states

    def note(self, key: Key, fault: Fault, reason: str) -> None:
        self.suspects.discard(key)
        result = self.result
        if fault != "unsettled":
            result.verdict, result.reason = "different", reason
            self.wrong.append(key)
        else:
            self.unsettled.append(key)
            if result.verdict == "equal":
                result.verdict, result.reason = "unsettled", reason
        if self.keyed:
            result.unsettled += fault == "unsettled"
            result.differing = len(self.wrong)
            parts = zip(self.expected.table.key_columns, key, strict=True)
            named = {column.name: shown(value, masked=column.id in self.ours.masked) for column, value in parts}
            if sum((each.fault == "unsettled") == (fault == "unsettled") for each in result.keys) < MOST_SHOWN:
                result.keys.append(ShownKey(fault, named))

    def reopen(self, keys: list[Key]) -> None:
        """Take back the verdict on `wrong` or `unsettled`, so that those keys are read again."""
        self.suspects.update(keys)
        keys.clear()
        self.result.differing, self.result.unsettled = len(self.wrong), len(self.unsettled)

    @property
    def abandoned(self) -> bool:
        return self.error is not None or max(self.result.differing, self.result.unsettled) >= MOST_DIFFERING


def batches(keys: list[Key]) -> Iterator[list[Key]]:
    return (keys[start : start + KEYS_A_QUERY] for start in range(0, len(keys), KEYS_A_QUERY))


def _states(entries: Iterable[tuple[Key, int]], keys: Collection[Key]) -> States:
    states: States = defaultdict(int)
    for key, amount in entries:
        if key in keys:
            states[key] += amount
    return states
