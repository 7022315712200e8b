"""The options of a `kafka://` target."""

from typing import ClassVar, Literal

from pydantic import Field

from tailrace.config.source_section import KafkaSettings
from tailrace.findings import Severity
from tailrace_writers.api import Options, Scope, ZeroDates, anywhere

_FROM_POSTGRESQL = Scope(lambda use: use.source == "postgresql", "it is for a PostgreSQL source", ("hold", []))


class DebeziumOptions(Options):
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
        **anywhere("schemas", "tombstones", "truncates", "decimals", "zero_dates"),
        **anywhere("partitions", "replication", "topic_settings", "client"),
        "unsigned_bigints": Scope(
            lambda use: use.source != "postgresql", "PostgreSQL has no unsigned integers", severity=Severity.IDLE
        ),
        "lossy_values": _FROM_POSTGRESQL,
        "text_types": _FROM_POSTGRESQL,
    }
