"""Redeliveries, and one key on several partitions."""

import random

import pytest

from tailrace.table import TableName
from tailrace_capture.feeds import redelivery
from tailrace_capture.feeds.redelivery import Redeliveries
from tailrace_capture.feeds.said import Said
from tailrace_capture.feeds.scatter import Scatter, Verdict

NAME = TableName("s", "t")


def said(position, key, value, unique=True):
    return Said(NAME, 1, None, {"id": key, "v": value}, (position,), unique)


@pytest.mark.parametrize("remembered", [5, 1000])
@pytest.mark.parametrize("seed", range(30))
def test_the_end_state_is_right_and_what_is_remembered_never_moves_back(monkeypatch, seed, remembered):
    monkeypatch.setattr(redelivery, "REMEMBERED", remembered)
    chance, seen, trail, rows, truth = random.Random(seed), Redeliveries(), [], {}, {}
    for value in range(200):
        if chance.random() < 0.02:
            trail = []  # the positions start over
        trail.append(said(len(trail) + 1, key := chance.randrange(8), value, unique=seed % 2 == 0))
        truth[key] = value
        for each in [trail[-1], *(trail[chance.randrange(len(trail)) :] if chance.random() < 0.1 else ())]:
            if not seen.is_repeat(0, [each]):
                assert remembered == 5 or each.after["v"] >= rows.get(each.after["id"], 0)
                rows[each.after["id"]] = each.after["v"]
        assert rows == truth


def test_equal_changes_at_one_position_are_all_applied():
    seen = Redeliveries()
    assert not any(seen.is_repeat(0, [said(5, 1, value, unique=False)]) for value in "abab")


def test_a_late_change_is_dropped_merged_or_given_up():
    scatter = Scatter()

    def judge(key, partition, position, row):
        return scatter.judge((1, key), partition, (position,), 0, row)

    assert [judge(b"a", 0, 2, None), judge(b"a", 1, 1, [b"1", b"x"])] == [Verdict.IN_ORDER, Verdict.OUTDATED]
    assert [judge(b"a", 0, 3, [b"1", b"y"]), judge(b"a", 0, 4, [b"1", None])] == [Verdict.SCATTERED] * 2
    judge(b"b", 0, 9, [b"2", None, b"new"])
    assert (judge(b"b", 1, 8, late := [b"2", b"x", b"old"]), late) == (Verdict.MERGED, [b"2", b"x", b"new"])
    assert judge(b"b", 2, 7, [b"2", b"w", None]) is Verdict.UNKNOWN
