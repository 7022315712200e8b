"""Logs in to a service's database, for its readiness probe, and changes nothing."""

from contextlib import closing, suppress

from tailrace.config.pipeline import Pipeline
from tailrace.errors import Blocked, Missing, Refused
from tailrace.model.table import TableName
from tailrace.runtime.bindings import SOURCE
from tailrace_capture.source import source_of
from tailrace_writers.drivers import connect, writer_type


def log_in(pipeline: Pipeline, part: str) -> None:
    """`part` is the source, or a target's name."""
    if part == SOURCE:
        source_of(pipeline).servers()
    elif writer_type(pipeline.targets[part]).logs_in:
        with closing(connect(pipeline, part)) as target, suppress(Blocked, Missing, Refused):
            target.writer.exists(TableName("tailrace", "check"))  # some writers connect only when first used
