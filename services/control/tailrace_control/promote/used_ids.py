"""Finds ids that were assigned after the last inventory to rows that are gone. Only the topics still have them."""

from dataclasses import replace

from tailrace.model.objects import COUNTER, SourceObject
from tailrace.model.table import TableName
from tailrace.topics.scan import Scanner, whole_events
from tailrace.topics.schema_history import SchemaHistory
from tailrace.wire.envelope import Envelope
from tailrace.wire.events import Op
from tailrace.wire.values import decode_event
from tailrace_capture.state.inventory import Inventory

_TAKE_AWAY = (Op.DELETE, Op.FRAGMENT)  # a fragment may be part of a delete


def with_used_ids(
    inventory: Inventory, scanner: Scanner, history: SchemaHistory, names: dict[int, TableName]
) -> Inventory:
    """Return the inventory with its counters past those ids. `names` are the tables that have counters, by id."""
    counters = {(item.place, item.name): int(item.value) for item in inventory.items if item.kind == COUNTER}
    for topic in {scanner.kafka.changes(name.schema) for name in names.values()}:
        for partition in range(scanner.partitions.get(topic, 0)):
            values = (message.value() or b"" for message in scanner.since(topic, partition, inventory.time // 1000))
            for event in whole_events(values, lambda head: head.table_id in names and head.op in _TAKE_AWAY):
                envelope = Envelope.of(event)
                table, name = history.definition(envelope.table_id, envelope.version).table, names[envelope.table_id]
                row = decode_event(table, event)[0] or {}
                for column in table.columns:
                    if column.auto_increment and isinstance(used := row.get(column.id), int):
                        counters[name, column.name] = max(counters.get((name, column.name), 1), used + 1)
    items = [item for item in inventory.items if item.kind != COUNTER]
    items += [SourceObject(COUNTER, *name, column, str(least)) for (name, column), least in counters.items()]
    return replace(inventory, items=items)
