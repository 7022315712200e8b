"""Finds the settings that a pipeline file has, and that would have no effect on its source and targets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tailrace.config.pipeline import Pipeline, Scrub
from tailrace.config.scopes import Scope, Use
from tailrace.errors import TailraceError
from tailrace.findings import Finding
from tailrace.sections import Section
from tailrace_control.check.scopes import SCOPES
from tailrace_writers import drivers


def idle_settings(pipeline: Pipeline) -> Iterator[Finding]:
    """Yield a finding for each such setting. `pipeline` must be as its file has it, since that shows what is set."""
    scheme = "feed" if pipeline.source.format else pipeline.source.url.partition("://")[0].lower()
    use = Use(pipeline, "postgresql" if scheme == "postgres" else scheme)
    yield from _in_section(pipeline, "", "", use)
    for name, target in pipeline.targets.items():
        with suppress(TailraceError):  # the target's own check reports a writer or an option that is not there
            own = replace(use, target=target, writer=drivers.writer_type(target))
            yield from _in_section(target, "targets.*.", f"targets.{name}.", own)
            for where, options in drivers.options_of(pipeline, name):
                scopes = getattr(options, "scopes", {})
                for option in sorted(options.model_fields_set & scopes.keys()):
                    value = getattr(options, option)
                    yield from _outside(scopes[option], f"{where}.{option}", value, replace(own, options=options))


def _in_section(section: Section, path: str, shown: str, use: Use) -> Iterator[Finding]:
    for name, field in type(section).model_fields.items():
        key, value = field.alias or name, getattr(section, name)
        if name not in section.model_fields_set or key == "targets":
            continue
        if key == "rules":
            for glob, rule in value.items():
                yield from _in_section(rule, f"{path}{key}.*.", f'{shown}{key}."{glob}".', use)
        elif isinstance(value, Section) and not isinstance(value, Scrub):  # which counts as a whole, as `scrub: on`
            yield from _in_section(value, f"{path}{key}.", f"{shown}{key}.", use)
        elif value is not None:
            yield from _outside(SCOPES[path + key], shown + key, value, use)


def _outside(scopes: Scope | tuple[Scope, ...], setting: str, value: Any, use: Use) -> Iterator[Finding]:
    """Yield a finding for the first scope that the setting is outside of, if there is one."""
    for scope in scopes if isinstance(scopes, tuple) else (scopes,):
        if scope.covers(value) and not scope.applies(use):
            cause = f"{setting} has no effect, since {scope.reason}"
            yield Finding(TailraceError("pipeline file", cause, scope.remedy), scope.severity)
            return
