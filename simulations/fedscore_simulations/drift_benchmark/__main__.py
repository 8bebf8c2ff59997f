"""Run the parts of the benchmark that are named, or all."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fedscore_simulations.drift_benchmark import consortium, detection, side_by_side, updating

PARTS: dict[str, tuple[Callable[[int, int], Iterator[str]], int]] = {
    "false-alarms": (detection.false_alarms, 100),
    "late-outcomes": (consortium.late_outcomes, 100),
    "late-batches": (consortium.late_batches, 10),
    "delays": (detection.delays, 200),
    "pooling": (consortium.pooling, 40),
    "speed": (detection.speed, 1),
    **{form: (partial(updating.won_back, form), 3) for form in ("card", "linear", "formula")},
    "card-private": (partial(updating.won_back, "card", epsilon=4), 3),
    **{f"{form}-calm": (partial(updating.left_alone, form), 10) for form in ("card", "linear", "formula")},
    "card-private-calm": (partial(updating.left_alone, "card", epsilon=4), 10),
}
"""Each with its number of runs."""


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=", ".join(PARTS))] = None,
    runs: Annotated[int | None, typer.Option(min=1)] = None,
    seed: int = 0,
    replay: Annotated[
        tuple[Path, Path, str] | None,
        typer.Option(metavar="STUDY TABLE PERIOD", help="In place of the parts: replay a table beside the peers."),
    ] = None,
) -> None:
    if replay:
        typer.echo(side_by_side.compare(*replay, seed))
        return
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"there is no part {min(unknown)!r}")
    for name in parts or PARTS:
        measure, usual = PARTS[name]
        typer.echo(f"\n{name}, {runs or usual} runs")
        for line in measure(runs or usual, seed):
            typer.echo(line)


if __name__ == "__main__":
    typer.run(main)
