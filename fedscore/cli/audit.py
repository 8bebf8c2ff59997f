"""`fedscore audit`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Delta, Epsilon
from fedscore.cli.terminal import note

commands = typer.Typer()


@commands.command()
def audit(
    study: Annotated[Path | None, typer.Argument(help="A study file. By default, patients are generated.")] = None,
    tables: Annotated[list[Path] | None, typer.Argument(help="A table a site, or one with the site column.")] = None,
    epsilon: Epsilon = None,
    delta: Delta = None,
    exact: Annotated[bool, typer.Option("--exact", help="Add no noise, to see what the checks recover then.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for the findings, as JSON.")] = None,
) -> None:
    """Try to recover patients' secrets from simulated hospitals. Exit with 1 if that beats the guarantee."""
    from fedscore.storage import check_folder, write_files
    from fedscore_simulations.audit.running import AUDIT_FILE, audited_study, read_patients, run_audit

    if exact and (epsilon, delta) != (None, None):
        raise typer.BadParameter("an exact study has no ε or δ", param_hint="--exact")
    if study and not tables:
        raise typer.BadParameter("a study needs its tables", param_hint="TABLES")
    if out:
        check_folder(out)
    declared, cohorts = read_patients(study, tables or [], seed, note)
    found = run_audit(
        audited_study(declared, epsilon, delta, exact=exact), cohorts, seed, partial(typer.echo, err=True)
    )
    typer.echo(found)
    if out:
        write_files({out / AUDIT_FILE: found.to_json()})
    if found.is_broken:
        raise typer.Exit(1)
