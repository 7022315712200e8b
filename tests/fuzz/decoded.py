"""What must hold for whatever a source's decoder accepts."""

from collections.abc import Mapping
from contextlib import suppress

from capture.mysql.kernel.decoding import messages_of
from support.encoding import frame
from tailrace.errors import Refused
from tailrace.wire.events import Op
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Events
from tailrace_writers.kernel.fold import Batch, Layout


class Checker:
    def __init__(self, codecs: Mapping[int, TableCodec]) -> None:
        self._codecs = codecs
        self._layouts = {id: Layout(codec.definition.table) for id, codec in codecs.items()}

    def __call__(self, events: Events) -> int:
        """Check that decoded events can be spooled, taken apart, published and folded, and return their number."""
        dumped = events.dump()
        assert Events.load(dumped).dump() == dumped
        changes = events.changes(self._codecs)
        messages = messages_of(events, partitions=3)
        assert len(changes) == len(events) <= len(messages)
        if len(messages) == len(changes):  # none went as fragments
            for change, (value, _, _) in zip(changes, messages, strict=True):
                assert change.op <= Op.COPY
                with suppress(Refused):  # for its absent columns
                    Batch(self._layouts[change.table_id]).add(frame([value]))
        return len(events)
