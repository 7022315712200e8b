"""Marks and their notices. schemas/mark.avsc says what each field means."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from io import BytesIO
from typing import Any

import fastavro
from fastavro.types import Schema

from tailrace.model.table import TableName
from tailrace.wire.avro import load_schema
from tailrace.wire.versioned_json import check_format

FORMAT = 1
LARGE = "large"  # as the `size` in the details of a copy's notice: indexes are best built after the rows
BASELINE = "_baseline"  # in place of a target: a copy that is made only to be kept in the topics


class NoticeKind(StrEnum):
    COPY_BEGUN = "copy_begun"
    COPY_DONE = "copy_done"
    ALTERED = "altered"
    RENAMED = "renamed"
    TRUNCATED = "truncated"
    DROPPED = "dropped"
    DESCRIBED = "described"  # for a target that began late and does not want its rows
    RELEASED = "released"  # no longer selected; its rows stay


@dataclass
class Span:
    topic: str
    partition: int
    first: int
    count: int


@dataclass
class Subject:
    table_id: int
    schema: str
    table: str
    version: int
    previous: int = 0

    @property
    def name(self) -> TableName:
        return TableName(self.schema, self.table)


@dataclass
class Notice:
    kind: NoticeKind
    subjects: list[Subject]
    seq: int = 0
    relatives: list[int] = field(default_factory=list)
    follows: bool = False
    copy: int = 0
    snapshot: bool = False
    targets: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"subjects": [vars(subject) for subject in self.subjects]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Notice":
        subjects = [Subject(**subject) for subject in record["subjects"]]
        return replace(cls(**record), kind=NoticeKind(record["kind"]), subjects=subjects)


@dataclass
class Mark:
    pipeline: str
    id: int
    previous: int
    number: int
    seq: int
    time: int
    events: int = 0
    commit_time: int = 0
    lag: int = 0
    log: str = ""
    offset: int = 0
    gtids: str = ""
    finished: bool = True
    abandons: bool = False
    awaited: bool = False
    stale: list[int] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"spans": list(map(vars, self.spans)), "notices": [n.to_record() for n in self.notices]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Mark":
        spans, notices = [Span(**span) for span in record["spans"]], list(map(Notice.from_record, record["notices"]))
        return replace(cls(**record), spans=spans, notices=notices)

    def encode(self) -> bytes:
        return bytes([FORMAT]) + write_record("mark", self.to_record())

    @classmethod
    def decode(cls, data: bytes) -> "Mark":
        check_format(data[0], FORMAT, "mark")
        return cls.from_record(read_record("mark", data[1:]))


@cache
def _schema(name: str) -> Schema:
    named: dict[str, Any] = {}
    mark = fastavro.parse_schema(load_schema("mark"), named)
    return mark if name == "mark" else fastavro.parse_schema(load_schema(name), named)


def write_record(schema: str, record: dict[str, Any]) -> bytes:
    out = BytesIO()
    fastavro.schemaless_writer(out, _schema(schema), record)
    return out.getvalue()


def read_record(schema: str, data: bytes) -> dict[str, Any]:
    record = fastavro.schemaless_reader(BytesIO(data), _schema(schema))
    assert isinstance(record, dict)
    return record
