"""Maxwell's JSON: one whole row a message, in which an absent column is NULL."""

import msgspec

from tailrace.events import Op
from tailrace.table import TableName
from tailrace_capture.feeds.said import (
    DDL,
    Image,
    Malformed,
    Position,
    Said,
    decode,
    decoder,
    log_position,
    microseconds,
)

_OPS = {"insert": Op.INSERT, "bootstrap-insert": Op.INSERT, "update": Op.UPDATE, "delete": Op.DELETE}
_LAST = 1 << 62  # the offset of the row that ends a transaction


class _Message(msgspec.Struct, gc=False):
    database: str
    type: str
    ts: int
    table: str = ""
    xid: int | None = None
    xoffset: int | None = None
    commit: bool = False
    position: str | None = None
    sql: str | None = None
    primary_key_columns: list[str] | None = None
    data: Image | None = None
    old: Image | None = None


_DECODER = decoder(_Message)


class Maxwell:
    def read(self, value: bytes, key: bytes | None) -> list[Said]:
        message: _Message = decode(_DECODER, value)
        name = TableName(message.database, message.table)
        if message.type.startswith(("table-", "database-")):
            return [
                Said(name, DDL, time=microseconds(message.ts, 1000), sql=message.sql or "")
            ]  # its ts is in milliseconds
        if message.type in ("bootstrap-start", "bootstrap-complete"):
            return []
        if (op := _OPS.get(message.type)) is None or message.data is None or not message.table:
            raise Malformed(
                "it is neither DDL nor a row that is inserted, updated or deleted", name if all(name) else None
            )
        before = None if op is Op.INSERT else message.data | (message.old or {})
        after, position = None if op is Op.DELETE else message.data, _position(message)
        columns = message.primary_key_columns or _key_columns(key)
        return [Said(name, int(op), before, after, position, True, microseconds(message.ts, 10**6), columns)]


def _position(message: _Message) -> Position:
    offset = _LAST if message.commit else message.xoffset
    if offset is None or message.xid is None:
        return ()
    file, _, place = (message.position or "").rpartition(":")
    exact = place.isdecimal() and len(place) < 20 and log_position(file, int(place), offset)
    return exact or (message.ts, message.xid, offset)


def _key_columns(key: bytes | None) -> list[str] | None:
    """Its Kafka key has them as `pk.NAME`."""
    try:
        return [
            name[3:] for name in msgspec.json.decode(key or b"{}", type=dict[str, msgspec.Raw]) if name[:3] == "pk."
        ]
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
