"""The state of each tracked table's rows: flowing, being copied or held. Each change is stored, and announced."""

import logging
from functools import partial

from tailrace.model.table import Definition, Table
from tailrace.runtime import clock
from tailrace.runtime.reports import Trouble
from tailrace.topics.state_topic import Part
from tailrace.wire.marks import BASELINE, LARGE, Notice, NoticeKind, Subject
from tailrace_capture.copying.windows import Windows
from tailrace_capture.publish.publisher import Publisher
from tailrace_capture.rules.rulebook import Ruling
from tailrace_capture.state.checkpoint import Copy, Tracked, Want, is_baseline, table_key
from tailrace_capture.tables.foreign_keys import ForeignKeys
from tailrace_capture.tables.versions import Versions

FIRST_COPY = "first copy"
MOST_BASELINES = 8

log = logging.getLogger(__name__)


class TableStates:
    def __init__(self, tracked: list[Tracked], versions: Versions, publisher: Publisher) -> None:
        self.by_id = {table.id: table for table in tracked}
        self.by_name = {table.name: table for table in tracked}
        self.windows = Windows()
        self.held: dict[Tracked, Trouble] = {}
        self.unsettled: dict[Tracked, None] = {}  # those with work to do, oldest first
        self.revision = 0
        self.foreign_keys = ForeignKeys(self.by_name)
        self._versions = versions
        self._publisher = publisher
        for table in (table for table in tracked if table.version):
            self.foreign_keys.set_keys(table, self.table(table).foreign_keys)
        publisher.schemas = {table.id: table.name.schema for table in tracked}
        publisher.stale = lambda: [
            t.id for t in self.unsettled if t.announced and (t.pending or (t.wanted and not is_baseline(t.wanted)))
        ]

    def table(self, tracked: Tracked) -> Table:
        return self._versions.latest[tracked.id].table

    def published(self, tracked: Tracked) -> Definition:
        return self._versions.published(tracked.id)

    def ruling(self, tracked: Tracked) -> Ruling:
        return self._versions.rulings[tracked.id]

    def want_copy(self, tracked: Tracked, reason: str, target: str | None = None, *, urgent: bool = False) -> None:
        """Schedule a copy of the table. A running copy goes on, and this one follows it."""
        if not tracked.selected:
            return
        if tracked.wanted is None or is_baseline(tracked.wanted):
            log.log(
                logging.DEBUG if target == BASELINE else logging.INFO,
                "%s will be copied again: %s",
                tracked.name,
                reason,
            )
            tracked.wanted = Want(reason, [target] if target else [], urgent)
        elif not tracked.wanted.targets and (tracked.wanted.urgent or not urgent):
            return
        elif tracked.wanted.targets:
            tracked.wanted.targets = sorted({*tracked.wanted.targets, target}) if target else []
        tracked.wanted.urgent |= urgent
        self.touch(tracked)

    def interrupt(self, tracked: Tracked, reason: str, *, urgent: bool = False) -> None:
        """Publish none of the table's events until a new copy begins, as they no longer fit what the targets have."""
        self._stop(tracked)
        self.want_copy(tracked, reason, urgent=urgent or tracked.copies_begun < 2)
        self.touch(tracked)

    def begin_copy(self, tracked: Tracked, *, snapshot: bool = False, kept: bool = False, large: bool = False) -> Copy:
        want, progress = tracked.wanted, self._publisher.progress
        assert want is not None
        progress.last_copy_id += 1
        copy = tracked.copy = Copy(progress.last_copy_id, want.reason, want.targets, snapshot, kept=kept)
        copy.began = max(progress.mark_time, clock.time_ns() // 10**6)
        tracked.wanted, tracked.flowing, tracked.announced = None, True, True
        tracked.copies_begun += 1
        mark = self._announce(NoticeKind.COPY_BEGUN, tracked, copy=copy, large=large)
        tracked.copied_at |= dict.fromkeys(copy.targets or [""], mark)
        self.touch(tracked)
        return copy

    def finish_copy(self, tracked: Tracked) -> None:
        self._announce(NoticeKind.COPY_DONE, tracked, copy=tracked.copy)
        if tracked.copy and not tracked.copy.kept:
            tracked.baselines = [
                *tracked.baselines[1 - MOST_BASELINES :],
                (tracked.copy.began, clock.time_ns() // 10**6),
            ]
        tracked.copy, tracked.copies_done = None, tracked.copies_begun
        self.held.pop(tracked, None)
        self.touch(tracked)

    def skip_copy(self, tracked: Tracked, *, kept: bool = False) -> None:
        """Announce an empty copy. All rows will come as events, except those `kept` from before the pipeline."""
        self.begin_copy(tracked, kept=kept)
        self.finish_copy(tracked)

    def describe(self, tracked: Tracked) -> None:
        if tracked.announced:
            self._announce(NoticeKind.DESCRIBED, tracked)

    def note_mended(self, tracked: Tracked) -> None:
        self._publisher.mended.add(tracked.id)

    def hold(self, tracked: Tracked, trouble: Trouble) -> None:
        if self.held.get(tracked) != trouble:
            log.warning(
                "%s is held: %s\n  fix: %s", tracked.name, trouble.cause, trouble.remedy, extra={"table": tracked.name}
            )
            self.held[tracked] = trouble
            self.revision += 1

    def release(self, tracked: Tracked) -> None:
        """Let a held table be tried again. It is held again if the cause is still there."""
        self.held.pop(tracked, None)
        self.revision += 1

    def touch(self, tracked: Tracked) -> None:
        """Store the table's state with the next mark."""
        self._publisher.store(Part.CAPTURE, table_key(tracked.id), partial(self._stored, tracked))
        self._classify(tracked)

    def _stored(self, tracked: Tracked) -> Tracked:
        masked_key = tracked.version and not tracked.hidden.isdisjoint(self.table(tracked).key)
        return tracked.without_keys() if masked_key else tracked

    def _classify(self, tracked: Tracked) -> None:
        self.revision += 1
        if tracked.wanted or tracked.copy or tracked.pending or not tracked.defined:
            self.unsettled[tracked] = None
        else:
            self.unsettled.pop(tracked, None)

    def _stop(self, tracked: Tracked) -> None:
        tracked.flowing, tracked.copy = False, None
        tracked.pending.clear()
        self.windows.void(tracked.id)

    def _withdraw(self, tracked: Tracked, kind: NoticeKind) -> None:
        if tracked.announced:
            self._announce(kind, tracked)
        self._stop(tracked)
        tracked.announced, tracked.wanted = False, None

    def _announce(
        self, kind: NoticeKind, tracked: Tracked, *, previous: int = 0, copy: Copy | None = None, large: bool = False
    ) -> int:
        notice = Notice(kind, [Subject(tracked.id, *tracked.name, tracked.version, previous)])
        if kind in (NoticeKind.COPY_BEGUN, NoticeKind.ALTERED):
            notice.relatives = self.foreign_keys.relatives(tracked.name)
            notice.follows = any(key.cascades for key in self.table(tracked).foreign_keys)
        if copy:
            notice.copy, notice.targets, notice.snapshot = copy.id, copy.targets, copy.snapshot
            notice.details = {"reason": copy.reason} | ({"rows": "kept"} if copy.kept else {})
            if kind is NoticeKind.COPY_BEGUN and (hiding := self.ruling(tracked).hiding):
                notice.details["hiding"] = hiding
        if large:
            notice.details["size"] = LARGE
        return self._publisher.announce(notice)
