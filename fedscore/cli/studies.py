"""`fedscore init` and `fedscore check`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Names, Sheet, items, table_layout
from fedscore.cli.terminal import note

commands = typer.Typer()


@commands.command()
def init(
    table: Annotated[Path, typer.Argument(help="A table with a row a patient.")],
    outcome: Annotated[str, typer.Option(metavar="COL", help="The outcome's column.")],
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The study file to write.")],
    time: Annotated[str | None, typer.Option(metavar="COL", help="The time to the event or to censoring.")] = None,
    entry: Annotated[
        str | None, typer.Option(metavar="COL", help="The time at which a row's follow-up starts: delayed entry.")
    ] = None,
    hazards: Annotated[str | None, typer.Option(help="With competing events: fine-gray or cause-specific.")] = None,
    site: Annotated[str | None, typer.Option(metavar="COL", help="The column that names each row's site.")] = None,
    kind: Annotated[str | None, typer.Option(help="binary, continuous, ordinal, survival or competing.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")] = None,
    event: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The outcome's values that mean an event.")
    ] = None,
    levels: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="An ordinal outcome's grades, lowest first.")
    ] = None,
    horizon: Annotated[list[float] | None, typer.Option(help="A time by which to give the risk.")] = None,
    unit: Annotated[str | None, typer.Option(help="The unit of the time, or of a continuous outcome.")] = None,
    label: Annotated[str | None, typer.Option(help='What scores call the outcome, such as "death".')] = None,
    patient: Annotated[str | None, typer.Option(metavar="COL", help="The patient's id.")] = None,
    date: Annotated[str | None, typer.Option(metavar="COL", help="The date, for monitoring.")] = None,
    sheet: Sheet = None,
    names: Names = None,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Codes that mean a missing value in any predictor.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a study file that differs.")] = False,
) -> None:
    """Draft a study file from a table."""
    from fedscore.data.drafting.outcome import OutcomeOptions
    from fedscore.data.drafting.study import draft_study, save_draft

    wanted = OutcomeOptions(
        outcome, kind, time, items(event), items(levels), horizon or (), unit, label, entry, hazards
    )
    layout = table_layout(table, sheet, names, missing=items(missing))
    study = draft_study(
        table, wanted, site=site, patient=patient, date=date, ignore=items(ignore), layout=layout, note=note
    )
    save_draft(study, out, table, force=force)
    typer.echo(f"{out}: {study.outcome.kind} outcome, {len(study.predictors)} predictors")


@commands.command()
def check(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    tables: Annotated[
        list[Path] | None, typer.Argument(help="A table a site, or one with the site column; or the mapping's query.")
    ] = None,
    mapping: Annotated[Path | None, typer.Option(help="A site's mapping, for its one table.")] = None,
) -> None:
    """Say what each table lacks or holds wrongly."""
    from fedscore.data.sites import read_site, read_sites
    from fedscore.data.summary import summarise_site
    from fedscore.study.mapping import table_or_query
    from fedscore.study.study import load_study

    declared, tables = load_study(study), tables or [table_or_query(None, mapping)]
    if mapping:
        sites = {str(table): read_site(declared, table, mapping, note=note) for table in tables}
    else:
        sites = read_sites(declared, tables, note=note)
    for name, cohort in sites.items():
        typer.echo(summarise_site(declared, name, cohort))
    typer.echo("No faults found.")
