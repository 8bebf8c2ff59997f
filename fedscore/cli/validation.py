"""`fedscore validate`, and `fedscore server validate`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.scores import ScorePath
from fedscore.cli.server import HOME, Folder, Out, follow_job, open_seat, server
from fedscore.cli.terminal import note

commands = typer.Typer()

Against = Annotated[Path | None, typer.Option(metavar="SCORE", help="A second score to compare on the same patients.")]


@commands.command()
def validate(
    score: ScorePath,
    study: Annotated[Path, typer.Argument(help="The study file, which says how to read the outcome and the sites.")],
    tables: Annotated[list[Path], typer.Argument(help="A table a site, or one with the site column.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")],
    against: Against = None,
) -> None:
    """Test a score on patients that it was not developed on."""
    from fedscore.development import external
    from fedscore.storage import check_folder

    check_folder(out)
    external.check_unused(out)
    validated = external.validate(score, study, tables, against=against, note=note)
    validated.save(out)
    typer.echo(validated)
    typer.echo(f"Saved in {out}; the report is {out / 'report.html'}", err=True)


@server.command("validate")
def validate_across(
    score: ScorePath,
    study: Annotated[str | None, typer.Argument(help="The proposed study's name or code.")] = None,
    against: Against = None,
    out: Out = None,
    folder: Folder = HOME,
) -> None:
    """Test a score on the hospitals' patients, once every hospital has approved the study."""
    from fedscore.development.external import check_unused
    from fedscore.scores.files import load
    from fedscore_server.jobs.kinds import ExternalValidation
    from fedscore_server.jobs.queue import submit

    if out:
        check_unused(out)
    seat, job = open_seat(folder), ExternalValidation(scores=tuple(load(each) for each in (score, against) if each))
    follow_job(seat, submit(seat, seat.proposal(study), job), out)
