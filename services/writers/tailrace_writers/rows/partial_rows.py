"""Completes partial rows from the rows that the target has, before anything is deleted."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tailrace.model.decimals import Misfit, fitted, number
from tailrace.model.table import Column, Kind, Table
from tailrace.wire import values
from tailrace.wire.envelope import Envelope
from tailrace.wire.events import Op
from tailrace.wire.routed import joined
from tailrace_writers.kernel.fold import Batch, Layout
from tailrace_writers.kernel.images import Cells, cells_of, put_together, split, survey, take_apart
from tailrace_writers.state.table_mapping import TableMapping

NO_ROW = "an update found no row, which usually means that supplemental logging is missing in the source"
TAKEN = "it changes a key to one that another row has, without the whole row"

_NULL = b"\0"


class Unfit(NamedTuple):
    """Stands in for a value that its column cannot hold."""

    cause: str
    number: str | None  # the value's text, if it is a number that a rule could round


Row = list[bytes | Unfit | None]


@dataclass(slots=True)
class _Change:
    event: bytes
    op: int
    link: int
    before: Cells | None
    after: Row | None
    seq: int = 0

    @property
    def is_sparse_move(self) -> bool:
        return self.link == -1 and self.after is not None and None in self.after


class Refusal(NamedTuple):
    event: bytes
    cause: str
    row: Cells | None = None  # None if the row has no key


@dataclass
class Completed:
    batch: Batch
    refusals: list[Refusal] = field(default_factory=list)
    from_target: set[bytes] = field(default_factory=set)  # keys whose rows were completed from the target's
    left_out: Refusal | None = None  # the first change that is not in the batch, even if a later one makes up for it
    moved: dict[int, Row | None] = field(default_factory=dict)  # the old rows of its sparse changes of key, by seq


class PartialRows:
    """The changes of one table in one transaction. `rounding` gives a column's digits under the current rules."""

    def __init__(self, mapping: TableMapping, published: Layout, rounding: Callable[[int], int | None]) -> None:
        self._mapping, self._table, self._published, self._rounding = mapping, mapping.table, published, rounding
        self._key = sorted(self._table.positions[id] for id in self._table.key)
        self._payloads: list[bytes] = []
        self._unfit: dict[int, dict[int, Unfit]] = {}  # by seq and column
        self._loose: list[Refusal] = []
        self._earlier: list[_Change] = []
        self._sparse = False

    def add(self, payload: bytes, *, lenient: bool = False) -> None:
        """Add a frame's events. If `lenient`, a value that cannot be converted refuses only its own row."""
        unreadable, sparse, _ = survey(payload)
        if unreadable:
            payload = joined(filter(None, map(self._as_sparse, split(payload))))
        shape, dropped = self._mapping.shape, list[tuple[int, int]]()
        self._payloads.append(self._mapping.rows(payload, dropped if lenient and shape.retyped else None))
        for seq, place in dropped:
            retyping = shape.retyped[shape.source.columns[place].id]
            self._unfit.setdefault(seq, {})[retyping.old.id] = Unfit(retyping.cause(null=False), None)
        self._sparse |= sparse or bool(dropped)

    @property
    def halved(self) -> bool:
        """Whether the last event is the first half of a key change, whose row the second half may need."""
        return bool(self._payloads) and survey(self._payloads[-1])[2]

    def _as_sparse(self, event: bytes) -> bytes | None:
        """Turn an unreadable event into a sparse change, which the rules can shape.

        Values that did not fit are kept separately.
        """
        seq, op, _, before, after = take_apart(self._published, event)
        if op != Op.UNREADABLE:
            return event
        if after is None:
            self._loose.append(Refusal(event, Envelope.of(event).problem))
            return None
        op, self._unfit[seq] = _problem(event)
        return put_together(event, op, before, after)

    def keys(self) -> set[bytes]:
        return {
            self.key(row)
            for change in self._changes()
            for row in (change.before, change.after)
            if row and self._is_keyed(row)
        }

    def precede(self, letters: Iterable[tuple[Layout, bytes]]) -> None:
        """Put the events of dead letters before all others. Each comes with the layout that it had."""
        for layout, event in letters:
            _, op, _, before, after = take_apart(layout, event)
            op, unfit = _problem(event) if op == Op.UNREADABLE else (op, {})
            added = None if op == Op.UPDATE else _NULL
            was, now = (row and _moved(layout.table, row, self._table, added) for row in (before, after))
            self._earlier.append(_Change(event, op, 0, was if op == Op.DELETE else None, self._with(now, unfit)))  # type: ignore[arg-type]

    def complete(
        self,
        read: Callable[[list[tuple[Any, ...]]], list[tuple[Any, ...]]],
        saved: Callable[[], dict[int, Row | None]] = dict,
        *,
        exact: bool = False,
    ) -> Completed:
        """Complete the rows.

        `read` gives the target's rows for keys, and `saved` the old rows of redelivered key changes.

        With `exact`, the target has the rows as the feed left them, so a row can move only to a key that is free.
        """
        completed = Completed(Batch(self._mapping.layout), list(self._loose))
        if not (self._sparse or self._earlier):
            for payload in self._payloads:
                completed.batch.add(payload)
            return completed
        changes = [*self._earlier, *self._changes()]
        needed = self._needed(changes)
        moves = [change.after for change in changes if change.after and change.is_sparse_move]
        earlier, goals = saved() if moves else {}, {self.key(row): row for row in moves if exact}
        rows: dict[bytes, Row | None] = dict(self._fetched({**goals, **needed}, read))
        completed.from_target = set(needed)
        events, latest, left = [], dict[bytes, _Change](), dict[bytes, Row | None]()
        for change in changes:
            if change.after is None:
                key = self.key(change.before or [])
                left, rows[key] = {key: rows.get(key)} if change.link else {}, None
                events.append(put_together(change.event, Op.DELETE, change.before, None))
                continue
            key = self.key(change.after)
            old = rows.get(key)
            if change.link == -1:
                old = left.pop(was := self.key(change.before or []), rows.get(was))
            if change.is_sparse_move:
                if change.seq in earlier:
                    old = earlier[change.seq]
                elif exact and old and rows.get(key) not in (None, old):
                    old = [Unfit(TAKEN, None)] * len(old)
                completed.moved[change.seq] = old
            if old and None in change.after:
                change.after = [then if now is None else now for then, now in zip(old, change.after, strict=True)]
                change.before = old if _is_whole(old) and not change.link else change.before  # type: ignore[assignment]
            rows[key], latest[key] = change.after, change
            if _is_whole(change.after):
                events.append(put_together(change.event, change.op, change.before, change.after))  # type: ignore[arg-type]
            elif completed.left_out is None:
                completed.left_out = self._refusal(change)
        completed.batch.add(joined(events))
        completed.refusals += [
            self._refusal(latest[key]) for key, row in rows.items() if row and key in latest and not _is_whole(row)
        ]
        completed.refusals.sort(key=lambda refusal: Envelope.of(refusal.event).seq)
        return completed

    def key(self, row: Row | Cells) -> bytes:
        """Return the row's key, encoded as in a batch."""
        return b"".join([row[place] for place in self._key]) if self._key else b""  # type: ignore[misc]

    def _is_keyed(self, row: Row | Cells) -> bool:
        return all(row[place] is not None for place in self._key)

    def _changes(self) -> Iterable[_Change]:
        for event in (event for payload in self._payloads for event in split(payload)):
            seq, op, link, before, after = take_apart(self._mapping.layout, event)
            row = self._with(after, self._unfit[seq]) if seq in self._unfit else after  # type: ignore[arg-type]
            yield _Change(event, op, link, before, row, seq)  # type: ignore[arg-type]

    def _with(self, row: Row | None, unfit: dict[int, Unfit]) -> Row | None:
        for id in unfit.keys() & self._table.positions if row else ():
            if row and row[place := self._table.positions[id]] is None:
                row[place] = self._rounded(self._table.column(id), unfit[id]) or unfit[id]
        return row

    def _rounded(self, column: Column, unfit: Unfit) -> bytes | None:
        if (
            unfit.number is not None
            and column.type.kind is Kind.DECIMAL
            and column.id not in self._mapping.shape.hidden
        ):
            with suppress(Misfit):
                return values.encode([column], [fitted(number(unfit.number), column.type, self._rounding(column.id))])
        return None

    def _needed(self, changes: list[_Change]) -> dict[bytes, Row | Cells]:
        """Return the keys whose rows are needed as they were before all of these changes."""
        needed: dict[bytes, Row | Cells] = {}
        known: set[bytes] = set()
        for change in (each for each in changes if each.link != 1):
            old = change.before if change.link == -1 or change.after is None else change.after
            if old and self._is_keyed(old):
                if change.after and None in change.after and self.key(old) not in known:
                    needed[self.key(old)] = old
                known.add(self.key(old))
            if change.after:
                known.add(self.key(change.after))
        return needed

    def _fetched(
        self, needed: dict[bytes, Row | Cells], read: Callable[[list[tuple[Any, ...]]], list[tuple[Any, ...]]]
    ) -> Iterable[tuple[bytes, Row]]:
        """Yield the target's row for each key. The target may return a key in another case, or without its padding."""
        table, places = self._table, [self._table.positions[id] for id in self._table.key]

        def spelled(row: Row | Cells) -> tuple[Any, ...]:
            return tuple(values.decode(table.columns[at], row[at]) for at in places)  # type: ignore[arg-type]

        asked = {key: spelled(row) for key, row in needed.items()}
        encoded = (values.encode(table.columns, row) for row in (read(list(asked.values())) if asked else ()))
        found = {self.key(row): row for row in (cells_of(self._mapping.layout, each) for each in encoded)}
        loosely = {_loose(spelled(row)): row for row in found.values()} if found.keys() - asked.keys() else {}
        for key, parts in asked.items():
            if row := found.get(key) or loosely.get(_loose(parts)):
                yield key, row  # type: ignore[misc]

    def _refusal(self, change: _Change) -> Refusal:
        row = change.after or []
        unfit = {
            column.id: cell for column, cell in zip(self._table.columns, row, strict=True) if isinstance(cell, Unfit)
        }
        cells: Cells = [None if isinstance(cell, Unfit) else cell for cell in row]
        op = Op.UPDATE if None in row else change.op
        if not unfit:
            return Refusal(put_together(change.event, op, None, cells), NO_ROW, cells)
        cause, about = (
            next(iter(unfit.values())).cause,
            {"op": op, "misfits": {id: u.number for id, u in unfit.items()}},
        )
        return Refusal(
            put_together(change.event, Op.UNREADABLE, None, cells, cause, json.dumps(about).encode()), cause, cells
        )


def _problem(event: bytes) -> tuple[int, dict[int, Unfit]]:
    """Return the op that an unreadable event stands for, and its columns that did not fit."""
    envelope = Envelope.of(event)
    about = json.loads(envelope.message)
    return about["op"], {int(id): Unfit(envelope.problem, text) for id, text in about["misfits"].items()}


def _is_whole(row: Row) -> bool:
    return set(map(type, row)) == {bytes}


def _loose(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(part.rstrip(" ").casefold() if isinstance(part, str) else part for part in key)


def _moved(old: Table, row: Cells, new: Table, added: bytes | None) -> Row:
    """Convert a row to a later version of its table."""

    def cell(column: Column) -> bytes | Unfit | None:
        if column.id not in old.positions:
            return added
        was, found = old.column(column.id).type, row[old.positions[column.id]]
        alike = (was.kind, was.scale, was.unsigned) == (column.type.kind, column.type.scale, column.type.unsigned)
        return (
            found
            if alike or found in (None, _NULL)
            else Unfit(f"{column.name} has changed its type since this change", None)
        )

    return list(map(cell, new.columns))
