"""The commands that start a pipeline, or one of its services."""

from contextlib import suppress
from typing import Annotated

import typer
from rich.console import Console

from tailrace.pipeline import Pipeline
from tailrace.pipeline_file import read_pipeline
from tailrace.reports import writer_service
from tailrace.service import Service
from tailrace_control import requesting
from tailrace_control.commands.arguments import File, Target, interrupt_on_signals, located
from tailrace_control.logs import start_logging
from tailrace_control.private import PrivateServers


def demo(seconds: Annotated[float, typer.Option(min=0, help="How long to keep the source busy.")] = 10) -> None:
    """Replicate a busy sample database into MySQL and PostgreSQL, prove them equal, and clean up."""
    from tailrace_control.demo.tour import run_demo

    start_logging("demo")
    interrupt_on_signals()
    raise typer.Exit(0 if run_demo(Console(), seconds) else 1)


def check(file: File) -> None:
    """Look for what would stop the pipeline, and print the fix for each problem."""
    from tailrace_control.preflight import Preflight, has_run

    pipeline = read_pipeline(file)
    private = PrivateServers(file, pipeline)
    first = not private.have_data and not (pipeline.redis and has_run(pipeline))
    preflight = Preflight(pipeline, first=first, folder=private.folder)
    for finding in preflight.findings:
        print(finding)
    if preflight.worst:
        raise typer.Exit(1)
    print(f"{pipeline.name} is ready: {len(preflight.tables)} tables to {', '.join(pipeline.targets)}")


def run(file: File) -> None:
    """Run all the services on this machine, until SIGINT or SIGTERM."""
    from tailrace_control.running import running

    start_logging("run")
    interrupt_on_signals()
    with suppress(KeyboardInterrupt), running(file, read_pipeline(file), Console(stderr=True)) as pipeline:
        pipeline.until(lambda: False)


def capture(file: File) -> None:
    """Run the capture service alone."""
    start_logging("capture")
    service = Service(lambda: located(file, source=True), "capture")
    if service.file.source.format:
        from tailrace_capture.feeds.service import FeedCapture

        service.serve(FeedCapture)
    else:
        from tailrace_capture.service import Capture

        service.serve(Capture)


def router(file: File) -> None:
    """Run the router alone."""
    from tailrace_router.service import Router

    start_logging("router")
    Service(lambda: located(file), "router").serve(Router)


def writer(file: File, target: Target) -> None:
    """Run one target's writer alone."""
    from tailrace_writers.drivers import is_adapted
    from tailrace_writers.service import Writer

    start_logging(f"writer {target}")

    def read() -> Pipeline:
        requesting.check_target(pipeline := located(file, targets=[target]), target)
        return pipeline

    settings = read().targets[target]
    shared = settings.commit != "two-phase" and not is_adapted(settings)  # these need all channels in one process
    Service(read, writer_service(target), shared=shared).serve(lambda service: Writer(service, target))
