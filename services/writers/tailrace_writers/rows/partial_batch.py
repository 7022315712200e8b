"""Writes sparse changes. A row that cannot be completed is read from the source, or else `on_error` decides."""

from collections.abc import Callable
from typing import Any

from tailrace.errors import Refused
from tailrace.shaping.treatments import round_digits
from tailrace.topics.requests import Request, repair
from tailrace.wire.envelope import Envelope
from tailrace_writers.api.changes import Drift
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel.fold import Batch, Layout
from tailrace_writers.rows.dead_letters import DeadLetters, letter_id
from tailrace_writers.rows.moved_rows import MovedRows
from tailrace_writers.rows.partial_rows import NO_ROW, PartialRows, Refusal
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Letter, Physical, TableRecord


class PartialBatch:
    """The frames of one table. A key's dead letter is tried again with its next change, which may be sparse."""

    def __init__(self, context: Context, record: TableRecord, physical: Physical) -> None:
        self.retried: list[Letter] = []
        self._context, self._physical = context, physical
        self._mapping, self._published = (
            context.mappings.of(record.id, physical),
            context.table(record.id, physical.version),
        )
        rule, source = context.mappings.routing.rule(record.name), self._published
        self._completion = PartialRows(self._mapping, Layout(source), lambda id: round_digits(source.column(id), rule))

    def add(self, payload: bytes) -> None:
        self._completion.add(payload, lenient=self._context.settings.on_error == "dead-letter")

    @property
    def halved(self) -> bool:
        return self._completion.halved

    def write(
        self, target: Target, letters: DeadLetters, record: TableRecord, ask: Callable[[Request], None], *, stale: bool
    ) -> tuple[Batch, Drift]:
        physical, table = self._physical, self._mapping.table
        outgoing = record.shadow is not None and physical != record.shadow
        known = letters.of(record.id) if letters.has_any(record.id) and table.key and not outgoing else {}
        touched = [known[id] for id in known.keys() & map(letter_id, self._completion.keys())] if known else []
        events = letters.events({letter for letter in (*touched, *self.retried) if letter.state != "dropped"})
        self._completion.precede(
            (self._context.mappings.of(record.id, e.physical).layout, event) for e, event in events.items()
        )

        def read(keys: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
            return target.read(physical.name, table, keys)

        moved = None
        if not target.keeps_state:
            moved = MovedRows(target, self._context.pipeline_id, physical)
        completed = self._completion.complete(read, moved.load if moved else dict, exact=not self._context.can_copy)
        lasting = (
            {letter.id for letter in touched if letter not in events} & set(map(letter_id, completed.from_target))
            if touched
            else set()
        )
        if completed.left_out and target.keeps_history and self._context.settings.on_error == "hold":
            raise self._held(completed.left_out)
        refusals = [] if outgoing else completed.refusals
        rowless = [each for each in refusals if each.cause == NO_ROW and (record.copy or self._context.can_copy)]
        refusals = [each for each in refusals if each.cause != NO_ROW] if rowless else refusals
        if refusals and self._context.settings.on_error == "hold":
            raise self._held(refusals[0])
        if moved:
            moved.save(completed.moved)
        drift = (
            letters.write(record, physical, completed.batch, stale=stale, lasting=lasting)
            if len(completed.batch)
            else Drift()
        )
        if refusals:
            letters.refuse(record, physical, refusals)
        if rowless and not record.copy:  # else the copy will bring them
            ask(self._repair(record, rowless))
        return completed.batch, drift.plus(Drift(len(rowless)))

    def _held(self, refusal: Refusal) -> Refused:
        remedy = f"set targets.{self._context.name}.on_error: dead-letter to go on without it"
        if refusal.cause == NO_ROW:
            remedy = f"put the row into the target, or set source.copy_from, or {remedy}"
        elif "`round`" in refusal.cause:
            remedy = f"{remedy}; or add that rule, then run: tailrace apply FILE"
        return Refused(
            "source", f"the message at {Envelope.of(refusal.event).origin.position}: {refusal.cause}", remedy
        )

    def _repair(self, record: TableRecord, refusals: list[Refusal]) -> Request:
        name, positions, key = self._context.name, self._mapping.table.positions, self._published.key
        if self._mapping.shape.changes_values(key):
            return Request("recopy", name, record.id, reason=NO_ROW)
        keys = [b"".join(row[positions[id]] or b"" for id in key) for _, _, row in refusals if row]
        return repair(name, record.id, self._physical.version, keys, NO_ROW)
