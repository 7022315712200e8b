"""Restores the counters and foreign keys that a writer leaves out of a target, and lists what it cannot restore."""

from collections.abc import Iterator

from tailrace.errors import Missing, Refused
from tailrace.model.table import POSTGRESQL_ENGINE, Column, ForeignKey, TableName
from tailrace_capture.state.inventory import ACTIONS, COUNTER, Inventory
from tailrace_control.promote.tables import ReplicatedTable
from tailrace_writers.api.standby import Link, Standby


class Restorer:
    """Its steps yield what they have done, and note in `left` what they could not, by kind."""

    def __init__(self, standby: Standby, tables: list[ReplicatedTable], inventory: Inventory) -> None:
        self._standby = standby
        self._tables = {table.source.name: table for table in tables}
        self._inventory = inventory
        self._values = {(item.kind, item.place, item.name): item.value for item in inventory.items}
        self.left: dict[str, list[str]] = {}

    def advance_counters(self) -> Iterator[str]:
        for name, table in self._tables.items():
            for column in (column for column in table.source.columns if column.auto_increment):
                try:
                    if table.merged:
                        raise Refused("target", f"{table.name} is merged from several tables")
                    if not (own := table.column(column)) or not table.target.column(column.id).auto_increment:
                        raise Refused("target", "rules leave it out, or mask it")
                    least = max(int(self._values.get((COUNTER, name, each), 1)) for each in (column.name, ""))
                    upcoming = self._standby.advance(table.name, own, least)
                    yield f"{table.name}.{own} counts on from {upcoming}"
                except (Refused, Missing) as error:
                    self._leave("counter", f"{name}.{column.name}: {error.cause}")

    def add_foreign_keys(self) -> Iterator[str]:
        for name, table in self._tables.items():
            for key in table.source.foreign_keys:
                try:
                    self._standby.link(link := self._link(name, key))
                    yield f"{link.child} has its foreign key {link.name} to {link.parent}, {link.actions}"
                except (Refused, Missing) as error:
                    self._leave("foreign key", f"{name}.{key.name}: {error.cause}")

    def _link(self, name: TableName, key: ForeignKey) -> Link:
        child = self._tables[name]
        if not (parent := self._tables.get(key.parent)):
            raise Refused("target", f"its parent {key.parent} is not in the target")
        if merged := next((table for table in (child, parent) if table.merged), None):
            raise Refused("target", f"{merged.name} is merged from several tables")
        own = tuple(filter(None, (child.column(child.source.column(id)) for id in key.columns)))
        theirs = tuple(filter(None, (parent.column(parent.source.find(each)) for each in key.parent_columns)))
        if not len(own) == len(theirs) == len(key.columns):
            raise Refused("target", "one of its columns, or of its parent's, is not in the target")
        # Our definitions call both RESTRICT, but on PostgreSQL NO ACTION waits for the statement's end.
        listed = self._values.get((ACTIONS, name, key.name), ",").split(",")
        if (only_listed := child.source.engine == POSTGRESQL_ENGINE) and not all(listed):
            raise Refused("source", "its actions are not known, since it is newer than the source's last inventory")
        on_delete, on_update = (
            exact if only_listed or (action, exact) == ("restrict", "NO ACTION") else action.upper()
            for action, exact in zip((key.on_delete, key.on_update), listed, strict=True)
        )
        return Link(key.name, child.name, own, parent.name, theirs, on_delete, on_update)

    def list_the_rest(self) -> None:
        for each in {table.name: table for table in self._tables.values()}.values():  # shards share one
            self._list_columns(each)
        for item in self._inventory.items:
            table = self._tables.get(item.place)
            if item.kind in (COUNTER, ACTIONS) or (item.table and not table):
                continue
            if item.kind != "default expression":
                self._leave(item.kind, str(item))
            elif table and (column := table.source.find(item.name)) and column.default is None:
                self._list_defaults(table, [column])

    def _list_columns(self, table: ReplicatedTable) -> None:
        columns = [column for column in table.source.columns if table.column(column)]
        self._list_defaults(table, [column for column in columns if column.default is not None or column.default_now])
        for column in columns:
            if column.generated:
                self._leave("generated column", f"{table.name}.{table.column(column)}: {column.generated}")
            if column.on_update_now and not self._standby.keeps_on_update:
                self._leave("ON UPDATE CURRENT_TIMESTAMP column", f"{table.name}.{table.column(column)}")

    def _list_defaults(self, table: ReplicatedTable, columns: list[Column]) -> None:
        if names := list(filter(None, map(table.column, columns))):
            try:
                for name in self._standby.lacking_defaults(table.name, names):
                    self._leave("default", f"{table.name}.{name}")
            except Missing:
                self._leave("table", f"{table.name}: it is no longer in the target")

    def _leave(self, kind: str, what: str) -> None:
        self.left.setdefault(kind, []).append(what)
