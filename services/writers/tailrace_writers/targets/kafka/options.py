"""The options of a `kafka://` target."""

import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tailrace.config.pipeline import Seconds, WebAddress
from tailrace.config.source_section import KafkaSettings
from tailrace.findings import Severity
from tailrace_writers.api import Options, Scope, ZeroDates, anywhere

_FROM_POSTGRESQL = Scope(lambda use: use.source == "postgresql", "it is for a PostgreSQL source", ("hold", []))


def _template(*names: str) -> AfterValidator:
    def check(template: str) -> str:
        if not re.fullmatch(rf"([A-Za-z0-9._-]|\{{({'|'.join(names)})\}})+", template):
            placeholders = ", ".join(f"{{{name}}}" for name in names)
            raise ValueError(f"a topic's name has only letters, digits, '.', '_', '-' and {placeholders}")
        return template

    return AfterValidator(check)


class OutboxOptions(Options):
    """The first four name columns, and their defaults are those of Debezium's event router."""

    topic: str = "aggregatetype"
    key: str = "aggregateid"
    payload: str = "payload"
    id: str = "id"
    route: Annotated[str, _template("topic")] = "outbox.event.{topic}"
    headers: dict[str, str] = Field(default={})
    raw: bool = False


class RuleOptions(Options):
    outbox: OutboxOptions | None = None

    scopes: ClassVar[dict[str, Scope]] = anywhere("outbox")


class DebeziumOptions(Options):
    format: Literal["json", "avro"] = "json"
    schema_registry: WebAddress = None
    topics: dict[str, Annotated[str, _template("prefix", "schema", "table")]] = Field(default={})
    flat: bool = False
    flat_deletes: Literal["tombstone", "rewrite"] = "tombstone"
    schema_changes: bool = False
    heartbeats: Seconds | None = None
    transactions: bool = False
    schemas: bool = True
    tombstones: bool = True
    truncates: bool = True
    decimals: Literal["precise", "string"] = "precise"
    unsigned_bigints: Literal["long", "precise"] = "long"
    zero_dates: ZeroDates = "hold"
    lossy_values: Literal["hold", "accept"] = "hold"
    text_types: list[str] = Field(default=[])
    partitions: int = Field(default=1, ge=1)
    replication: int | None = Field(default=None, ge=1)
    topic_settings: dict[str, str | int] = Field(default={})
    client: KafkaSettings = Field(default={}, repr=False)

    scopes: ClassVar[dict[str, Scope]] = {
        **anywhere("format", "schema_registry", "topics", "flat", "flat_deletes", "schema_changes", "heartbeats"),
        **anywhere("tombstones", "truncates", "decimals", "zero_dates"),
        "schemas": Scope(lambda use: use.options.format == "json", "Avro always has schemas", (True,)),
        "transactions": Scope(
            lambda use: use.source != "feed" and use.pipeline.channels == 1,
            "a transaction's events can be counted only where one channel has them all, from a database's own log",
            (False,),
            remedy="set channels: 1, or remove it",
        ),
        **anywhere("partitions", "replication", "topic_settings", "client"),
        "unsigned_bigints": Scope(
            lambda use: use.source != "postgresql", "PostgreSQL has no unsigned integers", severity=Severity.IDLE
        ),
        "lossy_values": _FROM_POSTGRESQL,
        "text_types": _FROM_POSTGRESQL,
    }

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.format == "avro" and not self.schema_registry:
            raise ValueError("format: avro needs schema_registry")
        if self.flat_deletes == "rewrite" and not self.flat:
            raise ValueError("flat_deletes needs flat: true")
        return self
