"""One table's accepted changes, until they are flushed."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyroaring import BitMap

from tailrace_writers.api import Table
from tailrace_writers.targets.iceberg import keys
from tailrace_writers.targets.iceberg.contents import Contents, Positions
from tailrace_writers.targets.iceberg.scratch import Scratch
from tailrace_writers.targets.iceberg.types import columns_of

HELD_BYTES = 256 << 10  # larger batches wait on disk


class Pending:
    """Changes are numbered in the order of their coming."""

    def __init__(self, base: Contents, table: Table, scratch: Scratch) -> None:
        self.base = base  # the table as it was at the first of them
        self.table = table
        self.schema = columns_of(base.metadata.schema(), table.columns)
        self.key_schema = columns_of(base.metadata.schema(), table.key_columns or table.columns)
        self.lowest = self.highest = 0  # of the seqs
        self._keys: list[Any] = []
        self._size = 0
        self._upserts: dict[int, Any] = {}  # by the number of the first; None for those on disk
        self._scratch = scratch

    def add(self, deletes: Any, upserts: Any, seqs: Any) -> None:
        lowest, highest = (each.as_py() or 0 for each in pc.min_max(seqs).values())
        self.lowest, self.highest = min(self.lowest, lowest) if self._keys else lowest, max(self.highest, highest)
        first = self._keep(deletes, upserts)
        self._size = first + len(upserts)
        self._upserts[first] = upserts if upserts.nbytes <= HELD_BYTES else None
        if self._upserts[first] is None:
            self._scratch.put((self, first), upserts)

    def _keep(self, deletes: Any, upserts: Any) -> int:
        """Keep the keys that are to be deleted from the table, and return the number of the first upsert."""
        self._keys += [deletes, upserts.select(self.key_schema.names)]
        return self._size + len(deletes)

    def _batches(self) -> Iterator[tuple[int, Any]]:
        for first, held in self._upserts.items():
            yield first, self._scratch.get((self, first)) if held is None else held

    def positions(self, contents: Contents) -> Positions:
        """Return where the rows are that the changes delete or replace."""
        return contents.locate(self.keys())

    def keys(self) -> Any:
        return pa.concat_tables(self._keys)

    def rows(self, wanted: Any = None) -> Iterator[Any]:
        """Yield the rows whose last change is an upsert: all, or those with these encoded keys."""
        changed = keys.encoded(self.keys())
        last = keys.last_of_each(changed)
        if wanted is not None:
            last &= keys.bitmap(pc.indices_nonzero(pc.is_in(changed, wanted))) if len(changed) else BitMap()
        del changed
        for first, rows in self._batches():
            yield keys.take(rows, first, last)

    def is_in(self, contents: Contents) -> bool:
        """Whether the table has exactly these changes already."""
        found, count = contents.locate(self.keys()), 0
        for rows in filter(len, self.rows()):
            stored = contents.rows_at(self.schema, contents.locate(rows.select(self.key_schema.names)))
            stored, count = pa.concat_tables([self.schema.empty_table(), *stored]), count + len(rows)
            if not self._sorted(stored).equals(self._sorted(rows)):
                return False
        return count == sum(map(len, found.values()))

    def _sorted(self, rows: Any) -> Any:
        """Return the rows in the order of their keys, with floats as their bits, so that NaN equals itself."""
        rows = rows.take(pc.sort_indices(keys.encoded(rows.select(self.key_schema.names))))
        bits = {pa.float32(): pa.int32(), pa.float64(): pa.int64()}
        columns = [c.combine_chunks().view(bits[c.type]) if c.type in bits else c for c in rows.columns]
        return pa.table(columns, names=rows.column_names)

    def close(self) -> None:
        for first in self._upserts:
            self._scratch.forget((self, first))
