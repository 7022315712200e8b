"""The options of a search target."""

from typing import Any, ClassVar

from pydantic import Field, SecretStr

from tailrace.findings import Severity
from tailrace_writers.api import Options, Scope, ZeroDates, anywhere
from tailrace_writers.targets.http import WebOptions

_WITHOUT_KEY = Scope(lambda use: not use.options.api_key, "api_key is the login", severity=Severity.IDLE)


class SearchOptions(WebOptions):
    api_key: SecretStr | None = None
    prefix: str = Field("", pattern=r"^([a-z0-9][a-z0-9_.-]{0,39})?$")
    settings: dict[str, Any] = Field(default_factory=dict)
    zero_dates: ZeroDates = "hold"

    scopes: ClassVar[dict[str, Scope]] = {
        **WebOptions.scopes,
        **anywhere("api_key", "prefix", "settings", "zero_dates"),
        **dict.fromkeys(("user", "password"), _WITHOUT_KEY),
    }


class IndexOptions(Options):
    settings: dict[str, Any] = Field(default_factory=dict)
    mappings: dict[str, dict[str, Any]] = Field(default_factory=dict)

    scopes: ClassVar[dict[str, Scope]] = anywhere("settings", "mappings")
