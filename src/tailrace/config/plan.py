"""The settings in effect. They are kept in the state topic, so a service started with an old file keeps to them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tailrace.config.pipeline import Pipeline, Target
from tailrace.config.rules import TargetRule
from tailrace.errors import TailraceError

PLAN = "plan"

_OF_A_TARGET = {"tables", "rules"}
_OF_TOPICS = {"retention", "baseline_every"}


def missing_secret(pipeline: Pipeline) -> TailraceError | None:
    """Return an error if a rule hashes without `mask_secret`, since such a hash is reversed by trying values."""
    layers: list[Mapping[str, TargetRule]] = [pipeline.rules, *(target.rules for target in pipeline.targets.values())]
    for rules in layers:
        for glob, rule in rules.items():
            if rule.needs_secret and not pipeline.mask_secret:
                remedy = (
                    "set mask_secret: ${MASK_SECRET} to a long random value; or write sha256 in place of hash, "
                    "which needs no secret, and keeps the hashes of a pipeline that has run without one"
                )
                return TailraceError(
                    "pipeline file", f'the rule "{glob}" masks with hash, and there is no mask_secret', remedy
                )
    return None


class Replanned(Exception):
    """A new plan concerns this service, which begins again with it."""


@dataclass(frozen=True)
class Plan:
    """A plan's sections have the file's form. Addresses, passwords and options are no part of it."""

    tables: list[str]
    rules: dict[str, Any]
    copy: dict[str, Any]
    channels: int
    targets: dict[str, dict[str, Any]]
    version: int = 1
    latecomers: list[str] = field(default_factory=list)  # targets added since the first version
    topics: dict[str, int | None] = field(default_factory=dict)  # durations, in seconds
    keyed: bool = False  # its `hash` needs mask_secret; in an older plan, `hash` without one is `sha256`
    transactions: str | None = None

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Plan":
        def rules(section: Pipeline | Target) -> dict[str, Any]:
            return {glob: rule.model_dump(exclude_unset=True) for glob, rule in section.rules.items()}

        targets = {name: {"tables": t.tables, "rules": rules(t)} for name, t in sorted(pipeline.targets.items())}
        copying, topics = pipeline.copying.model_dump(), pipeline.topics.model_dump(include=_OF_TOPICS)
        plan = cls(pipeline.source.tables, rules(pipeline), copying, pipeline.channels, targets, topics=topics)
        return replace(plan, keyed=True, transactions=pipeline.transactions)

    def followed_by(self, pipeline: Pipeline) -> "Plan":
        late = [name for name in pipeline.targets if name in self.latecomers or name not in self.targets]
        return replace(Plan.of(pipeline), version=self.version + 1, latecomers=late)

    def over(self, pipeline: Pipeline) -> Pipeline:
        """Return the pipeline as it is in effect. A target that the file lacks has no URL."""
        targets = {}
        for name, planned in self.targets.items():
            checked = Target.model_validate({"url": "", **planned})
            own = pipeline.targets.get(name, checked)
            targets[name] = own.model_copy(update={setting: getattr(checked, setting) for setting in _OF_A_TARGET})
        source = pipeline.source.model_copy(update={"tables": self.tables})
        described = {
            "rules": self.rules,
            "copy": self.copy,
            "channels": self.channels,
            "transactions": self.transactions,
        }
        checked_whole = Pipeline.model_validate(
            {"name": pipeline.name, "source": source, "targets": targets, **described}
        )
        changed = ("source", "targets", "rules", "copying", "channels", "transactions")
        sections = {section: getattr(checked_whole, section) for section in changed}
        return pipeline.model_copy(update=sections | {"topics": pipeline.topics.model_copy(update=self.topics)})

    def spelled(self) -> str:
        """Return a text that is equal for plans that mean the same. The order of rules counts."""
        sections = self.tables, self.rules, self.copy, self.channels, self.transactions, self.targets, self.topics
        return json.dumps(sections)

    def differs_from(self, pipeline: Pipeline) -> bool:
        return self.spelled() != Plan.of(pipeline).spelled()
