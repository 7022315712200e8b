"""The commands for writing a pipeline file."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from tailrace.config.json_schema import json_schema
from tailrace.config.pipeline_file import read_pipeline
from tailrace.errors import TailraceError
from tailrace_control.remedies import fill_in, remember_file
from tailrace_control.terminal import paragraph, say, say_script

_SOURCE = "mysql://user:password@host:port, with /database for just one; or postgresql://user:password@host/database."


def init(
    source_url: Annotated[str, typer.Argument(help=_SOURCE)],
    target_urls: Annotated[list[str], typer.Argument(metavar="TARGET_URL...")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path("pipeline.yaml"),
    name: Annotated[str | None, typer.Option(help="By default, one made from the source's schemas.")] = None,
) -> None:
    """Look at the source, write a pipeline file, and check it. Passwords become variables."""
    from tailrace_control.check.preflight import Preflight
    from tailrace_control.manage.init import draft

    remember_file(output)
    made = draft(source_url, target_urls, name)
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(made.text)
    except OSError as error:
        raise TailraceError(
            "pipeline file", f"cannot write {output}: {error.strerror}", "name another --output"
        ) from None
    try:
        pipeline = read_pipeline(output, environ=os.environ | made.passwords)
    except TailraceError:
        output.unlink()  # or it would stand in the way of the corrected command
        raise
    say(f"wrote {output}")
    preflight = Preflight(pipeline, first=True)
    preflight.find_conflicts(pipeline)
    for finding in preflight.findings:
        print(paragraph(finding))
    say_script(preflight.script)
    exports = [f"  export {variable}=..." for variable in made.passwords]
    if preflight.worst:
        say("next, fix the problems above, and then:", *exports, fill_in("  tailrace check FILE"))
        raise typer.Exit(1)
    say("next:", *exports, fill_in("  tailrace run FILE"))


def schema() -> None:
    """Print the JSON Schema of the pipeline file, for an editor."""
    print(json.dumps(json_schema(), indent=2))
