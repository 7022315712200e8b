"""Tries dead letters again. A later change of a key closes its letter, so none is older than what the target has."""

from collections.abc import Iterator
from dataclasses import replace

from tailrace.model.table import FEED_ENGINE
from tailrace.topics.requests import Request, repair
from tailrace.wire.envelope import Envelope
from tailrace.wire.events import Op, wire_of
from tailrace.wire.routed import joined
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.rows.dead_letters import letter_id
from tailrace_writers.rows.partial_batch import PartialBatch
from tailrace_writers.rows.transaction import Transaction
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Letter, TableRecord, letter_key

REASON = "its dead letters are tried again"


def retry(context: Context, target: Target, transaction: Transaction, record: TableRecord) -> Iterator[Request]:
    """Retry a table's dead letters from the topic where that is sure to be right, and yield requests for the rest."""
    due = [letter for letter in transaction.letters.of(record.id).values() if letter.state == "retry"]
    if due and context.table(record.id, record.known).engine == FEED_ENGINE:
        _retry_feed(context, target, transaction, record, due)
        return
    events = context.dead_letter_topic.fetch(letter for letter in due if _still_fits(context, record, letter))
    events = {letter: event for letter, event in events.items() if Envelope.of(event).op != Op.UNREADABLE}
    if events and record.table:
        proofs = [context.state_store.proof(letter_key(record.id, letter.id)) for letter in events]
        batch, ids = Batch(context.mappings.of(record.id, record.table).layout), {letter.id for letter in events}
        batch.add(joined(events[letter] for letter in sorted(events, key=lambda letter: letter.seq)))
        transaction.put_back(
            record, record.table, batch.pick(i for i, k in enumerate(batch.keys()) if letter_id(k) in ids)
        )
        for proof in proofs:  # with the rows locked: another channel of a spread table may have had a newer change
            proof.check(target)
    if rest := [letter for letter in due if letter not in events]:
        for letter in rest:
            transaction.letters.stage(replace(letter, state="asked"))
        if all(letter.key and _has_same_key(context, record, letter) for letter in rest):
            yield repair(context.name, record.id, record.known, [bytes.fromhex(each.key) for each in rest], REASON)
        else:
            yield Request("recopy", context.name, record.id, reason=REASON)


def _retry_feed(
    context: Context, target: Target, transaction: Transaction, record: TableRecord, due: list[Letter]
) -> None:
    """Retry the dead letters of a feed's table. A message with no row to apply stays a dead letter."""
    for letter in due:
        transaction.letters.stage(replace(letter, state="open"))
    if record.table and not record.copy:
        batch = PartialBatch(context, record, record.table)
        batch.retried = [replace(e, state="open") for e in due if e.row and _has_same_key(context, record, e)]
        proofs = [context.state_store.proof(letter_key(record.id, letter.id)) for letter in batch.retried]
        transaction.put_back(record, record.table, batch)
        for proof in proofs:
            proof.check(target)


def _still_fits(context: Context, record: TableRecord, letter: Letter) -> bool:
    """Whether the letter's event can still be applied. Not if a cascade can change the row without naming its key."""
    table = context.table(record.id, record.known)
    unchanged = record.table and not record.copy and replace(record.table, name=letter.physical.name) == letter.physical
    return bool(unchanged and table.key) and not any(key.cascades for key in table.foreign_keys)


def _has_same_key(context: Context, record: TableRecord, letter: Letter) -> bool:
    then, now = (
        [(c.id, c.type.kind, c.type.scale, wire_of(c.type)) for c in context.table(record.id, version).key_columns]
        for version in (letter.physical.version, record.known)
    )
    return then == now
