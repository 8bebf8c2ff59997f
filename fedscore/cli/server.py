"""`fedscore server`: the coordinator's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedscore.cli.options import Against
from fedscore.cli.terminal import note, progress, status_line

if TYPE_CHECKING:
    from fedscore_server.certificates import Credentials
    from fedscore_server.directory import CoordinatorDirectory
    from fedscore_server.jobs.queue import QueuedJob

commands = typer.Typer()
server = typer.Typer(help="Coordinate a consortium of hospitals.", no_args_is_help=True)
commands.add_typer(server, name="server")

HOME = Path("fedscore-coordinator")
Directory = Annotated[
    Path, typer.Option(metavar="DIR", envvar="FEDSCORE_COORDINATOR", help="The coordinator's folder.")
]
Site = Annotated[str, typer.Argument(help="The hospital's name.")]
Number = Annotated[int | None, typer.Argument(help="The job's number; by default the latest.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="A folder to copy the result to.")]
Certificate = Annotated[Path | None, typer.Option(help="Your own TLS certificate chain, in PEM.")]
Key = Annotated[Path | None, typer.Option(help="Its private key.")]
Authority = Annotated[Path | None, typer.Option(help="Its authority's certificate, if not a public one.")]


def own_credentials(
    certificate: Path | None, key: Path | None, authority: Path | None, address: str, present: str | None = None
) -> "Credentials | None":
    """The certificate for `address` that the options name, if they name one. `present` is the authority so far."""
    from fedscore.federation.enrolment import host_and_port
    from fedscore_server.certificates import Credentials

    if (certificate or key or authority) and not (certificate and key):
        raise typer.BadParameter("your own certificate needs both --certificate and --key")
    host = host_and_port(address)[0]
    return Credentials.from_files(certificate, key, authority, host, present) if certificate and key else None


def open_coordinator_dir(folder: Path) -> "CoordinatorDirectory":
    """Open the coordinator's folder. The server package is imported only when a command needs it."""
    from fedscore_server.directory import CoordinatorDirectory

    return CoordinatorDirectory(folder)


@server.command()
def create(
    name: Annotated[str, typer.Argument(help="The consortium's name.")],
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where the hospitals will reach the coordinator.")],
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
    folder: Directory = HOME,
) -> None:
    """Create a consortium, with its keys and certificate."""
    from fedscore_server.directory import CoordinatorDirectory

    credentials = own_credentials(certificate, key, authority, address)
    coordinator_dir = CoordinatorDirectory.create(folder, name, address, credentials)
    typer.echo(f"{name} is in {folder}. Its fingerprint is {coordinator_dir.charter.fingerprint}")


@server.command()
def invite(
    site: Site,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The invitation to write.")],
    folder: Directory = HOME,
) -> None:
    """Write an invitation for one hospital."""
    from fedscore.federation.directory import write_record

    write_record(open_coordinator_dir(folder).invite(site), out)
    typer.echo(f"Send {out} to {site}, for `fedscore client join`.")


@server.command()
def admit(
    application: Annotated[Path, typer.Argument(help="The file that `fedscore client join` wrote.")],
    fingerprint: Annotated[str | None, typer.Option(help="The one that the hospital read out; it must match.")] = None,
    folder: Directory = HOME,
) -> None:
    """Admit an invited hospital."""
    from fedscore.federation.directory import read_record
    from fedscore.federation.enrolment import Application

    member = open_coordinator_dir(folder).admit(read_record(Application, application), fingerprint)
    typer.echo(f"{member.name} is admitted. Its fingerprint is {member.fingerprint}")


@server.command()
def revoke(site: Site, folder: Directory = HOME) -> None:
    """Shut a hospital out at once, and for good under that key."""
    open_coordinator_dir(folder).revoke(site)
    typer.echo(f"{site} is revoked.")


@server.command()
def start(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where to listen, if elsewhere.")] = None,
    folder: Directory = HOME,
) -> None:
    """Run the coordinator until it is stopped."""
    from fedscore.federation.service import as_service
    from fedscore_server import process

    status_line.end()
    with as_service():
        process.start(open_coordinator_dir(folder), listen)


