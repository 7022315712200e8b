"""Finds a target's writer by its URL's scheme, through the entry points `tailrace.writers`."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import entry_points
from typing import Any

from pydantic import ValidationError

from tailrace.compare.readers import TargetReader
from tailrace.config.pipeline import Pipeline
from tailrace.config.pipeline import Target as TargetSettings
from tailrace.config.routing import Routing
from tailrace.errors import TailraceError
from tailrace.model.table import TableName
from tailrace.net.urls import Address
from tailrace.sections import Section
from tailrace.topics.client import Kafka
from tailrace_writers.api.abilities import Fencing, Transactional, TwoPhase, UsesTableOptions, Verifiable
from tailrace_writers.api.live_rows import LiveReader
from tailrace_writers.api.read_back import ReadBack, reads_back
from tailrace_writers.api.store import Store
from tailrace_writers.api.writer import BaseWriter, HistoryWriter, Writer
from tailrace_writers.connection.kafka_store import KafkaStore
from tailrace_writers.connection.memory_store import MemoryStore
from tailrace_writers.connection.target import Target
from tailrace_writers.sql.state import IDLE_SECONDS

ANY = "any"  # the entry point for any scheme that has none of its own
HISTORY = ".history"  # the suffix of an entry point for `mode: history`


def owner_of(pipeline: Pipeline, name: str) -> str:
    return f"{pipeline.name}/{name}"


def connect(pipeline: Pipeline, name: str, kafka: Kafka | None = None) -> Target:
    """Connect to a target. `kafka`, by default the pipeline's, holds the positions of a writer that has no store."""
    settings, driver = pipeline.targets[name], writer_type(pipeline.targets[name])
    ruled = {glob: rule.options for glob, rule in settings.rules.items() if rule.options}
    for glob, options in ruled.items():
        _checked(driver.TableOptions, options, f"targets.{name}.rules.{glob}.options")
    if settings.commit == "two-phase" and not issubclass(driver, TwoPhase):
        cause = f"the writer of {name} cannot commit in two phases"
        raise TailraceError("pipeline file", cause, f"remove targets.{name}.commit")
    checked = _checked(driver.Options, settings.options, f"targets.{name}.options")
    writer = driver(settings.url, checked, owner_of(pipeline, name))
    return Target(writer, writer.store or _default_store(pipeline, name, kafka), _table_options(pipeline, name))


def reader(pipeline: Pipeline, name: str) -> TargetReader | None:
    """Return the reader for verify, which has not connected yet, or None if the target's writer cannot read back."""
    own, layers = _own_reader(pipeline, name), (pipeline.rules, pipeline.targets[name].rules)
    timed = any(rule.deletes == "soft" or rule.synced_at for rules in layers for rule in rules.values())
    return LiveReader(own, Routing(pipeline, name).rule) if own and timed else own


def _own_reader(pipeline: Pipeline, name: str) -> TargetReader | None:
    settings, driver = pipeline.targets[name], writer_type(pipeline.targets[name])
    checked = _checked(driver.Options, settings.options, f"targets.{name}.options")
    if issubclass(driver, Verifiable):
        if isinstance(own := driver.verifier(settings.url, settings.options), UsesTableOptions):
            own.table_options = _table_options(pipeline, name)
        return own
    if issubclass(driver, Writer) and reads_back(driver):
        return ReadBack(
            partial(driver, settings.url, checked, owner_of(pipeline, name)), _table_options(pipeline, name)
        )
    return None


def transactional(url: str, options: Mapping[str, Any], owner: str) -> Target:
    """Connect with the URL's ordinary writer, for a history writer that builds on it."""
    driver = _driver(scheme := _scheme(url), history=False)
    writer = driver(url, _checked(driver.Options, options, f"targets.{owner.partition('/')[2]}.options"), owner)
    if not writer.store:
        writer.close()
        raise TailraceError("pipeline file", f"a {scheme}:// target cannot keep a history", "remove `mode`")
    return Target(writer, writer.store, lambda _: writer.TableOptions())


def writer_type(settings: TargetSettings) -> type[BaseWriter]:
    """Return the class of the target's writer, to ask what it can do without connecting."""
    return _driver(_scheme(settings.url), settings.mode == "history")


def shares_channels(settings: TargetSettings) -> bool:
    """Whether several processes can divide the target's channels.

    Otherwise one has them all, and the others stand by.
    """
    return settings.commit != "two-phase" and issubclass(writer_type(settings), Fencing)


