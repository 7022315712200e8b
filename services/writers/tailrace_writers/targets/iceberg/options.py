"""The options of an Iceberg target, and of each of its tables."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from tailrace.sections import LISTED
from tailrace_writers import api
from tailrace_writers.targets.http import WebOptions

_RESERVED = re.compile(r"format-version$|tailrace\.|write\.format\.")
_CODECS = ("zstd", "gzip", "snappy", "brotli", "lz4", "uncompressed")


def as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | float) else value


def _checked(properties: dict[str, str]) -> dict[str, str]:
    for key, value in properties.items():
        if _RESERVED.match(key):
            raise ValueError(f"{key} is set by the writer")
        if key.endswith(("-bytes", "-ms", "-to-keep", "-max")) and not value.isdecimal():
            raise ValueError(f"{key} must be a whole number")
        if key == "write.parquet.compression-codec" and value not in _CODECS:
            raise ValueError(f"{key} must be one of {', '.join(_CODECS)}")
    return properties


Properties = Annotated[dict[str, Annotated[str, BeforeValidator(as_text)]], AfterValidator(_checked)]


class IcebergOptions(WebOptions):
    name: str = Field(default="tailrace", min_length=1)
    catalog: dict[str, Any] = Field(default={}, repr=False)
    properties: Properties = Field(default={})
    compact: bool = True
    expire: bool = True
    zero_dates: api.ZeroDates = "hold"

    scopes: ClassVar[dict[str, api.Scope]] = WebOptions.scopes | api.anywhere(
        "name", "catalog", "properties", "compact", "expire", "zero_dates"
    )


class TableOptions(api.Options):
    partition_by: Annotated[list[Annotated[str, Field(min_length=1)]], LISTED] = Field(default=[])
    properties: Properties = Field(default={})

    scopes: ClassVar[dict[str, api.Scope]] = api.anywhere("partition_by", "properties")
