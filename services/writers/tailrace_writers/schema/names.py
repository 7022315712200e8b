"""Finds which table has a name in the target. Channels run in parallel, so the last holder may not have left it yet."""

from enum import Enum, auto

from tailrace.errors import Blocked, Refused
from tailrace.model.table import TableName
from tailrace.wire.marks import Notice
from tailrace_writers.api.table_comment import MERGED, Stamp
from tailrace_writers.connection.target import Target, twin_names
from tailrace_writers.schema.shards.record import MergeRecord, Shard
from tailrace_writers.sql.tables import shortened_to_characters
from tailrace_writers.state.context import Context
from tailrace_writers.state.records import Physical


class NameInUse(Blocked):
    """The name belongs to a table that has yet to reach the notice that renames or drops it."""


class Holder(Enum):
    NOBODY = auto()
    SELF = auto()
    # Somebody else's table that we may adopt: it is empty, was adopted before, or `on_existing` is adopt.
    FOREIGN = auto()
    REPLACEABLE = auto()  # ours and no longer followed, or given up by `on_existing: replace`
    SUCCESSOR = auto()  # a table of ours that got the name later in the stream


class Names:
    def __init__(self, context: Context, target: Target) -> None:
        self._context = context
        self._target = target
        self._shards: dict[TableName, dict[int, Shard]] = {}

    def stamp_at(self, name: TableName, table_id: int) -> Stamp | None:
        """Return the stamp if that table has the name."""
        stamp, context = Stamp.parse(self._target.stamp(name) or ""), self._context
        ours = stamp and (stamp.owner, stamp.pipeline, stamp.table_id) == (context.owner, context.pipeline_id, table_id)
        return stamp if ours else None

    def holds(self, physical: Physical, table_id: int) -> bool:
        """Whether the target has the table.

        A merged table's shards are read only once, since there may be thousands.
        """
        if not physical.merged:
            return self.stamp_at(physical.name, table_id) is not None
        if physical.name not in self._shards:
            self._shards[physical.name] = self._shards_of(physical.name)
        return table_id in self._shards[physical.name]

    def _shards_of(self, name: TableName) -> dict[int, Shard]:
        """Return a merged table's shards.

        Another lane may alter it between the reading of its entry and of its stamp.
        """
        while stamp := self.stamp_at(name, MERGED):
            merge = MergeRecord(self._target, name).current
            if merge or self.stamp_at(name, MERGED) == stamp:
                return merge.shards if merge else {}
        return {}

    def is_released(self, shard: Shard) -> bool:
        return shard.released or shard.name not in self._context.wanted

    def is_taken(self, name: TableName) -> bool:
        return self._target.stamp(name) is not None

    def stamp(self, table_id: int, copy: int, seq: int) -> Stamp:
        return Stamp(self._context.owner, self._context.pipeline_id, table_id, copy, seq)

    def holder(self, name: TableName, table_id: int, notice: Notice) -> Holder:
        """Return who has the name.

        Raise NameInUse if an earlier holder has yet to leave, and Refused if it is somebody else's.
        """
        if (comment := self._target.stamp(name)) is None:
            return Holder.NOBODY
        stamp, context = Stamp.parse(comment), self._context
        holder = self._claimant(name, stamp, table_id, notice)
        if holder is not Holder.REPLACEABLE:
            return holder
        if context.settings.on_existing != "replace":
            return Holder.FOREIGN if keeps_rows(notice) or (stamp and stamp.adopted) else holder
        if keeps_rows(notice) and not self.is_empty(name):
            cause = f"{name} in the target would be replaced by an empty table, since source.start skips the copy"
            remedy = (
                f"set targets.{context.name}.on_existing: adopt, then run: tailrace resume FILE TARGET; "
                f"or, to copy the rows, run: tailrace recopy FILE TABLE --target {context.name}"
            )
            raise Refused("pipeline file", cause, remedy)
        return holder

    def _claimant(self, name: TableName, stamp: Stamp | None, table_id: int, notice: Notice) -> Holder:
        context = self._context
        if stamp and stamp.owner == context.owner:
            if stamp.pipeline != context.pipeline_id:
                return Holder.REPLACEABLE
            if stamp.table_id == MERGED:
                return self._merged_holder(name)
            return Holder.SELF if stamp.table_id == table_id else self._own_holder(name, stamp.table_id, notice)
        if context.settings.on_existing == "replace":
            return Holder.REPLACEABLE
        if not stamp and (context.settings.on_existing == "adopt" or self.is_empty(name)):
            return Holder.FOREIGN
        raise not_ours(name, context.name, stamp)

    def _merged_holder(self, name: TableName) -> Holder:
        routing = self._context.mappings.routing
        shards = [shard.name for shard in self._shards_of(name).values() if not self.is_released(shard)]
        for shard in shards:
            if routing.merges(shard) and routing.name(shard) == name:
                raise self._name_clash(shard, name)
        if shards:
            raise NameInUse("target", f"waiting for {shards[0]} to give up the name {name}")
        return Holder.REPLACEABLE

    def _name_clash(self, holder: TableName, name: TableName) -> Refused:
        remedy = f"rename one of them, in the rules of targets.{self._context.name}"
        return Refused("pipeline file", f"{holder} already has the name {name} in the target", remedy)

    def refuse_same_name(self, name: TableName, notice: Notice) -> None:
        """Raise an error if another table of ours has a name that the target cannot tell from this one."""
        context, target = self._context, self._target
        if not target.confuses_names:
            return
        place, subjects = target.place(name), {subject.table_id for subject in notice.subjects}
        for record in list(context.state_store.tables.values()):
            if record.table and target.place(twin := record.table.name) == place and twin != name:
                if record.id in subjects:
                    continue
                passed = (record.aside or context.position(target, record.channel)).seq
                if passed < notice.seq - 1 or context.record(target, record.id) != record:
                    raise NameInUse("target", f"waiting for {twin}, whose name is the same as {name} in the target")
                raise twin_names(twin, name)

    def is_empty(self, name: TableName) -> bool:
        return self._target.is_empty(name)

    def _own_holder(self, name: TableName, table_id: int, notice: Notice) -> Holder:
        context, target = self._context, self._target
        record = context.record(target, table_id)
        place = target.place(name)
        has_it = record is not None and record.table is not None and target.place(record.table.name) == place
        if record and has_it and record.named_at > notice.seq:
            return Holder.SUCCESSOR
        if record is None:
            passed = min(context.position(target, channel).seq for channel in range(context.channels))
        else:
            passed = (record.aside or context.position(target, record.channel)).seq
        # The holder leaves by this same notice.
        partner = any(subject.table_id == table_id for subject in notice.subjects)
        # Read in this order: a lane changes the record before it reports having passed.
        if passed < notice.seq - (not partner) or context.record(target, table_id) != record:
            raise NameInUse("target", f"waiting for the table that had the name {name} before to catch up")
        if record and has_it and all(subject.name != record.name for subject in notice.subjects):
            routing = context.mappings.routing
            if target.place(routing.name(record.name)) != place or routing.merges(record.name):
                raise NameInUse("target", f"waiting for {record.name} to give up the name {name}")
            raise self._name_clash(record.name, name)
        return Holder.REPLACEABLE

    def own(self, schema: str, purpose: str, number: int, suffix: str = "") -> TableName:
        """Return a name for one of Tailrace's own tables."""
        name = f"_tailrace_{purpose}_{self._context.pipeline_id[:6]}_{number}_{suffix}"
        return TableName(schema, name.rstrip("_ ") if len(name) <= 64 else shortened_to_characters(name, 64))


def keeps_rows(notice: Notice) -> bool:
    """Whether the notice begins a copy that brings no rows, since the target has them from before the pipeline."""
    return notice.details.get("rows") == "kept"


def not_ours(name: TableName, target: str, stamp: Stamp | None) -> Refused:
    whose = f"is written by {stamp.owner}" if stamp else "is not empty, and Tailrace did not make it"
    remedy = f"drop or rename it, or set targets.{target}.on_existing: replace" + ("" if stamp else " or adopt")
    return Refused("target", f"{name} in the target {whose}", remedy)
