"""The stage before the publisher that gives cascades their rows, and commits its index in step with Kafka."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.errors import Unavailable
from tailrace.runtime import liveness
from tailrace.wire.events import Op
from tailrace.wire.marks import Notice
from tailrace_capture.cascading.expansion import Expansion
from tailrace_capture.cascading.row_index import RowIndex
from tailrace_capture.cascading.store import RowStore
from tailrace_capture.kernel.codec import TableCodec
from tailrace_capture.kernel.events import Events
from tailrace_capture.publish.publisher import RUN_BYTES, Publisher
from tailrace_capture.rules.rulebook import Rulebook
from tailrace_capture.tables.tracker import TableTracker

_REMEDY = "free some space, or point TAILRACE_DATA at a larger disk that capture may write to"

log = logging.getLogger(__name__)


class CascadeRows:
    def __init__(
        self, folder: Path, tables: TableTracker, rulebook: Rulebook, publisher: Publisher, wanted: list[Patterns]
    ) -> None:
        self._folder, self._tables, self._publisher = folder, tables, publisher
        self._store = RowStore(folder, publisher.progress.row_index, rulebook.hiding_digest)
        self.index = RowIndex(self._store, tables, rulebook, wanted)
        self._is_ahead = False  # the index has rows that are yet to be given to the publisher
        self._codecs: dict[int, TableCodec] = {}
        publisher.on_notice, publisher.on_publish = self._note, self._commit

    @classmethod
    def open(
        cls, folder: Path, pipeline: Pipeline, tables: TableTracker, rulebook: Rulebook, publisher: Publisher
    ) -> "CascadeRows | None":
        """Return None if every target carries out cascades itself, or if there is nowhere to keep the rows."""
        wanted = [Patterns(target.tables) for target in pipeline.targets.values() if target.needs_cascaded_rows]
        try:
            if wanted:
                return cls(folder, tables, rulebook, publisher, wanted)
        except (OSError, sqlite3.Error) as error:
            cause = f"each cascade will copy its tables again, since no rows can be kept in {folder}: {error}"
            log.warning("%s\n  fix: %s", cause, _REMEDY)
        shutil.rmtree(folder, ignore_errors=True)
        return None

    def add(self, events: Events, finish_earlier: Callable[[], None]) -> None:
        """Give shaped events to the publisher.

        A cascade that is too big for a mark spans unfinished marks, once `finish_earlier` has published all before it.
        """
        with self._faults():
            for part, more in self._expanded(events):
                if more and not self._is_ahead:
                    self._is_ahead = True
                    finish_earlier()
                self._publisher.add(part)
                if more:
                    self._publisher.publish(provisional=True)
                    liveness.beat()
            self._is_ahead = False

    def _expanded(self, events: Events) -> Iterator[tuple[Events, bool]]:
        """Yield the events to publish in parts, each with whether another follows."""
        tables, present = self._tables, events.tables()
        if not (children := [id for id in present if tables.by_id[id] in tables.foreign_keys.children]):
            yield events, False
            return
        copy = tables.by_id[children[0]].copy if events.copied else None
        expansion, own = Expansion(self.index, tables, copy.id if copy else 0), Events()
        own.extend(events)
        changes = own.remove(children).changes({id: self._codec(id) for id in children})
        if all(change.op != Op.CASCADE for change in changes):
            expansion.indexed(changes)
            yield events, False
            return
        part = Events()
        for group in expansion.of(events.changes({id: self._codec(id) for id in present}) if len(own) else changes):
            if part.nbytes >= RUN_BYTES and group:
                yield part, True
                part = Events()
            for change in group:
                part.append(self._codec(change.table_id), change, copy.id if copy else 0)
        yield part, False

    def _codec(self, table_id: int) -> TableCodec:
        tracked = self._tables.by_id[table_id]
        if table_id not in self._codecs or self._codecs[table_id].definition.version != tracked.version:
            self._codecs[table_id] = self._tables.codecs.of(self._tables.published(tracked))
        return self._codecs[table_id]

    def _note(self, notice: Notice) -> None:
        for subject in notice.subjects:
            self._codecs.pop(subject.table_id, None)
        with self._faults():
            self.index.note(notice)

    def _commit(self, finished: bool) -> None:
        """Unfinished marks are abandoned after a crash, so the index commits only with finished ones."""
        if self._is_ahead and finished:
            self._publisher.progress.row_index = ""  # no commit of the index matches this mark
        elif finished and self._store.has_changed:
            with self._faults():
                self._publisher.progress.row_index = self.index.commit()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise Unavailable("tailrace", f"cannot keep rows in {self._folder}: {error}", _REMEDY) from None

    def close(self) -> None:
        self._store.close()
