"""Finds a target's class by its URL's scheme."""

from functools import cache
from importlib.metadata import entry_points

from tailrace.errors import TailraceError
from tailrace.pipeline import Pipeline
from tailrace.urls import Address
from tailrace_writers.target import Target


def owner_of(pipeline: Pipeline, name: str) -> str:
    return f"{pipeline.name}/{name}"


def connect(pipeline: Pipeline, name: str) -> Target:
    settings = pipeline.targets[name]
    return _driver(Address.parse(settings.url).scheme)(settings.url, settings.options, owner_of(pipeline, name))


def is_the_source(name: str) -> TailraceError:
    cause = "the target is the source's own server, so its tables would be written onto themselves"
    return TailraceError("target", cause, f"point targets.{name}.url at another server")


@cache
def _driver(scheme: str) -> type[Target]:
    known = entry_points(group="tailrace.writers")
    if scheme not in known.names:
        remedy = f"use one of {', '.join(f'{name}://' for name in sorted(known.names))}"
        raise TailraceError("pipeline file", f"there is no writer for {scheme}:// URLs", remedy)
    driver: type[Target] = known[scheme].load()
    return driver
