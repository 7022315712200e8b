"""What `deletes: soft` and `synced_at: true` make of a table in a mirror."""

from collections.abc import Collection
from dataclasses import replace
from hashlib import sha256

from tailrace.config.rules import TargetRule
from tailrace.errors import Refused
from tailrace.model.table import ANY_YEAR, Column, Index, Kind, Table, Type
from tailrace.shaping.treatments import matches

_INSTANT = Type(Kind.TIMESTAMP, scale=6, subtype=ANY_YEAR)

DELETED_AT = Column(999_998, "_tailrace_deleted_at", _INSTANT)
SYNCED_AT = Column(999_999, "_tailrace_synced_at", _INSTANT)
TIME_NAMES = frozenset({DELETED_AT.name, SYNCED_AT.name})

WHERE = ""  # in place of a column's name, in what `hiding_of` returns


def keeps_deleted(table: Table) -> bool:
    return DELETED_AT.id in table.positions


def times_in(table: Table) -> tuple[Column, ...]:
    """Return the columns that `with_times` has added. They are the table's last."""
    return tuple(column for column in (DELETED_AT, SYNCED_AT) if column.id in table.positions)


def with_times(table: Table, rule: TargetRule, required: Collection[int] = ()) -> Table:
    """Return the table with the time columns that the rule asks for, or the table itself if it asks for none.

    The `required` columns stay NOT NULL if they are, as an adopted table has them.
    """
    asked = {"deletes: soft": DELETED_AT} if rule.deletes == "soft" else {}
    asked |= {"synced_at": SYNCED_AT} if rule.synced_at else {}
    for setting, column in asked.items():
        if not table.key:
            cause = f"{table.name} has no key, so `{setting}` cannot tell one of its rows from another"
            remedy = (
                "give it a primary key in the source; or give it a `key` rule, or a later rule with "
                "{deletes: hard, synced_at: false}, then run: tailrace apply FILE"
            )
            raise Refused("pipeline file", cause, remedy)
        if table.find(column.name):
            cause = f"{table.name} has a column {column.name} already, which `{setting}` would add"
            remedy = "give it another name in `rename_columns`, or leave it out, then run: tailrace apply FILE"
            raise Refused("pipeline file", cause, remedy)
    if not asked:
        return table
    table = _relaxed(table, {*table.key, *required}) if rule.deletes == "soft" else table
    return replace(table, columns=(*table.columns, *asked.values()))


def _relaxed(table: Table, kept: set[int]) -> Table:
    """Return the table with no constraint but its key, since the source holds only its live rows to the others.

    A spatial index goes too, because MySQL has one only on a NOT NULL column.
    """
    columns = (c if c.id in kept else replace(c, nullable=True, auto_increment=False) for c in table.columns)
    indexes = (i if i is table.key_index else _plain(i) for i in table.indexes if i.kind != "spatial")
    return replace(table, columns=tuple(columns), indexes=tuple(indexes))


def _plain(index: Index) -> Index:
    if not index.unique:
        return index
    return replace(index, kind="plain", name="_tailrace_primary" if index.kind == "primary" else index.name)


def hiding_of(table: Table, rule: TargetRule, secret_digest: str) -> dict[str, str]:
    """Return how the rule masks each of the table's columns, by its name in lower case, and a digest of its `where`.

    A deleted row cannot be read from the source again, so these tell which of its values a later rule may keep.
    """
    hiding = {WHERE: sha256(rule.where.encode()).hexdigest()[:16]} if rule.where is not None else {}
    for glob, mask in (rule.mask or {}).items():
        how = f"hash {secret_digest}" if mask == "hash" and secret_digest else "sha256" if mask == "hash" else mask
        hiding |= {column.name.lower(): how for column in table.columns if matches(glob, column.name)}
    return hiding
