"""`check`: everything that would stop a pipeline, each with its fix."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tailrace.board import Board
from tailrace.errors import TailraceError, Unavailable
from tailrace.findings import Finding, Severity
from tailrace.kafka import Kafka
from tailrace.pipeline import Pipeline
from tailrace_capture.preflight import SourceCheck
from tailrace_writers.preflight import target_findings


class Preflight:
    """`pipeline` is as its file has it, so private servers are left out. `first`: it has yet to run."""

    def __init__(self, pipeline: Pipeline, *, first: bool) -> None:
        source = SourceCheck(pipeline)
        self.findings = list(source.findings())
        self.findings += filter(None, [source.start_problem()] if first else [])
        self.tables = source.tables
        for name in pipeline.targets:
            found = target_findings(pipeline, name, source.shaped.get(name, []), source.fingerprint)
            self.findings += [_about(name, finding) for finding in found]
        self.findings += _servers(pipeline)

    @property
    def worst(self) -> Severity:
        return max((finding.severity for finding in self.findings), default=Severity.NOTE)

    @property
    def stops_a_change(self) -> bool:
        """A target that is down does not: it gets the change when it is back."""
        passing = [f for f in self.findings if isinstance(f.error, Unavailable) and f.error.side == "target"]
        return any(finding.severity >= Severity.PROBLEM and finding not in passing for finding in self.findings)


def _about(target: str, finding: Finding) -> Finding:
    error = finding.error
    return replace(finding, error=type(error)(error.side, f"{target}: {error.cause}", error.remedy))


def _servers(pipeline: Pipeline) -> Iterator[Finding]:
    clients: list[type[Kafka | Board]] = [*([Kafka] if pipeline.kafka else []), *([Board] if pipeline.redis else [])]
    for client in clients:
        try:
            client(pipeline).ping()
        except TailraceError as error:
            yield Finding(error, Severity.UNSAFE if error.side == "pipeline file" else Severity.PROBLEM)


def has_run(pipeline: Pipeline) -> bool:
    with suppress(TailraceError):
        return Board(pipeline).report("capture") is not None
    return False
