"""Builds a snapshot, and commits it only if the table is still as it was read.

pyiceberg itself writes neither delete files nor their manifests.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from pyiceberg import manifest
from pyiceberg.manifest import DataFile, DataFileContent, ManifestContent, ManifestEntry, ManifestFile
from pyiceberg.table import Table, update
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.refs import MAIN_BRANCH
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotSummaryCollector, Summary

from tailrace_writers.api import Progress
from tailrace_writers.targets.iceberg import parquet
from tailrace_writers.targets.iceberg.contents import Contents, Positions

FORMAT = 1
SMALL_MANIFESTS = 8  # of one kind, before they are merged
MANIFEST_FILES = 500  # the most that are merged into one

_STAMP = ("tailrace.pipeline", "tailrace.seq", "tailrace.position", "tailrace.gtids")


def progress_of(metadata: TableMetadata) -> Progress:
    """Return how far the table has come. Its properties say so, since others may expire our snapshots."""
    pipeline, seq, position, gtids = (metadata.properties.get(key, "") for key in _STAMP)
    return Progress(pipeline, int(seq or 0), position, gtids)


def is_ours(snapshot: Snapshot) -> bool:
    return bool(snapshot.summary and snapshot.summary["tailrace.seq"])


def commit(table: Table, updates: Sequence[Any]) -> Table:
    """Return the table after these updates. Raise CommitFailedException if it has changed since it was loaded."""
    before = table.metadata
    head = before.refs.get(MAIN_BRANCH)
    requirements = (
        update.AssertTableUUID(uuid=before.table_uuid),
        update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=head.snapshot_id if head else None),
        update.AssertCurrentSchemaId(current_schema_id=before.current_schema_id),
        update.AssertLastAssignedFieldId(last_assigned_field_id=before.last_column_id),
        update.AssertDefaultSpecId(default_spec_id=before.default_spec_id),
    )
    answer = table.catalog.commit_table(table, requirements, tuple(updates))
    after = answer.metadata
    if after.properties.get("write.metadata.delete-after-commit.enabled") == "true":
        logs = [{entry.metadata_file for entry in each.metadata_log} for each in (before, after)]
        remove_files(table, logs[0] - logs[1] - {answer.metadata_location})
    return Table(table.name(), after, answer.metadata_location, table.io, table.catalog, table.config)


def remove_files(table: Table, paths: Iterable[str]) -> None:
    """Remove files that nothing uses. One outside the table's folder may be somebody else's too, so it stays."""
    folder = table.location().rstrip("/") + "/"
    for path in paths:
        if path.startswith(folder) and "/../" not in path:
            with suppress(OSError):
                table.io.delete(path)


class _DeleteManifestWriter(manifest.ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


class NewSnapshot:
    """The successor of the current snapshot. `updates` change the table's definition in the same commit."""

    def __init__(self, base: Contents, updates: Sequence[Any] = ()) -> None:
        self.metadata = update.update_table_metadata(base.metadata, tuple(updates)) if updates else base.metadata
        self.id = base.metadata.new_snapshot_id()
        self.added: list[DataFile] = []
        self.removed: set[str] = set()
        self.written: list[str] = []  # the paths of the files that only this snapshot would use
        self._base, self._updates = base, updates

    def write(self, batches: Iterable[Any]) -> None:
        self._add(parquet.write_rows(self._base.io, self.metadata, batches))

    def delete(self, positions: Positions) -> None:
        partitions: defaultdict[parquet.Partition, Positions] = defaultdict(dict)
        for path, deleted in positions.items():
            partitions[parquet.partition_of(self._base.data[path])][path] = deleted
        for partition, part in partitions.items():
            self._add([file := parquet.write_deletes(self._base.io, self.metadata, partition, part)])
            self._base.cache.deletes[file.file_path] = part

    def _add(self, files: Sequence[DataFile]) -> None:
        self.added += files
        self.written += [file.file_path for file in files]

    def commit(self, progress: Progress, *, same_rows: bool = False) -> Table:
        base, stamp = self._base, dict(zip(_STAMP, map(str, progress), strict=True))
        parent, number = base.snapshot.snapshot_id if base.snapshot else None, base.metadata.next_sequence_number()
        manifests, output = self._manifests(), self._output(f"snap-{self.id}-{uuid4()}.avro")
        with manifest.write_manifest_list(2, output, self.id, parent, number, "deflate") as listing:
            listing.add_manifests(manifests)
        snapshot = Snapshot(
            snapshot_id=self.id,
            parent_snapshot_id=parent,
            sequence_number=number,
            manifest_list=output.location,
            summary=Summary(Operation.REPLACE if same_rows else self._operation(), **self._counts(), **stamp),
            schema_id=self.metadata.current_schema_id,
        )
        retention = head.model_dump(exclude={"snapshot_id"}) if (head := base.metadata.refs.get(MAIN_BRANCH)) else {}
        moved: dict[str, Any] = {"type": "branch"} | retention | {"ref-name": MAIN_BRANCH, "snapshot-id": self.id}
        updates = [update.AddSnapshotUpdate(snapshot=snapshot), update.SetSnapshotRefUpdate(**moved)]
        return commit(base.table, [*self._updates, *updates, update.SetPropertiesUpdate(updates=stamp)])

    def _operation(self) -> Operation:
        """Other writers go by this to see whether their own commits conflict."""
        kinds = {file.content for file in self.added}
        if not self.removed and kinds <= {DataFileContent.DATA}:
            return Operation.APPEND
        return Operation.OVERWRITE if DataFileContent.DATA in kinds else Operation.DELETE

    def _counts(self) -> dict[str, str]:
        changes = SnapshotSummaryCollector()
        for file in self.added:
            changes.metrics.add_file(file)
        for path in self.removed:
            changes.metrics.remove_file(self._base.files[path])
        files = [*self.added, *(file for path, file in self._base.files.items() if path not in self.removed)]
        data, deletes, equal = ([file for file in files if file.content == kind] for kind in DataFileContent)
        totals = {
            "total-data-files": len(data),
            "total-delete-files": len(deletes) + len(equal),
            "total-records": sum(file.record_count for file in data),
            "total-position-deletes": sum(file.record_count for file in deletes),
            "total-equality-deletes": sum(file.record_count for file in equal),
            "total-files-size": sum(file.file_size_in_bytes for file in files),
        }
        return changes.build() | {key: str(total) for key, total in totals.items()}

    def _manifests(self) -> list[ManifestFile]:
        """Return the snapshot's manifests. Only those that lose files, and many small ones, are written again."""
        kinds: defaultdict[tuple[int, ManifestContent], list[ManifestFile]] = defaultdict(list)
        for each, entries in self._base.manifests.items():
            if entries:
                kinds[each.partition_spec_id, each.content].append(each)
        added: defaultdict[tuple[int, ManifestContent], list[DataFile]] = defaultdict(list)
        for file in self.added:
            added[file.spec_id, ManifestContent(min(file.content, 1))].append(file)
        manifests, listed = [], self._base.manifests
        for kind in sorted(kinds.keys() | added.keys()):
            small = [each for each in kinds[kind] if len(listed[each]) < MANIFEST_FILES // SMALL_MANIFESTS]
            again = {*small} if len(small) >= SMALL_MANIFESTS else set()
            if self.removed:
                again |= {m for m in kinds[kind] if any(e.data_file.file_path in self.removed for e in listed[m])}
            carried = [entry for each in kinds[kind] if each in again for entry in listed[each]]
            if carried or added[kind]:
                manifests.append(self._manifest(*kind, added[kind], carried))
            manifests += [each for each in kinds[kind] if each not in again]
        return manifests

    def _manifest(
        self, spec_id: int, content: ManifestContent, added: Sequence[DataFile], carried: Sequence[ManifestEntry]
    ) -> ManifestFile:
        spec = self.metadata.specs()[spec_id]
        sources = {field.source_id for field in spec.fields}
        schemas = (self.metadata.schema(), *reversed(self.metadata.schemas))
        schema = next(each for each in schemas if sources <= {field.field_id for field in each.fields})
        kind = manifest.ManifestWriterV2 if content == ManifestContent.DATA else _DeleteManifestWriter
        with kind(spec, schema, self._output(f"{uuid4()}-m0.avro"), self.id, "deflate") as writer:
            for file in added:
                writer.add(ManifestEntry.from_args(data_file=file))
            for entry in carried:
                (writer.delete if entry.data_file.file_path in self.removed else writer.existing)(entry)
        return writer.to_manifest_file()

    def _output(self, name: str) -> Any:
        self.written.append(path := self._base.table.location_provider().new_metadata_location(name))
        return self._base.io.new_output(path)