def keeps_history(settings: TargetSettings) -> bool:
    return issubclass(writer_type(settings), HistoryWriter)


def may_mirror(settings: TargetSettings) -> bool:
    """Whether the target is a mirror, or may be one because its writer cannot be loaded here."""
    with suppress(TailraceError):
        return not keeps_history(settings)
    return settings.mode == "mirror"


def may_be_verified(settings: TargetSettings) -> bool:
    """Whether the target has a reader, or may have one because its writer cannot be loaded here."""
    with suppress(TailraceError):
        driver = writer_type(settings)
        return issubclass(driver, Verifiable) or (issubclass(driver, Writer) and reads_back(driver))
    return settings.mode == "mirror"


def options_of(pipeline: Pipeline, name: str) -> Iterator[tuple[str, Section]]:
    """Yield the target's own options and those of each of its rules, each with its place in the file."""
    settings, driver = pipeline.targets[name], writer_type(pipeline.targets[name])
    forwards = settings.mode == "history" and driver.Options.model_config.get("extra") == "allow"
    model = _driver(_scheme(settings.url), False).Options if forwards else driver.Options
    where = f"targets.{name}.options"
    yield where, _checked(model, settings.options, where)
    for glob, rule in settings.rules.items():
        where = f'targets.{name}.rules."{glob}".options'
        yield where, _checked(driver.TableOptions, rule.options or {}, where)


def flush_seconds(settings: TargetSettings) -> float:
    seconds = float(settings.flush or writer_type(settings).flush_seconds)
    # A server ends a transaction that is silent for too long.
    return min(seconds, IDLE_SECONDS / 2) if issubclass(writer_type(settings), Transactional) else seconds


def is_the_source(name: str) -> TailraceError:
    cause = "the target is the source's own server, so its tables would be written onto themselves"
    return TailraceError("target", cause, f"point targets.{name}.url at another server")


def _table_options(pipeline: Pipeline, name: str) -> Callable[[TableName], Section]:
    model, routing = writer_type(pipeline.targets[name]).TableOptions, Routing(pipeline, name)

    @cache
    def table_options(table: TableName) -> Section:
        return _checked(model, routing.rule(table).options or {}, f"the options of {table} in {name}")

    return table_options


def _default_store(pipeline: Pipeline, name: str, kafka: Kafka | None) -> Store:
    if pipeline.kafka is None:
        return MemoryStore()
    kafka = kafka or Kafka(pipeline)
    return KafkaStore.open(kafka, kafka.positions(name))


def _checked(model: type[Section], options: Mapping[str, Any], where: str) -> Section:
    try:
        return model.model_validate(options)
    except ValidationError as failure:
        error, known = failure.errors()[0], ", ".join(model.model_fields)
        cause = f"{'.'.join([where, *map(str, error['loc'])])}: {error['msg']}"
        raise TailraceError("pipeline file", cause, f"the writer's options there are: {known or 'none'}") from None


def _scheme(url: str) -> str:
    """Return the URL's scheme. The rest is left for the writer to parse."""
    found = re.match(r"([A-Za-z][\w+.-]*)://", url)
    return found[1].lower() if found else Address.parse(url).scheme


@cache
def _driver(scheme: str, history: bool) -> type[BaseWriter]:
    known = {point.name: point for point in entry_points(group="tailrace.writers")}
    names = [scheme + HISTORY, scheme, ANY + HISTORY] if history else [scheme, ANY]
    for point in (known[name] for name in names if name in known):
        try:
            driver: type[BaseWriter] = point.load()
        except ModuleNotFoundError as error:
            wanted = f"{point.dist.name}[{','.join(point.extras)}]" if point.dist and point.extras else error.name
            cause = f"the writer for {scheme}:// URLs needs {error.name}, which is not installed"
            raise TailraceError("pipeline file", cause, f"pip install '{wanted}'") from None
        if not history or issubclass(driver, HistoryWriter):
            return driver
    schemes = ", ".join(f"{name}://" for name in sorted(known) if name != ANY and not name.endswith(HISTORY))
    cause = f"there is no {'history ' * history}writer for {scheme}:// URLs"
    raise TailraceError("pipeline file", cause, "remove `mode`" if scheme in known else f"use one of {schemes}")
