from tailrace_writers.api.abilities import Incarnation, Outline
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.state.records import Known
from tailrace_writers.state.restores import Fate, fate_of


def test_a_table_that_was_gone_when_its_outline_was_read_is_not_taken_for_an_altered_one():
    stamp = Stamp("shop/replica", "pipeline", 1, 1, 1)
    known, found = Known("created", "state", stamp.progress), Incarnation("restored", "state", str(stamp))
    assert fate_of(known, found, stamp, Outline("digest", ("primary",)), {"primary"}) is Fate.LOST
