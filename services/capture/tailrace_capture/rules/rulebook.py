"""The top-level rules that run in capture, so that what they remove never reaches Kafka."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from hashlib import sha256

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing, capture_rule
from tailrace.config.rules import Rule
from tailrace.errors import Refused
from tailrace.model.table import FEED_ENGINE, ROWS, Descent, Table, TableName
from tailrace.runtime.reports import Trouble
from tailrace.shaping import Collation, Shape, needed_collations, with_key
from tailrace.shaping.exposure import exposure
from tailrace.shaping.soft_deletes import hiding_of
from tailrace.topics.schema_history import collation_key
from tailrace.wire import versioned_json
from tailrace_capture.dialect import Dialect
from tailrace_capture.rules.lineage import Lineage, Lineages
from tailrace_capture.rules.provenance import DECLARED
from tailrace_capture.rules.unmatched_rules import former_columns, hiding_rules, missed_by
from tailrace_capture.state.checkpoint import Tracked

_UNSETTLED = " (held)"  # makes a stored rule differ from any real one, so that each start applies the rules again

NULL_KEY = Trouble(
    "a row has NULL in the key that its rule names",
    "give that row a value; or change the rule's key, then run: tailrace apply FILE",
)


@dataclass(frozen=True)
class Ruling:
    """The result of applying the rules to one version of a table."""

    raw: Table
    keyed: Table  # the table as it is read
    rule: str = ""
    shape: Shape | None = None
    trouble: Trouble | None = None
    filtered: bool = False  # a `where` applies, here or in some target
    lineage: Lineage = ()
    hiding: str = ""  # what `hiding_of` returns, as JSON, unless that is empty

    @property
    def published(self) -> Table:
        return self.shape.table if self.shape else self.keyed

    @property
    def condition(self) -> str | None:
        return self.shape.condition if self.shape else None

    @property
    def hidden(self) -> frozenset[int]:
        return self.shape.hidden if self.shape else frozenset()

    def outgrows(self, lineage: Lineage) -> bool:
        """Whether a definition published with `lineage` lacks descents that a target must know of."""
        own = {Descent(column.id, self.raw.name, column.name) for column in self.raw.columns} if self.lineage else set()
        return bool(set(self.lineage) - {*lineage, *own, Descent(ROWS, self.raw.name)})

    def hides_any(self, names: Iterable[str]) -> bool:
        """Whether any of these columns is hidden. A held table has no shape, so its lineage decides."""
        hidden = {each.column for each in self.lineage} if self.trouble else self.hidden
        return any(column.id in hidden for column in map(self.raw.find, names) if column)

    def departure_from(self, earlier: "Ruling") -> str:
        """Return why the rows published so far are not valid for this version, or "" if they are."""
        if self.trouble or self.rule != earlier.rule:
            return "its rules have changed, or no longer fit it"
        if self.shape and earlier.shape and not self.shape.follows(earlier.shape):
            return "a column that its rules read has changed"
        return ""


class Rulebook:
    """Applies the top-level rules. A collation that `history` lacks is read from the source and given to `store`."""

    def __init__(
        self,
        pipeline: Pipeline,
        dialect: Dialect,
        history: Mapping[str, bytes] = {},
        store: Callable[[str, Collation], None] = lambda *_: None,
    ) -> None:
        self.routings = {name: Routing(pipeline, name) for name in pipeline.targets}
        self._pipeline = pipeline
        self._history = history
        self._collations: dict[str, Collation] = {}
        self._fetch = dialect.collation
        self._store = store
        self._rule: Callable[[TableName], Rule] = lru_cache(1024)(partial(capture_rule, pipeline))
        self._hiding = list(hiding_rules(pipeline))
        self.lineages = Lineages(
            [self._rule, *(routing.rule for routing in self.routings.values())], history, dialect.columns_in
        )

    @property
    def hides(self) -> bool:
        return bool(self._hiding)

    @property
    def hiding_digest(self) -> str:
        """Return a short text that changes with the top-level rules that hide something."""
        rules = [(glob, rule.spelled(without=["channel"])) for glob, rule in self._pipeline.rules.items() if rule.hides]
        return sha256(json.dumps(rules).encode()).hexdigest()[:8]

    def spelled(self, name: TableName) -> str:
        rule = self._rule(name)
        return rule.spelled() + rule.secret_digest(self._pipeline.mask_secret)

    def rule_for(self, tracked: Tracked, table: Table, earlier: Ruling | None) -> Ruling:
        """Apply the rules to a selected table's next version. The table is held if it may expose what a rule hides."""
        ruling = self.rule_on(table, tracked.hidden)
        if (trouble := ruling.trouble) and "tailrace apply" not in trouble.remedy:
            ruling = replace(ruling, trouble=Trouble(trouble.cause, f"{trouble.remedy}, then run: tailrace apply FILE"))
        if not self.hides:
            return ruling
        fed = table.engine == FEED_ENGINE
        if earlier:
            followed, replaceable = tracked.defined and not fed, not (tracked.defined or fed)
            inherited = earlier.lineage
            if replaceable and tracked.provenance and tracked.provenance.how == "exchanged":
                inherited += self.lineages.of_exchange(earlier.raw, tracked.provenance.like)
            lineage = self.lineages.of_next(earlier.raw, inherited, table, followed=followed, replaceable=replaceable)
        else:
            lineage = self.lineages.of_new(table, tracked.provenance or (DECLARED if fed else None))
        if fed:
            self._fed.add(table.name)
        missed = None if tracked.announced else missed_by(self._hiding, table, self._fed if fed else ())
        if error := self.exposure(table, lineage) or missed:
            ruling = Ruling(table, table, ruling.rule + _UNSETTLED, trouble=Trouble.of(error))
        return replace(ruling, lineage=lineage)

    def exposure(self, table: Table, lineage: Lineage) -> Refused | None:
        return exposure(table, lineage, self._rule)

    @cached_property
    def _fed(self) -> set[TableName]:
        """The names of all tables that the feed has delivered so far."""
        return set(former_columns(self._history))

    def rule_on(self, table: Table, hidden: set[int]) -> Ruling:
        """Apply the rules to a table. `hidden` are the columns hidden so far, which a rename must not expose."""
        spelled = self.spelled(table.name)
        try:
            ruling = self._ruling(table, spelled)
            if exposed := [column.name for column in table.columns if column.id in hidden - ruling.hidden]:
                cause = f"after a rename in the source, no rule hides its column {exposed[0]} any longer"
                remedy = (
                    f'mask or exclude it, or name it, as in columns: ["*", {exposed[0]}]; then run: tailrace apply FILE'
                )
                raise Refused("pipeline file", cause, remedy)
        except Refused as error:
            return Ruling(table, table, spelled, trouble=Trouble.of(error))
        filters = [rule for rule in (routing.rule(table.name) for routing in self.routings.values()) if rule.where]
        for rule in filters:
            with suppress(Refused):  # that target's writer will report it
                for name in needed_collations(ruling.published, rule):
                    self.collation(name)
        return replace(ruling, filtered=bool(filters or ruling.condition))

    def _ruling(self, table: Table, spelled: str) -> Ruling:
        if not spelled:
            return Ruling(table, table)
        rule = self._rule(table.name)
        keyed = with_key(table, rule.key) if rule.key else table
        shape = Shape(keyed, rule, self.collation, secret=self._pipeline.mask_secret.encode())
        hiding = hiding_of(keyed, rule, rule.secret_digest(self._pipeline.mask_secret))
        return Ruling(table, keyed, spelled, shape, hiding=json.dumps(hiding) if hiding else "")

    def collation(self, name: str) -> Collation:
        if name not in self._collations:
            if text := self._history.get(key := collation_key(name)):
                self._collations[name] = versioned_json.load(Collation, text)
            else:
                self._collations[name] = self._fetch(name)
                self._store(key, self._collations[name])
        return self._collations[name]
