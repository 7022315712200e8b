"""Who has a name in the target. Channels run in parallel, so a name's last holder may not have left it yet."""

from enum import Enum, auto

from tailrace.errors import Blocked, Refused
from tailrace.marks import Notice
from tailrace.table import TableName
from tailrace_writers.context import Context
from tailrace_writers.ledger import Physical
from tailrace_writers.stamps import Stamp
from tailrace_writers.target import Target


class NameInUse(Blocked):
    """By a table that has yet to reach the notice that takes it away."""


class Holder(Enum):
    NOBODY = auto()
    SELF = auto()
    STRANGER = auto()  # somebody else's table, which is empty or which `on_existing: adopt` gives us
    REPLACEABLE = auto()  # ours and no longer followed, or given up by `on_existing: replace`
    SUCCESSOR = auto()  # a table of ours that got the name later in the stream


class Names:
    def __init__(self, context: Context, target: Target) -> None:
        self._context = context
        self._target = target

    def stamp_at(self, name: TableName, table_id: int) -> Stamp | None:
        """If that table is there."""
        stamp, context = Stamp.parse(self._target.stamp(name) or ""), self._context
        ours = stamp and (stamp.owner, stamp.pipeline, stamp.table_id) == (context.owner, context.pipeline_id, table_id)
        return stamp if ours else None

    def holds(self, physical: Physical, table_id: int) -> bool:
        return self.stamp_at(physical.name, table_id) is not None

    def is_taken(self, name: TableName) -> bool:
        return self._target.stamp(name) is not None

    def stamp(self, table_id: int, copy: int, seq: int) -> Stamp:
        return Stamp(self._context.owner, self._context.pipeline_id, table_id, copy, seq)

    def holder(self, name: TableName, table_id: int, notice: Notice) -> Holder:
        """Raises NameInUse if an earlier holder has yet to leave, and Refused if the name is somebody else's."""
        context, comment = self._context, self._target.stamp(name)
        if comment is None:
            return Holder.NOBODY
        stamp = Stamp.parse(comment)
        if stamp and stamp.owner == context.owner:
            if stamp.pipeline != context.pipeline_id:
                return Holder.REPLACEABLE
            return Holder.SELF if stamp.table_id == table_id else self._own_holder(name, stamp.table_id, notice)
        if context.settings.on_existing == "replace":
            return Holder.REPLACEABLE
        if not stamp and (context.settings.on_existing == "adopt" or self._is_empty(name)):
            return Holder.STRANGER
        raise not_ours(name, context.name, stamp)

    def _is_empty(self, name: TableName) -> bool:
        found = self._target.inspect(name)
        return found is not None and found.empty

    def _own_holder(self, name: TableName, table_id: int, notice: Notice) -> Holder:
        context, target = self._context, self._target
        record = context.record(target, table_id)
        has_it = record is not None and record.table is not None and record.table.name == name
        if record and has_it and record.named_at > notice.seq:
            return Holder.SUCCESSOR
        if record is None:
            passed = min(context.position(target, channel).seq for channel in range(context.channels))
        else:
            passed = (record.aside or context.position(target, record.channel)).seq
        partner = any(subject.table_id == table_id for subject in notice.subjects)  # it leaves by this very notice
        # Read in this order: a lane changes the record before it reports having passed.
        if passed < notice.seq - (not partner) or context.record(target, table_id) != record:
            raise NameInUse("target", f"waiting for the table that had the name {name} before to catch up")
        if record and has_it and all(subject.name != record.name for subject in notice.subjects):
            if context.forms.routing.name(record.name) != name:
                raise NameInUse("target", f"waiting for {record.name} to give up the name {name}")
            remedy = f"rename one of them, in the rules of targets.{context.name}"
            raise Refused("pipeline file", f"{record.name} already has the name {name} in the target", remedy)
        return Holder.REPLACEABLE

    def own(self, schema: str, purpose: str, number: int, suffix: str = "") -> TableName:
        """One of the names that we make up."""
        name = f"_tailrace_{purpose}_{self._context.pipeline_id[:6]}_{number}_{suffix}"
        return TableName(schema, name[:64].rstrip("_ "))


def not_ours(name: TableName, target: str, stamp: Stamp | None) -> Refused:
    whose = f"is written by {stamp.owner}" if stamp else "is not empty, and Tailrace did not make it"
    remedy = f"drop or rename it, or set targets.{target}.on_existing: replace" + ("" if stamp else " or adopt")
    return Refused("target", f"{name} in the target {whose}", remedy)
