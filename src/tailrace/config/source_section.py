"""What the `source` section of a pipeline file may say."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from tailrace.model.position import LogPosition
from tailrace.model.timestamps import zone_of
from tailrace.sections import LISTED, Section

FORMATS = ("ogg", "debezium", "canal", "maxwell")

_OF_A_FEED = {"topics", "timezone", "kafka", "on_new_column", "copy_from", "on_repeat", "finer_times", "cascades"}
_OF_SOME_FORMATS = {
    "schema_name": ("debezium", "ogg"),
    **dict.fromkeys(("decimals", "binary", "time_unit", "unavailable_value"), ("debezium",)),
    **dict.fromkeys(("json_columns", "output_nulls"), ("maxwell",)),
}
_GTIDS = re.compile(r"(?:(?:[0-9a-fA-F-]{36}(?::(?:\d+(?:-\d+)?|[A-Za-z_]\w*))+|\d+-\d+-\d+)(?:,|$))+")


def _glob(text: str) -> str:
    if "." not in text:
        raise ValueError(f'a pattern is schema.table; for a whole schema write "{text}.*"')
    return text


def _start(text: str) -> str:
    if text not in ("copy", "now") and not LogPosition.parse(text) and not _GTIDS.fullmatch("".join(text.split())):
        raise ValueError("it is copy, now, a GTID set, a binlog position such as binlog.000042:157, or an LSN")
    return text


def _offsets(value: object) -> object:
    """Flatten a feed's `start`, which may be a map of topics to maps of partitions."""
    if isinstance(value, dict) and all(isinstance(offsets, dict) for offsets in value.values()):
        return ",".join(f"{topic}:{number}:{at}" for topic, offsets in value.items() for number, at in offsets.items())
    return value


def _topic(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", text):
        raise ValueError("a topic's name has letters, digits, dots, hyphens and underscores; patterns are not taken")
    return text


def _zone(text: str) -> str:
    try:
        zone_of(text or "none")
    except ValueError:
        raise ValueError('it is a zone such as Asia/Shanghai, or an offset such as "+08:00"') from None
    return text


def _schema_name(text: str) -> str:
    if not re.fullmatch(r"(?:[^{}.]|\{(?:server|database|schema)\})+", text):
        raise ValueError('it is made of {server}, {database}, {schema} and text with no dot, as "{database}_{schema}"')
    return text


def _placeholder(text: str) -> str:
    if not re.fullmatch(r"hex:(?:[0-9a-fA-F]{2})+|(?!hex:).+", text):
        raise ValueError("it is the connector's unavailable.value.placeholder: text, or hex: and pairs of hex digits")
    return text


def _kafka(value: object) -> object:
    if isinstance(value, list):
        value = ",".join(map(str, value))
    if isinstance(value, str):
        value = {"bootstrap.servers": value}
    if isinstance(value, dict) and "bootstrap.servers" not in value:
        raise ValueError("the client settings must include bootstrap.servers")
    if isinstance(value, dict) and re.search(r"[@?]", str(value["bootstrap.servers"])):
        raise ValueError("brokers are host:port; a login goes in the settings sasl.username and sasl.password")
    return value


Glob = Annotated[str, AfterValidator(_glob)]
Globs = Annotated[list[Glob], LISTED, Field(min_length=1)]
KafkaSettings = dict[str, str | int | bool]
Brokers = Annotated[
    KafkaSettings | None, BeforeValidator(_kafka, json_schema_input_type=str | list[str] | KafkaSettings | None)
]


class Source(Section):
    """A database, by its `url`, or a feed, by its `format`."""

    format: Literal["ogg", "debezium", "canal", "maxwell"] | None = None
    urls: Annotated[list[str], LISTED] = Field(default=[], alias="url", min_length=1, repr=False)
    tables: Globs
    start: Annotated[str, BeforeValidator(_offsets, json_schema_input_type=str | dict[str, dict[str, int]])] = Field(
        default="", validate_default=True
    )
    topics: Annotated[list[Annotated[str, AfterValidator(_topic)]], LISTED] = Field(default=[])
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    kafka: Brokers = Field(default=None, repr=False)
    on_new_column: Literal["add", "hold"] = "add"
    copy_from: str | None = Field(default=None, repr=False)
    on_repeat: Literal["hold", "apply", "drop"] = "hold"
    finer_times: Literal["refuse", "cut"] = "refuse"
    cascades: Literal["hidden", "sent"] = "hidden"
    schema_name: Annotated[str, AfterValidator(_schema_name)] | None = None
    decimals: Literal["base64", "text"] | None = None
    binary: Literal["base64", "hex"] | None = None
    time_unit: Literal["milliseconds", "microseconds", "nanoseconds"] | None = None
    unavailable_value: Annotated[str, AfterValidator(_placeholder)] = "__debezium_unavailable_value"
    json_columns: Literal["embedded", "text"] | None = None
    output_nulls: bool = True

    @field_validator("start")
    @classmethod
    def _suits_its_kind(cls, start: str, info: ValidationInfo) -> str:
        return start or "earliest" if info.data.get("format") else _start(start or "copy")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if self.format and (self.urls or not self.topics):
            raise ValueError("a feed has `topics` and no `url`; the database behind it is `copy_from`")
        if not self.format and not self.urls:
            raise ValueError("url is missing; a feed has `format` and `topics` in its place")
        if not self.format and (own := self.model_fields_set & _OF_A_FEED):
            raise ValueError(f"{min(own)} is for a feed, which has `format` in place of `url`")
        for setting, formats in _OF_SOME_FORMATS.items():
            if setting in self.model_fields_set and self.format not in formats:
                raise ValueError(f"{setting} is for a feed whose format is {' or '.join(formats)}")
        return self

    @property
    def url(self) -> str:
        """Return the first URL. Capture's `source_address` gives the one to read now."""
        return self.urls[0]

    @property
    def can_copy(self) -> bool:
        return bool(self.urls or self.copy_from)
