"""Run the benchmark, as root on Linux, and print its table in Markdown."""

import shutil
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from fedscore.study.study import load_study
from fedscore_simulations.slow_links.network import PROGRAMS
from fedscore_simulations.slow_links.timing import time_study


def main(
    study: Annotated[Path, typer.Argument(help="A study file that names a `site` column.")],
    table: Annotated[Path, typer.Argument(help="A CSV file of every site's patients.")],
    delay: Annotated[float, typer.Option(min=0, help="In milliseconds, each way.")] = 100,
    loss: Annotated[float, typer.Option(min=0, max=50, help="The percentage of packets, each way.")] = 1,
    runs: Annotated[int, typer.Option(min=1, help="Each is a study over clean links, and one over slow ones.")] = 3,
    most_seconds: Annotated[float, typer.Option(min=1, help="When to give a study up.")] = 900,
) -> None:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise typer.BadParameter(f"it needs {', '.join(missing)} on the path")
    if not (declared := load_study(study)).site:
        raise typer.BadParameter("the study names no `site` column")
    rows = pd.read_csv(table, dtype=str, keep_default_na=False)
    tables = {str(site): patients for site, patients in rows.groupby(declared.site)}
    typer.echo("| each way | round trip | pings lost | rounds | time |\n| --- | --- | --- | --- | --- |")
    for milliseconds, percent in [(0.0, 0.0), (delay, loss)] * runs:
        timing = time_study(declared, tables, milliseconds, percent, most_seconds)
        typer.echo(
            f"| {milliseconds:g} ms, {percent:g}% lost | {timing.round_trip_ms:.0f} ms | {timing.percent_lost:.1f}% "
            f"| {timing.rounds} | {timing.seconds:.1f} s |"
        )


if __name__ == "__main__":
    typer.run(main)
