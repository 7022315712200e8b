"""Carries out a notice in the target. Each can be repeated after a crash: the stamps tell what is done."""

import time
from dataclasses import replace

from tailrace.errors import Blocked, Missing, Refused
from tailrace.marks import Notice, NoticeKind, Subject
from tailrace.table import TableName
from tailrace_writers.context import Context
from tailrace_writers.ledger import Changes, Physical, TableRecord, Trash, table_key
from tailrace_writers.names import Holder, Names
from tailrace_writers.stamps import Stamp
from tailrace_writers.target import Target


class NoticeRun:
    """`records` are those of the subjects that the caller's lane has. `changes` are for it to commit afterwards."""

    def __init__(
        self, context: Context, target: Target, notice: Notice, mark: int, records: dict[int, TableRecord]
    ) -> None:
        self.changes: Changes = {}
        self.uncopied: list[int] = []  # tables that this target now wants, and has no rows of
        self._context = context
        self._target = target
        self._names = Names(context, target)
        self._notice = notice
        self._mark = mark
        self._subjects = [
            (subject, records[subject.table_id]) for subject in notice.subjects if subject.table_id in records
        ]

    def run(self) -> None:
        subject, record = self._subjects[0]
        match self._notice.kind:
            case NoticeKind.COPY_BEGUN:
                self._put(self._begin_copy(subject, replace(record, name=subject.name, known=subject.version)))
            case NoticeKind.COPY_DONE if record.copy == self._notice.copy:
                self._put(self._finish_copy(record))
            case NoticeKind.ALTERED:
                table, shadow = (self._alter(subject, physical) for physical in (record.table, record.shadow))
                self._put(replace(record, known=subject.version, table=table, shadow=shadow))
            case NoticeKind.RENAMED:
                self._rename()
            case NoticeKind.TRUNCATED:
                for physical in record.physicals:
                    self._located(record.id, physical.name)
                    self._target.truncate(physical.name)
            case NoticeKind.DROPPED:
                self._drop(record)
                self.changes[table_key(record.id)] = None
            case NoticeKind.RELEASED:
                self._drop_shadow(record)
                self.changes[table_key(record.id)] = None

    def _put(self, record: TableRecord) -> None:
        self.changes[table_key(record.id)] = record

    def _located(self, table_id: int, *candidates: TableName) -> tuple[TableName, Stamp]:
        for name in candidates:
            if stamp := self._names.stamp_at(name, table_id):
                return name, stamp
        raise Missing("target", f"{candidates[0]} is no longer in the target")

    def _parked(self, record: TableRecord) -> TableName:
        return self._names.own(record.table.name.schema if record.table else record.name.schema, "parked", record.id)

    # Copies

    def _begin_copy(self, subject: Subject, record: TableRecord) -> TableRecord:
        notice, context = self._notice, self._context
        if subject.name not in context.wanted:
            self._drop_shadow(record)
            return replace(record, table=None, shadow=None, copy=0)
        if notice.targets and context.name not in notice.targets:
            return record
        record = replace(record, copy=notice.copy, copy_mark=self._mark, snapshot=notice.snapshot)
        table, stamp = context.table(record.id, subject.version), self._names.stamp(record.id, notice.copy, notice.seq)
        if record.table and not self._names.stamp_at(record.table.name, record.id):
            record = replace(record, table=None)
        holder = Holder.SELF if record.table else self._names.holder(subject.name, record.id, notice.seq)
        if holder is Holder.NOBODY:
            self._target.create(subject.name, table, str(stamp))
        elif holder is Holder.STRANGER:
            self._target.adopt(subject.name, table, str(stamp))
        elif record.table or self._names.stamp_at(subject.name, record.id) != stamp:
            shadow = record.shadow.name if record.shadow else self._names.own(subject.schema, "shadow", record.id)
            if self._names.stamp_at(shadow, record.id) != stamp:
                if self._names.is_taken(shadow):
                    self._target.drop(shadow)
                self._target.create(shadow, table, str(stamp))
            return replace(record, shadow=Physical(shadow, subject.version))
        self._drop_shadow(record)
        return replace(record, table=Physical(subject.name, subject.version), shadow=None, named_at=notice.seq)

    def _finish_copy(self, record: TableRecord) -> TableRecord:
        done = replace(record, shadow=None, copy=0, snapshot=False, copied_since=record.copy_mark)
        if record.shadow is None:
            return done
        visible = record.table and self._names.stamp_at(record.table.name, record.id)
        if record.table and visible:
            if visible.copy != record.copy:
                _, stamp = self._located(record.id, record.shadow.name)
                old, new = (self._context.table(record.id, each.version) for each in (record.table, record.shadow))
                self._target.swap(record.shadow.name, record.table.name, old, new, str(stamp))
            if record.table.name == record.name:
                return replace(done, table=Physical(record.name, record.shadow.version))
        # It has no table yet, or has missed a rename.
        candidates = [
            record.shadow.name,
            *([record.table.name] if record.table else []),
            record.name,
            self._parked(record),
        ]
        names = self._move({record.id: (self._located(record.id, *candidates)[0], record.name)})
        return replace(done, table=Physical(names[record.id], record.shadow.version), named_at=self._notice.seq)

    def _drop_shadow(self, record: TableRecord) -> None:
        if record.shadow and self._names.is_taken(record.shadow.name):
            self._target.drop(record.shadow.name)

    # Schema changes

    def _alter(self, subject: Subject, physical: Physical | None) -> Physical | None:
        if physical is None or physical.version != subject.previous:  # left behind, until a copy replaces it
            return physical
        _, stamp = self._located(subject.table_id, physical.name)
        if stamp.seq != self._notice.seq:
            old, new = (self._context.table(subject.table_id, v) for v in (subject.previous, subject.version))
            self._target.alter(physical.name, old, new, str(replace(stamp, seq=self._notice.seq)))
        return Physical(physical.name, subject.version)

    def _rename(self) -> None:
        moves: dict[int, tuple[TableName, TableName]] = {}
        for subject, record in self._subjects:
            if subject.name not in self._context.wanted:
                self._drop(record)
            elif record.table:
                candidates = subject.name, record.table.name, self._parked(record)
                moves[record.id] = self._located(record.id, *candidates)[0], subject.name
        names = self._move(moves)
        for subject, record in self._subjects:

            def renamed(physical: Physical, name: TableName, subject: Subject = subject) -> Physical:
                return Physical(name, subject.version if physical.version == subject.previous else physical.version)

            wanted = subject.name in self._context.wanted
            table = renamed(record.table, names[record.id]) if wanted and record.table else None
            shadow = renamed(record.shadow, record.shadow.name) if wanted and record.shadow else None
            if wanted and not record.physicals:
                self.uncopied.append(record.id)
            record = replace(record, name=subject.name, known=subject.version, named_at=self._notice.seq)
            self._put(replace(record, table=table, shadow=shadow, copy=record.copy if wanted else 0))

    def _move(self, moves: dict[int, tuple[TableName, TableName]]) -> dict[int, TableName]:
        """Give tables their names in one step, and return the names that they got."""
        names, vacated = {}, {old for old, _ in moves.values()}
        displaced: list[tuple[TableName, TableName]] = []
        for table_id, (old, new) in moves.items():
            try:
                holder = Holder.NOBODY if new in vacated else self._names.holder(new, table_id, self._notice.seq)
            except Blocked:
                self._make_way(moves)
                raise
            names[table_id] = self._names.own(old.schema, "parked", table_id) if holder is Holder.SUCCESSOR else new
            if holder in (Holder.STRANGER, Holder.REPLACEABLE, Holder.SELF):
                displaced.append((new, self._trash_name(new)))
        if steps := [
            *displaced,
            *((old, names[table_id]) for table_id, (old, _) in moves.items() if old != names[table_id]),
        ]:
            self._target.rename(steps)
        for _, new in moves.values():
            self._note_trash(self._trash_name(new))
        return names

    def _make_way(self, moves: dict[int, tuple[TableName, TableName]]) -> None:
        """Tables that trade names from different lanes would otherwise wait for each other."""
        claimed = {s.name for s in self._notice.subjects if s.table_id not in moves}
        parking = [(old, self._names.own(old.schema, "parked", table_id)) for table_id, (old, _) in moves.items()]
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
        if name and self._notice.details.get("schema") == "dropped":
            self._target.drop_schema(name.schema)

    def _trash_name(self, name: TableName) -> TableName:
        return self._names.own(name.schema, "trash", self._notice.seq, name.table)

    def _note_trash(self, name: TableName) -> None:
        if self._names.is_taken(name):
            self.changes[f"trash/{self._context.pipeline_id}/{self._notice.seq}/{len(self.changes)}"] = Trash(
                name, int(time.time())
            )
