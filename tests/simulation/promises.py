"""The promises, checked against the source's own history by code that shares no logic with the services."""

from functools import lru_cache

from tailrace.wire import versioned_json
from tailrace.wire.marks import Mark
from tailrace_writers.state.records import Position, TableRecord

_load = lru_cache(256)(versioned_json.load)


class Broken(Exception):
    """A promise is broken."""


class Promises:
    def __init__(self, world):
        self._world = world
        self._marks = {}  # by id, even those that Kafka has since lost
        self._places = {}  # each table's channel, and the seq that it had when it came there
        self.checks = 0
        self.kafka_has_lost = False
        self.whole = "transactions" not in world.settings  # until an operator pins tables

    @property
    def has_begun_again(self):
        return len({mark.pipeline for mark in self._marks.values()}) > 1

    def note_marks(self, topic, messages):
        if topic == self._world.kafka.marks:
            self._marks |= {mark.id: mark for mark in (Mark.decode(message.value()) for message in messages)}

    def check_commit(self):
        """After each commit in a transactional target, every live table is exactly as the source had it at its mark.

        So no change is lost or doubled, and no source transaction shows in part. With default settings, that is one
        mark for all tables.
        """
        entries = self._world.target.entries.items()
        positions = {
            p.channel: p for p in (_load(Position, e.body) for key, e in entries if key.startswith("channel/"))
        }
        records = [_load(TableRecord, entry.body) for key, entry in entries if key.startswith("table/")]
        holders = [*positions.values(), *records, *(record.aside for record in records if record.aside)]
        live = []
        for record in (each for each in records if each.channel in positions):  # its process may be yet to start
            position, has_arrived = positions[record.channel], self._has_arrived(record, positions)
            awaited = any(holder.awaiting.get(record.id, -1) >= record.copied_since for holder in holders)
            if has_arrived and not awaited and self._is_live(record, position):
                self._compare(record, self._marks[position.mark_id])
                live.append(record)
        if self.whole and len(at := {positions[record.channel].mark_id for record in live}) > 1:
            numbers = sorted(self._marks[mark_id].number for mark_id in at)
            raise Broken(f"the live tables are at different marks: {numbers}")

    def _has_arrived(self, record, positions):
        """A table that has moved, or caught up by itself, is ahead of its channel for a moment."""
        position = positions[record.channel]
        channel, seq = self._places.setdefault((position.pipeline, record.id), (record.channel, 0))
        if channel != record.channel:
            seq = max(seq, positions[channel].seq)
            self._places[position.pipeline, record.id] = record.channel, seq
        return position.seq >= max(seq, record.seq)

    def _is_live(self, record, position):
        """Its writer says so, capture's mark does not call it stale, and no notice is being carried out on it."""
        if record.aside or not (record.table and record.copied_since and position.mark_id):
            return False
        mark = self._marks[position.mark_id]
        if (record.copy or record.id in mark.stale) and not self._has_missed_nothing(record):
            return False
        changing = {s.table_id for notice in mark.notices if notice.seq > position.seq for s in notice.subjects}
        return record.id not in changing and not self._is_changed_later(record, mark)

    def _has_missed_nothing(self, record):
        """Whether all of its changes were published. Then neither a re-copy nor its end may show a wrong row."""
        commits = self._world.source.log
        named = any(record.name in (*commit.names, *commit.names.values()) for commit in commits)
        return not (self.kafka_has_lost or named or any(commit.partial for commit in commits))

    def _is_changed_later(self, record, mark):
        """A schema change is not part of a transaction, so it shows before the position that covers it is stored."""
        notices = (n for each in self._marks.values() if each.number > mark.number for n in each.notices)
        return any(subject.table_id == record.id for notice in notices for subject in notice.subjects)

    def _compare(self, record, mark):
        self.checks += 1
        wanted = self._world.source.states[mark.offset].get(record.name)
        found = self._world.target.tables.get(record.table.name)
        if not (wanted and found and wanted.comparable == found.comparable):
            raise Broken(f"{record.name} is live and different at mark {mark.number}: {_both(wanted, found)}")

    def check_equal(self):
        """For when `wait` has succeeded and the source is at rest."""
        source, target = self._world.source.tables, self._world.target.tables
        for name, wanted in source.items():
            if name not in target or target[name].comparable != wanted.comparable:
                raise Broken(f"wait succeeded, and {name} differs: {_both(wanted, target.get(name))}")
        strays = [name for name in target if name not in source and not name.table.startswith("_tailrace")]
        # With its state, a pipeline forgets which tables there were. So does a writer whose records are in Kafka.
        if strays and not (self.has_begun_again or (self.kafka_has_lost and not self._world.transactional)):
            raise Broken(f"wait succeeded, and {strays[0]} is only in the target")


def _both(wanted, found):
    return f"the source has {wanted and sorted(wanted.rows)}, and the target {found and sorted(found.rows)}"
