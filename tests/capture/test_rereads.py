"""`wait` and the end of a copy wait for the keys that were pending at some seq, so a key must keep its age."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tailrace.model.table import POSTGRESQL_ENGINE, Column, Definition, Table, TableName
from tailrace.wire import values
from tailrace.wire.events import Op
from tailrace_capture.copying.rereads import Rereads
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Change
from tailrace_capture.sources.postgresql.catalog.reading import CHARSETS
from tailrace_capture.sources.postgresql.catalog.types import type_of
from tailrace_capture.state.checkpoint import Tracked

KEY = Column(1, "id", type_of("integer"))


@pytest.mark.parametrize("engine", [POSTGRESQL_ENGINE, "innodb"])
def test_a_pending_row_keeps_its_age_when_a_partial_change_moves_it(engine):
    table = Table(TableName("s", "t"), (KEY, Column(2, "large", type_of("text"))), (1,), engine=engine)
    tracked, progress = Tracked(1, table.name, flowing=True), SimpleNamespace(seq=5)
    tables = Mock(unsettled={}, by_id={1: tracked}, codecs={1: TableCodec(Definition(1, 1, table), CHARSETS)})
    tables.ruling.return_value.filtered = False
    rereads = Rereads(tables, Mock(), progress, Mock())
    old, new = (values.encode([KEY], [number]) for number in (1, 2))
    rereads.add(tracked, [old])

    progress.seq = 9
    list(rereads.sift(Change(1, Op.DELETE, [old, None], None, b"", link=1)))
    list(rereads.sift(Change(1, Op.INSERT, [old, None], [new, None], b"", link=-1)))

    assert tracked.pending == {new.hex(): 5}
