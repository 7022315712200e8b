"""The accepted changes of a table with no key, where each delete removes one of the rows that equal it."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyroaring import BitMap

from tailrace_writers.targets.iceberg import keys
from tailrace_writers.targets.iceberg.contents import Contents, Positions
from tailrace_writers.targets.iceberg.pending import Pending


class PendingKeyless(Pending):
    """Its key is the whole row. An insert and a delete of equal rows cancel out, in whichever order they come."""

    def _keep(self, deletes: Any, upserts: Any) -> int:
        self._keys.append(deletes)
        return self._size + 1  # so that a batch with no inserts has a number of its own

    def rows(self, wanted: Any = None) -> Iterator[Any]:
        inserted = self._matching(self.keys(), self._all_upserts()) if len(self.keys()) else BitMap()
        first = 0
        for rows in self._all_upserts():
            yield keys.take(rows, first, BitMap(range(first, first + len(rows))) - inserted)
            first += len(rows)

    def positions(self, contents: Contents) -> Positions:
        deletes = self.keys()
        if not len(deletes):
            return {}
        sought = keys.encoded(deletes)
        inserted = pa.concat_tables(self._among(sought, rows) for rows in self._all_upserts())
        cancelled = self._matching(inserted, iter([deletes]))
        deletes = keys.take(deletes, 0, BitMap(range(len(deletes))) - cancelled)
        copies = contents.locate(deletes)
        chosen, positions, first = self._matching(deletes, contents.rows_at(self.schema, copies)), {}, 0
        for path, found in copies.items():
            numbered = pa.table({"position": keys.positions_in(found)})
            positions[path] = keys.bitmap(keys.take(numbered, first, chosen)["position"])
            first += len(found)
        return {path: found for path, found in positions.items() if found}

    def is_in(self, contents: Contents) -> bool:
        return False  # nothing tells these rows from earlier ones

    def _all_upserts(self) -> Iterator[Any]:
        return (rows for _, rows in self._batches())

    def _among(self, sought: Any, rows: Any) -> Any:
        return rows.filter(pc.is_in(keys.encoded(rows), sought)) if len(rows) else rows

    def _matching(self, wanted: Any, batches: Iterator[Any]) -> BitMap:
        """Return the numbers of the batches' rows that are matched, each by a wanted row of its own."""
        sought, values, numbers, first = keys.encoded(wanted), [], [], 0
        for rows in filter(len, batches):
            places = pc.indices_nonzero(pc.is_in(encoded := keys.encoded(rows), sought)).cast(pa.int64())
            values.append(encoded.take(places))
            numbers.append(pc.add(places, first))
            first += len(rows)
        if not (values and len(wanted)):
            return BitMap()
        matched = pc.is_in(keys.distinguished(pa.concat_arrays(values)), keys.distinguished(sought))
        return keys.bitmap(pa.concat_arrays(numbers).filter(matched))
