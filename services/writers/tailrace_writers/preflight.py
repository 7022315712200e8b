"""Finds what would stop a writer, without changing anything."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from tailrace.config.pipeline import Pipeline
from tailrace.errors import Blocked, Refused, TailraceError
from tailrace.findings import Finding, Severity
from tailrace.model.table import FEED_ENGINE, Table, TableName
from tailrace.model.upstream import hop
from tailrace.shaping import ORIGIN_ID
from tailrace_writers.adoption_check import adoption_findings, landing_findings
from tailrace_writers.api.abilities import Adopting, Cascading, TwoPhase
from tailrace_writers.api.table_comment import Stamp
from tailrace_writers.connection.target import Target
from tailrace_writers.drivers import connect, is_the_source, owner_of
from tailrace_writers.schema.loops import loop_error
from tailrace_writers.schema.names import not_ours
from tailrace_writers.state.store import StateStore


def target_findings(
    pipeline: Pipeline,
    name: str,
    tables: Sequence[Table],
    sources: set[str],
    hops: Mapping[TableName, set[str]] = {},
    origins: Mapping[TableName, TableName] = {},
) -> Iterator[Finding]:
    """Yield the target's problems.

    `tables` are as this target gets them, and `sources` are their servers' fingerprints.

    `hops` maps each name in the target to the tables that its rows have come through, and `origins` to its name
    in the source.
    """
    try:
        with closing(connect(pipeline, name)) as target:
            if (server := target.identity()) in sources:
                yield Finding(is_the_source(name), Severity.UNSAFE)
                return
            yield from (Finding(loop_error(table, name)) for table in hops if hop(server, table) in hops[table])
            yield from map(Finding, target.problems(tables))
            for table in (table for table in tables if table.name in origins):
                yield from map(Finding, target.writer.option_problems(table, target.table_options(origins[table.name])))
            if pipeline.targets[name].commit == "two-phase":
                yield from map(Finding, target.need(TwoPhase).two_phase_problems(pipeline.channels))
            if not isinstance(target.writer, Cascading):
                yield from _cascades(name, tables)
            if target.remembers and not target.keeps_history:
                yield from _new_tables(target, pipeline, name, tables)
    except TailraceError as error:
        yield Finding(error, Severity.UNSAFE if error.side == "pipeline file" else Severity.PROBLEM)


def _cascades(name: str, tables: Sequence[Table]) -> Iterator[Finding]:
    if children := [t.name for t in tables if t.engine == "innodb" and any(key.cascades for key in t.foreign_keys)]:
        which = f"{children[0]}" + f" and of {len(children) - 1} more" * (len(children) > 1)
        cause = f"{name} gets cascades as rows, so before MySQL 9.6 capture keeps the rows of {which} on its disk"
        yield Finding(TailraceError("target", cause), Severity.NOTE)


def _new_tables(target: Target, pipeline: Pipeline, name: str, tables: Sequence[Table]) -> Iterator[Finding]:
    """Yield the findings about the tables that the target has yet to get from this pipeline."""
    ours = {record.table.name for record in StateStore(target).tables.values() if record.table}
    new = {table.name: table for table in tables if table.name not in ours}  # shards share one name
    policy, adopted = pipeline.targets[name].on_existing, []
    for table in new.values() if policy != "replace" else ():
        try:
            if (comment := target.stamp(table.name)) is None:
                continue
            if stamp := Stamp.parse(comment):
                if stamp.owner != owner_of(pipeline, name):
                    raise not_ours(table.name, name, stamp)
            elif policy == "adopt" or target.is_empty(table.name):
                adopted += [table] * (ORIGIN_ID not in table.positions and table.engine != FEED_ENGINE)
            else:
                raise not_ours(table.name, name, None)
        except (Blocked, Refused) as error:
            yield Finding(error)
    if isinstance(target.writer, Adopting):
        yield from landing_findings(target, name, list(new)) if new else ()
        yield from adoption_findings(target, adopted) if adopted else ()
