"""What `verify` and the scrub share: the connections, opening a table, settling its suspects, and repairs."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, cached_property

from tailrace.compare.readers import SourceReader, SourceTable
from tailrace.compare.values import is_portable
from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import capture_rule
from tailrace.config.rules import TargetRule
from tailrace.errors import Missing, TailraceError
from tailrace.model.table import Table, TableName
from tailrace.topics.client import Kafka
from tailrace.topics.requests import Request, repair
from tailrace.topics.schema_history import SchemaHistory
from tailrace_control.verify.catching_up import CatchingUp
from tailrace_control.verify.comparison import Comparison, batches
from tailrace_control.verify.pace import Pace
from tailrace_control.verify.recheck import Recheck
from tailrace_control.verify.target_state import TargetState, other_secret
from tailrace_writers.state.records import TableRecord
from tailrace_writers.state.table_mapping import adapted_rule


class Gone(TailraceError):
    """The source has no table of that name."""


class Comparer:
    def __init__(
        self, pipeline: Pipeline, kafka: Kafka, source: SourceReader, catching_up: CatchingUp, rate: int | None = None
    ) -> None:
        self.source, self.source_pace = source, Pace(rate)
        self.targets = {name: TargetState(pipeline, name, rate) for name in pipeline.targets}
        self._recheck = Recheck(kafka, catching_up, self.fail)
        self._pipeline, self._kafka, self._catching_up = pipeline, kafka, catching_up

    def open(self, name: TableName, targets: Iterable[str]) -> dict[str, Comparison | TailraceError]:
        """Begin a comparison for each target, or return why there can be none. Those with equal rules share reads."""
        rules = {target: self._rule(name, self.targets[target]) for target in targets}
        spelled = {target: rule.spelled(without=["rename", "options"]) for target, rule in rules.items()}
        distinct = {spelled[target]: rule for target, rule in rules.items()}

        @cache
        def in_source(rule: str) -> SourceTable | None:
            with self.source_pace.timed(with_ours=False):
                return self.source.open(name, distinct[rule])

        opened: dict[str, Comparison | TailraceError] = {}
        for target in rules:
            try:
                ours = in_source(spelled[target])
                opened[target] = (
                    self._open(name, target, ours) if ours else Gone("source", "the source no longer has it")
                )
            except TailraceError as error:
                opened[target] = error
                self.disconnect(target)
        return opened

    def _rule(self, name: TableName, state: TargetState) -> TargetRule:
        """Return the table's rule, with the conversions that its writer makes for an adopted table."""
        rule, record = state.routing.rule(name), state.record(name)
        if (
            not (record and record.table and record.table.adapted)
            or self._history.identity().pipeline != state.pipeline_id
        ):
            return rule
        return adapted_rule(rule, record.table, self._history.definition(record.id, record.table.version).table)

    def _open(self, name: TableName, target: str, ours: SourceTable) -> Comparison:
        state, secret = self.targets[target], self._pipeline.mask_secret
        digest = secret and capture_rule(self._pipeline, name).secret_digest(secret)
        if digest and self._catching_up.capture_secret() not in ("", digest):
            raise other_secret()
        with state.pace.timed(with_ours=False):
            record, expected = state.expected(name, ours.shape.table)
            theirs = state.reader.open(expected)
        self._check_no_column_is_left_over(record, state.pipeline_id, ours.shape.source)
        return Comparison(target, record, expected, ours, theirs, self.source_pace, state.pace)

    def _check_no_column_is_left_over(self, record: TableRecord, pipeline_id: str, now: Table) -> None:
        """Only the schema history tells a column that the source dropped without logging from a user's own."""
        if self._history.identity().pipeline == pipeline_id:  # a pipeline that has begun again has other ids
            for column in self._history.definition(record.id, record.known).table.columns:
                if not now.find(column.name):
                    raise Missing("target", f"it still has the column {column.name}, which the source no longer has")

    @cached_property
    def _history(self) -> SchemaHistory:
        return SchemaHistory(self._kafka)

    def settle(self, comparisons: Collection[Comparison]) -> None:
        self._recheck.settle(list(comparisons))

    def fail(self, comparison: Comparison, error: TailraceError) -> None:
        comparison.error = error
        comparison.suspects.clear()
        self.disconnect(comparison.target)

    def disconnect(self, target: str) -> None:
        """Close both connections, since a query may have been left half read."""
        self.source.close()
        self.targets[target].close()

    def close(self) -> None:
        self.source.close()
        for state in self.targets.values():
            state.close()
        if history := self.__dict__.pop("_history", None):
            history.close()


def repair_of(comparison: Comparison, reason: str, *, by_key: bool = True) -> Request:
    """Return the request that repairs the wrong rows: by their keys if that is possible, and else by a new copy.

    A repair by key reaches every target, so it is only for keys that can harm none. A copy reaches only this one.
    """
    target, record = comparison.target, comparison.record
    if by_key and not comparison.abandoned and (keys := _published_keys(comparison)):
        return repair(target, record.id, record.known, keys, reason)
    return Request("recopy", target, record.id, reason=reason)


def _published_keys(comparison: Comparison) -> list[bytes] | None:
    wrong, columns = comparison.wrong, comparison.expected.table.key_columns
    if comparison.can_look_up(wrong) and all(is_portable(columns, key) for key in wrong):
        if len(keys := comparison.source_keys(wrong)) < len(wrong):
            return None
        with suppress(Missing), comparison.source_pace.timed():  # it may have been altered since
            parts = list(map(comparison.ours.published_keys, batches(keys)))
            return None if None in parts else [key for part in parts for key in part or ()]
    return None
