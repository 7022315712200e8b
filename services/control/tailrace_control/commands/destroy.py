"""The command that removes a pipeline."""

import sys
from typing import Annotated

import typer

from tailrace_control.commands.arguments import File, Yes, confirm
from tailrace_control.terminal import say

_LEAVE = "Leave the slot and the publications in a PostgreSQL source, as when it is gone for good."


def destroy(
    file: File, yes: Yes = False, leave_source: Annotated[bool, typer.Option("--leave-source", help=_LEAVE)] = False
) -> None:
    """Remove the pipeline's topics and state, but never the targets' rows."""
    from tailrace_control.manage.destroy import Destruction

    def refuse_if_running() -> None:
        if running := destruction.running():
            remedy = "send SIGTERM to tailrace run, or to each service, or scale their deployments to 0"
            print(f"{destruction.name} is running: {', '.join(running)}\n  fix: {remedy}", file=sys.stderr)
            raise typer.Exit(1)

    destruction = Destruction(file, leave_source=leave_source)
    refuse_if_running()
    say(f"This removes the following from {destruction.name}:", *(f"  {line}" for line in destruction.preview()))
    confirm("Remove them for good?", yes)
    if not yes:  # the user may have taken long to answer
        refuse_if_running()
    say(*(f"note: {note}" for note in destruction.carry_out()), f"{destruction.name} is destroyed")
