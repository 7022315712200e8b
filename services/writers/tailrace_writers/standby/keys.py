"""The indexes and foreign keys that a table should have, under the target's names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tailrace.model.objects import ACTIONS, CONSTRAINT, INDEX, PARTIAL, PLAIN, UNIQUE
from tailrace.model.table import ForeignKey, Index, TableName
from tailrace_writers.sql.tables import digest
from tailrace_writers.standby.tables import PairedTable, Unmakeable

_ACTIONS = frozenset({"RESTRICT", "NO ACTION", "CASCADE", "SET NULL", "SET DEFAULT"})


@dataclass(frozen=True)
class WantedIndex:
    """An index has either `columns`, as in the target's definition, or the source's `sql`."""

    name: str
    unique: bool
    columns: Index | None = None
    sql: str = ""
    constraint: bool = False
    partial: bool = False
    deferral: str = ""

    @property
    def kind(self) -> str:
        return "unique key" if self.unique else "index"


def wanted_indexes(table: PairedTable) -> Iterator[WantedIndex]:
    """Yield every index of the source's table, but for the `hidden_indexes`.

    PostgreSQL's log does not say when a unique index is dropped, so there the inventory decides what is unique.
    """
    target, listed = table.wanted.target, {each.name: each for each in table.objects(UNIQUE, INDEX)}
    for index in (*target.indexes, *(each for each in _dropped(table) if each not in hidden_indexes(table))):
        item = listed.get(index.name)
        if not index.columns or (item and item.value and PLAIN not in item.options and index is not target.key_index):
            continue
        listed.pop(index.name, None)
        if table.dialect == "mysql" or index is target.key_index:
            yield WantedIndex(index.name, index.unique, index, constraint=index.unique)
        elif item and table.wanted.hidden.isdisjoint(index.columns):
            constraint = CONSTRAINT in item.options or not item.value
            yield WantedIndex(index.name, True, index, constraint=constraint, deferral=_deferral(item.options))
        else:
            yield WantedIndex(index.name, False, index)
    for item in listed.values():
        constraint, partial = CONSTRAINT in item.options, PARTIAL in item.options
        yield WantedIndex(
            item.name, item.kind == UNIQUE, None, item.value, constraint, partial, _deferral(item.options)
        )
    if table.dialect == "mysql":  # these are newer than the inventory
        unlisted = (index for index in target.indexes if not index.columns and index.name not in listed)
        yield from (WantedIndex(index.name, index.unique) for index in unlisted)


def _dropped(table: PairedTable) -> list[Index]:
    kept = {index.name for index in table.wanted.target.indexes}
    return [index for index in table.source.indexes if index.columns and index.name not in kept]


def hidden_indexes(table: PairedTable) -> list[Index]:
    """Return the indexes that a rule has taken away by hiding one of their columns."""
    return [index for index in _dropped(table) if not table.wanted.hidden.isdisjoint(index.columns)]


def _deferral(options: tuple[str, ...]) -> str:
    return next((each for each in options if each.startswith("DEFERRABLE")), "")


@dataclass(frozen=True)
class Link:
    """A foreign key."""

    name: str
    child: PairedTable
    columns: tuple[str, ...]
    parent: PairedTable
    parent_columns: tuple[str, ...]
    on_delete: str
    on_update: str
    full_match: bool
    deferral: str

    @property
    def spare_name(self) -> str:
        """Return a name to use if the key's own is taken, as when rules bring two schemas' tables into one."""
        return f"{self.name[:12]}_{digest(*self.child.name, self.name)}"


def link_of(child: PairedTable, key: ForeignKey, tables: Mapping[TableName, PairedTable]) -> Link:
    own = tuple(child.need(child.source.column(id), masked=True).name for id in key.columns)
    if not (parent := tables.get(key.parent)):
        raise Unmakeable(f"its parent {key.parent} is not in the target")
    if parent.wanted.merged:
        raise Unmakeable(f"{parent.name} is merged from several tables")
    referenced = [column for name in key.parent_columns if (column := parent.source.find(name))]
    if len(referenced) != len(own):
        raise Unmakeable(f"its parent {key.parent} lacks one of its columns")
    theirs = tuple(parent.need(column, masked=True).name for column in referenced)
    item = next((each for each in child.objects(ACTIONS) if each.name == key.name), None)
    if (only_listed := child.dialect == "postgres") and not item:
        raise Unmakeable("its actions are not known, since it is newer than the source's last inventory")
    # Our definitions call both RESTRICT and NO ACTION "restrict", and from PostgreSQL they have no actions.
    listed, options = (item.value.split(","), item.options) if item else (["", ""], ())
    on_delete, on_update = (
        exact if only_listed or (action, exact) == ("restrict", "NO ACTION") else action.upper()
        for action, exact in zip((key.on_delete, key.on_update), listed, strict=True)
    )
    assert {on_delete, on_update} <= _ACTIONS
    return Link(key.name, child, own, parent, theirs, on_delete, on_update, "MATCH FULL" in options, _deferral(options))
