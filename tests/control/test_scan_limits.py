"""What a scan does when one side misbehaves, with tables that are ranges of numbers."""

import threading

import pytest

from support.tables import INT, table_of
from tailrace.compare.readers import WHOLE, Checksum, Expected
from tailrace.config.rules import TargetRule
from tailrace.errors import Unavailable
from tailrace.model.table import Column, Kind, Table, TableName, Type
from tailrace.shaping import Shape
from tailrace_control.verify.comparison import Comparison
from tailrace_control.verify.pace import Pace
from tailrace_control.verify.scan import CHUNK_ROWS, Scan

TABLE = Table(TableName("s", "t"), (Column(1, "id", Type(Kind.INTEGER, 4)),), key=(1,))


class Numbers:
    """A source's or a target's table, in one span."""

    masked = verbatim = frozenset()
    ordered = True
    shape = Shape(table_of({"id": INT}), TargetRule(), {}.__getitem__)

    def __init__(self, count, on_sum=lambda: None):
        self.estimate, self._on_sum = count, on_sum

    def held_as(self, row):
        return row

    def rows(self, span=WHOLE):
        return ((n,) for n in range(self.estimate))

    def spans(self, within, rows):
        return iter([within])

    def checksum(self, span):
        self._on_sum()
        return Checksum(self.estimate, 0)

    def checksums(self, span, wanted):
        return dict.fromkeys(wanted, self.checksum(span))


def comparisons(ours, *targets):
    pace = Pace(None)
    return [Comparison("t", None, Expected(TABLE.name, TABLE), ours, theirs, pace, Pace(None)) for theirs in targets]


def fail(comparison, error):
    comparison.error = error


def down(side):
    def on_sum():
        raise Unavailable(side, "it is down")

    return on_sum


def test_all_servers_sum_at_the_same_time():
    meet = threading.Barrier(3, timeout=30).wait
    both = comparisons(Numbers(5, meet), Numbers(5, meet), Numbers(5, meet))
    list(Scan(both, fail).steps())
    assert [each.result.target_rows for each in both] == [5, 5]


def test_a_target_that_fails_ends_only_its_own_comparison():
    broken, sound = comparisons(Numbers(5), Numbers(5, down("target")), Numbers(6))
    list(Scan([broken, sound], fail).steps())
    assert (broken.error.side, sound.error, sound.suspects) == ("target", None, {(5,)})


def test_a_source_that_fails_leaves_no_query_running_in_a_target():
    ended = []
    slow = Numbers(5, lambda: ended.append(threading.Event().wait(0.1)))
    with pytest.raises(Unavailable):
        list(Scan(comparisons(Numbers(5, down("source")), slow), fail).steps())
    assert ended


def test_a_flood_of_extra_rows_becomes_suspect_in_steps():
    (each,) = comparisons(Numbers(1), Numbers(2 * CHUNK_ROWS + 8))
    sizes = []
    for _ in Scan([each], fail).steps():
        sizes.append(len(each.suspects))
        each.suspects.clear()
    assert [*sizes, len(each.suspects)] == [CHUNK_ROWS, CHUNK_ROWS, 7]
