"""`fedscore validate`, and `fedscore server validate`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Against, Delta, Epsilon
from fedscore.cli.scores import ScorePath
from fedscore.cli.server import HOME, Directory, Out, follow_job, open_coordinator_dir, server
from fedscore.cli.terminal import note

commands = typer.Typer()


@commands.command()
def validate(
    score: ScorePath,
    study: Annotated[Path, typer.Argument(help="The study file, which says how to read the outcome and the sites.")],
    tables: Annotated[list[Path], typer.Argument(help="A table a site, or one with the site column.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.")],
    against: Against = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    seed: Annotated[int, typer.Option(help="The seed of the simulated noise.")] = 0,
) -> None:
    """Test a score on patients that it was not developed on."""
    from fedscore.storage import check_folder
    from fedscore.validation.external import validate as external

    check_folder(out)
    external.check_unused(out)
    validated = external.validate(
        score, study, tables, against=against, epsilon=epsilon, delta=delta, seed=seed, note=note
    )
    validated.save(out)
    typer.echo(validated)
    typer.echo(f"Saved in {out}; the report is {out / 'report.html'}", err=True)


@server.command("validate")
def validate_across(
    score: ScorePath,
    study: Annotated[str | None, typer.Argument(help="The proposed study's name or code.")] = None,
    against: Against = None,
    share: Annotated[
        float | None,
        typer.Option(min=0.01, max=1, help="How much to spend of a private study's remaining budget; by default half."),
    ] = None,
    out: Out = None,
    folder: Directory = HOME,
) -> None:
    """Test a score on the hospitals' patients, once every hospital has approved the study."""
    from fedscore.scores.files import load
    from fedscore.validation.external.validate import check_unused
    from fedscore_server.jobs.kinds import ExternalValidation
    from fedscore_server.jobs.queue import submit

    if out:
        check_unused(out)
    coordinator_dir = open_coordinator_dir(folder)
    job = ExternalValidation(scores=tuple(load(each) for each in (score, against) if each), share=share)
    follow_job(coordinator_dir, submit(coordinator_dir, coordinator_dir.proposal(study), job), out)
