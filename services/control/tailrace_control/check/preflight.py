"""`check`: everything that would stop a pipeline, each with its fix."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tailrace.config.pipeline import Pipeline
from tailrace.config.routing import Routing
from tailrace.errors import TailraceError, Unavailable
from tailrace.findings import Finding, Severity
from tailrace.runtime.status_store import StatusStore
from tailrace_capture.source import source_of
from tailrace_control.admission.conflicts import conflicts
from tailrace_control.check.disk import disk_findings
from tailrace_control.check.loops import source_hops, target_hops
from tailrace_control.check.settings import idle_settings
from tailrace_control.check.stored_tables import stored_tables
from tailrace_control.check.topic_check import TopicCheck
from tailrace_control.remedies import fill_in
from tailrace_writers.preflight import target_findings


class Preflight:
    """Runs every check.

    `pipeline` is as its file has it, so private servers are left out. `first` says that it has never run.

    With `folder`, where private servers would keep their data, it also estimates the disk that the topics need, and
    tries Kafka's transactions.
    """

    def __init__(self, pipeline: Pipeline, *, first: bool, folder: Path | None = None, targets: bool = True) -> None:
        source = source_of(pipeline).check(first=first)
        self.findings = [*idle_settings(pipeline), *source.findings]
        self.tables = source.tables
        self.script = source.script if source.needs_script else ""  # for the source's administrator
        self._first, self._sources, self._targets = (
            first,
            source.fingerprints,
            list(pipeline.targets) if targets else [],
        )
        hops = source_hops(pipeline, source.tables) if self._targets and source.fingerprints else {}
        for name in self._targets:
            shaped, unfit = stored_tables(pipeline, name, source.tables, source.shaped.get(name, []))
            routing, through = Routing(pipeline, name), target_hops(pipeline, name, hops)
            origins = {routing.name(table.name): table.name for table in source.tables}
            found = target_findings(pipeline, name, shaped, source.fingerprints, through, origins)
            self.findings += [_about(name, finding) for finding in (*unfit, *found)]
        self._brokers = 1
        self.findings += self._servers(pipeline, thoroughly=folder is not None)
        if folder:
            self.findings += self._disk(pipeline, None if pipeline.kafka else folder)

    def find_conflicts(self, pipeline: Pipeline) -> list[Finding]:
        """Add and return the conflicts with another pipeline of this name.

        `pipeline` includes the private servers that are running.
        """
        found = list(conflicts(pipeline, self._targets, self._sources, first=self._first))
        self.findings += found
        return found

    def _servers(self, pipeline: Pipeline, *, thoroughly: bool) -> Iterator[Finding]:
        try:
            if pipeline.kafka:
                topics = TopicCheck(pipeline)
                self._brokers = topics.brokers
                yield from topics.findings()
                yield from topics.cluster_findings({table.name.schema for table in self.tables})
                yield from topics.transaction_findings() if thoroughly else ()
        except TailraceError as error:
            yield _unreachable(error)
        try:
            if pipeline.redis:
                StatusStore(pipeline).try_posting()
        except TailraceError as error:
            yield _unreachable(error)

    def _disk(self, pipeline: Pipeline, private: Path | None) -> Iterator[Finding]:
        """Estimate the topics' size. An error is ignored, since an earlier check has reported its cause."""
        with suppress(TailraceError):
            if self.tables and (volume := source_of(pipeline).volume([table.name for table in self.tables])):
                yield from disk_findings(volume, pipeline.topics, self._brokers, private)

    @property
    def worst(self) -> Severity:
        return max((finding.severity for finding in self.findings), default=Severity.NOTE)

    @property
    def stops_a_change(self) -> bool:
        """Whether a finding must stop `apply`.

        A target that is down does not, since it gets the change when it is back.
        """
        passing = [f for f in self.findings if isinstance(f.error, Unavailable) and f.error.side == "target"]
        return any(finding.severity >= Severity.PROBLEM and finding not in passing for finding in self.findings)


def _about(target: str, finding: Finding) -> Finding:
    error = finding.error
    return replace(
        finding, error=type(error)(error.side, f"{target}: {error.cause}", fill_in(error.remedy, target=target))
    )


def _unreachable(error: TailraceError) -> Finding:
    return Finding(error, Severity.UNSAFE if error.side == "pipeline file" else Severity.PROBLEM)


def setup_script(pipeline: Pipeline, *, first: bool) -> str:
    checked = source_of(pipeline).check(first=first)
    if checked.script:
        return checked.script
    if checked.findings and not checked.fingerprints:
        raise checked.findings[0].error
    raise TailraceError("source", "only a PostgreSQL source has a script", "leave out --script")


def has_run(pipeline: Pipeline) -> bool:
    with suppress(TailraceError):
        return StatusStore(pipeline).report("capture") is not None
    return False
