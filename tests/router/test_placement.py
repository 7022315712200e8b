from hypothesis import given, settings
from hypothesis import strategies as st

from tailrace.marks import Notice, NoticeKind, Subject
from tailrace_router.placement import Placement


def begun(table_id, *relatives):
    return Notice(NoticeKind.COPY_BEGUN, [Subject(table_id, "s", f"t{table_id}", 1)], relatives=list(relatives))


def test_strangers_spread_over_the_channels():
    placement = Placement(4, {})
    for table_id in range(8):
        list(placement.steps(begun(table_id)))
    assert sorted(map(placement.channel, range(8))) == [0, 0, 1, 1, 2, 2, 3, 3]


@settings(derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 9), st.sets(st.integers(0, 9), max_size=2))))
def test_relatives_share_a_channel_and_every_move_is_a_barrier(notices):
    placement = Placement(3, {})
    for table_id, relatives in notices:
        before = {known: placed.channel for known, placed in placement.tables.items()}
        *leaving, (channel, step) = placement.steps(begun(table_id, *relatives - {table_id}))
        moved = {known for known in before if placement.channel(known) != before[known]}
        assert {placement.channel(known) for known in {table_id, *(relatives & before.keys())}} == {channel}
        assert set(step.moving) == moved
        assert step.after == sorted({before[known] for known in moved}) == sorted(source for source, _ in leaving)
