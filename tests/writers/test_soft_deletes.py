"""The runtime's part in soft deletes, with a writer that keeps its rows in a dict."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.encoding import ABSENT, event
from support.tables import BIGINT, INT, VARCHAR, index, table_of, text
from tailrace.config.rules import TargetRule
from tailrace.errors import Corrupt, Refused
from tailrace.shaping.soft_deletes import DELETED_AT, with_times
from tailrace.wire.events import Op
from tailrace.wire.routed import joined
from tailrace_writers import api
from tailrace_writers.connection.memory_store import MemoryStore
from tailrace_writers.connection.scanned_marking import ScannedMarking
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel import soft_deletes as kernel
from tailrace_writers.kernel.fold import Batch, Layout

SOURCE = table_of({"id": INT, "v": VARCHAR}, (1,), index("v", 2, kind="unique"))
STORED = with_times(SOURCE, TargetRule(deletes="soft", synced_at=True))
LAYOUT = Layout(STORED, whole_deletes=True)


class Blind(api.Writer):
    exists = create = rename = truncate = drop = None

    def __init__(self):
        super().__init__("", None, "p/t")
        self.rows = {}

    def write(self, changes):
        assert not len(changes.deletes)
        self.rows |= {row[0]: row for row in changes.upserts.tuples()}


class Seeing(Blind):
    def read(self, name, table, keys):
        return [self.rows[id] for (id,) in keys if id in self.rows]


def target_of(writer):
    return Target(writer, MemoryStore(), lambda _: None)


CHANGES = st.tuples(st.sampled_from(["put", "delete", "delete by key", "move"]), st.integers(0, 3), st.integers(0, 3))


@given(st.lists(st.lists(CHANGES, max_size=8), max_size=5))
def test_however_changes_are_batched_a_deleted_row_has_its_last_values(batches):
    target, live, deleted = target_of(Seeing()), {}, {}
    for number, changes in enumerate(batches):
        events, before = [], dict(target.writer.rows)
        for place, (kind, id, other) in enumerate(changes):
            old = (id, live[id]) if id in live else None
            if kind == "put":
                live[id] = f"{number}/{place}"
                events.append(event(SOURCE, Op.UPDATE if old else Op.INSERT, old, (id, live[id])))
            elif kind == "delete by key":  # as a repair's, which may name a row that is not there
                events.append(event(SOURCE, Op.DELETE, (id, ABSENT)))
                deleted |= {id: live.pop(id)} if old else {}
            elif old and (kind == "delete" or other not in live):
                new = None if kind == "delete" else (other, live[id])
                events.append(event(SOURCE, Op.UPDATE if new else Op.DELETE, old, new))
                deleted[id] = live.pop(id)
                live |= [new] if new else []
        (batch := Batch(LAYOUT)).add(kernel.with_times(LAYOUT, joined(events), 1))
        target.write(SOURCE.name, batch)
        rows = target.writer.rows
        assert {id: v for id, v, at, _ in rows.values() if at is None} == live
        assert {id: v for id, v, at, _ in rows.values() if at} == {id: v for id, v in deleted.items() if id not in live}
        written = {id for kind, *ids in changes if kind in ("put", "move") for id in ids}
        assert all(rows[id] == row for id, row in before.items() if row[2] and id not in written)


def test_a_truncated_event_is_corrupt():
    whole = event(SOURCE, Op.UPDATE, (1, "a"), (1, "b"))
    for size in range(len(whole)):
        with pytest.raises(Corrupt):
            kernel.with_times(LAYOUT, joined([whole[:size]]), 1)


def test_only_the_key_stays_unique_and_a_table_without_the_settings_stays_as_it_is():
    assert [each.kind for each in STORED.indexes] == ["primary", "plain"]
    assert with_times(SOURCE, TargetRule(synced_at=True)).indexes == SOURCE.indexes
    assert with_times(SOURCE, TargetRule(deletes="hard", synced_at=False)) is SOURCE
    with pytest.raises(Refused, match=f"has a column {DELETED_AT.name} already"):
        with_times(table_of({"id": INT, DELETED_AT.name: INT}), TargetRule(deletes="soft"))


def test_a_writer_that_cannot_read_is_refused_soft_deletes_but_not_synced_at():
    for writer, lacking in ((Blind(), "read"), (Seeing(), "read_back")):
        (problem,) = target_of(writer).problems([STORED])
        assert problem.cause.endswith(f"lacks the method {lacking}") and "deletes: hard" in problem.remedy
        assert not target_of(writer).problems([with_times(SOURCE, TargetRule(synced_at=True))])


class Tables(api.Writer):
    exists = create = rename = truncate = drop = None

    def __init__(self, **tables):
        super().__init__("", None, "p/t")
        self.tables = tables

    def write(self, changes):
        self.tables[changes.name.table] += changes.upserts.tuples()

    def read(self, name, table, keys):
        return [row for row in self.tables[name.table] if row[:1] in keys]

    def read_back(self, name, table, options):
        return self.tables[name.table]


def test_rows_that_are_read_back_for_a_copy_are_converted_exactly_or_refused():
    then, now = datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)
    new = with_times(table_of({"id": BIGINT, "v": text(size=2)}), TargetRule(deletes="soft"))
    new = replace(new, columns=(*new.columns[:2], replace(DELETED_AT, fill="2021-01-01 00:00:00")))
    writer = Tables(old=[(1, "a", then, then), (2, "b", None, then), (3, "too long", None, then)], new=[(3, "c", None)])
    old = api.Predecessor(api.TableName("s", "old"), STORED, None, {c.id: c for c in STORED.columns[:3]})
    keep = partial(ScannedMarking(target_of(writer), 1).keep_absent, api.TableName("s", "new"), new)
    for _ in range(2):
        keep(old)
        assert writer.tables["new"] == [(3, "c", None), (1, "a", then), (2, "b", now)]
    with pytest.raises(Refused, match="lack a column of its new key"):
        keep(old._replace(sources={DELETED_AT.id: DELETED_AT}))
    writer.tables["old"].append((4, "too long", then, then))
    with pytest.raises(Refused, match="the column v does not fit"):
        keep(old)
