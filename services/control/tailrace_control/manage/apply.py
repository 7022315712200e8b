"""`apply`: shows how a file differs from what is in effect, and puts it into effect."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tailrace.config.patterns import Patterns
from tailrace.config.pipeline import Pipeline
from tailrace.config.plan import Plan
from tailrace.config.routing import Routing, capture_rule
from tailrace.config.rules import TargetRule
from tailrace.model.table import TableName
from tailrace.runtime.reports import writer_service
from tailrace.runtime.status_store import StatusStore
from tailrace.topics import retention
from tailrace.topics.client import Kafka
from tailrace.topics.requests import Request, Requester, read_plan
from tailrace_writers import drivers

ACKNOWLEDGE_SECONDS = 30.0


@dataclass(frozen=True)
class Difference:
    settings: list[str]
    effects: list[str]


class Application:
    def __init__(self, file: Pipeline) -> None:
        self._file = file
        self._kafka = Kafka(file)
        self._kafka.ping()
        self._kafka.create_own_topics()
        self._old = read_plan(self._kafka)
        self.plan = self._old.followed_by(file) if self._old else Plan.of(file)

    @property
    def is_first(self) -> bool:
        return self._old is None

    @property
    def changes_anything(self) -> bool:
        return self._old is None or self._old.differs_from(self._file)

    def difference(self, selected: Sequence[TableName]) -> Difference:
        """Return what the file would change. `selected` are the source's tables that the file selects."""
        if self._old is None:
            return Difference([], [f"copy {name}" for name in selected])
        old, known = (
            self._old.over(self._file),
            [table.name for table in StatusStore(self._file).tables("capture").values()],
        )
        return Difference(
            list(_settings(old, self._file)), list(_effects(old, self._file, sorted({*known, *selected})))
        )

    def put_into_effect(self) -> None:
        if self._old and self._old.over(self._file).topics.retention != self._file.topics.retention:
            retention.change(self._kafka, self._file.topics.retention)
        requester = Requester(self._kafka)
        requester.put_into_effect(self.plan)
        requester.send(Request("resume"))  # the change may be a held table's remedy

    def await_services(self) -> list[str]:
        """Wait for the services to adopt the plan, and return those that are down or have not done so in time."""
        status_store, deadline = StatusStore(self._file), time.monotonic() + ACKNOWLEDGE_SECONDS
        services = {"capture": "capture", "router": "router"}
        services |= {f"writer {name}": writer_service(name) for name in self._file.targets}
        new = time.monotonic() + 5 if self._old and self._file.targets.keys() - self._old.targets else 0
        while True:
            reports = {name: status_store.report(service) for name, service in services.items()}
            behind = {name: r for name, r in reports.items() if not r or r.plan < self.plan.version}
            running = any(report and not report.silent for report in behind.values())
            if not behind or time.monotonic() > (deadline if running else new):
                return list(behind)
            time.sleep(0.05)


def _settings(old: Pipeline, new: Pipeline) -> Iterator[str]:
    before, after = dict(_flattened(old)), dict(_flattened(new))
    for key in {**before, **after}:
        if before.get(key) != after.get(key):
            yield from (f"{sign} {key}: {side[key]}" for sign, side in (("-", before), ("+", after)) if key in side)
    if before == after:
        yield "the rules are in another order"


def _flattened(pipeline: Pipeline) -> Iterator[tuple[str, object]]:
    def rules(prefix: str, section: Mapping[str, TargetRule]) -> Iterator[tuple[str, object]]:
        for glob, rule in section.items():
            yield from ((f'{prefix}rules."{glob}".{k}', v) for k, v in rule.model_dump(exclude_unset=True).items())

    yield "source.tables", pipeline.source.tables
    yield "channels", pipeline.channels
    yield from [("transactions", pipeline.transactions)] * bool(pipeline.transactions)
    yield from ((f"copy.{setting}", value) for setting, value in pipeline.copying if value is not None)
    yield from ((f"topics.{name}", f"{value} s") for name, value in Plan.of(pipeline).topics.items() if value)
    yield from rules("", pipeline.rules)
    for name, target in pipeline.targets.items():
        yield f"targets.{name}.tables", target.tables
        yield from rules(f"targets.{name}.", target.rules)


def _effects(old: Pipeline, new: Pipeline, names: list[TableName]) -> Iterator[str]:
    before, after = _Forms(old), _Forms(new)
    for name in names:
        verbs: dict[str, list[str]] = {}
        for target in {**old.targets, **new.targets}:
            was, now = before.of(name, target), after.of(name, target)
            if was != now:
                verb = (
                    "copy {} to {}"
                    if was is None
                    else "re-copy {} to {}"
                    if now
                    else "stop writing {} to {}; its rows stay"
                )
                verbs.setdefault(verb, []).append(target)
            if was and now and after.forgets_deleted(before, name, target):
                verbs.setdefault("remove the deleted rows of {} from {}", []).append(target)
        yield from (verb.format(name, ", ".join(targets)) for verb, targets in verbs.items())


class _Forms:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._selected = Patterns(pipeline.source.tables)
        self._routings = {name: Routing(pipeline, name) for name in pipeline.targets}

    def of(self, name: TableName, target: str) -> object | None:
        """Return everything that a table in a target depends on, or None if the target does not get the table."""
        routing = self._routings.get(target)
        if not routing or name not in self._selected or name not in routing.wanted:
            return None
        rules, secret = (capture_rule(self._pipeline, name), routing.rule(name)), self._pipeline.mask_secret
        texts = [rule.spelled(without=["rename"]) + rule.secret_digest(secret) for rule in rules]
        return texts, routing.name(name), routing.merges(name)

    def forgets_deleted(self, before: "_Forms", name: TableName, target: str) -> bool:
        """Whether a table loses the deleted rows that it has kept. A new `where` may be meant to hide some of them."""
        was, now = ((capture_rule(each._pipeline, name), each._routings[target].rule(name)) for each in (before, self))
        filtered = any(new.where not in (None, old.where) for old, new in zip(was, now, strict=True))
        kept = was[1].deletes == "soft" and drivers.may_mirror(self._pipeline.targets[target])
        return kept and (now[1].deletes != "soft" or filtered)
