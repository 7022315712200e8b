import pytest

from tailrace.errors import Unavailable
from tailrace_writers.state.channel_sync import ChannelSync
from tailrace_writers.state.records import Position


def test_a_channel_takes_no_mark_once_it_is_unknown_whether_a_table_has_rejoined():
    def lose_the_answer():
        raise Unavailable("target", "the connection was lost")

    sync = ChannelSync(Position("pipeline", 0))
    sync.take(5, 1000)
    with pytest.raises(Unavailable):
        sync.rejoin(5, 1000, lose_the_answer)
    with pytest.raises(Unavailable, match="the connection was lost"):
        sync.take(6, 1001)
