"""The coordinator's and the hospital's commands for health, backups and changes."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedscore.cli import client as hospital
from fedscore.cli.server import (
    HOME,
    Authority,
    Certificate,
    Directory,
    Key,
    open_coordinator_dir,
    own_credentials,
    server,
)
from fedscore.cli.terminal import status_line

if TYPE_CHECKING:
    from fedscore.federation.health import Health

commands = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print it as JSON.")]
Check = Annotated[bool, typer.Option("--check", help="Exit with 1 unless all is well.")]
NewBackup = Annotated[Path, typer.Argument(help="The backup to write, such as 2027-01-31.tar.gz.")]
Backup = Annotated[Path, typer.Argument(help="A file that `backup` wrote.")]
Change = Annotated[Path, typer.Option(metavar="FILE", help="The signed change to write, for the hospitals.")]
_CHANGE_FILE = Path("change.json")


@server.command("status")
def server_status(as_json: AsJson = False, check: Check = False, folder: Directory = HOME) -> None:
    """Show the hospitals, the studies, the jobs, and what needs attention."""
    from fedscore_server.health import health
    from fedscore_server.status import status

    found = health(coordinator_dir := open_coordinator_dir(folder))
    _report(found, "\n".join(status(coordinator_dir, found)), as_json, check)


@hospital.client.command("status")
def client_status(as_json: AsJson = False, check: Check = False, folder: hospital.Directory = hospital.HOME) -> None:
    """Show the fingerprints, the studies with this hospital's decisions, and what needs attention."""
    from fedscore_client.description import status
    from fedscore_client.health import health

    found = health(site_dir := hospital.open_site_dir(folder))
    _report(found, status(site_dir, found), as_json, check)


@server.command("try-notify")
def server_try_notify(folder: Directory = HOME) -> None:
    """Give the command in the folder's notify.toml a test event."""
    from fedscore.federation.notifying import try_command
    from fedscore_server.health import health

    found = health(open_coordinator_dir(folder))
    status_line.end()
    try_command(folder, found)


@hospital.client.command("try-notify")
def client_try_notify(folder: hospital.Directory = hospital.HOME) -> None:
    """Give the command in the folder's notify.toml a test event."""
    from fedscore.federation.notifying import try_command
    from fedscore_client.health import health

    found = health(hospital.open_site_dir(folder))
    status_line.end()
    try_command(folder, found)


@server.command("backup")
def server_backup(out: NewBackup, folder: Directory = HOME) -> None:
    """Back up the folder, also while the coordinator runs."""
    from fedscore.federation.backups import back_up

    back_up(open_coordinator_dir(folder).path, out)
    typer.echo(f"The backup is in {out}. It holds the consortium's keys.")


@hospital.client.command("backup")
def client_backup(out: NewBackup, folder: hospital.Directory = hospital.HOME) -> None:
    """Back up the folder, also while the client runs."""
    from fedscore.federation.backups import back_up

    back_up(hospital.open_site_dir(folder).path, out)
    typer.echo(f"The backup is in {out}. It holds your key, and patients' data.")


@server.command("restore")
def server_restore(backup: Backup, folder: Directory = HOME) -> None:
    """Unpack a backup into a new folder. Once started, it learns from the hospitals what it has lost."""
    from fedscore_server.directory import CoordinatorDirectory

    CoordinatorDirectory.restore(backup, folder)
    typer.echo(
        f"{folder} is restored. Repeat any `revoke`, `admit`, `propose` or `retire` since the backup, and any change "
        "of address, certificate or key. Start the coordinator, and read `fedscore server status`."
    )


@hospital.client.command("restore")
def client_restore(backup: Backup, folder: hospital.Directory = hospital.HOME) -> None:
    """Unpack a backup into a new folder. Its open private studies then count as fully spent."""
    from fedscore_client.budget import budget
    from fedscore_client.restores import restore

    typer.echo("\n".join(budget(restore(backup, folder))))
    typer.echo(
        f"\n{folder} is restored. Repeat any `accept`, withdrawal or opt-out since the backup. Name any study that you "
        "approved after it with `fedscore client restored STUDY`, once it has arrived again."
    )


@server.command()
def change_address(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="Where the hospitals will reach it from now.")],
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
    out: Change = _CHANGE_FILE,
    folder: Directory = HOME,
) -> None:
    """Give the coordinator a new address, and a certificate for it."""
    _change(folder, out, certificate, key, authority, address=address)


@server.command()
def renew_certificate(
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
    out: Change = _CHANGE_FILE,
    folder: Directory = HOME,
) -> None:
    """Replace the TLS certificate, with your own or a new one that fedscore issues."""
    _change(folder, out, certificate, key, authority)


@server.command()
def replace_key(
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
    out: Change = _CHANGE_FILE,
    folder: Directory = HOME,
) -> None:
    """Replace a lost or stolen key of the coordinator, and its certificate. Studies and approvals stay."""
    _change(folder, out, certificate, key, authority, new_key=True)


@hospital.client.command()
def accept(
    change: Annotated[Path, typer.Argument(help="The file that the coordinator sent.")],
    fingerprint: Annotated[
        str | None, typer.Option(help="For a new key: the one that the coordinator read out.")
    ] = None,
    folder: hospital.Directory = hospital.HOME,
) -> None:
    """Take the coordinator's new address, certificate or key."""
    from fedscore.federation.directory import read_record
    from fedscore.federation.enrolment import CharterChange

    charter = hospital.open_site_dir(folder).accept(read_record(CharterChange, change), fingerprint)
    typer.echo(f"{charter.name} is at {charter.address}, fingerprint {charter.fingerprint}. Restart the client.")


@server.command()
def retire(study: Annotated[str, typer.Argument(help="The study's name or code.")], folder: Directory = HOME) -> None:
    """End a study and its monitoring for good. Its results and versions are kept."""
    coordinator_dir = open_coordinator_dir(folder)
    coordinator_dir.retire(proposal := coordinator_dir.proposal(study))
    typer.echo(f"{proposal.label} is retired. Each hospital ends it when the coordinator next reaches it.")


@hospital.client.command()
def prune(
    before: Annotated[datetime, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The first day to keep.")],
    archive: Annotated[Path, typer.Option(metavar="FILE", help="A new .tar.gz file for the older audit entries.")],
    folder: hospital.Directory = hospital.HOME,
) -> None:
    """Move old audit entries to an archive, and delete the patients of studies that have ended."""
    from fedscore_client.pruning import prune

    for line in prune(hospital.open_site_dir(folder), before.date(), archive):
        typer.echo(line)


def _report(health: "Health", text: str, as_json: bool, check: bool) -> None:
    typer.echo(health.model_dump_json(indent=1) if as_json else text)
    if check and not health.ok:
        raise typer.Exit(1)


def _change(
    folder: Path,
    out: Path,
    certificate: Path | None,
    key: Path | None,
    authority: Path | None,
    *,
    address: str | None = None,
    new_key: bool = False,
) -> None:
    from fedscore_server.changing import change_charter

    old = (coordinator_dir := open_coordinator_dir(folder)).charter
    credentials = own_credentials(certificate, key, authority, address or old.address, old.authority)
    new = change_charter(coordinator_dir, out, address=address, credentials=credentials, new_key=new_key)
    if new == old:
        typer.echo("The hospitals trust this certificate already, and need do nothing. Start the coordinator.")
        return
    typer.echo(f"Send {out} to every hospital, for `fedscore client accept`, and start the coordinator.")
    phone = " Read it to each by phone, for --fingerprint." if new.identity != old.identity else ""
    typer.echo(f"The consortium's fingerprint is now {new.fingerprint}.{phone}")
