"""The command that turns a standby into the primary."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from tailrace_control.commands.arguments import File, Target, Yes, served
from tailrace_control.requests import check_target

_FORCE = "Go on although some tables are not whole, or the source has changes that the target lacks."
_PREPARE = "Only build the indexes that take long, while the application still writes to the source."
_SCRIPT = "Write the SQL for whatever cannot be made to this file."
_WAY_BACK = "Write a pipeline that leads back to the source to this file, and prepare it."
Force = Annotated[bool, typer.Option("--force", help=_FORCE)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be made and what would not, and stop.")]
Prepare = Annotated[bool, typer.Option("--prepare", help=_PREPARE)]
Script = Annotated[Path | None, typer.Option("--script", metavar="FILE", help=_SCRIPT, show_default=False)]
WayBackFile = Annotated[Path | None, typer.Option("--way-back", metavar="FILE", help=_WAY_BACK, show_default=False)]


def promote(
    file: File,
    target: Target,
    dry_run: DryRun = False,
    prepare: Prepare = False,
    script: Script = None,
    way_back: WayBackFile = None,
    yes: Yes = False,
    force: Force = False,
) -> None:
    """Make a MySQL or PostgreSQL target ready for the application's writes. The source may be down."""
    from tailrace_control.promote.dialogue import Choices, Dialogue
    from tailrace_control.promote.promotion import Promotion
    from tailrace_control.promote.source import OldSource
    from tailrace_control.promote.way_back import WayBack

    if script and script.resolve() in (file.resolve(), way_back and way_back.resolve()):
        raise typer.BadParameter("it would overwrite a pipeline file", param_hint="--script")
    if force and way_back:
        why = "a way back would delete from the old primary the rows that --force gives up, so pass only one of them"
        raise typer.BadParameter(why, param_hint="--force")
    with served(file, targets=[target]) as pipeline, ExitStack() as resources:
        check_target(pipeline, target)
        promotion = Promotion(pipeline, target, resources)
        back = WayBack(file, promotion.pipeline, target, way_back) if way_back else None
        choices = Choices(yes, force, dry_run, prepare, script, back)
        if not Dialogue(promotion, OldSource(file), target, choices).run():
            raise typer.Exit(1)
