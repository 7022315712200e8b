"""Debezium's JSON, with its schema or without. The key's columns are in the Kafka key."""

from typing import Any

import msgspec

from tailrace.events import Op
from tailrace.table import TableName
from tailrace_capture.feeds.formats.connect import RowSchema, row_schema
from tailrace_capture.feeds.said import (
    DDL,
    TRUNCATE,
    UNCHANGED,
    Image,
    Malformed,
    Position,
    Said,
    decode,
    decoder,
    log_position,
    microseconds,
)

_OPS = {"c": int(Op.INSERT), "r": int(Op.INSERT), "u": int(Op.UPDATE), "d": int(Op.DELETE), "t": TRUNCATE}
_UNAVAILABLE = ("__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==")  # as text, and as bytes
_NO_SCHEMA = msgspec.Raw(b"null")


class _Source(msgspec.Struct, gc=False):
    connector: str = "mysql"
    db: str | None = None
    schema: str | None = None
    table: str | None = None
    ts_ms: int | None = None
    snapshot: str | bool | None = None
    file: str | None = None
    pos: int | None = None
    row: int | None = None
    lsn: int | None = None
    scn: str | int | None = None
    commit_scn: str | int | None = None


class _Payload(msgspec.Struct, gc=False):
    op: str | None = None
    source: _Source | None = None
    before: Image | None = None
    after: Image | None = None
    ddl: str | None = None
    database: str | None = msgspec.field(default=None, name="databaseName")
    status: str | None = None  # of a transaction's boundary
    ts_ms: int | None = None  # all that a heartbeat has


class _Message(_Payload, gc=False):
    schema: msgspec.Raw = _NO_SCHEMA
    payload: _Payload | msgspec.UnsetType | None = msgspec.UNSET


_DECODER, _KEYS = decoder(_Message | None), decoder(Any)


class Debezium:
    def read(self, value: bytes, key: bytes | None) -> list[Said]:
        message: _Message | None = decode(_DECODER, value)
        if message is None or (payload := message if message.payload is msgspec.UNSET else message.payload) is None:
            return []  # a tombstone, as some converters spell it
        source = payload.source
        if source is None or (payload.op is None and payload.ddl is None):
            if payload.op is None and payload.after is None and (payload.status or payload.ts_ms):
                return []
            raise Malformed("it has no `op` and `source`")
        name, time = TableName(source.schema or source.db or "", source.table or ""), microseconds(source.ts_ms, 1000)
        if payload.ddl is not None:
            mysql = source.connector in ("mysql", "mariadb") and not _is_snapshot(source)  # that begins with DROP TABLE
            database = TableName(payload.database or "", "")
            return [Said(database, DDL, position=_position(source), time=time, sql=payload.ddl)] if mysql else []
        if payload.op == "m":
            return []
        if (op := _OPS.get(payload.op or "")) is None or not all(name):
            raise Malformed("its op is none of c, r, u, d and t, or it names no table", name if all(name) else None)
        schema, columns = row_schema(bytes(message.schema)), _key_columns(key)
        unavailable = value.find(b"__debezium_unavailable") >= 0 or value.find(_UNAVAILABLE[1].encode()) >= 0
        before, after = (_plain(image, schema, name, unavailable) for image in (payload.before, payload.after))
        if before and columns and source.connector == "postgresql":  # it fills in what its log lacks
            before = {column: value for column, value in before.items() if column in columns}
        position = () if payload.op == "r" or _is_snapshot(source) else _position(source)
        types = schema.types if schema else None
        return [Said(name, op, before, after, position, False, time, columns, types, batch=source.pos)]


def _plain(image: Image | None, schema: RowSchema | None, name: TableName, unavailable: bool) -> Image | None:
    if image and unavailable:
        image = {column: UNCHANGED if value in _UNAVAILABLE else value for column, value in image.items()}
    return schema.plain(image, name) if schema and image else image


def _is_snapshot(source: _Source) -> bool:
    return source.snapshot not in (None, False, "false")


def _position(source: _Source) -> Position:
    if source.file and source.pos is not None:
        return log_position(source.file, source.pos, source.row or 0)
    numbers = [str(each) for each in (source.commit_scn, source.scn, source.lsn) if each is not None]
    return tuple(map(int, numbers)) if all(each.isdecimal() and len(each) < 40 for each in numbers) else ()


def _key_columns(key: bytes | None) -> list[str] | None:
    try:
        found = decode(_KEYS, key) if key else None
    except Malformed:
        return None
    if type(found) is dict and found.keys() == {"schema", "payload"}:
        found = found["payload"]
    return [column for column in found if column != "__dbz__physicalTableIdentifier"] if type(found) is dict else None
