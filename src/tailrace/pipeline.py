"""What a pipeline file may say. `pipeline_file` reads one."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from tailrace.position import LogPosition
from tailrace.rules import Rule, TargetRule
from tailrace.sections import Section, listed

MOST_CHANNELS = 256

_GTIDS = re.compile(r"(?:(?:[0-9a-fA-F-]{36}(?::(?:\d+(?:-\d+)?|[A-Za-z_]\w*))+|\d+-\d+-\d+)(?:,|$))+")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(text: object) -> int:
    if not (found := re.fullmatch(r"([1-9]\d*) ?([smhd])", str(text))):
        raise ValueError("a duration is a number and a unit (s, m, h or d), such as 7d")
    return int(found[1]) * _SECONDS[found[2]]


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,47}", text):
        raise ValueError("a name has up to 48 letters, digits, hyphens and underscores, and begins with neither sign")
    return text


def _glob(text: str) -> str:
    if "." not in text:
        raise ValueError(f'a pattern is schema.table; for a whole schema write "{text}.*"')
    return text


def _start(text: str) -> str:
    if text not in ("copy", "now") and not LogPosition.parse(text) and not _GTIDS.fullmatch("".join(text.split())):
        raise ValueError("it is copy, now, a GTID set, or a binlog position such as binlog.000042:157")
    return text


def _kafka(value: object) -> object:
    if isinstance(value, list):
        value = ",".join(map(str, value))
    if isinstance(value, str):
        return {"bootstrap.servers": value}
    if isinstance(value, dict) and "bootstrap.servers" not in value:
        raise ValueError("the client settings must include bootstrap.servers")
    return value


Seconds = Annotated[int, BeforeValidator(_duration)]
Name = Annotated[str, AfterValidator(_name)]
Glob = Annotated[str, AfterValidator(_glob)]
Globs = Annotated[list[Glob], BeforeValidator(listed), Field(min_length=1)]
KafkaSettings = dict[str, str | int | bool]


class Source(Section):
    urls: Annotated[list[str], BeforeValidator(listed)] = Field(alias="url", min_length=1, repr=False)
    tables: Globs
    start: Annotated[str, AfterValidator(_start)] = "copy"

    @property
    def url(self) -> str:
        """The first. Capture's `source_address` gives the one to read now."""
        return self.urls[0]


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

    @field_validator("baseline_every")
    @classmethod
    def _within_retention(cls, seconds: int | None, info: ValidationInfo) -> int | None:
        if seconds and seconds >= info.data.get("retention", seconds + 1):
            raise ValueError("it must be shorter than topics.retention, by more than a copy of all tables takes")
        return seconds


class Target(Section):
    url: str = Field(repr=False)
    tables: Globs = Field(default=["*.*"])
    rules: dict[Glob, TargetRule] = Field(default={})
    options: dict[str, Any] = Field(default={}, repr=False)
    commit: Literal["by-channel", "two-phase"] = "by-channel"
    on_error: Literal["hold", "dead-letter"] = "hold"
    on_drop: Literal["trash", "follow", "hold"] = "trash"
    on_existing: Literal["refuse", "adopt", "replace"] = "refuse"


class Pipeline(Section):
    name: Name
    source: Source
    targets: dict[Name, Target] = Field(min_length=1)
    channels: int = Field(default=4, ge=1, le=MOST_CHANNELS)
    kafka: Annotated[KafkaSettings | None, BeforeValidator(_kafka)] = Field(default=None, repr=False)
    redis: str | None = Field(default=None, repr=False)
    copying: Copy = Field(default=Copy(), alias="copy")
    topics: Topics = Topics()
    rules: dict[Glob, Rule] = Field(default={})
    mask_secret: str = Field(default="", repr=False)

    @field_validator("rules")
    @classmethod
    def _pinned_to_channels_that_exist(cls, rules: dict[str, Rule], info: ValidationInfo) -> dict[str, Rule]:
        channels = info.data.get("channels", MOST_CHANNELS)
        for glob, rule in rules.items():
            if isinstance(rule.channel, int) and rule.channel >= channels:
                raise ValueError(f"{glob} is pinned to channel {rule.channel}, but they are 0 to {channels - 1}")
        return rules
