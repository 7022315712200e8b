"""`promote --way-back`: writes the reverse pipeline, and makes the new primary keep its log for it."""

import glob
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tailrace.config.pipeline import Pipeline
from tailrace.config.pipeline_file import read_pipeline, read_unexpanded
from tailrace.config.routing import Routing
from tailrace.errors import TailraceError, Unavailable
from tailrace.findings import Severity
from tailrace.model.objects import EVENT
from tailrace.model.table import POSTGRESQL_ENGINE, Kind, Table, backticked
from tailrace.wire import versioned_json
from tailrace_capture.source import source_of
from tailrace_capture.state.inventory import Inventory
from tailrace_control.promote.reversal import Reversal, refuse_lossy_rules
from tailrace_control.promote.tables import ReplicatedTable
from tailrace_writers.api.abilities import Promotable
from tailrace_writers.drivers import connect
from tailrace_writers.lanes.takeover import is_sealed
from tailrace_writers.preflight import target_findings

OLD_PRIMARY = "old-primary"  # the reverse pipeline's one target
_START = "way-back"
_LOSSY_OPTIONS = ("zero_dates", "nul")
_SHARED = ("kafka", "redis", "channels", "transactions", "topics", "alerts")


@dataclass(frozen=True)
class _Start:
    """Where the reverse pipeline starts. It is stored in the promoted target, so that a second run writes the same."""

    place: str


