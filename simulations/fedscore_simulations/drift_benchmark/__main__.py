"""Run the parts of the benchmark that are named, or all."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import typer

from fedscore_simulations.drift_benchmark import consortium, detection, updating

PARTS: dict[str, tuple[Callable[[int, int], Iterator[str]], int]] = {
    "false-alarms": (detection.false_alarms, 100),
    "late-outcomes": (consortium.late_outcomes, 100),
    "delays": (detection.delays, 200),
    "pooling": (consortium.pooling, 40),
    "speed": (detection.speed, 1),
    "linear": (partial(updating.updates, "linear"), 10),
    "card": (partial(updating.updates, "card"), 10),
    "formula": (partial(updating.updates, "formula"), 1),
}
"""Each with its number of runs."""


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=", ".join(PARTS))] = None,
    runs: Annotated[int | None, typer.Option(min=1)] = None,
    seed: int = 0,
) -> None:
    if unknown := set(parts or ()) - PARTS.keys():
        raise typer.BadParameter(f"there is no part {min(unknown)!r}")
    for name in parts or PARTS:
        measure, usual = PARTS[name]
        typer.echo(f"\n{name}, {runs or usual} runs")
        for line in measure(runs or usual, seed):
            typer.echo(line)


if __name__ == "__main__":
    typer.run(main)
