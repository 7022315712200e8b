"""Works out the tables and rules of the pipeline that leads from a promoted target back to its source."""

import glob
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing, capture_rule
from tailrace.errors import TailraceError
from tailrace.model.table import Table, TableName
from tailrace.model.type_names import type_name
from tailrace.shaping.conversions import has_unit
from tailrace.shaping.treatments import is_hidden
from tailrace_control.promote.tables import ReplicatedTable
from tailrace_writers.api.abilities import Promotable

Rules = dict[str, dict[str, Any]]


def refuse_lossy_rules(pipeline: Pipeline, target: str, tables: Sequence[ReplicatedTable]) -> None:
    """The way back makes the old primary equal to the new one, so it would undo what a rule has kept from that."""
    routing = Routing(pipeline, target)
    for table in tables:
        rules = capture_rule(pipeline, table.source.name), routing.rule(table.source.name)
        lossy = [setting for setting in ("where", "mask", "round") if any(getattr(rule, setting) for rule in rules)]
        if not lossy and any(is_hidden(column.name, rule) for column in table.source.columns for rule in rules):
            lossy = ["columns"]
        if lossy or table.merged:
            why = f"has a `{lossy[0]}` rule" if lossy else "is merged with others"
            cause = f"there is no way back for {table.source.name}, since it {why}, and the source's data would be lost"
            raise TailraceError(
                "pipeline file", cause, "remove that rule and run: tailrace apply FILE; or leave out --way-back"
            )


class Reversal:
    def __init__(self, pipeline: Pipeline, target: str, writer: Promotable, tables: Sequence[ReplicatedTable]) -> None:
        self._writer, self._selected = writer, pipeline.source.tables
        self._tables = {writer.stored_name(table.name): table for table in tables}
        origins: dict[str, set[str]] = {}
        for name, table in self._tables.items():
            origins.setdefault(name.schema, set()).add(table.source.name.schema)
        # Tables that are created later go back too, if their schema has one origin, and they would have come from it.
        takes_all = pipeline.targets[target].tables == ["*.*"]
        self._whole = {schema: min(found) for schema, found in origins.items() if len(found) == 1 and takes_all}

    def patterns(self, present: Collection[Table] = ()) -> list[str]:
        """Return `source.tables`. Tables that only the new primary has, among those `present`, are left out.

        So is any name that leads to a table which never came, since the way back would empty that table.
        """
        globs = [
            f"{'!' * selected.startswith('!')}{_escaped(ours)}.{tables}"
            for ours, theirs in sorted(self._whole.items())
            for selected in self._selected
            for schemas, tables in [selected.removeprefix("!").split(".", 1)]
            if fnmatchcase(theirs, schemas)
        ]
        covered, sources = Patterns(globs), [table.source.name for table in self._tables.values()]
        former = [
            TableName(ours, n.table) for ours, theirs in self._whole.items() for n in sources if n.schema == theirs
        ]
        strangers = {*former, *(table.name for table in present)} - self._tables.keys()
        named = [_pattern(name) for name in sorted(self._tables) if name not in covered]
        return globs + named + [f"!{_pattern(name)}" for name in sorted(strangers)]

    def rules(self, present: Collection[Table]) -> Rules:
        rules: Rules = {
            f"{_escaped(ours)}.*": {"rename": f"{theirs}.*"} for ours, theirs in self._whole.items() if ours != theirs
        }
        for stored in present:
            if (table := self._tables.get(stored.name)) and (rule := dict(self._settings(table, stored))):
                rules[_pattern(stored.name)] = rule
        return rules

    def _settings(self, table: ReplicatedTable, stored: Table) -> Iterator[tuple[str, Any]]:
        source, kept = table.source, [column for column in table.target.columns if column.id in table.source.positions]
        if stored.name.schema not in self._whole or stored.name.table != source.name.table:
            yield "rename", str(source.name)
        pairs = {self._writer.stored_column(column.name): (source.column(column.id), column) for column in kept}
        if own := [
            column.name
            for column in stored.columns
            if column.name not in pairs and not _is_computed(column.name, table)
        ]:
            yield "columns", ["*", *(f"!{_escaped(name)}" for name in own)]
        if names := {name: was.name for name, (was, _) in pairs.items() if name != was.name}:
            yield "rename_columns", names
        if types := {
            _escaped(name): type_name(was.type) for name, (was, now) in pairs.items() if has_unit(now.type, was.type)
        }:
            yield "types", types


def _is_computed(name: str, table: ReplicatedTable) -> bool:
    """Whether the new primary computes one of the source's columns. Its values go back, unless the source does too."""
    return (column := table.source.find(name)) is not None and column.id not in table.target.positions


def _pattern(name: TableName) -> str:
    return ".".join(map(_escaped, name))


def _escaped(name: str) -> str:
    return glob.escape(name).replace("${", "$${")
