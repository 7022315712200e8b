"""What the catalog says of one table. It is stored in the checkpoint, so a new field needs a default."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

from tailrace.model.table import TableName
from tailrace.model.upstream import upstream_in

BUILT_IN = "pg_catalog"


@dataclass(frozen=True)
class Attribute:
    number: int
    name: str
    type: int  # its OID and modifier, as a Relation message has them
    modifier: int
    printed: str  # the built-in or extension's type under any domains, "text[]" for an enum's array, or else ""
    required: bool = False
    counts: bool = False  # it is an identity, or draws from a sequence
    sent: bool = True  # the stream has it
    expression: int = 0  # a hash, if it is generated
    reads: tuple[int, ...] = ()  # the columns that it is generated from
    operators: str = BUILT_IN  # the schema whose operators compare it with a constant, or "" if none do
    labels: tuple[str, ...] = ()
    spelling: tuple[int, ...] = ()  # a hash of each label and composite type that the text of its values depends on
    fill: str | None = None  # its value in the rows from before it was added
    fill_varies: bool = False  # between partitions


class StoredIndex(NamedTuple):
    name: str
    columns: tuple[int, ...]
    options: tuple[int, ...]  # not 0 for a column with DESC or NULLS FIRST
    unique: bool  # at every moment, so it is not deferrable
    primary: bool
    is_identity: bool
    sorts: bool  # it is a btree in the columns' own order
    birth: int  # an OID that a new index has anew


class Reference(NamedTuple):
    name: str
    columns: tuple[int, ...]
    parent: TableName
    parent_columns: tuple[str, ...]


class Leaf(NamedTuple):
    """A relation that holds rows: a table itself, or one of its partitions."""

    oid: int
    logged: bool
    file: int
    stamp: int  # changes with any of its columns
    link: int  # changes when it is attached anew
    inserts: int  # its entries in the two publications, or 0
    changes: int
    identity: tuple[int, ...]  # empty if it has no usable replica identity
    order: tuple[int, ...]  # of its columns, by the table's numbers; empty if it is the table's order


@dataclass(frozen=True)
class Description:
    oid: int
    name: TableName
    width: int  # how many columns it has ever had
    columns: tuple[Attribute, ...]
    leaves: tuple[Leaf, ...]
    partitioned: bool = False
    indexes: tuple[StoredIndex, ...] = ()
    references: tuple[Reference, ...] = ()
    upstream: tuple[str, ...] = ()

    @cached_property
    def by_number(self) -> dict[int, Attribute]:
        return {column.number: column for column in self.columns}

    @cached_property
    def by_oid(self) -> dict[int, Leaf]:
        return {leaf.oid: leaf for leaf in self.leaves}

    @cached_property
    def key(self) -> StoredIndex | None:
        """The best unique index without NULLs whose columns every logged update and delete has."""
        identities = {leaf.identity for leaf in self.leaves if leaf.identity}
        usable = [
            index
            for index in self.indexes
            if index.unique and all(self.by_number[number].required for number in index.columns)
            if all(set(index.columns) <= set(identity) for identity in identities)
        ]
        return min(
            usable, key=lambda index: (not index.is_identity, not index.primary, len(index.columns)), default=None
        )

    def sent_by(self, leaf: Leaf) -> list[Attribute]:
        """Return the columns of the leaf's rows in the stream."""
        return [column for column in map(self.by_number.__getitem__, leaf.order or self.by_number) if column.sent]


class _Type(NamedTuple):
    """A type that is not built in."""

    kind: str  # as pg_type.typtype, but "a" for an array
    schema: str
    parts: list[int]  # a domain's base type comes first, and an array's element second
    base: str | None
    labels: list[tuple[str, str]]
    fields: list[str]


def parse_descriptions(document: Mapping[str, Any]) -> dict[int, Description]:
    """Read the JSON of `queries.descriptions`."""
    types = {int(oid): _Type(*fields) for oid, fields in (document["types"] or {}).items()}
    return {fields[0]: _description(fields, types) for fields in document["tables"]}


def _description(fields: list[Any], types: Mapping[int, _Type]) -> Description:
    oid, schema, table, partitioned, width, comment, *lists = fields
    columns, indexes, references, leaves = (each or [] for each in lists)
    numbers = {name: number for number, name, *_ in columns}
    missing = [leaf[-1] or {} for leaf in leaves]
    return Description(
        oid,
        TableName(schema, table),
        width,
        tuple(_attribute(column, types, {each.get(column[1]) for each in missing}) for column in columns),
        tuple(_leaf(leaf, numbers) for leaf in leaves),
        partitioned,
        tuple(StoredIndex(name, tuple(parts), tuple(options), *rest) for name, parts, options, *rest in indexes),
        tuple(
            Reference(name, tuple(own), TableName(*parent), tuple(theirs)) for name, own, *parent, theirs in references
        ),
        upstream_in(comment or ""),
    )


def _leaf(fields: list[Any], numbers: Mapping[str, int]) -> Leaf:
    oid, logged, file, stamp, link, inserts, changes, identity, names, _ = fields
    identifying, order = (tuple(numbers.get(name, 0) for name in each or ()) for each in (identity, names))
    own_order = () if order == tuple(numbers.values()) else order
    return Leaf(oid, logged, file, stamp or 0, link, inserts or 0, changes or 0, tuple(sorted(identifying)), own_order)


def _attribute(fields: list[Any], types: Mapping[int, _Type], fills: set[str | None]) -> Attribute:
    number, name, declared, modifier, printed, required, counts, sent, generated = fields
    base = declared
    while base in types and types[base].kind == "d":
        base, printed = types[base].parts[0], types[base].base
    expression, reads = generated or (0, ())
    own = types.get(base)
    element = types.get(own.parts[1], own) if own and own.kind == "a" else own
    if element and element.kind != "b":
        printed = "text[]" if element is not own and element.kind == "e" else ""
    return Attribute(
        number,
        name,
        declared,
        modifier,
        printed,
        required,
        counts,
        sent,
        expression,
        tuple(sorted(set(reads))),
        operators=_operators(own, printed, is_domain=base != declared),
        labels=tuple(label for _, label in element.labels) if element else (),
        spelling=tuple(sorted({crc32(repr(part).encode()) for part in _spelling(declared, types)})),
        fill=next(iter(fills)) if len(fills) == 1 else None,
        fill_varies=len(fills) > 1,
    )


def _operators(own: _Type | None, printed: str, *, is_domain: bool) -> str:
    """An extension's type has its operators beside it. None takes a constant for a composite or a domain's enum.

    `regclass` and its kin print as names, but their operators take only numbers.
    """
    if own is None and printed.startswith("reg"):
        return ""
    if own is None or (own.kind in "erm" and not is_domain):
        return BUILT_IN
    return own.schema if own.kind == "b" else ""


def _spelling(oid: int, types: Mapping[int, _Type]) -> Iterator[object]:
    if own := types.get(oid):
        yield from own.labels
        if own.kind == "c":
            yield oid, own.fields
        for part in own.parts:
            yield from _spelling(part, types)
