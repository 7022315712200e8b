"""The options of a Hudi target, and of each of its tables."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FilePath

from tailrace.findings import Severity
from tailrace.sections import LISTED
from tailrace_writers import api

PARTITION = re.compile(r"(?:(?P<unit>year|month|day)\((?=.+\)$))?(?P<column>.+?)(?(unit)\))")

# Keys, ordering and layout are the writer's to decide: with other values, rows would be lost or doubled.
_RESERVED = re.compile(
    r"hoodie\.(table\.|index\.type|bucket\.index\.|.*update\.partition\.path|.*merge\.mode|populate\.meta"
    r"|datasource\.(write\.(operation|table|recordkey|partitionpath|precombine|keygen|payload|hive_style|commitmeta)"
    r"|(hive_|meta\.)sync\.enable))"
)


def _text(value: object) -> object:
    return str(value).lower() if isinstance(value, int | float) else value


def _unreserved(settings: dict[str, str]) -> dict[str, str]:
    for key in settings:
        if not key.startswith("hoodie."):
            raise ValueError(f"{key} is not a setting of Hudi's, which begin with hoodie.")
        if _RESERVED.match(key):
            raise ValueError(f"{key} is set by the writer")
    return settings


Settings = dict[str, Annotated[str, BeforeValidator(_text)]]
HoodieSettings = Annotated[Settings, AfterValidator(_unreserved)]


class HiveOptions(api.Options):
    metastore: str | None = Field(default=None, pattern="^thrift://")  # by default, from Spark's Hive settings
    prefix: str = Field(default="", pattern="^[A-Za-z0-9_]*$")  # put before each database's name


class HudiOptions(api.Options):
    path: str | None = Field(default=None, pattern=r"^(/|[a-z][a-z0-9]*://([^/:]*|[^/@]*)(/|$))")
    master: str = "local[*]"
    spark: Settings = Field(default={}, repr=False)
    hoodie: HoodieSettings = Field(default={}, repr=False)
    bundle: FilePath | None = None
    java_home: str | None = None
    hive: HiveOptions | None = None
    concurrency: int = Field(default=8, ge=1)
    compact_every: int = Field(default=10, ge=1)
    keep_commits: int = Field(default=10, ge=1)
    zero_dates: api.ZeroDates = "hold"

    scopes: ClassVar[dict[str, api.Scope]] = {
        **api.anywhere("path", "master", "spark", "hoodie", "bundle", "java_home", "hive"),
        **api.anywhere("concurrency", "compact_every", "keep_commits", "zero_dates"),
    }


class TableOptions(api.Options):
    type: Literal["merge_on_read", "copy_on_write"] = "merge_on_read"
    buckets: int = Field(default=4, ge=1, le=99_999)
    partition_by: Annotated[list[Annotated[str, Field(min_length=1)]], LISTED] = Field(default=[])
    hoodie: HoodieSettings = Field(default={})

    scopes: ClassVar[dict[str, api.Scope]] = api.anywhere("type", "partition_by", "hoodie") | {
        "buckets": api.Scope(
            lambda use: not use.options.partition_by, "a partitioned table has no buckets", severity=Severity.IDLE
        )
    }
