"""The commands that start a pipeline, or one of its services."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from tailrace.config.pipeline import Pipeline
from tailrace.config.pipeline_file import LatestFile, read_pipeline
from tailrace.runtime import heap
from tailrace.runtime.bindings import SOURCE
from tailrace.runtime.reports import SCRUB, writer_service
from tailrace.runtime.service import Service
from tailrace_control import requests
from tailrace_control.admission.admit import Admission
from tailrace_control.commands.arguments import File, Target, interrupt_on_signals, located
from tailrace_control.logs import start_logging
from tailrace_control.private_servers import PrivateServers, data_folder
from tailrace_control.terminal import paragraph, say_script

Listen = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here."),
]
ConsoleAt = Annotated[str | None, typer.Option("--listen", metavar="HOST:PORT", help="The console's address.")]

_SCRIPT = "Print only the SQL that sets up a PostgreSQL source."


def demo(seconds: Annotated[float, typer.Option(min=0, help="How long to keep the source busy.")] = 10) -> None:
    """Replicate busy sample databases from MySQL and from PostgreSQL, prove the targets equal, and clean up."""
    from tailrace_control.demo.tour import run_demo

    start_logging("demo")
    interrupt_on_signals()
    raise typer.Exit(0 if run_demo(Console(), seconds) else 1)


def check(file: File, script: Annotated[bool, typer.Option("--script", help=_SCRIPT)] = False) -> None:
    """Look for what would stop the pipeline, and print the fix for each problem."""
    from tailrace_control.check.preflight import Preflight, has_run, setup_script

    pipeline = read_pipeline(file, targets=()) if script else read_pipeline(file, console=True)
    private = PrivateServers(file, pipeline)
    first = not private.have_data and not (pipeline.redis and has_run(pipeline))
    if script:
        print(setup_script(pipeline, first=first), end="")
        return
    preflight = Preflight(pipeline, first=first, folder=private.folder)
    preflight.find_conflicts(private.located() if all(server.owned for server in private.servers) else pipeline)
    for finding in preflight.findings:
        print(paragraph(finding))
    say_script(preflight.script)
    if preflight.worst:
        raise typer.Exit(1)
    print(f"{pipeline.name} is ready: {len(preflight.tables)} tables to {', '.join(pipeline.targets)}")


def run(
    file: File,
    once: Annotated[bool, typer.Option("--once", help="Copy, catch up, and exit: with 1 if a table is held.")] = False,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="For --once: give up then, and exit with 1.")
    ] = None,
    listen: ConsoleAt = None,
) -> None:
    """Run all the services and the console on this machine, until SIGINT or SIGTERM."""
    from tailrace_control.console.server import Console as WebConsole
    from tailrace_control.run.run import running

    if timeout is not None and not once:
        raise typer.BadParameter("it is for --once", param_hint="--timeout")
    start_logging("run")
    interrupt_on_signals()
    pipeline = read_pipeline(file, console=True)
    with (
        suppress(KeyboardInterrupt),
        closing(WebConsole(_rereading(file), listen)),
        running(file, pipeline, Console(stderr=True)) as services,
    ):
        if once:
            raise typer.Exit(0 if services.catch_up(float("inf") if timeout is None else timeout) else 1)
        services.until(lambda: False)
    raise typer.Exit(int(once))  # it was interrupted


def console(file: File, listen: ConsoleAt = None) -> None:
    """Serve the console, the pipeline's metrics and its schemas, and send its alerts."""
    from tailrace_control.console.server import Console as WebConsole

    start_logging("console")
    interrupt_on_signals()
    with suppress(KeyboardInterrupt), closing(WebConsole(_rereading(file), listen)):
        threading.Event().wait()


def _rereading(file: Path) -> Callable[[], Pipeline]:
    return LatestFile(lambda: located(file, console=True)).read_again


def _ready(service: Service, listen: str | None, part: str | None = None) -> Service:
    """`part` is the source or the target that the service must be able to log in to."""
    heap.keep_warm()
    service.stop_on_signals()
    if listen:
        from tailrace.runtime.metrics import expose
        from tailrace_control.admission.logins import log_in

        expose(service, listen, None if part is None else lambda: log_in(service.file, part))
    return service


def capture(file: File, listen: Listen = None) -> None:
    """Run the capture service alone."""
    from tailrace_capture.service import Capture

    start_logging("capture")
    service = Service(lambda: located(file, source=True), "capture")
    folder = data_folder(file, service.file.name)
    Admission(_ready(service, listen, SOURCE), file, SOURCE).serve(partial(Capture, folder=folder))


def router(file: File, listen: Listen = None) -> None:
    """Run the router alone."""
    from tailrace_router.service import Router

    start_logging("router")
    Admission(_ready(Service(lambda: located(file), "router"), listen), file, None).serve(Router)


def scrub(file: File, listen: Listen = None) -> None:
    """Run the scrub alone: it keeps comparing every table with the source, and repairs what differs."""
    from tailrace_control.scrub.service import Scrubber

    start_logging("scrub")
    service = Service(lambda: located(file, source=True, targets=None), SCRUB)
    Admission(_ready(service, listen, SOURCE), file, None).serve(Scrubber)


def writer(file: File, target: Target, listen: Listen = None) -> None:
    """Run one target's writer alone."""
    from tailrace_writers.drivers import shares_channels
    from tailrace_writers.service import WriterService

    start_logging(f"writer {target}")

    def read() -> Pipeline:
        requests.check_target(pipeline := located(file, targets=[target]), target)
        return pipeline

    shared = shares_channels(read().targets[target])
    service = _ready(Service(read, writer_service(target), shared=shared, fenced=shared), listen, target)
    Admission(service, file, target).serve(lambda service: WriterService(service, target))
