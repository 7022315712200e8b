"""Tables with no key, on the real engine."""

from unittest.mock import patch

import pytest

from support.bags import BAG, Bag, spelled
from tailrace_writers.api import TailraceError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("layout", [{}, {"order_by": ["t"], "partition": {"column": "n", "by": "value"}}])
def test_each_delete_removes_one_equal_row(driver, layout):
    bag = Bag(1)
    driver.create(BAG, **layout)
    for _ in range(12):
        assert not any(driver.writer.write(bag.changes(driver.name, driver.layout)))
        assert spelled(driver.select()) == spelled(bag.rows)
    driver.reader.run(f"OPTIMIZE TABLE {driver.data} FINAL")
    assert spelled(driver.select()) == spelled(bag.rows)
    assert bag.seq - 40 < driver.writer.last_seq(driver.name) <= bag.seq


def test_a_zombie_cannot_write_once_its_successor_has_asked_for_the_last_seq(driver):
    driver.create(BAG)
    with patch.object(driver.writer._client, "insert") as insert:
        driver.writer.write(Bag(2).changes(driver.name, driver.layout))
    assert driver.successor().writer.last_seq(driver.name) == 0
    with pytest.raises(TailraceError):
        driver.writer._client.insert(*insert.call_args.args)
    assert driver.select() == []
