"""Chooses the files to rewrite after a commit, and rewrites them.

Files are merged with others of about their size, so a row is rewritten only a few times however large its table is.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import log

from pyiceberg.manifest import DataFile

from tailrace_writers.targets.iceberg import parquet
from tailrace_writers.targets.iceberg.commit import NewSnapshot
from tailrace_writers.targets.iceberg.contents import Contents
from tailrace_writers.targets.iceberg.types import arrow_schema, stored_type

MERGED = 10  # the files of one size in a partition that are merged
TINY_BYTES = 32 << 10  # all smaller files count as one size
DELETED_SHARE = 0.3  # of a file's rows, from which it is rewritten


def compacted(contents: Contents) -> NewSnapshot | None:
    """Return a snapshot with the same rows in fewer files, if one is due."""
    fields = contents.metadata.schema().fields
    data = _data_files(contents) if all(stored_type(field.field_type) for field in fields) else []
    staying = contents.data.keys() - set(data)
    deletes = {path for path, deleted in contents.deletes.items() if not deleted.keys() <= staying}
    for group in _crowds(contents.files[path] for path in contents.deletes.keys() - deletes):
        deletes.update(file.file_path for file in group)
    if not (data or deletes):
        return None
    snapshot = NewSnapshot(contents)
    snapshot.removed = {*data, *deletes}
    snapshot.write(contents.rows(arrow_schema(fields), data))
    kept = contents.union(contents.deletes[path] for path in deletes)
    snapshot.delete({path: positions for path, positions in kept.items() if path in staying})
    return snapshot


def _data_files(contents: Contents) -> list[str]:
    """Return about two full files' worth at most, so that the next flush is not put off for long."""
    full = parquet.file_bytes(contents.metadata)
    worn = {
        contents.data[path]
        for path, deleted in contents.deleted.items()
        if len(deleted) >= DELETED_SHARE * contents.data[path].record_count
    }
    small = (file for file in contents.data.values() if file.file_size_in_bytes < full // 4 and file not in worn)
    chosen, room = [], 2.0 * full
    for group in [*([file] for file in sorted(worn, key=lambda file: repr(file.partition))), *_crowds(small)]:
        for file in group:
            if room > 0:
                chosen.append(file.file_path)
                live = 1 - len(contents.deleted.get(file.file_path, ())) / max(1, file.record_count)
                room -= live * file.file_size_in_bytes
    return chosen


def _crowds(files: Iterable[DataFile]) -> Iterator[list[DataFile]]:
    groups: defaultdict[object, list[DataFile]] = defaultdict(list)
    for file in files:
        groups[parquet.partition_of(file), int(log(max(1, file.file_size_in_bytes / TINY_BYTES), MERGED))].append(file)
    return (group[::-1] for group in groups.values() if len(group) >= MERGED)  # manifests list the newest first
