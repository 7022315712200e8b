"""A source's table as a Primary Key table of one version of StarRocks."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec

from tailrace.model.table import BINARY, TEXTUAL
from tailrace_writers.api import Column, Convert, Kind, Refused, RefusedRow, Table, TableName, Type, as_json, from_json
from tailrace_writers.api.spelling import refusing_floats
from tailrace_writers.targets.starrocks.names import column_name, literal, qualified, quoted
from tailrace_writers.targets.starrocks.options import LayoutOptions, Partition, Spread

SURROGATE = "_tailrace_key"
MICROSECONDS_SINCE = (3, 3, 5)
_VARCHAR_BYTES = 1 << 20
_KEY_BYTES = 128
_INTEGERS = {1: "TINYINT", 2: "SMALLINT", 4: "INT", 8: "BIGINT", 16: "LARGEINT"}
_KEY_COSTS = {"BOOLEAN": 1, "DATE": 4, "DATETIME": 8, **{name: size for size, name in _INTEGERS.items()}}
_FIXED = {
    **{kind: kind.upper() for kind in (Kind.BOOLEAN, Kind.FLOAT, Kind.DOUBLE, Kind.DATE)},
    Kind.YEAR: "SMALLINT",
    Kind.TIME: "VARCHAR(17)",
}
_PARSERS: dict[Kind, Convert] = {
    **dict.fromkeys((Kind.INTEGER, Kind.BIT, Kind.YEAR), int),
    **dict.fromkeys((Kind.FLOAT, Kind.DOUBLE), float),
    Kind.BOOLEAN: lambda text: text == "1",
    Kind.TIMESTAMP: lambda text: datetime.fromisoformat(f"{text}Z"),
}


class Model:
    def __init__(self, table: Table, version: tuple[int, ...]) -> None:
        self.table = table
        self.names = {column.id: column_name(column.name) for column in table.columns}
        self.types = {column.id: _type(column.type, version) for column in table.columns}
        self.surrogate = sum(_key_cost(self.types[id]) for id in table.key) > _KEY_BYTES

    def obstacle(self) -> Refused | None:
        name, count = Counter(name.lower() for name in self.names.values()).most_common(1)[0]
        cause = f"{count} columns of {self.table.name} would be named {name}"
        return Refused("target", cause, "rename one, by a `rename_columns` rule") if count > 1 else None

    def create(self, name: TableName, shared: Spread, own: LayoutOptions) -> str:
        part = self._partition_column(own.partition) if own.partition else None
        key = [id for id in self.table.key if not self.surrogate or id == part]
        columns = [f"{quoted(SURROGATE)} VARCHAR(64) NOT NULL"] * self.surrogate
        columns += [f"{quoted(self.names[id])} {self.types[id]} NOT NULL" for id in key]
        columns += [self.value_column(id) for id in self.names if id not in key]
        primary = ", ".join(map(quoted, [SURROGATE] * self.surrogate + [self.names[id] for id in key]))
        sql = f"CREATE TABLE {qualified(name)} ({', '.join(columns)}) PRIMARY KEY ({primary})"
        if own.partition and part is not None:
            by, column = own.partition.by, quoted(self.names[part])
            sql += f" PARTITION BY ({column})" if by == "value" else f" PARTITION BY date_trunc('{by}', {column})"
        sql += f" DISTRIBUTED BY HASH ({primary})"
        if buckets := own.buckets or shared.buckets:
            sql += f" BUCKETS {buckets}"
        replicas = own.replicas or shared.replicas
        properties = shared.properties | own.properties | ({"replication_num": replicas} if replicas else {})
        pairs = (f"{literal(key)} = {literal(constant(value))}" for key, value in properties.items())
        return f"{sql} PROPERTIES ({', '.join(pairs)})" if properties else sql

    def _partition_column(self, partition: Partition) -> int:
        """Return the partition column. It must be in the key, or a row that changed it would be in two partitions."""
        column = self.table.find(partition.column)
        if column is None or column.id not in self.table.key:
            cause = f"{self.table.name} is to be partitioned by {partition.column}, which is not in its key"
            raise Refused("pipeline file", cause, "choose a column of the key, or add this one by a `key` rule")
        return column.id

    def value_column(self, id: int) -> str:
        """Return the SQL of a column outside the key. It allows NULL, since a delete has only the key."""
        return f"{quoted(self.names[id])} {self.types[id]} NULL"

    def convert(self, column: Column) -> Convert | None:
        """Return the column's conversion. It is the same for every server version, so a table outlives an upgrade."""
        if column.type.kind in (Kind.DATETIME, Kind.TIMESTAMP):
            return lambda moment: moment.replace(tzinfo=None).isoformat(" ")
        if column.type.kind in (Kind.FLOAT, Kind.DOUBLE) and column.type.native:
            return refusing_floats(column)
        convert = as_json(column)
        if self.types[column.id] != f"VARCHAR({_VARCHAR_BYTES})":
            return convert

        def bounded(value: Any) -> str:
            text: str = convert(value) if convert else value
            if len(text) > _VARCHAR_BYTES // 4 and len(text.encode()) > _VARCHAR_BYTES:
                cause = f"a value of {column.name} is longer than StarRocks's {_VARCHAR_BYTES:,} bytes"
                raise RefusedRow("target", cause, "shorten it in the source, or leave the column out")
            return text

        return bounded

    def spelled(self, column: Column, value: Any) -> Any:
        convert = self.convert(column)
        return convert(value) if convert and value is not None else value

    def parsed(self, row: Sequence[str | None]) -> tuple[Any, ...]:
        """Parse a row from the server's text."""
        return tuple(
            parse(text) if text is not None and (parse := _PARSERS.get(column.type.kind)) else from_json(column, text)
            for column, text in zip(self.table.columns, row, strict=True)
        )


def surrogate_of(key: Sequence[Any]) -> str:
    return sha256(msgspec.json.encode(key)).hexdigest()[:40]


def constant(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _type(type: Type, version: tuple[int, ...]) -> str:
    if type.kind in (Kind.INTEGER, Kind.BIT):
        bits = type.size + 1 if type.kind is Kind.BIT else 8 * type.size + type.unsigned
        return next(name for size, name in _INTEGERS.items() if 8 * size >= bits)
    if type.kind in (Kind.DATETIME, Kind.TIMESTAMP):
        return "VARCHAR(26)" if type.scale and version < MICROSECONDS_SINCE else "DATETIME"
    if type.kind is Kind.DECIMAL:
        return f"DECIMAL({type.size},{type.scale})" if type.size <= 38 else f"VARCHAR({type.size + 3})"
    return _FIXED.get(type.kind) or f"VARCHAR({max(1, min(_text_bytes(type), _VARCHAR_BYTES))})"


def _text_bytes(type: Type) -> int:
    if type.kind in (Kind.ENUM, Kind.SET):
        lengths = [len(label.encode()) + 1 for label in type.labels]
        return (sum if type.kind is Kind.SET else max)([0, *lengths])
    if type.kind in TEXTUAL and type.kind is not Kind.TEXT:
        return type.size * (1 if type.charset == "ascii" else 4)
    if type.kind in BINARY - {Kind.GEOMETRY, Kind.VECTOR} and type.size:
        return (type.size + 2) // 3 * 4  # as base64
    return _VARCHAR_BYTES


def _key_cost(type: str) -> int:
    """Return the most bytes that the type takes in a key, where text has a terminator.

    A type that no key can have exceeds the limit.
    """
    if type.startswith("VARCHAR"):
        return int(type[8:-1]) + 2
    return _KEY_COSTS.get(type, _KEY_BYTES + 1)
