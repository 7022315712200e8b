"""A table's indexes in PostgreSQL, where a btree entry holds about 2,700 bytes and no row may fail for that."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from tailrace.model.table import BINARY, TEXTUAL, Column, Index, Kind, Table
from tailrace_writers.sql.tables import OURS, carried_indexes, cut, digest, parts_of
from tailrace_writers.sql.type_fit import longest
from tailrace_writers.targets.postgresql.names import named, quoted

_ENTRY_BYTES = 2_600
_SHORT_BYTES = 48  # enough for a number or a digest, with its padding


@dataclass(frozen=True)
class Part:
    column: Column
    descending: bool
    shortened: str = ""  # an expression with {} for the value, where that is too long

    def of(self, value: str) -> str:
        return self.shortened.replace("{}", value) or value


@dataclass(frozen=True)
class Btree:
    label: str
    parts: tuple[Part, ...]
    unique: bool
    is_key: bool

    @property
    def shortened(self) -> bool:
        return any(part.shortened for part in self.parts)

    @property
    def primary(self) -> bool:
        return self.is_key and not self.shortened

    def signature(self, numbers: Mapping[int, int]) -> str:
        """Return the part of the name that identifies the index by its columns' numbers, whatever their names."""
        parts = [(numbers.get(part.column.id), part.descending, part.shortened) for part in self.parts]
        return digest(self.unique, self.primary, parts)

    def statement(self, table: str, numbers: Mapping[int, int]) -> str:
        # Index names share the schema with all tables, trashed ones too, hence the random end.
        name = quoted(f"{OURS}_{cut(self.label, 32)}_{self.signature(numbers)}_{secrets.token_hex(4)}")
        parts = ", ".join(part.of(named(part.column)) + " DESC" * part.descending for part in self.parts)
        if self.primary:
            return f"ALTER TABLE {table} ADD CONSTRAINT {name} PRIMARY KEY ({parts})"
        return f"CREATE {'UNIQUE ' * self.unique}INDEX {name} ON {table} ({parts})"


def signature_in(name: str) -> str | None:
    """Return the signature in an index's name, or None if the index is not ours."""
    return name.split("_")[-2] if name.startswith(f"{OURS}_") else None


def btrees(table: Table) -> list[Btree]:
    """Return the table's btree indexes, the key's first."""
    return [
        _btree(table, index, is_key=bool(table.key) and not place)
        for place, index in enumerate(carried_indexes(table))
        if index.kind not in ("fulltext", "spatial")
    ]


def _btree(table: Table, index: Index, *, is_key: bool) -> Btree:
    sizes = {id: _bytes(table.column(id)) for id in index.columns}
    long: list[int] = []
    for id in sorted(sizes, key=lambda id: -sizes[id]):
        if sum(sizes.values()) > _ENTRY_BYTES:
            long.append(id)
            sizes[id] = _SHORT_BYTES
    room = (_ENTRY_BYTES - sum(sizes.values())) // max(len(long), 1) + _SHORT_BYTES - 8
    parts = tuple(
        Part(
            table.column(id),
            part.descending and not is_key,
            _shortened(table.column(id), index.unique, min(room, 800)) if id in long else "",
        )
        for id, part in parts_of(index)
    )
    return Btree(index.name, parts, index.unique, is_key)


def _bytes(column: Column) -> int:
    if column.type.native:  # the source has the same values in an index of its own
        return 0
    if column.type.kind in TEXTUAL:
        return 4 * longest(column.type) + 8
    return longest(column.type) + 8 if column.type.kind in (*BINARY, Kind.JSON) else _SHORT_BYTES


def _shortened(column: Column, unique: bool, room: int) -> str:
    if unique:
        return digested(column)
    return f"substr({{}}, 1, {room})" if column.type.kind in BINARY else f'"left"({{}}::text, {room // 4})'


def digested(column: Column) -> str:
    """Return the expression for a digest of the column's value, with {} for that value."""
    if column.type.kind in BINARY:
        return "sha256({})"
    return r"sha256(decode(replace({}::text, '\', '\\'), 'escape'))"  # convert_to is not immutable
