"""The statement templates that one version of a table needs, built once. Rows arrive as one array per column."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tailrace.model.table import Column
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.kernel.postgresql import Encoder
from tailrace_writers.sql.tables import filter_column
from tailrace_writers.targets.postgresql.extensions import Casts
from tailrace_writers.targets.postgresql.names import named
from tailrace_writers.targets.postgresql.options import Options
from tailrace_writers.targets.postgresql.schema.indexes import Part, btrees
from tailrace_writers.targets.postgresql.types import array_type, from_array, is_printed, type_sql


class Match(NamedTuple):
    """Joins the table, as `t`, to given values of some columns."""

    encoder: Encoder
    source: str
    condition: str


class Encoding:
    def __init__(self, layout: Layout, options: Options, casts: Casts = ()) -> None:
        self.layout, self.options, self._casts = layout, options, dict(casts)
        self.table = layout.table
        self.column_list = ", ".join(map(named, self.table.columns))
        self.values = self.encoder(self.table.columns)
        self.unique = [btree for btree in btrees(self.table) if btree.unique]

    @classmethod
    def of(cls, layout: Layout, options: Options, casts: Casts = ()) -> "Encoding":
        if (options, casts) not in layout.encoders:
            layout.encoders[options, casts] = cls(layout, options, casts)
        encoding: Encoding = layout.encoders[options, casts]
        return encoding

    def encoder(self, columns: Sequence[Column], *, matching: bool = False) -> Encoder:
        ids = [column.id for column in columns]
        return Encoder(self.layout, ids, zero_dates=self.options.zero_dates, nul=self.options.nul, matching=matching)

    @cached_property
    def by_key(self) -> Match:
        return self.match(self.unique[0].parts)

    def match(self, parts: Sequence[Part]) -> Match:
        columns = [part.column for part in parts]
        return Match(self.encoder(columns, matching=True), f"(SELECT {self._unnested(columns)}) s", equal_in(parts))

    @cached_property
    def insert(self) -> str:
        """Return the part of an INSERT that follows the table's name."""
        return f"({self.column_list}) OVERRIDING SYSTEM VALUE SELECT {self._unnested(self.table.columns)}"

    @cached_property
    def add(self) -> str:
        return f"{self._on_conflict} DO NOTHING"

    @cached_property
    def upsert(self) -> str:
        return f"{self._on_conflict} DO UPDATE SET {self._assignments('EXCLUDED')}" if self._others else self.add

    @cached_property
    def update(self) -> str:
        rows = f"(SELECT {self._unnested(self.table.columns)}) s"
        return f"SET {self._assignments('s')} FROM {rows} WHERE {self.by_key.condition}"

    @property
    def _on_conflict(self) -> str:
        return f"{self.insert} ON CONFLICT ({', '.join(map(named, self.table.key_columns))})"

    @property
    def _others(self) -> list[Column]:
        return [column for column in self.table.columns if column.id not in self.table.key]

    def _assignments(self, source: str) -> str:
        return ", ".join(f"{name} = {source}.{name}" for name in map(named, self._others or self.table.key_columns))

    def remove_copies(self, name: str) -> str:
        """Return SQL that deletes a given number of copies of each row, in one scan. The counts are the last array.

        Rows are compared as text, which tells 1.0 from 1.00 in JSON and 0 from -0, and lets NULL equal NULL.
        """
        columns = self.table.columns
        prefilter = "TRUE"
        if (column := filter_column(self.table)) and not is_printed(column.type):
            array = f"${self.table.positions[column.id] + 1}::{array_type(column.type)}"
            prefilter = f"t.{named(column)} = ANY({array}) OR t.{named(column)} IS NULL"

        def image(alias: str) -> str:
            values = (f"{alias}.{named(column)}::{type_sql(column.type)}" for column in columns)
            return f'ROW({", ".join(values)})::text COLLATE "C"'

        return (
            f"WITH unwanted AS MATERIALIZED (SELECT {image('s')} AS image, sum(s._tailrace_count) AS copies FROM"
            f" (SELECT {self._unnested(columns)}, unnest(${len(columns) + 1}::bigint[]) AS _tailrace_count) s"
            " GROUP BY 1), found AS MATERIALIZED (SELECT t.tableoid AS part, t.ctid AS place, u.copies,"
            f" row_number() OVER (PARTITION BY u.image) AS copy FROM {name} t JOIN unwanted u ON u.image = {image('t')}"
            f" WHERE {prefilter})"
            f" DELETE FROM {name} t WHERE t.ctid = ANY(ARRAY(SELECT place FROM found WHERE copy <= copies))"
            " AND (t.tableoid, t.ctid) IN (SELECT part, place FROM found WHERE copy <= copies)"
        )

    def _unnested(self, columns: Sequence[Column]) -> str:
        def values(number: int, column: Column) -> str:
            cast = f"::{self._casts[column.id]}" if column.id in self._casts else ""
            return from_array(f"unnest(${number}::{array_type(column.type)})", column.type) + cast

        return ", ".join(f"{values(number, column)} AS {named(column)}" for number, column in enumerate(columns, 1))


def equal_in(parts: Sequence[Part]) -> str:
    """Return the condition that `t` and `s` agree in these parts, in a form that their index can serve."""
    tests = []
    for part in parts:
        ours, theirs = f"t.{named(part.column)}", f"s.{named(part.column)}"
        tests.append(f"{ours} = {theirs}")
        if part.shortened:
            tests.append(f"{part.of(ours)} = {part.of(theirs)}")
    return " AND ".join(tests)
