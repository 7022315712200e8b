"""Decides whether the targets can follow from one description of a table to another in place. It does no I/O.

Any number of statements may lie between the two, so a change counts as explained only if every way to it is harmless.
"""

from collections.abc import Collection, Iterator

from tailrace_capture.sources.postgresql.catalog.description import Attribute, Description, Leaf
from tailrace_capture.sources.postgresql.catalog.types import fill_of, keeps_values, type_of


def reason_to_copy(old: Description, new: Description, *, exact: bool = False, created: Collection[int] = ()) -> str:
    """Return why the table must be copied again, or "".

    It is `exact` if an event trigger recorded `new`, after a statement that `created` these empty partitions.
    """
    return next(iter([*_of_leaves(old, new, created), *_of_key(old, new), *_of_columns(old, new, exact)]), "")


def _of_leaves(old: Description, new: Description, created: Collection[int]) -> Iterator[str]:
    if old.by_oid.keys() - new.by_oid.keys():
        yield "one of its partitions was detached or dropped"
    for now in new.leaves:
        if was := old.by_oid.get(now.oid):
            yield from _of_leaf(was, now)
        elif not (now.oid in created and now.inserts and bool(now.changes) == bool(now.identity)):
            yield "it has a new partition"


def _of_leaf(was: Leaf, now: Leaf) -> Iterator[str]:
    if was.link != now.link:
        yield "one of its partitions was attached anew"
    if (was.logged, was.inserts, was.changes) != (now.logged, now.inserts, now.changes):
        yield "its replica identity, or its place in the publications, has changed"
    if was.file != now.file and was.stamp != now.stamp:  # VACUUM FULL and TRUNCATE change only the file
        yield "an ALTER has rewritten its rows"


def _of_key(old: Description, new: Description) -> Iterator[str]:
    was, now = (key and (key.columns, key.birth) for key in (old.key, new.key))
    if was != now:
        yield "its key has changed"


def _of_columns(old: Description, new: Description, exact: bool) -> Iterator[str]:
    """A Relation message has no column numbers, so only its length can show when columns came or went."""
    added = [column for column in new.columns if column.number not in old.by_number]
    dropped, grown = old.by_number.keys() - new.by_number.keys(), new.width - old.width
    if (
        grown < 0
        or (dropped and grown)
        or (added and [c.number for c in added] != [*range(old.width + 1, new.width + 1)])
    ):
        yield "columns were both dropped and added"
    for column in added:
        unspelled = column.fill is not None and fill_of(column.fill, type_of(column.printed)) is None
        if column.expression or column.fill_varies or unspelled:
            yield f"its new column {column.name} has values that the log lacks"
    for now in new.columns:
        if (was := old.by_number.get(now.number)) and not _prints_alike(was, now, exact):
            yield f"the type or the expression of its column {now.name} has changed"


def _prints_alike(was: Attribute, now: Attribute, exact: bool) -> bool:
    """A label that a poll finds may have been used under another name, before it was renamed."""
    if now.expression not in (0, was.expression) or was.sent != now.sent:
        return False
    if not (set(was.spelling) <= set(now.spelling) if exact else was.spelling == now.spelling):
        return False
    if (was.type, was.modifier) == (now.type, now.modifier):
        return True
    return bool(was.printed and now.printed) and keeps_values(type_of(was.printed), type_of(now.printed))
