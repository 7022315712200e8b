"""Random changes to a table with no key, whose rows are few and alike."""

import random
from collections import Counter

from support.encoding import batch_of, event
from support.tables import INT, VARCHAR, table_of
from tailrace.model.table import Kind, Type
from tailrace.wire.events import Op
from tailrace_writers.api import Changes, Rows

BAG = table_of({"n": INT, "t": VARCHAR, "d": Type(Kind.DOUBLE)}, ())
_VALUES = ((None, 1), (None, "", ":", "NULL"), (None, 0.0, -0.0, float("nan")))


def spelled(rows):
    """Count rows by their text, which is equal for NaN, and not for -0."""
    return Counter(map(repr, rows))


class Bag:
    def __init__(self, seed):
        self.rows, self.seq, self._chance = [], 0, random.Random(seed)

    def changes(self, name, options):
        events = [self._change() for _ in range(self._chance.choice([1, 5, 40]))]
        batch = batch_of(BAG, events)
        return Changes(name, BAG, options, *(Rows(batch, removed=gone, present=not gone) for gone in (True, False)))

    def _change(self):
        self.seq += 1
        if self.rows and self._chance.random() < 0.4:
            return event(BAG, Op.DELETE, self.rows.pop(self._chance.randrange(len(self.rows))), seq=self.seq)
        self.rows.append(tuple(map(self._chance.choice, _VALUES)))
        return event(BAG, Op.INSERT, None, self.rows[-1], seq=self.seq)
