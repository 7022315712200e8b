"""The event that `select` can wait for."""

import select

import pytest

from tailrace.runtime.threads import Wakeup


@pytest.mark.parametrize("times", [1, 4096, 70_000])
def test_one_clear_undoes_any_number_of_sets(times):
    wakeup = Wakeup()
    wakeup.clear()
    for _ in range(times):
        wakeup.set()
    assert select.select([wakeup], [], [], 0)[0] == [wakeup]
    wakeup.clear()
    assert select.select([wakeup], [], [], 0)[0] == []
