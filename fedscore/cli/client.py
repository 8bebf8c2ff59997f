"""`fedscore client`: a hospital's commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedscore.cli.terminal import note, status_line

if TYPE_CHECKING:
    from fedscore_client.directory import SiteDirectory

commands = typer.Typer()
client = typer.Typer(help="Take part in a consortium as a hospital.", no_args_is_help=True)
commands.add_typer(client, name="client")

HOME = Path("fedscore-hospital")
Directory = Annotated[Path, typer.Option(metavar="DIR", envvar="FEDSCORE_HOSPITAL", help="The hospital's folder.")]
Study = Annotated[str | None, typer.Argument(help="The study's name or code; needless if there is only one.")]
Table = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The hospital's table or .sql query, unless the mapping names one.")
]
Mapping = Annotated[Path | None, typer.Option(metavar="FILE", help="How the table differs from the study.")]


def open_site_dir(folder: Path) -> "SiteDirectory":
    """Open a hospital's folder. The client package is imported only when a command needs it."""
    from fedscore_client.directory import SiteDirectory

    return SiteDirectory(folder)


def _with_sound_ledger(folder: Path) -> "SiteDirectory":
    """Open a hospital's folder for a command that rests on what has been spent."""
    from fedscore_client.restores import notice_restore

    notice_restore(site_dir := open_site_dir(folder))
    return site_dir


@client.command()
def join(
    invitation: Annotated[Path, typer.Argument(help="The file that the coordinator sent.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The application to send back.")] = Path("application.json"),
    new_key: Annotated[bool, typer.Option("--new-key", help="Replace the folder's key, and keep the rest.")] = False,
    folder: Directory = HOME,
) -> None:
    """Make this hospital's keys, and its application to the consortium."""
    from fedscore.federation.directory import read_record, write_record
    from fedscore.federation.enrolment import Invitation
    from fedscore_client.description import fingerprints
    from fedscore_client.directory import SiteDirectory

    site_dir = (SiteDirectory.with_new_key if new_key else SiteDirectory.join)(
        folder, read_record(Invitation, invitation)
    )
    write_record(site_dir.application(), out)
    typer.echo(f"{fingerprints(site_dir)}\n\nSend {out} to the coordinator, and compare both fingerprints by phone.")


@client.command()
def start(
    proxy: Annotated[
        str | None, typer.Option(metavar="URL", help="An HTTP proxy. Its password goes in FEDSCORE_PROXY_PASSWORD.")
    ] = None,
    proxy_authority: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate authority of a proxy that inspects TLS.")
    ] = None,
    folder: Directory = HOME,
) -> None:
    """Receive studies, and answer the approved ones, until stopped."""
    from fedscore.federation.service import as_service
    from fedscore_client.node import Node
    from fedscore_client.proxy import Proxy

    status_line.end()
    with as_service():
        Node(open_site_dir(folder), Proxy(proxy, proxy_authority)).run()


@client.command()
def show(study: Study = None, folder: Directory = HOME) -> None:
    """Describe a proposed study in plain words, with its roster."""
    from fedscore_client.description import describe

    site_dir = _with_sound_ledger(folder)
    typer.echo(describe(site_dir, site_dir.proposal(study, latest=True, preferring=[site_dir.is_undecided])))


@client.command("map")
def draft_mapping(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The mapping to write.")],
    study: Study = None,
    folder: Directory = HOME,
) -> None:
    """Draft a mapping, in which to give local column names, spellings and units."""
    from fedscore_client.mapping_draft import save_mapping_draft

    save_mapping_draft(open_site_dir(folder).proposal(study).study, out)
    typer.echo(f"Edit {out}, and give it to `check` and `approve` with --mapping.")


@client.command()
def check(study: Study = None, table: Table = None, mapping: Mapping = None, folder: Directory = HOME) -> None:
    """Say what the table lacks or holds wrongly. Nothing leaves the hospital."""
    from fedscore.data.sites import read_site
    from fedscore.data.summary import summarise_site
    from fedscore.study.mapping import table_or_query

    table = table_or_query(table, mapping)
    site_dir = open_site_dir(folder)
    declared = site_dir.proposal(study).study
    typer.echo(summarise_site(declared, site_dir.name, read_site(declared, table, mapping, note=note)))
    typer.echo("No faults found.")


@client.command()
def approve(
    study: Study = None,
    table: Table = None,
    mapping: Mapping = None,
    new_key: Annotated[list[str] | None, typer.Option(metavar="SITE", help="Accept this site's changed key.")] = None,
    population: Annotated[
        str, typer.Option(metavar="NAME", help="These patients are in none of your other populations' studies.")
    ] = "",
    folder: Directory = HOME,
) -> None:
    """Agree to answer a study's questions from a table."""
    from fedscore.study.mapping import table_or_query

    table = table_or_query(table, mapping)
    site_dir = _with_sound_ledger(folder)
    proposal = site_dir.proposal(study, latest=True)
    cohort = site_dir.approve(proposal, table, mapping, new_keys=tuple(new_key or ()), population=population, note=note)
    typer.echo(f"{proposal.label} is approved, for the {len(cohort):,} rows of {table}.")


@client.command()
def refuse(study: Study = None, folder: Directory = HOME) -> None:
    """Turn down a study, or a new roster for its deployment."""
    site_dir = open_site_dir(folder)
    proposal = site_dir.proposal(study, latest=True)
    typer.echo(f"{proposal.label}: {site_dir.decline(proposal)}.")


@client.command()
def withdraw(study: Study = None, folder: Directory = HOME) -> None:
    """Stop answering a study and its deployment, under any roster, from the next question on."""
    site_dir = open_site_dir(folder)
    for proposal in site_dir.rosters(site_dir.proposal(study)):
        typer.echo(f"{proposal.label}: {site_dir.decline(proposal)}.")


@client.command()
def budget(folder: Directory = HOME) -> None:
    """Show how much of the privacy budget has been spent, and on what."""
    from fedscore_client.budget import budget

    typer.echo("\n".join(budget(_with_sound_ledger(folder))))


@client.command()
def restored(
    studies: Annotated[
        list[str] | None, typer.Argument(help="Any studies that were approved after the backup was made.")
    ] = None,
    folder: Directory = HOME,
) -> None:
    """After putting this folder back without `restore`, and before `start`: count its open studies as spent."""
    from fedscore_client.budget import budget
    from fedscore_client.restores import record_restore

    site_dir = open_site_dir(folder)
    record_restore(site_dir, [site_dir.proposal(study) for study in studies or ()])
    typer.echo("\n".join(budget(site_dir)))


@client.command()
def audit(
    entry: Annotated[int | None, typer.Argument(help="An entry to show in full.")] = None, folder: Directory = HOME
) -> None:
    """Print the log of every decision, question and answer, and verify its chain of hashes."""
    log = open_site_dir(folder).log
    for verified in log.verified():
        if entry is None:
            typer.echo(verified)
    if entry is not None:
        typer.echo("\n".join(log.detail(entry)))
    head = log.head()
    if archived := log.archived().number:
        typer.echo(f"The first {archived:,} entries were archived. Their chain ends in {log.archived().digest}")
    typer.echo(f"The chain of {head.number - archived:,} entries is whole. It ends in {head.digest}")
