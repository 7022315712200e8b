"""What a target has, as its own catalog says. Names are spelled as that server stores them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tailrace.model.table import TableName
from tailrace_writers.api.table_comment import Stamp


class StoredColumn(NamedTuple):
    name: str
    type: str  # the type's own name, without a length
    not_null: bool = False
    has_default: bool = False
    generated: bool = False
    counter: str = ""  # if it counts: its sequence, or on MySQL its next value
    labelled: bool = False  # its type is an enum or a set
    unsigned: bool = False
    on_update: bool = False
    ignores_case: bool = False
    declared: str = ""  # the whole type; on MySQL with its collation


class StoredIndex(NamedTuple):
    name: str
    columns: tuple[str, ...]  # with "" for an expression
    unique: bool = False
    primary: bool = False
    constraint: bool = False
    valid: bool = True
    partial: bool = False
    descending: tuple[bool, ...] = ()
    reads: frozenset[str] = frozenset()  # every column that it names


class StoredCheck(NamedTuple):
    name: str
    condition: str
    valid: bool = True


class StoredForeignKey(NamedTuple):
    name: str
    columns: tuple[str, ...]
    parent: TableName
    parent_columns: tuple[str, ...]
    valid: bool = True


@dataclass
class StoredTable:
    comment: str = ""
    columns: dict[str, StoredColumn] = field(default_factory=dict)
    indexes: dict[str, StoredIndex] = field(default_factory=dict)
    checks: dict[str, StoredCheck] = field(default_factory=dict)
    foreign_keys: list[StoredForeignKey] = field(default_factory=list)
    others: set[tuple[str, str]] = field(default_factory=set)  # the kind and name of each trigger, policy and so on

    @property
    def adopted(self) -> bool:
        return bool((stamp := Stamp.parse(self.comment)) and stamp.adopted)


@dataclass
class Catalog:
    tables: dict[TableName, StoredTable] = field(default_factory=dict)
    objects: set[tuple[str, TableName]] = field(
        default_factory=set
    )  # the kind and name of each view, routine and so on
