"""Who has a name in the target. Channels run in parallel, so a name's last holder may not have left it yet."""

from enum import Enum, auto

from tailrace.errors import Blocked, Refused
from tailrace.table import TableName
from tailrace_writers.context import Context
from tailrace_writers.stamps import Stamp
from tailrace_writers.target import Target


class Holder(Enum):
    NOBODY = auto()
    SELF = auto()
    STRANGER = auto()  # somebody else's empty table
    REPLACEABLE = auto()  # ours and no longer followed, or given up by `on_existing: replace`
    SUCCESSOR = auto()  # a table of ours that got the name later in the stream


class Names:
    def __init__(self, context: Context, target: Target) -> None:
        self._context = context
        self._target = target

    def stamp_at(self, name: TableName, table_id: int) -> Stamp | None:
        """If that table is there."""
        comment = self._target.stamp(name)
        stamp = Stamp.parse(comment or "")
        ours = stamp and (stamp.owner, stamp.pipeline) == (self._context.owner, self._context.pipeline_id)
        if stamp and ours and stamp.table_id == table_id:
            return stamp
        record = self._context.ledger.tables.get(table_id)
        if comment is not None and not stamp and record and record.table and record.table.name == name:
            return self.stamp(table_id, 0, 0)  # somebody has edited its comment
        return None

    def is_taken(self, name: TableName) -> bool:
        return self._target.stamp(name) is not None

    def stamp(self, table_id: int, copy: int, seq: int) -> Stamp:
        return Stamp(self._context.owner, self._context.pipeline_id, table_id, copy, seq)

    def holder(self, name: TableName, table_id: int, seq: int) -> Holder:
        """Raises Blocked if an earlier holder has yet to leave, and Refused if the name is somebody else's."""
        context, comment = self._context, self._target.stamp(name)
        if comment is None:
            return Holder.NOBODY
        if self.stamp_at(name, table_id):
            return Holder.SELF
        stamp = Stamp.parse(comment)
        if stamp and stamp.owner == context.owner:
            return (
                self._own_holder(name, stamp.table_id, seq)
                if stamp.pipeline == context.pipeline_id
                else Holder.REPLACEABLE
            )
        if context.settings.on_existing == "replace":
            return Holder.REPLACEABLE
        if not stamp and (found := self._target.inspect(name)) and found.empty:
            return Holder.STRANGER
        raise not_ours(name, context.name, stamp)

    def _own_holder(self, name: TableName, table_id: int, seq: int) -> Holder:
        record, gates = self._context.ledger.tables.get(table_id), self._context.gates
        if record and record.table and record.table.name == name and record.named_at > seq:
            return Holder.SUCCESSOR
        if record is None:
            passed = min(gate.report.seq for gate in gates)
        else:
            passed = record.aside.seq if record.aside else gates[record.channel].report.seq
        # Read in this order: a lane changes the record before it reports having passed.
        if passed >= seq - 1 and self._context.ledger.tables.get(table_id) is record:
            return Holder.REPLACEABLE
        raise Blocked("target", f"waiting for the table that had the name {name} before to catch up")

    def own(self, schema: str, purpose: str, number: int, suffix: str = "") -> TableName:
        """One of the names that we make up."""
        name = f"_tailrace_{purpose}_{self._context.pipeline_id[:6]}_{number}_{suffix}"
        return TableName(schema, name[:64].rstrip("_ "))


def not_ours(name: TableName, target: str, stamp: Stamp | None) -> Refused:
    whose = f"is written by {stamp.owner}" if stamp else "is not empty, and Tailrace did not make it"
    remedy = f"drop or rename it, or set targets.{target}.on_existing: replace"
    return Refused("target", f"{name} in the target {whose}", remedy)
