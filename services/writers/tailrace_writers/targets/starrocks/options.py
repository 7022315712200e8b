"""The options of a StarRocks target."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveInt

from tailrace_writers.api import Options, Scope, ZeroDates, anywhere
from tailrace_writers.targets.http import WebOptions


class Spread(Options):
    """Options that apply to all tables, or to those of a rule."""

    buckets: PositiveInt | None = None
    replicas: PositiveInt | None = None
    properties: dict[str, str | int | bool] = Field(default_factory=dict)

    scopes: ClassVar[dict[str, Scope]] = anywhere("buckets", "replicas", "properties")


class StarRocksOptions(WebOptions, Spread):
    http_port: int = Field(8030, ge=1, le=65535)
    backends: tuple[str, ...] = ()
    zero_dates: ZeroDates = "hold"

    scopes: ClassVar[dict[str, Scope]] = (
        WebOptions.scopes | Spread.scopes | anywhere("http_port", "backends", "zero_dates")
    )


class Partition(Options):
    column: str
    by: Literal["hour", "day", "month", "year", "value"] = "value"


class LayoutOptions(Spread):
    partition: Partition | None = None

    scopes: ClassVar[dict[str, Scope]] = Spread.scopes | anywhere("partition")