@server.command()
def propose(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    site: Annotated[list[str] | None, typer.Option(help="A hospital for the roster; by default every one.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    leave_sites_out: Annotated[
        bool, typer.Option("--leave-sites-out", help="Also validate so; only for an exact study.")
    ] = False,
    site_figures: Annotated[bool, typer.Option(help="Give figures for single sites in the report.")] = True,
    against: Against = None,
    again: Annotated[
        bool, typer.Option("--again", help="Make a fresh proposal of the same study, with a budget of its own.")
    ] = False,
    folder: Directory = HOME,
) -> None:
    """Put a study to the hospitals for approval. It is private, with epsilon = 4, unless it says otherwise."""
    from fedscore.federation.amendments import amendment
    from fedscore.federation.privacy.policy import Policy
    from fedscore.scores.files import load
    from fedscore.study.study import load_study
    from fedscore.validation.external.existing import study_against

    declared, existing = load_study(study), load(against) if against else None
    coordinator_dir = open_coordinator_dir(folder)
    earlier = set(coordinator_dir.proposals())
    proposal = coordinator_dir.propose(
        study_against(declared, existing, note) if existing else declared,
        site or (),
        seed=seed,
        leave_sites_out=leave_sites_out,
        site_level=site_figures,
        against=existing,
        again=again,
    )
    typer.echo(f"{proposal.label} is proposed to {', '.join(proposal.members)}.")
    for line in amendment(coordinator_dir, proposal):
        typer.echo(line)
    if proposal.digest in earlier:
        typer.echo("It had been proposed before, and what it has spent stays spent. For a fresh budget, give --again.")
    if len(proposal.roster) < (fewest := Policy().fewest_sites):
        typer.echo(f"A hospital refuses a roster of under {fewest}, unless its policy lowers `fewest_sites`.")
    if (privacy := proposal.study.privacy) and privacy.epsilon:
        typer.echo(f"It is differentially private, with ε = {privacy.epsilon:g} and δ = {privacy.delta:g}.")
    else:
        typer.echo("It is exact, so each hospital's policy must set `allow_exact = true`.")
        if existing:
            typer.echo(f"For {existing.name!r} it must also set `typed_terms = true`.")
    if proposal.study.date:
        days = proposal.study.monitoring.patience_days
        typer.echo(f"Monitoring will expect every outcome {days:g} days after its window (`patience_days`).")


@server.command()
def change_roster(
    add: Annotated[list[str] | None, typer.Option(metavar="SITE", help="An admitted hospital that joins.")] = None,
    remove: Annotated[list[str] | None, typer.Option(metavar="SITE", help="A hospital that leaves.")] = None,
    study: Annotated[str | None, typer.Option(metavar="NAME", help="The study's name or code, if needed.")] = None,
    folder: Directory = HOME,
) -> None:
    """Propose a new roster for a deployed score, with each hospital's present key. Monitoring goes on meanwhile."""
    coordinator_dir = open_coordinator_dir(folder)
    proposal = coordinator_dir.change_roster(coordinator_dir.deployed_proposal(study), add or (), remove or ())
    typer.echo(f"The new roster {proposal.label} is proposed to {', '.join(proposal.members)}. Each must approve it.")


@server.command()
def run(
    study: Annotated[str | None, typer.Argument(help="The proposed study's name or code.")] = None,
    out: Out = None,
    folder: Directory = HOME,
) -> None:
    """Develop a score, once every hospital has approved. The job goes on if this command is interrupted."""
    from fedscore_server.jobs.kinds import Development
    from fedscore_server.jobs.queue import submit

    coordinator_dir = open_coordinator_dir(folder)
    follow_job(coordinator_dir, submit(coordinator_dir, coordinator_dir.proposal(study), Development()), out)


@server.command()
def resume(number: Number = None, out: Out = None, folder: Directory = HOME) -> None:
    """Follow a job to its result. One that has stopped goes on from its last round."""
    from fedscore_server.jobs.queue import queued_job

    coordinator_dir = open_coordinator_dir(folder)
    (resumed := queued_job(coordinator_dir, number)).resume()
    follow_job(coordinator_dir, resumed, out)


@server.command()
def cancel(number: Number = None, folder: Directory = HOME) -> None:
    """Stop a job, so that the next can run."""
    from fedscore_server.jobs.queue import queued_job

    (cancelled := queued_job(open_coordinator_dir(folder), number)).cancel()
    typer.echo(f"Job {cancelled.number} is cancelled.")


def follow_job(coordinator_dir: "CoordinatorDirectory", queued_job: "QueuedJob", out: Path | None) -> None:
    """Show a job's progress until it ends, then print its result and copy that to `out`."""
    from fedscore_server.jobs.queue import follow

    with progress() as show:
        text = follow(coordinator_dir, queued_job, show)
    typer.echo(text)
    if out:
        queued_job.copy_result(out)
    typer.echo(f"Saved in {out or queued_job.result}", err=True)
