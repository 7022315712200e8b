"""Passes events through the rules to the publisher. Every published event goes this way."""

from collections.abc import Callable

from tailrace_capture.kernel.events import Events
from tailrace_capture.kernel.shaping import shape_events
from tailrace_capture.tables.tracker import TableTracker


def emit(tables: TableTracker, add: Callable[[Events], None], events: Events) -> None:
    shapers = tables.codecs.shapers
    shaped = shapers.keys() & events.tables() if shapers else ()
    add(shape_events(events, shapers) if shaped else events)
    for table_id in shaped:
        if shapers[table_id].null_keys or shapers[table_id].undecided:
            shapers[table_id].null_keys = shapers[table_id].undecided = 0
            tables.interrupt(tables.by_id[table_id], "a row does not fit its rules")
