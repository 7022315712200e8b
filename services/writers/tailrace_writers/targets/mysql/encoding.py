"""The statement templates that one version of a table needs, built once."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tailrace.model.table import BINARY, DATES, POSTGRESQL_ENGINE, TEXTUAL, UUID_TEXT, Column, Index, Kind
from tailrace_writers.kernel.fold import Layout
from tailrace_writers.kernel.mysql import Template
from tailrace_writers.sql.tables import key_index, parts_of
from tailrace_writers.targets.mysql.dialect import Dialect, pads
from tailrace_writers.targets.mysql.names import quoted
from tailrace_writers.targets.mysql.schema.types import promoted, same_charset

SLOT = "\0"  # where a value goes; no name can hold it


class Match(NamedTuple):
    """A condition that finds the rows with given values in some columns."""

    template: Template
    head: str
    tail: str
    max_rows: int


class Encoding:
    def __init__(self, layout: Layout, dialect: Dialect, native_json: frozenset[int] = frozenset()) -> None:
        """`native_json` are the columns that are JSON in the target, though the writer would have made them text."""
        self.native_json = native_json
        self.layout = layout
        self._dialect = dialect
        self.table = layout.table
        self.stored = promoted(self.table, dialect)
        self._as_text = {
            ours.id
            for ours, theirs in zip(self.stored.columns, self.table.columns, strict=True)
            if not same_charset(ours.type.charset, theirs.type.charset)
        }
        # An adopted table's collation may take two of PostgreSQL's keys for one, which must collide and not merge.
        self._loose = {
            column.id
            for column in self.stored.key_columns
            if self.table.engine == POSTGRESQL_ENGINE
            and column.type.kind in TEXTUAL
            and not self.table.column(column.id).type.native
            and self.table.column(column.id).type.subtype != UUID_TEXT
            if pads(column.type.collation) or not column.type.collation.endswith("_bin")
        }
        # TiDB's VALUES() reverses the bytes of a BIT that has eight.
        self.can_upsert = not (
            dialect.tidb and any(c.type.kind is Kind.BIT and c.type.size > 56 for c in self.stored.columns)
        )
        self._names = {column.id: quoted(column.name) for column in self.table.columns}
        self.column_list = ", ".join(self._names.values())
        self.values = self.template(list(self._names), "(" + ",".join(SLOT * len(self._names)) + ")", ",")

    @classmethod
    def of(cls, layout: Layout, dialect: Dialect, native_json: frozenset[int] = frozenset()) -> "Encoding":
        if (key := (dialect, native_json)) not in layout.encoders:
            layout.encoders[key] = cls(layout, dialect, native_json)
        encoding: Encoding = layout.encoders[key]
        return encoding

    def template(
        self, columns: Sequence[int], shape: str = SLOT, separator: str = ",", *, matching: bool = False
    ) -> Template:
        return Template(self.layout, columns, shape.split(SLOT), separator, as_text=self._as_text, matching=matching)

    @cached_property
    def by_key(self) -> Match:
        return self.match(self.table.key)

    def match(self, columns: Sequence[int]) -> Match:
        if loose := [id for id in columns if id in self._loose]:
            tests = [f"{self._names[id]}={SLOT}" for id in columns] + [_same(self._names[id], SLOT) for id in loose]
            return self._any_of([*columns, *loose], tests)
        if len(columns) == 1:  # MariaDB turns a list of 1,000 into a subquery, which a DELETE cannot use an index for
            return Match(self.template(columns), f"{self._names[columns[0]]} IN (", ")", 999)
        return self._any_of(columns, [f"{self._names[id]}={SLOT}" for id in columns])

    def match_index(self, index: Index) -> Match:
        """Return a match that compares as a unique index does, which may be by prefixes."""
        if not any(part.prefix for part in index.parts):
            return self.match(index.columns)
        tests = [_equal(self._names[id], SLOT, part.prefix) for id, part in parts_of(index)]
        return self._any_of(index.columns, tests)

    def _any_of(self, columns: Sequence[int], tests: list[str]) -> Match:
        """Return a match made of ORs. Each row found is tested against the whole list, so the list is kept short."""
        return Match(self.template(columns, f"({' AND '.join(tests)})", " OR "), "", "", 100)

    @cached_property
    def on_duplicate(self) -> str:
        """Return the clause that updates the row with the same key.

        A clash on another index makes it overflow on purpose.
        """
        key = key_index(self.table)
        assert key
        same = " AND ".join(
            _same(name, f"VALUES({name})") if id in self._loose else _equal(name, f"VALUES({name})", part.prefix)
            for id, part in parts_of(key)
            for name in [self._names[id]]
        )
        first = self.table.key_columns[0]
        value = self._names[first.id] + "+0" * (first.type.kind in (Kind.BIT, Kind.YEAR))
        guard = f"{self._names[first.id]}=IF(~0 + IF({same}, 0, 1), {value}, {value})"
        return f" ON DUPLICATE KEY UPDATE {guard}, " + ", ".join(
            f"{name}=VALUES({name})" for name in self._names.values()
        )

    @cached_property
    def fingerprint(self) -> str:
        """Return the SQL for a stored row's fingerprint. Only identical rows share one, whatever the collations."""
        return self._fingerprint(list(self._names.values()))

    @cached_property
    def fingerprints(self) -> Template:
        """Return the template for a batch's fingerprints. The server computes these too, so that both kinds agree."""
        return self.template(list(self._names), self._fingerprint([SLOT] * len(self._names)), matching=True)

    def _fingerprint(self, values: list[str]) -> str:
        columns = (self.table.column(c.id) if c.id in self.native_json else c for c in self.stored.columns)
        parts = (f"IFNULL({_exact(c, value, self._dialect)},'N')" for c, value in zip(columns, values, strict=True))
        return f"UNHEX(LEFT(SHA2(CONCAT_WS(',',{','.join(parts)}),256),32))"


def _equal(one: str, other: str, prefix: int) -> str:
    return f"LEFT({one},{prefix})=LEFT({other},{prefix})" if prefix else f"{one}={other}"


def _same(one: str, other: str) -> str:
    return "=".join(f"CAST(CONVERT({value} USING utf8mb4) AS BINARY)" for value in (one, other))


def _exact(column: Column, value: str, dialect: Dialect) -> str:
    """Return SQL for a short text that is the same for a stored value and for its literal."""
    type = column.type
    if type.kind in TEXTUAL:
        return f"SHA2(CONVERT({value} USING `{type.charset}`),256)"
    if type.kind in BINARY:
        return f"SHA2(CAST({value} AS BINARY),256)"
    if type.kind in DATES:
        return f"CONCAT(CAST({value} AS DATETIME(6)))"
    match type.kind:
        case Kind.JSON:
            return f"SHA2(CAST(CAST({value} AS JSON) AS CHAR),256)"
        case Kind.TIME:
            return f"CONCAT(CAST({value} AS TIME(6)))"
        case Kind.DECIMAL:
            return f"CONCAT(CAST({value} AS DECIMAL({type.size},{type.scale})))"
        case Kind.FLOAT | Kind.DOUBLE if dialect.tidb:  # it stores a zero without its sign
            return f"CONCAT({value}*1e0+0e0)"
        case Kind.FLOAT | Kind.DOUBLE:
            return f"CONCAT({value}*1e0)"
    return f"CONCAT({value}+0)"
