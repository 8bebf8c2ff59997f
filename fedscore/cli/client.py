"""`fedscore client`: a hospital's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedscore.cli.terminal import note

if TYPE_CHECKING:
    from fedscore_client.office import Office

commands = typer.Typer()
client = typer.Typer(help="Take part in a consortium as a hospital.", no_args_is_help=True)
commands.add_typer(client, name="client")

HOME = Path("fedscore-hospital")
Folder = Annotated[Path, typer.Option(metavar="DIR", envvar="FEDSCORE_HOSPITAL", help="The hospital's folder.")]
Study = Annotated[str | None, typer.Argument(help="The study's name or code; needless if there is only one.")]
Table = Annotated[Path, typer.Option(metavar="FILE", help="The hospital's table, with a row a patient.")]
Mapping = Annotated[Path | None, typer.Option(metavar="FILE", help="How the table differs from the study.")]


def open_office(folder: Path) -> "Office":
    from fedscore_client.office import Office

    return Office(folder)


@client.command()
def join(
    invitation: Annotated[Path, typer.Argument(help="The file that the coordinator sent.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The application to send back.")] = Path("application.json"),
    folder: Folder = HOME,
) -> None:
    """Make this hospital's keys, and its application to the consortium."""
    from fedscore.wire.papers import Invitation, keep, read
    from fedscore_client.description import fingerprints
    from fedscore_client.office import Office

    office = Office.join(folder, read(Invitation, invitation))
    keep(office.application(), out)
    typer.echo(f"{fingerprints(office)}\n\nSend {out} to the coordinator, and compare both fingerprints by phone.")


@client.command()
def start(
    proxy: Annotated[str | None, typer.Option(metavar="URL", help="An HTTP proxy to tunnel through.")] = None,
    folder: Folder = HOME,
) -> None:
    """Receive studies, and answer the approved ones, until stopped."""
    from fedscore_client.node import Node
    from fedscore_client.running import as_service

    with as_service():
        Node(open_office(folder), proxy).run()


@client.command()
def status(folder: Folder = HOME) -> None:
    """Show the fingerprints, and each proposed study with this hospital's decision."""
    from fedscore_client.description import status

    typer.echo(status(open_office(folder)))


@client.command()
def show(study: Study = None, folder: Folder = HOME) -> None:
    """Describe a proposed study in plain words, with its roster."""
    from fedscore_client.description import describe

    office = open_office(folder)
    typer.echo(describe(office, office.proposal(study)))


@client.command("map")
def draft_mapping(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The mapping to write.")],
    study: Study = None,
    folder: Folder = HOME,
) -> None:
    """Draft a mapping, in which to give local column names, spellings and units."""
    from fedscore_client.mapping_draft import save_mapping_draft

    save_mapping_draft(open_office(folder).proposal(study).study, out)
    typer.echo(f"Edit {out}, and give it to `check` and `approve` with --mapping.")


@client.command()
def check(table: Table, study: Study = None, mapping: Mapping = None, folder: Folder = HOME) -> None:
    """Say what the table lacks or holds wrongly. Nothing leaves the hospital."""
    from fedscore.study.sites import read_site
    from fedscore.study.summary import summarise_site

    office = open_office(folder)
    declared = office.proposal(study).study
    typer.echo(summarise_site(declared, office.name, read_site(declared, table, mapping, note=note)))
    typer.echo("No faults found.")


@client.command()
def approve(
    table: Table,
    study: Study = None,
    mapping: Mapping = None,
    new_key: Annotated[list[str] | None, typer.Option(metavar="SITE", help="Accept this site's changed key.")] = None,
    folder: Folder = HOME,
) -> None:
    """Agree to answer a study's questions from a table."""
    office = open_office(folder)
    proposal = office.proposal(study)
    cohort = office.approve(proposal, table, mapping, new_keys=tuple(new_key or ()), note=note)
    typer.echo(f"{proposal.label} is approved, for the {len(cohort):,} rows of {table}.")


@client.command("withdraw", help="Stop answering a study that was approved, from its next question on.")
@client.command("refuse", help="Turn a study down.")
def decline(study: Study = None, folder: Folder = HOME) -> None:
    office = open_office(folder)
    proposal = office.proposal(study)
    typer.echo(f"{proposal.label}: {office.decline(proposal)}.")


@client.command()
def audit(
    entry: Annotated[int | None, typer.Argument(help="An entry to show in full.")] = None, folder: Folder = HOME
) -> None:
    """Print the log of every decision, question and answer, and verify its chain of hashes."""
    log = open_office(folder).log
    for verified in log.verified():
        if entry is None:
            typer.echo(verified)
    if entry is not None:
        typer.echo("\n".join(log.detail(entry)))
    head = log.head()
    typer.echo(f"The chain of {head.number:,} entries is whole. It ends in {head.digest}")
