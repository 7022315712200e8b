"""Evens out the channels by the load that it has seen. It does no I/O."""

from collections import Counter

from tailrace_router.placement import Moves, Placement

ROUND_EVENTS = 50_000
ROUND_MILLISECONDS = 2000
LEAST_EVENTS = 500  # fewer than this are noise, and no channel is busy with them
WORTHWHILE = 0.05  # of the heavier channel's load: every move is a barrier
TOLERATED = 1.25  # times an even share


class Balance:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._fresh: Counter[int] = Counter()
        self._round_began = 0

    def count(self, table_id: int, events: int) -> None:
        self._fresh[table_id] += events

    def moves(self, time: int) -> Moves:
        """Return the moves that even out the load, which are usually none.

        `time` is the mark's, so a backlog is balanced as it would have been live.
        """
        events, placement = self._fresh.total(), self._placement
        if events < ROUND_EVENTS and (events < LEAST_EVENTS or time - self._round_began < ROUND_MILLISECONDS):
            return {}
        load = {i: placement.load.get(i, 0) / 2 + self._fresh[i] / events for i in {*placement.load, *self._fresh}}
        placement.load = {i: share for i, share in load.items() if share > 1e-4 and i in placement.tables}
        self._fresh, self._round_began = Counter(), time
        return self._even_out()

    def _even_out(self) -> Moves:
        placement = self._placement
        totals = dict.fromkeys(placement.open_channels, 0.0)
        families = {frozenset(placement.family([i])) for i in placement.load if placement.channel(i) in totals}
        weights = {family: sum(placement.load.get(i, 0) for i in family) for family in sorted(families, key=min)}
        for family, weight in weights.items():
            totals[placement.channel(min(family))] += weight
        movable = [family for family in weights if placement.pinned(family) is None]
        moves: Moves = {}
        if max(totals.values()) <= TOLERATED * sum(totals.values()) / len(totals):
            return moves
        while True:
            lightest = min(totals, key=totals.__getitem__)

            def gain(family: frozenset[int], to: int = lightest) -> float:
                here = totals[placement.channel(min(family))]
                return here - max(here - weights[family], totals[to] + weights[family]) - WORTHWHILE * here

            if not movable or gain(best := max(movable, key=gain)) <= 0:
                return moves
            totals[placement.channel(min(best))] -= weights[best]
            totals[lightest] += weights[best]
            moves |= placement.move(best, lightest)
            movable.remove(best)
