"""Counts the events of the source transactions in one commit, for Debezium's transaction metadata."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tailrace_writers.api import Event, Op, Table, TableName
from tailrace_writers.targets.kafka.converter import Encode
from tailrace_writers.targets.kafka.sources import transaction_id
from tailrace_writers.targets.kafka.values.fields import member, struct_of

BLOCK = struct_of(
    "event.block", member("id", "string"), member("total_order", "int64"), member("data_collection_order", "int64")
)
_COLLECTION = struct_of("event.collection", member("data_collection", "string"), member("event_count", "int64"))
KEY = struct_of("io.debezium.connector.common.TransactionMetadataKey", member("id", "string"))
VALUE = struct_of(
    "io.debezium.connector.common.TransactionMetadataValue",
    member("status", "string"),
    member("id", "string"),
    member("event_count", "int64", optional=True),
    member("data_collections", {"type": "array", "items": _COLLECTION | {"optional": True}}, optional=True),
    member("ts_ms", "int64"),
)


class Step(NamedTuple):
    """An envelope that waits for its `total_order`, since events come table by table."""

    seq: int
    encoder: int
    payload: dict[str, Any]


@dataclass
class _Transaction:
    milliseconds: int
    seqs: "array[int]" = field(default_factory=lambda: array("q"))
    tables: Counter[TableName] = field(default_factory=Counter)

    @cached_property
    def in_order(self) -> "array[int]":
        return array("q", sorted(self.seqs))


class Transactions:
    def __init__(self) -> None:
        self._by_id: dict[str, _Transaction] = {}
        self._encoders: list[Encode] = []

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def count(self, event: Event, name: TableName, table: Table) -> str | None:
        """Count the event, and return its transaction's id. A row that was read from the table has none."""
        if event.op is Op.COPY or not event.origin.commit_time:
            return None
        id = transaction_id(table, event.origin)
        if (transaction := self._by_id.get(id)) is None:
            transaction = self._by_id[id] = _Transaction(event.origin.commit_time // 1000)
        transaction.seqs.append(event.seq)
        transaction.tables[name] += 1
        return id

    def step(self, id: str, event: Event, name: TableName, encode: Encode, envelope: dict[str, Any]) -> Step:
        transaction = self._by_id[id]
        if encode not in self._encoders[-1:]:
            self._encoders.append(encode)
        envelope["transaction"] = {"id": id, "total_order": 0, "data_collection_order": transaction.tables[name]}
        return Step(event.seq, len(self._encoders) - 1, envelope)

    def value_of(self, step: Step) -> bytes:
        block = step.payload["transaction"]
        block["total_order"] = bisect_right(self._by_id[block["id"]].in_order, step.seq)
        return self._encoders[step.encoder](step.payload)

    def boundaries(self) -> Iterator[dict[str, Any]]:
        """Yield the payloads for the transaction topic, in the source's order."""
        for id, each in sorted(self._by_id.items(), key=lambda item: item[1].seqs[0]):
            begin = {"status": "BEGIN", "id": id, "event_count": None, "data_collections": None}
            yield begin | {"ts_ms": each.milliseconds}
            tables = [{"data_collection": str(name), "event_count": count} for name, count in each.tables.items()]
            counts = {"status": "END", "event_count": len(each.seqs), "data_collections": tables}
            yield begin | counts | {"ts_ms": each.milliseconds}

    def clear(self) -> None:
        self._by_id.clear()
        self._encoders.clear()
