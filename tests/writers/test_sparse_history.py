"""What a history writer gets of an update that leaves out an unchanged value."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from support.encoding import ABSENT, event
from support.tables import INT, VARCHAR, table_of
from tailrace.config.rules import TargetRule
from tailrace.model.table import POSTGRESQL_ENGINE, TableName
from tailrace.shaping import Shape
from tailrace.wire.events import Op
from tailrace.wire.routed import joined
from tailrace_writers.api import UNCHANGED, HistoryWriter
from tailrace_writers.connection.memory_store import MemoryStore
from tailrace_writers.connection.target import Target
from tailrace_writers.rows.transaction import Transaction
from tailrace_writers.state.context import TableTrouble
from tailrace_writers.state.records import Physical, TableRecord
from tailrace_writers.state.table_mapping import TableMapping

NAME = TableName("shop", "t")
TABLE = replace(table_of({"id": INT, "body": VARCHAR, "note": VARCHAR}), name=NAME, engine=POSTGRESQL_ENGINE)


class Recorder(HistoryWriter):
    def __init__(self):
        super().__init__("recorder://", None, "p/t")
        self.rows = []

    def exists(self, name):
        return True

    def create(self, name, table, options):
        raise AssertionError

    def notice(self, notice):
        raise AssertionError

    def append(self, events):
        for _seq, _op, _before, after, _origin, _link, _unknown in events.read(convert=lambda _: str):
            self.rows.append(after)


def send_update(writer):
    record = TableRecord(1, NAME, 1, table=Physical(NAME, 1))
    context = Mock(pace=None, settings=Mock(on_error="hold"), state_store=Mock(tables={1: record}, letters={}))
    context.mappings.of.return_value = TableMapping(Shape(TABLE, TargetRule(), Mock()), TABLE)
    context.table.return_value = TABLE
    context.dead_letter_topic.fetch.return_value = {}
    transaction = Transaction(context, Target(writer, MemoryStore(), lambda _: None), Mock(), Mock())
    payload = joined([event(TABLE, Op.UPDATE, None, (1, ABSENT, None))])
    transaction.add(record, Mock(payload=payload, version=1, events=1, copy=0, cascades=False))
    transaction.write()


def test_a_writer_that_opts_in_can_tell_unchanged_from_null():
    writer = Recorder()
    writer.sparse = True
    send_update(writer)
    assert writer.rows == [("1", UNCHANGED, None)]


def test_any_other_writer_is_held():
    with pytest.raises(TableTrouble) as held:
        send_update(writer := Recorder())
    assert writer.rows == [] and 'ALTER TABLE "shop"."t" REPLICA IDENTITY FULL' in held.value.error.remedy
