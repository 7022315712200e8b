"""How a writer process takes its channels over."""

import logging
from collections.abc import Collection
from dataclasses import replace

from tailrace.patterns import Patterns
from tailrace_writers.ledger import Changes, Ledger, Position, channel_key, table_key
from tailrace_writers.target import Target

log = logging.getLogger(__name__)


def take_over(target: Target, pipeline_id: str, channels: Collection[int], wanted: Patterns, start: int) -> Ledger:
    """Store their positions afresh, which fences the writer before us. A new target begins at the time `start`."""
    ledger = Ledger(target)
    if any(position.pipeline != pipeline_id for position in ledger.channels.values()):
        log.warning("the target was written from topics that no longer exist, so its tables will be copied again")
        target.begin()
        ledger.commit(target, dict.fromkeys([*map(channel_key, ledger.channels), *map(table_key, ledger.tables)]))
        ledger = Ledger(target)
    start = max((position.began for position in ledger.channels.values()), default=start)
    changes: Changes = {}
    for number in channels:
        new = Position(pipeline_id, number, offset=None if start else 0, time=start, began=start)
        changes[channel_key(number)] = ledger.channels.get(number, new)
    target.begin()
    ledger.commit(target, changes)

    ledger = Ledger(target)  # the writer before us may have committed until now
    changes = {}
    for record in (record for record in ledger.tables.values() if record.channel in channels):
        if record.name not in wanted and record.physicals:  # its rows stay
            changes[table_key(record.id)] = replace(record, table=None, shadow=None, copy=0)
            if record.shadow:
                target.drop(record.shadow.name)
        elif record.aside:
            changes[table_key(record.id)] = record
    if changes:
        target.begin()
        ledger.commit(target, changes)
    return ledger
