"""The rows of each table that cascades reach. They follow the published events and notices, as a mirror's do."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from tailrace.config.patterns import Patterns
from tailrace.errors import Refused
from tailrace.shaping.filters import Weights
from tailrace.wire import versioned_json
from tailrace.wire.marks import Notice, NoticeKind
from tailrace_capture.cascading.kept_rows import Description, Incomparable, KeptRows, links_of
from tailrace_capture.cascading.store import RowStore
from tailrace_capture.kernel.events import Change
from tailrace_capture.rules.rulebook import Rulebook
from tailrace_capture.state.checkpoint import Tracked
from tailrace_capture.tables.tracker import TableTracker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _State:
    whole: dict[int, Description] = field(default_factory=dict)
    filling: dict[int, Description] = field(default_factory=dict)


class RowIndex:
    """By table id, `whole` has all the rows that the targets have, and `filling` those of a copy that is under way.

    `wanted` selects the tables of each target that cannot carry out a cascade.
    """

    def __init__(self, store: RowStore, tables: TableTracker, rulebook: Rulebook, wanted: Sequence[Patterns]) -> None:
        self.whole: dict[int, KeptRows] = {}
        self.filling: dict[int, KeptRows] = {}
        self._store, self._tables, self._rulebook, self._wanted = store, tables, rulebook, wanted
        self._weights: dict[str, Weights] = {}
        self._incomparable: set[tuple[int, int]] = set()  # table ids, each with a version
        self._state = ""  # as it is to be committed, or "" if it has changed
        state = versioned_json.load(_State, store.state) if store.state else _State()
        for kept, descriptions in ((self.whole, state.whole), (self.filling, state.filling)):
            for id, stored in descriptions.items():
                if (tracked := tables.by_id.get(id)) and tracked.flowing and tracked.version == stored.version:
                    kept[id] = KeptRows(store, stored, tables.published(tracked).table, self._weights_of)
        self._touch()

    def _weights_of(self, collation: str) -> Weights:
        if collation not in self._weights:
            try:
                self._weights[collation] = Weights(self._rulebook.collation(collation))
            except Refused:
                raise Incomparable from None
        return self._weights[collation]

    def lacks(self, tracked: Tracked) -> bool:
        """Whether a copy should be made only to fill the index."""
        return tracked.id not in self.whole and self._is_needed(tracked)

    def _is_needed(self, tracked: Tracked) -> bool:
        links = links_of(self._tables.table(tracked))
        if not links or (tracked.id, tracked.version) in self._incomparable:
            return False
        reached = (tracked, *self._tables.descendants(tracked.name))
        return any(table.selected and table.name in wanted for table in reached for wanted in self._wanted)

    def note(self, notice: Notice) -> None:
        for subject in notice.subjects:
            if notice.kind in (NoticeKind.DROPPED, NoticeKind.RELEASED):
                self.forget(subject.table_id)
            elif notice.kind is not NoticeKind.DESCRIBED:
                self._note(notice, self._tables.by_id[subject.table_id])

    def _note(self, notice: Notice, tracked: Tracked) -> None:
        match notice.kind:
            case NoticeKind.COPY_BEGUN:
                # A copy for all targets may be made because the rows so far are wrong.
                self.forget(tracked.id, (self.filling,) if notice.targets else ())
                if notice.details.get("rows") != "kept":
                    self._create(self.filling, tracked, notice.copy, snapshot=notice.snapshot)
            case NoticeKind.COPY_DONE if (rows := self.filling.get(tracked.id)) and rows.stored.copy == notice.copy:
                self.whole[tracked.id] = self.filling.pop(tracked.id)
                self._touch()
            case NoticeKind.TRUNCATED:
                self.forget(tracked.id)
                self._create(self.whole, tracked, 0, snapshot=False)
            case NoticeKind.ALTERED | NoticeKind.RENAMED:
                self._follow(tracked)

    def _create(self, kept: dict[int, KeptRows], tracked: Tracked, copy: int, *, snapshot: bool) -> None:
        if self._is_needed(tracked):
            table = self._tables.published(tracked).table
            links, layouts = links_of(self._tables.table(tracked)), [[column.id for column in table.columns]]
            number = self._store.create(len(links), keyed=bool(table.key))
            stored = Description(number, tracked.version, links, layouts, copy=copy, snapshot=snapshot)
            self._touch()
            try:
                kept[tracked.id] = KeptRows(self._store, stored, table, self._weights_of)
            except Incomparable:
                self.give_up(tracked)

    def _follow(self, tracked: Tracked) -> None:
        for kept in (kept for kept in (self.whole, self.filling) if tracked.id in kept):
            self._touch()
            shape, table = self._tables.ruling(tracked).shape, self._tables.published(tracked).table
            altered = shape.altered if shape else frozenset()
            links = set(links_of(self._tables.table(tracked)))  # without any, its events no longer come here
            linked = links and links <= set(kept[tracked.id].stored.links)
            if not (tracked.flowing and linked and kept[tracked.id].follow(table, tracked.version, altered)):
                del kept[tracked.id]

    def apply(self, tracked: Tracked, changes: Sequence[Change], *, copied: bool) -> None:
        """Take row changes that are being published. Those of a copy are only for the rows that it fills."""
        whole, filling = self.whole.get(tracked.id), self.filling.get(tracked.id)
        if any(rows and rows.stored.version != tracked.version for rows in (whole, filling)):
            self.forget(tracked.id)
            return
        try:
            if whole and not copied:
                whole.apply(changes)
            if filling and (copied or not filling.stored.snapshot):
                filling.apply(changes)
        except Incomparable:
            self.give_up(tracked)

    def give_up(self, tracked: Tracked) -> None:
        log.warning("a cascade into %s will copy it again, since its foreign key cannot be compared here", tracked.name)
        self._incomparable.add((tracked.id, tracked.version))
        self.forget(tracked.id)

    def forget(self, table_id: int, among: Sequence[dict[int, KeptRows]] = ()) -> None:
        for kept in among or (self.whole, self.filling):
            if kept.pop(table_id, None):
                self._touch()

    def _touch(self) -> None:
        self._store.begin()
        self._state = ""

    def commit(self) -> str:
        """Commit the store, and return the token that opens it at this point."""
        in_use = None
        if not self._state:
            whole, filling = ({id: rows.stored for id, rows in kept.items()} for kept in (self.whole, self.filling))
            self._state = versioned_json.dump(_State(whole, filling))
            in_use = [stored.number for stored in (*whole.values(), *filling.values())]
        return self._store.commit(self._state, in_use)
