"""Describes a change to a table as Debezium's schema-change topic does."""

import time
from typing import Any

from tailrace.wire.marks import NoticeKind
from tailrace_writers.api import Column, Kind, Notice, Table, TableName
from tailrace_writers.targets.kafka.sources import source_of
from tailrace_writers.targets.kafka.values.fields import Schema, member, struct_of

_INTEGERS = {1: "TINYINT", 2: "SMALLINT", 3: "MEDIUMINT", 4: "INT", 8: "BIGINT"}
_LENGTHS = {255: "TINY", 2**24 - 1: "MEDIUM", 2**32 - 1: "LONG"}
_JDBC_TYPES = {  # the constants of java.sql.Types
    "TINYINT": 5, "SMALLINT": 5, "MEDIUMINT": 4, "INT": 4, "BIGINT": -5, "BOOLEAN": 16, "DECIMAL": 3, "NUMBER": 2,
    "FLOAT": 6, "DOUBLE": 8, "BIT": -7, "YEAR": 4, "DATE": 91, "TIME": 92, "DATETIME": 93, "TIMESTAMP": 2014,
    "CHAR": 1, "VARCHAR": 12, "TEXT": 12, "BINARY": -2, "VARBINARY": -3, "BLOB": 2004, "ENUM": 1, "SET": 1,
}  # fmt: skip
_OTHER = 1111
_SIZED = (Kind.DECIMAL, Kind.BIT, Kind.CHAR, Kind.VARCHAR, Kind.BINARY, Kind.VARBINARY, Kind.FLOAT, Kind.DOUBLE)
_TEXTS = {"type": "array", "items": {"type": "string", "optional": False}}


def _optional(name: str, schema: Schema | str = "string") -> Schema:
    return member(name, schema, optional=True)


def _list_of(name: str, *members: Schema) -> Schema:
    return {"type": "array", "items": struct_of(f"io.debezium.connector.schema.{name}", *members)}


_COLUMNS = _list_of(
    "Column",
    member("name", "string"),
    member("jdbcType", "int32"),
    _optional("nativeType", "int32"),
    member("typeName", "string"),
    _optional("typeExpression"),
    _optional("charsetName"),
    _optional("length", "int32"),
    _optional("scale", "int32"),
    member("position", "int32"),
    *(_optional(name, "boolean") for name in ("optional", "autoIncremented", "generated")),
    _optional("comment"),
    _optional("defaultValueExpression"),
    _optional("enumValues", _TEXTS),
)
_TABLE = struct_of(
    "io.debezium.connector.schema.Table",
    _optional("defaultCharsetName"),
    _optional("primaryKeyColumnNames", _TEXTS),
    member("columns", _COLUMNS),
    _optional("comment"),
)
_CHANGES = _list_of("Change", member("type", "string"), member("id", "string"), _optional("table", _TABLE))


def schemas(source: Schema) -> tuple[Schema, Schema]:
    """Return the schemas of the key and the value, given that of the `source` block."""
    stem = source["name"].removesuffix("Source")
    value = struct_of(
        f"{stem}SchemaChangeValue",
        member("source", source),
        member("ts_ms", "int64"),
        *map(_optional, ("databaseName", "schemaName", "ddl")),
        member("tableChanges", _CHANGES),
    )
    return struct_of(f"{stem}SchemaChangeKey", member("databaseName", "string")), value


def payload_of(prefix: str, notice: Notice) -> dict[str, Any] | None:
    """Return the payload, or None for a notice that changes no definition. Notices do not carry the statement."""
    table, now = notice.table, time.time_ns() // 1000
    change: dict[str, Any] = {"type": "ALTER", "id": _id(table, notice.name), "table": _table(table)}
    match notice.kind:
        case NoticeKind.COPY_BEGUN if not notice.again:
            change["type"] = "CREATE"
        case NoticeKind.DROPPED:
            change |= {"type": "DROP", "table": None}
        case NoticeKind.RENAMED:
            change["id"] += f",{_id(table, notice.was_named)}"
        case _ if notice.was == table:
            return None
    origin = notice.origin if notice.origin.commit_time else notice.origin._replace(commit_time=now)
    source = source_of(prefix, notice.name, table).block(notice.seq, origin) | {"snapshot": "false"}
    names = {"databaseName": source["db"], "schemaName": source.get("schema")}
    return {"source": source, "ts_ms": now // 1000, **names, "ddl": None, "tableChanges": [change]}


def _id(table: Table, name: TableName) -> str:
    return ".".join(f'"{part}"' for part in (table.database, *name) if part)


def _table(table: Table) -> dict[str, Any]:
    return {
        "defaultCharsetName": table.charset or None,
        "primaryKeyColumnNames": [column.name for column in table.key_columns],
        "columns": [_column(column, position) for position, column in enumerate(table.columns, 1)],
        "comment": None,
    }


def _column(column: Column, position: int) -> dict[str, Any]:
    type = column.type
    base = _INTEGERS[type.size] if type.kind is Kind.INTEGER else type.kind.upper()
    length = _LENGTHS.get(type.size, "") if type.kind in (Kind.TEXT, Kind.BLOB) else ""
    name = type.native or f"{length}{base}{' UNSIGNED' * type.unsigned}"
    timed = type.kind in (Kind.DATETIME, Kind.TIMESTAMP, Kind.TIME)
    return {
        "name": column.name,
        "jdbcType": _JDBC_TYPES.get(base, _OTHER),
        "nativeType": None,
        "typeName": name,
        "typeExpression": name,
        "charsetName": type.charset or None,
        "length": (type.size if type.kind in _SIZED else type.scale if timed else type.width) or None,
        "scale": type.scale if type.kind is Kind.DECIMAL else None,
        "position": position,
        "optional": column.nullable,
        "autoIncremented": column.auto_increment,
        "generated": column.auto_increment or bool(column.generated),
        "comment": None,
        "defaultValueExpression": _default(column),
        "enumValues": [f"'{label}'" for label in type.labels] or None,
    }


def _default(column: Column) -> str | None:
    if column.default_now:
        return "1970-01-01 00:00:00"
    return f"{int(column.default, 16):b}" if column.default and column.type.kind is Kind.BIT else column.default
