"""The rules of a pipeline file, and what they come to for one table."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from tailrace.sections import Section, listed
from tailrace.table import TableName

Mask = Literal["hash", "null", "redact"]

_WILDCARD = re.compile(r"[*?\[]")


def _rename(text: str) -> str:
    parts = text.split(".", 1)
    if len(parts) != 2 or not all(parts) or any(part.count("*") > 1 for part in parts):
        raise ValueError('a new name is schema.table, where * stands for the old part, as in "ods.*"')
    if any(part.startswith("_tailrace") for part in parts):
        raise ValueError("names that begin with _tailrace are reserved")
    return text


def _mask(value: object) -> object:
    return "null" if value is None else value  # YAML reads a bare null as no value


Names = Annotated[list[str], BeforeValidator(listed), Field(min_length=1)]


class TargetRule(Section):
    """Every setting names columns as the source does. Those of `columns`, `mask` and `round` may be globs."""

    where: str | None = None
    columns: Names | None = None
    mask: dict[str, Annotated[Mask, BeforeValidator(_mask)]] | None = None
    rename: Annotated[str, AfterValidator(_rename)] | None = None
    rename_columns: dict[str, Annotated[str, Field(min_length=1, max_length=64)]] | None = None
    round: dict[str, Annotated[int, Field(ge=0, le=30)]] | None = None


class Rule(TargetRule):
    key: Names | None = None
    channel: Annotated[int, Field(ge=0, strict=True)] | Literal["critical", "spread"] | None = None


AnyRule = TypeVar("AnyRule", bound=TargetRule)


def matching(rules: Mapping[str, AnyRule], name: TableName) -> list[tuple[str, AnyRule]]:
    return [(glob, rule) for glob, rule in rules.items() if fnmatchcase(str(name), glob)]


def resolve(rules: Mapping[str, TargetRule], name: TableName) -> Rule:
    """Later rules override earlier ones, setting by setting. A setting of null undoes an earlier one."""
    settings: dict[str, object] = {}
    for _, rule in matching(rules, name):
        settings |= rule.model_dump(exclude_unset=True)
    return Rule.model_validate({setting: value for setting, value in settings.items() if value is not None})


def has_wildcard(glob: str) -> bool:
    return bool(_WILDCARD.search(glob))


def renamed(name: TableName, rename: str | None) -> TableName:
    if rename is None:
        return name
    schema, table = rename.split(".", 1)
    return TableName(schema.replace("*", name.schema), table.replace("*", name.table))
