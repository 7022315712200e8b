"""The options for values that PostgreSQL cannot hold."""

from typing import ClassVar, Literal

from tailrace.findings import Severity
from tailrace_writers import api


class Options(api.Options):
    zero_dates: api.ZeroDates = "hold"
    nul: Literal["hold", "strip", "replace"] = "hold"

    scopes: ClassVar[dict[str, api.Scope]] = {
        "zero_dates": api.Scope(
            lambda use: use.source != "postgresql" and not use.keeps_history,
            "a history, and a mirror of PostgreSQL, keep every date as it is",
            ("hold",),
            Severity.IDLE,
        ),
        "nul": api.Scope(
            lambda use: use.source != "postgresql", "PostgreSQL's text has no NUL", ("hold",), Severity.IDLE
        ),
    }
