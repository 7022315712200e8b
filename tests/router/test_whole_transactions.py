"""With default settings, every change of a live table goes down one channel."""

from importlib.metadata import entry_points
from itertools import count

import pytest

from support.encoding import event
from support.tables import INT, table_of
from tailrace.config.pipeline import WITHOUT_TRANSACTIONS, Pipeline
from tailrace.wire.events import Op
from tailrace.wire.marks import Mark, Notice, NoticeKind, Subject
from tailrace.wire.routed import ChannelMark
from tailrace_router.dispatch import Dispatch, Order
from tailrace_router.placement import Placed

TABLE = table_of({"id": INT})
BEGUN, DONE = NoticeKind.COPY_BEGUN, NoticeKind.COPY_DONE


def pipeline(*urls, **settings):
    targets = {f"t{number}": {"url": url} for number, url in enumerate(urls or ["mysql://"])}
    return Pipeline.model_validate({"name": "p", "source": {"url": "", "tables": "*.*"}, "targets": targets} | settings)


class Router:
    def __init__(self, placed=None, **settings):
        self.dispatch = Dispatch(pipeline(**settings), 4, placed or {}, Order(), lambda *_: TABLE)
        self._seqs, self.marks = count(1), []

    def _route(self, seq, events=(), notices=()):
        items = list(self.dispatch.route(Mark("p", seq, seq - 1, seq, seq, 1000 * seq, notices=[*notices]), [*events]))
        self.marks = [item for _, item in items if isinstance(item, ChannelMark)]
        return items

    def notice(self, kind, table_id, name=None, **details):
        """Return the channel that carries the notice out."""
        seq = next(self._seqs)
        self._route(seq, notices=[Notice(kind, [Subject(table_id, "s", name or f"t{table_id}", 1)], seq, **details)])
        return next(channel for channel, mark in enumerate(self.marks) if any(step.notice for step in mark.steps))

    def change(self, table_id):
        seq = next(self._seqs)
        return self._route(seq, [event(TABLE, Op.INSERT, None, (1,), seq=seq, table_id=table_id)])[0][0]


def test_first_copies_run_side_by_side_and_end_in_the_live_channel():
    router = Router()
    assert [router.notice(BEGUN, table) for table in (1, 2, 3)] == [router.change(t) for t in (1, 2, 3)] == [1, 2, 3]
    assert router.notice(DONE, 2) == 0
    assert [step.after for step in router.marks[0].steps] == [[2]]
    assert [router.change(table) for table in (1, 2, 3)] == [1, 0, 3]


def test_a_table_that_may_be_live_in_any_target_is_never_elsewhere():
    router = Router()
    router.notice(BEGUN, 1), router.notice(DONE, 1)
    assert router.notice(BEGUN, 1) == 0, "a re-copy"
    assert router.notice(BEGUN, 2, targets=["late"]) == 0, "a copy for one target"
    assert router.notice(NoticeKind.DESCRIBED, 3) == 0
    assert router.change(4) == 0, "a table whose notices were lost"
    assert router.notice(BEGUN, 5, relatives=[1]) == 0, "a child of a live table"


def test_the_tables_of_an_earlier_release_come_together_before_their_next_change():
    router = Router({table: Placed(table, TABLE.name._replace(table=f"t{table}")) for table in range(4)})
    assert router.change(3) == 0
    assert [step.after for step in router.marks[0].barrier] == [[1, 2, 3]]


def test_a_copy_may_have_ended_in_a_mark_that_was_lost():
    router = Router()
    assert router.notice(BEGUN, 1) == 1
    next(router._seqs)
    assert router.change(1) == 0


def test_a_table_returns_once_its_pin_no_longer_applies():
    router = Router(rules={"s.hot": {"channel": 2}})
    assert router.notice(BEGUN, 1, "hot") == router.notice(DONE, 1, "hot") == router.change(1) == 2
    router.notice(NoticeKind.RENAMED, 1, "cold")
    assert router.change(1) == 0


def test_a_critical_table_needs_no_barrier():
    router = Router(rules={"s.t1": {"channel": "critical"}})
    for table in (1, 2):
        router.notice(BEGUN, table), router.notice(DONE, table)
    for table in (1, 2, 1):
        assert router.change(table) == 0
        assert not any(mark.barrier for mark in router.marks)


def test_by_channel_leaves_live_tables_where_they_were_copied():
    router = Router(transactions="by-channel")
    assert [router.notice(BEGUN, table) for table in (1, 2)] == [router.notice(DONE, t) for t in (1, 2)] == [0, 1]


@pytest.mark.parametrize(
    ("urls", "whole"),
    [
        (["postgresql://"], True),
        (["mine://"], True),
        (["${URL}"], True),
        (["clickhouse://", "sqlite://"], True),
        (["clickhouse://", "kafka://"], False),
    ],
)
def test_the_default_follows_the_targets(urls, whole):
    assert pipeline(*urls).keeps_transactions_whole is whole
    assert pipeline(*urls, transactions="whole").keeps_transactions_whole


def test_the_targets_without_transactions_are_built_in():
    assert set(WITHOUT_TRANSACTIONS) < entry_points(group="tailrace.writers").names
