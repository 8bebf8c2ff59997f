"""`fedscore replay`, and the coordinator's and the hospital's commands for a deployed score."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedscore.cli import client as hospital
from fedscore.cli.development import Seed
from fedscore.cli.options import Delta, Epsilon
from fedscore.cli.server import HOME, Directory, open_coordinator_dir, server
from fedscore.cli.terminal import note, progress

if TYPE_CHECKING:
    from fedscore_client.followed_exports import FollowedExports
    from fedscore_server.monitoring.registry import Registry

commands = typer.Typer()

Study = Annotated[str | None, typer.Option(metavar="NAME", help="The study's name or code, if there are several.")]
Number = Annotated[int, typer.Argument(help="The version's number.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides; by default, the user who is logged in.")]
Reason = Annotated[str, typer.Option(help="Why, for the record.")]


@commands.command()
def replay(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    table: Annotated[Path, typer.Argument(help="One table, with the site column if the study names one.")],
    period: Annotated[str, typer.Option(metavar="COL", help="The column of weeks, months, years or dates.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the page and the versions.")],
    start: Annotated[
        str | None, typer.Option(metavar="PERIOD", help="The first period in which the score is used.")
    ] = None,
    refit_every: Annotated[int | None, typer.Option(min=1, help="Periods between the schedule's refits.")] = None,
    lag: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="How long after its window an outcome reaches monitoring.")
    ] = 0,
    epsilon: Epsilon = None,
    delta: Delta = None,
    seed: Seed = 0,
) -> None:
    """Develop, deploy, monitor and update a score over a table's calendar."""
    from fedscore.cores import using_cores
    from fedscore.study.study import load_study, with_privacy
    from fedscore_simulations.replay.page import PAGE_FILE
    from fedscore_simulations.replay.results import replay

    with progress() as show, using_cores():
        timeline = replay(
            with_privacy(load_study(study), epsilon, delta),
            table,
            period,
            out,
            start=start,
            refit_every=refit_every,
            lag=lag,
            seed=seed,
            progress=show,
            note=note,
        )
    typer.echo(timeline)
    typer.echo(f"The timeline is in {out / PAGE_FILE}", err=True)


@server.command()
def deploy(
    score: Annotated[Path, typer.Argument(help="A score file, or a result folder.")],
    member: Annotated[str | None, typer.Option(metavar="LABEL", help="Another score of the folder's front.")] = None,
    since: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The first day of monitoring; by default today."),
    ] = None,
    reason: Reason = "deployed by hand",
    by: By = None,
    study: Study = None,
    folder: Directory = HOME,
) -> None:
    """Send a score to the hospitals, and start monitoring it."""
    from fedscore_server.monitoring.deployments import decider, deploy

    coordinator_dir = open_coordinator_dir(folder)
    proposal = coordinator_dir.proposal(study, option="--study")
    version = deploy(coordinator_dir, proposal, score, member, decider(by), reason, since.date() if since else None)
    typer.echo(f"Version {version.number} is deployed.")
    _note_if_unsent(folder)
    if not proposal.study.date:
        note("The study names no `date` column, so the score will not be monitored.")


@server.command()
def versions(study: Study = None, folder: Directory = HOME) -> None:
    """List the versions, who has which, and the alarms with their evidence."""
    from fedscore_server.monitoring.deployments import open_registry, overview

    coordinator_dir = open_coordinator_dir(folder)
    with open_registry(coordinator_dir, proposal := coordinator_dir.deployed_proposal(study)) as registry:
        typer.echo("\n".join(overview(coordinator_dir, registry, proposal)))


@server.command()
def compare(first: Number, second: Number, study: Study = None, folder: Directory = HOME) -> None:
    """Print what differs between two versions."""
    from fedscore_server.monitoring.deployments import comparison

    with _registry(folder, study, deciding=False) as registry:
        typer.echo(comparison(registry.version(first), registry.version(second)))


@server.command()
def approve(number: Number, reason: Reason = "", by: By = None, study: Study = None, folder: Directory = HOME) -> None:
    """Deploy an update that is waiting."""
    from fedscore_server.monitoring.deployments import decider

    with _registry(folder, study) as registry:
        registry.approve(number, decider(by), reason)
    typer.echo(f"Version {number} is deployed.")
    _note_if_unsent(folder)


