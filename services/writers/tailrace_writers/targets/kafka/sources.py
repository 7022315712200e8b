"""The `source` block of an envelope, as each of Debezium's connectors has it."""

from typing import Any

from tailrace.model.table import POSTGRESQL_ENGINE
from tailrace.wire.envelope import Origin
from tailrace_writers.api import Table, TableName
from tailrace_writers.targets.kafka.values.fields import Schema, member, named

_SNAPSHOTS = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
_SHARED: dict[str, tuple[Schema | str, bool]] = {  # each field's type, and whether it is optional
    "version": ("string", False),
    "connector": ("string", False),
    "name": ("string", False),
    "ts_ms": ("int64", False),
    "snapshot": (named("string", "data.Enum", allowed=_SNAPSHOTS) | {"default": "false"}, True),
    "db": ("string", False),
    "sequence": ("string", True),
    "ts_us": ("int64", True),
    "ts_ns": ("int64", True),
}
_MYSQL = _SHARED | {
    "table": ("string", True),
    "server_id": ("int64", False),
    "gtid": ("string", True),
    "file": ("string", False),
    "pos": ("int64", False),
    "row": ("int32", False),
    "thread": ("int64", True),
    "query": ("string", True),
}
_POSTGRESQL: dict[str, tuple[Schema | str, bool]] = {
    **_SHARED,
    "schema": ("string", False),
    "table": ("string", False),
    "txId": ("int64", True),
    "lsn": ("int64", True),
    "xmin": ("int64", True),
    "origin": ("string", True),
    "origin_lsn": ("int64", True),
}


def times(micros: int) -> dict[str, Any]:
    return {"ts_ms": micros // 1000, "ts_us": micros, "ts_ns": micros * 1000}


class MySQLSource:
    def __init__(self, prefix: str, name: TableName) -> None:
        self.schema = _struct("mysql", _MYSQL)
        self._fixed = dict.fromkeys(_MYSQL) | {"version": "tailrace", "connector": "mysql", "name": prefix}
        self._fixed |= {"db": name.schema, "table": name.table, "server_id": 0, "row": 0}

    def block(self, seq: int, origin: Origin) -> dict[str, Any]:
        file, offset = origin.position
        block = self._fixed | times(origin.commit_time)
        block.update(sequence=str(seq), gtid=origin.transaction or None, file=file, pos=offset)
        return block


class PostgreSQLSource:
    def __init__(self, prefix: str, name: TableName, table: Table) -> None:
        self.schema = _struct("postgresql", _POSTGRESQL)
        self._fixed = dict.fromkeys(_POSTGRESQL) | {"version": "tailrace", "connector": "postgresql", "name": prefix}
        self._fixed |= {"db": table.database, "schema": name.schema, "table": name.table}

    def block(self, seq: int, origin: Origin) -> dict[str, Any]:
        """A transaction's events share its commit's LSN, so in `sequence` the seq tells them apart."""
        lsn, xid = origin.position.offset, int(origin.transaction) if origin.transaction.isdigit() else None
        block = self._fixed | times(origin.commit_time)
        block.update(sequence=f'["{lsn}","{seq}"]', txId=xid, lsn=lsn)
        return block


def transaction_id(table: Table, origin: Origin) -> str:
    if table.engine == POSTGRESQL_ENGINE:
        return f"{origin.transaction}:{origin.position.offset}"
    return origin.transaction or "file={},pos={}".format(*origin.position)


def source_of(prefix: str, name: TableName, table: Table) -> MySQLSource | PostgreSQLSource:
    return PostgreSQLSource(prefix, name, table) if table.engine == POSTGRESQL_ENGINE else MySQLSource(prefix, name)


def _struct(connector: str, members: dict[str, Any]) -> Schema:
    fields = [member(name, type, optional=optional) for name, (type, optional) in members.items()]
    return {"type": "struct", "fields": fields, "name": f"io.debezium.connector.{connector}.Source", "version": 1}
