"""The rules of a pipeline file, and how they are resolved for one table."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from tailrace.model.table import UNREADABLE, TableName
from tailrace.sections import LISTED, Section

Mask = Literal["hash", "sha256", "null", "redact"]

_WILDCARD = re.compile(r"[*?\[]")


def _rename(text: str) -> str:
    parts = text.split(".", 1)
    if len(parts) != 2 or not all(parts) or any(part.count("*") > 1 for part in parts):
        raise ValueError('a new name is schema.table, where * stands for the old part, as in "ods.*"')
    if any(part.startswith("_tailrace") for part in parts):
        raise ValueError("names that begin with _tailrace are reserved")
    return text


def _where(text: str) -> str:
    from tailrace.shaping import parse_where  # which imports this module

    parse_where(text)
    return text


def _channel(value: object) -> object:
    if value not in ("critical", "spread") and not (type(value) is int and value >= 0):
        raise ValueError("a channel is a number from 0, or critical, or spread")
    return value


def _mask(value: object) -> object:
    return "null" if value is None else value  # YAML reads a bare null as no value


def _public(options: dict[str, Any]) -> dict[str, Any]:
    """Refuse options that look like secrets, since rules are stored in Kafka and Redis, and shown by `apply`."""
    for name, value in options.items():
        if re.search(r"(password|secret|secret.key|token)$", name, re.IGNORECASE):
            raise ValueError(f"{name} would be stored with the rules: move it to the target's own options")
        if isinstance(value, dict) and any("." in key for key in value):  # another program's settings, not columns
            _public(value)
    return options


ColumnName = Annotated[str, Field(min_length=1, max_length=64)]
Names = Annotated[list[str], LISTED, Field(min_length=1)]


class TargetRule(Section):
    """Every setting names columns as the source does. Those of `columns`, `mask`, `round` and `types` may be globs."""

    where: Annotated[str, AfterValidator(_where)] | None = None
    columns: Names | None = None
    mask: dict[str, Annotated[Mask, BeforeValidator(_mask, json_schema_input_type=Mask | None)]] | None = None
    rename: Annotated[str, AfterValidator(_rename)] | None = None
    rename_columns: dict[str, ColumnName] | None = None
    round: dict[str, Annotated[int, Field(ge=0, le=30)]] | None = None
    types: dict[str, str] | None = None  # at the top level of a feed's pipeline, the types that its columns have
    add_columns: dict[ColumnName, bool | int | float | str] | None = None  # each with the value that every row gets
    deletes: Literal["hard", "soft"] | None = None
    synced_at: bool | None = None
    options: Annotated[dict[str, Any], AfterValidator(_public)] | None = None  # the writer's own, which it checks
    future: bool | None = None  # its table is yet to come, so it need not match one

    @property
    def hides(self) -> bool:
        return bool(self.where is not None or self.hidden_globs or (self.columns and "*" not in self.columns))

    @property
    def hidden_globs(self) -> list[str]:
        """Return the globs of the columns that the rule masks or excludes."""
        return [*(self.mask or ()), *(glob[1:] for glob in self.columns or () if glob.startswith("!"))]

    @property
    def needs_secret(self) -> bool:
        return "hash" in (self.mask or {}).values()

    def secret_digest(self, secret: str) -> str:
        """Return a digest of the secret, which tells whether the rule's hashes would still come out the same."""
        return digest_of_secret(secret) if self.needs_secret else ""

    def spelled(self, *, without: Collection[str] = ()) -> str:
        """Return the rule as it is stored, beside its `secret_digest`. It is empty for a rule that sets nothing.

        A stored `hash` with no digest is `sha256`. It is spelled so wherever it can be, since a table whose rule is
        spelled in another way is copied again.
        """
        rule = self
        if self.mask and not self.needs_secret:
            masks = {glob: "hash" if mask == "sha256" else mask for glob, mask in self.mask.items()}
            rule = self.model_copy(update={"mask": masks})
        defaults = ["deletes"] * (self.deletes == "hard") + ["synced_at"] * (not self.synced_at)
        return rule.model_dump_json(exclude_none=True, exclude={*without, *defaults}).removeprefix("{}")


class Rule(TargetRule):
    key: Names | None = None
    channel: Annotated[int | Literal["critical", "spread"], BeforeValidator(_channel)] | None = None


def digest_of_secret(secret: str) -> str:
    return sha256(b"tailrace" + secret.encode()).hexdigest()[:8] if secret else ""


def resolve(name: TableName, *layers: Mapping[str, TargetRule]) -> Rule:
    """Return a table's rule. Later rules override earlier ones, setting by setting, and null undoes a setting."""
    settings: dict[str, object] = {}
    for glob, rule in (entry for rules in layers for entry in rules.items() if name != UNREADABLE):
        if fnmatchcase(str(name), glob):
            settings |= rule.model_dump(exclude_unset=True, exclude={"future"})
    return Rule.model_validate({setting: value for setting, value in settings.items() if value is not None})


def has_wildcard(glob: str) -> bool:
    return bool(_WILDCARD.search(glob))


def renamed(name: TableName, rename: str | None) -> TableName:
    if rename is None:
        return name
    schema, table = rename.split(".", 1)
    return TableName(schema.replace("*", name.schema), table.replace("*", name.table))
