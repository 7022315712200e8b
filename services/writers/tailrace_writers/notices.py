"""Carries out a notice in the target. Each can be repeated after a crash: the stamps tell what is done."""

import time
from contextlib import ExitStack
from dataclasses import replace

from tailrace.crash_points import Point, reach
from tailrace.errors import Blocked, Missing, Refused
from tailrace.marks import Notice, NoticeKind, Subject
from tailrace.table import Table, TableName
from tailrace_writers.context import Context, blaming
from tailrace_writers.ledger import Changes, Physical, Proof, TableRecord, Trash, table_key
from tailrace_writers.names import Holder, Names
from tailrace_writers.stamps import Stamp
from tailrace_writers.target import Target

LOCK_SECONDS = 1.5


def carry_out(
    context: Context, target: Target, notice: Notice, mark: int, records: dict[int, TableRecord], proof: Proof
) -> Changes:
    """Returns what the lane should then commit. `records` are those of the subjects that it has.

    The locks outlive us for as long as our statement runs, so a successor waits and then sees its stamp.
    """
    run = NoticeRun(context, target, notice, mark, records)
    names = {str(context.forms.routing.name(subject.name)) for subject in notice.subjects}
    with blaming(*records), ExitStack() as locks:
        for name in [*map(table_key, sorted(records)), *(f"name/{name}" for name in sorted(names))]:
            locks.enter_context(target.exclusive(name, LOCK_SECONDS))
        proof.check(target)
        reach(Point.WRITER_BEFORE_SCHEMA_CHANGE)
        run.run()
        reach(Point.WRITER_AFTER_SCHEMA_CHANGE)
    return run.changes


