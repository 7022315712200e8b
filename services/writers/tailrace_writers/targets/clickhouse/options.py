"""The options of a ClickHouse target."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt, StringConstraints

from tailrace_writers.api import Options, Scope, ZeroDates, anywhere
from tailrace_writers.targets.http import WebOptions

Settings = dict[Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$")], bool | int | float | str]

_REPLICATED = Scope(lambda use: use.options.replicates, "the tables are not replicated")


class ClickHouseOptions(WebOptions):
    cluster: str | None = None
    replicated: bool = False
    replica_path: str | None = Field(default=None, pattern=r"^/.*\{(uuid|table)\}")
    quorum: PositiveInt | Literal["auto"] = "auto"
    settings: Settings = Field(default_factory=dict)
    zero_dates: ZeroDates = "hold"

    scopes: ClassVar[dict[str, Scope]] = (
        WebOptions.scopes
        | anywhere("cluster", "replicated", "settings", "zero_dates")
        | {"replica_path": _REPLICATED, "quorum": _REPLICATED}
    )

    @property
    def replicates(self) -> bool:
        """Whether tables get a replicated engine. On a cluster they must, since rows are sent to one server."""
        return self.replicated or bool(self.cluster)


class Partition(Options):
    column: str
    by: Literal["day", "month", "year", "value"] = "value"


class LayoutOptions(Options):
    order_by: tuple[str, ...] = ()
    partition: Partition | None = None
    settings: Settings = Field(default_factory=dict)

    scopes: ClassVar[dict[str, Scope]] = anywhere("order_by", "partition", "settings")
