"""The ALTERs that take one version of a table to the next. The server runs one at a time."""

from collections.abc import Callable, Mapping
from typing import Any

from tailrace.model.table import TEXTUAL
from tailrace.model.table_diff import Changes
from tailrace_writers.api import Column
from tailrace_writers.targets.starrocks.model import Model, constant
from tailrace_writers.targets.starrocks.names import literal, quoted

RENAMES_SINCE = (3, 3, 2)
_INTEGERS = ("TINYINT", "SMALLINT", "INT", "BIGINT")


def clauses(
    old: Model, new: Model, version: tuple[int, ...], fill: Callable[[Column], Any], defaults: Mapping[str, str]
) -> list[str] | None:
    """Return the ALTER clauses, or None if only a new copy will do. Columns never move, since loads name them.

    `defaults` are the table's own. The server refuses a MODIFY that does not repeat the column's default.
    """
    changes = Changes.between(old.table, new.table)
    renamed = [now.id for _, now in changes.kept if old.names[now.id].lower() != new.names[now.id].lower()]
    retyped = [now.id for _, now in changes.kept if old.types[now.id] != new.types[now.id]]
    respelled = any(_spelling(was, new) != _spelling(now, new) for was, now in changes.kept)
    if changes.key_changed or old.surrogate != new.surrogate or respelled or new.obstacle():
        return None
    if not new.surrogate and set(retyped) & set(new.table.key):
        return None
    if not all(_widens(old.types[id], new.types[id]) for id in retyped):
        return None
    taken = {name.lower() for name in old.names.values()}
    if renamed and (version < RENAMES_SINCE or any(new.names[id].lower() in taken for id in renamed)):
        return None

    def added(column: Column) -> str:
        return f"ADD COLUMN {new.value_column(column.id)}{_default(fill(column))}"

    steps = [
        ", ".join(f"DROP COLUMN {quoted(old.names[column.id])}" for column in changes.dropped),
        *(f"RENAME COLUMN {quoted(old.names[id])} TO {quoted(new.names[id])}" for id in renamed),
        *(f"MODIFY COLUMN {new.value_column(id)}{_default(defaults.get(old.names[id].lower()))}" for id in retyped),
        ", ".join(map(added, changes.added)),
    ]
    return list(filter(None, steps))


def _default(value: object) -> str:
    return "" if value is None else f" DEFAULT {literal(constant(value))}"


def _spelling(column: Column, model: Model) -> object:
    """Return what decides how the column's values are written.

    That must not change for keys, or for values kept as text.
    """
    type = column.type
    return type.kind in TEXTUAL or (type.kind, type.scale if column.id in model.table.key else 0)


def _widens(was: str, now: str) -> bool:
    if was.startswith("VARCHAR") and now.startswith("VARCHAR"):
        return int(was[8:-1]) < int(now[8:-1])
    if was.startswith("DECIMAL") and now.startswith("DECIMAL"):
        (digits, scale), (more, finer) = (map(int, each[8:-1].split(",")) for each in (was, now))
        return finer >= scale and more - finer >= digits - scale
    return was in _INTEGERS and now in _INTEGERS[_INTEGERS.index(was) :]
