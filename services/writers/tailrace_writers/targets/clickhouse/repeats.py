"""Holds back the changes that come again after a crash, so that readers do not see rows go back meanwhile.

They are written as one net change, once they have passed the table's highest seq, or else by the next flush.
"""

from tailrace_writers.api import Blocked, Missing, Refused, TableName, Unavailable
from tailrace_writers.targets.clickhouse.blocks import Block
from tailrace_writers.targets.clickhouse.inserts import Inserts

MOST_BYTES = 64 << 20

_failed: set[TableName] = set()  # data tables whose next write must not wait, so that its error can hold the table


class Repeats:
    def __init__(self) -> None:
        self._waiting: dict[TableName, tuple[Block, int]] = {}  # with the seq that each waits for

    @property
    def tables(self) -> list[TableName]:
        return list(self._waiting)

    @property
    def ahead(self) -> int:
        return max((seq for _, seq in self._waiting.values()), default=0)

    def write(self, block: Block, inserts: Inserts) -> None:
        name, data, reached = block.found.name, block.found.layout.data, inserts.reached(block.found)
        if name not in self._waiting and (block.seq >= reached or data in _failed):
            inserts.write(block)
            _failed.discard(data)
            return
        self._waiting[name] = self._waiting[name][0].followed_by(block) if name in self._waiting else block, reached
        if block.seq >= reached or sum(each.rows.nbytes for each, _ in self._waiting.values()) > MOST_BYTES:
            self.release(name, inserts)

    def release(self, name: TableName, inserts: Inserts) -> None:
        """Write what waits. Those rows were accepted already, so after an error they must all come again."""
        block, _ = self._waiting[name]
        try:
            inserts.write(block)
        except (Blocked, Missing, Refused) as error:
            _failed.add(block.found.layout.data)
            raise Unavailable("target", error.cause, error.remedy) from None
        del self._waiting[name]
