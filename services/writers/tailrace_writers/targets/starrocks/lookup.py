"""The statements that read a table's rows by key."""

from collections.abc import Iterator, Sequence
from typing import Any

from tailrace_writers.api import TableName
from tailrace_writers.targets.starrocks.frontend import Frontend
from tailrace_writers.targets.starrocks.model import SURROGATE, Model, surrogate_of
from tailrace_writers.targets.starrocks.names import literal, qualified, quoted

_KEYS_A_STATEMENT = 200


def key_names(model: Model) -> list[str]:
    """Return the columns that identify a row in the target."""
    return [SURROGATE] if model.surrogate else [model.names[id] for id in model.table.key]


def among(model: Model, keys: Sequence[tuple[Any, ...]]) -> Iterator[str]:
    """Yield conditions that together find the rows with these keys of the source's."""
    spelled = [tuple(map(model.spelled, model.table.key_columns, key)) for key in keys]
    names, wanted = key_names(model), [(surrogate_of(key),) for key in spelled] if model.surrogate else spelled
    for start in range(0, len(wanted), _KEYS_A_STATEMENT):
        yield " OR ".join(" AND ".join(map(_test, names, key)) for key in wanted[start : start + _KEYS_A_STATEMENT])


def after(model: Model, values: Sequence[str]) -> str:
    """Return the condition for the rows after the one whose `key_names` the server printed so."""
    types = ["VARCHAR"] if model.surrogate else [model.types[id] for id in model.table.key]
    terms, equal = [], ""
    for name, type, text in zip(key_names(model), types, values, strict=True):
        value = text if type.startswith(("VARCHAR", "DATE")) else int(text)
        terms.append(equal + _test(name, value, ">"))
        equal += f"{_test(name, value)} AND "
    return " OR ".join(terms)


def selecting(name: TableName, model: Model) -> str:
    """Return a query up to its WHERE. Its rows have the table's columns, and then any surrogate key."""
    return f"SELECT {', '.join(map(quoted, _selected(model)))} FROM {qualified(name)}"


def page(
    frontend: Frontend, name: TableName, model: Model, place: list[str] | None, limit: int
) -> tuple[list[tuple[Any, ...]], list[str] | None]:
    """Return the rows that follow a place, in the order of their keys, and the place of any further page."""
    where, order = f"WHERE {after(model, place)} " if place else "", ", ".join(map(quoted, key_names(model)))
    found = frontend.rows(f"{selecting(name, model)} {where}ORDER BY {order} LIMIT {limit}", quotable=False)
    last = [found[-1][_selected(model).index(key)] for key in key_names(model)] if len(found) == limit else None
    return found, last


def _selected(model: Model) -> list[str]:
    return [*model.names.values(), *[SURROGATE] * model.surrogate]


def _test(name: str, value: Any, sign: str = "=") -> str:
    return f"{quoted(name)} {sign} {literal(value) if isinstance(value, str) else int(value)}"
