"""Run the sweep, and exit with 1 if any search ends plainly behind."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore_simulations.benchmark.datasets import read_folder
from fedscore_simulations.sweep.searches import PLAIN_DEFICIT, deficits, summary, sweep


def main(
    out: Annotated[Path, typer.Option(help="The folder for the results. What it holds is not run again.")],
    data: Annotated[Path | None, typer.Argument(help="A folder of data sets, with its datasets.json.")] = None,
    searches: Annotated[int, typer.Option(min=2)] = 1000,
    seed: int = 0,
) -> None:
    for cohort in sweep(read_folder(data) if data else {}, out, searches, seed):
        typer.echo(cohort, err=True)
    behind = deficits(out)
    typer.echo(summary(behind))
    raise typer.Exit(int((behind["both"] > PLAIN_DEFICIT).any()))


if __name__ == "__main__":
    typer.run(main)
