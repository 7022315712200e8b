"""The top-level rules that run in capture, so that what they remove never reaches Kafka."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from tailrace import stored
from tailrace.errors import Refused
from tailrace.history import collation_key
from tailrace.pipeline import Pipeline
from tailrace.reports import Trouble
from tailrace.routing import Routing, capture_rule
from tailrace.shaping import Collation, Shape, needed_collations, with_key
from tailrace.table import Table, TableName

NULL_KEY = Trouble("a row has NULL in the key that its rule names", "give that row a value, or change the rule's key")


@dataclass(frozen=True)
class Ruling:
    """What the rules make of one version of a table."""

    raw: Table
    keyed: Table  # as it is read
    rule: str = ""
    shape: Shape | None = None
    trouble: Trouble | None = None
    filtered: bool = False  # here or in some target

    @property
    def published(self) -> Table:
        return self.shape.table if self.shape else self.keyed

    @property
    def condition(self) -> str | None:
        return self.shape.condition if self.shape else None

    @property
    def hidden(self) -> frozenset[int]:
        return self.shape.hidden if self.shape else frozenset()

    def departure_from(self, earlier: "Ruling") -> str:
        """Why the rows published so far do not do for this version, or "" if they do."""
        if self.trouble or self.rule != earlier.rule:
            return "its rules have changed, or no longer fit it"
        if self.shape and earlier.shape and not self.shape.follows(earlier.shape):
            return "a column that its rules read has changed"
        return ""


class Rulebook:
    """A collation that `history` lacks is read from the source by `fetch`, and `store` keeps it."""

    def __init__(
        self,
        pipeline: Pipeline,
        history: dict[str, bytes],
        fetch: Callable[[str], Collation],
        store: Callable[[str, Collation], None],
    ) -> None:
        self.routings = {name: Routing(pipeline, name) for name in pipeline.targets}
        self._pipeline = pipeline
        self._history = history
        self._collations: dict[str, Collation] = {}
        self._fetch = fetch
        self._store = store

    def spelled(self, name: TableName) -> str:
        rule = capture_rule(self._pipeline, name)
        return rule.spelled() + rule.secret_digest(self._pipeline.mask_secret)

    def rule_on(self, table: Table, hidden: set[int]) -> Ruling:
        """`hidden` are the columns that were so far, which a rename must not lay bare."""
        spelled = self.spelled(table.name)
        try:
            ruling = self._ruling(table, spelled)
            if bared := [column.name for column in table.columns if column.id in hidden - ruling.hidden]:
                cause = f"after a rename in the source, no rule hides its column {bared[0]} any longer"
                raise Refused(
                    "pipeline file", cause, 'correct the rules, or give it columns: ["*"]; then run tailrace apply'
                )
        except Refused as error:
            return Ruling(table, table, spelled, trouble=Trouble.of(error))
        filters = [rule for rule in (routing.rule(table.name) for routing in self.routings.values()) if rule.where]
        for rule in filters:
            with suppress(Refused):  # that target will say so
                for name in needed_collations(ruling.published, rule):
                    self.collation(name)
        return replace(ruling, filtered=bool(filters or ruling.condition))

    def _ruling(self, table: Table, spelled: str) -> Ruling:
        if not spelled:
            return Ruling(table, table)
        rule = capture_rule(self._pipeline, table.name)
        keyed = with_key(table, rule.key) if rule.key else table
        shape = Shape(keyed, rule, self.collation, secret=self._pipeline.mask_secret.encode())
        return Ruling(table, keyed, spelled, shape)

    def collation(self, name: str) -> Collation:
        if name not in self._collations:
            if text := self._history.get(key := collation_key(name)):
                self._collations[name] = stored.load(Collation, text)
            else:
                self._collations[name] = self._fetch(name)
                self._store(key, self._collations[name])
        return self._collations[name]