@server.command()
def reject(number: Number, reason: Reason = "", by: By = None, study: Study = None, folder: Directory = HOME) -> None:
    """Turn down an update that is waiting."""
    from fedscore_server.monitoring.deployments import decider

    with _registry(folder, study) as registry:
        registry.reject(number, decider(by), reason)
    typer.echo(f"Version {number} is rejected.")


@server.command()
def roll_back(
    to: Annotated[int | None, typer.Argument(help="The version to go back to; by default the parent.")] = None,
    reason: Reason = "",
    by: By = None,
    study: Study = None,
    folder: Directory = HOME,
) -> None:
    """Deploy an earlier version again."""
    from fedscore_server.monitoring.deployments import decider

    with _registry(folder, study) as registry:
        typer.echo(f"Version {registry.roll_back(decider(by), reason, to).number} is deployed again.")
    _note_if_unsent(folder)


@hospital.client.command()
def follow(
    exports: Annotated[Path, typer.Argument(help="A table that grows, or a folder of exports.")],
    stop: Annotated[bool, typer.Option("--stop", help="Stop following it. Its patients stay.")] = False,
    study: Study = None,
    folder: hospital.Directory = hospital.HOME,
) -> None:
    """Add a place where new patients arrive, besides the approved table."""
    followed = _exports(folder, study)
    (followed.unfollow if stop else followed.follow)(exports)
    paths = "".join(f"\n  {path}" for path in followed.followed.paths)
    typer.echo(f"Followed while a score is deployed:\n  the approved table{paths}")


@hospital.client.command()
def forget(
    patient: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A patient who opts out of every study, for good.")
    ] = None,
    export: Annotated[Path | None, typer.Option(metavar="PATH", help="A faulty export, or a folder of them.")] = None,
    study: Study = None,
    folder: hospital.Directory = hospital.HOME,
) -> None:
    """Take patients, or an export, out of what this hospital has stored. What has been sent stays sent."""
    from fedscore.scores.printing.text import counted
    from fedscore_client.opt_outs import forget_patients

    if bool(patient) == bool(export):
        raise typer.BadParameter("give either --patient or --export")
    if export:
        typer.echo(f"Forgotten: {counted(_exports(folder, study).forget_exports(export), 'file')}.")
        return
    if study:
        raise typer.BadParameter("--study has no effect with --patient, who is forgotten in every study")
    for unknown in forget_patients(hospital.open_site_dir(folder), patient or ()):
        note(f"Nothing was stored under the id {unknown!r}; check that the table spells it so.")
    typer.echo(f"Forgotten, and left out from now on: {counted(len(set(patient or ())), 'patient')}.")


@hospital.client.command()
def rebuild(study: Study = None, folder: hospital.Directory = hospital.HOME) -> None:
    """Make the record of patients afresh from the present files. Nobody is released a second time."""
    exports = _exports(folder, study)
    before = len(exports.current().patients)
    exports.rebuild()
    typer.echo(f"The record has {len(exports.record.patients):,} rows, where it had {before:,}.")


@hospital.client.command()
def score(study: Study = None, folder: hospital.Directory = hospital.HOME) -> None:
    """Show this hospital's own score, where its file is, and how it is doing here."""
    from fedscore_client.deployment import Deployment
    from fedscore_client.deployment_text import deployed
    from fedscore_client.own_scores import studied

    site_dir = hospital.open_site_dir(folder)
    deployment = Deployment(site_dir, proposal := site_dir.deployed_proposal(study, site_dir.has_score))
    monitor = deployment.monitor
    typer.echo("\n".join(deployed(site_dir, proposal, deployment, monitor) if monitor else studied(site_dir, proposal)))


def _exports(folder: Path, study: str | None) -> "FollowedExports":
    from fedscore_client.followed_exports import FollowedExports

    site_dir = hospital.open_site_dir(folder)
    return FollowedExports(site_dir, site_dir.deployed_proposal(study))


def _note_if_unsent(folder: Path) -> None:
    if not open_coordinator_dir(folder).is_running():
        note("The coordinator is not running, so the hospitals keep what they have until `fedscore server start`.")


@contextmanager
def _registry(folder: Path, study: str | None, *, deciding: bool = True) -> Iterator["Registry"]:
    from fedscore_server.monitoring.deployments import open_registry

    coordinator_dir = open_coordinator_dir(folder)
    proposal = coordinator_dir.deployed_proposal(study)
    if deciding:
        coordinator_dir.check_not_retired(proposal)
    with open_registry(coordinator_dir, proposal) as registry:
        yield registry
