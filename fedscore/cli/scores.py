"""The commands that use a finished score."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Encoding, Names, Sheet, table_layout
from fedscore.cli.terminal import note

commands = typer.Typer()

ScorePath = Annotated[Path, typer.Argument(metavar="SCORE", help="A score file, or a result folder.")]
MemberOption = Annotated[str | None, typer.Option(metavar="LABEL", help="A score on the front, such as card-5.")]


@commands.command()
def show(score: ScorePath, member: MemberOption = None) -> None:
    """Print a score, or a front with its recommended score."""
    from fedscore.scores.files import FRONT_FILE, load, read
    from fedscore.scores.front import Front
    from fedscore.scores.printing.front import front_with_recommendation

    stored = load(score, member) if member else read(score / FRONT_FILE if score.is_dir() else score)
    typer.echo(front_with_recommendation(stored) if isinstance(stored, Front) else str(stored))


@commands.command()
def predict(
    score: ScorePath,
    table: Annotated[Path, typer.Argument(help="A table with a row a patient.")],
    member: MemberOption = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to repeat, such as an id.")] = None,
    sheet: Sheet = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark.")] = None,
    names: Names = None,
    encoding: Encoding = None,
    scale: Annotated[str | None, typer.Option(metavar="0-5", help="Also give the risk on this scale.")] = None,
    between: Annotated[tuple[float, float] | None, typer.Option(help="The risks at the scale's two ends.")] = None,
) -> None:
    """Write each patient's risk or prediction as CSV."""
    from fedscore.scores.files import load
    from fedscore.scores.predicting.csv_output import write_csv
    from fedscore.scores.predicting.scale import Scale
    from fedscore.scores.predicting.table import tabulate

    if between and not scale:
        raise typer.BadParameter("it has no effect without --scale", param_hint="--between")
    layout = table_layout(table, sheet, names, decimal=decimal, encoding=encoding)
    tabulated = tabulate(
        load(score, member), table, layout, tuple(keep or ()), Scale.parse(scale, between) if scale else None
    )
    for text in tabulated.notes:
        note(text)
    write_csv(tabulated.frame, sys.stdout.buffer)


@commands.command()
def explain(
    score: ScorePath,
    values: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...", help="What is known.")] = None,
    member: MemberOption = None,
    cohort: Annotated[Path | None, typer.Option(metavar="TABLE", help="Rank the items over these patients.")] = None,
) -> None:
    """Work a score out for one patient, also from partial data."""
    from fedscore.scores.bedside.importance import importance_text
    from fedscore.scores.bedside.patient import named_values
    from fedscore.scores.files import load

    loaded = load(score, member)
    parts = [str(loaded.explain(named_values(loaded, values or [])))] if values or not cohort else []
    typer.echo("\n\n".join([*parts, importance_text(loaded.importance(cohort))] if cohort else parts))


@commands.command()
def export(
    score: ScorePath,
    to: Annotated[str, typer.Option(metavar="text|markdown|latex|sql|python|r|html", help="The language.")],
    member: MemberOption = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="In SQL, a column to repeat.")] = None,
    dialect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of SQL: postgresql, sqlite, duckdb, mysql, sqlserver or oracle.")
    ] = None,
) -> None:
    """Write a score for people to read, or for other programs to run."""
    from fedscore.scores import exports
    from fedscore.scores.files import load

    sys.stdout.buffer.write(exports.export(load(score, member), to.lower(), keep or (), dialect).encode())


@commands.command()
def convert(
    rules: Annotated[Path, typer.Argument(help="A rules file.")],
    out: Annotated[Path, typer.Option(metavar="SCORE", help="The score file to write.")],
) -> None:
    """Turn a decision tree into a card that agrees with it in every case."""
    from fedscore.scores import conversion
    from fedscore.storage import write_files

    if out.exists() and rules.exists() and out.samefile(rules):
        raise typer.BadParameter("this is the rules file", param_hint="--out")
    card = conversion.convert(rules)
    write_files({out: card.to_json()})
    typer.echo(card)
    typer.echo(f"It agrees with the rules in every case. Saved as {out}", err=True)
