"""The first pass over a table, for all of its targets together, in steps between which no query is open.

The two sides are read at different moments, so what it finds is only suspect. The source is cut into spans by its key.
A target whose keys sort alike is compared span by span. Any other is either tallied, and then read whole, or it is
asked for each span's keys, and then searched for extra rows. The second way costs more, but can be resumed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import TypeVar

from tailrace.compare.readers import WHOLE, Checksum, Key, Paged, Row, Span, Summed, Summing, Wanted
from tailrace.compare.values import is_regular, plain
from tailrace.errors import TailraceError
from tailrace.runtime import threads
from tailrace.runtime.proofs import Cursor
from tailrace.wire.values import decode, encode
from tailrace_control.verify.comparison import Comparison, batches
from tailrace_control.verify.diff import Tally

CHUNK_ROWS = 16_384
NARROW_ROWS = (1024, 64)  # the parts of a span whose checksums differ, and the parts of those
PIECE_ROWS = 64  # rows that are in memory together
MOST_SUMMED = 1_000_000  # rows in one query, where the two sides cannot be cut alike

T = TypeVar("T")
Failed = Callable[[Comparison, TailraceError], None]


class Scan:
    """The comparisons must have the same `cursor.source`. A failure of the source is raised, and fails them all.

    `advance` is told of rows as they are compared. Where there are several passes, each tells its share of them.
    """

    def __init__(
        self,
        comparisons: Sequence[Comparison],
        failed: Failed,
        *,
        resumable: bool = False,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        self._pace, self._walked = comparisons[0].source_pace, comparisons[0].ours
        self.rows = min(CHUNK_ROWS, self._pace.rate or CHUNK_ROWS)  # in a step; the caller may change it
        self._tallies = {each: Tally() for each in comparisons}  # of the comparisons that have yet to end
        self._failed, self._resumable, self._advance = failed, resumable, advance
        self._looked_up: set[Comparison] = set()
        self._passes, self._progress = 1, 0  # how often the table is gone over, and the rows of all passes so far

    def steps(self) -> Iterator[None]:
        """Add to the comparisons' suspects, and move their cursors."""
        can_walk = self._spans(WHOLE, self.rows) is not None
        only_whole = any(isinstance(each.theirs, Summing) and not _sorts_alike(each) for each in self._open())
        if not can_walk or (only_whole and not self._resumable):
            self._sum_whole(self._open())  # for all, so that they share the source's query
        self._passes += sum(not (can_walk and _sorts_alike(each)) for each in self._open())
        if can_walk:
            yield from self._walk()
        else:
            self._read_source(self._open(), WHOLE, self._tell)
        for each in self._open():
            with self._blaming(each):
                yield from self._search(each) if self._is_searched(each) else self._read_target(each)

    def _open(self) -> list[Comparison]:
        return [each for each in self._tallies if not each.abandoned]

    def _tell(self, rows: int) -> None:
        before, self._progress = self._progress, self._progress + rows
        self._advance(self._progress // self._passes - before // self._passes)

    @contextmanager
    def _blaming(self, each: Comparison) -> Iterator[None]:
        """Let a target's failure end only its own comparison."""
        try:
            yield
        except TailraceError as error:
            if error.side == "source":
                raise
            self._failed(each, error)

    def _spans(self, within: Span, rows: int) -> Iterator[Span] | None:
        return self._walked.spans(within, rows) if isinstance(self._walked, Summed) else None

    def _sum_whole(self, comparisons: list[Comparison]) -> None:
        """End the comparisons that one checksum decides. A table with no key is one suspect, unless it does."""
        with self._pace.timed():
            small = self._walked.estimate <= min(MOST_SUMMED, 10 * (self._pace.rate or MOST_SUMMED))
        undecided = self._sum(comparisons, WHOLE) if small else dict.fromkeys(comparisons)
        for each in comparisons:
            if each in undecided and not each.keyed:
                each.suspects.add(())
            if each not in undecided or not each.keyed:
                del self._tallies[each]
        if not self._open():
            self._tell(max((each.result.source_rows for each in comparisons), default=0))

    def _walk(self) -> Iterator[None]:
        low = first = next((_key_at(each) for each in self._open()), None)
        while walking := [each for each in self._open() if each.cursor.target is None]:
            rows = self.rows
            with self._pace.timed():
                span = next(self._spans(Span(low), rows) or iter([WHOLE]))
            direct = [each for each in walking if span == WHOLE or _sorts_alike(each)]
            if span.low == first and self._resumable:
                self._looked_up = {each for each in walking if each not in direct and self._can_search(each)}
            before = {each: each.result.source_rows for each in walking}
            yield from self._compare(direct, span)
            self._tally([each for each in walking if each not in direct and not each.abandoned], span)
            if span == WHOLE:
                self._passes = 1
            self._tell(rows if span.high else max(each.result.source_rows - n for each, n in before.items()))
            if span.high is None:
                self._tallies = {each: tally for each, tally in self._tallies.items() if each not in direct}
                return
            low = span.high
            for each in walking:
                if (each in direct or each in self._looked_up) and is_regular(each.ours.shape.source.key_columns, low):
                    each.cursor = _cursor_at(each, low)
            yield

    def _can_search(self, each: Comparison) -> bool:
        with self._blaming(each):
            return not each.key_is_masked and _paged(each) is not None
        return False

    def _is_searched(self, each: Comparison) -> bool:
        return each in self._looked_up or each.cursor.target is not None

    def _sum(self, comparisons: list[Comparison], span: Span) -> dict[Comparison, bool | None]:
        """Return those whose checksums are not known to be equal: False if they differ, and None if there are none.

        The source and the targets are summed at the same time.
        """
        undecided: dict[Comparison, bool | None] = dict.fromkeys(comparisons)
        summing = {each: each.theirs for each in comparisons if isinstance(each.theirs, Summing)}
        if not summing or not isinstance(self._walked, Summed):
            return undecided
        wanted = {each: Wanted(each.ours, theirs.verbatim) for each, theirs in summing.items()}
        asked = {each: threads.in_background(partial(_sum_target, each, it, span)) for each, it in summing.items()}
        try:
            with self._pace.timed():
                checksums = self._walked.checksums(span, set(wanted.values()))
        finally:
            threads.wait(asked.values())  # a connection must not be closed under its query
        self._pace.spend(max((checksum.rows for checksum in checksums.values()), default=0))
        for each, answer in asked.items():
            with self._blaming(each):
                theirs = answer.result()
                each.target_pace.spend(theirs.rows)
                if ours := checksums.get(wanted[each]):
                    undecided[each] = theirs == ours
                if undecided[each]:
                    each.result.source_rows += theirs.rows
                    each.result.target_rows += theirs.rows
        return {each: agree for each, agree in undecided.items() if not agree and not each.error}

    def _compare(self, comparisons: list[Comparison], span: Span, sizes: Sequence[int] = NARROW_ROWS) -> Iterator[None]:
        """Compare a span that means the same on both sides. Where its checksums differ, those of its parts tell."""
        undecided = self._sum(comparisons, span)
        narrowed = [each for each, agree in undecided.items() if agree is False and _sorts_alike(each)]
        parts = [span]
        while narrowed and sizes and parts == [span]:
            with self._pace.timed():
                parts, sizes = list(self._spans(span, sizes[0]) or [span]), sizes[1:]
        if parts == [span]:
            narrowed = []
        yield from self._read_both([each for each in undecided if each not in narrowed], span)
        for part in parts:
            if narrowed := [each for each in narrowed if not each.abandoned]:
                yield from self._compare(narrowed, part, sizes)

    def _read_both(self, comparisons: list[Comparison], span: Span) -> Iterator[None]:
        self._read_source(comparisons, span)
        for each in comparisons:
            with self._blaming(each), each.target_pace.timed():
                self._tallies[each].add(each.from_target(each.theirs.rows(span)), -1)
        for each in comparisons:
            with self._blaming(each):
                yield from self._drain(each)

    def _drain(self, each: Comparison) -> Iterator[None]:
        """Make suspects of the keys that differ. A target may have any number of extra rows, so many take steps."""
        for keys in _pieces(self._tallies[each].drain(), CHUNK_ROWS):
            if each.abandoned:
                return
            each.suspects.update(keys)
            if len(keys) == CHUNK_ROWS:
                yield

    def _read_source(
        self, comparisons: list[Comparison], span: Span, tell: Callable[[int], None] = lambda _: None
    ) -> dict[Comparison, list[Key]]:
        """Tally the span's rows, which are read once for all targets with the same rules. Return keys to look up."""
        keys: dict[Comparison, list[Key]] = {each: [] for each in comparisons if each in self._looked_up}
        for ours in dict.fromkeys(each.ours for each in comparisons):
            with self._pace.timed():
                for piece in _pieces(self._pace.over(ours.rows(span)), PIECE_ROWS):
                    for each in (each for each in comparisons if each.ours is ours):
                        self._tallies[each].add(entries := list(each.from_source(piece)), 1)
                        keys.get(each, []).extend(key for key, _ in entries)
                    if ours is comparisons[0].ours:
                        tell(len(piece))
        return keys

    def _tally(self, comparisons: list[Comparison], span: Span) -> None:
        for each, keys in self._read_source(comparisons, span).items():
            with self._blaming(each), each.target_pace.timed():
                for some in batches([key for key in keys if each.can_look_up([key])]):
                    wanted, found = set(some), map(each.target_entry, each.target_pace.over(each.theirs.find(some)))
                    self._tallies[each].add((entry for entry in found if entry[0] in wanted), -1)
                each.suspects.update(self._tallies[each].drain())

    def _pages(self, each: Comparison, place: str | None) -> Iterator[tuple[Iterable[Row], str | None]]:
        if (paged := _paged(each)) is None:
            yield each.theirs.rows(), None
            return
        while place is not None and not each.abandoned:
            with each.target_pace.timed():
                rows, place = paged.page(place, self.rows)
            yield rows, place

    def _read_target(self, each: Comparison) -> Iterator[None]:
        tally = self._tallies[each]
        for rows, _ in self._pages(each, ""):
            with each.target_pace.timed():
                for piece in _pieces(each.from_target(rows), NARROW_ROWS[0]):
                    tally.add(piece, -1)
                    self._tell(len(piece))
            yield
        yield from self._drain(each)

    def _search(self, each: Comparison) -> Iterator[None]:
        """Find the target's rows that the source lacks."""
        for rows, following in self._pages(each, each.cursor.target or ""):
            with each.target_pace.timed():
                keys = [key for key, _ in each.from_target(rows)]
            with self._pace.timed():
                regular = batches([key for key in keys if each.can_look_up([key])])
                found = {each.entry(row)[0] for some in regular for row in self._pace.over(each.find_in_source(some))}
            each.suspects.update(key for key in keys if key not in found)
            self._tell(len(keys))
            if following is not None:
                each.cursor = Cursor(target=following)
                yield


def _sum_target(each: Comparison, theirs: Summing, span: Span) -> Checksum:
    with each.target_pace.timed():
        return theirs.checksum(span)


def _paged(each: Comparison) -> Paged | None:
    with each.target_pace.timed():  # the answer may take a query
        return each.theirs if isinstance(each.theirs, Paged) and each.theirs.pageable else None


def _sorts_alike(each: Comparison) -> bool:
    return isinstance(each.theirs, Summing) and each.theirs.ordered and each.key_keeps_order


def _pieces(rows: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(rows)
    return iter(lambda: list(islice(rest, size)), [])


def _cursor_at(each: Comparison, key: Key) -> Cursor:
    columns = each.ours.shape.source.key_columns
    return Cursor(tuple(encode([column], [value]).hex() for column, value in zip(columns, key, strict=True)))


def _key_at(each: Comparison) -> Key | None:
    parts = zip(each.ours.shape.source.key_columns, each.cursor.source, strict=False)
    return tuple(plain(column, decode(column, bytes.fromhex(text))) for column, text in parts) or None
