"""`fedscore init` and `fedscore check`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Encoding, Names, Sheet, by_column, items, table_layout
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
    origin: Annotated[
        str | None, typer.Option(metavar="COL", help="The date from which follow-up counts, if --time is a date.")
    ] = None,
    hazards: Annotated[str | None, typer.Option(help="With competing events: fine-gray or cause-specific.")] = None,
    site: Annotated[str | None, typer.Option(metavar="COL", help="The column that names each row's site.")] = None,
    kind: Annotated[str | None, typer.Option(help="binary, continuous, ordinal, survival or competing.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")] = None,
    event: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="The outcome's values that mean an event.")
    ] = None,
    censored: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Those that mean censoring; the rest are competing events.")
    ] = None,
    levels: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="An ordinal outcome's grades, lowest first.")
    ] = None,
    horizon: Annotated[list[float] | None, typer.Option(help="A time by which to give the risk.")] = None,
    unit: Annotated[str | None, typer.Option(help="The unit of the time, or of a continuous outcome.")] = None,
    scale: Annotated[str | None, typer.Option(help="Fit a continuous outcome on the scale log or sqrt.")] = None,
    label: Annotated[str | None, typer.Option(help='What scores call the outcome, such as "death".')] = None,
    patient: Annotated[str | None, typer.Option(metavar="COL", help="The patient's id.")] = None,
    date: Annotated[str | None, typer.Option(metavar="COL", help="The date, for monitoring.")] = None,
    weight: Annotated[str | None, typer.Option(metavar="COL", help="Each row's sampling weight.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COL=A,B", help="Read only the rows with one of these values.")
    ] = None,
    category: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Columns that are categories.")] = None,
    number: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns that are measurements, counts or grades.")
    ] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    names: Names = None,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="[COL=]A,B", help="Codes for a missing value, in one column or in all.")
    ] = None,
    not_missing: Annotated[
        list[str] | None, typer.Option(metavar="COL=A,B", help="Real values that look like such codes.")
    ] = None,
    beyond_limit: Annotated[
        str | None, typer.Option(help="What a value such as <0.1 or >89 counts as: limit, half or missing.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a study file that differs.")] = False,
) -> None:
    """Draft a study file from a table."""
    from fedscore.data.drafting.column_options import ColumnOptions
    from fedscore.data.drafting.outcome import OutcomeOptions
    from fedscore.data.drafting.study import draft_study, save_draft

    wanted = OutcomeOptions(
        outcome,
        kind,
        time,
        items(event),
        items(levels),
        horizon or (),
        unit,
        label,
        entry=entry,
        hazards=hazards,
        origin=origin,
        scale=scale,
        censored=items(censored),
    )
    of_one = [text for text in missing or () if "=" in text]
    of_all = items([text for text in missing or () if text not in of_one])
    real = by_column(not_missing, "--not-missing")
    study = draft_study(
        table,
        wanted,
        site=site,
        patient=patient,
        date=date,
        weight=weight,
        ignore=ignore or (),
        said=ColumnOptions(category or (), number or (), by_column(of_one, "--missing"), real, beyond_limit),
        layout=table_layout(table, sheet, names, missing=of_all, encoding=encoding, where=by_column(where, "--where")),
        note=note,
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
