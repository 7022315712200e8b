"""Says where a setting has an effect, so that `check` can refuse it anywhere else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tailrace.config.pipeline import Pipeline, Target
from tailrace.findings import Severity


@dataclass(frozen=True)
class Use:
    """The surroundings of a setting. Those of a setting outside `targets` have no target."""

    pipeline: Pipeline
    source: str  # "feed", or the kind of database, such as "mysql" or "postgresql"
    target: Target | None = None
    writer: Any = None  # the class of the target's writer
    options: Any = None  # for a writer's option, all the options beside it

    @property
    def keeps_history(self) -> bool:
        return self.target is not None and self.target.mode == "history"

    @property
    def scheme(self) -> str:
        return self.target.url.partition("://")[0].lower() if self.target else ""


@dataclass(frozen=True)
class Scope:
    """A setting has an effect only where `applies` is true, and `reason` ends the sentence "It has no effect, since".

    The `inert` values ask for nothing, and so are accepted anywhere. A setting on which nobody would rely for their
    data has the severity IDLE, so that `run` starts with it.
    """

    applies: Callable[[Use], object]
    reason: str
    inert: tuple[object, ...] = ()
    severity: Severity = Severity.PROBLEM
    remedy: str = "remove it"
    only: tuple[object, ...] = ()  # if there are any, the scope is that of these values alone

    def covers(self, value: object) -> bool:
        return value in self.only if self.only else value not in self.inert


ANYWHERE = Scope(lambda _: True, "")


def anywhere(*settings: str) -> dict[str, Scope]:
    return dict.fromkeys(settings, ANYWHERE)
