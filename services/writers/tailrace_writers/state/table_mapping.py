"""What a source table is in this target: its name, its rule, and the definition and rows that these give."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from tailrace.config.pipeline import Target as TargetSettings
from tailrace.config.routing import Routing
from tailrace.config.rules import TargetRule
from tailrace.errors import Refused
from tailrace.model.table import FEED_ENGINE, UNREADABLE, Table, TableName
from tailrace.runtime import clock, threads
from tailrace.shaping import ORIGIN_ID, Shape, soft_deletes
from tailrace.shaping.exposure import exposure
from tailrace.shaping.retyping import AdaptedRule
from tailrace.topics.schema_history import SchemaHistory
from tailrace_writers.api.column_case import with_distinct_names
from tailrace_writers.drivers import keeps_history, writer_type
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.kernel.soft_deletes import with_times
from tailrace_writers.state.records import Physical, TableRecord

VERSIONS_KEPT = 4  # for each table


@dataclass
class TableMapping:
    shape: Shape
    table: Table  # the shape's, under names that the target can tell apart
    exposes: bool = False  # its rule lets through, in another column, values that it hides

    @cached_property
    def layout(self) -> Layout:
        """A delete that shows only a key may be a repair's, and a feed's may have anything in its other columns."""
        shown = (self.table.positions.keys() & self.shape.source.positions) - set(self.table.key)
        return Layout(self.table, whole_deletes=bool(shown) and self.table.engine != FEED_ENGINE)

    @cached_property
    def has_times(self) -> bool:
        return bool(soft_deletes.times_in(self.table))

    def rows(self, payload: bytes, dropped: list[tuple[int, int]] | None = None) -> bytes:
        """Return a frame's events as the target gets them. `dropped` is as for `Shape.payload`."""
        shaped = payload if self.shape.plain else self.shape.payload(payload, dropped)
        return with_times(self.layout, shaped, clock.time_ns() // 1000) if self.has_times else shaped


def adapted_rule(rule: TargetRule, physical: Physical, published: Table) -> TargetRule:
    """Return the rule together with what an adopted table adds to it. `published` has the version of `physical`."""
    if not physical.adapted:
        return rule
    names = {column.id: column.name for column in published.columns} | dict(
        enumerate(rule.add_columns or (), ORIGIN_ID + 1)
    )
    stored = {names[id]: each for id, each in physical.adapted if id in names}
    return AdaptedRule(**rule.model_dump(exclude_unset=True), stored_as=stored)


class TableMappings:
    """A table in the target keeps the rule that it was filled by, until a new copy replaces it."""

    def __init__(self, routing: Routing, history: SchemaHistory, secret: str, settings: TargetSettings) -> None:
        self.routing = routing
        self._settings = settings
        self._history = history
        self._secret = secret
        self._made: dict[int, dict[tuple[object, ...], TableMapping]] = {}
        self._lock = threads.Lock()

    def wanted(self, name: TableName, version: int) -> Physical:
        """Return what the source table of this name should be in the target, under the current rules."""
        rule, origin = self.routing.rule(name), str(name) if self.routing.merges(name) else None
        spelled = rule.spelled(without=["rename"])
        return Physical(self.routing.name(name), version, spelled, rule.secret_digest(self._secret), origin)

    def is_outdated(self, record: TableRecord) -> bool:
        """Whether the table needs a new copy that is not already under way."""
        latest = record.shadow or record.table if record.copy else record.table
        if record.name not in self.routing.wanted:
            return False
        wanted = self.wanted(record.name, record.known)
        named = latest and (latest is record.shadow or latest.name == wanted.name or record.name == UNREADABLE)
        same = latest and (latest.contents == wanted.contents or self._rounds_alike(record.id, latest, wanted))
        return not (same and named and (record.copy or record.copied_since)) or bool(
            wanted.rule and self.exposure(record.id, record.known)
        )

    def exposure(self, table_id: int, version: int) -> Refused | None:
        """Return why the current rules keep that version of a table out of this target, if they do."""
        if not self.routing.hides:
            return None
        definition = self._history.definition(table_id, version)
        return exposure(definition.table, definition.lineage, self.routing.rule)

    def _rounds_alike(self, table_id: int, one: Physical, other: Physical) -> bool:
        """Whether only `round` differs, and in a way that changes no column: it may be for values that did not fit."""
        rules = (TargetRule.model_validate_json(each.rule or "{}").spelled(without=["round"]) for each in (one, other))
        if len(set(rules)) > 1 or replace(one, rule="").contents != replace(other, rule="").contents:
            return False
        with suppress(Refused):
            return self.of(table_id, replace(one, adapted=(), unindexed=False)).table == self.of(table_id, other).table
        return False

    def of(self, table_id: int, physical: Physical) -> TableMapping:
        """Return the mapping. Raise Refused if the rule does not fit that version of the table."""
        if mapping := self._made.get(table_id, {}).get(
            key := (*physical.contents, physical.adapted, physical.unindexed)
        ):
            return mapping
        definition = self._history.definition(table_id, physical.version)
        rule = adapted_rule(TargetRule.model_validate_json(physical.rule or "{}"), physical, definition.table)
        secret = self._secret.encode() if physical.secret else b""
        shape = Shape(definition.table, rule, self._history.collation, secret=secret, origin=physical.origin)
        exposes = bool(exposure(definition.table, definition.lineage, lambda _: rule))
        table = self._named(shape.table)
        if (rule.deletes or rule.synced_at) and not keeps_history(self._settings):
            table = soft_deletes.with_times(table, rule, [id for id, stored in physical.adapted if stored.required])
        if physical.unindexed and definition.table.deferrable_indexes:
            owed = table.deferrable_indexes
            table = replace(table, indexes=tuple(index for index in table.indexes if index not in owed))
        mapping = TableMapping(shape, table, exposes)
        with self._lock:
            kept = list(self._made.get(table_id, {}).items())[1 - VERSIONS_KEPT :]
            self._made[table_id] = dict([*kept, (key, mapping)])
        return mapping

    def _named(self, table: Table) -> Table:
        distinct = with_distinct_names(table)
        return distinct if distinct is table or writer_type(self._settings).ignores_column_case else table

    def forget(self, table_id: int) -> None:
        self._made.pop(table_id, None)
