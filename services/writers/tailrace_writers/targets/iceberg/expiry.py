"""Expires old snapshots, and removes the files that only they used."""

import time
from collections.abc import Iterable

from pyiceberg.manifest import ManifestFile, read_manifest_list
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot, ancestors_of

from tailrace_writers.targets.iceberg.commit import commit, is_ours, remove_files

AGE, FEWEST = "history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep"
DEFAULTS = {AGE: "3600000", FEWEST: "10"}
TOGETHER = 10  # snapshots are expired this many at a time
MOST = 100


def collects_garbage(table: Table) -> bool:
    return table.properties.get("gc.enabled", "true").lower() == "true"


def outdated(metadata: TableMetadata, now: float) -> list[Snapshot]:
    """Return the snapshots that may expire, oldest first.

    A snapshot's age counts from when it was replaced, since a reader may have begun just before that.
    """
    if (head := metadata.refs.get(MAIN_BRANCH)) is None:
        return []
    settings = DEFAULTS | metadata.properties
    age, fewest = head.max_snapshot_age_ms or int(settings[AGE]), head.min_snapshots_to_keep or int(settings[FEWEST])
    named = {ref.snapshot_id for ref in metadata.refs.values()}
    for name, ref in metadata.refs.items():
        if name != MAIN_BRANCH and ref.snapshot_ref_type == SnapshotRefType.BRANCH:
            named.update(each.snapshot_id for each in ancestors_of(metadata.snapshot_by_id(ref.snapshot_id), metadata))
    line = list(ancestors_of(metadata.current_snapshot(), metadata))
    pairs = list(zip(line[1:], line, strict=False))[max(0, fewest - 1) :]
    return [old for old, new in pairs[::-1] if new.timestamp_ms + age <= now * 1000 and old.snapshot_id not in named]


def expire(table: Table) -> Table:
    if not collects_garbage(table) or len(old := outdated(table.metadata, time.time())[:MOST]) < TOGETHER:
        return table
    table = commit(table, [update.RemoveSnapshotsUpdate(snapshot_ids=[each.snapshot_id for each in old])])
    # A later snapshot of ours adds only new files, so if it uses an expired one's file, its parent does too.
    left = {each.snapshot_id: each for each in table.metadata.snapshots}
    later = (each for each in left.values() if (each.sequence_number or 0) > (old[-1].sequence_number or 0))
    implied = {each.snapshot_id for each in later if is_ours(each) and each.parent_snapshot_id in left}
    roots = [each for id, each in left.items() if id not in implied]
    gone = [each for each in old if each.snapshot_id not in left]
    kept = _manifests(table, roots)
    unused = _manifests(table, gone, lenient=True) - kept
    paths = _files(table, unused, lenient=True) - _files(table, kept) if unused else set()
    remove_files(table, [*paths, *(each.manifest_path for each in unused), *(each.manifest_list for each in gone)])
    return table


def all_files(table: Table) -> list[str]:
    """Return the paths of the files that any of the table's snapshots uses, and of its metadata."""
    snapshots, log = table.metadata.snapshots, table.metadata.metadata_log
    manifests = _manifests(table, snapshots, lenient=True)
    listings = [*(each.manifest_path for each in manifests), *(each.manifest_list for each in snapshots)]
    return [
        *_files(table, manifests, lenient=True),
        *listings,
        *(e.metadata_file for e in log),
        table.metadata_location,
    ]


def _manifests(table: Table, snapshots: Iterable[Snapshot], *, lenient: bool = False) -> set[ManifestFile]:
    """With `lenient`, skip what another process has removed already."""
    found: set[ManifestFile] = set()
    for snapshot in snapshots:
        try:
            found.update(read_manifest_list(table.io.new_input(snapshot.manifest_list)))
        except FileNotFoundError:
            if not lenient:
                raise
    return found


def _files(table: Table, manifests: Iterable[ManifestFile], *, lenient: bool = False) -> set[str]:
    found: set[str] = set()
    for manifest in manifests:
        try:
            found.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io))
        except FileNotFoundError:
            if not lenient:
                raise
    return found
