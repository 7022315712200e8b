"""Buffers each table's changes, and at a flush commits one snapshot for each table that has any."""

import logging
import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from threading import Lock
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table as IcebergTable

from tailrace_writers import api
from tailrace_writers.api import (
    Changes,
    Column,
    Missing,
    Progress,
    Refused,
    Table,
    TableName,
    TailraceError,
    Unavailable,
)
from tailrace_writers.api.spelling import text_or_none
from tailrace_writers.targets.iceberg import alteration, expiry, parquet
from tailrace_writers.targets.iceberg.commit import NewSnapshot, progress_of, remove_files
from tailrace_writers.targets.iceberg.compaction import compacted
from tailrace_writers.targets.iceberg.contents import Contents
from tailrace_writers.targets.iceberg.definition import added_columns, ownership, schema_of, spec_of
from tailrace_writers.targets.iceberg.faults import COPY_AGAIN, faults
from tailrace_writers.targets.iceberg.keyless import PendingKeyless
from tailrace_writers.targets.iceberg.keys import encoded
from tailrace_writers.targets.iceberg.lake import Lake, without_nulls
from tailrace_writers.targets.iceberg.options import IcebergOptions, TableOptions
from tailrace_writers.targets.iceberg.pending import Pending
from tailrace_writers.targets.iceberg.scratch import Scratch
from tailrace_writers.targets.iceberg.types import from_python, to_python, to_stored
from tailrace_writers.targets.iceberg.verify import IcebergReader

ATTEMPTS = 10  # of a commit that other processes keep overtaking

log = logging.getLogger(__name__)

# These are kept per process, by owner and name: lanes share a spread table, and all of them restart after a fault.
_locks: defaultdict[tuple[str, TableName], Lock] = defaultdict(Lock)
_refusals: dict[tuple[str, TableName], TailraceError] = {}


