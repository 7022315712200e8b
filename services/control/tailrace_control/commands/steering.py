"""The commands that watch and steer a running pipeline."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer
from rich.console import Console

from tailrace.config.pipeline_file import read_pipeline
from tailrace_control import requests
from tailrace_control.commands.arguments import AsJson, File, Table, Target, TargetOption, Yes, confirm, located
from tailrace_control.private_servers import PrivateServers
from tailrace_control.remedies import fill_in
from tailrace_control.terminal import paragraph, printable, say

_ROLLOUT = "For a deploy job: do not ask, leave checking the targets to their writers, and accept a first version."
_CHECK = "Exit with 1 unless every service is up and every table is live."
_FROM = "For a feed's table that you have loaded yourself: earliest, now, a time, or offsets. TABLE may be a glob."


def wait(
    file: File,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Give up after this long.")] = None,
) -> None:
    """Wait until every target holds all that the source has committed by now."""
    from tailrace_control.status import wait

    outcome = wait.wait(lambda: located(file), float("inf") if timeout is None else timeout)
    for held in outcome.held:
        print(paragraph(held), file=sys.stderr)
    if outcome.behind:
        print(f"time ran out while waiting for {printable('; '.join(outcome.behind[:10]))}", file=sys.stderr)
    if not outcome.equal:
        raise typer.Exit(1)
    print("every target has caught up")


def status(
    file: File, as_json: AsJson = False, check: Annotated[bool, typer.Option("--check", help=_CHECK)] = False
) -> None:
    """Show lag, rates and state, by target and table."""
    from tailrace.runtime.status_store import StatusStore
    from tailrace_control.status.display import render
    from tailrace_control.status.health import shortfalls
    from tailrace_control.status.model import read_status
    from tailrace_control.status.retained_wal import with_retained_wal

    pipeline = located(file)
    found = with_retained_wal(read_status(pipeline, StatusStore(pipeline)), lambda: read_pipeline(file, targets=()))
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(render(found), crop=False)
    if check and (failed := list(shortfalls(found))):
        print("\n".join(map(printable, failed)), file=sys.stderr)
        raise typer.Exit(1)


def apply(
    file: File, yes: Yes = False, rollout: Annotated[bool, typer.Option("--rollout", help=_ROLLOUT)] = False
) -> None:
    """Put changed tables, rules, channels and targets into effect, without a restart."""
    from tailrace_control.check.preflight import Preflight
    from tailrace_control.manage.apply import Application

    pipeline = read_pipeline(file, targets=() if rollout else None)
    application = Application(PrivateServers(file, pipeline).located())
    if not application.changes_anything:
        print("the file is in effect already")
        return
    preflight = Preflight(pipeline, first=False, targets=not rollout)
    preflight.find_conflicts(PrivateServers(file, pipeline).located())
    difference = application.difference([table.name for table in preflight.tables])
    say(*difference.settings, "", *difference.effects or ["no table will be copied"])
    for finding in preflight.findings:
        print(paragraph(finding))
    if preflight.stops_a_change and not (rollout and application.is_first):  # capture would store it unchecked too
        print("nothing was changed: apply the fixes above", file=sys.stderr)
        raise typer.Exit(1)
    confirm("Put this into effect?", yes or rollout)
    application.put_into_effect()
    behind = application.await_services()
    print(
        f"version {application.plan.version} is in effect" + (f", but not yet in {', '.join(behind)}" if behind else "")
    )


def recopy(
    file: File,
    table: Table,
    target: TargetOption = None,
    place: Annotated[str | None, typer.Option("--from", metavar="WHERE", help=_FROM)] = None,
) -> None:
    """Copy one table again, into a shadow that then takes its place."""
    if place:
        count = requests.reloaded(located(file, source=True), table, target, place)
        print(f"{count} tables keep the rows that they have, and go on from {place}")
        return
    requests.recopy(located(file), table, target)
    say(f"{table} will be copied again; " + fill_in("to wait for the copy, run: tailrace wait FILE"))


def pause(file: File, target: Target) -> None:
    """Stop writing a target, also across restarts. Its changes wait in Kafka."""
    if not requests.pause(located(file), target):
        late = f"{target} was asked to pause, but its writer has not stopped yet; run: tailrace status FILE"
        print(paragraph(late), file=sys.stderr)
        raise typer.Exit(1)
    say(fill_in(f"{target} is paused; to go on, run: tailrace resume FILE TARGET", target=target))


def resume(file: File, target: Target) -> None:
    """Go on writing a paused target, and try its held tables again."""
    requests.resume(located(file), target)
    say(fill_in(f"{target} is resumed, and tries its held tables again; to wait for them, run: tailrace wait FILE"))
