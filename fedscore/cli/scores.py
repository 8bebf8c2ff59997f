"""`fedscore show` and `fedscore predict`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.terminal import note

commands = typer.Typer()

ScorePath = Annotated[Path, typer.Argument(metavar="SCORE", help="A score file, or a result folder.")]
MemberOption = Annotated[str | None, typer.Option(metavar="LABEL", help="A score on the front, such as card-5.")]


@commands.command()
def show(score: ScorePath, member: MemberOption = None) -> None:
    """Print a score, or a front with its recommended score."""
    from fedscore.scores.files import describe

    typer.echo(describe(score, member))


@commands.command()
def predict(
    score: ScorePath,
    table: Annotated[Path, typer.Argument(help="A table with a row a patient.")],
    member: MemberOption = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="COL", help="A column to repeat, such as an id.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The workbook's sheet.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark.")] = None,
    names: Annotated[str | None, typer.Option(metavar="A,B", help="The columns of a file with no header.")] = None,
) -> None:
    """Write each patient's risk or prediction as CSV."""
    from fedscore.records import explained
    from fedscore.scores.files import load
    from fedscore.scores.prediction import tabulate
    from fedscore.scores.sheet import write_csv
    from fedscore.study.layout import Layout

    with explained("options"):
        layout = Layout.model_validate({"sheet": sheet, "decimal": decimal, "names": names and names.split(",")})
    tabulated = tabulate(load(score, member), table, layout, tuple(keep or ()))
    for text in tabulated.notes:
        note(text)
    write_csv(tabulated.frame, sys.stdout.buffer)
