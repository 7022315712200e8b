"""What a table must be for a message to fit it: by the rules, the feed, a description, or else its values."""

from dataclasses import replace
from typing import Any

from tailrace.rules import Rule
from tailrace.shaping.treatments import round_digits
from tailrace.table import Column, Index, IndexPart, Kind, Table, Type
from tailrace_capture.feeds import types
from tailrace_capture.feeds.said import Said
from tailrace_capture.feeds.state import FeedTable


class Deriving:
    """It notes in `fed` what it has inferred and been told. `sparse`: the feed leaves unchanged columns out."""

    def __init__(self, rule: Rule, fed: FeedTable, *, sparse: bool) -> None:
        self._rule, self._fed, self._sparse = rule, fed, sparse
        self._ruled = {name.lower(): spelled for name, spelled in (rule.types or {}).items()}

    def first(self, said: Said) -> Table:
        described, table = self._fed.described, types.empty_table(said.name)
        own_key = [column.name for column in described.key_columns] if described else []
        key = self._rule.key or said.key or own_key
        # A key change is carried out as a delete and an insert, which must not lose columns yet to be seen.
        kept = [c.name for c in described.columns if self._is_fed(c, said)] if described else []
        table = self.with_columns(table, said, [*kept, *_fields(said), *key, *(self._rule.types or ())], new=False)
        return self._with_indexes(types.keyed(table, key))

    def _is_fed(self, column: Column, said: Said) -> bool:
        """One that the target fills by itself stays the target's, until the feed names it."""
        fields = _fields(said)
        return not fields or column.name.lower() in map(str.lower, fields) or (self._sparse and not column.generated)

    def next(self, table: Table, said: Said) -> Table:
        """`said` may be empty, when only the rules are new."""
        key = self._rule.key or (said.key if not table.key else None) or []
        table = (
            types.keyed(self.with_columns(table, said, [*_fields(said), *key], new=True), key)
            if key
            else (self.with_columns(table, said, _fields(said), new=True))
        )
        for column in table.columns:
            if type := self._retyped(table, column, said):
                table = types.with_type(table, column, type)
                self._fed.inferred.discard(column.id)
        self._fed.declared |= said.types or {}
        return table

    def unknown(self, table: Table, said: Said) -> list[str]:
        """Columns that neither the table nor its rules have."""
        return [name for name in _fields(said) if not table.find(name) and name.lower() not in self._ruled]

    def with_columns(self, table: Table, said: Said, names: list[str], *, new: bool) -> Table:
        known = {column.name.lower() for column in table.columns}
        for name in names:
            if name.lower() not in known:
                known.add(name.lower())
                column, guessed = self._column(table, name, said)
                table = types.with_column(table, replace(column, nullable=True) if new else column)
                self._fed.inferred |= {table.last_column_id} if guessed else set()
        if not new:
            self._fed.declared |= said.types or {}
        return table

    def _column(self, table: Table, name: str, said: Said) -> tuple[Column, bool]:
        described = self._fed.described.find(name) if self._fed.described else None
        column = replace(described, generated="") if described else Column(0, name, types.TEXT)
        if spelled := self._ruled.get(name.lower()):
            return replace(column, type=types.ruled_type(table.name, name, spelled)), False
        declared = types.type_of(spelled) if (spelled := _find(said.types, name)) else None
        if declared and not (described and _says_less(declared, described.type)):
            return replace(column, type=declared, default=None), False
        if described:
            return column, False
        value = _find(said.after, name)
        type = types.inferred(_find(said.before, name) if value is None else value)
        if (type.kind is Kind.NUMBER or value is None) and (digits := round_digits(column, self._rule)) is not None:
            named = name.lower() in map(str.lower, self._rule.round or ())
            if named or type.kind is Kind.NUMBER:
                return replace(column, type=Type(Kind.DECIMAL, 65, digits)), False
        return replace(column, type=type), True

    def _retyped(self, table: Table, column: Column, said: Said) -> Type | None:
        if spelled := self._ruled.get(column.name.lower()):
            return types.ruled_type(table.name, column.name, spelled)
        was, now = _find(self._fed.declared, column.name), _find(said.types, column.name)
        return types.type_of(now) if was and now and types.type_of(was) != types.type_of(now) else None

    def _with_indexes(self, table: Table) -> Table:
        """Unique ones, so that writers know which values can move between rows."""
        described, indexes = self._fed.described, list(table.indexes)
        for index in described.indexes if described else ():
            columns = [table.find(described.column(id).name) for id in index.columns] if described else []
            ids = [column.id for column in columns if column]
            if len(ids) == len(columns) and sorted(ids) != sorted(table.key):
                indexes.append(
                    Index(index.name if index.kind == "unique" else "own_key", tuple(map(IndexPart, ids)), "unique")
                )
        return replace(table, indexes=tuple(indexes))


def _says_less(declared: Type, described: Type) -> bool:
    """Debezium's schemas have strings, bytes and numbers of no stated length."""
    unsized = declared.kind is Kind.NUMBER or declared.size == types.TEXT.size
    return unsized or (
        declared.kind is described.kind and declared.kind in (Kind.INTEGER, Kind.TIMESTAMP, Kind.DATETIME)
    )


def _fields(said: Said) -> list[str]:
    return [*{**(said.after or {}), **(said.before or {})}]


def _find(fields: Any, name: str) -> Any:
    if not fields:
        return None
    return fields[name] if name in fields else next((v for k, v in fields.items() if k.lower() == name.lower()), None)
