"""The options of a `kafka://` target."""

from typing import Literal

from pydantic import Field

from tailrace.config.source_section import KafkaSettings
from tailrace_writers.api import Options, ZeroDates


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
