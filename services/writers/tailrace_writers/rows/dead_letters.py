"""The dead letters of one lane's open transaction. A key has at most one, which its next change replaces."""

import logging
from collections.abc import Collection, Iterable, Sequence
from hashlib import blake2b

from tailrace.runtime import clock
from tailrace.wire import values
from tailrace.wire.envelope import Envelope
from tailrace_writers.api.changes import Drift
from tailrace_writers.connection.target import Target
from tailrace_writers.kernel.fold import Batch
from tailrace_writers.rows.bad_rows import BadRows, too_many
from tailrace_writers.rows.partial_rows import Refusal
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Changes, Letter, Physical, TableRecord, letter_key

MAX_LETTERS = 10_000  # for each table; one more holds the table

log = logging.getLogger(__name__)


def letter_id(key: bytes) -> str:
    return blake2b(key, digest_size=16).hexdigest()


class DeadLetters:
    def __init__(self, context: Context, target: Target) -> None:
        self.mark = 0  # the mark that is being applied
        self._context = context
        self._target = target
        self._staged: dict[int, dict[str, Letter | None]] = {}
        self._events: dict[Letter, bytes] = {}

    def __bool__(self) -> bool:
        return any(self._staged.values())

    def of(self, table_id: int) -> dict[str, Letter]:
        known = self._context.state_store.letters.get(table_id, {}) | self._staged.get(table_id, {})
        return {id: letter for id, letter in known.items() if letter}

    def has_any(self, table_id: int) -> bool:
        return bool(self._context.state_store.letters.get(table_id) or self._staged.get(table_id))

    def write(
        self, record: TableRecord, physical: Physical, batch: Batch, *, stale: bool, lasting: Collection[str] = ()
    ) -> Drift:
        """Write the batch, and close the dead letters of its keys, except those in `lasting`.

        A table that its shadow is about to replace simply skips the rows that it refuses.
        """
        outgoing = record.shadow is not None and physical != record.shadow
        known = self.of(record.id) if self.has_any(record.id) and not outgoing else {}
        replaced = known.keys() & map(letter_id, batch.keys()) if known and batch.layout.table.key else set()
        self.close(known[id] for id in replaced if id not in lasting)
        if self._context.settings.on_error == "hold":
            drift = self._target.write(physical.name, batch, stale=stale)
        else:
            room = MAX_LETTERS - len(known) + len(replaced)
            (isolation := BadRows(self._target, physical.name, batch, stale=stale, most=room)).write()
            drift = isolation.drift
            if isolation.refused and not outgoing:
                refused = isolation.refused.items()
                self.refuse(
                    record, physical, [Refusal(batch.event(i), cause, [*batch.cells(i)]) for i, cause in refused]
                )
        return Drift() if replaced else drift

    def close(self, letters: Iterable[Letter]) -> None:
        for letter in letters:
            self._staged.setdefault(letter.table_id, {})[letter.id] = None
            self._events.pop(letter, None)

    def stage(self, letter: Letter) -> None:
        self._staged.setdefault(letter.table_id, {})[letter.id] = letter

    def post(self) -> Changes:
        """Send the events to the topic, and return the changes to commit with the rows."""
        for letter in self._context.dead_letter_topic.post(self._events) if self._events else ():
            self.stage(letter)
        self._events = {}
        return {letter_key(t, id): letter for t, staged in self._staged.items() for id, letter in staged.items()}

    def outdated(self) -> list[Letter]:
        """Return the stored letters whose events are no longer needed after the commit."""
        stored = self._context.state_store.letters
        pairs = ((stored.get(t, {}).get(id), new) for t, staged in self._staged.items() for id, new in staged.items())
        return [old for old, new in pairs if old and not (new and new.seq == old.seq)]

    def clear(self) -> None:
        self._staged, self._events = {}, {}

    def refuse(self, record: TableRecord, physical: Physical, refusals: Sequence[Refusal]) -> None:
        log.warning("%s: %d rows became dead letters: %s", record.name, len(refusals), refusals[0].cause)
        mapping, now = self._context.mappings.of(record.id, physical), int(clock.time())
        table, published = mapping.table, self._context.table(record.id, physical.version).key
        for event, cause, row in refusals:
            envelope, shown, key = Envelope.of(event), "", ""
            id = letter_id(b"seq %d" % envelope.seq)
            if row and table.key:
                cells = {id: cell or b"" for id, cell in zip(table.positions, row, strict=True) if id in table.key}
                id = letter_id(b"".join(cells.values()))
                shown = ", ".join(f"{c.name}={values.decode(c, cells[c.id])!s:.100}" for c in table.key_columns)
                key = (
                    b"".join(map(cells.__getitem__, published)).hex()
                    if not mapping.shape.changes_values(published)
                    else ""
                )
            place = str(envelope.origin.position)
            letter = Letter(record.id, id, envelope.seq, self.mark, now, cause, shown, place, physical, key)
            self.stage(letter)
            self._events[letter] = event
        if len(self.of(record.id)) > MAX_LETTERS:
            raise too_many(refusals[-1].cause)

    def events(self, letters: Collection[Letter]) -> dict[Letter, bytes]:
        """Return the events of those letters whose events are available."""
        unposted = {letter: self._events[letter] for letter in letters if letter in self._events}
        return unposted | self._context.dead_letter_topic.fetch(letter for letter in letters if letter not in unposted)
