"""Run the benchmark, and print its tables in Markdown."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore_simulations.benchmark.datasets import read_folder
from fedscore_simulations.reliability import coverage, seeds


def main(
    out: Annotated[Path, typer.Option(help="The folder for the results. What it holds is not run again.")],
    data: Annotated[Path | None, typer.Argument(help="A folder of data sets, with its datasets.json.")] = None,
    populations: Annotated[int, typer.Option(min=1, help="Generated ones, each giving two studies a column.")] = 60,
    datasets: Annotated[str, typer.Option(help="Those with a yes/no outcome to vary the seed on.")] = "gusto",
    form: Annotated[str, typer.Option(help="card or formula.")] = "card",
) -> None:
    typer.echo(coverage.markdown(coverage.measure_all(out, populations, form)))
    if data:
        folder = read_folder(data)
        typer.echo("\n" + seeds.markdown(seeds.measure_all(out, [folder[name] for name in datasets.split(",")], form)))


if __name__ == "__main__":
    typer.run(main)
