"""`mode: history` on a SQL target: a row for every change, in one layout that no schema change disturbs."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from msgspec.json import encode
from pydantic import ConfigDict

from tailrace.model.table import Index, IndexPart
from tailrace.wire import versioned_json
from tailrace.wire.envelope import Origin
from tailrace.wire.marks import NoticeKind
from tailrace_writers import api
from tailrace_writers.api import Column, Entry, Event, Events, Kind, Notice, Op, RawText, Stored, Table, TableName, Type
from tailrace_writers.drivers import transactional
from tailrace_writers.kernel.batches import batch_of_inserts
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.sql.state import fenced
from tailrace_writers.sql.tables import digest
from tailrace_writers.sql.writer import SQLWriter
from tailrace_writers.targets.audit.vanished import vanished

STAMP = "tailrace history:1"

_KEYS = "history/"
_PAST = "history-past/"
_PAGE = 1000
_TICK = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_COLUMNS = {
    "recorded_at": Type(Kind.DATETIME, scale=6),  # in the key, as seqs begin again after `destroy`
    "seq": Type(Kind.INTEGER, 8),
    "op": Type(Kind.VARCHAR, 16, charset="ascii", collation="ascii_bin"),
    "committed_at": Type(Kind.DATETIME, scale=6),
    "source_transaction": Type(Kind.VARCHAR, 255, charset="utf8mb4", collation="utf8mb4_bin"),
    "source_position": Type(Kind.VARCHAR, 600, charset="utf8mb4", collation="utf8mb4_bin"),
    "row_key": Type(Kind.JSON),
    "row_before": Type(Kind.JSON),
    "row_after": Type(Kind.JSON),
}
_HISTORY = Table(
    TableName("", "history"),
    tuple(Column(id, name, type, nullable=id > 3) for id, (name, type) in enumerate(_COLUMNS.items(), 1)),
    key=(1, 2),
    indexes=(Index("PRIMARY", (IndexPart(1), IndexPart(2)), "primary"),),
    charset="utf8mb4",
    collation="utf8mb4_bin",
)
_NOTICES = {
    NoticeKind.COPY_BEGUN: "copy_begun",
    NoticeKind.COPY_DONE: "copy_done",
    NoticeKind.ALTERED: "alter",
    NoticeKind.RENAMED: "rename",
    NoticeKind.TRUNCATED: "truncate",
    NoticeKind.DROPPED: "drop",
}

_Change = tuple[int, str, Origin, Any, Any, Any]  # seq, op, origin, key, before, after


class _ForwardedOptions(api.Options):
    model_config = ConfigDict(extra="allow")


class Audit(api.HistoryWriter):
    """The history writer. It writes through the URL's ordinary writer, and builds its `Store` on that writer's."""

    Options = _ForwardedOptions
    sparse = True

    def __init__(self, url: str, options: _ForwardedOptions, owner: str) -> None:
        super().__init__(url, options, owner)
        self._target = transactional(url, options.model_dump(), owner)
        self._layout = Layout(_HISTORY)
        self._begun = False
        self._created: set[TableName] = set()  # the histories that this process has made, until their first notice
        self._recorded_at = _EPOCH
        self.store = self

    def close(self) -> None:
        self._target.close()

    def identity(self) -> str:
        return self._target.identity()

    def problems(self, tables: Sequence[Table]) -> list[api.TailraceError]:
        foreign = [_no_history(t.name) for t in tables if self._target.stamp(t.name) not in (None, STAMP)]
        return [*self._target.problems([replace(_HISTORY, name=table.name) for table in tables]), *foreign]

    def exists(self, name: TableName) -> bool:
        return self._target.stamp(name) == STAMP

    def create(self, name: TableName, table: Table, options: Any) -> None:
        if (stamp := self._target.stamp(name)) is None:
            self._target.tables.create(name, _HISTORY, STAMP)
            self._created.add(name)
        elif stamp != STAMP:
            raise _no_history(name)

    def append(self, events: Events) -> None:
        read = events.read(named=True, nan=True, convert=api.as_json, irregular=_raw)
        self._insert(events.name, _changes(events.table, read))

    def notice(self, notice: Notice) -> None:
        op = "recopy_begun" if notice.again else _NOTICES[notice.kind]
        was = _described(notice.was_named, notice.was) if op in ("alter", "rename", "drop") else None
        now = _described(notice.name, notice.table) if op not in ("drop", "truncate", "copy_done") else None
        if notice.kind is NoticeKind.COPY_DONE and self._note_past(notice.name, has_past=False):
            self._delete_vanished(notice)
        for name in {notice.name, *filter(self.exists, [notice.was_named])}:
            self._insert(name, [(notice.seq, op, notice.origin, None, was, now)])
        if notice.kind is NoticeKind.COPY_BEGUN:
            self._note_past(notice.name, has_past=not (notice.kept or notice.name in self._created))
        self._created.discard(notice.name)

    def _note_past(self, name: TableName, *, has_past: bool) -> bool:
        """Store whether the copy under way began in a history that had rows, and when. Return the earlier answer."""
        self._begin()
        key = _PAST + digest(*name) + digest(*reversed(name))
        if (found := self._target.load(key).get(key)) or has_past:
            body = versioned_json.dump(self._recorded_at) if has_past else None
            self._target.store(key, body, found.revision if found else 0)
        return bool(found)

    def _next_time(self) -> datetime:
        """Return a time that is later than the start of every copy under way, whatever this machine's clock says."""
        if self._recorded_at == _EPOCH:
            starts = (versioned_json.load(datetime, entry.body) for entry in self._target.load(_PAST).values())
            self._recorded_at = max(starts, default=_EPOCH)
        return max(self._recorded_at + _TICK, datetime.now(UTC).replace(tzinfo=None))

    def _delete_vanished(self, notice: Notice) -> None:
        """These deletes share the notice's seq, so each has a time of its own."""
        history: Iterable[tuple[Any, ...]]
        if isinstance(writer := self._target.writer, SQLWriter):
            history = writer.in_key_order(notice.name, _HISTORY)
        else:
            history = self._target.need(api.Writer).read_back(notice.name, _HISTORY, writer.TableOptions())
        gone = vanished(history)
        while page := [(notice.seq, "delete", notice.origin, key, row, None) for key, row in islice(gone, _PAGE)]:
            self._insert(notice.name, page, apart=_TICK)

    def _insert(self, name: TableName, changes: Iterable[_Change], apart: timedelta = timedelta()) -> None:
        self._begin()
        self._recorded_at = self._next_time()

        def rows() -> Iterator[tuple[Any, ...]]:
            for seq, op, origin, *images in changes:
                self._recorded_at += apart
                texts = (None if each is None else encode(each).decode() for each in images)
                yield self._recorded_at, seq, op, *_placed(origin), *texts

        self._target.write(name, batch_of_inserts(self._layout, rows()))

    def _begin(self) -> None:
        if not self._begun:
            self._target.begin()
            self._begun = True

    def discard(self) -> None:
        if self._begun:
            self._begun = False
            self._target.rollback()

    def prepare(self) -> None:
        self._target.prepare()

    def load(self, prefix: str) -> dict[str, Stored]:
        return {key.removeprefix(_KEYS): _inner(entry) for key, entry in self._target.load(_KEYS + prefix).items()}

    def commit(self, entries: Mapping[str, Entry]) -> None:
        """Commit the entries. The target picks revisions of its own, so an entry's revision is kept in its body."""
        self._begin()
        for key, (body, revision, expected) in entries.items():
            found = self._target.load(_KEYS + key).get(_KEYS + key)
            if (_inner(found).revision if found else 0) != expected:
                raise fenced(key)
            self._target.store(_KEYS + key, body and f"{revision} {body}", found.revision if found else 0)
        self._target.commit()
        self._begun = False


