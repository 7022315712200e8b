from types import SimpleNamespace

import pytest

from tailrace.wire.marks import Notice, NoticeKind, Subject
from tailrace.wire.routed import Step
from tailrace_writers.lanes.step_batches import MOST_NOTICES, leading_batch

CONTEXT = SimpleNamespace(mappings=SimpleNamespace(routing=SimpleNamespace(name=lambda name: name)))
TARGET = SimpleNamespace(place=lambda name: str(name).lower())


def notice(table_id, name=None, after=()):
    return Step(0, Notice(NoticeKind.COPY_BEGUN, [Subject(table_id, "shop", name or f"t{table_id}", 1)]), list(after))


def hand_over(table_id):
    return Step(0, moving=[table_id], to=1)


@pytest.mark.parametrize(
    ("steps", "taken"),
    [
        ([notice(1), notice(2), hand_over(1), notice(3), hand_over(3)], 5),
        ([notice(1, after=[1]), notice(2, after=[2]), hand_over(3)], 3),
        ([notice(1), notice(2), notice(1)], 2),
        ([notice(1, "name"), notice(2, "NAME")], 1),
        ([hand_over(1), notice(1)], 1),
        ([notice(1), hand_over(2), notice(3, after=[1])], 2),  # channel 1 may be waiting for the hand-over
        ([notice(table_id) for table_id in range(99)], MOST_NOTICES),
    ],
)
def test_a_batch_ends_before_a_step_that_depends_on_it(steps, taken):
    assert leading_batch(CONTEXT, TARGET, steps) == steps[:taken]
