"""Decodes the events of one version of a table into the rows that Debezium has, and gives their schemas."""

from collections.abc import Sequence
from typing import Any

from tailrace.model.table import DATES, POSTGRESQL_ENGINE
from tailrace_writers.api import (
    UNCHANGED,
    Column,
    Convert,
    Event,
    Events,
    Op,
    RawText,
    Refused,
    RefusedRow,
    Table,
    irregular_for,
)
from tailrace_writers.api.writer import whole_rows_remedy
from tailrace_writers.targets.kafka.options import DebeziumOptions
from tailrace_writers.targets.kafka.values import fields, postgresql_fields
from tailrace_writers.targets.kafka.values.defaults import default_of
from tailrace_writers.targets.kafka.values.fields import Schema, member
from tailrace_writers.targets.kafka.values.stand_ins import unchanged_value, unknown_value


class RowFormat:
    def __init__(self, table: Table, options: DebeziumOptions) -> None:
        self.table = table
        self.postgresql = table.engine == POSTGRESQL_ENGINE
        self._options = options
        field_of = postgresql_fields.field_of if self.postgresql else fields.field_of
        self._fields = {column.id: field_of(column, options) for column in table.columns}
        members = [(column, self.member(column)) for column in table.columns]
        # A row of which nothing is known.
        self.blank = {c.name: None if each["optional"] else unknown_value(c, each) for c, each in members}
        self._required = [(name, blank) for name, blank in self.blank.items() if blank is not None]

    def member(self, column: Column, *, defaults: bool = False) -> Schema:
        """Return the column's field. An optional one has no default, since Connect would read a NULL as that."""
        field = self._fields[column.id]
        optional = column.nullable or (self._options.zero_dates == "null" and column.type.kind in DATES)
        default = default_of(column, field) if defaults and not optional else None
        return member(column.name, field.schema | ({} if default is None else {"default": default}), optional=optional)

    def struct(self, name: str, columns: Sequence[Column], *, defaults: bool = False) -> Schema:
        return {"type": "struct", "fields": [self.member(c, defaults=defaults) for c in columns], "name": name}

    @property
    def key_form(self) -> list[tuple[object, ...]]:
        """Return what decides a row's key payload. A wider integer or another list of labels leaves that as it is."""
        schemas = ((column.name, self._fields[column.id].schema) for column in self.table.key_columns)
        return sorted(
            (name, each["type"].rstrip("123456"), each.get("name"), each.get("parameters", {}).get("scale"))
            for name, each in schemas
        )

    def read(self, events: Events) -> list[Event]:
        return events.read(named=True, avro=True, nan=self.postgresql, convert=self._convert, irregular=self._irregular)

    def _convert(self, column: Column) -> Convert | None:
        return self._fields[column.id].convert

    def _irregular(self, column: Column, value: RawText | str) -> Any:
        if not (far := self._fields[column.id].far):
            return irregular_for(self._options.zero_dates)(column, value)
        try:
            return far(value)
        except RefusedRow:
            if self._options.zero_dates == "hold":
                raise
            return None

    def fill(self, event: Event) -> None:
        """Put Debezium's stand-ins in place of the values that the log lacks."""
        for name, blank in self._required if event.before and (event.unknown or event.op is Op.DELETE) else ():
            if event.before[name] is None:
                event.before[name] = blank
        if self.postgresql and event.after and UNCHANGED in event.after.values():
            for column in self.table.columns:
                if event.after[column.name] is UNCHANGED:
                    event.after[column.name] = self._placeholder(column)

    def _placeholder(self, column: Column) -> Any:
        if (value := unchanged_value(column, self._fields[column.id].schema)) is None:
            cause = f"an update leaves out {column.name}, and Debezium's format has no placeholder for its type"
            raise Refused("target", cause, whole_rows_remedy(self.table))
        return value