def _changes(table: Table, events: list[Event]) -> Iterator[_Change]:
    """Yield the changes, joining the halves of a key change into one update.

    Halves that arrive apart stay a delete and an insert. A row lacks the columns that the source did not send.
    """
    moved = {event.seq - 1 for event in events if event.link == -1 and event.before}
    moved &= {event.seq for event in events if event.link == 1}
    key = [column.name for column in table.key_columns]
    for seq, op, before, after, origin, link, unknown in events:
        if link == 1 and seq in moved:
            continue
        if sparse := table.may_be_sparse and after and api.UNCHANGED in after.values():
            after = {name: value for name, value in after.items() if value is not api.UNCHANGED}
        if link == -1 and seq - 1 in moved:
            op = Op.UPDATE
        elif link == -1 and not sparse:  # a sparse row needs the old key, under which its other values are
            before = None
        named = {name: (after or before)[name] for name in key} or None
        if unknown and before:
            before = {name: value for place, (name, value) in enumerate(before.items()) if not unknown >> place & 1}
        yield seq, op.name.lower(), origin, named, before, after


def _raw(column: Column, value: RawText | str) -> Any:
    return value if isinstance(value, str) else {"text": value.text, "bytes": b64encode(value.data).decode()}


def _placed(origin: Origin) -> tuple[datetime | None, str | None, str | None]:
    committed = _EPOCH + timedelta(microseconds=origin.commit_time) if origin.commit_time else None
    return committed, origin.transaction or None, str(origin.position) if origin.position.file else None


def _described(name: TableName, table: Table) -> dict[str, Any]:
    return {"table": str(name), "columns": [{"name": c.name, "type": c.type.kind} for c in table.columns]}


def _inner(entry: Stored) -> Stored:
    revision, _, body = entry.body.partition(" ")
    return Stored(int(revision), body)


def _no_history(name: TableName) -> api.Refused:
    remedy = "give the history another name, by a `rename` rule of this target"
    return api.Refused("target", f"{name} is in the target, and is not a history", remedy)
