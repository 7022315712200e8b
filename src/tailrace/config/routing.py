"""Resolves a pipeline's rules for one table: in capture, in the router, and in each target."""

import re
from collections.abc import Mapping, Sequence
from zlib import crc32

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.config.rules import Rule, TargetRule, has_wildcard, renamed, resolve
from tailrace.model.table import BINARY, FEED_ENGINE, TEXTUAL, UNREADABLE, Kind, Table, TableName

_IN_CAPTURE = {"key", "where", "columns", "mask"}
_IN_WRITERS = {"rename", "rename_columns", "round", "types", "add_columns", "deletes", "synced_at"}
_ONLINE_SHADOW = re.compile(r"_+(.+)_(?:new|old|gho|del)")  # of pt-online-schema-change and gh-ost


def capture_rule(pipeline: Pipeline, name: TableName) -> Rule:
    return Rule.model_validate(_inherited(name, [pipeline.rules], _IN_CAPTURE))


def shadowed(name: TableName) -> TableName | None:
    """Return the original table, if this is the name of an online schema change's shadow table."""
    found = _ONLINE_SHADOW.fullmatch(name.table)
    return TableName(name.schema, found[1]) if found else None


def _inherited(name: TableName, layers: Sequence[Mapping[str, TargetRule]], settings: set[str]) -> dict[str, object]:
    """Return a table's settings.

    An online schema change's shadow holds the same rows as its table, so it gets that table's.
    """
    inherited = _only(resolve(original, *layers), settings - {"rename"}) if (original := shadowed(name)) else {}
    return _only(resolve(name, *layers), settings) | inherited


def _only(rule: TargetRule, settings: set[str]) -> dict[str, object]:
    return rule.model_dump(include=settings, exclude_unset=True)


class Routing:
    """The tables that one target gets, with their rules and their names there."""

    def __init__(self, pipeline: Pipeline, target: str) -> None:
        self.wanted = Patterns(pipeline.targets[target].tables)
        in_writers = _IN_WRITERS - {"types"} if pipeline.source.format else _IN_WRITERS  # a feed's are capture's
        settings = {glob: _only(rule, in_writers) for glob, rule in pipeline.rules.items()}
        shared = {glob: TargetRule.model_validate(rule) for glob, rule in settings.items() if rule}
        self._layers = [shared, pipeline.targets[target].rules]
        self.settings = pipeline.targets[target].tables, self._layers  # all that it depends on
        self.hides = any(rule.hides for rule in pipeline.targets[target].rules.values())
        self._rules: dict[TableName, TargetRule] = {}
        owner = f"{crc32(f'{pipeline.name}/{target}'.encode()):08x}"  # other pipelines may write to the same server
        self._unreadable = TableName(UNREADABLE.schema, f"{UNREADABLE.table}_{owner}")

    def rule(self, name: TableName) -> TargetRule:
        if name not in self._rules:
            self._rules[name] = TargetRule.model_validate(_inherited(name, self._layers, set(TargetRule.model_fields)))
        return self._rules[name]

    def name(self, name: TableName) -> TableName:
        return self._unreadable if name == UNREADABLE else renamed(name, self.rule(name).rename)

    def merges(self, name: TableName) -> bool:
        """Whether other tables can get the same name. It depends on the rules alone, so a lone shard merges too."""
        if (rename := self.rule(name).rename) is None:
            return False
        globs = {glob for layer in self._layers for glob, rule in layer.items() if rule.rename == rename}
        lost, kept = ([_parts(glob, rename, kept=which) for glob in globs] for which in (False, True))
        overlapping = len(set(kept)) < len(kept) or any(map(has_wildcard, kept))
        return any(map(has_wildcard, lost)) or (len(set(lost)) > 1 and overlapping)


def _parts(glob: str, rename: str, *, kept: bool) -> str:
    """Return the parts of a pattern that a new name keeps, or those that it replaces."""
    pairs = zip(glob.split(".", 1), rename.split(".", 1), strict=True)
    return ".".join(old for old, new in pairs if ("*" in new) == kept)


def spread_obstacle(table: Table) -> str:
    """Return why a table's keys cannot be applied independently of each other, or "" if they can."""
    return rows_depend(table) or inexact_key(table)


def rows_depend(table: Table) -> str:
    """Return why a change to one row may concern another, or ""."""
    if not table.key:
        return "it has no key"
    if table.may_be_sparse:
        source = "a feed" if table.engine == FEED_ENGINE else "PostgreSQL"
        return f"it comes from {source}, whose key changes may take their values from the old row"
    if second := next((index for index in table.indexes if index.unique and index is not table.key_index), None):
        return f"it has a second unique key, {second.name}, whose values can move between rows"
    if table.foreign_keys:
        return "it has a foreign key, and relatives share a channel"
    return ""


def inexact_key(table: Table) -> str:
    """Return why two keys with other bytes may be one row, or ""."""
    prefixed = {part.column for part in table.key_index.parts if part.prefix} if table.key_index else set()
    for column in table.key_columns:
        kind, collation = column.type.kind, column.type.collation
        exact_text = collation == "binary" or collation.endswith(("_0900_bin", "_nopad_bin")) or kind is Kind.ENUM
        if kind in (Kind.FLOAT, Kind.DOUBLE) or (kind in TEXTUAL and not exact_text):
            return f"values of its key column {column.name} can be equal without being the same bytes"
        if kind in BINARY | TEXTUAL and column.id in prefixed:
            return f"its key has only a prefix of {column.name}"
    return ""