class IcebergWriter(api.Writer, api.Verifiable):
    Options = IcebergOptions
    TableOptions = TableOptions
    flush_seconds = 60
    keyless = True
    ignores_column_case = True  # as most engines do
    harmless_seconds = math.inf  # see `_commit`

    def __init__(self, url: str, options: IcebergOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        self._lake = Lake(url, options)
        self._scratch = Scratch()
        self._pending: dict[TableName, Pending] = {}
        self._heads: dict[TableName, int | None] = {}  # the last snapshot that this connection made of each table

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> IcebergReader:
        return IcebergReader(url, options)

    def place(self, name: TableName) -> Hashable:
        return tuple(part.lower() for part in name) if self.confuses_names() else name

    def confuses_names(self) -> bool:
        return self._lake.address.ignores_case

    def start(self) -> None:
        _ = self._lake.catalog  # lanes must not race to make its tables

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        if folder := self._lake.address.folder:
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                return [
                    Refused("target", f"{nearest} is not a writable folder", "name one that the writer may write to")
                ]
            return []
        try:
            with faults("list the catalog's namespaces"):
                self._lake.catalog.list_namespaces()
        except TailraceError as error:
            return [error]
        return []

    def close(self) -> None:
        self.discard()
        self._lake.close()

    # Rows

    def write(self, changes: Changes) -> None:
        """Buffer the changes. A flush cannot blame a table, so what it was refused is raised here."""
        name = changes.name
        if refusal := _refusals.pop((self.owner, name), None):
            raise refusal
        irregular = api.irregular_for(self.options.zero_dates)

        def regular(column: Column, value: Any) -> Any:
            return (api.refuse_irregular if column.id in changes.table.key else irregular)(column, value)

        upserts, has_key = changes.upserts.arrow(regular), bool(changes.table.key)
        deletes = without_nulls(changes.deletes.arrow_keys(text_or_none)) if has_key else changes.deletes.arrow(regular)
        seqs = pa.chunked_array([changes.upserts.arrow_seqs(), changes.deletes.arrow_seqs()])
        if (pending := self._pending.get(name)) is None:
            kind = Pending if has_key else PendingKeyless
            pending = self._pending[name] = kind(self._lake.load(name, changes.table), changes.table, self._scratch)
        with faults(f"hold the rows of {name}"):
            pending.add(to_stored(deletes, pending.key_schema), to_stored(upserts, pending.schema), seqs)
        if pending.lowest <= (reached := progress_of(pending.base.metadata).seq):
            self.ahead = max(self.ahead, reached)

    def flush(self) -> None:
        try:
            for name, pending in self._pending.items():
                try:
                    self._maintain(name, self._flush(name, pending))
                except (Refused, Missing) as error:
                    _refusals[self.owner, name] = error
                    raise Unavailable(error.side, error.cause, error.remedy) from None
        finally:
            self.discard()

    def discard(self) -> None:
        for pending in self._pending.values():
            pending.close()
        self._pending, self.ahead = {}, 0

    def _flush(self, name: TableName, pending: Pending) -> Contents:
        """Commit the deletes and the new rows together. Only the deletes depend on the snapshot that they follow."""
        first, files = pending.base.metadata, None
        progress = self._progress_or(pending.base)
        progress = progress._replace(seq=max(progress.seq, pending.highest))

        def attempt(contents: Contents) -> tuple[NewSnapshot, Progress] | None:
            nonlocal files
            now, reached = contents.metadata, progress_of(contents.metadata)
            if (now.table_uuid, now.schema(), now.spec()) != (first.table_uuid, first.schema(), first.spec()):
                raise Unavailable("target", f"another process has changed the definition of {name}")
            seen = reached.pipeline == progress.pipeline and reached.seq >= pending.highest
            if seen and pending.is_in(contents):
                return None
            if files is None:
                files = parquet.write_rows(contents.io, now, pending.rows())
            snapshot = NewSnapshot(contents)  # even an empty one, which stops a zombie's
            snapshot.added += files
            snapshot.delete(pending.positions(contents))
            return snapshot, reached if seen and reached.seq > progress.seq else progress

        return self._commit(name, attempt, pending.base)

    def _commit(
        self,
        name: TableName,
        attempt: Callable[[Contents], tuple[NewSnapshot, Progress] | None],
        contents: Contents | None = None,
    ) -> Contents:
        """Commit what `attempt` makes of the table, and try again if another process commits first.

        A zombie cannot commit after its successor. It builds either on its own snapshot, which is then no longer
        current, or on one that it loaded before proving that it had no successor yet.

        A commit whose outcome is unknown raises Unavailable, and leaves its files. Its rows then come again.
        """
        with _locks[self.owner, name], faults(f"commit to {name}"):
            for number in range(ATTEMPTS):
                contents, snapshot = contents or self._lake.load(name), None
                if not contents.snapshot or contents.snapshot.snapshot_id != self._heads.get(name):
                    self.intents.record("iceberg", None)
                try:
                    if (made := attempt(contents)) is None:
                        return contents
                    snapshot = made[0]
                    return self._committed(name, contents, snapshot.commit(made[1]))
                except (CommitFailedException, FileNotFoundError) as error:
                    time.sleep(random.uniform(0, 0.02 * 2**number))
                    before, contents = contents, self._lake.load(name)
                    if snapshot and contents.metadata.snapshot_by_id(snapshot.id):  # a proxy has sent it twice
                        return contents
                    unchanged = contents.table.metadata_location == before.table.metadata_location
                    if unchanged and isinstance(error, FileNotFoundError):
                        raise Refused("target", f"a file of {name} has been removed", COPY_AGAIN) from None
                    remove_files(contents.table, snapshot.written if snapshot else ())
        raise Unavailable("target", f"other processes keep committing to {name} first")

    def _committed(self, name: TableName, before: Contents, table: IcebergTable) -> Contents:
        self._heads[name] = table.metadata.current_snapshot_id
        return Contents(table, before.cache)

    def _maintain(self, name: TableName, contents: Contents) -> None:
        """Compact and expire. If another process commits first, that waits for the next flush."""
        snapshot = None
        try:
            with _locks[self.owner, name], faults(f"compact {name}, or expire its snapshots"):
                try:
                    ours = contents.metadata.current_snapshot_id == self._heads.get(name)
                    if ours and self.options.compact and (snapshot := compacted(contents)):
                        table = snapshot.commit(progress_of(contents.metadata), same_rows=True)
                        contents, snapshot = self._committed(name, contents, table), None
                    if ours and self.options.expire:
                        expiry.expire(contents.table)
                except CommitFailedException:
                    if snapshot and not self._lake.load(name).metadata.snapshot_by_id(snapshot.id):
                        remove_files(contents.table, snapshot.written)
        except TailraceError as error:
            log.warning("%s", error)

    def last_seq(self, name: TableName) -> int:
        """Unless the current snapshot is this connection's, an empty one is committed first, which stops a zombie's."""

        def fence(now: Contents) -> tuple[NewSnapshot, Progress] | None:
            is_ours = now.snapshot and now.snapshot.snapshot_id == self._heads.get(name)
            return None if is_ours else (NewSnapshot(now), progress_of(now.metadata))

        return progress_of(self._commit(name, fence).metadata).seq

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        if (pending := self._pending.get(name)) is None:
            return list(self._lake.scan(name, table, keys))
        wanted = from_python(table.key_columns, keys, pending.key_schema)
        sought = encoded(wanted)
        changed = pc.is_in(sought, encoded(pending.keys())).to_pylist()
        stored = [key for key, is_changed in zip(keys, changed, strict=True) if not is_changed]
        accepted = [row for rows in pending.rows(sought) for row in to_python(table, rows)]
        return [*accepted, *(self._lake.scan(name, table, stored) if stored else ())]

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterator[tuple[Any, ...]]:
        return self._lake.scan(name, table)

    # Tables

    def exists(self, name: TableName) -> bool:
        return self._lake.exists(name)

    def create(self, name: TableName, table: Table, options: Any) -> None:
        schema = schema_of(table, {})
        properties = self.options.properties | options.properties
        properties[alteration.GIVEN] = " ".join(properties)
        self._lake.create(name, schema, spec_of(table, schema, options.partition_by), properties | ownership(schema))

    def alter(self, name: TableName, old: Table, new: Table, options: Any) -> bool:
        irregular = api.irregular_for(self.options.zero_dates)
        if not alteration.is_possible(self._lake.load(name, old), old, new, irregular):
            return False
        self._commit(name, lambda now: (alteration.altered(now, old, new, irregular), self._progress_or(now)))
        return True

    def swap(self, shadow: TableName, name: TableName) -> None:
        """Give the table the shadow's definition and rows in one commit, so it keeps its grants and its history."""
        source = self._lake.load(shadow)
        self._commit(name, lambda now: (alteration.replaced(now, source), self._progress_or(source)))
        self._lake.drop(shadow)

    def additions(self, name: TableName, table: Table | None) -> list[api.Addition]:
        if table is None or not self.exists(name):
            return []
        return [api.Addition("column", column) for column in added_columns(self._lake.load(name).metadata)]

    def truncate(self, name: TableName) -> None:
        self._commit(name, lambda now: (alteration.emptied(now), self._progress_or(now)))

    def _progress_or(self, contents: Contents) -> Progress:
        return self.progress if self.progress.pipeline else progress_of(contents.metadata)

    def rename(self, old: TableName, new: TableName) -> None:
        self._lake.rename(old, new)

    def drop(self, name: TableName) -> None:
        self._lake.drop(name)
