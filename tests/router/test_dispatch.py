from itertools import count

import pytest

from tailrace.config.pipeline import Pipeline
from tailrace.model.table import Column, Index, IndexPart, Kind, Table, TableName, Type
from tailrace.wire.marks import Mark, Notice, NoticeKind, Subject
from tailrace_router.dispatch import Dispatch, Order

KEY = Index("PRIMARY", (IndexPart(1),), "primary")
TABLE = Table(TableName("s", "t"), (Column(1, "id", Type(Kind.INTEGER, 4)),), (1,), (KEY,))


class Router:
    def __init__(self, setting):
        self.placed, self.order, self.numbers, self.setting = {}, Order(), count(1), setting

    def start(self, channels):
        described = {"name": "p", "source": {"url": "", "tables": "*.*"}, "targets": {"t": {"url": ""}}}
        pipeline = Pipeline.model_validate(
            described
            | {"channels": channels, "transactions": "by-channel", "rules": {"s.t": {"channel": self.setting}}}
        )
        self.dispatch = Dispatch(pipeline, 4, self.placed, self.order, lambda *_: TABLE)

    def waits(self, name="other", time=0):
        """Return what each channel waits for before a mark that begins a copy of that table."""
        number = next(self.numbers)
        notice = Notice(NoticeKind.COPY_BEGUN, [Subject(len(name), "s", name, 1)], number)
        marks = self.dispatch.route(Mark("p", number, number - 1, number, number, time, notices=[notice]), [])
        return [[other for step in mark.barrier for other in step.after] for _, mark in marks]


EVERYONE = [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]
NOBODY = [[], [], [], []]


@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2)])
def test_keys_change_channels_only_at_a_barrier(before, after):
    router = Router("spread")
    router.start(before)
    assert [router.waits("t"), router.waits(), router.waits()] == [NOBODY, EVERYONE, NOBODY]
    router.start(after)
    assert [router.waits(), router.waits()] == [EVERYONE, NOBODY]
    assert [router.waits("t"), router.waits()] == [NOBODY, EVERYONE]


def test_critical_changes_that_are_close_share_a_barrier():
    router = Router("critical")
    router.start(4)
    router.waits("t", 10_000)
    assert [router.waits("t", time) for time in (20_000, 20_500, 21_000)] == [EVERYONE, NOBODY, NOBODY]
    assert router.waits(time=30_000) == EVERYONE
