"""One table's published rows in the store, found by their foreign keys and read in the table's present layout."""

import marshal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b

from tailrace.model.table import TEXTUAL, Column, Kind, Table, Type
from tailrace.model.table_diff import Changes
from tailrace.shaping.filters import Weights
from tailrace.wire.constants import constant_value
from tailrace.wire.events import Op, is_decimal
from tailrace.wire.values import decode, encode
from tailrace_capture.cascading.store import RowStore, Stored
from tailrace_capture.kernel.events import Change, Row

NULL = b"\0"
PAGE_BYTES = 1 << 20

Link = tuple[int, ...]  # the ids of a foreign key's columns, in rising order

_MARSHAL_VERSION = 2  # the last that writes equal values alike
_WIDEN_AS_THEY_ARE = (Kind.INTEGER, Kind.VARCHAR, Kind.TEXT, Kind.VARBINARY, Kind.BLOB, Kind.ENUM, Kind.SET)


class Incomparable(Exception):
    """A foreign key has a type or a value that cannot be compared as the source compares it."""


@dataclass
class Description:
    """What the store's state says of one set of rows."""

    number: int  # of the set
    version: int  # of the table
    links: list[Link]
    layouts: list[list[int]]  # each order of column ids that rows were stored in. The present one is last.
    fills: dict[int, str] = field(default_factory=dict)  # in hex, an added column's value in the rows stored before
    copy: int = 0  # the copy that filled it, or is filling it
    snapshot: bool = False  # until that copy ends, only its events belong here


def links_of(table: Table) -> list[Link]:
    """Return the table's cascading keys."""
    return sorted({tuple(sorted(key.columns)) for key in table.foreign_keys if key.cascades})


class KeptRows:
    def __init__(self, store: RowStore, stored: Description, table: Table, weights: Callable[[str], Weights]) -> None:
        self.stored, self._store, self._weights = stored, store, weights
        self._take(table)

    def _take(self, table: Table) -> None:
        self.table = table
        self._key = [table.positions[id] for id in table.key]
        self._links = [self._linker(link) for link in self.stored.links]

    def _linker(self, link: Link) -> Callable[[Row], bytes | None]:
        """Return a function of a row, which is equal for the rows that have one parent, and None if a row has none."""
        if not all(id in self.table.positions for id in link):  # the key has been dropped with its column
            return lambda _: None
        parts = [(self.table.positions[id], self._comparable(self.table.column(id))) for id in link]

        def linker(row: Row) -> bytes | None:
            found = b""
            for place, comparable in parts:
                if (value := row[place]) is None or value == NULL:
                    return None
                found += comparable(value) if comparable else value
            return found

        return linker

    def _comparable(self, column: Column) -> Callable[[bytes], bytes] | None:
        if column.type.kind in (Kind.FLOAT, Kind.DOUBLE):  # zero has two encodings
            raise Incomparable
        if column.type.kind not in TEXTUAL or column.type.labels:
            return None
        return partial(_weighed, self._weights(column.type.collation), column)

    def apply(self, changes: Sequence[Change]) -> None:
        """Apply row changes, in their order."""
        if self._key:
            last = {self.key_of(change.after or change.before or []): change.after for change in changes}
            added = [self._stored(key, row) for key, row in last.items() if row]
            removed = [key for key, row in last.items() if not row]
        else:
            added = [self._stored(_digest(change.after), change.after) for change in changes if change.after]
            removed = [_digest(change.before) for change in changes if change.before and change.op != Op.INSERT]
        self._store.change(self.stored.number, added, removed)

    def key_of(self, row: Row) -> bytes:
        return b"".join(map(row.__getitem__, self._key))  # type: ignore[arg-type]

    def _stored(self, key: bytes, row: Row) -> Stored:
        links = [linker(row) for linker in self._links]
        return key, len(self.stored.layouts) - 1, marshal.dumps(row, _MARSHAL_VERSION), *links

    def children(self, values: dict[int, bytes]) -> Iterator[list[Row]]:
        """Yield, in pages, the rows that have these values in a foreign key.

        Each page is read when it is due, so a row that changes meanwhile comes again if it still has the values.
        """
        link = self.stored.links.index(tuple(sorted(values)))
        wanted = self._links[link]([values.get(column.id) for column in self.table.columns])
        after = 0
        while wanted is not None and (page := self._store.find(self.stored.number, link, wanted, after, PAGE_BYTES)):
            after = page[-1].id
            yield [self._row(layout, row) for _, layout, row in page]

    def _row(self, layout: int, stored: bytes) -> Row:
        row: Row = marshal.loads(stored)
        layouts = self.stored.layouts
        if layout == len(layouts) - 1:
            return row
        had = dict(zip(layouts[layout], row, strict=True))
        return [had[id] if id in had else bytes.fromhex(self.stored.fills[id]) for id in layouts[-1]]

    def follow(self, table: Table, version: int, altered: frozenset[int]) -> bool:
        """Take the table's next version, and return whether the rows are still its rows. Rules change `altered`."""
        changes, layout = Changes.between(self.table, table), [column.id for column in table.columns]
        linked, moved = {id for link in self.stored.links for id in link}, layout != self.stored.layouts[-1]
        if (
            changes.key_changed
            or (moved and not table.key)
            or not all(_is_encoded_alike(was.type, now.type) for was, now in changes.retyped)
            or any(was.type.collation != now.type.collation for was, now in changes.retyped if now.id in linked)
            or any(c.id in altered or c.generated or (c.fill is None and not c.nullable) for c in changes.added)
        ):
            return False
        for column in changes.added:
            fill = None if column.fill is None else constant_value(column.fill, column.type)
            self.stored.fills[column.id] = encode([column], [fill]).hex()
        self.stored.layouts += [layout] * moved
        self.stored.version = version
        self._take(table)
        return True


def _is_encoded_alike(old: Type, new: Type) -> bool:
    same = (old.kind, old.charset, is_decimal(old)) == (new.kind, new.charset, is_decimal(new))
    return same and old.kind in _WIDEN_AS_THEY_ARE and new.labels[: len(old.labels)] == old.labels


def _weighed(weights: Weights, column: Column, value: bytes) -> bytes:
    text = decode(column, value)
    if not isinstance(text, str) or (weight := weights.key(text)) is None:
        raise Incomparable
    return len(weight).to_bytes(4) + weight


def _digest(row: Row) -> bytes:
    return blake2b(marshal.dumps(row, _MARSHAL_VERSION), digest_size=16).digest()
