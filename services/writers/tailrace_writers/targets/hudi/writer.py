"""Buffers each table's changes, and at a flush makes one commit for each table that has any."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import wait
from functools import cache, partial
from pathlib import Path
from threading import BoundedSemaphore, Lock
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from tailrace.runtime.threads import in_background
from tailrace_writers import api
from tailrace_writers.api import Changes, Missing, Refused, Table, TableName, TailraceError, Unavailable
from tailrace_writers.api.row_forms import no_column
from tailrace_writers.targets.hudi import spark
from tailrace_writers.targets.hudi.engine import Engine
from tailrace_writers.targets.hudi.files import Files, HadoopFiles, LocalFiles
from tailrace_writers.targets.hudi.folders import Folders
from tailrace_writers.targets.hudi.hive import Catalog
from tailrace_writers.targets.hudi.layout import LAYOUT, Layout
from tailrace_writers.targets.hudi.location import folder_of, root_of
from tailrace_writers.targets.hudi.model import DELETED, KEY, SEQ, Model, latest, record_key
from tailrace_writers.targets.hudi.names import column_name
from tailrace_writers.targets.hudi.options import HudiOptions, TableOptions
from tailrace_writers.targets.hudi.verify import HudiReader

log = logging.getLogger(__name__)

# These are kept per process, by folder: lanes share a spread table, and all of them restart after a fault.
_folder_locks: defaultdict[str, Lock] = defaultdict(Lock)
_failed: set[str] = set()
_slots = cache(BoundedSemaphore)


class HudiWriter(api.Writer, api.Verifiable):
    Options = HudiOptions
    TableOptions = TableOptions
    flush_seconds = 60
    logs_in = False  # a standby would have to start Spark
    ignores_column_case = True

    def __init__(self, url: str, options: HudiOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        self._root = root_of(url, options)
        self._files: Files = (
            LocalFiles()
            if self._root.startswith("/")
            else HadoopFiles(self._root, partial(spark.session, options), spark.faults)
        )
        self._folders = Folders(self._files)
        self._engine = Engine(options)
        self._catalog = Catalog(options)
        self._accepted: dict[TableName, list[Any]] = {}
        self._floors: dict[str, int] = {}  # by the layout's id

    @classmethod
    def verifier(cls, url: str, options: Mapping[str, Any]) -> HudiReader:
        return HudiReader(url, options)

    def _folder(self, name: TableName) -> str:
        return folder_of(self._root, name)

    def _layout(self, name: TableName) -> Layout:
        if (stored := self._files.read(f"{self._folder(name)}/{LAYOUT}")) is None:
            raise Missing("target", f"{self._folder(name)} is gone")
        return Layout.model_validate_json(stored)

    def start(self) -> None:
        spark.session(self.options)

    def problems(self, tables: Sequence[Table]) -> list[TailraceError]:
        try:
            if self.options.java_home:
                spark.java_home(self.options)
            self._files.names(self._root)
            if self.options.master != HudiOptions().master:
                spark.session(self.options)
            for table in tables:
                self._catalog.check_free(table.name, self._folder(table.name))
        except TailraceError as error:
            return [error]
        if self._root.startswith("/"):
            nearest = next(path for path in (Path(self._root), *Path(self._root).parents) if path.exists())
            if not os.access(nearest, os.W_OK):
                return [
                    Refused("target", f"{nearest} is not writable", "give the writer a folder that it may write to")
                ]
        return []

    # Rows

    def write(self, changes: Changes) -> None:
        """Buffer the changes.

        A flush cannot blame a table, so one whose commit failed is next committed here, where it can be held.
        """
        name, layout = changes.name, self._layout(changes.name)
        rows = Model(changes.table, layout.options).arrow(changes, api.irregular_for(self.options.zero_dates))
        if pc.min(rows[SEQ]).as_py() < (floor := self._floor(name, layout)):
            self.ahead = max(self.ahead, floor)
            rows = rows.set_column(rows.schema.get_field_index(SEQ), SEQ, pc.max_element_wise(rows[SEQ], floor))
        if self._folder(name) in _failed:
            self._commit(name, [*self._accepted.pop(name, ()), rows])
        else:
            self._accepted.setdefault(name, []).append(rows)

    def _floor(self, name: TableName, layout: Layout) -> int:
        """Return the table's highest seq when this connection first used it.

        A lower seq comes in a replay, or after seqs have gone back. It is raised to this, and of equal seqs the later
        wins.
        """
        if layout.id not in self._floors:
            self._floors[layout.id] = self._engine.highest_seq(self._folder(name))
        return self._floors[layout.id]

    def flush(self) -> None:
        accepted = self._accepted
        self.discard()
        commits = []
        for name, batches in accepted.items():
            (slots := _slots(self.options.concurrency)).acquire()
            commits.append(in_background(partial(self._commit, name, batches)))
            commits[-1].add_done_callback(lambda _: slots.release())
        wait(commits)
        try:
            for commit in commits:
                commit.result()
        except (Refused, Missing) as error:
            raise Unavailable(error.side, error.cause, error.remedy) from None

    def _commit(self, name: TableName, batches: list[Any]) -> None:
        folder, rows = self._folder(name), latest(batches)
        with _folder_locks[folder]:
            layout = self._layout(name)
            _failed.add(folder)
            seq = pc.max(rows[SEQ]).as_py() if len(rows) else self._engine.highest_seq(folder)
            with self._files.durably(folder):
                self._engine.commit(folder, layout, rows, {"_tailrace_owner": self.owner, SEQ: str(seq)})
            self._catalog.sync(name, folder, layout)
            _failed.discard(folder)

    def discard(self) -> None:
        self._accepted, self.ahead = {}, 0

    def read(self, name: TableName, table: Table, keys: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        layout, wanted = self._layout(name), list(map(record_key, keys))
        model = Model(table, layout.options)
        stored = self._engine.read(self._folder(name), model.schema, wanted)
        rows = latest([stored, *self._accepted.get(name, ())])
        return model.tuples(rows.filter(pc.field(KEY).isin(pa.array(wanted, pa.string())) & ~pc.field(DELETED)))

    def read_back(self, name: TableName, table: Table, options: Any) -> Iterator[tuple[Any, ...]]:
        layout = self._layout(name)
        model = Model(table, layout.options)
        if lacking := set(model.schema.names) - set(Model(layout.table, layout.options).schema.names):
            raise no_column(name, min(lacking))
        for rows in self._engine.scan(self._folder(name), model.schema):
            yield from model.tuples(rows.filter(~pc.field(DELETED)))

    # Tables

    def exists(self, name: TableName) -> bool:
        return self._folders.exists(self._folder(name))

    def create(self, name: TableName, table: Table, options: Any) -> None:
        layout = Layout(name=column_name(table.name.table), table=table, options=options)
        Model(table, options)  # a refusal must come before any change
        self._catalog.check_free(name, self._folder(name))
        self._make(self._folder(name), layout)
        self._sync_catalog(name)

    def _make(self, folder: str, layout: Layout) -> None:
        with self._folders.making(folder):
            self._engine.create(folder, layout)
            self._files.write(f"{folder}/{LAYOUT}", layout.model_dump_json().encode())

    def alter(self, name: TableName, old: Table, new: Table, options: Any) -> bool:
        layout = self._layout(name)
        try:
            was, now = Model(old, layout.options), Model(new, layout.options)
        except Refused:  # the table has lost a partition's column
            return False
        if not now.follows(was):
            return False
        if now.schema != was.schema:
            try:
                self._commit(name, [now.schema.empty_table()])
            except Refused:
                return False
        layout = layout.model_copy(update={"table": new})
        self._files.write(f"{self._folder(name)}/{LAYOUT}", layout.model_dump_json().encode())
        return True

    def rename(self, old: TableName, new: TableName) -> None:
        self._catalog.check_free(new, self._folder(new))
        self._catalog.forget(old, self._folder(old))
        self._folders.move(self._folder(old), self._folder(new))
        self._sync_catalog(new)

    def swap(self, shadow: TableName, name: TableName) -> None:
        self._replace(name, self._folder(shadow))

    def truncate(self, name: TableName) -> None:
        empty = self._folder(TableName(name.schema, f"_tailrace_empty_{name.table}"))
        layout = self._layout(name)
        self._make(empty, Layout(name=layout.name, table=layout.table, options=layout.options))
        self._replace(name, empty)

    def _replace(self, name: TableName, by: str) -> None:
        self._catalog.check_free(name, self._folder(name))
        self._catalog.forget(name, self._folder(name))
        self._folders.replace(self._folder(name), by)
        self._sync_catalog(name)

    def drop(self, name: TableName) -> None:
        self._catalog.forget(name, self._folder(name))
        self._folders.remove(self._folder(name))

    def _sync_catalog(self, name: TableName) -> None:
        """Update the metastore, and only log a refusal, since the table has already changed.

        Its next commit tries again.
        """
        try:
            if self.options.hive:
                self._catalog.sync(name, self._folder(name), self._layout(name))
        except Missing:
            pass  # it is somebody else's table, on its way to the trash
        except Refused as error:
            log.warning("%s", error)
