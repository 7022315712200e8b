"""The command that rebuilds a target from the topics."""

from typing import Annotated

import typer

from tailrace_control.commands.arguments import File, Target, Yes, confirm, served
from tailrace_control.remedies import fill_in
from tailrace_control.terminal import say

_UNTIL = "A time with its zone, a GTID or GTID set, before:GTID, a binlog position, an LSN, or mark:N."


def replay(
    file: File,
    target: Target,
    table: Annotated[list[str] | None, typer.Option(help="Rebuild only this table. It may be repeated.")] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help=_UNTIL)] = None,
    into: Annotated[
        str | None, typer.Option(metavar="SCHEMA", help="Build in this schema, beside the live tables.")
    ] = None,
    forward: Annotated[bool, typer.Option("--forward", help="Trust the target's stored positions.")] = False,
    rows_per_second: Annotated[int | None, typer.Option(min=1, help="By default there is no limit.")] = None,
    yes: Yes = False,
) -> None:
    """Roll a target forward or rebuild it from the topics, without the source."""
    from tailrace_control.replay import Replay, ReplayOptions
    from tailrace_control.replay.until import Until

    options = ReplayOptions(table or (), Until.parse(until) if until else None, into, forward, rows_per_second)
    with served(file, targets=[target]) as pipeline, Replay(pipeline, target, options) as work:
        say(*work.preview())
        confirm("Replay?", yes)
        replayed = work.run()
    unsure = [t for i, t in replayed.tables.items() if t.state != "live" or i in replayed.mark.stale]
    for report in unsure:
        say(f"{report.name} is not whole: {report.why or 'some of its rows were still to be read from the source'}")
        remedy = report.remedy or "name a later moment, or let the running pipeline copy the table"
        say(f"  fix: {fill_in(remedy, table=str(report.name))}")
    say(f"{len(replayed.tables) - len(unsure)} tables of {target} are as of {until or 'the end of the topics'}")
    if unsure:
        raise typer.Exit(1)