class NoticeRun:
    def __init__(
        self, context: Context, target: Target, notice: Notice, mark: int, records: dict[int, TableRecord]
    ) -> None:
        self.changes: Changes = {}
        self._context = context
        self._target = target
        self._names = Names(context, target)
        self._notice = notice
        self._mark = mark
        self._subjects = [(each, records[each.table_id]) for each in notice.subjects if each.table_id in records]

    def run(self) -> None:
        subject, record = self._subjects[0]
        match self._notice.kind:
            case NoticeKind.COPY_BEGUN:
                self._put(self._begin_copy(replace(record, name=subject.name, known=subject.version)))
            case NoticeKind.COPY_DONE if record.copy == self._notice.copy:
                self._put(self._finish_copy(record))
            case NoticeKind.DESCRIBED:
                self._put(replace(record, name=subject.name, known=subject.version))
            case NoticeKind.ALTERED:
                self._put(self._alter(subject, record))
            case NoticeKind.RENAMED:
                self._rename()
            case NoticeKind.TRUNCATED:
                for physical in record.physicals:
                    self._located(record.id, physical.name)
                    self._target.truncate(physical.name)
            case NoticeKind.DROPPED:
                self._drop(record)
                self._forget(record)
            case NoticeKind.RELEASED:
                self._drop_shadow(record)
                self._forget(record)

    def _put(self, record: TableRecord) -> None:
        self.changes[table_key(record.id)] = record

    def _forget(self, record: TableRecord) -> None:
        self.changes[table_key(record.id)] = None
        self._context.forms.forget(record.id)

    def _table(self, table_id: int, physical: Physical) -> Table:
        return self._context.forms.of(table_id, physical).table

    def _located(self, table_id: int, *candidates: TableName) -> tuple[TableName, Stamp]:
        for name in candidates:
            if stamp := self._names.stamp_at(name, table_id):
                return name, stamp
        raise Missing("target", f"{candidates[0]} is no longer in the target")

    def _parked(self, name: TableName, table_id: int) -> TableName:
        return self._names.own(name.schema, "parked", table_id)

    # Copies

    def _begin_copy(self, record: TableRecord) -> TableRecord:
        notice, context = self._notice, self._context
        if record.name not in context.wanted:
            self._drop_shadow(record)
            return replace(record, table=None, shadow=None, copy=0)
        if notice.targets and context.name not in notice.targets:
            return record
        record = replace(record, copy=notice.copy, copy_mark=self._mark, snapshot=notice.snapshot)
        wanted, stamp = (
            context.forms.wanted(record.name, record.known),
            self._names.stamp(record.id, notice.copy, notice.seq),
        )
        table = self._table(record.id, wanted)
        if record.table and not self._names.holds(record.table, record.id):
            record = replace(record, table=None)
        holder = Holder.SELF if record.table else self._names.holder(wanted.name, record.id, notice)
        if holder is Holder.STRANGER:
            self._target.adopt(wanted.name, table, str(stamp))
        elif holder is Holder.NOBODY or (not record.table and self._names.stamp_at(wanted.name, record.id) == stamp):
            self._create(wanted.name, table, stamp)
        else:
            shadow = record.shadow.name if record.shadow else self._names.own(wanted.name.schema, "shadow", record.id)
            self._create(shadow, table, stamp)
            return replace(record, shadow=replace(wanted, name=shadow))
        self._drop_shadow(record)
        return replace(record, table=wanted, shadow=None, named_at=notice.seq)

    def _create(self, name: TableName, table: Table, stamp: Stamp) -> None:
        """One from an earlier try may have had other rules, or, in a restored target, rows that will come again."""
        if self._names.is_taken(name):
            self._target.drop(name)
        self._target.create(name, table, str(stamp))

    def _finish_copy(self, record: TableRecord) -> TableRecord:
        done = replace(record, shadow=None, copy=0, snapshot=False, copied_since=record.copy_mark)
        if (shadow := record.shadow) is None:
            return done
        name, places = self._context.forms.routing.name(record.name), [shadow.name]
        if (table := record.table) and (visible := self._names.stamp_at(table.name, record.id)):
            if visible.copy != record.copy:
                _, stamp = self._located(record.id, shadow.name)
                old, new = self._table(record.id, table), self._table(record.id, shadow)
                self._target.swap(shadow.name, table.name, old, new, str(stamp))
            if table.name == name:
                return replace(done, table=replace(shadow, name=name))
            places.append(table.name)
        # It has no table yet, or has missed a rename, or a rule has renamed it.
        places += [name, self._parked((table or shadow).name, record.id)]
        names = self._move({record.id: (self._located(record.id, *places)[0], name)})
        return replace(done, table=replace(shadow, name=names[record.id]), named_at=self._notice.seq)

    def _drop_shadow(self, record: TableRecord) -> None:
        if record.shadow and self._names.is_taken(record.shadow.name):
            self._target.drop(record.shadow.name)

    # Schema changes

    def _alter(self, subject: Subject, record: TableRecord) -> TableRecord:
        shadow = self._altered(subject, record.shadow)
        try:
            table = self._altered(subject, record.table)
        except Refused:
            if not (record.copy and shadow and shadow.version == subject.version):
                raise
            table = record.table  # its rows may be outdated, and the shadow is about to replace it
        return replace(record, known=subject.version, table=table, shadow=shadow)

    def _altered(self, subject: Subject, physical: Physical | None) -> Physical | None:
        """One that cannot follow is left behind, until a copy replaces it."""
        if physical is None or physical.version != subject.previous:
            return physical
        altered = replace(physical, version=subject.version)
        self._keep_hidden(subject, physical, altered)
        old, new = (self._context.forms.of(subject.table_id, each) for each in (physical, altered))
        if not new.shape.follows(old.shape):
            return physical
        _, stamp = self._located(subject.table_id, physical.name)
        if stamp.seq != self._notice.seq:
            self._target.alter(physical.name, old.table, new.table, str(replace(stamp, seq=self._notice.seq)))
        return altered

    def _keep_hidden(self, subject: Subject, old: Physical, new: Physical) -> None:
        """A rename must not take a column out from under the rule that hides it."""
        was, now = (self._context.forms.of(subject.table_id, each).shape for each in (old, new))
        if bared := [column.name for column in now.source.columns if column.id in was.hidden - now.hidden]:
            cause = f"after a rename in the source, no rule hides {subject.name}.{bared[0]} any longer"
            raise Refused("pipeline file", cause, "correct the rules, run tailrace apply, and then tailrace recopy")

    def _rename(self) -> None:
        context, moves = self._context, {}
        for subject, record in self._subjects:
            if subject.name in context.wanted and record.table:
                wanted = context.forms.wanted(subject.name, subject.version)
                self._keep_hidden(subject, record.table, wanted)
                places = wanted.name, record.table.name, self._parked(record.table.name, record.id)
                moves[record.id] = self._located(record.id, *places)[0], wanted.name
        for _, record in (each for each in self._subjects if each[0].name not in context.wanted):
            self._drop(record)
        names = self._move(moves)
        for subject, record in self._subjects:
            record = replace(record, name=subject.name, known=subject.version, named_at=self._notice.seq)
            if subject.name not in context.wanted:
                self._put(replace(record, table=None, shadow=None, copy=0))
                continue
            table, shadow = (
                replace(each, version=subject.version) if each and each.version == subject.previous else each
                for each in (record.table, record.shadow)
            )
            self._put(replace(record, table=table and replace(table, name=names[record.id]), shadow=shadow))

    def _move(self, moves: dict[int, tuple[TableName, TableName]]) -> dict[int, TableName]:
        """Give tables their names in one step, and return the names that they got."""
        names, vacated = {}, {old for old, _ in moves.values()}
        steps: list[tuple[TableName, TableName]] = []
        for table_id, (old, new) in moves.items():
            try:
                holder = Holder.NOBODY if new in vacated else self._names.holder(new, table_id, self._notice)
            except Blocked:
                self._make_way(moves)
                raise
            if holder is Holder.STRANGER:
                cause = f"a table is to be renamed {new}, which the target has and Tailrace did not make"
                raise Refused("target", cause, "drop or rename that one")
            names[table_id] = self._parked(old, table_id) if holder is Holder.SUCCESSOR else new
            if holder in (Holder.REPLACEABLE, Holder.SELF):
                steps.append((new, self._trash_name(new)))
        if steps := steps + [(old, names[table_id]) for table_id, (old, _) in moves.items() if old != names[table_id]]:
            self._target.rename(steps)
        for _, new in moves.values():
            self._note_trash(self._trash_name(new))
        return names

    def _make_way(self, moves: dict[int, tuple[TableName, TableName]]) -> None:
        """Tables that trade names from different lanes would otherwise wait for each other."""
        claimed = {self._context.forms.routing.name(s.name) for s in self._notice.subjects if s.table_id not in moves}
        parking = [(old, self._parked(old, table_id)) for table_id, (old, _) in moves.items()]
        if len(self._subjects) < len(self._notice.subjects) and any(old in claimed for old, _ in parking):
            self._target.rename([(old, parked) for old, parked in parking if old != parked])

    def _drop(self, record: TableRecord) -> None:
        policy, name = self._context.settings.on_drop, record.table and record.table.name
        present = name and self._names.stamp_at(name, record.id)
        if present and policy == "hold":
            remedy = f"drop or rename it in the target, or change targets.{self._context.name}.on_drop"
            raise Refused("source", f"{record.name} was dropped in the source, and on_drop is hold", remedy)
        self._drop_shadow(record)
        if name and present and policy == "follow":
            self._target.drop(name)
        elif name and present:
            self._target.rename([(name, self._trash_name(name))])
        if name:
            self._note_trash(self._trash_name(name))
        if name and name.schema == record.name.schema and self._notice.details.get("schema") == "dropped":
            self._target.drop_schema(name.schema)

    def _trash_name(self, name: TableName) -> TableName:
        return self._names.own(name.schema, "trash", self._notice.seq, name.table)

    def _note_trash(self, name: TableName) -> None:
        if self._names.is_taken(name):
            key = f"trash/{self._context.pipeline_id}/{self._notice.seq}/{name}"
            self.changes[key] = Trash(name, int(time.time()))
