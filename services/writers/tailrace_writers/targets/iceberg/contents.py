"""The files and rows of a table's current snapshot. What is read of a file is kept, since files never change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestEntry, ManifestFile, read_manifest_list
from pyiceberg.table import Table
from pyroaring import BitMap

from tailrace_writers.targets.iceberg import keys, parquet
from tailrace_writers.targets.iceberg.bounds import KeyRange
from tailrace_writers.targets.iceberg.key_index import KeyIndex
from tailrace_writers.targets.iceberg.scratch import Scratch

Positions = dict[str, BitMap]  # by the data file's path


class FileCache:
    """What one connection has read or written of one table's files."""

    def __init__(self, scratch: Scratch) -> None:
        self.manifests: dict[ManifestFile, list[ManifestEntry]] = {}  # their live entries
        self.deletes: dict[str, Positions] = {}
        self.index = KeyIndex(scratch)


class Contents:
    def __init__(self, table: Table, cache: FileCache) -> None:
        self.table, self.io, self.metadata, self.cache = table, table.io, table.metadata, cache
        self.snapshot = table.current_snapshot()

    @cached_property
    def manifests(self) -> dict[ManifestFile, list[ManifestEntry]]:
        listed = read_manifest_list(self.io.new_input(self.snapshot.manifest_list)) if self.snapshot else ()
        known = self.cache.manifests
        self.cache.manifests = {m: known[m] if m in known else m.fetch_manifest_entry(self.io) for m in listed}
        return dict(self.cache.manifests)

    @cached_property
    def files(self) -> dict[str, DataFile]:
        """Return the data files and the delete files, by their paths."""
        files = {e.data_file.file_path: e.data_file for entries in self.manifests.values() for e in entries}
        self.cache.index.keep(files)
        self.cache.deletes = {path: found for path, found in self.cache.deletes.items() if path in files}
        return files

    @cached_property
    def data(self) -> dict[str, DataFile]:
        for file in self.files.values():
            if file.content == DataFileContent.EQUALITY_DELETES:
                raise parquet.unreadable("equality deletes")
            if file.file_format != FileFormat.PARQUET:
                raise parquet.unreadable("files that are not Parquet")
        return {path: file for path, file in self.files.items() if file.content == DataFileContent.DATA}

    @cached_property
    def deletes(self) -> dict[str, Positions]:
        """Return what each delete file deletes."""
        for path in self.files.keys() - self.data.keys() - self.cache.deletes.keys():
            self.cache.deletes[path] = parquet.read_deletes(self.io, self.files[path])
        return dict(self.cache.deletes)

    @cached_property
    def deleted(self) -> Positions:
        return self.union(self.deletes.values())

    def union(self, several: Iterable[Positions]) -> Positions:
        """Unite positions, leaving out those of files that are gone."""
        united: defaultdict[str, BitMap] = defaultdict(BitMap)
        for each in several:
            for path in each.keys() & self.data.keys():
                united[path] |= each[path]
        return dict(united)

    def locate(self, wanted: Any) -> Positions:
        """Return where the live rows are that have these keys, which are a table of the key's fields."""
        if not len(wanted):
            return {}
        found, encoded = {}, None
        for file in filter(KeyRange(wanted).overlaps, self.data.values()):
            encoded = keys.encoded(wanted) if encoded is None else encoded
            if positions := self.cache.index.find(self.io, file, wanted.schema, encoded):
                found[file.file_path] = positions - self.deleted.get(file.file_path, BitMap())
        return {path: positions for path, positions in found.items() if positions}

    def rows_at(self, schema: Any, positions: Mapping[str, BitMap]) -> Iterator[Any]:
        for path, wanted in positions.items():
            yield from (rows for _, rows in parquet.read_rows(self.io, self.data[path], schema, wanted))

    def rows(self, schema: Any, paths: Iterable[str] | None = None) -> Iterator[Any]:
        """Yield the live rows of those data files, or of all."""
        for path in self.data if paths is None else paths:
            live = BitMap(range(self.data[path].record_count)) - self.deleted.get(path, BitMap())
            yield from self.rows_at(schema, {path: live})
