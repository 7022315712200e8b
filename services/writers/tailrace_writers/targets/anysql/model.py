"""A table in one dialect: its names, its columns, and the conversion of its values in both directions."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import sqlalchemy as sa

from tailrace.config.scopes import Scope, anywhere
from tailrace.findings import Severity
from tailrace.model.table import BINARY, TEXTUAL
from tailrace_writers.api import Column, Convert, Kind, Options, Refused, RefusedRow, Table, TableName, ZeroDates
from tailrace_writers.api.spelling import refusing_floats
from tailrace_writers.sql.tables import OURS, carried_indexes, key_index, shortened
from tailrace_writers.targets.anysql.types import mapped

DIGEST, NONCE = f"{OURS}_row", f"{OURS}_twin"  # these columns are the key of a table that has none


class AnySQLOptions(Options):
    schemas: bool | None = None  # by default, where a user can create them
    zero_dates: ZeroDates = "hold"
    empty_text: ZeroDates = "hold"  # for Oracle, which stores it as NULL

    scopes: ClassVar[dict[str, Scope]] = anywhere("schemas") | {
        "zero_dates": Scope(
            lambda use: not use.keeps_history, "a history keeps every date as it is", ("hold",), Severity.IDLE
        ),
        "empty_text": Scope(
            lambda use: use.scheme.startswith("oracle") and not use.keeps_history,
            "only a mirror in Oracle stores an empty value as NULL",
            ("hold",),
            Severity.IDLE,
        ),
    }


class Naming:
    def __init__(self, dialect: sa.Dialect, options: AnySQLOptions) -> None:
        self._most = dialect.max_identifier_length
        self._schemas = dialect.name in ("postgresql", "mssql") if options.schemas is None else options.schemas

    def fitted(self, name: str) -> str:
        return shortened(name, self._most)

    def place(self, name: TableName) -> tuple[str | None, str]:
        """Return the table's schema and name in the target."""
        if self._schemas:
            return sa.quoted_name(self.fitted(name.schema), True), self.fitted(name.table)
        ours = name.table.startswith(OURS)
        return None, self.fitted(f"{name.table}__{name.schema}" if ours else f"{name.schema}__{name.table}")


class Model:
    def __init__(self, name: TableName, table: Table, dialect: sa.Dialect, options: AnySQLOptions) -> None:
        self.table = table
        self.types = {column.id: mapped(column.type, dialect.name) for column in table.columns}
        self._dialect = dialect.name
        self._options = options
        naming = Naming(dialect, options)
        self.columns = {
            c.id: sa.Column(naming.fitted(c.name), self.types[c.id].sql, key=f"c{c.id}", autoincrement=False)
            for c in table.columns
        }
        surrogate: list[sa.Column[Any]] = [
            sa.Column(DIGEST, sa.String(32), key="digest"),
            sa.Column(NONCE, sa.BigInteger(), key="nonce", autoincrement=False),
        ]
        self.key = [self.columns[id] for id in table.key] or surrogate
        columns = [*self.columns.values(), *([] if table.key else surrogate)]
        schema, own = naming.place(name)
        self.sql = sa.Table(own, sa.MetaData(), *columns, sa.PrimaryKeyConstraint(*self.key), schema=schema)

    def obstacle(self) -> Refused | None:
        if large := next((column for column in self.table.key_columns if self.types[column.id].large), None):
            cause = f"{self.table.name}.{large.name} is too long for a key in this target"
            return Refused("target", cause, "name a shorter key in a `key` rule, or leave the table out")
        return None

    def indexes(self) -> set[tuple[int, ...]]:
        """Return each index as its columns' ids. None is unique, as unique values move between rows."""
        plain = (
            i for i in carried_indexes(self.table) if i != key_index(self.table) and (i.unique or i.kind == "plain")
        )
        short = (i for i in plain if not any(part.prefix or self.types[part.column or 0].large for part in i.parts))
        return {index.columns for index in short} - {self.table.key}

    def convert(self, column: Column) -> Convert | None:
        if self._dialect == "oracle" and column.type.kind in TEXTUAL | BINARY and self._options.empty_text == "hold":
            remedy = "set this target's option empty_text: null"
            return _refusing(lambda value: not value, f"{column.name} is empty, which Oracle stores as NULL", remedy)
        if self._dialect == "mssql" and column.id in self.table.key and column.type.kind in TEXTUAL | BINARY:
            cause = f"{column.name} ends in padding, which SQL Server ignores in a key"
            # Padding cannot confuse two values of one width.
            width = column.type.size if column.type.kind is Kind.BINARY else None
            remedy = "correct it, or name another `key`"
            return _refusing(lambda value: value[-1:] in (" ", b"\0") and len(value) != width, cause, remedy)
        if column.type.kind in (Kind.FLOAT, Kind.DOUBLE) and self._dialect not in ("postgresql", "oracle"):
            return refusing_floats(column, infinities=self._dialect != "sqlite") if column.type.native else None
        return self.types[column.id].to

    def named(self, rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
        keys = [column.key for column in self.columns.values()]
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def to_target(self, column: Column, value: Any) -> Any:
        return convert(value) if value is not None and (convert := self.convert(column)) else value

    def from_target(self, row: Sequence[Any]) -> tuple[Any, ...]:
        pairs = zip(self.types.values(), row, strict=True)
        return tuple(type.back(value) if type.back and value is not None else value for type, value in pairs)


def _refusing(is_wrong: Convert, cause: str, remedy: str) -> Convert:
    def convert(value: Any) -> Any:
        if is_wrong(value):
            raise RefusedRow("target", cause, remedy)
        return value

    return convert
