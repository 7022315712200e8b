"""What a pipeline file may say. `pipeline_file` reads one."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from tailrace.config.rules import Rule, TargetRule
from tailrace.config.source_section import Brokers, Glob, Globs, Source
from tailrace.model.type_names import parse_type
from tailrace.sections import Section

MOST_CHANNELS = 256
# The built-in targets whose readers could not see a commit of several tables at once. Any other may have transactions.
WITHOUT_TRANSACTIONS = ("clickhouse", "elasticsearch", "hudi", "iceberg", "kafka", "opensearch", "starrocks")

_DURATION = r"([1-9]\d*) ?([smhd])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(text: object) -> int:
    if not (found := re.fullmatch(_DURATION, str(text))):
        raise ValueError("a duration is a number and a unit (s, m, h or d), such as 7d")
    return int(found[1]) * _SECONDS[found[2]]


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", text):
        raise ValueError("a name has up to 48 letters, digits, hyphens and underscores, and begins with neither sign")
    return text


def _http(url: str) -> str:
    if not url.startswith(("http://", "https://", "${")):  # a variable that this command has no use for
        raise ValueError("it begins with http:// or https://")
    return url


Seconds = Annotated[
    int, BeforeValidator(_duration, json_schema_input_type=Annotated[str, Field(pattern=f"^{_DURATION}$")])
]
Name = Annotated[str, AfterValidator(_name)]


class Copy(Section):
    readers: int = Field(default=4, ge=1, le=64)
    chunk_rows: int = Field(default=8192, ge=1, le=1_000_000)
    rows_per_second: int | None = Field(default=None, ge=1)
    lock_keyless: bool = False


class Topics(Section):
    retention: Seconds = 7 * 86400
    partitions: int = Field(default=4, ge=1, le=256)
    replication: int | None = Field(default=None, ge=1)
    baseline_every: Seconds | None = None
    bundle_copies: bool = False

    @field_validator("baseline_every")
    @classmethod
    def _within_retention(cls, seconds: int | None, info: ValidationInfo) -> int | None:
        if seconds and seconds >= info.data.get("retention", seconds + 1):
            raise ValueError("it must be shorter than topics.retention, by more than a copy of all tables takes")
        return seconds


class Autoscale(Section):
    prometheus: Annotated[str, AfterValidator(_http)] = Field(repr=False)
    lag: Seconds = 30
    max_replicas: int | None = Field(default=None, ge=1)


class Deploy(Section):
    """A writer's pods. Only the Helm chart reads this section, and the chart has its defaults."""

    image: str | None = None
    replicas: int = Field(default=1, ge=0)
    resources: dict[Literal["requests", "limits"], dict[str, str | float]] = Field(default={})
    env: dict[str, str | int | bool] = Field(default={}, repr=False)
    volumes: dict[Annotated[str, Field(pattern="^/")], dict[str, Any]] = Field(default={})
    node_selector: dict[str, str] = Field(default={})
    tolerations: list[dict[str, Any]] = Field(default=[])
    service_account: str | None = None
    autoscale: Autoscale | None = None


class Target(Section):
    url: str = Field(repr=False)
    tables: Globs = Field(default=["*.*"])
    rules: dict[Glob, TargetRule] = Field(default={})
    options: dict[str, Any] = Field(default={}, repr=False)
    mode: Literal["mirror", "history"] = "mirror"
    flush: Seconds | None = None
    commit: Literal["by-channel", "two-phase"] = "by-channel"
    on_error: Literal["hold", "dead-letter"] = "hold"
    on_drop: Literal["trash", "follow", "hold"] = "trash"
    on_existing: Literal["refuse", "adopt", "replace"] = "refuse"
    deploy: Deploy = Deploy()

    @property
    def needs_cascaded_rows(self) -> bool:
        """Whether it may be unable to carry out a cascade. Capture may not be given the variables of its URL."""
        is_database = self.url.lower().startswith(("mysql:", "postgres:", "postgresql:"))
        return bool(self.url) and not (is_database and self.mode == "mirror")

    @field_validator("rules")
    @classmethod
    def _has_known_types(cls, rules: dict[str, TargetRule]) -> dict[str, TargetRule]:
        for name in (name for rule in rules.values() for name in (rule.types or {}).values()):
            parse_type(name)
        return rules

    @model_validator(mode="after")
    def _scales_only_if_it_shares(self) -> Self:
        shares = self.url.lower().startswith(("mysql:", "postgres:", "postgresql:", "${"))
        if self.deploy.autoscale and not (shares and self.mode == "mirror" and self.commit == "by-channel"):
            raise ValueError("deploy.autoscale is for MySQL and PostgreSQL mirrors that commit by channel")
        return self


