"""The command line. Exit codes: 0 done, 1 the answer is no, 2 could not run.

Each command imports what it alone needs, so that a service carries no other's libraries.
"""

import json
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tailrace.errors import TailraceError, Unavailable
from tailrace.pipeline import Pipeline
from tailrace.pipeline_file import read_pipeline
from tailrace.reports import writer_service
from tailrace.service import Service
from tailrace_control import requesting
from tailrace_control.logs import start_logging
from tailrace_control.private import PrivateServers

app = typer.Typer(
    help="Keeps other stores equal to a MySQL database, through Kafka.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, which hold rows and passwords
)

File = Annotated[Path, typer.Argument(metavar="FILE", help="The pipeline file.", show_default=False)]
Target = Annotated[str, typer.Argument(metavar="TARGET", help="A target's name in the file.", show_default=False)]


def _located(file: Path, *, source: bool = False, targets: Collection[str] = ()) -> Pipeline:
    return PrivateServers(file, read_pipeline(file, source=source, targets=targets)).located()


def _interrupt_on_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


@app.command()
def demo(seconds: Annotated[float, typer.Option(min=0, help="How long to keep the source busy.")] = 10) -> None:
    """Replicate a busy sample database into MySQL and PostgreSQL, prove them equal, and clean up."""
    from tailrace_control.demo.tour import run_demo

    start_logging("demo")
    _interrupt_on_signals()
    raise typer.Exit(0 if run_demo(Console(), seconds) else 1)


@app.command()
def check(file: File) -> None:
    """Look for what would stop the pipeline, and print the fix for each problem."""
    from tailrace_control.preflight import Preflight, has_run

    pipeline = read_pipeline(file)
    private = PrivateServers(file, pipeline)
    preflight = Preflight(pipeline, first=not private.have_data and not (pipeline.redis and has_run(pipeline)))
    for finding in preflight.findings:
        print(finding)
    if preflight.worst:
        raise typer.Exit(1)
    print(f"{pipeline.name} is ready: {len(preflight.tables)} tables to {', '.join(pipeline.targets)}")


@app.command()
def run(file: File) -> None:
    """Run all the services on this machine, until SIGINT or SIGTERM."""
    from tailrace_control.running import running

    start_logging("run")
    _interrupt_on_signals()
    with suppress(KeyboardInterrupt), running(file, read_pipeline(file), Console(stderr=True)) as pipeline:
        pipeline.until(lambda: False)


@app.command()
def capture(file: File) -> None:
    """Run the capture service alone."""
    from tailrace_capture.service import Capture

    start_logging("capture")
    Service(lambda: _located(file, source=True), "capture").serve(Capture)


@app.command()
def router(file: File) -> None:
    """Run the router alone."""
    from tailrace_router.service import Router

    start_logging("router")
    Service(lambda: _located(file), "router").serve(Router)


@app.command()
def writer(file: File, target: Target) -> None:
    """Run one target's writer alone."""
    from tailrace_writers.service import Writer

    start_logging(f"writer {target}")

    def read() -> Pipeline:
        requesting.check_target(pipeline := _located(file, targets=[target]), target)
        return pipeline

    Service(read, writer_service(target), shared=True).serve(lambda service: Writer(service, target))


@app.command()
def wait(
    file: File,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="By default there is none.")] = None,
) -> None:
    """Wait until every target holds all that the source has committed by now."""
    from tailrace_control import waiting

    outcome = waiting.wait(lambda: _located(file), float("inf") if timeout is None else timeout)
    for held in outcome.held:
        print(held, file=sys.stderr)
    if outcome.behind:
        print(f"time ran out while waiting for {'; '.join(outcome.behind[:10])}", file=sys.stderr)
    if not outcome.equal:
        raise typer.Exit(1)
    print("every target has caught up")


@app.command()
def status(file: File, as_json: Annotated[bool, typer.Option("--json", help="Print it for programs.")] = False) -> None:
    """Show lag, rates and state, by target and table."""
    from tailrace.board import Board
    from tailrace_control.display import render
    from tailrace_control.status import read_status

    pipeline = _located(file)
    found = read_status(pipeline, Board(pipeline))
    if as_json:
        print(json.dumps(asdict(found), indent=2))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(render(found))


@app.command()
def apply(file: File, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False) -> None:
    """Put changed tables, rules, channels and targets into effect, without a restart."""
    from tailrace_control.applying import Application
    from tailrace_control.preflight import Preflight

    pipeline = read_pipeline(file)
    application = Application(PrivateServers(file, pipeline).located())
    if not application.changes_anything:
        print("the file is in effect already")
        return
    preflight = Preflight(pipeline, first=False)
    difference = application.difference([table.name for table in preflight.tables])
    print(*difference.settings, "", *difference.effects or ["no table will be copied"], *preflight.findings, sep="\n")
    if preflight.stops_a_change:
        print("nothing was changed: apply the fixes above", file=sys.stderr)
        raise typer.Exit(1)
    if not yes:
        typer.confirm("Put this into effect? (--yes skips this question)", abort=True)
    application.put_into_effect()
    behind = application.await_services()
    print(
        f"version {application.plan.version} is in effect" + (f", but not yet in {', '.join(behind)}" if behind else "")
    )


@app.command()
def recopy(
    file: File,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="As schema.table.", show_default=False)],
    target: Annotated[str | None, typer.Option(help="By default, every target.")] = None,
) -> None:
    """Copy one table again, into a shadow that then takes its place."""
    requesting.recopy(_located(file), table, target)
    print(f"{table} will be copied again; tailrace wait returns when it is done")


@app.command()
def resume(file: File, target: Target) -> None:
    """Try a target's held tables again."""
    requesting.resume(_located(file), target)
    print(f"{target} will try its held tables again; tailrace wait tells whether they catch up")


def main() -> None:
    start_logging("tailrace")
    try:
        app(prog_name="tailrace")
    except TailraceError as error:
        if isinstance(error, Unavailable) and error.side in ("kafka", "redis"):
            error.remedy += "; a private one is up only while tailrace run is"
        print(error, file=sys.stderr)
        sys.exit(2)
