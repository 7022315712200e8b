"""Finds the positions of keys in data files.

Each file has an index of its own, which is built when a key is first sought there. A data file never changes, so its
index is right for every snapshot that has the file, whoever has compacted, deleted or expired anything.
"""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyiceberg.io import FileIO
from pyiceberg.manifest import DataFile
from pyroaring import BitMap

from tailrace_writers.targets.iceberg import keys, parquet
from tailrace_writers.targets.iceberg.scratch import Scratch

RUN_BYTES = 8 << 20  # of keys that are sorted together


class KeyIndex:
    """One table's indexes, each as sorted runs of keys with their positions."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._runs: dict[str, list[object]] = {}  # their names in the scratch file, by the data file's path
        self._schema: Any = None

    def find(self, io: FileIO, file: DataFile, schema: Any, wanted: Any) -> BitMap:
        """Return the positions of the rows with these encoded keys, deleted ones included."""
        if self._schema is None or not schema.equals(self._schema, check_metadata=True):
            self.keep(())
            self._schema = schema
        if file.file_path not in self._runs:
            self._runs[file.file_path] = list(self._build(io, file))
        found = BitMap()
        for run in map(self._scratch.get, self._runs[file.file_path]):
            found |= keys.bitmap(run["position"].take(keys.search(run["key"].chunk(0), wanted)))
        return found

    def keep(self, paths: Collection[str]) -> None:
        """Forget all other files."""
        for path in [path for path in self._runs if path not in paths]:
            for run in self._runs.pop(path):
                self._scratch.forget(run)

    def _build(self, io: FileIO, file: DataFile) -> Iterator[object]:
        held, first = [], 0
        for start, rows in parquet.read_rows(io, file, self._schema):
            held.append(keys.encoded(rows))
            if (end := start + len(rows)) == file.record_count or sum(part.nbytes for part in held) >= RUN_BYTES:
                run = pa.concat_arrays(held)
                if len(order := pc.sort_indices(run)[: len(run) - run.null_count]):
                    positions = pc.add(order.cast(pa.int64()), first).cast(pa.uint32())
                    self._scratch.put(name := object(), pa.table({"key": run.take(order), "position": positions}))
                    yield name
                held, first = [], end