class Endpoint(Section):
    url: Annotated[str, AfterValidator(_http)] = Field(repr=False)
    ca_file: str | None = None


def _endpoint(value: object) -> object:
    return {"url": value} if isinstance(value, str) else value


WebAddress = Annotated[Endpoint | None, BeforeValidator(_endpoint, json_schema_input_type=str | Endpoint | None)]


class Console(Section):
    listen: Annotated[str | None, BeforeValidator(str, json_schema_input_type=str | int)] = None
    token: str = Field(default="", repr=False)


class Alerts(Section):
    webhook: WebAddress = None
    stall: Seconds = 60
    lag: Seconds = 600
    retention_left: Seconds = 6 * 3600
    wal_retained_gb: float = Field(default=10, gt=0)


class Scrub(Section):
    every: Seconds = 86400
    share: float = Field(default=0.02, gt=0, le=1)
    repair: bool = True


def _switched(value: object) -> object:
    """Accept `off` and `on`, which YAML reads as booleans."""
    if value is False or value == "off":
        return None
    if value is True or value in ("on", None):
        return {}
    if not isinstance(value, dict | Scrub):
        raise ValueError("write `off`, or settings such as {every: 24h, share: 0.02, repair: true}")
    return value


class Pipeline(Section):
    name: Name
    source: Source
    targets: dict[Name, Target] = Field(min_length=1)
    channels: int = Field(default=4, ge=1, le=MOST_CHANNELS)
    transactions: Literal["whole", "by-channel"] | None = None
    kafka: Brokers = Field(default=None, repr=False)
    redis: str | None = Field(default=None, repr=False)
    copying: Copy = Field(default=Copy(), alias="copy")
    topics: Topics = Topics()
    rules: dict[Glob, Rule] = Field(default={})
    mask_secret: str = Field(default="", repr=False)
    schema_registry: WebAddress = None
    console: Console = Console()
    alerts: Alerts = Alerts()
    scrub: Annotated[
        Scrub | None, BeforeValidator(_switched, json_schema_input_type=Scrub | Literal["off", "on"] | bool)
    ] = Scrub()

    @property
    def keeps_transactions_whole(self) -> bool:
        """Whether all live tables share a channel. By default they do, unless no target would gain by it."""
        if self.transactions:
            return self.transactions == "whole"
        return any(target.url.partition(":")[0].lower() not in WITHOUT_TRANSACTIONS for target in self.targets.values())

    @property
    def scrubs(self) -> bool:
        """Whether a scrub should run. A feed with no database behind it has nothing to compare with."""
        return self.scrub is not None and self.source.can_copy

    @field_validator("rules")
    @classmethod
    def _pinned_to_channels_that_exist(cls, rules: dict[str, Rule], info: ValidationInfo) -> dict[str, Rule]:
        channels = info.data.get("channels", MOST_CHANNELS)
        for glob, rule in rules.items():
            if rule.options is not None:
                raise ValueError(f"{glob} has options, which are a writer's own and belong in a target's rules")
            if isinstance(rule.channel, int) and rule.channel >= channels:
                raise ValueError(f"{glob} is pinned to channel {rule.channel}, but they are 0 to {channels - 1}")
        return rules
