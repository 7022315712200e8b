"""Schema changes for a writer whose tables cannot carry their own stamps, which are then kept in its store.

A schema change and its stamp are two steps here. So the stamp is first marked as unfinished. A table that a crash
catches in between counts as ours but lost, so it is copied again and replaced.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tailrace.errors import Blocked, Missing, Refused
from tailrace.model.table import Table, TableName
from tailrace.shaping import ORIGIN_ID
from tailrace.shaping.soft_deletes import keeps_deleted
from tailrace_writers.api.abilities import Merging
from tailrace_writers.api.additions import Addition, Handover
from tailrace_writers.api.soft_deletes import lacks_for_soft_deletes
from tailrace_writers.api.table_comment import UNFINISHED, Stamp
from tailrace_writers.api.writer import BaseWriter, Writer
from tailrace_writers.connection.session import TRUSTED_SECONDS, Session
from tailrace_writers.sql.tables import align


class StoredStamps:
    """`StampedTables`, made of the core methods of a `Writer`."""

    def __init__(self, session: Session, writer: Writer, table_options: Callable[[TableName], Any]) -> None:
        self._session = session
        self._writer = writer
        self._table_options = table_options

    def stamp(self, name: TableName) -> str | None:
        return self._session.stamp_in_store(name)

    def create(self, name: TableName, table: Table, stamp: str) -> None:
        if error := obstacle(self._writer, table):
            raise error
        with self.changing(name, stamp):
            self._writer.create(name, table, self._table_options(table.name))

    def alter(self, name: TableName, old: Table, new: Table, stamp: str, *, adopted: bool = False) -> None:
        if error := obstacle(self._writer, new):
            raise error
        same = (old.columns, old.key) == (new.columns, new.key)
        with self.changing(name, stamp):
            if not self._writer.alter(name, old, new, self._table_options(new.name)) and not same:
                raise Missing("target", f"{name} cannot be altered in the target")

    def swap(self, shadow: TableName, name: TableName, old: Table, new: Table, stamp: str) -> None:
        additions = self.additions(name, old := align(old, new))
        with self.changing(name, stamp), self.changing(shadow, stamp):
            # The old rows may briefly have the shadow's name.
            if additions and self._writer.refill(name, shadow, old, new, self._table_options(new.name)):
                self._writer.drop(shadow)
            else:
                if additions:
                    self._writer.inherit(Handover(name, shadow, old, new, additions))
                self._writer.swap(shadow, name)
        self._session.set_stamps({shadow: None})

    def additions(self, name: TableName, table: Table | None) -> list[Addition]:
        return self._writer.additions(name, table)

    def hand_over(self, handovers: Sequence[Handover], moves: Sequence[tuple[TableName, TableName]]) -> None:
        self._session.prove(within=TRUSTED_SECONDS)
        try:
            for handover in handovers:
                self._writer.inherit(handover)
        except (Blocked, Refused):
            self._session.rollback()
            raise
        self.rename(moves)

    def rename(self, moves: Sequence[tuple[TableName, TableName]]) -> None:
        """Rename the tables one at a time. Tables that trade names go by way of a spare name."""
        left = dict(moves)
        while left:
            if old := next((old for old, new in left.items() if new not in left), None):
                self._move(old, left.pop(old))
                continue
            old, new = left.popitem()
            spare = TableName(old.schema, f"_tailrace_moving_{old.table}"[:64])
            if self._writer.exists(spare):
                self.drop(spare)
            self._move(old, spare)
            left[spare] = new

    def _move(self, old: TableName, new: TableName) -> None:
        self._session.set_stamps({new: self.stamp(old) or None})
        self._session.prove(within=TRUSTED_SECONDS)
        self._writer.rename(old, new)
        self._session.set_stamps({old: None})

    def truncate(self, name: TableName) -> None:
        with self.changing(name, self.stamp(name) or ""):
            self._writer.truncate(name)

    def drop(self, name: TableName) -> None:
        if self._writer.exists(name):
            self._session.prove()
            self._writer.drop(name)
        self._session.set_stamps({name: None})

    def drop_schema(self, schema: str) -> None:
        """Do nothing, since the core interface cannot drop a schema."""

    @contextmanager
    def changing(self, name: TableName, stamp: str) -> Iterator[None]:
        before, parsed = self._session.stored_stamp(name), Stamp.parse(stamp)
        self._session.set_stamps({name: str(replace(parsed, pipeline=UNFINISHED)) if parsed else None})
        try:
            yield
        except (Blocked, Refused):
            self._session.rollback()
            self._session.set_stamps({name: before.body if before else None})
            raise
        self._session.set_stamps({name: stamp})


def takes_keyless(writer: Writer) -> bool:
    return writer.keyless and bool(writer.store or type(writer).last_seq is not Writer.last_seq)


def obstacle(writer: BaseWriter, table: Table) -> Refused | None:
    """Return why the writer cannot take such a table, if it cannot."""
    if isinstance(writer, Writer) and not (table.key or takes_keyless(writer)):
        cause = f"{table.name} has no key, and this target needs one"
        remedy = (
            "give it a primary key in the source; or give it a `key` rule or leave it out of the target's tables, "
            "then run: tailrace apply FILE"
        )
        return Refused("target", cause, remedy)
    if isinstance(writer, Writer) and keeps_deleted(table) and (lacking := lacks_for_soft_deletes(type(writer))):
        cause = f"{table.name} has `deletes: soft`, for which this target's writer lacks the method {lacking}"
        return Refused(
            "pipeline file", cause, "set `deletes: hard` in this target's rules, then run: tailrace apply FILE"
        )
    if ORIGIN_ID in table.positions and not isinstance(writer, Merging):
        cause = f"the rules merge {table.name} with other tables, and this target's writer cannot merge tables"
        return Refused("pipeline file", cause, "give each a name of its own, in this target's rules")
    return None
