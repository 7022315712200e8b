"""The state and helpers for carrying out one notice."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tailrace.config.rules import TargetRule
from tailrace.errors import Missing, Refused, Unavailable
from tailrace.model.table import FEED_ENGINE, Table, TableName
from tailrace.runtime import clock
from tailrace.shaping import ORIGIN_ID
from tailrace.shaping.soft_deletes import times_in
from tailrace.wire.marks import Notice, NoticeKind, Subject
from tailrace_writers.api.abilities import Adopting
from tailrace_writers.api.soft_deletes import blaming_deleted_rows
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.connection.target import Target
from tailrace_writers.schema.names import Names
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Changes, Physical, TableRecord, Trash


class Operation:
    def __init__(self, context: Context, target: Target, notice: Notice, mark: int) -> None:
        self.context = context
        self.target = target
        self.notice = notice
        self.mark = mark
        self.names = Names(context, target)
        self.changes: Changes = {}

    def table(self, table_id: int, physical: Physical) -> Table:
        return self.context.mappings.of(table_id, physical).table

    @property
    def time(self) -> int:
        """Return the time of the notice's mark in milliseconds, which is the same however far the writer lags."""
        tables, own_channels = self.context.state_store.tables, self.context.own_channels
        times = [
            r.aside.time if r.aside else own_channels[r.channel].position.time
            for r in filter(None, (tables.get(subject.table_id) for subject in self.notice.subjects))
            if r.aside or r.channel in own_channels
        ]
        return min(times, default=min(sync.position.time for sync in own_channels.values()))

    def located(self, table_id: int, *candidates: TableName) -> tuple[TableName, Stamp]:
        for name in candidates:
            if stamp := self.names.stamp_at(name, table_id):
                return name, stamp
        raise Missing("target", f"{candidates[0]} is no longer in the target")

    def parked(self, name: TableName, table_id: int) -> TableName:
        return self.names.own(name.schema, "parked", table_id)

    def refuse_exposure(self, subject: Subject) -> None:
        """Raise Refused if the notice would bring in a column with values that this target's rules hide elsewhere."""
        brings = self.notice.kind in (NoticeKind.COPY_BEGUN, NoticeKind.ALTERED, NoticeKind.RENAMED)
        wanted = brings and subject.name in self.context.wanted
        if wanted and (error := self.context.mappings.exposure(subject.table_id, subject.version)):
            raise error

    def keep_hidden(self, subject: Subject, old: Physical, new: Physical) -> None:
        """Refuse a rename that takes a column out of the rule that hides it. Only a change of that rule may do so."""
        mappings = self.context.mappings
        if not old.rule or mappings.wanted(self.context.table(subject.table_id, old.version).name, 0).rule != old.rule:
            return
        was, now = (mappings.of(subject.table_id, each).shape for each in (old, new))
        if exposed := [column.name for column in now.source.columns if column.id in was.hidden - now.hidden]:
            cause = f"after a rename in the source, no rule hides {subject.name}.{exposed[0]} any longer"
            raise Refused("pipeline file", cause, "correct its rule, then run: tailrace apply FILE")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.target.begin()
        try:
            yield
        except BaseException:
            with suppress(Unavailable):
                self.target.rollback()
            raise
        self.target.commit()

    def adopt(self, name: TableName, table: Table, stamp: Stamp) -> None:
        self.target.adopt(name, table, replace(stamp, adopted=True).onto(self.target.stamp(name)))

    def alter(self, name: TableName, old: Table, new: Table, stamp: Stamp) -> None:
        if stamp.adopted:
            old = self._as_adopted(name, old, new)
        with blaming_deleted_rows(name, old, new):
            self.target.tables.alter(name, old, new, stamp.onto(self.target.stamp(name)), adopted=stamp.adopted)

    def _as_adopted(self, name: TableName, old: Table, new: Table) -> Table:
        """Return `old` with the columns that the adopted table has of its own, which are neither added nor dropped.

        A column that is new in a feed, or that a rule adds, need not be new in the target.
        """
        fed, writer = new.engine == FEED_ENGINE, self.target.writer
        added = (c for c in new.columns if c.id not in old.positions and not old.find(c.name))
        fresh = [c for c in added if fed or c.id > ORIGIN_ID or c in times_in(new)]
        there = writer.describe(name) if fresh and isinstance(writer, Adopting) else None
        columns = (c for c in old.columns if c.id in new.positions or c.name not in self._added_by_rules)
        return replace(old, columns=(*columns, *(c for c in fresh if there and there.find(c.name))))

    @property
    def _added_by_rules(self) -> set[str]:
        """Return the names in `add_columns`, in the rules that the notice's tables were filled by."""
        records = filter(None, (self.context.state_store.tables.get(each.table_id) for each in self.notice.subjects))
        rules = (TargetRule.model_validate_json(each.table.rule or "{}") for each in records if each.table)
        return {name for rule in rules for name in rule.add_columns or ()}

    def drop_shadow(self, record: TableRecord) -> None:
        if record.shadow and self.names.is_taken(record.shadow.name):
            self.target.tables.drop(record.shadow.name)

    def trash_name(self, name: TableName) -> TableName:
        return self.names.own(name.schema, "trash", self.notice.seq, name.table)

    def vacant_trash(self, name: TableName) -> TableName:
        """Return a free name in the trash. A replayed notice first drops what it put there the first time."""
        if self.names.is_taken(trash := self.trash_name(name)):
            self.target.tables.drop(trash)
        return trash

    def note_trash(self, name: TableName) -> None:
        """Record the table that had this name, if this notice has put it in the trash, now or before a crash."""
        if self.names.is_taken(trash := self.trash_name(name)):
            self.changes[f"trash/{self.context.pipeline_id}/{self.notice.seq}/{trash}"] = Trash(
                trash, int(clock.time())
            )

    def trash(self, name: TableName) -> None:
        self.target.tables.rename([(name, self.vacant_trash(name))])
        self.note_trash(name)
