"""The list of commands, in the order of `tailrace --help`."""

from importlib import metadata
from typing import Annotated

import typer

from tailrace_control.commands import (
    destroy,
    k8s,
    letters,
    move,
    promote,
    replay,
    services,
    starting,
    steering,
    trace,
    verify,
)

app = typer.Typer(
    help="Keeps other stores equal to a MySQL or PostgreSQL database, through Kafka.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, which hold rows and passwords
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tailrace {metadata.version('tailrace')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version, and exit.")
    ] = False,
) -> None:
    pass


for command in (
    services.demo,
    starting.init,
    starting.schema,
    services.check,
    services.run,
    services.capture,
    services.router,
    services.writer,
    services.scrub,
    services.console,
    steering.wait,
    steering.status,
    steering.apply,
    steering.recopy,
    verify.verify,
    steering.pause,
    steering.resume,
    letters.dead_letters,
    replay.replay,
    move.move,
    promote.promote,
    trace.trace,
    k8s.k8s,
    destroy.destroy,
):
    app.command()(command)