class WayBack:
    def __init__(self, file: Path, pipeline: Pipeline, target_name: str, path: Path) -> None:
        self._file, self._pipeline, self._target, self._path = file, pipeline, target_name, path
        self._name = f"{pipeline.name[:43]}-back"
        self._content: dict[str, Any] = {}
        self._was_sealed = True
        self._tables: list[ReplicatedTable] = []

    def check(self, tables: list[ReplicatedTable], shortfalls: list[str]) -> None:
        """Raise an error for the first thing that would stop the reverse pipeline. Change nothing."""
        if self._pipeline.source.format:
            raise TailraceError("pipeline file", "there is no way back into a feed", "leave out --way-back")
        if shortfalls:
            cause = f"a way back would delete the rows that the target lacks: {shortfalls[0]}"
            raise TailraceError("tailrace", cause, "leave out --way-back")
        self._tables = tables
        refuse_lossy_rules(self._pipeline, self._target, tables)
        with closing(connect(self._pipeline, self._target)) as target:
            self._was_sealed = is_sealed(target)
            reversal = Reversal(self._pipeline, self._target, target.need(Promotable), tables)
            content = self._outline(reversal.patterns())
            present = source_of(self._parsed(content)).check(first=True).tables
            content["source"]["tables"] = reversal.patterns(present)
            content["targets"][OLD_PRIMARY] |= {"rules": rules} if (rules := reversal.rules(present)) else {}
        reverse = self._parsed(content)
        source = source_of(reverse).check(first=True)
        found = target_findings(reverse, OLD_PRIMARY, source.shaped.get(OLD_PRIMARY, []), source.fingerprints)
        # An old primary that is down gets its rows when it is back.
        findings = [*source.findings, *(each for each in found if not isinstance(each.error, Unavailable))]
        if errors := [each.error for each in findings if each.severity >= Severity.PROBLEM]:
            remedies = [each.remedy for each in errors] + [f"\n{source.script}"] * source.needs_script
            cause = "the way back would not work: " + "; ".join(each.cause for each in errors[:10])
            raise TailraceError(errors[0].side, cause, "; ".join(list(dict.fromkeys(filter(None, remedies)))[:10]))
        self._content = content

    def warnings(self, inventory: Inventory) -> Iterator[str]:
        """Yield what the way back will do to the old primary that its owner may not expect. Call it after `check`."""
        for event in (item for item in inventory.items if item.kind == EVENT):
            name = backticked(event.schema, event.name)
            yield f"the old primary must not write by itself. In the pause, run there: ALTER EVENT {name} DISABLE"
        routing, settings = Routing(self._pipeline, self._target), self._pipeline.targets[self._target]
        own = [routing.rule(table.source.name).options or {} for table in self._tables]
        for option in _LOSSY_OPTIONS:
            if any(each.get(option, "hold") != "hold" for each in (settings.options, *own)):
                yield f"the values that the option `{option}` has changed will be changed in the old primary too."
        if settings.url.lower().startswith("postgres") and (coarse := [*_coarse_times(self._tables)]):
            yield (
                f"a time with more digits than its old column has, such as now(), will hold its table. To be safe, "
                f"give these 6 digits in the old primary first: {', '.join(coarse[:20])}{', ...' * (len(coarse) > 20)}"
            )
        sent = {table.source.name for table in self._tables}
        for table in self._neighbours():
            if table.name not in sent and any(key.parent in sent for key in table.foreign_keys):
                yield f"{table.name} is not replicated, so it will keep the rows whose parents the way back deletes."

    def _neighbours(self) -> Sequence[Table]:
        """Return all tables in the old primary's replicated schemas, or none if it cannot be asked."""
        schemas = sorted({f"{glob.escape(table.source.name.schema)}.*" for table in self._tables})
        with suppress(TailraceError):
            everything = read_pipeline(self._file, targets=()).model_copy(update={"targets": {}, "rules": {}})
            source = everything.source.model_copy(update={"tables": schemas})
            return source_of(everything.model_copy(update={"source": source})).check(first=False).tables
        return []

    def prepare(self) -> list[str]:
        """Write the file. Call it after `check`, when the target is sealed and the application has yet to write."""
        start = self._content["source"]["start"] = self._start()
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=self._path.parent, delete=False) as file:
            yaml.safe_dump(self._content, file, sort_keys=False, allow_unicode=True)
        Path(file.name).replace(self._path)
        how = f"starts at {start}" if start != "copy" else "starts with a copy, since the application may have written"
        return [f"The way back {how}. Start it now, and before any migration: tailrace run {self._path}"]

    def _start(self) -> str:
        with closing(connect(self._pipeline, self._target)) as target:
            if stored := target.load(_START).get(_START):
                return versioned_json.load(_Start, stored.body).place
            if self._was_sealed:
                return "copy"
            place = source_of(self._parsed(self._content)).keep_log()
            target.begin()
            target.store(_START, versioned_json.dump(_Start(place)), 0)
            target.commit()
        return place

    def _outline(self, patterns: list[str]) -> dict[str, Any]:
        """Return the file's content without its rules. An existing file keeps its URLs and other settings."""
        forward = read_unexpanded(self._file)
        old = forward["source"]["url"]
        content: dict[str, Any] = {
            "name": self._name,
            "source": {"url": forward["targets"][self._target]["url"]},
            "targets": {OLD_PRIMARY: {"url": old[0] if isinstance(old, list) else old}},
            **{setting: forward[setting] for setting in _SHARED if setting in forward},
        }
        if self._path.exists():
            content = read_unexpanded(self._path)
            if content["name"] != self._name or list(content["targets"]) != [OLD_PRIMARY]:
                cause = f"{self._path} is not the pipeline {self._name} with the one target {OLD_PRIMARY}"
                raise TailraceError("pipeline file", cause, "give --way-back the name of a new file")
        elif not os.access(self._path.parent, os.W_OK):
            raise TailraceError("pipeline file", f"cannot write {self._path}", "give --way-back another path")
        content["source"] |= {"tables": patterns, "start": "copy"}
        content["targets"][OLD_PRIMARY] |= {"on_existing": "adopt"}
        content["targets"][OLD_PRIMARY].pop("rules", None)
        return content

    def _parsed(self, content: dict[str, Any]) -> Pipeline:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="way-back-", suffix=".yaml") as file:
            yaml.safe_dump(content, file, sort_keys=False, allow_unicode=True)
            file.flush()
            return read_pipeline(Path(file.name))


def _coarse_times(tables: list[ReplicatedTable]) -> Iterator[str]:
    """Yield MySQL's columns that keep less than microseconds."""
    for source in (table.source for table in tables if table.source.engine != POSTGRESQL_ENGINE):
        for column in source.columns:
            if column.type.kind in (Kind.DATETIME, Kind.TIMESTAMP, Kind.TIME) and column.type.scale < 6:
                yield f"{source.name}.{column.name}"
