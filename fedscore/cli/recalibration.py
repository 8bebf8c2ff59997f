"""`fedscore recalibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.client import Mapping
from fedscore.cli.scores import MemberOption, ScorePath
from fedscore.cli.terminal import note

commands = typer.Typer()


@commands.command()
def recalibrate(
    score: ScorePath,
    study: Annotated[Path, typer.Argument(help="The study file, which says how to read the outcome.")],
    table: Annotated[Path, typer.Argument(help="The hospital's patients, with their outcomes.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The score file to write.")],
    site: Annotated[str | None, typer.Option(metavar="NAME", help="The hospital, or one site of the table.")] = None,
    mapping: Mapping = None,
    keep_points: Annotated[bool, typer.Option("--keep-points", help="Fit only the table of risks.")] = False,
    member: MemberOption = None,
) -> None:
    """Fit a hospital's own score, from a shared or published one."""
    from fedscore.recalibration.recalibrate import recalibrated
    from fedscore.scores.files import load

    inputs = [*(score.glob("*.json") if score.is_dir() else [score]), study, table, mapping]
    if out.exists() and any(path and path.exists() and out.samefile(path) for path in inputs):
        raise typer.BadParameter("this is one of the files that are read", param_hint="--out")
    own, sentences = recalibrated(load(score, member), study, table, site, mapping, keep_points, note)
    own.save(out)
    typer.echo("\n\n".join([str(own), *sentences]))
    typer.echo(f"Saved as {out}", err=True)
